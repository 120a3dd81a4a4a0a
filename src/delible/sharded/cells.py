"""Rows as the wrapped estimator gets them: numbers, or tables with text, in a form that shows nothing of other rows."""

from collections.abc import Iterable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from delible.base.records import Batch, Records
from delible.errors import InputError


class Layout(NamedTuple):
    """What the input was: "numbers", "cells" (an array with text), "texts" (one a row) or "frame"."""

    form: str
    names: tuple[Any, ...] = ()  # a frame's columns
    types: tuple[str, ...] = ()  # and for each, "float64", "object" or "category"

    @property
    def numeric(self) -> bool:
        return self.form == "numbers" or (self.form == "frame" and set(self.types) <= {"float64"})

    def handed_over(self, values: np.ndarray) -> Any:
        """A categorical column gets only the categories of these rows."""
        values = np.array(values, np.float64 if self.numeric else object, order="C")
        if self.form != "frame":
            return values[:, 0] if self.form == "texts" else values
        import pandas as pd

        frame = pd.DataFrame(values, columns=list(self.names), dtype=values.dtype)
        return frame if self.numeric else frame.astype(dict(zip(self.names, self.types, strict=True)))


def layout_of(X: Any) -> Layout:
    if hasattr(X, "columns") and hasattr(X, "iloc"):
        if not X.columns.is_unique:
            raise InputError("Some columns have the same name. Rename them.")
        types = ("category" if t == "category" else "float64" if t.kind in "biuf" else "object" for t in X.dtypes)
        return Layout("frame", tuple(X.columns.tolist()), tuple(types))
    if hasattr(X, "nnz") or getattr(getattr(X, "dtype", None), "kind", "O") not in "OUT":
        return Layout("numbers")
    cells = np.asarray(X, object)
    if not any(isinstance(cell, str) for cell in cells.flat):
        return Layout("numbers")
    return Layout("texts" if cells.ndim == 1 else "cells")


def cells_of(X: Any, layout: Layout) -> np.ndarray:
    """A table of texts and floats, with NaN for a blank."""
    cells = np.asarray(X.astype(object).where(X.notna(), None) if hasattr(X, "notna") else X, object)
    if cells.ndim != (1 if layout.form == "texts" else 2):
        raise InputError(f"X must be {'a list of texts' if layout.form == 'texts' else 'a table'}, as at fit.")
    return np.frompyfunc(_cell, 1, 1)(cells[:, None] if cells.ndim == 1 else cells)


def _cell(value: Any) -> str | float:
    if isinstance(value, str):
        return str.__str__(value)
    if value is None or isinstance(value, Real | np.bool_):
        return np.nan if value is None or value != value else float(value) + 0.0
    raise InputError(f"Sharded keeps numbers and text, not a {type(value).__name__}. Convert that column first.")


class CellRecords(Records):
    """Rows of texts and floats."""

    def allocate(self, slots: int, batch: Batch) -> None:
        self.values = np.zeros((slots, batch.values.shape[1]), object)

    def fits(self, values: np.ndarray) -> bool:
        return True

    def write(self, first: int, batch: Batch) -> None:
        self.values[first : first + len(batch.ids)] = batch.values

    def take(self, slots: np.ndarray) -> np.ndarray:
        return self.values[slots]

    def wipe(self, slots: np.ndarray) -> None:
        self.values[slots] = 0

    def row_bytes(self, values: np.ndarray) -> Iterable[bytes]:
        return (ascii(row).encode() for row in values.tolist())
