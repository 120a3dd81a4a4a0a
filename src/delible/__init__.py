"""Remove a person's records from a trained model, and show that it worked."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from delible.errors import EmptyClusterWarning, InputError, SchedulerError, StoreError, UnknownIdError

if TYPE_CHECKING:
    from delible.additive.estimators import AdditiveClassifier, AdditiveRegressor
    from delible.blend.estimators import BlendClassifier, BlendRegressor
    from delible.cluster.estimators import DivideKMeans, Erasure, KMeans, QuantizedKMeans
    from delible.folder.store import Store
    from delible.forest.estimators import RandomForestClassifier, RandomForestRegressor
    from delible.linear.estimators import LogisticRegression, Ridge, RidgeClassifier
    from delible.readers.reading import Reading
    from delible.recommend.estimator import Recommender
    from delible.sharded import Sharded, make_pipeline

__version__ = "0.3.0"
__all__ = [
    "AdditiveClassifier",
    "AdditiveRegressor",
    "BlendClassifier",
    "BlendRegressor",
    "DivideKMeans",
    "EmptyClusterWarning",
    "Erasure",
    "InputError",
    "KMeans",
    "LogisticRegression",
    "QuantizedKMeans",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "Reading",
    "Recommender",
    "Ridge",
    "RidgeClassifier",
    "SchedulerError",
    "Sharded",
    "Store",
    "StoreError",
    "UnknownIdError",
    "make_pipeline",
]

# Loaded on first use: scikit-learn and numba take over a second to import.
_HOMES = dict.fromkeys(["DivideKMeans", "Erasure", "KMeans", "QuantizedKMeans"], "delible.cluster.estimators")
_HOMES |= dict.fromkeys(["RandomForestClassifier", "RandomForestRegressor"], "delible.forest.estimators")
_HOMES |= dict.fromkeys(["LogisticRegression", "Ridge", "RidgeClassifier"], "delible.linear.estimators")
_HOMES |= dict.fromkeys(["AdditiveClassifier", "AdditiveRegressor"], "delible.additive.estimators")
_HOMES |= dict.fromkeys(["BlendClassifier", "BlendRegressor"], "delible.blend.estimators")
_HOMES |= dict.fromkeys(["Sharded", "make_pipeline"], "delible.sharded")
_HOMES |= {"Reading": "delible.readers.reading", "Store": "delible.folder.store"}
_HOMES |= {"Recommender": "delible.recommend.estimator"}


def __getattr__(name: str) -> Any:
    if name in ("audit", "neural", "report"):
        return import_module(f"delible.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'delible' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
