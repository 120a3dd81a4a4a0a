"""How good a model is on people whom it did not train on.

A store's model trains on everyone. So a trial model with the same settings is fitted on three quarters of the shards,
and tested on the rest. A hash of the id picks the shard, so no person is on both sides.
"""

from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from delible.store.describe.columns import FEW_PEOPLE
from delible.store.records.table import Table
from delible.store.records.target import Target

_FEWEST, _MOST = 20, 20_000  # rows to test on
_SHOWN_CLASSES = 12


class Scoring(Protocol):
    """A model with a target, as far as describing it needs."""

    @property
    def target(self) -> Target: ...

    def scored(self, records: pa.RecordBatch) -> np.ndarray: ...


def trial_parts(table: Table) -> tuple[Table, Table] | None:
    """The people to train on and those to test on, if there are enough shards."""
    first = len(table.shards) * 3 // 4
    return (table.part(slice(first)), table.part(slice(first, None))) if len(table.shards) >= 4 else None


def split(table: Table) -> tuple[Table | None, pa.RecordBatch | None]:
    """The table to train on and the rows to test on, or neither if there are too few."""
    if not (parts := trial_parts(table)):
        return None, None
    train, test = parts[0], sample(parts[1], _MOST)
    enough = min(len(test), train.summary.filled(Target.of(table).name)) >= _FEWEST
    return (train, test) if enough else (None, None)


def sample(table: Table, most: int) -> pa.RecordBatch:
    """Rows with a target, from as few shards as will do."""
    target, batches = Target.of(table), []
    for shard in table.shards:
        batches.append(target.known(shard.records()))
        if sum(map(len, batches)) >= most:
            break
    return thinned(pa.concat_batches(batches), most)


def thinned(records: pa.RecordBatch, most: int) -> pa.RecordBatch:
    return records if len(records) <= most else records.take(np.arange(most) * len(records) // most)


def aligned(scorer: Scoring, target: Target, records: pa.RecordBatch) -> np.ndarray:
    """The scores with a column for each of `target`'s classes, some of which the scorer may never have seen."""
    scores = scorer.scored(records)
    if target.classes is None or scorer.target.classes == target.classes:
        return scores
    widened = np.zeros((len(records), len(target.classes)))
    widened[:, [target.classes.index(label) for label in scorer.target.classes or ()]] = scores
    return widened


def measure(target: Target, trial: Scoring, train: Table, test: pa.RecordBatch, rare: list[str]) -> dict[str, Any]:
    truth, scores = target.values(test), aligned(trial, target, test)
    sizes = {"trained_rows": train.summary.filled(target.name), "rows": len(test), "subjects": len(test[0].unique())}
    people = test[0].dictionary_encode().indices.to_numpy()
    if target.classes is None:
        usual = float(train.summary.moments[target.name].mean)
        return sizes | _of_values(truth, scores, usual) | {"calibration": _calibration(scores, truth, people)}
    commonest = max(sorted(counts := train.summary.categories[target.name]), key=counts.__getitem__)
    measured = sizes | _of_classes(truth, scores, target.classes, rare)
    measured["baseline"] = float((truth == target.classes.index(commonest)).mean())
    if len(target.classes) == 2 and 0 < truth.sum() < len(truth):
        return measured | _ranking(scores[:, 1], truth) | {"calibration": _calibration(scores[:, 1], truth, people)}
    return measured | {"calibration": _calibration(scores.max(axis=1), scores.argmax(axis=1) == truth, people)}


def _of_values(truth: np.ndarray, predicted: np.ndarray, usual: float) -> dict[str, Any]:
    squared, variance = float(((truth - predicted) ** 2).mean()), float(truth.var())
    return {
        "r2": 1 - squared / variance if variance else None,
        "rmse": squared**0.5,
        "mae": float(abs(truth - predicted).mean()),
        "baseline": float(abs(truth - usual).mean()),
    }


def _of_classes(truth: np.ndarray, scores: np.ndarray, classes: tuple[str, ...], rare: list[str]) -> dict[str, Any]:
    count, predicted = len(classes), scores.argmax(axis=1)
    confusion = np.bincount(truth * count + predicted, minlength=count**2).reshape(count, count)
    common = [at for at in np.argsort(-confusion.sum(axis=1), kind="stable") if classes[at] not in rare]
    shown = sorted(common[:_SHOWN_CLASSES])
    by_class = [
        {
            "class": classes[at],
            "rows": int(confusion[at].sum()),
            "recall": _share(confusion[at, at], confusion[at].sum()),
            "precision": _share(confusion[at, at], confusion[:, at].sum()),
            "predicted": confusion[at, shown].tolist(),
        }
        for at in shown
    ]
    return {"accuracy": float((predicted == truth).mean()), "by_class": by_class}


def _share(part: int, whole: int) -> float | None:
    return float(part / whole) if whole else None


def _ranking(scores: np.ndarray, truth: np.ndarray) -> dict[str, Any]:
    _, level = np.unique(-scores, return_inverse=True)  # equal scores share a threshold
    hits, alarms = (np.append(0, np.bincount(level, side).cumsum()) / side.sum() for side in (truth, 1 - truth))
    points = np.unique(np.linspace(0, len(hits) - 1, 60).astype(int))
    return {"auc": float(np.trapezoid(hits, alarms)), "roc": np.stack([alarms, hits], axis=1)[points].tolist()}


def _calibration(predicted: np.ndarray, actual: np.ndarray, people: np.ndarray) -> list[list[float]]:
    """Mean predicted and actual values in up to ten groups, none so small as to show a person's."""
    groups = np.array_split(np.argsort(predicted, kind="stable"), min(10, len(actual) // 10))
    large = [rows for rows in groups if len(np.unique(people[rows])) >= FEW_PEOPLE]
    return [[float(predicted[rows].mean()), float(actual[rows].mean())] for rows in large]
