"""A table's columns, described: their means and blanks, and the categories that are too rare to print."""

import math
from collections import Counter
from datetime import date, timedelta
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from delible.messages import counted, notify, quoted
from delible.readers.arrays import count_texts
from delible.store.files.shards import ShardFile
from delible.store.records.table import Resources, Table
from delible.table.sets import members_of

#: A group of fewer people is too close to being a description of them.
FEW_PEOPLE = 5


def describe_columns(table: Table, resources: Resources) -> dict[str, Any]:
    schema, summary = table.schema, table.summary
    means: dict[str, Any] = {}
    for name in schema.kinds:
        if name in summary.moments:
            moments = summary.moments[name]
            means[name] = in_units(schema.kinds[name], float(moments.mean) if moments.filled else None)
        elif name in summary.categories:
            means[name] = {label: rows / summary.rows for label, rows in sorted(summary.categories[name].items())}
    return {
        "id": schema.id,
        "kinds": dict(schema.kinds),
        "blanks": {name: summary.rows - summary.filled(name) for name in schema.kinds},
        "scale": table.scale,
        "log": list(schema.logged),
        "means": means,
        "rare_categories": rare_categories(table, resources),
    } | ({"text": schema.text._asdict()} if schema.text else {})


def in_units(kind: str, value: float | None) -> Any:
    if value is None or kind != "date":
        return value
    return (date(1970, 1, 1) + timedelta(days=min(max(math.floor(value), -719_162), 2_932_896))).isoformat()


def rare_categories(table: Table, resources: Resources) -> dict[str, list[str]]:
    """By column, the categories that fewer than `FEW_PEOPLE` have, in however many rows."""
    people = table.summary.categories
    if people and table.summary.rows > table.summary.subjects:
        people = {name: Counter() for name in people}
        for counts in table.map(partial(_people_in, list(people), table.schema.sets), resources, "Describing"):
            for name, some in counts.items():
                people[name].update(some)
    rare = {name: sorted(label for label in counts if counts[label] < FEW_PEOPLE) for name, counts in people.items()}
    return {name: labels for name, labels in rare.items() if labels}


def _people_in(names: list[str], sets: list[str], shard: ShardFile) -> dict[str, dict[str, int]]:
    records, people = shard.records(), {}
    for name in names:
        rows, labels = members_of(records[name]) if name in sets else (np.arange(len(records)), records[name])
        pairs = pa.table({"id": records[0].take(rows), "label": labels}).drop_null()
        distinct = pairs.group_by(["id", "label"], use_threads=False).aggregate([])
        people[name] = count_texts(distinct["label"].combine_chunks())
    return people


def remark_on_rare(table: Table, resources: Resources) -> None:
    for name, labels in rare_categories(table, resources).items():
        notify(
            f"The export holds {counted(len(labels), 'category', 'categories')} of column {quoted(name)} that fewer "
            f"than {FEW_PEOPLE} people have. Guard it like the records."
        )
