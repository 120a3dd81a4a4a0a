"""SHA-256 (FIPS 180-4) of a whole column at once, for testing many ids against the barred.

`hashlib` takes one text at a time and holds the interpreter's lock. Here the texts are lanes of one loop, which the
compiler makes into vectors. It only rules ids out: `pseudonyms` decides on those that remain.
"""

import hmac
from math import isqrt

import numpy as np
import pyarrow as pa

from delible.compute.jit import inline, kernel
from delible.exact.ids import id_buffers

_LANES = 64
_PRIMES = [number for number in range(2, 312) if all(number % other for other in range(2, number))]
_START = np.array([isqrt(prime << 64) % 2**32 for prime in _PRIMES[:8]], np.uint32)
_ROUNDS = np.array([int(prime ** (1 / 3) % 1 * 2**32) for prime in _PRIMES], np.uint32)
# The rows of the scratch array: the schedule's words; and each round's a, and its e, after those of the four before.
_WORDS, _A, _E, _ROWS = 0, 64, 132, 200


def sha256(texts: pa.Array) -> np.ndarray:
    """Of shape (texts, 32)."""
    return _hashed(*id_buffers(texts), _START, 0).astype(">u4").view(np.uint8)


def hmac_starts(key: bytes, texts: pa.Array) -> np.ndarray:
    """The first 8 bytes of each text's HMAC, as they lie in memory. The key has at most 64 bytes."""
    pads = np.frombuffer(key.ljust(64, b"\0"), np.uint8) ^ np.array([[0x36], [0x5C]], np.uint8)
    inner, outer = _hashed(*_of_one_length(pads), _START, 0, blocks=1)
    first = _hashed(*id_buffers(texts), inner, 64).astype(">u4").view(np.uint8)
    starts = _hashed(*_of_one_length(first), outer, 64).astype(">u4").view(np.uint64)[:, 0]
    # A wrong hash would let everyone through, so on a new platform it must stop the command instead.
    assert not len(texts) or starts[-1].tobytes() == hmac.digest(key, texts[-1].as_py().encode(), "sha256")[:8]
    return starts


def _of_one_length(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    text, offsets = rows.reshape(-1).view(), np.arange(len(rows) + 1, dtype=np.int64) * rows.shape[1]
    text.flags.writeable = offsets.flags.writeable = False  # as `id_buffers` gives them, so one kernel serves
    return text, offsets


def _hashed(text: np.ndarray, offsets: np.ndarray, start: np.ndarray, before: int, blocks: int = 2**40) -> np.ndarray:
    """Each state after up to so many `blocks`, going on from `start`, the state after `before` bytes."""
    states = np.tile(start, (len(offsets) - 1, 1))
    _hash_texts(text, offsets, before, blocks, _ROUNDS, np.zeros(_ROWS * _LANES, np.uint32), states)
    return states


@inline
def _at(row: int, lane: int) -> np.uint64:
    return np.uint64(row * _LANES + lane)  # unsigned, so that numba adds no test for a negative index


@inline
def _turned(word: np.uint32, bits: int) -> np.uint32:
    return np.uint32(np.uint32(word >> np.uint32(bits)) | np.uint32(word << np.uint32(32 - bits)))


@kernel
def _hash_texts(
    text: np.ndarray, offsets: np.ndarray, before: int, most: int, rounds: np.ndarray, s: np.ndarray, states: np.ndarray
) -> None:
    for first in range(0, len(states), _LANES):
        count, longest = min(_LANES, len(states) - first), 0
        for row in range(first, first + count):
            longest = max(longest, offsets[row + 1] - offsets[row])
        for block in range(min(most, (longest + 72) // 64)):
            s[: 16 * _LANES] = 0
            for lane in range(count):
                start, length = offsets[first + lane] + 64 * block, offsets[first + lane + 1] - offsets[first + lane]
                left = length - 64 * block
                for place in range(min(left + 1, 64)):
                    byte = text[np.uint64(start + place)] if place < left else 0x80
                    s[_at(_WORDS + (place >> 2), lane)] |= byte << (24 - 8 * (place & 3))
                if left < 56:
                    s[_at(_WORDS + 15, lane)] = 8 * (before + length)
                for word in range(4):
                    s[_at(_A + 3 - word, lane)] = states[first + lane, word]
                    s[_at(_E + 3 - word, lane)] = states[first + lane, word + 4]
            for t in range(16, 64):
                for lane in range(_LANES):
                    x, y = s[_at(t - 15, lane)], s[_at(t - 2, lane)]
                    mixed = (_turned(x, 7) ^ _turned(x, 18) ^ (x >> 3)) + (_turned(y, 17) ^ _turned(y, 19) ^ (y >> 10))
                    s[_at(t, lane)] = s[_at(t - 16, lane)] + s[_at(t - 7, lane)] + mixed
            for t in range(64):
                constant = rounds[t]
                for lane in range(_LANES):
                    a, b, c = s[_at(_A + t + 3, lane)], s[_at(_A + t + 2, lane)], s[_at(_A + t + 1, lane)]
                    e, f, g = s[_at(_E + t + 3, lane)], s[_at(_E + t + 2, lane)], s[_at(_E + t + 1, lane)]
                    one = s[_at(_E + t, lane)] + constant + s[_at(t, lane)] + (g ^ (e & (f ^ g)))
                    one += _turned(e, 6) ^ _turned(e, 11) ^ _turned(e, 25)
                    two = (_turned(a, 2) ^ _turned(a, 13) ^ _turned(a, 22)) + ((a & b) | (c & (a | b)))
                    s[_at(_E + t + 4, lane)] = s[_at(_A + t, lane)] + one
                    s[_at(_A + t + 4, lane)] = one + two
            for lane in range(count):
                if block < (offsets[first + lane + 1] - offsets[first + lane] + 72) // 64:
                    for word in range(4):
                        states[first + lane, word] += s[_at(_A + 67 - word, lane)]
                        states[first + lane, word + 4] += s[_at(_E + 67 - word, lane)]
