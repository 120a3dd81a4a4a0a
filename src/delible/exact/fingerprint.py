"""Fingerprints: SHA-256 of what a model is, whatever the order of its rows or the way that it is stored."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

#: The version of everything that defines a model: hashes, draws, sums, distances and rules.
SCHEME = 1


def digest_set(items: Iterable[bytes]) -> str:
    """The digest of the items' sorted digests."""
    return hashlib.sha256(b"".join(sorted(hashlib.sha256(item).digest() for item in items))).hexdigest()


def fingerprint(settings: Mapping[str, Any], records: str, result: np.ndarray | Mapping[str, np.ndarray]) -> str:
    """`result` is k-means' centres, or any other model's arrays by name."""
    header = {"scheme": SCHEME, "settings": settings, "records": records}
    if isinstance(result, np.ndarray):
        return hashlib.sha256(canonical_json(header | {"shape": result.shape}) + float_bytes(result)).hexdigest()
    arrays = {name: np.asarray(array, array.dtype.newbyteorder("<")) for name, array in sorted(result.items())}
    layout = {name: (array.dtype.str, array.shape) for name, array in arrays.items()}
    digest = hashlib.sha256(canonical_json(header | {"arrays": layout}))
    for array in arrays.values():
        digest.update(array.tobytes())
    return digest.hexdigest()


def canonical_json(value: Any) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False).encode()


def float_bytes(values: np.ndarray) -> bytes:
    return np.asarray(values, "<f8").tobytes()
