"""A log's secret key. It makes pseudonyms and seals, and the Ed25519 key that signs receipts is derived from it."""

import hmac
import os
import re
import secrets
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from delible.disk import output, replacing, sync_folder
from delible.errors import MissingKeyError
from delible.exact.fingerprint import canonical_json
from delible.exact.pseudonyms import pseudonyms

VARIABLE = "DELIBLE_KEY_FILE"


class Key(NamedTuple):
    secret: bytes

    def __repr__(self) -> str:
        return "Key(...)"

    @classmethod
    def new(cls) -> "Key":
        return cls(secrets.token_bytes(32))

    @property
    def name(self) -> str:
        return self.sign("name", 1)[:16]

    def wrapped(self, secret: bytes, name: str) -> bytes:
        """Another key's secret under this one's pad for that key's name. The same again gives it back."""
        return bytes(a ^ b for a, b in zip(secret, bytes.fromhex(self.sign("wrap", name)), strict=True))

    def sign(self, purpose: str, value: Any) -> str:
        return hmac.digest(self.secret, purpose.encode() + b":" + canonical_json(value), "sha256").hex()

    def pseudonyms(self, ids: Iterable[str]) -> list[str]:
        return pseudonyms(self.secret, ids)

    def ed25519(self) -> Any:
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey  # few commands need it

        return Ed25519PrivateKey.from_private_bytes(bytes.fromhex(self.sign("ed25519", 1)))

    def public_pem(self) -> str:
        from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

        return self.ed25519().public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()


def key_path(log_folder: Path) -> Path:
    own, other = log_folder / "key", os.environ.get(VARIABLE)
    return Path(other) if other and not own.exists() else own


def read_key(path: Path) -> Key:
    try:
        if len(secret := bytes.fromhex(path.read_text("ascii"))) == 32:
            return Key(secret)
    except FileNotFoundError:
        fault = f"The log's key is not at {path}. If it is kept elsewhere, set {VARIABLE}."
        error = MissingKeyError(f"{fault} If it is lost, run `delible repair`.")
        error.fault = fault
        raise error from None
    except ValueError:
        pass
    raise MissingKeyError(f"{path} is not a key: it should hold 64 hexadecimal digits.")


def write_key(key: Key, path: Path, staging: Path | None) -> Key:
    """The draft is written in `staging`, if that is on the same file system."""
    with replacing(path, staging) if staging else output(path) as stream:
        stream.write(key.secret.hex().encode() + b"\n")
    sync_folder(path.parent)
    return key


def is_key_file(path: Path) -> bool:
    return path.stat().st_size < 100 and re.fullmatch(rb"\s*[0-9a-fA-F]{64}\s*", path.read_bytes()) is not None
