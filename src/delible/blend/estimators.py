"""scikit-learn estimators over the exact blend. They validate; `BlendModel` does the work."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin, is_regressor

from delible.additive.settings import check_size
from delible.base.categories import TableClassifier, TableEstimator
from delible.base.inputs import checked_jobs, seed_of
from delible.base.records import Batch
from delible.blend.model import Blend, BlendModel, BlendSettings

__all__ = ["BlendClassifier", "BlendRegressor"]


class _Blend(TableEstimator):
    def __init__(
        self,
        n_estimators: int = 100,
        *,
        smoothing: float = 1.0,
        categorical_features: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_estimators, self.smoothing, self.categorical_features = n_estimators, smoothing, categorical_features
        self.random_state, self.n_jobs = random_state, n_jobs

    def _new_model(self, batch: Batch) -> BlendModel:
        check_size(0, batch.values.shape[1], 1)
        self.seed_ = seed_of(self.random_state)
        settings = BlendSettings(is_regressor(self), self.smoothing, self._categories, self.n_estimators, self.seed_)
        return BlendModel(settings, batch, checked_jobs(self.n_jobs))

    def _outputs(self, values: np.ndarray, blend: Blend) -> np.ndarray:
        return blend.predict(values, self._model.threads)

    @property
    def weights_(self) -> tuple[float, float]:
        """The weights a and b of the blend's formula, which follow the kept rows."""
        return self._read(lambda _, blend: tuple(blend.mix))


class BlendClassifier(TableClassifier, _Blend):
    """An additive model and a random forest, mixed by how well each does on rows that it lacks.

    **Exact**: after any `forget` and `add`, both models and their weights are bit for bit those of a fresh fit on the
    kept records. Give it raw values, with NaN for blanks. A class's probability is in proportion to the additive
    model's to the power a, times the forest's plus 0.005 to the power b.

    Parameters
    ----------
    n_estimators, categorical_features, random_state, n_jobs
        As for `RandomForestClassifier`.
    smoothing
        As for `AdditiveClassifier`.
    """

    def _labels(self, state: Blend) -> np.ndarray:
        return state.additive.labels

    def _probabilities(self, values: np.ndarray, state: Blend) -> np.ndarray:
        return self._outputs(values, state)


class BlendRegressor(RegressorMixin, _Blend):
    """An additive model and a random forest, for a quantity. **Exact**, like `BlendClassifier`.

    With F the additive model's prediction and R the forest's, it predicts R + a(F − S) + b(S − R), where S is the mean
    of F over the rows in the query's leaves.

    Parameters
    ----------
    n_estimators, smoothing, categorical_features, random_state, n_jobs
        As for `BlendClassifier`.
    """

    def predict(self, X: Any) -> np.ndarray:
        """One value for each row."""
        return self._apply(X, self._outputs)
