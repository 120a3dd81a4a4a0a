"""Keyed hashes of ids, by which an erased person is recognised again without their id being kept."""

import hashlib
from collections.abc import Container, Iterable, Sequence

_PADS = [bytes(byte ^ pad for byte in range(256)) for pad in (0x36, 0x5C)]


def digests(key: bytes, ids: Iterable[bytes]) -> bytes:
    """The HMAC-SHA-256 of "id:" and each id. `hmac` would hash the key again for each, which takes twice as long."""
    block = (key if len(key) <= 64 else hashlib.sha256(key).digest()).ljust(64, b"\0")
    inner, outer = (hashlib.sha256(block.translate(pad)) for pad in _PADS)
    inner.update(b"id:")
    found = bytearray()
    for id_ in ids:
        (first := inner.copy()).update(id_)
        (second := outer.copy()).update(first.digest())
        found += second.digest()
    return bytes(found)


def pseudonyms(key: bytes, ids: Iterable[str]) -> list[str]:
    return digests(key, map(str.encode, ids)).hex(" ", 16).split()[::2]


def named_among(ids: Sequence[str], key: bytes, names: Container[str]) -> list[str]:
    """The ids whose pseudonyms are among `names`."""
    return [id_ for id_, name in zip(ids, pseudonyms(key, ids), strict=True) if name in names]
