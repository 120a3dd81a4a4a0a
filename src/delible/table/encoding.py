"""Preprocessing that forgets: scales, fill values and vocabularies, as a function of the current records' summary.

It is exact because it is derived anew, in rational arithmetic, after each change. Scales and fill values are
rounded to coarse steps, so that most changes leave them, and with them the model's memos, as they are.
"""

import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from delible.errors import InputError
from delible.exact.ids import TEXT, hash_ids
from delible.exact.sums import LARGEST, Window, window_for
from delible.messages import setting
from delible.readers import limits
from delible.table.logarithm import signed_log
from delible.table.schema import CATEGORICAL, KINDS, Schema
from delible.table.sets import SET_RULE, Members, has_each
from delible.table.summary import Moments, Summary, as_floats

_FEW_ROWS = 64
SCALES = ("standard", "minmax", "none")
#: How to apply an export's `columns`.
RULE = (
    "Make a row's features column by column. A number, a boolean (0 or 1) or a date (days since 1970-01-01) gives "
    "one: its value, or `fill` if blank, divided by `scale`. Any other column gives one for each of its `categories`: "
    "1 if that is the row's, else 0."
)
_FLAG_RULE = " A column with `flagged` gives a second feature: 1 if it is blank, else 0."
LOG_RULE = " In a column with `log`, first replace a value x by sign(x) * ln(1 + |x|); `fill` is that already."
# 2^(j/8), written out because libraries' powers differ in the last bit.
_STEPS = (
    1.0,
    1.0905077326652577,
    1.189207115002721,
    1.2968395546510096,
    1.4142135623730951,
    1.5422108254079407,
    1.681792830507429,
    1.8340080864093424,
)


class Numeric(NamedTuple):
    """One feature: the value over `scale`. `fill` stands in for blanks, and is None while no record has one.

    If `log`, the value is first replaced by its signed logarithm, and `fill` is in those units. If `flagged`, a
    second feature is 1 for a blank.
    """

    scale: float
    fill: float | None
    log: bool = False
    flagged: bool = False

    def values(self, column: pa.Array) -> np.ndarray:
        """Before the scale, with NaN for a blank."""
        return signed_log(as_floats(column)) if self.log else as_floats(column)


#: By column, in the order of the features. A categorical column has one feature, 0 or 1, for each of its labels.
Encoding = dict[str, Numeric | tuple[str, ...]]


