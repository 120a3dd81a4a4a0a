"""Recognising erased people among incoming ids."""

import hashlib
import re
from collections.abc import Iterable
from itertools import compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from delible.evidence.barred import Barred
from delible.evidence.key import Key
from delible.evidence.log import Log
from delible.exact.ids import TEXT
from delible.exact.sha import hmac_starts, sha256
from delible.exact.spellings import UNUSUAL, forms, usual

_SHA_256 = re.compile("[0-9a-f]{64}")
_MANY = 2000  # ids, from which it pays to rule most out first
#: Other ids than these have just one form: in lower case, without leading zeros.
_INTRICATE = rf"{UNUSUAL}|[^!-~]|['\",;]|\.0+$|^[0-9]*000$"


class Watch(NamedTuple):
    """What it takes to recognise erased people, also when a float column or a web form has changed their ids."""

    key: Key
    barred: Barred
    forms: Barred

    @classmethod
    def of(cls, log: Log) -> "Watch":
        return cls(log.key, log.barred, log.forms)

    @classmethod
    def unpacked(cls, key: Key, packed: bytes, barred: int) -> "Watch":
        return cls(key, Barred(packed[: 16 * barred]), Barred(packed[16 * barred :]))

    @property
    def packed(self) -> bytes:
        """Both lists, for a file. `unpacked` also needs the number of the barred."""
        return self.barred.packed + self.forms.packed

    def among(self, ids: pa.Array) -> dict[str, bool]:
        """The barred ids: True if as they are, and False if in another form."""
        if not self.barred.size:
            return {}
        ids = ids.unique() if len(ids) > 1 else ids
        texts = (ids if len(ids) < _MANY else self._suspects(ids)).to_pylist()
        names = self.key.pseudonyms(texts)
        pairs = [(id_, form) for id_ in texts for form in forms(id_) | _unlogged(id_) if form != id_]
        owners, others = [*texts, *(id_ for id_, _ in pairs)], [*names, *self.key.pseudonyms(form for _, form in pairs)]
        alike = compress(owners, self.barred.holds(others) | self.forms.holds(others))
        return dict.fromkeys(alike, False) | dict.fromkeys(compress(texts, self.barred.holds(names)), True)

    def values_among(self, column: str, values: pa.Array) -> list[str]:
        """Those of a linked column's values that are barred."""
        if not self.forms.size:
            return []
        if len(values := values.drop_null().unique()) >= _MANY:
            intricate = pc.or_(
                pc.match_substring_regex(values, r"[^ -~]|^ | $"), pc.equal(pc.binary_length(values), 64)
            )
            plain = values.filter(pc.invert(intricate))
            digits = pa.py_buffer(sha256(pc.ascii_lower(plain)).tobytes().hex().encode())
            hashed = (
                pa.FixedSizeBinaryArray.from_buffers(pa.binary(64), len(plain), [None, digits])
                .cast(pa.large_binary())
                .cast(TEXT)
            )
            values = pa.concat_arrays(
                [values.filter(intricate), plain.filter(self._may_list(_joined(_start(column), hashed)))]
            )
        texts = values.to_pylist()
        return list(compress(texts, self.forms.holds(hash_values(self.key, column, texts))))

    def _may_list(self, texts: pa.Array) -> pa.Array:
        listed = np.frombuffer(self.packed, np.uint64)[::2]
        return pc.is_in(pa.array(hmac_starts(self.key.secret, _joined("id:", texts))), pa.array(listed))

    def _suspects(self, ids: pa.Array) -> pa.Array:
        """A few ids, with all those among them that `among` would find. Forms are made by Arrow, for whole columns."""
        intricate = pc.match_substring_regex(ids, _INTRICATE)
        plain = ids.filter(pc.invert(intricate))
        lower, lengths = pc.ascii_lower(plain), pc.binary_length(plain)
        loose = pc.replace_substring_regex(lower, r"(^|[^0-9])0+([0-9])", r"\1\2")
        numbers, long, dashed = (
            plain.filter(mask) for mask in (pc.ascii_is_decimal(plain), pc.equal(lengths, 18), pc.equal(lengths, 36))
        )
        differs = pc.not_equal(loose, plain)
        pairs = [
            (plain, plain),
            (plain.filter(differs), loose.filter(differs)),
            (numbers, _joined(numbers, ".0")),
            (long, pc.utf8_slice_codeunits(long, 0, 15)),
            (dashed, pc.replace_substring(dashed, "-", "")),
        ]
        owners, texts = map(pa.concat_arrays, zip(*pairs, strict=True))
        suspects = owners.filter(self._may_list(texts))
        return pa.concat_arrays([ids.filter(intricate), suspects.unique()])


def _joined(*parts: str | pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*(pa.scalar(one, TEXT) if isinstance(one, str) else one for one in (*parts, "")))


def _unlogged(id_: str) -> set[str]:
    """The commonest ids that have this one as a form, which the releases that erased them did not log."""
    if id_.isdecimal():
        zeros = len(id_) - len(id_.rstrip("0"))
        return {f"{id_}.0", f"{id_[:-zeros]}e{zeros}"} if zeros > 2 else {f"{id_}.0"}
    if len(id_) == 18 and id_.isalnum() and usual(id_[:15]).lower() == id_.lower():
        return {id_[:15]}
    return {id_.replace("-", "")} if len(id_) == 36 and id_.count("-") == 4 else set()


def hash_values(key: Key, column: str, values: Iterable[str]) -> list[str]:
    """A keyed hash of the SHA-256 of each trimmed, lower-cased value. One that is such a hash already stands for it."""
    texts = (value.strip().lower() for value in values)
    hashed = (text if _SHA_256.fullmatch(text) else hashlib.sha256(text.encode()).hexdigest() for text in texts)
    return key.pseudonyms(map(_start(column).__add__, hashed))


def _start(column: str) -> str:
    return f"\0{column}\0"  # no id holds a NUL
