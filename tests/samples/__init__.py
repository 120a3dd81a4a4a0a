"""Files that each release saved, which every later one must open. They are never made again or edited.

For a release that changes a format, add a folder with `python -m tests.samples FOLDER`.
"""

import pandas as pd
import torch
from sklearn.base import is_classifier
from sklearn.naive_bayes import GaussianNB
from torch import nn

import delible
from delible.neural import Recipe

ALGORITHMS = {"kmeans": "KMeans", "quantized": "QuantizedKMeans", "divide": "DivideKMeans"}


_PROFILES = pd.DataFrame({"segment": ["low", "high"], "spend": [0, 200]})
STORES = {
    "segments": {"profiles": _PROFILES, "log": ["visits"]},
    "forest": {"target": "city", "options": {"n_estimators": 5}},
    "forest-values": {"target": "spend", "options": {"n_estimators": 5}},
    "logistic": {"target": "member", "algorithm": "linear"},
    "ridge": {"target": "spend", "algorithm": "linear"},
    "lightgbm": {"target": "member", "algorithm": "lightgbm", "options": {"n_estimators": 3, "min_child_samples": 5}},
}
ESTIMATORS = {
    "kmeans": delible.KMeans(3),
    "forest": delible.RandomForestClassifier(5, class_weight="balanced"),
    "forest-values": delible.RandomForestRegressor(5),
    "logistic": delible.LogisticRegression(scale=True),
    "ridge": delible.Ridge(),
    "ridge-classes": delible.RidgeClassifier(),
    "sharded": delible.Sharded(GaussianNB(), n_shards=2),
}
_FEW = {"n_estimators": 5}
#: What format 3 brought, on customers who also have a `region` and `tags`.
NEWER_STORES = {
    "sets": {"k": 3, "kinds": {"tags": "set"}},
    "forest": {"target": "member", "options": _FEW, "exclude": ["tags"]},
    "linear": {"target": "member", "algorithm": "linear", "exclude": ["tags"]},
    "additive": {"target": "city", "algorithm": "additive", "exclude": ["tags"]},
    "blend": {"target": "visits", "task": "regression", "algorithm": "blend", "options": _FEW, "exclude": ["tags"]},
    "lightgbm": STORES["lightgbm"] | {"kinds": {"tags": "set"}},
    "neighbours": {"item": "item", "amount": "spend"},
    "ridge": {"item": "item", "algorithm": "ridge"},
    "text": {"target": "topic", "text": "text", "encoder": "encoder"},
}
NEWER_ESTIMATORS = {
    "additive": delible.AdditiveClassifier(),
    "additive-values": delible.AdditiveRegressor(),
    "blend": delible.BlendClassifier(5),
    "blend-values": delible.BlendRegressor(5),
    "forest-categories": delible.RandomForestClassifier(5, categorical_features=[1]),
    "ridge-balanced": delible.RidgeClassifier(class_weight="balanced"),
}


def table_for(settings):
    return "purchases.csv" if "item" in settings else "queries.csv" if "text" in settings else "customers.csv"


def arrays(estimator, without=()):
    """The rows, targets, weights and ids of a folder's customers.csv."""
    rows = pd.read_csv("customers.csv").drop(list(without)).fillna({"spend": 0})
    y = rows["city" if is_classifier(estimator) else "member"].to_numpy(str if is_classifier(estimator) else float)
    return rows[["spend", "visits"]].to_numpy(), y, (rows.index % 3 + 0.5).to_numpy(), rows["id"]


def frozen_base():
    base = nn.Linear(6, 6).requires_grad_(False)
    base.weight.copy_(torch.eye(6)), base.bias.zero_()
    return nn.Sequential(base, nn.Linear(6, 3))


def network():
    return nn.Sequential(nn.Linear(6, 4), nn.BatchNorm1d(4), nn.ReLU(), nn.Linear(4, 3))


RECIPE = Recipe(network, 4, batch_size=8, lr=0.05)
HEAD = Recipe(frozen_base, 4, batch_size=8, lr=0.05)