def root_step(square: Fraction) -> float:
    """The power of 2^(1/8) that is nearest, by ratio, to the root of `square`; 1 for 0."""
    if square == 0:
        return 1.0
    exponent, step = divmod((_eighths(square) + 1) // 2, 8)
    return math.ldexp(_STEPS[step], max(-1000, exponent))


def _eighths(value: Fraction) -> int:
    """⌊8 · log₂ value⌋. The library's logarithm is right to about 1e-11, so it decides only far from a whole number."""
    rough = 8 * (math.log2(value.numerator) - math.log2(value.denominator))
    if 1e-6 < rough % 1 < 1 - 1e-6:
        return math.floor(rough)
    return round(rough) - (value**8 < Fraction(2) ** round(rough))


def fill_value(moments: Moments) -> float:
    """The mean, to the nearest eighth of the rounded deviation."""
    if moments.variance == 0:
        return float(moments.mean)
    pitch = Fraction(root_step(moments.variance)) / 8
    return float(round(moments.mean / pitch) * pitch)


def derive_encoding(summary: Summary, schema: Schema, scale: str) -> Encoding:
    encoding: Encoding = {}
    for name in schema.inputs.stored:
        if schema.kinds[name] in CATEGORICAL:
            limits.check_categories(name, len(summary.categories[name]))
            encoding[name] = (Members if name in schema.sets else tuple)(sorted(summary.categories[name]))
            continue
        moments, square = summary.as_modelled(name), Fraction(0)
        if schema.kinds[name] != "boolean" and moments.filled and scale != "none":
            square = (
                moments.variance if scale == "standard" else (Fraction(moments.most) - Fraction(moments.least)) ** 2
            )
        fill = fill_value(moments) if moments.filled < summary.rows else None
        encoding[name] = Numeric(root_step(square), fill, name in schema.logged)
    if width_of(encoding) > limits.FEATURES:
        raise InputError(
            f"The columns and their categories make {width_of(encoding):,} features, and the limit is "
            f"{limits.FEATURES:,}. Leave some out with {setting('exclude')}."
        )
    return encoding


def with_all_fills(encoding: Encoding, summary: Summary) -> Encoding:
    """For rows that are not stored, which may have blanks anywhere."""
    return {
        name: part._replace(fill=fill_value(summary.as_modelled(name))) if isinstance(part, Numeric) else part
        for name, part in encoding.items()
    }


def features_of(encoding: Encoding) -> list[tuple[str, str | None]]:
    """Each feature's column and label."""
    return [(name, label) for name, part in encoding.items() for label in _labels_of(part)]


def _labels_of(part: Numeric | tuple[str, ...]) -> tuple[str | None, ...]:
    return (None, "blank")[: 1 + part.flagged] if isinstance(part, Numeric) else part


def categories_of(encoding: Encoding) -> dict[str, tuple[str, ...]]:
    return {name: part for name, part in encoding.items() if not isinstance(part, Numeric | Members)}


def width_of(encoding: Encoding) -> int:
    """With no feature left there is one that is always 0."""
    return max(1, len(features_of(encoding)))


def encode(records: pa.RecordBatch, encoding: Encoding) -> np.ndarray:
    """The rows' features. A blank or unknown category has none of its column's."""
    with np.errstate(over="ignore"):  # a new row can be any number of deviations away
        if 0 < len(records) <= _FEW_ROWS and (plain := _plain_features(records, encoding)) is not None:
            return plain
        features, at = np.zeros((width_of(encoding), len(records))), 0
        for name, part in encoding.items():
            column = records.column(name)
            if isinstance(part, Numeric):
                values = part.values(column)
                if column.null_count:
                    values = np.where(np.isnan(values), np.nan if part.fill is None else part.fill, values)
                np.divide(values, part.scale, out=features[at])
                if part.flagged:
                    features[at + 1] = column.is_null().to_numpy(zero_copy_only=False)
                at += 1 + part.flagged
            elif isinstance(part, Members):
                features[at : at + len(part)] = has_each(column, part)
                at += len(part)
            else:
                places = label_places(column, part)
                rows = (places < len(part)).nonzero()[0]
                features[at + places[rows], rows] = 1
                at += len(part)
    return features.clip(-LARGEST, LARGEST, out=features).T


def _plain_features(records: pa.RecordBatch, encoding: Encoding) -> np.ndarray | None:
    """The same in one step, if all are numbers and none is blank. For a few rows, each column's call is the cost."""
    scales = [part.scale for part in encoding.values() if type(part) is Numeric and not (part.log or part.flagged)]
    if not scales or len(scales) < len(encoding):
        return None
    try:
        values = records.select(list(encoding)).to_tensor(row_major=False).to_numpy()
    except pa.ArrowTypeError:  # a blank, a boolean or a date
        return None
    return np.divide(values, scales).clip(-LARGEST, LARGEST)


def label_places(column: pa.Array, labels: tuple[str, ...]) -> np.ndarray:
    """Each cell's place among the labels, and their number if it is none of them."""
    return pc.index_in(column, pa.array(labels, TEXT)).fill_null(len(labels)).to_numpy()


def raw_values(records: pa.RecordBatch) -> np.ndarray:
    """What a row's key is hashed from. It does not depend on the encoding, so a rescale does not move the seeds."""
    values = np.empty((records.num_columns - 1, len(records)))
    for row, column in zip(values, records.columns[1:], strict=True):
        row[:] = hash_ids(column) >> np.uint64(11) if column.type == TEXT else as_floats(column)
        if column.null_count:
            row[column.is_null().to_numpy(zero_copy_only=False)] = np.inf
    return values.T


def bounds_of(encoding: Encoding, summary: Summary) -> tuple[Window, float]:
    """The window that the stored records' features need, and the widest range of one."""
    sizes, extent = [1.0], 0.0
    for name, part in encoding.items():
        if isinstance(part, Numeric):
            moments = summary.as_modelled(name)
            ends = [
                end / part.scale
                for end in (moments.least, moments.most, part.fill)
                if end is not None and math.isfinite(end)
            ]
            sizes += [abs(end) for end in ends if end]
            sizes += [max(math.ulp(0), moments.finest / part.scale)] if math.isfinite(moments.finest) else []
            extent = max(extent, max(ends, default=0) - min(ends, default=0))
        elif any(count < summary.rows for count in summary.categories[name].values()):
            extent = max(extent, 1.0)
    return window_for(min(sizes), min(LARGEST, max(sizes))), extent


def described(schema: Schema, encoding: Encoding, rule: str) -> dict[str, Any]:
    """For an export, whose `rule` starts with `RULE`. The encoding must have all its fills."""
    columns = []
    for name, part in encoding.items():
        column: dict[str, Any] = {"name": name, "kind": schema.kinds[name]}
        if isinstance(part, Numeric):
            marked = {key: True for key in ("log", "flagged") if getattr(part, key)}
            columns.append(column | {"scale": part.scale, "fill": part.fill} | marked)
        else:
            columns.append(column | {"categories": list(part)})
    newer = SET_RULE * bool(schema.sets) + _FLAG_RULE * any("flagged" in column for column in columns)
    return ({"format": 3} if newer else {}) | {"rule": rule + newer, "id": schema.id, "columns": columns}


def from_description(saved: dict[str, Any]) -> tuple[Schema, Encoding]:
    """Raises KeyError, TypeError or ValueError if it is malformed."""
    encoding: Encoding = {
        column["name"]: (Members if column["kind"] == "set" else tuple)(map(str, column["categories"]))
        if column["kind"] in CATEGORICAL
        else Numeric(
            float(column["scale"]), float(column["fill"]), bool(column.get("log")), bool(column.get("flagged"))
        )
        for column in saved["columns"]
    }
    schema = Schema(saved["id"], {column["name"]: column["kind"] for column in saved["columns"]})
    scaled = all(part.scale > 0 for part in encoding.values() if isinstance(part, Numeric))
    if not scaled or not set(schema.kinds.values()) <= set(KINDS):
        raise ValueError("A scale or a kind is wrong.")
    return schema, encoding
