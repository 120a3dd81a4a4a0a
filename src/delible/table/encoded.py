"""A column of text as the features of a frozen encoder. The text itself goes no further than this."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from delible.errors import InputError
from delible.messages import listed, quoted
from delible.readers.cells import Cells
from delible.readers.chunk import Chunk


class Encoder(Protocol):
    name: str  # a model's on the Hugging Face hub, or a folder's absolute path
    hash: str
    width: int

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """Of shape (texts, width). A row depends on its own text alone."""


class EncodedText(NamedTuple):
    """A store's setting."""

    column: str
    encoder: str
    hash: str
    width: int

    @property
    def features(self) -> list[str]:
        return [f"{self.column}_{place}" for place in range(self.width)]

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "EncodedText | None":
        """Of a schema or an export."""
        if not (text := saved.get("text")):
            return None
        return cls(str(text["column"]), str(text["encoder"]), str(text["hash"]), int(text["width"]))

    def applied(self, encoder: Encoder, chunk: Chunk) -> Chunk:
        """With the features in place of the text. Those of a blank are blanks."""
        header, own = chunk.header, chunk.header.require(self.column)
        if taken := [name for name in self.features if header.find(name)]:
            raise InputError(f"The features of {quoted(own)} need the names {listed(taken)}. Rename those columns.")
        coded = chunk.cells(own).codes.dictionary_encode()
        rows = encoder.encode(coded.dictionary.to_pylist()).astype(np.float64)
        columns = {name: cells for name, cells in chunk.columns.items() if name != own}
        for name, values in zip(self.features, rows.T, strict=True):
            columns[name] = Cells(pa.array(values).take(coded.indices), chunk.reading)
        header = replace(header, names=tuple(columns), labels=header.labels - {own})
        return replace(chunk, header=header, columns=columns)
