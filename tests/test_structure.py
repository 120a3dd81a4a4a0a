"""Imports point one way."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

import delible
from delible.compute import jit

SOURCE = Path(delible.__file__).parent
LAYERS = [
    ["checks", "disk", "errors", "messages", "progress", "__version__"],
    ["compute", "extras"],
    ["exact"],
    ["base", "readers"],
    ["additive", "cluster", "forest", "linear", "recommend", "sharded", "table", "audit", "evidence"],
    ["blend", "report"],
    ["store", "neural"],
    ["folder"],
    ["service"],
    ["cli"],
    ["__main__"],
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}
PARTS = sorted({path.stem for path in SOURCE.iterdir()} - {"__init__", "__pycache__", "py"})


def imports(source):
    """Dotted names. One that the package itself offers, such as `Store`, counts as its own module's."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "Imports are absolute."
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "delible":
            yield f"delible.{node.attr}"


def modules_used(source):
    for name in imports(source):
        package, _, rest = name.partition(".")
        if package == "delible" and rest and rest != "__file__":
            yield getattr(delible, rest).__module__ if rest in delible.__all__ else name


def wrong_way(part, source):
    used = {name.split(".")[1] for name in modules_used(source)} - {part}
    return {other for other in used if HEIGHT[other] >= max(HEIGHT[part], 1)}


def sources(part):
    paths = [*SOURCE.glob(f"{part}/**/*.py"), *SOURCE.glob(f"{part}.py")]
    return {path.relative_to(SOURCE).as_posix(): path.read_text(encoding="utf-8") for path in paths}


@pytest.mark.parametrize("part", PARTS)
def test_a_part_imports_only_from_below(part):
    for path, source in sources(part).items():
        assert not wrong_way(part, source), path
        assert part == "neural" or "torch" not in {name.split(".")[0] for name in imports(source)}, path


@pytest.mark.parametrize(
    ("folder", "above"),
    [
        ("describe", {"models", "verbs"}),
        ("models", {"verbs"}),
        ("records", {"describe", "verbs"}),
        ("files", {"describe", "verbs"}),
    ],
)
def test_the_stores_folders_import_only_from_below(folder, above):
    used = [name.split(".") for source in sources(f"store/{folder}").values() for name in modules_used(source)]
    assert used
    assert not {names[2] for names in used if names[1] == "store"} & above


def test_no_modules_import_each_other_in_a_circle():
    texts = {path: source for part in PARTS for path, source in sources(part).items()}
    modules = {"delible." + path[:-3].removesuffix("/__init__").replace("/", "."): text for path, text in texts.items()}
    graph = {
        module: {name if name in modules else name.rpartition(".")[0] for name in imports(text)} - {module}
        for module, text in modules.items()
    }
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= modules.keys()


def test_no_message_of_the_library_names_a_flag():
    for part in set(PARTS) - {"cli"}:
        for path, source in sources(part).items():
            nodes = list(ast.walk(ast.parse(source)))
            docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
            texts = [str(node.value) for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
            assert not re.findall(r"(?:^|[ `(])(--[a-z]+|-k\b)", "\n".join(texts)), path


def test_only_its_own_file_in_the_store_imports_a_family():
    families = {"additive": "additive", "blend": "blend", "cluster": "kmeans", "forest": "forest", "linear": "linear"}
    families |= {"recommend": "recommender"}
    for path, source in sources("store").items():
        used = {name.split(".")[1] for name in modules_used(source)} & families.keys()
        assert all(path == f"store/models/{families[family]}.py" for family in used), path


@pytest.mark.parametrize(
    "source",
    ["from delible import Store", "from delible import cli", "import delible\ndelible.KMeans", "import delible.table"],
)
def test_each_way_to_import_from_above_is_seen(source):
    assert wrong_way("exact", source)


@pytest.mark.parametrize(
    "line",
    ["from delible.exact import sums", "import delible.exact.sums", '__getattr__ = names_from("delible.exact.sums")'],
)
def test_the_kernel_cache_sees_each_way_to_import_a_module(monkeypatch, line):
    monkeypatch.setattr(jit, "_source", lambda module: line)
    assert "delible.exact.sums" in jit._imported.__wrapped__("delible.anything")
