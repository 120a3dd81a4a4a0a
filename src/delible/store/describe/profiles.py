"""Profiles: a name and rough values for each segment. Lloyd's algorithm starts from them, so segments stay steady.

They are saved as `names`, and `values`: by column, one for each segment. A value is a number (days since 1970 for a
date) or a category, and None stands for the current mean, rounded.
"""

import math
from collections import Counter
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa

from delible.errors import InputError
from delible.exact.ids import TEXT
from delible.exact.sums import LARGEST
from delible.messages import listed, notify, quoted
from delible.readers.reading import Reading
from delible.store.describe.columns import in_units
from delible.store.records.table import Resources, Table
from delible.table.encoding import Numeric, fill_value, width_of
from delible.table.intake import Intake
from delible.table.logarithm import signed_exp, signed_log
from delible.table.schema import CATEGORICAL, Schema
from delible.table.sets import split_members
from delible.table.summary import as_floats

NAME = "segment"
LIMIT = "The profiles, which are a setting. If they were drafted from a fit, they coarsely reflect its records."
_MOST = 10_000

Profiles = dict[str, Any]


def read_profiles(source: Any, schema: Schema, resources: Resources) -> Profiles:
    if NAME in schema.kinds:
        raise InputError(f"Profiles keep their names in a column {NAME!r}, so the data's must be renamed or excluded.")
    intake = Intake(source, [NAME], Reading(), resources.executor, resources.memory)
    kinds = {name: kind for name, kind in schema.kinds.items() if intake.has_column(name)}
    for header in intake.headers:
        known = {header.require(NAME), *map(header.find, kinds), *header.unnamed}
        if unknown := [name for name in header.names if name not in known]:
            raise InputError(f"The profiles have columns that the model does not use: {listed(unknown)}.")
    incoming = intake.conform(NAME, Schema(NAME, kinds), False)
    if not kinds or not 0 < incoming.rows <= _MOST:
        raise InputError(f"Profiles need a row for each segment, up to {_MOST:,}, and values for at least one column.")
    records = pa.concat_batches([batch for part in incoming.parts for batch in part.records()])
    values = {name: _values(records[name], kinds[name]) for name in sorted(kinds)}
    return _distinct({"names": records[0].to_pylist(), "values": values})


def _values(column: pa.Array, kind: str) -> list[Any]:
    return (column if kind in CATEGORICAL else pa.array(as_floats(column), from_pandas=True)).to_pylist()


def _distinct(profiles: Profiles) -> Profiles:
    if repeated := [name for name, count in Counter[str](profiles["names"]).items() if count > 1]:
        raise InputError(f"The profiles name {listed(repeated)} more than once.")
    first: dict[tuple[Any, ...], str] = {}
    for name, values in zip(profiles["names"], zip(*profiles["values"].values(), strict=True), strict=True):
        if (other := first.setdefault(values, name)) != name:
            raise InputError(f"The profiles {quoted(other)} and {quoted(name)} have the same values. Set them apart.")
    return profiles


def remark_on_unknown(profiles: Profiles, table: Table) -> None:
    for name, counts in table.summary.categories.items():
        given = {label for own in profiles["values"].get(name, ()) if own for label in _labels(own, name, table)}
        if unknown := sorted(given - counts.keys()):
            notify(f"The profiles give column {quoted(name)} {listed(unknown)}, which no row has.")


def _labels(value: str, name: str, table: Table) -> set[str]:
    return split_members(value) if name in table.schema.sets else {value}


def centres_of(profiles: Profiles, table: Table) -> np.ndarray:
    """The starting centres, in the current encoding."""
    count, summary = len(profiles["names"]), table.summary
    centres, at = np.zeros((count, width_of(table.encoding))), 0
    for name, part in table.encoding.items():
        given = profiles["values"].get(name, [None] * count)
        if isinstance(part, Numeric):
            values = signed_log(np.array(given, np.float64)) if part.log else np.array(given, np.float64)
            with np.errstate(over="ignore"):
                centres[:, at] = np.where(np.isnan(values), fill_value(summary.as_modelled(name)), values) / part.scale
            at += 1
        else:
            shares = [round(Fraction(16 * summary.categories[name][label], summary.rows)) / 16 for label in part]
            for centre, own in zip(centres, given, strict=True):
                centre[at : at + len(part)] = (
                    shares if own is None else [label in _labels(own, name, table) for label in part]
                )
            at += len(part)
    return centres.clip(-LARGEST, LARGEST) + 0.0


def draft(table: Table, centres: np.ndarray, shown: dict[str, Any]) -> pa.RecordBatch:
    """The centres, rounded to half a deviation, with the category or truth value that most of a segment has."""
    columns, at = {}, 0
    for name, part in table.encoding.items():
        if isinstance(part, Numeric):
            deviation = math.sqrt(table.summary.as_modelled(name).variance)
            columns[name] = _drafted(centres[:, at] * part.scale, deviation, table.schema.kinds[name], part.log)
            at += 1
        else:
            rare = shown["rare_categories"].get(name, ())
            most = [[label for label, share in zip(part, own[at:], strict=False) if share > 0.5] for own in centres]
            columns[name] = pa.array([";".join(one for one in own if one not in rare) or None for own in most], TEXT)
            at += len(part)
    if small := [one["cluster"] for one in shown["segments"] if one["small"]]:
        notify(f"No erasure reaches a profile, and these would describe very few people: {listed(small)}.")
    names = pa.array([one.get(NAME, f"segment {one['cluster']}") for one in shown["segments"]], TEXT)
    return pa.record_batch([names, *map(columns.get, table.schema.kinds)], names=[NAME, *table.schema.kinds])


def _drafted(values: np.ndarray, deviation: float, kind: str, log: bool) -> pa.Array:
    if kind == "boolean":
        return pa.array([None if 0.25 < share < 0.75 else share > 0.5 for share in values.tolist()], pa.bool_())
    pitch = deviation / 2
    rounded = [_rounded(value, pitch, log) if pitch else value for value in values.tolist()]
    return pa.array([in_units(kind, value) for value in rounded], TEXT if kind == "date" else pa.float64())


def _rounded(value: float, pitch: float, log: bool) -> float:
    value = round(value / pitch) * pitch
    if log:
        value, pitch = signed_exp(value), pitch * math.exp(abs(value))
    return round(value, 1 - math.floor(math.log10(pitch))) + 0.0  # no more digits than the rounding leaves
