"""scikit-learn estimators over the exact k-means algorithms."""

import warnings
from collections.abc import Iterator
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn import cluster
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin

from delible.base.estimator import ExactEstimator
from delible.base.familiar import with_names
from delible.base.inputs import checked_jobs, checked_weights, seed_of
from delible.base.model import Erasure
from delible.base.records import Batch
from delible.cluster import predict
from delible.cluster.model import Model
from delible.cluster.points import check_weights
from delible.cluster.run import BestRun
from delible.cluster.settings import Settings
from delible.compute.threads import thread_count
from delible.errors import EmptyClusterWarning, InputError

__all__ = ["DivideKMeans", "Erasure", "KMeans", "QuantizedKMeans"]

_NOT_SETTINGS = ("n_jobs", "algorithm", "copy_x", "verbose")  # they change no result


class _ExactKMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, ExactEstimator):
    _algorithm: ClassVar[str]

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, ids: Any = None) -> Self:
        """Cluster a copy of `X`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Finite numbers within ±1e100. It may have no rows if `ids` is given.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            Kept with the rows. Each is 0, or from 1e-50 to 1e50.
        ids : array-like of shape (n_samples,), default=None
            Who owns each row: strings or integers, compared as text. They may repeat.
            The default is each row's position here, which never shifts.
        """
        self._fit(X, y, ids, sample_weight)._warn_if_empty(self._model)
        return self

    def _new_model(self, batch: Batch) -> Model:
        settings = self._settings().checked(batch.values.shape[1])
        self.seed_ = settings.seed
        return Model(settings, batch, checked_jobs(self.n_jobs))

    def add(self, X: Any, *, ids: Any, sample_weight: Any = None) -> Self:
        """Add rows, in place. The model becomes exactly a fit with them.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        ids : array-like of shape (n_samples,)
            Who owns each row. An id that is already there gains rows.
        sample_weight : array-like of shape (n_samples,), default=None
        """
        self._add(X, None, ids, sample_weight)._warn_if_empty(self._model)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The nearest centre of each row; of two equally near, the first."""
        return predict.labels(*self._with_centres(X))

    def transform(self, X: Any) -> np.ndarray:
        """The distance from each row to each centre, of shape (n_samples, n_clusters)."""
        return predict.all_distances(*self._with_centres(X))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the total weighted squared distance from the rows to their nearest centres."""
        values, centres, threads = self._with_centres(X)
        check_weights(weights := checked_weights(sample_weight, len(values)))
        return -predict.inertia(values, centres, threads, weights)

    def to_sklearn(self) -> Any:
        """A plain scikit-learn `KMeans` with the same centres, and no `labels_`. The copy does not forget."""
        centres = self.cluster_centers_
        apart = np.arange(float(centres.size)).reshape(centres.shape)  # fitting sets what scikit-learn keeps in private
        copy = cluster.KMeans(len(centres), init=apart, n_init=1, max_iter=1).fit(apart)
        del copy.labels_, copy.inertia_
        copy.cluster_centers_ = centres
        return with_names(copy.set_params(init="k-means++", max_iter=300), self)

    @property
    def cluster_centers_(self) -> np.ndarray:
        """A copy of the centres, of shape (n_clusters, n_features)."""
        return self._fitted.centres()

    @property
    def labels_(self) -> np.ndarray:
        """The cluster of each kept row, in the order given."""
        return self._read(lambda records, state: state.labels(records))

    @property
    def inertia_(self) -> float:
        """The total weighted squared distance from the kept rows to their nearest centres."""
        return self._read(lambda records, state: state.inertia(records))

    @property
    def n_iter_(self) -> int:
        """The number of iterations that a fresh fit runs (for `DivideKMeans`, at the root)."""
        return self._read(lambda _, state: state.clustering.n_iter)

    @property
    def _n_features_out(self) -> int:
        return self._fitted.settings.n_clusters

    def _with_centres(self, X: Any) -> tuple[np.ndarray, np.ndarray, int]:
        values, centres = self._apply(X, lambda values, state: (values, state.result()))
        return values, centres, thread_count(checked_jobs(self.n_jobs))

    def _settings(self) -> Settings:
        params = {name: value for name, value in self.get_params(deep=False).items() if name not in _NOT_SETTINGS}
        init = params["init"] if isinstance(params["init"], str) else None
        if init == "k-means++":
            params["init"] = None
        if isinstance(params["n_init"], str) and params["n_init"] == "auto":
            params["n_init"] = 10 if init == "random" else 1
        return Settings(self._algorithm, seed=seed_of(params.pop("random_state")), **params)

    def _warn_if_empty(self, model: Model) -> None:
        if empty := model.empty_clusters():
            warnings.warn(
                f"{empty} of the {model.settings.n_clusters} clusters have no rows, and keep their last centre. "
                "There may be fewer distinct rows than n_clusters.",
                EmptyClusterWarning,
                stacklevel=3,
            )

    _after_forget = _warn_if_empty


