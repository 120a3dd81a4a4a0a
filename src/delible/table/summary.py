"""Exact statistics of records. Those of the shards add up to those of the whole, so an erasure leaves no trace."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

import delible.compute.simd as simd
from delible.compute.jit import kernel
from delible.compute.simd import LANES, load, splat, store
from delible.exact.fingerprint import canonical_json
from delible.exact.sums import PLACES, add_values, integer_of
from delible.readers.arrays import count_texts
from delible.table.logarithm import signed_log
from delible.table.schema import CATEGORICAL, Schema
from delible.table.sets import members_of

_UNIT = 2**1074  # sums count the least float64
_MICROSECONDS_A_DAY = 86_400e6


class Moments(NamedTuple):
    """Of a numeric column's filled cells."""

    filled: int = 0
    total: int = 0
    squares: int = 0
    least: float = math.inf
    most: float = -math.inf
    finest: float = math.inf  # the least magnitude above zero

    @property
    def mean(self) -> Fraction:
        return Fraction(self.total, _UNIT * max(1, self.filled))

    @property
    def variance(self) -> Fraction:
        if self.least >= self.most:
            return Fraction(0)
        return max(Fraction(0), Fraction(self.squares, _UNIT * self.filled) - self.mean**2)  # squares can underflow


@dataclass(frozen=True)
class Summary:
    rows: int
    subjects: int
    moments: dict[str, Moments]
    categories: dict[str, Counter[str]]
    logs: dict[str, Moments]  # of the logged columns' logarithms
    #: The filled cells of each set, whose members are `categories`; and of the items, which are not listed.
    sets: dict[str, int] = field(default_factory=dict)

    def filled(self, name: str) -> int:
        if name in self.sets:
            return self.sets[name]
        return self.moments[name].filled if name in self.moments else self.categories[name].total()

    def as_modelled(self, name: str) -> Moments:
        return self.logs[name] if name in self.logs else self.moments[name]

    @cached_property
    def json(self) -> bytes:
        saved = {"rows": self.rows, "subjects": self.subjects, "categories": self.categories}
        saved["moments"] = _packed(self.moments)
        optional = {"logs": _packed(self.logs), "sets": self.sets}
        return canonical_json(saved | {name: one for name, one in optional.items() if one})

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Summary":
        categories = {name: Counter(counts) for name, counts in saved["categories"].items()}
        moments, logs = _unpacked(saved["moments"]), _unpacked(saved.get("logs", {}))
        return cls(saved["rows"], saved["subjects"], moments, categories, logs, saved.get("sets", {}))


def _packed(moments: dict[str, Moments]) -> dict[str, list[Any]]:
    return {
        name: [one.filled, _pack(one.total), _pack(one.squares), *map(float.hex, one[3:])]
        for name, one in moments.items()
    }


def _unpacked(saved: dict[str, list[Any]]) -> dict[str, Moments]:
    return {
        name: Moments(filled, _unpack(total), _unpack(squares), *map(float.fromhex, extremes))
        for name, (filled, total, squares, *extremes) in saved.items()
    }


def _pack(number: int) -> str:
    zeros = max(0, (number & -number).bit_length() - 1)
    return f"{number >> zeros:x}p{zeros}"


def _unpack(text: str) -> int:
    digits, zeros = text.split("p")
    return int(digits, 16) << int(zeros)


def as_floats(column: pa.Array) -> np.ndarray:
    """A stored number, boolean or date (in days since 1970) as float64, with NaN for a blank."""
    if pa.types.is_timestamp(column.type):
        return as_floats(column.cast(pa.int64())) / _MICROSECONDS_A_DAY
    if column.type != pa.float64():
        column = column.cast(pa.float64(), safe=False)
    return column.to_numpy(zero_copy_only=False)


def summarise(records: pa.RecordBatch, schema: Schema) -> Summary:
    moments, categories = {}, {}
    for name in (name for name in schema.stored if name != schema.item):
        filled = records[name].drop_null()
        if schema.kinds[name] in CATEGORICAL:
            categories[name] = Counter(count_texts(members_of(filled)[1] if name in schema.sets else filled))
        else:
            moments[name] = _moments(as_floats(filled))
    logs = {name: _moments(signed_log(as_floats(records[name].drop_null()))) for name in schema.logged}
    sets = {name: len(records) - records[name].null_count for name in (*schema.sets, schema.item) if name}
    return Summary(len(records), len(records[0].unique()), moments, categories, logs, sets)


def _moments(values: np.ndarray) -> Moments:
    if not len(values):
        return Moments()
    totals, values = np.zeros((2, PLACES), np.int64), values.view()
    values.flags.writeable = False  # so that one compiled version serves
    finest = _add_powers(values, totals)
    total, squares = map(integer_of, totals)
    return Moments(len(values), total, squares, float(values.min()), float(values.max()), finest)


@kernel
def _add_powers(values: np.ndarray, totals: np.ndarray) -> float:
    """Add up the values, and their squares as rounded value and remainder. Returns the finest magnitude."""
    block, squares = simd.stack(256, np.float64), simd.stack(512, np.float64)
    zero, finest = splat(0.0), splat(np.inf)
    for first in range(0, len(values), 256):
        for at in range(0, 256, LANES):
            lanes = load(values, first + at, len(values) - first - at) if first + at < len(values) else zero
            store(block, at, LANES, lanes)
            store(squares, 2 * at, LANES, lanes * lanes)
            store(squares, 2 * at + LANES, LANES, simd.fma(lanes, lanes, zero - lanes * lanes))
            size = simd.if_less(zero, simd.absolute(lanes), simd.absolute(lanes), splat(np.inf))
            finest = simd.if_less(size, finest, size, finest)
        add_values(totals[0], block, 256, 1)
        add_values(totals[1], squares, 512, 1)
    return simd.lane_min(finest)


def merge(summaries: Sequence[Summary]) -> Summary:
    """Of one or more shards. No person is in two."""
    categories = {name: Counter[str]() for name in summaries[0].categories}
    for shard in summaries:
        for name, counts in shard.categories.items():
            categories[name].update(counts)
    moments, logs = _merged([one.moments for one in summaries]), _merged([one.logs for one in summaries])
    rows, subjects = sum(one.rows for one in summaries), sum(one.subjects for one in summaries)
    sets = {name: sum(one.sets[name] for one in summaries) for name in summaries[0].sets}
    return Summary(rows, subjects, moments, categories, logs, sets)


def _merged(shards: list[dict[str, Moments]]) -> dict[str, Moments]:
    merged = {}
    for name in shards[0]:
        filled, total, squares, least, most, finest = zip(*(shard[name] for shard in shards), strict=True)
        merged[name] = Moments(sum(filled), sum(total), sum(squares), min(least), max(most), min(finest))
    return merged
