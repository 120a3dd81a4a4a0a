"""scikit-learn estimators over the exact additive model. They validate; `AdditiveModel` does the work."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin, is_regressor

from delible.additive.curves import log_odds_as_logs, shares_of
from delible.additive.model import AdditiveModel, AdditiveState
from delible.additive.settings import AdditiveSettings, check_size
from delible.base.categories import TableClassifier, TableEstimator
from delible.base.records import Batch

__all__ = ["AdditiveClassifier", "AdditiveRegressor"]


class _Additive(TableEstimator):
    def __init__(self, *, smoothing: float = 1.0, categorical_features: Any = None) -> None:
        self.smoothing, self.categorical_features = smoothing, categorical_features

    def _new_model(self, batch: Batch) -> AdditiveModel:
        check_size(0, batch.values.shape[1], 1)
        return AdditiveModel(AdditiveSettings(is_regressor(self), self.smoothing, self._categories), batch)


class AdditiveClassifier(TableClassifier, _Additive):
    """A curve for each column, whose sum is the log-odds. It forgets and adds rows exactly.

    **Exact**: after any `forget` and `add`, the model is bit for bit a fresh fit on the kept records. Give it raw
    values, with NaN for blanks. More than two classes are fitted one against the rest.

    Parameters
    ----------
    smoothing : float, default=1.0
        How strongly neighbouring bins are kept close, and categories kept near 0. From 0 to 10,000.
    categorical_features : list of int, str or bool, default=None
        The columns of categories, by position, name or mask. None is a frame's columns of text.

    Examples
    --------
    >>> model = AdditiveClassifier().fit([[age] for age in range(60)], [not 20 <= age < 40 for age in range(60)])
    >>> model.forget(7).rows_removed
    1
    >>> model.predict([[10], [30], [50]]).tolist()
    [True, False, True]
    """

    def _labels(self, state: AdditiveState) -> np.ndarray:
        return state.labels

    def _probabilities(self, values: np.ndarray, state: AdditiveState) -> np.ndarray:
        return shares_of(log_odds_as_logs(state.curves.scores(values)))


class AdditiveRegressor(RegressorMixin, _Additive):
    """A curve for each column, whose sum is the prediction. **Exact**, like `AdditiveClassifier`.

    Parameters
    ----------
    smoothing, categorical_features
        As for `AdditiveClassifier`.
    """

    def predict(self, X: Any) -> np.ndarray:
        """The sum of each row's effects."""
        return self._apply(X, lambda values, state: state.curves.scores(values))[:, 0]