class KMeans(_ExactKMeans):
    """Lloyd's k-means that forgets and adds rows exactly, with no loss of quality.

    **Exact**: after any `forget` and `add`, the model is bit for bit a fresh fit on the kept (id, row)
    pairs. A change replays the iterations on the few rows near a boundary. A scaler before it in a
    `Pipeline` does not forget.

    Parameters
    ----------
    n_clusters : int, default=8
    init : "k-means++", "random" or array-like of shape (n_clusters, n_features), default="k-means++"
        "random" takes rows with distinct values, by weight.
        Given centres are a setting, so they do not forget the rows that they came from.
    n_local_trials : int, default=None
        Candidates for each seed. None is 2 + ln(n_clusters), as in scikit-learn; 1 is plain k-means++.
    n_init : int or "auto", default=1
        Runs to keep up to date; the one with the least loss is the model. "auto" is 10 for init="random", else 1.
    max_iter : int, default=300
    tol : float, default=1e-4
        Stop when the centres' total squared shift is at most this times the columns' mean variance.
    random_state : int, generator or None, default=0
        None or a generator is drawn once, into `seed_`.
    n_jobs : int, default=None
        Threads. None is all cores, or OMP_NUM_THREADS if that is less. It never changes a result.
    verbose : int, default=0
        Print each iteration's inertia after a fit.
    copy_x : bool, default=True
    algorithm : "lloyd" or "elkan", default="lloyd"
        These two are scikit-learn's, and change nothing: `X` is always copied, and both names give one result.

    Examples
    --------
    >>> model = KMeans(2).fit([[0], [1], [10], [11], [15]], ids=["a", "b", "c", "d", "e"])
    >>> model.forget("e").rows_removed
    1
    >>> sorted(model.cluster_centers_.ravel().tolist())
    [0.5, 10.5]
    """

    _algorithm = "kmeans"
    verbose, copy_x, algorithm = 0, True, "lloyd"  # for pickles from before these were taken

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_local_trials: int | None = None,
        n_init: int | str = 1,
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
        copy_x: bool = True,
        algorithm: str = "lloyd",
    ) -> None:
        self.n_clusters, self.init, self.n_local_trials, self.n_init = (n_clusters, init, n_local_trials, n_init)
        self.max_iter, self.tol, self.random_state, self.n_jobs = (max_iter, tol, random_state, n_jobs)
        self.verbose, self.copy_x, self.algorithm = verbose, copy_x, algorithm

    def _new_model(self, batch: Batch) -> Model:
        if not isinstance(self.algorithm, str) or self.algorithm not in ("lloyd", "elkan"):
            raise InputError(f"algorithm must be 'lloyd' or 'elkan', not {self.algorithm!r}.")
        model = super()._new_model(batch)
        if self.verbose:
            print(*_account(model, batch), sep="\n")
        return model


def _account(model: Model, batch: Batch) -> Iterator[str]:
    """The iterations of the best run, in scikit-learn's words."""
    path = model.read(lambda _, state: cast(BestRun, state.clustering).path())
    yield "Initialization complete"
    for iteration, centres in enumerate(path[:-1]):
        yield f"Iteration {iteration}, inertia {predict.inertia(batch.values, centres, model.threads, batch.weights)}."
    if not (shift := ((path[-1] - path[-2]) ** 2).sum()):
        yield f"Converged at iteration {len(path) - 2}: strict convergence."
    elif len(path) <= model.settings.max_iter:
        yield f"Converged at iteration {len(path) - 2}: center shift {shift} within tolerance."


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
        n_init: int | str = 1,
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
        n_init: int | str = 1,
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters, self.init, self.n_local_trials, self.n_init = (n_clusters, init, n_local_trials, n_init)
        self.n_leaves, self.height, self.weighted = n_leaves, height, weighted
        self.max_iter, self.tol, self.random_state, self.n_jobs = (max_iter, tol, random_state, n_jobs)
