"""What drives a model's predictions, by column and in the data's own units. It asks only for predictions."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from delible.messages import notify, quoted, setting
from delible.store.describe.columns import in_units
from delible.store.describe.quality import Scoring, aligned, sample, thinned
from delible.store.records.table import Table
from delible.store.records.target import Target
from delible.table.schema import CATEGORICAL
from delible.table.summary import as_floats

_TRIED, _SHOWN = 40, 10  # columns
_SHUFFLED_ROWS, _VARIED_ROWS, _SEARCHED_ROWS = 2000, 300, 5000
_LEAK = 0.9


def describe(
    table: Table, model: Scoring, trial: Scoring, test: pa.RecordBatch, rare: dict[str, list[str]]
) -> list[dict[str, Any]]:
    """A column's `importance` is its share of the error that shuffling it adds to the trial model's, on `test`."""
    target, names, test = Target.of(table), list(table.schema.inputs.kinds), thinned(test, _SHUFFLED_ROWS)
    if len(names) > _TRIED:
        names = sorted(names, key=associations(test, target, names).__getitem__, reverse=True)[:_TRIED]
    order, usual = np.random.default_rng(0).permutation(len(test)), _error(trial, target, test)
    rises = {name: _error(trial, target, with_column(test, name, test[name].take(order))) - usual for name in names}
    useful = sorted((name for name in names if rises[name] > 0), key=rises.__getitem__, reverse=True)
    total = sum(rises[name] for name in useful)
    return [
        {"column": name, "importance": rises[name] / total} | _effect(table, model, test, name, rare)
        for name in useful[:_SHOWN]
    ]


def with_column(records: pa.RecordBatch, name: str, column: pa.Array) -> pa.RecordBatch:
    return records.set_column(records.schema.get_field_index(name), name, column)


def _error(scorer: Scoring, target: Target, records: pa.RecordBatch) -> float:
    """Squared, in the value or in the probabilities."""
    return float(((aligned(scorer, target, records) - _as_columns(target, records)) ** 2).mean())


def _as_columns(target: Target, records: pa.RecordBatch) -> np.ndarray:
    values = target.values(records)
    return values if target.classes is None else np.eye(len(target.classes))[values]


def _effect(table: Table, model: Scoring, test: pa.RecordBatch, name: str, rare: dict[str, list[str]]) -> Any:
    """The mean prediction if every row had one value in this column, for a few usual values."""
    kind, rows, classes = table.schema.kinds[name], thinned(test, _VARIED_ROWS), model.target.classes
    values, shown = usual_values(table, test[name], name, rare.get(name, []))
    means = np.array([model.scored(with_column(rows, name, pa.repeat(one, len(rows)))).mean(axis=0) for one in values])
    label = None
    if classes is not None:
        places = [at for at, one in enumerate(classes) if one not in rare.get(model.target.name, ())]
        if not places or not len(values):
            return {"kind": kind, "class": None, "values": [], "predictions": []}
        at = places[-1] if len(classes) == 2 else max(places, key=lambda at: np.ptp(means[:, at]))
        label, means = classes[at], means[:, at]
    return {"kind": kind, "class": label, "values": shown, "predictions": means.tolist()}


def usual_values(
    table: Table, column: pa.Array, name: str, rare: list[str], shares: Any = (0.1, 0.3, 0.5, 0.7, 0.9), most: int = 6
) -> tuple[pa.Array, list[Any]]:
    """Rounded quantiles at these shares, or the `most` commonest categories: as stored, and as shown."""
    kind, filled = table.schema.kinds[name], as_floats(column.drop_null()) if name in table.summary.moments else ()
    shown: list[Any]
    if kind in CATEGORICAL:
        counts = table.summary.categories[name]
        shown = sorted(sorted(counts.keys() - set(rare), key=lambda label: (-counts[label], label))[:most])
    elif kind == "boolean":
        shown = [False, True]
    else:
        levels: Any = np.quantile(filled, shares, method="lower") if len(filled) >= 20 else []
        digits = 1 - int(np.floor(np.log10(np.ptp(levels) / 5 or 1))) if len(levels) else 0
        shown = [in_units(kind, one) for one in sorted({round(float(level), digits) for level in levels})]
    return pa.array(shown, pa.string() if kind == "date" else column.type).cast(column.type), shown


def associations(records: pa.RecordBatch, target: Target, names: list[str]) -> dict[str, float]:
    """The share of the target's variance (of its ranks, if a number) that each column explains by itself."""
    truth = _ranks(target.values(records))[:, None] if target.classes is None else _as_columns(target, records)
    truth = truth - truth.mean(axis=0)
    total, rows, shares = (truth**2).sum(), len(records), {}
    for name in names:
        groups = np.unique(_grouped(records[name]), return_inverse=True)[1]
        sizes = np.bincount(groups)
        within = total - sum((np.bincount(groups, one) ** 2 / sizes).sum() for one in truth.T)
        free = rows - len(sizes)  # many small groups explain anything
        shares[name] = float(1 - within / total * (rows - 1) / free) if total and free >= rows / 2 else 0.0
    return shares


def _ranks(values: np.ndarray) -> np.ndarray:
    return np.sort(values).searchsorted(values) / len(values)


def _grouped(column: pa.Array) -> np.ndarray:
    """Blanks are a group too, since a date that only leavers have gives leaving away."""
    if pa.types.is_large_string(column.type):
        return pc.dictionary_encode(column).indices.fill_null(-1).to_numpy()
    values = as_floats(column)
    return np.where(np.isnan(values), -1, np.floor(_ranks(values) * min(64, len(values) // 5 + 1)))


def remark_on_leaks(table: Table) -> None:
    target, records = Target.of(table), sample(table, _SEARCHED_ROWS)
    if len(records) < 20:
        return
    for name, share in associations(records, target, list(table.schema.inputs.kinds)).items():
        if share >= _LEAK:
            notify(
                f"Column {quoted(name)} almost gives {quoted(target.name)} away by itself. If it is known only after "
                f"the outcome, the model will look better than it is: leave it out with {setting('exclude')}."
            )
