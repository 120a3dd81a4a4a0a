"""Columns of categories in an estimator's input: which they are, and a number for each that no other row decides."""

import re
from numbers import Integral, Real
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import validate_data

from delible.base.estimator import SupervisedEstimator
from delible.errors import InputError
from delible.exact.ids import category_numbers
from delible.exact.sums import check_values
from delible.messages import quoted

_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,14}")


class TableEstimator(SupervisedEstimator):
    """An estimator for raw columns: numbers, blanks, and the categories that `categorical_features` names."""

    categorical_features: Any = None  # for pickles from before it was taken
    _categories: tuple[int, ...] = ()

    def _values(self, X: Any, reset: bool = False, least: int = 1) -> np.ndarray:
        if reset:
            self._categories = _positions(self.categorical_features, X)
        if self._categories and (columns := _columns(X)):
            validate_data(self, X, reset=reset, skip_check_array=True)
            numbers = [_coded(one) if at in self._categories else _numbers(one) for at, one in enumerate(columns)]
            values = np.column_stack(numbers)
            if len(values) < least:
                raise InputError("X has no rows.")
        else:
            values = super()._values(X, reset, least)
        if max(self._categories, default=0) >= values.shape[1]:
            raise InputError(f"categorical_features names column {max(self._categories)}, but X has {values.shape[1]}.")
        check_values(values)
        return values

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class TableClassifier(ClassifierMixin, TableEstimator):
    """A subclass gives a state's labels, and its probabilities where there are two or more."""

    def _labels(self, state: Any) -> np.ndarray:
        raise NotImplementedError

    def _probabilities(self, values: np.ndarray, state: Any) -> np.ndarray:
        raise NotImplementedError

    def _shares(self, values: np.ndarray, state: Any) -> np.ndarray:
        if not (classes := len(self._labels(state))):
            raise InputError("The model has no rows left, and so no class to predict. Add some first.")
        return self._probabilities(values, state) if classes > 1 else np.ones((len(values), 1))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Of shape (n_samples, n_classes), in the order of `classes_`."""
        return self._apply(X, self._shares)

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row; of two equally likely, the first."""
        return self._apply(X, lambda values, state: self._labels(state)[self._shares(values, state).argmax(axis=1)])

    @property
    def classes_(self) -> np.ndarray:
        """The labels that some kept row has, in order."""
        return self._read(lambda _, state: self._labels(state).copy())


def _columns(X: Any) -> list[Any]:
    """Those of a frame, a list of rows or an array that may hold text. None of anything else."""
    if hasattr(X, "iloc"):
        return [column for _, column in X.items()] if X.ndim == 2 else []
    if hasattr(X, "columns") and hasattr(X, "__arrow_c_stream__"):
        return pa.table(X).columns
    if isinstance(X, list | tuple) or (type(X) is np.ndarray and X.dtype.kind in "OUT"):
        return list(cells.T) if (cells := np.asarray(X, object)).ndim == 2 else []
    return []


def _positions(named: Any, X: Any) -> tuple[int, ...]:
    names = list(getattr(X, "column_names", getattr(X, "columns", ())))
    if named is None:
        return tuple(at for at, one in enumerate(_columns(X) if names else ()) if _holds_text(one, names[at]))
    given = np.asarray(named, object).tolist()
    if isinstance(given, list) and all(isinstance(one, bool | np.bool_) for one in given):
        if given and (len(given),) != np.shape(X)[1:]:
            raise InputError("As a mask, categorical_features needs one boolean for each column of X.")
        return tuple(np.flatnonzero(given).tolist())
    if isinstance(given, list) and all(isinstance(one, str) for one in given):
        if unknown := [one for one in given if one not in names]:
            raise InputError(f"categorical_features names {quoted(unknown[0])}, which is no column of X.")
        return tuple(sorted(set(map(names.index, given))))
    if isinstance(given, list) and all(isinstance(one, Integral) and int(one) >= 0 for one in given):
        return tuple(sorted(set(map(int, given))))
    raise InputError(f"categorical_features must be None, or a list of positions, names or booleans, not {named!r}.")


def _distinct(column: Any) -> tuple[np.ndarray, list[Any]]:
    """Each cell's place among the distinct values, or −1 for a blank, and those values."""
    if hasattr(column, "factorize"):
        places, values = column.array.factorize()
        return places, np.asarray(values, object).tolist()
    if isinstance(column, pa.ChunkedArray):
        if pa.types.is_dictionary(column.type):
            column = pa.chunked_array([pa.array(column.to_pylist())])
        encoded = pc.dictionary_encode(column.combine_chunks())
        return encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary.to_pylist()
    seen: dict[Any, int] = {}
    return np.array([-1 if one is None else seen.setdefault(one, len(seen)) for one in column], int), list(seen)


def _holds_text(column: Any, name: Any) -> bool:
    """Numerals alone are numbers. A mixture is refused, since an erasure could turn it into numbers."""
    if isinstance(column, pa.ChunkedArray):
        if pa.types.is_primitive(column.type):
            return False
    elif column.dtype.kind not in "OU":
        return False
    declared = getattr(getattr(column, "dtype", None), "categories", None)
    values = _distinct(column)[1] if declared is None else declared.tolist()
    words = sum(isinstance(one, str) and not _is_numeral(one) for one in values)
    if declared is None and 0 < words < len(values):
        raise InputError(
            f"Column {quoted(str(name))} has both numbers and other text. If it holds categories, name all such "
            "columns in categorical_features. If not, make it numbers, with NaN for blanks."
        )
    return words > 0


def _is_numeral(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _coded(column: Any) -> np.ndarray:
    """A number stands for itself, as does a whole number's own text. Other text is hashed."""
    places, values = _distinct(column)
    if not all(isinstance(one, str | Real | np.bool_) for one in values):
        raise InputError("A category must be text or a number.")
    if any(isinstance(one, Integral) and abs(int(one)) > 2**53 for one in values):
        raise InputError("A category that is an integer beyond 2**53 would be rounded to another. Give it as text.")
    hashed = category_numbers([one for one in values if isinstance(one, str) and not _WHOLE.fullmatch(one)])
    return np.array([*(hashed.get(one, one) for one in values), np.nan], np.float64)[places]


def _numbers(column: Any) -> np.ndarray:
    try:
        if getattr(getattr(column, "dtype", None), "kind", "") in ("c", "m", "M"):
            raise TypeError
        if isinstance(column, pa.ChunkedArray):
            return column.cast(pa.float64(), safe=False).to_numpy()
        if isinstance(column.dtype, np.dtype):
            return np.asarray(column.to_numpy() if hasattr(column, "iloc") else column, np.float64)
        return column.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError, pa.ArrowException):
        raise InputError("A column holds something other than numbers, and is not in categorical_features.") from None
