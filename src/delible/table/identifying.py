"""Columns that name people instead of describing them: names, streets, and phone or account numbers.

Such a column's values mostly belong to one person each. So do those of many measurements, so digits must also look
like labels, by their column's name or by their fixed width.
"""

import math
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from delible.exact.ids import TEXT, hash_ids
from delible.readers.chunk import fold

_SAMPLE = 200
_WORDS = "phone|mobile|cell|tel|fax|msisdn|imei|ssn|iban|passport|licen[cs]e|account|acct|card|zip|plz|postcode|postal"
_LABEL_NAME = re.compile(rf"(phone|\b({_WORDS}|zipcode|number|num|no|nr|code|key|ref|reference))( ?\d)?\.?$|#$")
_PERSON_NAME = re.compile(
    r"^name$|\b((first|last|given|family|full|middle|sur|fore|user|vor|nach) ?name|street|address)\b"
)
_COUNTER_NAME = re.compile(r"unnamed: \d+|index|row( ?(number|num|no))?|no\.?|#")
#: Seconds or finer since 1970, and YYYYMMDDhhmm(ss).
_MOMENT = re.compile(r"1\d{9}(\d{3}){0,3}|(19|20)\d{10}(\d\d)?")


@dataclass
class Owners:
    """Whose a column's least values are. That sample does not depend on the rows' order, and samples add up."""

    values: dict[Any, tuple[Any, int]] = field(default_factory=dict)  # the one owner's hash or None, and the rows
    least: float = math.inf  # of digits; −inf if some numbers cannot be labels
    most: float = 0.0

    def add(self, other: "Owners") -> None:
        self.least, self.most = min(self.least, other.least), max(self.most, other.most)
        for value, (owner, rows) in other.values.items():
            known, before = self.values.get(value, (owner, 0))
            self.values[value] = (owner if known == owner else None, before + rows)
        if len(self.values) > _SAMPLE:
            self.values = {value: self.values[value] for value in sorted(self.values, key=_order)[:_SAMPLE]}


def _order(value: Any) -> tuple[bool, Any]:
    return isinstance(value, str), value


def owners_of(values: pa.Array, ids: pa.Array) -> Owners:
    distinct = values.drop_null().unique()
    if not len(distinct):
        return Owners()
    distinct = distinct.take(pc.bottom_k_unstable(distinct, _SAMPLE))
    found = pc.index_in(values, distinct)
    places, ids = found.drop_null().to_numpy(), ids.filter(found.is_valid())
    one_row = np.zeros(len(distinct), np.int64)
    one_row[places] = np.arange(len(places))
    owners = ids.take(one_row)
    shared = np.bincount(places, pc.not_equal(owners.take(places), ids).to_numpy(zero_copy_only=False)) > 0
    hashed = hash_ids(owners.cast(TEXT)).tolist()  # so that no id leaves a worker
    found_rows = zip(distinct.to_pylist(), hashed, shared, np.bincount(places).tolist(), strict=True)
    return Owners({value: (None if several else owner, rows) for value, owner, several, rows in found_rows})


def owners_of_digits(name: str, numbers: pa.Array, ids: pa.Array) -> Owners:
    """Most columns of numbers show by their range that they are no labels."""
    least, most = pc.min_max(numbers).as_py().values()
    is_whole = least >= _least_label(name) and most < math.inf and pc.all(pc.equal(pc.floor(numbers), numbers)).as_py()
    return Owners(owners_of(numbers, ids).values, least, most) if is_whole else Owners(least=-math.inf)


def _words(name: str) -> str:
    return fold(re.sub("(?<=[a-z])(?=[A-Z])", " ", name))


def is_named_like_a_person(name: str) -> bool:
    """First names and streets repeat, as shops do, but are no features."""
    return bool(_PERSON_NAME.search(_words(name)))


def _least_label(name: str) -> float:
    return 0 if _COUNTER_NAME.fullmatch(_words(name)) else 1e3 if _LABEL_NAME.search(_words(name)) else 1e8


def identifies(name: str, is_number: bool, owners: Owners) -> bool:
    if is_number and not _are_labels(name, owners):
        return False
    lone = [(owner, rows) for owner, rows in owners.values.values() if owner is not None]
    if len({owner for owner, _ in lone}) < 4 or 2 * len(lone) <= len(owners.values):
        return False
    counts = [rows for _, rows in owners.values.values()]
    # Many lone values are names even if most rows say "unknown". A few are the long tail of a category.
    return 2 * sum(rows for _, rows in lone) > sum(counts) - max(counts) * (len(lone) > 20)


def _are_labels(name: str, owners: Owners) -> bool:
    if not math.isfinite(owners.least):
        return False
    first, last = f"{owners.least:.0f}", f"{owners.most:.0f}"
    if _COUNTER_NAME.fullmatch(_words(name)):
        return True
    if _LABEL_NAME.search(_words(name)):
        return len(first) >= 6 or len(last) - len(first) <= 1
    rounded = sum(isinstance(value, float) and value % 100 == 0 for value in owners.values)
    is_moment = _MOMENT.fullmatch(first) and _MOMENT.fullmatch(last)
    return len(first) == len(last) and len(owners.values) > max(10, 2 * rounded) and not is_moment
