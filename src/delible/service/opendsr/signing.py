"""The processor's certificate, and the signatures that it vouches for."""

import base64
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
from pydantic_core import to_json

from delible.errors import InputError


class Signer:
    """SHA-256 with RSA (PKCS #1 v1.5) or with ECDSA, as the key is."""

    def __init__(self, certificate: Path, key: Path) -> None:
        try:
            chain = x509.load_pem_x509_certificates(certificate.read_bytes())
        except ValueError:
            raise InputError(f"{certificate} holds no certificate in PEM form.") from None
        try:
            private = serialization.load_pem_private_key(key.read_bytes(), None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            raise InputError(f"{key} holds no private key in PEM form without a passphrase.") from None
        if not isinstance(private, rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey):
            raise InputError(f"OpenDSR needs an RSA or ECDSA key, and {key} holds another kind.")
        if private.public_key() != (own := chain[0]).public_key():
            raise InputError(f"{key} is not the key of the first certificate in {certificate}.")
        if own.issuer == own.subject:
            raise InputError(f"{certificate} is self-signed, which OpenDSR forbids. Use one from an authority.")
        if own.not_valid_after_utc < datetime.now(UTC):
            raise InputError(f"{certificate} expired on {own.not_valid_after_utc:%Y-%m-%d}.")
        named = (one.value for one in own.extensions if isinstance(one.value, x509.SubjectAlternativeName))
        self._key, self._names = private, [name for one in named for name in one.get_values_for_type(x509.DNSName)]
        if not self._names:
            raise InputError(f"{certificate} names no domain.")
        self.pem = b"".join(one.public_bytes(serialization.Encoding.PEM) for one in chain)  # the file may hold the key

    def host(self, asked: str) -> str:
        """A call's Host header, if the certificate is for that domain, and otherwise the certificate's first."""
        names = "|".join(re.escape(name).replace(r"\*", "[a-z0-9-]+") for name in self._names)
        is_ours = re.fullmatch(rf"({names})(:\d{{1,5}})?", asked, re.IGNORECASE | re.ASCII)
        return asked.lower() if is_ours else self._names[0].removeprefix("*.")

    def signature(self, content: bytes) -> str:
        if isinstance(self._key, rsa.RSAPrivateKey):
            return base64.b64encode(self._key.sign(content, padding.PKCS1v15(), hashes.SHA256())).decode()
        return base64.b64encode(self._key.sign(content, ec.ECDSA(hashes.SHA256()))).decode()

    def signed(self, body: dict[str, Any], host: str) -> tuple[bytes, dict[str, str]]:
        """The body's bytes, and their headers under both of the protocol's names."""
        content = to_json(body, inf_nan_mode="null")
        values = {"Processor-Domain": host.partition(":")[0], "Signature": self.signature(content)}
        headers = {f"X-{protocol}-{name}": one for protocol in ("OpenDSR", "OpenGDPR") for name, one in values.items()}
        return content, headers | {"Content-Type": "application/json"}

    def with_signature(self, body: dict[str, Any]) -> dict[str, Any]:
        """A body cannot hold its own signature, so this one is of the body without it."""
        return body | {"processor_signature": self.signature(to_json(body))}
