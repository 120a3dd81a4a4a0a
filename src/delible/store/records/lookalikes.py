"""Finding the stored ids that differ only in form from those of a request."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from delible.compute.jit import kernel
from delible.evidence.absence import Lookalikes
from delible.exact.ids import TEXT, id_buffers
from delible.exact.spellings import UNUSUAL, lookalikes_among, roundings, usual
from delible.store.files.shards import ShardFile
from delible.store.records.table import Resources, Table

#: By the name of a shard's file, the sorted outlines of its ids.
Outlines = dict[str, np.ndarray]

# An outline is a hash of what all ids of one `loose` form share, by which nearly all other ids are ruled out quickly.
# By byte: its character in lower case, or that it is passed over, or that it only ends a number.
_PASSED, _BREAK, _ZERO, _NINE, _POINT, _COMMA = 0, 1, *b"09.,"
_MEANING = np.array([_BREAK if 32 < byte < 127 and byte not in b"'\",;" else _PASSED for byte in range(256)], np.uint8)
for _char in "0123456789abcdefghjlmnopqrstuvwxyz":  # not i and k, which are also the lower case of İ and of the kelvin
    _MEANING[[ord(_char), ord(_char.upper())]] = ord(_char)
# A whole column may be of these unusual ids, and `usual` would be slow for so many. It changes only their marks and
# their ends, so a coarser outline, without zeros or the x of 0x, serves instead. Only coarse ones are odd numbers.
_COMMON = r"^([0-9 ()./_+#-]+|[0-9a-fA-F]{32}|0x[0-9a-fA-F]{32,}|\{[0-9a-fA-F-]{36}\}|[0-9a-zA-Z]{15})$"
_COARSE = np.where(np.isin(_MEANING, list(b"0x")), np.uint8(_PASSED), _MEANING)


def find_lookalikes(
    table: Table, ids: list[str], resources: Resources, known: Outlines | None = None
) -> tuple[Lookalikes, Outlines]:
    """The stored lookalikes of each id that has any, but for those among `ids`.

    A lookalike may be in any shard. `known` outlines spare reading most; the new ones are returned if `resources.keep`.
    """
    outlines, known = _wanted_outlines(ids), known or {}
    shards = [one for one in table.shards if one.path.name not in known or _any_in(known[one.path.name], outlines)]
    stored, learned = [], {}
    results = resources.executor.map(partial(_matches, outlines, resources.keep), shards, "Searching")
    for shard, (near, own) in zip(shards, results, strict=True):
        stored += near
        if own is not None and shard.path.name not in known:
            learned[shard.path.name] = own
    return lookalikes_among(stored, ids), learned


def _any_in(outlines: np.ndarray, wanted: np.ndarray) -> bool:
    return len(outlines) > 0 and bool((outlines.take(outlines.searchsorted(wanted), mode="clip") == wanted).any())


def _matches(wanted: np.ndarray, keep: bool, shard: ShardFile) -> tuple[list[str], np.ndarray | None]:
    ids, outlines = _stored_outlines(shard.ids())
    near = np.isin(outlines, wanted, kind="sort")  # the other kind overflows on these in NumPy 2.0
    return ids.filter(near).unique().to_pylist() if near.any() else [], np.sort(outlines) if keep else None


def _stored_outlines(ids: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Ids, and an outline for each. An unusual id comes again, with each of its other outlines."""
    # No short number is unusual, and the pattern takes Arrow a millisecond to compile.
    unusual = ids.filter(pc.invert(pc.and_(pc.ascii_is_decimal(ids), pc.less(pc.binary_length(ids), 15))))
    unusual = unusual.filter(pc.match_substring_regex(unusual, UNUSUAL)) if len(unusual) else unusual
    if not len(unusual):
        return ids, _outlines(ids)
    is_common = pc.match_substring_regex(unusual, _COMMON)
    common, rare = unusual.filter(is_common), unusual.filter(pc.invert(is_common))
    usuals = pa.array(map(usual, rare.to_pylist()), TEXT)
    others = pa.concat_arrays([common, usuals])
    coarse = _outlines(pa.concat_arrays([others, pc.utf8_slice_codeunits(pc.utf8_ltrim(others, "#+"), 0, 15)]), _COARSE)
    return pa.concat_arrays([ids, common, rare, common, rare, rare]), np.concatenate(
        [_outlines(ids), coarse, _outlines(usuals)]
    )


def _wanted_outlines(ids: list[str]) -> np.ndarray:
    whole = [one for id_ in ids for one in (id_, usual(id_), *roundings(id_))]
    starts = [one[:15] for one in whole if len(one) > 15]  # all that Salesforce's shorter form or a rounding keeps
    starts += [str(int(start) + step) for start in starts if start.isdecimal() for step in (-1, 1)]
    return np.union1d(_outlines(pa.array(whole, TEXT)), _outlines(pa.array(whole + starts, TEXT), _COARSE))


def _outlines(ids: pa.Array, meaning: np.ndarray = _MEANING) -> np.ndarray:
    outlines = np.empty(len(ids), np.uint64)
    _hash_outlines(*id_buffers(ids), meaning, outlines)
    return 2 * outlines + (meaning is _COARSE)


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
