"""Build the API reference from the docstrings, as build/docs/index.html."""

import warnings
from pathlib import Path

import pdoc

import delible

# pdoc reads a module's own names, and delible loads most of its classes on first use.
vars(delible).update({name: getattr(delible, name) for name in delible.__all__})

# It also leaves out what a class inherits from a private base, such as `forget`, and shows scikit-learn's routing.
for kind in (one for name in delible.__all__ if isinstance(one := getattr(delible, name), type)):
    for base in (one for one in kind.__mro__[1:] if one.__module__.startswith("delible")):
        for name in (name for name in vars(base) if not name.startswith("_") and name not in vars(kind)):
            setattr(kind, name, vars(base)[name])
    for name in [name for name in vars(kind) if name.endswith("_request")]:
        delattr(kind, name)

warnings.filterwarnings("error", ".*does not resolve")
pdoc.render.configure(docformat="numpy", show_source=False, footer_text=f"delible {delible.__version__}")
pdoc.pdoc("delible", "delible.audit", "delible.neural", "delible.report", output_directory=Path("build/docs"))
