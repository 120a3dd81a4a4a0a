"""scikit-learn estimators over the exact algorithms. They validate; `Model` does the work."""

import secrets
import warnings
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from delible.cluster import predict
from delible.cluster.model import Erasure, Model
from delible.cluster.records import Records
from delible.cluster.settings import Settings
from delible.compute.threads import thread_count
from delible.errors import EmptyClusterWarning, InputError
from delible.exact.ids import id_array, id_list

__all__ = ["DivideKMeans", "Erasure", "KMeans", "QuantizedKMeans"]

# Arrays of these types are read in place; anything else is first converted to float64.
_DTYPES = [np.float64, np.float32, np.float16, np.uint8, np.int8, np.uint16, np.int16, np.bool_]


class _ExactKMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"ids": True}
    _algorithm: ClassVar[str]
    _model: Model

    def fit(self, X: Any, y: Any = None, *, ids: Any = None) -> Self:
        """Cluster a copy of `X`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Finite numbers within ±1e100. It may have no rows if `ids` is given.
        y : ignored
        ids : array-like of shape (n_samples,), default=None
            Who owns each row: strings or integers, compared as text. They may repeat.
            The default is each row's position here, which never shifts.
        """
        before = dict(vars(self))
        try:
            self._fit(X, ids)
        except BaseException:
            self.__dict__ = before  # validation has already noted the new columns
            raise
        self._warn_if_empty()
        return self

    def _fit(self, X: Any, ids: Any) -> None:
        values = self._values(X, reset=True, least=int(ids is None))
        settings = self._settings().checked(values.shape[1])
        owners = _owners(np.arange(len(values)) if ids is None else ids, values)
        records = Records(owners, values, self._threads(), distinct=ids is None)
        model = Model(settings, records, self.n_jobs)
        model.clustering  # noqa: B018  (fits it)
        self._model, self.seed_ = model, settings.seed

    def forget(self, ids: Any) -> Erasure:
        """Erase every row of these ids, in place. The model becomes exactly a fit without them.

        Parameters
        ----------
        ids : str, int or iterable of them
            An unknown id raises `UnknownIdError` before anything changes.
        """
        erasure = self._fitted.forget(id_list(ids))
        self._warn_if_empty()
        return erasure

    def add(self, X: Any, *, ids: Any) -> Self:
        """Add rows, in place. The model becomes exactly a fit with them.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        ids : array-like of shape (n_samples,)
            Who owns each row. An id that is already there gains rows.
        """
        model, values = self._fitted, self._values(X, least=0)
        model.add(_owners(ids, values), values)
        self._warn_if_empty()
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The nearest centre of each row; of two equally near, the first."""
        return self._apply(predict.labels, X)

    def transform(self, X: Any) -> np.ndarray:
        """The distance from each row to each centre, of shape (n_samples, n_clusters)."""
        return self._apply(predict.all_distances, X)

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the total squared distance from the rows to their nearest centres."""
        return -self._apply(predict.inertia, X)

    def fingerprint(self) -> str:
        """A hex digest of the scheme's version, the settings, the records in any order, and the centres."""
        return self._fitted.fingerprint()

    def verify(self) -> bool:
        """Fit again from the kept rows, and say whether the centres and all memos agree, bit for bit."""
        return self._fitted.verify()

    @property
    def cluster_centers_(self) -> np.ndarray:
        """A copy of the centres, of shape (n_clusters, n_features)."""
        return self._fitted.clustering.centres.copy()

    @property
    def labels_(self) -> np.ndarray:
        """The cluster of each kept row, in the order given."""
        return self._fitted.labels().copy()

    @property
    def ids_(self) -> np.ndarray:
        """The id of each kept row, as text, in the order given."""
        return self._fitted.records.ids().to_numpy(zero_copy_only=False)

    @property
    def inertia_(self) -> float:
        """The total squared distance from the kept rows to their nearest centres."""
        return self._fitted.inertia()

    @property
    def n_iter_(self) -> int:
        """The number of iterations that a fresh fit runs (for `DivideKMeans`, at the root)."""
        return self._fitted.clustering.n_iter

    @property
    def _n_features_out(self) -> int:
        return self._fitted.settings.n_clusters

    @property
    def _fitted(self) -> Model:
        try:
            return self._model
        except AttributeError:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.") from None

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags

    def _apply(self, function: Any, X: Any) -> Any:
        centres = self._fitted.clustering.centres
        return function(self._values(X), centres, self._threads())

    def _values(self, X: Any, reset: bool = False, least: int = 1) -> np.ndarray:
        if np.ma.is_masked(X):
            raise InputError("The input has masked values. Fill in or drop missing values first.")
        # The kernel that copies the values checks them, which saves a pass.
        return validate_data(self, X, reset=reset, dtype=_DTYPES, ensure_all_finite=False, ensure_min_samples=least)

    def _threads(self) -> int:
        if self.n_jobs is not None and (not isinstance(self.n_jobs, Integral) or self.n_jobs == 0):
            raise InputError(f"n_jobs must be None or an integer other than 0, not {self.n_jobs!r}.")
        return thread_count(None if self.n_jobs is None else int(self.n_jobs))

    def _settings(self) -> Settings:
        params = self.get_params(deep=False)
        del params["n_jobs"]
        if isinstance(params["init"], str) and params["init"] == "k-means++":
            params["init"] = None
        return Settings(self._algorithm, seed=_seed(params.pop("random_state")), **params)

    def _warn_if_empty(self) -> None:
        counts = self._model.clustering.counts.tolist()
        if empty := counts.count(0):
            warnings.warn(
                f"{empty} of the {len(counts)} clusters have no rows, and keep their last centre. "
                "There may be fewer distinct rows than n_clusters.",
                EmptyClusterWarning,
                stacklevel=3,
            )


