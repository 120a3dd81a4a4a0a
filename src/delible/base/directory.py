"""The ids of the rows in memory, and a hash table from an id to its rows."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from delible.compute.jit import inline, pinned
from delible.exact.ids import TEXT, id_buffers
from delible.exact.keys import hash_text, hash_texts


class Directory(NamedTuple):
    """Slot `i` has the id `text[offsets[i]:offsets[i + 1]]`. Chains run from `heads` through `links` to −1."""

    text: np.ndarray
    offsets: np.ndarray
    hashes: np.ndarray
    heads: np.ndarray
    links: np.ndarray
    linked: np.ndarray  # one number: the slots before it are in the chains


def new_directory(slots: int, text_size: int) -> Directory:
    return Directory(
        text=np.zeros(text_size, np.uint8),
        offsets=np.zeros(slots + 1, np.int64),
        hashes=np.zeros(slots, np.uint64),
        heads=np.full(1 << slots.bit_length(), -1, np.int32),
        links=np.zeros(slots, np.int32),
        linked=np.zeros(1, np.int64),
    )


def text_size(ids: pa.Array) -> int:
    offsets = id_buffers(ids)[1]
    return int(offsets[-1] - offsets[0])


def write_ids(directory: Directory, first: int, ids: pa.Array) -> None:
    """Put ids in the slots from `first` on."""
    text, offsets = id_buffers(ids)
    start, stop = directory.offsets[first], first + len(ids)
    directory.text[start : start + offsets[-1] - offsets[0]] = text[offsets[0] : offsets[-1]]
    directory.offsets[first : stop + 1] = offsets + (start - offsets[0])
    hash_texts(text, offsets, directory.hashes[first:stop])


def read_ids(directory: Directory, used: int, slots: np.ndarray) -> pa.Array:
    buffers = [None, pa.py_buffer(directory.offsets), pa.py_buffer(directory.text)]
    return pa.Array.from_buffers(TEXT, used, buffers).take(slots)


@inline
def zero_ids(directory: Directory, slots: np.ndarray) -> None:
    for slot in slots:
        directory.hashes[slot] = 0
        for at in range(directory.offsets[slot], directory.offsets[slot + 1]):
            directory.text[at] = 0


@inline
def find_slots(directory: Directory, used: int, text: bytes, found: np.ndarray, count: int) -> int:
    """Append the slots of the id `text` to the first `count` in `found`, and return the new count.

    An erased slot's text and hash are zero, so it matches no id. New slots are linked here, since a fit needs
    no chains, and since nothing can interrupt a kernel between linking a slot and noting that it is linked.
    """
    for slot in range(directory.linked[0], used):
        head = np.int64(directory.hashes[slot]) & (len(directory.heads) - 1)
        directory.links[slot], directory.heads[head] = directory.heads[head], slot
    directory.linked[0] = used
    hashed = hash_text(text, 0, len(text))
    slot = directory.heads[np.int64(hashed) & (len(directory.heads) - 1)]
    while slot >= 0:
        start = directory.offsets[slot]
        if directory.hashes[slot] == hashed and directory.offsets[slot + 1] - start == len(text):
            equal = 0
            for at in range(len(text)):
                equal += directory.text[start + at] == text[at]
            found[count] = slot
            count += equal == len(text)
        slot = directory.links[slot]
    return count


@pinned
def wipe_ids(directory: Directory, slots: np.ndarray) -> None:
    zero_ids(directory, slots)


@pinned
def look_up(directory: Directory, used: int, text: bytes, found: np.ndarray, count: int) -> int:
    return find_slots(directory, used, text, found, count)
