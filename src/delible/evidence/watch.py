"""Recognising erased people among incoming ids."""

from itertools import compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from delible.evidence.barred import Barred
from delible.evidence.key import Key
from delible.evidence.log import Log
from delible.exact.pseudonyms import digests
from delible.exact.spellings import UNUSUAL, forms, usual

_MANY = 200  # ids, from which it pays to rule most out first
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

    def among(self, ids: pa.Array) -> dict[str, bool]:
        """The barred ids: True if as they are, and False if in another form."""
        if not self.barred.size:
            return {}
        ids = ids.unique()
        texts = (ids if len(ids) < _MANY else self._suspects(ids)).to_pylist()
        names = self.key.pseudonyms(texts)
        pairs = [(id_, form) for id_ in texts for form in forms(id_) | _unlogged(id_) if form != id_]
        owners, others = [*texts, *(id_ for id_, _ in pairs)], [*names, *self.key.pseudonyms(form for _, form in pairs)]
        alike = compress(owners, self.barred.holds(others) | self.forms.holds(others))
        return dict.fromkeys(alike, False) | dict.fromkeys(compress(texts, self.barred.holds(names)), True)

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
            (numbers, pc.utf8_replace_slice(numbers, 2**30, 2**30, ".0")),
            (long, pc.utf8_slice_codeunits(long, 0, 15)),
            (dashed, pc.replace_substring(dashed, "-", "")),
        ]
        owners, texts = map(pa.concat_arrays, zip(*pairs, strict=True))
        starts = np.frombuffer(digests(self.key.secret, texts.cast(pa.large_binary()).to_pylist()), np.uint64)[::4]
        listed = np.frombuffer(self.barred.packed + self.forms.packed, np.uint64)[::2]
        suspects = owners.filter(pc.is_in(pa.array(starts), pa.array(listed)))
        return pa.concat_arrays([ids.filter(intricate), suspects.unique()])


def _unlogged(id_: str) -> set[str]:
    """The commonest ids that have this one as a form, which the releases that erased them did not log."""
    if id_.isdecimal():
        zeros = len(id_) - len(id_.rstrip("0"))
        return {f"{id_}.0", f"{id_[:-zeros]}e{zeros}"} if zeros > 2 else {f"{id_}.0"}
    if len(id_) == 18 and id_.isalnum() and usual(id_[:15]).lower() == id_.lower():
        return {id_[:15]}
    return {id_.replace("-", "")} if len(id_) == 36 and id_.count("-") == 4 else set()
