"""Segments in the user's own units: their sizes, their means, and what sets each apart."""

import math
from datetime import date, timedelta
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from delible.cluster.predict import label_slots, total_labelled
from delible.compute.executors import Executor
from delible.exact.sums import value_of
from delible.messages import counted, listed, log
from delible.store.population import source_of
from delible.store.shards import ShardFile
from delible.store.snapshot import Snapshot
from delible.table.encoding import Encoding, Numeric, features_of, label_places
from delible.table.summary import as_floats

#: A segment of fewer people is too close to being a description of them.
FEW_PEOPLE = 5
_NOTABLE = 0.25  # deviations


class _Census(NamedTuple):
    """Arrays with one row for each cluster. Those of the shards add up."""

    rows: np.ndarray
    subjects: np.ndarray
    sums: np.ndarray  # by feature, in the user's units
    counts: np.ndarray  # the cells that went into each sum
    inertia: np.ndarray  # one exact total


def _count_shard(encoding: Encoding, centres: np.ndarray, shard: ShardFile) -> _Census:
    records, clusters = shard.records(), len(centres)
    points, slots, *_ = source_of(records, encoding, None)
    labels = label_slots(points, slots, centres)
    inertia, labels = total_labelled(points, slots, labels, centres), labels.astype(np.intp)
    rows, sums, counts = np.bincount(labels, minlength=clusters), [], []
    for name, part in encoding.items():
        if isinstance(part, Numeric):
            values = as_floats(records[name])
            filled = ~np.isnan(values) if records[name].null_count else slice(None)
            sums.append(np.bincount(labels[filled], values[filled], clusters))
            counts.append(np.bincount(labels[filled], minlength=clusters) if records[name].null_count else rows)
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


def describe(snapshot: Snapshot, executor: Executor) -> dict[str, Any]:
    """One pass over the records."""
    censuses = executor.map(partial(_count_shard, snapshot.encoding, snapshot.centres), snapshot.shards, "Describing")
    census = next(censuses)
    for more in censuses:
        census = _Census(*map(np.add, census, more))
    overall = _overall(snapshot)
    segments = [_segment(snapshot, census, overall, cluster) for cluster in range(len(snapshot.centres))]
    if small := [segment["cluster"] for segment in segments if segment["small"]]:
        log.warning(
            f"Fewer than {FEW_PEOPLE} people are in segment{'s' * (len(small) > 1)} {listed(small)}. So small a "
            "segment's centre shows their values: guard reports and exports like the records."
        )
    if empty := sum(not segment["rows"] for segment in segments):
        log.warning(f"No rows are in {counted(empty, 'segment')}. There may be fewer distinct rows than segments.")
    settings = snapshot.settings
    return snapshot.status() | {
        "inertia": value_of(census.inertia),
        "id": settings.schema.id,
        "kinds": dict(settings.schema.kinds),
        "blanks": {name: snapshot.summary.rows - _filled(snapshot, name) for name in settings.schema.kinds},
        "k": settings.clustering.n_clusters,
        "seed": settings.clustering.seed,
        "max_iter": settings.clustering.max_iter,
        "scale": settings.scale,
        "means": _by_column(snapshot, [mean for mean, _ in overall]),
        "segments": segments,
    }


def _filled(snapshot: Snapshot, name: str) -> int:
    summary = snapshot.summary
    return summary.moments[name].filled if name in summary.moments else summary.categories[name].total()


def _overall(snapshot: Snapshot) -> list[tuple[float | None, float]]:
    """Each feature's mean and deviation over all records, in the user's units."""
    summary, overall = snapshot.summary, list[tuple[float | None, float]]()
    for name, label in features_of(snapshot.encoding):
        if label is None:
            moments = summary.moments[name]
            overall.append((float(moments.mean) if moments.filled else None, math.sqrt(moments.variance)))
        else:
            share = summary.categories[name][label] / summary.rows
            overall.append((share, math.sqrt(share * (1 - share))))
    return overall


def _in_units(snapshot: Snapshot, name: str, mean: float | None) -> Any:
    if mean is None or snapshot.settings.schema.kinds[name] != "date":
        return mean
    return (date(1970, 1, 1) + timedelta(days=min(max(math.floor(mean), -719_162), 2_932_896))).isoformat()


def _by_column(snapshot: Snapshot, values: list[float | None], units: bool = True) -> dict[str, Any]:
    """A value for each numeric column, and for each other column one for each category."""
    columns: dict[str, Any] = {name: {} for name in snapshot.settings.schema.kinds}
    for (name, label), value in zip(features_of(snapshot.encoding), values, strict=True):
        if label is None:
            columns[name] = _in_units(snapshot, name, value) if units else value
        else:
            columns[name][label] = value
    return columns


def _segment(
    snapshot: Snapshot, census: _Census, overall: list[tuple[float | None, float]], cluster: int
) -> dict[str, Any]:
    pairs = zip(census.sums[cluster].tolist(), census.counts[cluster].tolist(), strict=True)
    means = [total / count if count else None for total, count in pairs]
    scores: list[Any] = [
        (mean - usual) / deviation if mean is not None and usual is not None and deviation else 0.0
        for mean, (usual, deviation) in zip(means, overall, strict=True)
    ]
    traits: dict[str, dict[str, Any]] = {}
    features = features_of(snapshot.encoding)
    # Of a column's categories, what a segment has says more than what it lacks.
    for at in sorted(range(len(scores)), key=lambda at: -(scores[at] if features[at][1] else abs(scores[at]))):
        name, label = features[at]
        if (scores[at] if label else abs(scores[at])) >= _NOTABLE and len(traits) < 3:
            traits.setdefault(name, {"column": name, "category": label, "deviations": scores[at]})
    return {
        "cluster": cluster,
        "rows": int(census.rows[cluster]),
        "subjects": int(census.subjects[cluster]),
        "small": bool(0 < census.subjects[cluster] < FEW_PEOPLE),
        "means": _by_column(snapshot, means),
        "deviations": _by_column(snapshot, scores, units=False),
        "traits": list(traits.values()),
    }


def renumbered(old: Snapshot, new: Snapshot) -> dict[int, int]:
    """The segments whose centre is now nearer to another's old centre than to its own, each with that other."""
    places = {feature: at for at, feature in enumerate(features_of(old.encoding))}
    before = np.zeros_like(new.centres)
    for at, (name, label) in enumerate(features_of(new.encoding)):
        if (name, label) in places:
            was, now = old.encoding[name], new.encoding[name]
            ratio = was.scale / now.scale if isinstance(was, Numeric) and isinstance(now, Numeric) else 1
            before[:, at] = old.centres[:, places[name, label]] * ratio
    with np.errstate(over="ignore"):
        distances = (((before - centre) ** 2).sum(axis=1) for centre in new.centres)
        return {own: int(to_old.argmin()) for own, to_old in enumerate(distances) if to_old.min() < to_old[own]}
