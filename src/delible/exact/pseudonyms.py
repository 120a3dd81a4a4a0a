"""Keyed hashes of ids, by which an erased person is recognised again without their id being kept."""

import hmac
from collections.abc import Container, Iterable, Sequence


def pseudonyms(key: bytes, ids: Iterable[str]) -> list[str]:
    return [hmac.digest(key, b"id:" + id_.encode(), "sha256")[:16].hex() for id_ in ids]


def named_among(ids: Sequence[str], key: bytes, names: Container[str]) -> list[str]:
    """The ids whose pseudonyms are among `names`."""
    return [id_ for id_, name in zip(ids, pseudonyms(key, ids), strict=True) if name in names]
