"""Image datasets with ids: a folder for each class, or Parquet in the layout of the Hugging Face hub."""

import io
import json
import os
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from torch.utils.data import Dataset

from delible.errors import InputError
from delible.exact.ids import id_list
from delible.messages import listed, notify
from delible.neural.data.ids import named
from delible.neural.training.resumable import PathLike

_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".ppm", ".pgm")


class _Images(Dataset[tuple[Any, int]]):
    ids: list[str]
    classes: list[str]
    labels: list[int]

    def __init__(self, size: int | None, transform: Callable[[Any], Any] | None) -> None:
        self._size, self._transform = size, transform

    def __len__(self) -> int:
        return len(self.labels)

    def _sample(self, source: Path | io.BytesIO, index: int) -> tuple[Any, int]:
        from PIL import Image, ImageOps

        try:
            with Image.open(source) as file:
                image = ImageOps.exif_transpose(file)  # phones save a photo sideways, with a note to turn it
                if image.mode.startswith("I;16"):  # `convert` would clip these to white
                    image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
                image = image.convert("RGB")
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            raise InputError(f"The image {self.ids[index]!r} cannot be read: {error}") from None
        if self._size:
            image = ImageOps.fit(image, (self._size, self._size))
        if self._transform:
            return self._transform(image), self.labels[index]
        return torch.from_numpy(np.array(image)).permute(2, 0, 1) / 255, self.labels[index]


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """All that is not hidden, through links too."""
    if (real := folder.resolve()) in above:
        raise InputError(f"{folder} is a link to a folder that holds it. Remove the link.")
    for path in folder.iterdir():
        if not path.name.startswith((".", "__")):
            if not path.exists():
                raise InputError(f"{path} is a link to nothing. Mend or remove it.")
            yield path
            yield from _walk(path, (*above, real)) if path.is_dir() else ()


class ImageFolder(_Images):
    """Images in a folder for each class. An image's id is its path from the root, such as "cat/17.jpg".

    Parameters
    ----------
    size : int, default=None
        Scale and crop each image to this many pixels a side.
    transform : function of an RGB PIL image, default=None
        By default, a float tensor of shape (3, height, width) in [0, 1].
    classes : list of names, default=None
        Those of the training set, for a holdout that may lack some. By default the folders, sorted.
    """

    def __init__(
        self,
        root: PathLike,
        *,
        size: int | None = None,
        transform: Callable[[Any], Any] | None = None,
        classes: Sequence[str] | None = None,
    ) -> None:
        super().__init__(size, transform)
        root = Path(root).absolute()
        shown = sorted(_walk(root)) if root.is_dir() else []
        folders = sorted(path.name for path in shown if path.parent == root and path.is_dir())
        self.classes = list(classes or folders)
        if unknown := [name for name in folders if name not in self.classes]:
            raise InputError(f"{root} has folders that are not among the classes: {listed(unknown)}.")
        files = [path for path in shown if path.is_file()]
        self._paths = [path for path in files if path.parent != root and path.suffix.lower() in _SUFFIXES]
        if not self._paths:
            raise InputError(f"{root} has no images in folders by class, such as cat/17.jpg.")
        if others := sorted(set(files) - set(self._paths)):
            notify(f"{root}: did not read {listed(path.name for path in others)}.")
        self.ids = [unicodedata.normalize("NFC", path.relative_to(root).as_posix()) for path in self._paths]
        numbers = {name: number for number, name in enumerate(self.classes)}
        self.labels = [numbers[path.relative_to(root).parts[0]] for path in self._paths]

    def __getitem__(self, index: int) -> tuple[Any, int]:
        return self._sample(self._paths[index], index)


class ParquetImages(_Images):
    """Images and integer labels in one or more Parquet files. Their encoded bytes are held in memory.

    Parameters
    ----------
    id : str, default=None
        The column of ids. By default the column "id"; or else the images' paths, if distinct; or else positions.
    label : str, default="label"
    size, transform
        As for `ImageFolder`.
    """

    def __init__(
        self,
        paths: PathLike | Sequence[PathLike],
        *,
        id: str | None = None,
        label: str = "label",
        size: int | None = None,
        transform: Callable[[Any], Any] | None = None,
    ) -> None:
        super().__init__(size, transform)
        files = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
        try:
            table = pa.concat_tables([pq.ParquetFile(file).read() for file in files])
        except pa.ArrowException as error:
            raise InputError(f"{listed(map(str, files))} is not readable as one Parquet table: {error}") from None
        images = [
            one.name for one in table.schema if pa.types.is_struct(one.type) and one.type.get_field_index("bytes") >= 0
        ]
        if len(images) != 1 or not {label, id or label} <= set(table.column_names):
            raise InputError(
                f"{files[0]} must have one column of images, as {{bytes, path}}, and {listed({label, id or label})}. "
                f"Its columns are {listed(table.column_names, 30)}."
            )
        fields = table.select(images).rename_columns(["image"]).flatten()
        self._bytes = fields["image.bytes"]
        if not pa.types.is_integer(table[label].type) or table[label].null_count or self._bytes.null_count:
            raise InputError(f"In {files[0]}, every row needs an image's bytes and an integer {label!r}.")
        self.labels = table[label].to_pylist()
        metadata = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
        features, self._is_numbered = metadata.get("info", {}).get("features", {}), False
        if (key := id or "id") in table.column_names:
            names = features.get(key, {}).get("names")
            self.ids = id_list(named(table[key].to_pylist(), names) if names else table[key])
        else:
            named_as = fields["image.path"].to_pylist() if "image.path" in fields.column_names else [""]
            self._is_numbered = not all(named_as) or len(set(named_as)) < len(named_as)
            self.ids = id_list(range(len(table)) if self._is_numbered else named_as)
        self.classes = features.get(label, {}).get("names") or [str(n) for n in range(max(self.labels, default=-1) + 1)]

    def __getitem__(self, index: int) -> tuple[Any, int]:
        return self._sample(io.BytesIO(self._bytes[int(index)].as_py()), index)
