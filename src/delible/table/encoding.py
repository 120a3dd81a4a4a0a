"""Preprocessing that forgets: scales, fill values and vocabularies, as a function of the current records' summary.

It is exact because it is derived anew, in rational arithmetic, after each change. Scales and fill values are
rounded to coarse steps, so that most changes leave them, and with them the model's memos, as they are.
"""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from delible.errors import InputError
from delible.exact.ids import TEXT, hash_ids
from delible.exact.sums import LARGEST, Window, window_for
from delible.readers import limits
from delible.table.schema import CATEGORICAL, Schema
from delible.table.summary import Moments, Summary, as_floats

SCALES = ("standard", "minmax", "none")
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
    """One feature: the value over `scale`. `fill` stands in for blanks, and is None while no record has one."""

    scale: float
    fill: float | None


#: By column, in the order of the features. A categorical column has one feature, 0 or 1, for each of its labels.
Encoding = dict[str, Numeric | tuple[str, ...]]


def root_step(square: Fraction) -> float:
    """The power of 2^(1/8) that is nearest, by ratio, to the root of `square`; 1 for 0."""
    if square == 0:
        return 1.0
    top, bottom = square.numerator**8, square.denominator**8
    log = top.bit_length() - bottom.bit_length()
    log -= (top << max(0, -log)) < (bottom << max(0, log))
    exponent, step = divmod((log + 1) // 2, 8)
    return math.ldexp(_STEPS[step], max(-1000, exponent))


def fill_value(moments: Moments) -> float:
    """The mean, to the nearest eighth of the rounded deviation."""
    if moments.variance == 0:
        return float(moments.mean)
    pitch = Fraction(root_step(moments.variance)) / 8
    return float(round(moments.mean / pitch) * pitch)


def derive_encoding(summary: Summary, schema: Schema, scale: str) -> Encoding:
    encoding: Encoding = {}
    for name in schema.stored:
        if schema.kinds[name] in CATEGORICAL:
            limits.check_categories(name, len(summary.categories[name]))
            encoding[name] = tuple(sorted(summary.categories[name]))
            continue
        moments, square = summary.moments[name], Fraction(0)
        if schema.kinds[name] != "boolean" and moments.filled and scale != "none":
            square = (
                moments.variance if scale == "standard" else (Fraction(moments.most) - Fraction(moments.least)) ** 2
            )
        encoding[name] = Numeric(root_step(square), fill_value(moments) if moments.filled < summary.rows else None)
    if width_of(encoding) > limits.FEATURES:
        raise InputError(
            f"The columns and their categories make {width_of(encoding):,} features, and the limit is "
            f"{limits.FEATURES:,}. Leave some out with --exclude."
        )
    return encoding


def with_all_fills(encoding: Encoding, summary: Summary) -> Encoding:
    """For rows that are not stored, which may have blanks anywhere."""
    return {
        name: part._replace(fill=fill_value(summary.moments[name])) if isinstance(part, Numeric) else part
        for name, part in encoding.items()
    }


def features_of(encoding: Encoding) -> list[tuple[str, str | None]]:
    """Each feature's column and label."""
    return [
        (name, label) for name, part in encoding.items() for label in ([None] if isinstance(part, Numeric) else part)
    ]


def width_of(encoding: Encoding) -> int:
    """With no feature left there is one that is always 0."""
    return max(1, len(features_of(encoding)))


def encode(records: pa.RecordBatch, encoding: Encoding) -> np.ndarray:
    """The rows' features. A blank or unknown category has none of its column's."""
    features, at = np.zeros((width_of(encoding), len(records))), 0
    for name, part in encoding.items():
        if isinstance(part, Numeric):
            values = as_floats(records[name])
            if records[name].null_count:
                values = np.where(np.isnan(values), np.nan if part.fill is None else part.fill, values)
            with np.errstate(over="ignore"):  # a new row can be any number of deviations away
                np.divide(values, part.scale, out=features[at]).clip(-LARGEST, LARGEST, out=features[at])
            at += 1
        else:
            places = label_places(records[name], part)
            rows = (places < len(part)).nonzero()[0]
            features[at + places[rows], rows] = 1
            at += len(part)
    return features.T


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
            moments = summary.moments[name]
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
