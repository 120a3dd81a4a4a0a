"""`delible compile`: use every model in every way on a few made-up rows, which leaves all kernels in the cache."""

import copy
import logging
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import delible
from delible.errors import InputError
from delible.messages import log

_ROWS, _COLUMNS, _CLUSTERS = 600, 16, 12  # enough of each to take every path
_MANY_ROWS = 20_000  # enough for k-means to screen its rows, and logistic regression to keep a band
_STORES: list[dict[str, Any]] = [{"k": 3, "log": ["x0"]}, {"target": "kind"}, {"target": "x0", "algorithm": "linear"}]


def compile() -> None:
    """Compile all kernels now, so that no later run waits for them.

    The cache is beside the package, or in NUMBA_CACHE_DIR, and serves one model of processor.

    \b
    Example:
      delible compile  # while building a container image
    """
    from delible.compute.jit import can_cache

    if not can_cache():
        raise InputError("No cache folder can be written, so nothing would be kept. Set NUMBA_CACHE_DIR to one.")
    level = log.level
    log.setLevel(logging.ERROR)  # notices about the made-up rows would only puzzle
    try:
        with warnings.catch_warnings(action="ignore"):
            start = time.perf_counter()
            for name in _use_everything():
                print(f"{name} is ready ({time.perf_counter() - start:.0f} s so far).", flush=True)
    finally:
        log.setLevel(level)


def _use_everything() -> Iterator[str]:
    import numpy as np

    rows = np.random.default_rng(0).random((_ROWS, _COLUMNS))
    classes = np.array(["a", "b", "c"])[(3 * rows[:, 1]).astype(int)]
    for model, targets in [
        (delible.KMeans(_CLUSTERS, n_init=2), None),
        (delible.QuantizedKMeans(_CLUSTERS), None),
        (delible.DivideKMeans(_CLUSTERS), None),
        (delible.RandomForestClassifier(2), classes),
        (delible.RandomForestRegressor(2), rows[:, 0]),
        (delible.BlendClassifier(2), classes),  # and with it the additive model
        (delible.BlendRegressor(2), rows[:, 0]),
        (delible.LogisticRegression(scale=True), classes),
        (delible.Ridge(scale=True), rows[:, 0]),
        (delible.RidgeClassifier(), classes),
    ]:
        for values, weights in [(rows, None), (rows.astype(np.float32), rows[:, 2])]:
            _use_estimator(model, (values,) if targets is None else (values, targets), weights)
        yield type(model).__name__
    _use_estimator(delible.KMeans(_CLUSTERS), (rows,), None)  # a single run erases by a kernel of its own
    many = np.random.default_rng(0).random((_MANY_ROWS, _COLUMNS))
    delible.KMeans(_CLUSTERS, max_iter=1, n_jobs=1).fit(many)
    for values in (many[:, 1:3], many[:, 1:3].astype(np.float32)):
        _use_estimator(delible.LogisticRegression(), (values, many[:, 0] < many[:, 1]), None)
    delible.Recommender().fit(classes, ids=np.arange(_ROWS) // 2).forget(0)
    yield "Recommender"
    for settings in _STORES:
        _use_store({"id": np.arange(_ROWS), "x0": rows[:, 0], "x1": rows[:, 1], "kind": classes}, settings)
    yield "Store"


def _use_estimator(model: Any, data: tuple[Any, ...], weights: Any) -> None:
    model.fit(*data, sample_weight=weights)
    for id_ in range(100):
        model.forget(id_)
    model.forget([100, 101])
    model.add(*(array[:2] for array in data), ids=[0, 200])
    model.score(*data)
    for method in ("transform", "predict_proba"):
        if hasattr(model, method):
            getattr(model, method)(data[0])
    getattr(model, "feature_importances_", None)
    copy.deepcopy(model).verify()


def _use_store(columns: dict[str, Any], settings: dict[str, Any]) -> None:
    import pyarrow as pa

    table = pa.table(columns)
    with tempfile.TemporaryDirectory() as folder:
        store = delible.Store.create(Path(folder) / "store", table[2:], id="id", **settings)
        store.add(table[:2])
        for id_ in range(3):  # an open store keeps its model from the second change on
            store.forget([id_])
        store.forget(["nobody"], ignore_missing=True)
        store.predict(table)
        store.barred(range(_MANY_ROWS))
        store.show()
        store.verify(absent=[0])
