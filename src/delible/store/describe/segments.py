"""Segments in the user's own units: their sizes, their means, and what sets each apart."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from delible.exact.sums import value_of
from delible.messages import counted, listed, notify
from delible.store.describe.columns import FEW_PEOPLE, describe_columns, in_units
from delible.store.files.shards import ShardFile
from delible.store.records.table import Resources, Table
from delible.table.encoding import Encoding, Numeric, features_of, label_places
from delible.table.sets import Members, has_each
from delible.table.summary import as_floats

_NOTABLE = 0.25  # deviations

#: Each row's cluster, and the exact total of their squared distances.
Labeller = Callable[[pa.RecordBatch], tuple[np.ndarray, np.ndarray]]


class _Census(NamedTuple):
    """Arrays with one row for each cluster. Those of the shards add up."""

    rows: np.ndarray
    subjects: np.ndarray
    sums: np.ndarray  # by feature, in the user's units
    counts: np.ndarray  # the cells that went into each sum
    inertia: np.ndarray  # one exact total


def _count_shard(encoding: Encoding, label: Labeller, clusters: int, shard: ShardFile) -> _Census:
    labels, inertia = label(records := shard.records())
    labels = labels.astype(np.intp)
    rows, sums, counts = np.bincount(labels, minlength=clusters), [], []
    for name, part in encoding.items():
        if isinstance(part, Numeric):
            values = as_floats(records[name])
            filled = ~np.isnan(values) if records[name].null_count else slice(None)
            sums.append(np.bincount(labels[filled], values[filled], clusters))
            counts.append(np.bincount(labels[filled], minlength=clusters) if records[name].null_count else rows)
        elif isinstance(part, Members):
            sums += [np.bincount(labels[has], minlength=clusters) for has in has_each(records[name], part)]
            counts += [rows] * len(part)
        else:
            cells = label_places(records[name], part) * np.intp(clusters) + labels
            sums += list(np.bincount(cells, minlength=(len(part) + 1) * clusters).reshape(-1, clusters)[:-1])
            counts += [rows] * len(part)
    people = np.zeros(len(records), np.intp)  # a person's rows are together
    if len(records) > 1:
        people[1:] = pc.not_equal(records[0][1:], records[0][:-1]).to_numpy(zero_copy_only=False).cumsum()
    pairs = np.sort(people * clusters + labels)
    subjects = np.bincount(pairs[np.diff(pairs, prepend=-1) > 0] % clusters, minlength=clusters)
    return _Census(rows, subjects, np.reshape(sums, (-1, clusters)).T, np.reshape(counts, (-1, clusters)).T, inertia)


def describe(
    table: Table, label: Labeller, clusters: int, names: list[str] | None, resources: Resources
) -> dict[str, Any]:
    """One pass over the records."""
    censuses = table.map(partial(_count_shard, table.encoding, label, clusters), resources, "Describing")
    census = next(censuses)
    for more in censuses:
        census = _Census(*map(np.add, census, more))
    columns, overall = describe_columns(table, resources), _overall(table)
    rare = {(name, one) for name, labels in columns["rare_categories"].items() for one in labels}
    segments = [
        _segment(table, census, overall, rare, cluster) | ({"segment": names[cluster]} if names else {})
        for cluster in range(clusters)
    ]
    if small := [segment["cluster"] for segment in segments if segment["small"]]:
        notify(
            f"Fewer than {FEW_PEOPLE} people are in segment{'s' * (len(small) > 1)} {listed(small)}. So small a "
            "segment's centre shows their values: guard reports and exports like the records."
        )
    if empty := sum(not segment["rows"] for segment in segments):
        notify(f"No rows are in {counted(empty, 'segment')}. There may be fewer distinct rows than segments.")
    return columns | {"inertia": value_of(census.inertia), "segments": segments}


def _overall(table: Table) -> list[tuple[float | None, float]]:
    """Each feature's mean and deviation over all records, in the user's units."""
    summary, overall = table.summary, list[tuple[float | None, float]]()
    for name, label in features_of(table.encoding):
        if label is None:
            moments = summary.moments[name]
            overall.append((float(moments.mean) if moments.filled else None, math.sqrt(moments.variance)))
        else:
            share = summary.categories[name][label] / summary.rows
            overall.append((share, math.sqrt(share * (1 - share))))
    return overall


def _by_column(table: Table, values: list[float | None], units: bool = True) -> dict[str, Any]:
    """A value for each numeric column, and for each other column one for each category."""
    columns: dict[str, Any] = {name: {} for name in table.schema.kinds}
    for (name, label), value in zip(features_of(table.encoding), values, strict=True):
        if label is None:
            columns[name] = in_units(table.schema.kinds[name], value) if units else value
        else:
            columns[name][label] = value
    return columns


def _segment(
    table: Table, census: _Census, overall: list[tuple[float | None, float]], rare: set[Any], cluster: int
) -> dict[str, Any]:
    pairs = zip(census.sums[cluster].tolist(), census.counts[cluster].tolist(), strict=True)
    means = [total / count if count else None for total, count in pairs]
    scores: list[Any] = [
        (mean - usual) / deviation if mean is not None and usual is not None and deviation else 0.0
        for mean, (usual, deviation) in zip(means, overall, strict=True)
    ]
    traits: dict[str, dict[str, Any]] = {}
    features = features_of(table.encoding)
    # Of a column's categories, what a segment has says more than what it lacks.
    for at in sorted(range(len(scores)), key=lambda at: -(scores[at] if features[at][1] else abs(scores[at]))):
        name, label = features[at]
        if (scores[at] if label else abs(scores[at])) >= _NOTABLE and len(traits) < 3 and features[at] not in rare:
            traits.setdefault(name, {"column": name, "category": label, "deviations": scores[at]})
    return {
        "cluster": cluster,
        "rows": int(census.rows[cluster]),
        "subjects": int(census.subjects[cluster]),
        "small": bool(0 < census.subjects[cluster] < FEW_PEOPLE),
        "means": _by_column(table, means),
        "deviations": _by_column(table, scores, units=False),
        "traits": list(traits.values()),
    }


def remark_on_renumbering(before: Encoding, old: np.ndarray, after: Encoding, new: np.ndarray) -> None:
    """Say which segments' centres are now nearer to another's old centre than to their own."""
    places, rescaled = {feature: at for at, feature in enumerate(features_of(before))}, np.zeros_like(new)
    for at, (name, label) in enumerate(features_of(after)):
        if (name, label) in places:
            was, now = before[name], after[name]
            ratio = was.scale / now.scale if isinstance(was, Numeric) and isinstance(now, Numeric) else 1
            rescaled[:, at] = old[:, places[name, label]] * ratio
    with np.errstate(over="ignore"):
        distances = (((rescaled - centre) ** 2).sum(axis=1) for centre in new)
        changed = {own: int(to_old.argmin()) for own, to_old in enumerate(distances) if to_old.min() < to_old[own]}
    if changed:
        pairs = listed((f"{now} is most like the old {was}" for now, was in changed.items()), 20, quote=False)
        notify(
            f"{counted(len(changed), 'segment')} changed meaning, as in a fresh fit of these records: {pairs}. "
            "Look at `show` again, and refresh any saved assignments."
        )
