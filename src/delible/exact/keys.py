"""Keyed randomness: every random number is a hash of what it is for, never a draw from a stream.

So a row's numbers do not depend on its position, or on which other rows exist. These hashes are fast, not
cryptographic. They define the model: changing one changes `fingerprint.SCHEME`.
"""

import functools
import hashlib
import math
from typing import Any

import numpy as np

from delible.compute.arrays import chunks
from delible.compute.jit import helper, inline, kernel
from delible.compute.simd import as_bits, from_bits

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_LN2 = 0.6931471805599453
_ROOT2 = math.sqrt(2)


@functools.lru_cache(maxsize=256)
def salt(seed: int, purpose: str) -> np.uint64:
    """The root of the random numbers that `seed` gives for one purpose."""
    return np.uint64(int.from_bytes(hashlib.sha256(f"{seed}/{purpose}".encode()).digest()[:8], "little"))


@inline
def mix(word: np.uint64) -> np.uint64:
    """SplitMix64's finaliser: a bijection in which every bit affects every other."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@inline
def branch(word: np.uint64, number: int) -> np.uint64:
    """The `number`-th hash that descends from `word`."""
    return mix(word + np.uint64(number + 1) * GOLDEN)


@inline
def uniform(word: np.uint64) -> float:
    """A hash as a number in (0, 1]."""
    return float(np.int64(word >> np.uint64(11)) + 1) * 2.0**-53


@helper
def exponential(value: float) -> float:
    """−ln(value) for a `uniform` value, in a fixed order: libraries differ in the last bit."""
    bits = as_bits(value)
    exponent = (bits >> 52) - 1023
    mantissa = from_bits((bits & (2**52 - 1)) | (1023 << 52))
    if mantissa > _ROOT2:
        mantissa, exponent = mantissa / 2, exponent + 1
    ratio = (mantissa - 1) / (mantissa + 1)
    series = 0.0
    for odd in range(21, 0, -2):  # ln m = 2 artanh((m − 1)/(m + 1))
        series = series * (ratio * ratio) + 1 / odd
    return 0.0 - (exponent * _LN2 + 2 * ratio * series)


@inline
def hash_text(text: np.ndarray | bytes, start: int, stop: int) -> np.uint64:
    """The hash of some UTF-8 bytes: their length, then their little-endian words."""
    state = branch(np.uint64(0), stop - start)
    for first in range(start, stop, 8):
        word = np.uint64(0)
        for at in range(first, min(first + 8, stop)):
            word |= np.uint64(text[at]) << np.uint64(8 * (at - first))
        state = mix(state ^ word)
    return state


@kernel
def hash_texts(text: np.ndarray, offsets: np.ndarray, hashes: np.ndarray) -> None:
    for row in range(len(hashes)):
        hashes[row] = hash_text(text, offsets[row], offsets[row + 1])


@kernel
def hash_rows(values: np.ndarray, id_hashes: np.ndarray, keys: np.ndarray) -> None:
    """Each row's key from its id and its float64 values, as if it were that record's first occurrence."""
    for row in range(len(keys)):
        total = id_hashes[row]
        for column in range(values.shape[1]):
            total += branch(np.uint64(as_bits(values[row, column] + 0.0)), column)
        keys[row] = mix(total)


def row_keys(values: np.ndarray, id_hashes: np.ndarray, kinds: np.ndarray | None = None) -> np.ndarray:
    """Each row's key, from its id's hash and its values. The rows must include all of their people's.

    Rows with the same key count as repeats if their `kinds` are equal, which by default are the ids' hashes.
    """
    keys = np.empty(len(values), np.uint64)
    for start, chunk in chunks(values, slice(0, len(values))):
        hash_rows(chunk, id_hashes[start:], keys[start : start + len(chunk)])
    number_repeats(keys, id_hashes if kinds is None else kinds)
    return keys


def number_repeats(keys: np.ndarray, id_hashes: np.ndarray) -> None:
    """Give the second, third and later occurrences of a record keys of their own, in place."""
    slots = np.full(2 << len(keys).bit_length(), -1, np.int32)
    _number_repeats(keys, id_hashes, slots, np.zeros(len(keys), np.int32))


@kernel
def _number_repeats(keys: np.ndarray, id_hashes: np.ndarray, slots: np.ndarray, repeats: np.ndarray) -> None:
    mask = len(slots) - 1
    for row in range(len(keys)):
        slot = np.int64(keys[row]) & mask
        first = slots[slot]
        while first >= 0 and (keys[first] != keys[row] or id_hashes[first] != id_hashes[row]):
            slot = (slot + 1) & mask
            first = slots[slot]
        if first < 0:
            slots[slot] = row
        else:
            repeats[first] += 1
            keys[row] = branch(keys[row], repeats[first])


def part_of(id_hashes: Any, parts: int) -> Any:
    """Which of `parts` even parts each id is in, for one hash or an array.

    For a power of two, that is a prefix of its hash.
    """
    return ((id_hashes >> 32) * parts) >> 32
