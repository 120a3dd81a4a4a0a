import numpy as np

from delible import RandomForestClassifier, RandomForestRegressor
from delible.forest.layout import KINDS, MORE, SET_UNIT
from tests.forest.naive import Cells

FORESTS = [RandomForestClassifier, RandomForestRegressor]


def awkward_rows(random, count):
    """A column of each kind that could upset a grid."""
    columns = [
        random.normal(size=count),
        np.where(random.random(count) < 0.3, np.nan, random.normal(size=count)),
        random.integers(2, size=count),
        random.integers(-3, 4, size=count),
        np.exp(8 * random.normal(size=count)) * random.choice([-1, 0, 1], count),
        1.7e12 + random.integers(1000, size=count),
        1.7e12 + random.integers(4, size=count) * np.spacing(1.7e12),
        random.choice([-1e100, -1e-310, 0, 5e-324, 1e-200, 1e100], count),
        np.where(random.random(count) < 0.5, np.nan, 7),
        random.random(count) < 0.02,
        np.full(count, np.nan),
        np.full(count, 3),
    ]
    return np.column_stack([*columns, 2 * columns[0]])


def awkward(random, count, forest):
    X = awkward_rows(random, count)
    y = X[:, 0] + np.isnan(X[:, 1]) + X[:, 2] * X[:, 3] / 2 + random.normal(size=count) / 2
    return X, y if forest is RandomForestRegressor else np.digitize(y, [-1, 0.5, 2])


def trees_of(model):
    """The trees in the twin's form."""
    predictor = model._read(lambda _, forest: forest.grower.predictor())
    trees = []
    for start, size in zip(predictor.starts, predictor.sizes, strict=True):
        trees.append(nodes := [])
        leaf = [0.0] * predictor.outputs
        for value, code, _ in predictor.nodes[start : start + size].tolist():
            if value < SET_UNIT:
                word = int(value / SET_UNIT)
                value = Cells(word >> 32 & 2**20 - 1, frozenset(cell for cell in range(32) if word >> cell & 1))
            if code >= 0:
                nodes.append((code // 2, value, bool(code % 2)))
                continue
            output, kind = divmod(-1 - code, KINDS)
            leaf[output] = value
            if kind != MORE:
                nodes.append(leaf)
                leaf = [0.0] * predictor.outputs
    return trees
