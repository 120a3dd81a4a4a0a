"""Ids that differ only in form: 17850 and 17850.0, case, spaces, or leading zeros. They may be one person's."""

import re
import unicodedata
from collections import defaultdict
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from delible.compute.jit import kernel
from delible.evidence.barred import Barred
from delible.evidence.key import Key
from delible.evidence.log import Log
from delible.exact.ids import TEXT, id_buffers
from delible.messages import listed, quoted
from delible.store.shards import ShardFile
from delible.store.table import Resources, Table

#: By the name of a shard's file, the sorted outlines of its ids.
Outlines = dict[str, np.ndarray]
Lookalikes = dict[str, list[str]]

_IGNORED, _LEADING_ZEROS = re.compile(r"[.,]0+$|[\s'\",;]"), re.compile(r"(?<![0-9])0+(?=[0-9])")

# An outline is a hash of what all forms of an id share, by which nearly all other ids are ruled out quickly.
# By byte: its character in lower case, or that it is passed over, or that it only ends a number.
_PASSED, _BREAK, _ZERO, _NINE, _POINT, _COMMA = 0, 1, *b"09.,"
_MEANING = np.array([_BREAK if 32 < byte < 127 and byte not in b"'\",;" else _PASSED for byte in range(256)], np.uint8)
for _char in "0123456789abcdefghjlmnopqrstuvwxyz":  # not i and k, which are also the lower case of İ and of the kelvin
    _MEANING[[ord(_char), ord(_char.upper())]] = ord(_char)


def find_lookalikes(
    table: Table, ids: list[str], resources: Resources, known: Outlines | None = None
) -> tuple[Lookalikes, Outlines]:
    """The stored lookalikes of each id that has any, but for those among `ids`.

    A lookalike may be in any shard. `known` outlines spare reading most; the new ones are returned if `resources.keep`.
    """
    outlines, known = np.unique(_outlines(pa.array(ids, TEXT))), known or {}
    shards = [one for one in table.shards if one.path.name not in known or _any_in(known[one.path.name], outlines)]
    stored, learned, asked = defaultdict[str, list[str]](list), {}, set(ids)
    results = resources.executor.map(partial(_matches, outlines, resources.keep), shards, "Searching")
    for shard, (near, own) in zip(shards, results, strict=True):
        for id_ in sorted(set(near) - asked):
            stored[loose(id_)].append(id_)
        if own is not None and shard.path.name not in known:
            learned[shard.path.name] = own
    return {id_: alike for id_ in ids if stored and (alike := stored.get(loose(id_)))}, learned


def describe(lookalikes: Lookalikes, store: str = "the store") -> str:
    """A sentence, after a space, or nothing if there are none."""
    pairs = [f"{listed(stored, 2)} but not {quoted(id_)}" for id_, stored in lookalikes.items()]
    return f" Ids are compared as text, and {store} has {listed(pairs, quote=False)}." if pairs else ""


def describe_twins(lookalikes: Lookalikes) -> str:
    pairs = [f"{listed(stored, 2)} (like {quoted(id_)})" for id_, stored in lookalikes.items()]
    return f"An id that differs only in form remains: {listed(pairs, quote=False)}. If it is theirs, forget it too."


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
        texts = ids.unique().to_pylist()
        names = self.key.pseudonyms(texts)
        plain = [
            name if (form := loose(id_)) == id_ else self.key.pseudonyms([form])[0]
            for id_, name in zip(texts, names, strict=True)
        ]
        alike = set(compress(texts, self.barred.holds(plain) | self.forms.holds(plain)))
        # The first release logged no forms.
        alike.update(id_[:-2] for id_ in self.barred.among([f"{id_}.0" for id_ in texts if id_.isdecimal()], self.key))
        return dict.fromkeys(alike, False) | dict.fromkeys(compress(texts, self.barred.holds(names)), True)


def other_forms(ids: list[str]) -> list[str]:
    """For the log, so that `Watch` knows them."""
    return [form for id_ in ids if (form := loose(id_)) != id_]


def loose(id_: str) -> str:
    """The form that all of an id's lookalikes share."""
    if not id_.isascii():
        id_ = "".join(char for char in id_.replace("İ", "i") if unicodedata.category(char) != "Cf")
    return _LEADING_ZEROS.sub("", _IGNORED.sub("", id_.lower()))


def _any_in(outlines: np.ndarray, wanted: np.ndarray) -> bool:
    return len(outlines) > 0 and bool((outlines.take(outlines.searchsorted(wanted), mode="clip") == wanted).any())


def _matches(wanted: np.ndarray, keep: bool, shard: ShardFile) -> tuple[list[str], np.ndarray | None]:
    outlines = _outlines(ids := shard.ids())
    near = np.isin(outlines, wanted, kind="sort")  # the other kind overflows on these in NumPy 2.0
    return ids.filter(near).unique().to_pylist() if near.any() else [], np.sort(outlines) if keep else None


def _outlines(ids: pa.Array) -> np.ndarray:
    outlines = np.empty(len(ids), np.uint64)
    _hash_outlines(*id_buffers(ids), _MEANING, outlines)
    return outlines


@kernel
def _hash_outlines(text: np.ndarray, offsets: np.ndarray, meaning: np.ndarray, outlines: np.ndarray) -> None:
    for row in range(len(outlines)):
        start, stop = offsets[row], offsets[row + 1]
        end = stop
        while end > start and text[end - 1] == _ZERO:
            end -= 1
        if start < end < stop and (text[end - 1] == _POINT or text[end - 1] == _COMMA):
            stop = end - 1
        state, in_number = np.uint64(0), False
        for at in range(start, stop):
            char = meaning[text[at]]
            if char != _PASSED and (in_number or char != _ZERO):
                in_number = _ZERO <= char <= _NINE
                state = state if char == _BREAK else state * np.uint64(131) + np.uint64(char)
        outlines[row] = state