def _seed(random_state: Any) -> int:
    if random_state is None:
        return secrets.randbits(32)
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4), "little")
    if not isinstance(random_state, Integral) or not 0 <= int(random_state) < 2**64:
        raise InputError(f"random_state must be None, a generator or an integer from 0, not {random_state!r}.")
    return int(random_state)


def _owners(ids: Any, values: np.ndarray) -> pa.Array:
    owners = id_array(ids)
    if len(owners) != len(values):
        raise InputError(f"There are {len(owners):,} ids for {len(values):,} rows. Give one id for each row.")
    return owners


class KMeans(_ExactKMeans):
    """Lloyd's k-means that forgets and adds rows exactly, with no loss of quality.

    **Exact**: after any `forget` and `add`, the model is bit for bit a fresh fit on the kept (id, row)
    pairs. A change replays the iterations on the few rows near a boundary. A scaler before it in a
    `Pipeline` does not forget.

    Parameters
    ----------
    n_clusters : int, default=8
    init : "k-means++" or array-like of shape (n_clusters, n_features), default="k-means++"
        Given centres are a setting, so they do not forget the rows that they came from.
    n_local_trials : int, default=None
        Candidates for each seed. None is 2 + ln(n_clusters), as in scikit-learn; 1 is plain k-means++.
    n_init : int, default=1
        Runs to keep up to date; the one with the least loss is the model.
    max_iter : int, default=300
    tol : float, default=1e-4
        Stop when the centres' total squared shift is at most this times the columns' mean variance.
    random_state : int, generator or None, default=0
        None or a generator is drawn once, into `seed_`.
    n_jobs : int, default=None
        Threads. None is all cores, or OMP_NUM_THREADS if that is less. It never changes a result.

    Examples
    --------
    >>> model = KMeans(2).fit([[0], [1], [10], [11], [15]], ids=["a", "b", "c", "d", "e"])
    >>> model.forget("e").rows_removed
    1
    >>> sorted(model.cluster_centers_.ravel().tolist())
    [0.5, 10.5]
    """

    _algorithm = "kmeans"

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_local_trials: int | None = None,
        n_init: int = 1,
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters, self.init, self.n_local_trials, self.n_init = (n_clusters, init, n_local_trials, n_init)
        self.max_iter, self.tol, self.random_state, self.n_jobs = (max_iter, tol, random_state, n_jobs)


class QuantizedKMeans(_ExactKMeans):
    """Q-k-means (Ginart et al. 2019): centres are rounded to a lattice, so most changes move none.

    **Exact**, like `KMeans`. Most erasures touch no other row, even just after loading. The rounding costs
    some quality, and one pitch serves all columns, so give them similar ranges.

    Parameters
    ----------
    epsilon : float, default=None
        The lattice's pitch, in the data's units. None is the paper's rule, times the widest column's range.
    gamma : float, default=0.2
        A cluster with under gamma × n_samples / n_clusters rows is pulled towards its previous centre.
    n_clusters, init, n_local_trials, n_init, max_iter, random_state, n_jobs
        As for `KMeans`. A run stops early when its loss does not fall.
    """

    _algorithm = "quantized"

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        epsilon: float | None = None,
        gamma: float = 0.2,
        init: Any = "k-means++",
        n_local_trials: int | None = None,
        n_init: int = 1,
        max_iter: int = 300,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters, self.init, self.n_local_trials, self.n_init = (n_clusters, init, n_local_trials, n_init)
        self.epsilon, self.gamma = epsilon, gamma
        self.max_iter, self.random_state, self.n_jobs = max_iter, random_state, n_jobs


class DivideKMeans(_ExactKMeans):
    """DC-k-means (Ginart et al. 2019): k-means in each leaf of a tree, then on the leaves' centres.

    **Exact**, like `KMeans`. An erasure needs only the rows of the person's leaf, even just after loading.

    Parameters
    ----------
    n_leaves : int, default=None
        None is the paper's n_samples^0.3, rounded to a power of two.
    height : int, default=1
        Levels of parents above the leaves.
    weighted : bool, default=True
        Whether a parent weighs each centre by its rows. The paper does not, and loses quality.
    n_clusters, init, n_local_trials, n_init, max_iter, tol, random_state, n_jobs
        As for `KMeans`, at every node.
    """

    _algorithm = "divide"

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        n_leaves: int | None = None,
        height: int = 1,
        weighted: bool = True,
        init: Any = "k-means++",
        n_local_trials: int | None = None,
        n_init: int = 1,
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters, self.init, self.n_local_trials, self.n_init = (n_clusters, init, n_local_trials, n_init)
        self.n_leaves, self.height, self.weighted = n_leaves, height, weighted
        self.max_iter, self.tol, self.random_state, self.n_jobs = (max_iter, tol, random_state, n_jobs)
