"""Recipes and datasets that a command names: `file.py:name`, a folder of images, or Parquet."""

import importlib.util
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

from delible.errors import InputError
from delible.neural.data.examples import check_dataset
from delible.neural.data.images import ImageFolder, ParquetImages
from delible.neural.training.recipe import Recipe


def _named(reference: str) -> Any:
    """The object that `file.py:name` names. A function of no arguments is called for it."""
    file, _, name = reference.rpartition(":")
    if not file.endswith(".py") or not Path(file).is_file():
        raise InputError(f"{reference!r} must be file.py:name, with a file that exists.")
    path = Path(file).resolve()
    key = f"_delible_recipe_{abs(hash(path))}"
    try:
        if key not in sys.modules:
            spec = importlib.util.spec_from_file_location(key, path)
            assert spec
            assert spec.loader
            sys.path.insert(0, str(path.parent))  # as if it were run as a script
            sys.modules[key] = module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            with suppress(ImportError):  # a Dask worker could not import it by this name
                import cloudpickle

                cloudpickle.register_pickle_by_value(module)
        found = getattr(sys.modules[key], name, None)
        found = found() if callable(found) and not hasattr(found, "__len__") else found
    except Exception as error:
        sys.modules.pop(key, None)
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        place = f", line {lines[-1]}" if lines else ""
        raise InputError(f"{file}{place}: {type(error).__name__}: {error}") from error
    if found is None:
        raise InputError(f"{file} has nothing named {name!r}.")
    return found


def open_recipe(reference: str) -> Recipe:
    if not isinstance(recipe := _named(reference), Recipe):
        raise InputError(f"{reference} is a {type(recipe).__name__}, not a delible.neural.Recipe.")
    return recipe


def open_dataset(reference: str, size: int | None, like: Any = None) -> Any:
    """`file.py:name`, a folder of images by class, a Parquet file or a folder of those."""
    path = Path(reference)
    if not path.exists():
        if ".py:" not in reference:
            raise InputError(f"{path} does not exist. Data is file.py:name, a folder of images or Parquet.")
        check_dataset(dataset := _named(reference))
        return dataset
    if path.is_file():
        return ParquetImages(path, size=size)
    if parts := sorted(path.glob("*.parquet")):
        if len({part.stem.split("-")[0] for part in parts} & {"train", "test", "validation"}) > 1:
            raise InputError(f"{path} holds more than one split. Name the file of one.")
        return ParquetImages(parts, size=size)
    return ImageFolder(path, size=size, classes=getattr(like, "classes", None))
