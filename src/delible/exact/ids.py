"""Ids: strings or integers, compared as text, so that `7` is `"7"` and `"007"` is someone else."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from delible.errors import InputError
from delible.exact.keys import hash_texts

TEXT = pa.large_string()


def id_list(ids: Any, noun: str = "id") -> list[str]:
    """One id or several as a list of texts. Anything that is not an id is refused. `noun` is what refusals call one."""
    if type(ids) is int:
        return [str(ids)]
    listed = ids if type(ids) is list else _listed(ids, noun)
    return [one if type(one) is str and one else _text(one, at, noun) for at, one in enumerate(listed)]


def _listed(ids: Any, noun: str) -> Iterable[Any]:
    if getattr(ids, "ndim", 0) > 1 or hasattr(ids, "columns"):
        raise InputError(f"{noun}s must be one column, not a table of shape {tuple(ids.shape)}.")
    if getattr(getattr(ids, "dtype", None), "kind", None) in ("m", "M"):  # `tolist` may make integers of them
        raise InputError(f"{noun.title()}s must be strings or integers, not dates or durations.")
    if hasattr(ids, "to_pylist"):
        return ids.to_pylist()
    if hasattr(ids, "tolist"):
        ids = ids.tolist()
    return [ids] if isinstance(ids, str | bytes | bytearray) or not isinstance(ids, Iterable) else ids


def _text(one: Any, position: int, noun: str) -> str:
    if type(one) is int or isinstance(one, np.integer):
        return str(one)
    if isinstance(one, str) and one:
        return str.__str__(one)
    if one is None or isinstance(one, str) or (isinstance(one, float) and one != one):
        raise InputError(f"The {noun} at position {position} is blank. Every record needs an {noun}.")
    raise InputError(
        f"{noun.title()}s must be strings or integers, but the one at position {position} is a {type(one).__name__}. "
        f"Read {noun}s as text: a float can round one {noun} to another."
    )


def id_array(ids: Any, noun: str = "id") -> pa.Array:
    """`id_list` as an Arrow array, without a Python loop for typed columns."""
    if getattr(getattr(ids, "dtype", None), "kind", None) in ("i", "u") and getattr(ids, "ndim", 0) == 1:
        numbers = np.asarray(ids)
        if numbers.dtype.kind in "iu" and not np.ma.is_masked(ids):  # a nullable column may hold blanks
            return pa.array(numbers.astype(numbers.dtype.newbyteorder("="), copy=False)).cast(TEXT)
    try:
        return pa.array(id_list(ids, noun), TEXT)
    except UnicodeError:
        raise InputError(f"An {noun} is not valid Unicode text. Check the encoding that it was read with.") from None


def id_buffers(ids: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Read-only views of the text and offsets of an array of `TEXT`."""
    _, offsets, text = ids.buffers()
    if len(ids) == 0:
        offsets, text = bytes(8 * (ids.offset + 1)), b""
    views = (np.frombuffer(text or b"", np.uint8), np.frombuffer(offsets, np.int64, len(ids) + 1, 8 * ids.offset))
    for view in views:
        view.flags.writeable = False
    return views


def hash_ids(ids: pa.Array) -> np.ndarray:
    hashes = np.empty(len(ids), np.uint64)
    hash_texts(*id_buffers(ids), hashes)
    return hashes


def category_numbers(texts: Sequence[str]) -> dict[str, int]:
    """The top 53 bits of each text's hash, which a float holds, and which stay when another category goes."""
    return dict(zip(texts, (hash_ids(pa.array(texts, TEXT)) >> np.uint64(11)).tolist(), strict=True))
