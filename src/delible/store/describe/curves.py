"""An additive model's curves, in the data's own units, over the values that many people have."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from delible.store.describe.drivers import usual_values, with_column
from delible.store.describe.quality import sample
from delible.store.records.table import Table
from delible.store.records.target import Target

_ROWS, _COLUMNS, _CLASSES, _CATEGORIES, _POINTS = 5000, 24, 6, 10, 49


def describe(
    table: Table, effects: Callable[[pa.RecordBatch], dict[str, np.ndarray]], rare: dict[str, list[str]]
) -> list[dict[str, Any]]:
    """The strongest columns first. An effect is measured from the column's mean, in log-odds or the target's units."""
    target, records = Target.of(table), sample(table, _ROWS)
    if len(records) < 20 or not (outputs := _outputs(table, target, rare.get(target.name, []))):
        return []
    usual, places = effects(records), list(outputs.values())
    spreads = {name: float(own[places].std(axis=1).max()) for name, own in usual.items()}
    levels = np.linspace(0, 1, min(_POINTS, len(records) // 10) + 2)[1:-1]
    curves = []
    for name in sorted(spreads, key=spreads.__getitem__, reverse=True)[:_COLUMNS]:
        values, shown = usual_values(table, records[name], name, rare.get(name, []), levels, _CATEGORIES)
        rows = with_column(records.take(np.zeros(len(values), int)), name, values)
        lines = (effects(rows)[name] - usual[name].mean(axis=1, keepdims=True))[places]
        if len(shown) > 1:
            kind = table.schema.kinds[name]
            curves.append(
                {"column": name, "kind": kind, "values": shown, "classes": list(outputs), "effects": lines.tolist()}
            )
    return curves


def _outputs(table: Table, target: Target, rare: list[str]) -> dict[str | None, int]:
    """The output of each class to show, which are the commonest."""
    if target.classes is None:
        return {None: 0}
    if len(target.classes) <= 2:
        return {target.classes[1]: 0} if len(target.classes) == 2 and not rare else {}
    counts = table.summary.categories[target.name]
    shown = sorted(counts.keys() - set(rare), key=lambda label: (-counts[label], label))[:_CLASSES]
    return {label: target.classes.index(label) for label in sorted(shown)}
