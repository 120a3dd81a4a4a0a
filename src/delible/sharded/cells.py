"""Rows as the wrapped estimator gets them: numbers, or tables with text, in a form that shows nothing of other rows."""

from collections.abc import Iterable
from contextlib import suppress
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from delible.base.records import Batch, Records
from delible.errors import InputError

Categories = dict[Any, Any]  # pandas' categorical types, by column


class Layout(NamedTuple):
    """What the input was: "numbers", "cells" (an array with text), "texts" (one a row) or "frame"."""

    form: str
    names: tuple[Any, ...] = ()  # a frame's columns
    types: tuple[str, ...] = ()  # and for each, "float64", "object" or "category"
    #: And the type that it is handed over in. An ordered category's is the whole scale that the user declared.
    dtypes: tuple[Any, ...] = ()

    @property
    def numeric(self) -> bool:
        return self.form == "numbers" or (self.form == "frame" and set(self.types) <= {"float64"})

    def categories_in(self, values: np.ndarray) -> Categories:
        """Those that these rows have. The user's own list of them would outlast an erasure."""
        if "category" not in self.types:
            return {}
        frame = self.handed_over(values, {})
        return {
            name: frame[name].dtype for name, type_ in zip(self.names, self.types, strict=True) if type_ == "category"
        }

    def handed_over(self, values: np.ndarray, categories: Categories) -> Any:
        """With the `categories` of the estimator's own rows, so that a category's code is the same in each call."""
        values = np.array(values, np.float64 if self.numeric else object, order="C")
        if self.form != "frame":
            return values[:, 0] if self.form == "texts" else values
        import pandas as pd

        frame = pd.DataFrame(values, columns=list(self.names), dtype=values.dtype)
        for name, type_, dtype in zip(self.names, self.types, self.dtypes or self.types, strict=True):
            dtype, column = categories.get(name, dtype), frame[name]
            if type_ == "float64":
                if not (self.numeric and dtype == type_):
                    frame[name] = _narrowed(column.astype(type_), dtype)
            elif isinstance(dtype, pd.CategoricalDtype):
                known = pd.Index(map(_cell, dtype.categories), object)
                frame[name] = pd.Categorical.from_codes(known.get_indexer(column), dtype=dtype)
            elif type_ == "category" and self.dtypes:
                labels = column.astype("category")
                frame[name] = labels.cat.rename_categories(_narrowed(labels.cat.categories, dtype))
            elif dtype == "string" and column.hasnans:  # scikit-learn's encoders take NaN, but not pandas' NA
                frame[name] = column.astype("str").where(column.notna())
            else:
                frame[name] = column.astype(dtype)
        return frame


def _narrowed(values: Any, dtype: Any) -> Any:
    """In that type, unless it would change one of them, as it would a blank or 2.5 in a column of integers."""
    with suppress(TypeError, ValueError), np.errstate(all="ignore"):
        if (narrow := values.astype(dtype)).astype(values.dtype).equals(values):
            return narrow
    return values


def _dtype_of(column: Any) -> Any:
    """For an unordered category, that of its labels."""
    if column.dtype == "category":
        return column.dtype if column.dtype.ordered else column.dtype.categories.dtype
    return column.dtype


def layout_of(X: Any) -> Layout:
    if hasattr(X, "columns") and hasattr(X, "iloc"):
        if not X.columns.is_unique:
            raise InputError("Some columns have the same name. Rename them.")
        types = ("category" if t == "category" else "float64" if t.kind in "biuf" else "object" for t in X.dtypes)
        return Layout("frame", tuple(X.columns.tolist()), tuple(types), tuple(_dtype_of(X[name]) for name in X))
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
