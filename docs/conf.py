"""Sphinx's settings. `make docs` builds the manual and the API reference as one offline site, in build/docs."""

import delible

project, release = "delible", delible.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

html_theme = "furo"
html_title = f"delible {release}"
html_copy_source = html_show_copyright = False
html_static_path = html_css_files = ["site.css"]
html_show_search_summary = False  # a browser will not fetch summaries from file://
smartquotes_action = "D"  # dashes only: quotes in docstrings are code
myst_heading_anchors = 3

default_role = "literal"  # docstrings mark code as Markdown does
napoleon_use_ivar = True
napoleon_use_param = False  # keep parameters that share a description together
autodoc_typehints = "none"
toc_object_entries_show_parents = "hide"
autodoc_default_options = {"members": True, "inherited-members": True}


def is_foreign(app, what, name, member, skip, options):
    """Leave out what classes inherit from scikit-learn, torch and Python."""
    home = getattr(getattr(member, "fget", member), "__module__", None) or ""
    return skip or not home.startswith("delible")


def setup(app):
    app.connect("autodoc-skip-member", is_foreign)
