"""Recipes and datasets that a command names: `file.py:name`, a folder of images, or Parquet."""

import importlib.util
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

from torch import nn

from delible.errors import InputError
from delible.messages import listed, setting
from delible.neural.data.ids import check_dataset, keys_of
from delible.neural.data.images import ImageFolder, ParquetImages
from delible.neural.data.samples import Collate
from delible.neural.isolation import seeded
from delible.neural.training.recipe import Recipe, new_model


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
            with suppress(ImportError):  # a worker could not import it by this name
                import cloudpickle

                cloudpickle.register_pickle_by_value(module)
        found = getattr(sys.modules[key], name, None)
        found = (
            found() if callable(found) and not (hasattr(found, "__len__") or isinstance(found, nn.Module)) else found
        )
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


def open_backbone(reference: str) -> tuple[nn.Module, Collate | None]:
    """A model, or the start of a recipe with its collator."""
    with seeded(0):  # a backbone with random weights must be the same one next time
        found = _named(reference)
    if isinstance(found, Recipe):
        return new_model(found, 0), found.collate
    if not isinstance(found, nn.Module):
        raise InputError(f"{reference} is a {type(found).__name__}, not a torch.nn.Module or a Recipe.")
    return found, None


def checked_key(dataset: Any, key: str | None) -> str | None:
    """What to pass as `ids` for `--id`. Parquet has already read its column."""
    if key is None or isinstance(dataset, ParquetImages):
        return None
    if key not in (keys := keys_of(dataset)):
        raise InputError(
            f"{setting('id')} names a key of the samples, but they have no {key!r}. Their keys: "
            f"{listed(keys, 12) or 'none'}."
        )
    return key


def open_dataset(reference: str, size: int | None, like: Any = None, id: str | None = None) -> Any:
    """`file.py:name`, a folder of images by class, a Parquet file or a folder of those, or one from `save_to_disk`."""
    path = Path(reference)
    if not path.exists():
        if ".py:" not in reference:
            raise InputError(f"{path} does not exist. Data is file.py:name, a folder of images or Parquet.")
        check_dataset(dataset := _named(reference))
        return dataset
    if path.is_file():
        return ParquetImages(path, size=size, id=id)
    if (path / "dataset_info.json").is_file() or (path / "dataset_dict.json").is_file():
        check_dataset(dataset := _saved_to_disk(path))
        return dataset
    if parts := sorted(path.glob("*.parquet")):
        if len({part.stem.split("-")[0] for part in parts} & {"train", "test", "validation"}) > 1:
            raise InputError(f"{path} holds more than one split. Name the file of one.")
        return ParquetImages(parts, size=size, id=id)
    return ImageFolder(path, size=size, classes=getattr(like, "classes", None))


def _saved_to_disk(path: Path) -> Any:
    try:
        import datasets
    except ImportError:
        raise InputError(f"{path} is a Hugging Face dataset. To read it, run: pip install datasets") from None
    return datasets.load_from_disk(str(path.absolute()))
