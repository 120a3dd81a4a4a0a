"""Checking a receipt with neither the store nor a secret: by the public key, which its holder hands out once."""

import re
from pathlib import Path
from typing import Any

from delible.errors import InputError
from delible.evidence.outcome import Verification
from delible.evidence.receipts import is_genuine, parts_of, read_receipt

_PEM = re.compile(rb"-----BEGIN PUBLIC KEY-----.*?-----END PUBLIC KEY-----", re.DOTALL)


def check_receipt(path: Path, key_file: Path) -> Verification:
    """Also gives the `receipt`, if it is genuine."""
    receipt, keys = read_receipt(path), _read_public_keys(key_file)
    if receipt["format"] == 1:
        fault = "It has no public signature, so only `delible verify`, on the store, can check it."
    elif not (parts := parts_of(receipt)):
        fault = "It was altered: its parts are not those of one whole request."
    elif receipt["format"] == 3 and not is_genuine(receipt, keys):
        fault = "It was altered, or this is not the folder's public key. That of just one of its stores may not do."
    elif not all(is_genuine(part, keys) for part in parts):
        fault = "Its signature is wrong: it was altered, or was signed with another key."
    else:
        detail = "It is as the key's holder signed it. Only `delible verify` can show what the store holds today."
        return Verification(ok=True, detail=detail, receipt=receipt)
    return Verification(ok=False, detail=fault, receipt=None)


def _read_public_keys(path: Path) -> list[Any]:
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
    from cryptography.hazmat.primitives.serialization import load_pem_public_key

    try:
        keys = [load_pem_public_key(block) for block in _PEM.findall(path.read_bytes())]
    except (ValueError, UnsupportedAlgorithm):
        keys = []
    if not keys or not all(isinstance(key, Ed25519PublicKey) for key in keys):
        raise InputError(f"{path} is not a public key that `delible key` wrote.")
    return keys
