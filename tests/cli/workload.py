"""Users' work, in other types, layouts and sizes than `delible compile` makes up."""

import logging
import pickle
import tempfile
import warnings

import numpy as np

import delible

RANDOM = np.random.default_rng(1)


def layouts(rows):
    frozen = rows.copy()
    frozen.flags.writeable = False
    return [rows, rows.astype(np.float32), np.asfortranarray(rows), frozen, (rows * 99).astype(np.uint8)]


def use_estimators():
    for count, width in ((40, 3), (3000, 20), (20_000, 3)):
        rows = RANDOM.random((count, width))
        classes = (rows[:, 0] + RANDOM.random(count)).astype(int)
        for model, y in [
            (delible.KMeans(9, max_iter=3), None),
            (delible.QuantizedKMeans(3), None),
            (delible.DivideKMeans(3, max_iter=3), None),
            (delible.RandomForestClassifier(1, class_weight="balanced"), classes),
            (delible.RandomForestRegressor(1), rows[:, 0]),
            (delible.LogisticRegression(class_weight="balanced"), classes),
            (delible.Ridge(), rows[:, :2]),
            (delible.RidgeClassifier(class_weight="balanced"), classes),
        ]:
            for number, X in enumerate(layouts(rows)):
                model.fit(X, y, sample_weight=rows[:, 1] if number % 2 else None).forget(0)
                loaded = pickle.loads(pickle.dumps(model))
                loaded.forget([1, 2])
                loaded.add(X[:1], *([] if y is None else [y[:1]]), ids=["new"]).predict(X[:9])


def use_recommenders():
    items, ids = RANDOM.integers(30, size=(2, 300))
    for amounts in (None, RANDOM.integers(-1, 3, 300)):
        model = delible.Recommender().fit(items, ids=ids, amounts=amounts)
        pickle.loads(pickle.dumps(model)).add([1], ids=["new"]).forget([1, 2])


def use_stores():
    numbers = np.where(RANDOM.random((2, 3000)) < 0.1, np.nan, RANDOM.random((2, 3000)))
    table = {"id": np.arange(3000), "a": numbers[0], "b": numbers[1], "c": RANDOM.choice(["x", "y", "x;y"], 3000)}
    for settings in [
        *({"k": 3, "algorithm": name, "kinds": {"c": "set"}} for name in ("kmeans", "quantized", "divide")),
        {"k": 3, "memory": 1e-6},
        {"target": "a", "options": {"n_estimators": 1}},
        {"target": "c", "algorithm": "linear"},
        {"target": "c", "algorithm": "linear", "memory": 1e-6},
        {"item": "c", "amount": "a"},
    ]:
        with tempfile.TemporaryDirectory() as folder:
            delible.Store.create(folder, table, id="id", **settings).forget([0])
            store = delible.Store.open(folder)
            store.update(table)
            store.predict(table)
            store.verify(absent=[0])


def use_in_other_ways():
    logging.disable()
    with warnings.catch_warnings(action="ignore"):
        use_estimators()
        use_recommenders()
        use_stores()
