import numpy as np

from delible import AdditiveClassifier, AdditiveRegressor

ADDITIVE = [AdditiveClassifier, AdditiveRegressor]


def mixed(random, count, classes):
    """Categories, then numbers with blanks, a value that many share, and a column that is always blank."""
    shared = np.where(random.random(count) < 0.07, 0.7, random.random(count))
    blanks = np.where(random.random(count) < 0.1, np.nan, 1.7e12 + random.integers(-50, 50, size=count))
    X = np.column_stack([random.integers(5, size=count) ** 3, blanks, shared - 0.5, np.full(count, np.nan)])
    y = (X[:, 0] % 3 == 1) + np.isnan(blanks) + 2 * (shared == 0.7) + np.sin(5 * shared) + random.normal(size=count)
    return X, np.digitize(y, [0.5, 1.5][: classes - 1]) if classes else 1e6 + 30 * y


def state_of(model):
    return model._read(lambda _, state: state)


def golden_rows():
    """The same on every machine: with categories, blanks, shared values, weights and people of two rows."""
    X = np.array([[(row * row * (column + 3) + column) % 1009 / 7 - 40 for column in range(4)] for row in range(900)])
    y, weights = X[:, :3].sum(axis=1), np.arange(900) % 5 / 3
    X[::9, 1], X[:, 0], X[::20, 2] = np.nan, X[:, 0] // 9, 3.25
    return X, y, weights, [f"c{row // 2}" for row in range(900)]


def golden_fingerprint(kind):
    X, y, weights, ids = golden_rows()
    model = kind(categorical_features=[0]).fit(X, y // 130 if "Classifier" in kind.__name__ else y, weights, ids=ids)
    model.forget("c17")
    return model.fingerprint()
