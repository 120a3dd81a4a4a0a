"""Ids that differ only in form: 17850 and 17850.0, case, spaces, or leading zeros. They may be one person's."""

from collections import defaultdict
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from delible.compute.jit import kernel
from delible.evidence.barred import Barred
from delible.evidence.key import Key
from delible.exact.ids import TEXT, id_buffers
from delible.messages import listed, quoted
from delible.store.shards import ShardFile
from delible.store.table import Resources, Table

#: By the name of a shard's file, the sorted outlines of its ids.
Outlines = dict[str, np.ndarray]
Lookalikes = dict[str, list[str]]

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
    texts, known = pa.array(ids, TEXT), known or {}
    loose, outlines = _loose(texts), np.unique(_outlines(texts))
    shards = [one for one in table.shards if one.path.name not in known or _any_in(known[one.path.name], outlines)]
    stored, learned, asked = defaultdict[str, list[str]](list), {}, set(ids)
    results = resources.executor.map(partial(_matches, outlines, loose, resources.keep), shards, "Searching")
    for shard, (pairs, own) in zip(shards, results, strict=True):
        for form, id_ in pairs:
            stored[form] += [] if id_ in asked else [id_]
        if own is not None and shard.path.name not in known:
            learned[shard.path.name] = own
    return {id_: stored[form] for id_, form in zip(ids, loose.to_pylist(), strict=True) if stored[form]}, learned


def describe(lookalikes: Lookalikes, store: str = "the store") -> str:
    """A sentence, after a space, or nothing if there are none."""
    pairs = [f"{listed(stored, 2)} but not {quoted(id_)}" for id_, stored in lookalikes.items()]
    return f" Ids are compared as text, and {store} has {listed(pairs, quote=False)}." if pairs else ""


def describe_twins(lookalikes: Lookalikes) -> str:
    pairs = [f"{listed(stored, 2)} (like {quoted(id_)})" for id_, stored in lookalikes.items()]
    return f"An id that differs only in form remains: {listed(pairs, quote=False)}. If it is theirs, forget it too."


def erased_among(ids: pa.Array, barred: Barred, key: Key) -> dict[str, bool]:
    """The barred ids: True if as they are, False if they are in one of `_other_forms`.

    A trip through a float column or a form changes an id so, which must not slip by unnoticed.
    """
    if not barred.size:
        return {}
    texts = ids.unique().to_pylist()
    others = [(id_, form) for id_ in texts for form in _other_forms(id_)]
    alike = set(barred.among([form for _, form in others], key))
    return {id_: False for id_, form in others if form in alike} | dict.fromkeys(barred.among(texts, key), True)


def _other_forms(id_: str) -> set[str]:
    """The log has only hashes, so forms must be guessed: without ".0" or leading zeros, with ".0", or in one case."""
    if (whole := id_.removesuffix(".0")).isdecimal():
        return {whole, short := whole.lstrip("0") or "0", f"{short}.0"} - {id_}
    return {id_.lower(), id_.upper()} - {id_}


def _any_in(outlines: np.ndarray, wanted: np.ndarray) -> bool:
    return len(outlines) > 0 and bool((outlines.take(outlines.searchsorted(wanted), mode="clip") == wanted).any())


def _matches(
    wanted: np.ndarray, forms: pa.Array, keep: bool, shard: ShardFile
) -> tuple[list[tuple[str, str]], np.ndarray | None]:
    ids = shard.ids()
    outlines, pairs = _outlines(ids), []
    if (near := np.isin(outlines, wanted)).any():
        ids = ids.filter(near).unique()
        found = pc.is_in(loose := _loose(ids), forms)
        pairs = list(zip(loose.filter(found).to_pylist(), ids.filter(found).to_pylist(), strict=True))
    return pairs, np.sort(outlines) if keep else None


def _loose(ids: pa.Array) -> pa.Array:
    ids = pc.replace_substring_regex(pc.utf8_lower(ids), r"[.,]0+$|[\s\pZ\p{Cf}'\",;]", "")
    return pc.replace_substring_regex(ids, r"(^|\D)0+(\d)", r"\1\2")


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
