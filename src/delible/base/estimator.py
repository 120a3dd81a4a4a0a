"""The scikit-learn side of every exact estimator. It validates; a `Model` does the work."""

import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from delible.base import inputs
from delible.base.model import Erasure, Model
from delible.base.records import Batch
from delible.errors import InputError
from delible.exact.ids import id_list

Result = TypeVar("Result")

# Arrays of these types are read in place; anything else is first converted to float64.
_DTYPES = [np.float64, np.float32, np.float16, np.uint8, np.int8, np.uint16, np.int16, np.bool_]
_POSITION_WARNINGS = {
    "index": "This model was fitted without ids, so forget takes these as row positions, not as labels of the "
    "data's index. To erase by the index, fit with ids=X.index. To keep positions, fit with ids=range(len(X)).",
    "y": "This model was fitted without ids, and ignored its y, so forget takes these as row positions. "
    "If y held the ids, fit with fit(X, ids=...). To keep positions, fit with ids=range(len(X)).",
}


class ExactEstimator(BaseEstimator):
    """A subclass writes `_new_model`, and its public `fit` and `add` call `_fit` and `_add`.

    Each public method should look at the model once, through `_read` or `_apply`: between two looks, another
    thread may have changed it.
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"ids": True}
    _model: Any
    _position_warning: str | None = None

    def _new_model(self, batch: Batch) -> Model:
        """Check the parameters, and fit. Attributes set here take effect together with the model."""
        raise NotImplementedError

    def _values(self, X: Any, reset: bool = False, least: int = 1) -> Any:
        """`X` as a 2-D array of numbers, in any layout. NaN and infinity are not looked for, which saves a pass."""
        if np.ma.is_masked(X):
            raise InputError("The input has masked values. Fill in or drop missing values first.")
        X = inputs.dense(X) if issparse(X) else X
        if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in _DTYPES:  # nothing to convert or refuse
            return validate_data(self, X, reset=reset, skip_check_array=True)
        return validate_data(self, X, reset=reset, dtype=_DTYPES, ensure_all_finite=False, ensure_min_samples=least)

    def _targets(self, y: Any) -> np.ndarray | None:
        return None

    def _batch(self, values: Any, y: Any, ids: Any, sample_weight: Any) -> Batch:
        rows, targets = len(values), self._targets(y)
        if targets is not None and len(targets) != rows:
            raise InputError(f"X and y have inconsistent numbers of samples: {rows:,} rows, {len(targets):,} targets.")
        return Batch(inputs.checked_ids(ids, rows), values, targets, inputs.checked_weights(sample_weight, rows))

    def _fit(self, X: Any, y: Any, ids: Any, sample_weight: Any) -> Self:
        # Validation notes the columns as it goes, so a copy is fitted, and takes this one's place in one step.
        staged = object.__new__(type(self))
        staged.__dict__.update(vars(self))
        values = staged._values(X, reset=True, least=int(ids is None))
        batch = staged._batch(values, y, np.arange(len(values)) if ids is None else ids, sample_weight)
        if ids is None and batch.weights is not None and not batch.weights.any():
            raise InputError("Every sample_weight is zero, so there is nothing to fit.")
        staged._position_warning = None if ids is not None else _mistakable(X, y, batch)
        staged._model = staged._new_model(batch._replace(distinct=ids is None))
        self.__dict__ = staged.__dict__
        return self

    def _add(self, X: Any, y: Any, ids: Any, sample_weight: Any) -> Self:
        model, values = self._model_and_values(X, least=0)
        model.add(self._batch(values, y, ids, sample_weight))
        return self

    def _read(self, function: Callable[[Any, Any], Result]) -> Result:
        """`function(records, state)`, while nothing changes."""
        return self._fitted.read(function)

    def _apply(self, X: Any, function: Callable[[Any, Any], Result]) -> Result:
        """`function(values of X, state)`, while nothing changes."""
        model, values = self._model_and_values(X)
        return model.read(lambda _, state: function(values, state))

    def _model_and_values(self, X: Any, least: int = 1) -> tuple[Any, Any]:
        while True:
            model = self._fitted
            values = self._values(X, least=least)
            if model is self._model:  # or else another thread has just fitted, perhaps on other columns
                return model, values

    @property
    def _fitted(self) -> Any:
        try:
            return self._model
        except AttributeError:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.") from None

    def forget(self, ids: Any) -> Erasure:
        """Erase every row of these ids, in place. The model becomes exactly a fit without them.

        Parameters
        ----------
        ids : str, int or iterable of them
            An unknown id raises `UnknownIdError` before anything changes.
        """
        model = self._fitted
        if self._position_warning:
            warnings.warn(_POSITION_WARNINGS[self._position_warning], stacklevel=2)
        erasure = model.forget(id_list(ids))
        self._after_forget(model)
        return erasure

    def _after_forget(self, model: Any) -> None:
        """A place to warn of what is left."""

    def fingerprint(self) -> str:
        """A hex digest of the scheme's version, the settings, the records in any order, and the result."""
        return self._fitted.fingerprint()

    def verify(self) -> bool:
        """Fit again from the kept rows, and say whether the result and all memos agree, bit for bit."""
        return self._fitted.verify()

    @property
    def ids_(self) -> np.ndarray:
        """The id of each kept row, as text, in the order given."""
        return self._read(lambda records, _: records.ids()).to_numpy(zero_copy_only=False)

    def __dir__(self) -> list[str]:
        # A notebook displays every fitted attribute that is listed here, and is saved with them.
        return [name for name in super().__dir__() if name != "ids_"]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _mistakable(X: Any, y: Any, batch: Batch) -> str | None:
    """What a caller who gave no ids may have taken for them."""
    if y is not None and batch.targets is None:
        return "y"
    return "index" if inputs.has_own_index(X) or inputs.has_own_index(y) else None


class SupervisedEstimator(ExactEstimator):
    """An exact classifier or regressor, by the mixin to its left."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, ids: Any = None) -> Self:
        """Fit a copy of `X` and `y`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            It may have no rows if `ids` is given.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            Kept with the rows.
        ids : array-like of shape (n_samples,), default=None
            Who owns each row: strings or integers, compared as text. They may repeat.
            The default is each row's position here, which never shifts.
        """
        return self._fit(X, y, ids, sample_weight)

    def add(self, X: Any, y: Any, sample_weight: Any = None, *, ids: Any) -> Self:
        """Add rows, in place. The model becomes exactly a fit with them. An id that is there gains rows."""
        return self._add(X, y, ids, sample_weight)

    def _targets(self, y: Any) -> np.ndarray:
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if is_classifier(self):
            return inputs.class_targets(y)
        return inputs.real_targets(y, self.__sklearn_tags__().target_tags.multi_output)
