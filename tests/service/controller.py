"""An OpenDSR controller, written from the specification alone. Numbers name its sections.

Only the transport is a stand-in: where the processor says https://DOMAIN, it is reached on loopback.
"""

import base64
import json
import threading
import uuid
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import httpx2
from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa

DOMAIN = "dsr.example.com"
STATUSES = ("pending", "in_progress", "completed", "cancelled")
_AUTHORITY = ec.generate_private_key(ec.SECP256R1())


def _name(text):
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])


def certified(folder, key=None, domains=(DOMAIN,), issuer="Authority", days=1):
    """The files of a certificate from the authority that the controller trusts, and of its key."""
    key, now = key or ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    builder = x509.CertificateBuilder(
        _name(issuer), _name("Processor"), key.public_key(), 1, now - timedelta(9), now + timedelta(days)
    )
    if domains:
        builder = builder.add_extension(x509.SubjectAlternativeName(list(map(x509.DNSName, domains))), False)
    pem, plain = serialization.Encoding.PEM, (serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "certificate.pem").write_bytes(builder.sign(_AUTHORITY, hashes.SHA256()).public_bytes(pem))
    (folder / "key.pem").write_bytes(key.private_bytes(pem, *plain))
    return folder / "certificate.pem", folder / "key.pem"


def identity(value, type_="controller_customer_id", format_="raw"):
    return {"identity_type": type_, "identity_value": value, "identity_format": format_}


class Controller:
    """`callbacks` gains each that it accepts. While there are `failures`, it answers with those instead."""

    def __init__(self, token, old=False):
        self.name, self.version = ("OpenGDPR", "1.0") if old else ("OpenDSR", "2.0")  # 10.1
        self.requests = "/v1/opengdpr_requests" if old else "/v2/requests"
        self.callbacks, self.failures, self.paths = [], [], []
        headers = {"Authorization": f"Bearer {token}", "Host": DOMAIN}
        self.http = httpx2.Client(headers=headers, trust_env=False, verify=False, timeout=60)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        self.prefix = f"http://127.0.0.1:{self._server.server_port}/callbacks"
        self.url = f"{self.prefix}/status?account=9"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()
        self.http.close()

    def discover(self, address):
        """6.3 and 4.1. Neither call has a token."""
        self.http.base_url, anonymous = address, {"Authorization": ""}
        found = self.http.get(f"/v{self.version[0]}/discovery", headers=anonymous).json()
        assert found["api_version"] == self.version
        certificate = x509.load_pem_x509_certificate(self.fetch(found["processor_certificate"], anonymous).content)
        signed = certificate.signature, certificate.tbs_certificate_bytes
        _AUTHORITY.public_key().verify(*signed, ec.ECDSA(hashes.SHA256()))
        assert x509.DNSName(DOMAIN) in certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        self._key = certificate.public_key()
        return found

    def fetch(self, url, headers=None):
        assert urlsplit(url)[:2] == ("https", DOMAIN)
        return self.http.get(urlsplit(url).path, headers=headers)

    def check(self, signature, content):
        """4.2."""
        is_rsa, digest = isinstance(self._key, rsa.RSAPublicKey), hashes.SHA256()
        scheme = (padding.PKCS1v15(), digest) if is_rsa else (ec.ECDSA(digest),)
        self._key.verify(base64.b64decode(signature), content, *scheme)

    def opened(self, headers, content):
        """8.8: it is parsed only once its signature holds."""
        assert headers[f"X-{self.name}-Processor-Domain"] == DOMAIN
        assert headers["Content-Type"] == "application/json"
        self.check(headers[f"X-{self.name}-Signature"], content)
        return json.loads(content)

    def answer(self, response, status, required):
        """7.5 to 7.7 for an error."""
        assert response.status_code == status, response.text
        body = self.opened(response.headers, response.content)
        if status >= 400:
            assert body["error"]["code"] == status
            assert all(set(one) == {"domain", "reason", "message"} for one in body["error"]["errors"])
            return body["error"]["errors"][0]
        return _having(body, required)

    def submit(self, *identities, type_="erasure", expect=201, **more):
        """7.1 and 7.3. A key whose value is None is left out."""
        sent = {"subject_request_id": str(uuid.uuid4()), "subject_request_type": type_, "api_version": self.version}
        sent |= {"submitted_time": "2026-03-02T15:00:00Z", "subject_identities": identities}
        sent |= {"status_callback_urls": [self.url], "regulation": "gdpr" if self.version == "2.0" else None}
        sent = {name: one for name, one in (sent | more).items() if one is not None}
        response = self.http.post(self.requests, content=(content := json.dumps(sent, indent=2).encode()))
        body = self.answer(response, expect, ["expected_completion_time", "received_time", "processor_signature"])
        if expect == 201:
            assert base64.b64decode(body["encoded_request"]) == content
            assert body["subject_request_id"] == sent["subject_request_id"]
            return body["subject_request_id"]
        return body

    def status(self, id_, expect=200):
        """8.3."""
        response = self.http.get(f"{self.requests}/{id_}")
        return self.answer(response, expect, ["expected_completion_time", "request_status"])

    def cancel(self, id_, expect=202):
        """9.2."""
        return self.answer(self.http.delete(f"{self.requests}/{id_}"), expect, ["received_time", "processor_signature"])

    def told(self, id_):
        return [one["request_status"] for one in self.callbacks if one["subject_request_id"] == id_]

    def _received(self, path, headers, content):
        """8.6 and 8.8."""
        self.paths.append(path)
        if self.failures:
            return self.failures.pop()
        try:
            body = _having(self.opened(headers, content), ["expected_completion_time", "request_status"])
        except InvalidSignature:
            return 403
        assert body["status_callback_url"] == self.url
        assert self.url.endswith(path)
        self.callbacks.append(body)
        return 202

    def _handler(controller):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                self.send_response(controller._received(self.path, self.headers, content))
                self.send_header("Location", "/elsewhere")
                self.end_headers()

            do_GET = do_POST

            def log_message(self, *_):
                pass

        return Handler


def _having(body, required):
    for name in ("controller_id", "subject_request_id", *required):
        assert isinstance(body[name], str)
        assert not name.endswith("_time") or datetime.fromisoformat(body[name]).tzinfo
    assert body.get("request_status", "pending") in STATUSES
    return body
