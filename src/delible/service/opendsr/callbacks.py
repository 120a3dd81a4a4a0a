"""Where callbacks may go, and sending one. A caller must not be able to aim the service at any other address."""

import http.client
import re
from collections.abc import Sequence
from contextlib import closing
from urllib.parse import unquote, urlsplit

from delible.errors import InputError

_URL = re.compile(r"https?://([\w.-]+|\[[0-9a-f:]+\])(:\d{1,5})?([/?][!-\"$-\[\]-~]*)?", re.ASCII | re.IGNORECASE)
_PATIENCE = 10.0  # seconds


class Callbacks:
    def __init__(self, prefixes: Sequence[str]) -> None:
        if not all(_is_plain(one) and "?" not in one for one in prefixes):
            raise InputError("A callback's prefix must look like https://privacy.example.com/callbacks/.")
        self._prefixes = [_place(one) for one in prefixes]

    def allows(self, url: str) -> bool:
        """By whole parts, so that https://example.com/a allows neither example.com.evil.org nor /ab."""
        return _is_plain(url) and _place(url).startswith(tuple(self._prefixes))

    def send(self, url: str, content: bytes, headers: dict[str, str]) -> str | None:
        """What went wrong, if anything. `http.client` follows no redirect and uses no proxy."""
        if not self.allows(url):
            return "its address is no longer among the prefixes"
        parts = urlsplit(url)
        kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
        try:
            with closing(kind(parts.netloc, timeout=_PATIENCE)) as connection:
                connection.request(
                    "POST", (parts.path or "/") + f"?{parts.query}" * bool(parts.query), content, headers
                )
                status = connection.getresponse().status
        except (OSError, http.client.HTTPException) as error:
            return type(error).__name__
        return None if 200 <= status < 300 else f"status {status}"


def _is_plain(url: str) -> bool:
    """A server would take .. out of the path, also where it is escaped."""
    path = unquote(unquote(url.partition("?")[0]))
    return bool(_URL.fullmatch(url)) and not re.search(r"[/\\]\.\.([/\\;]|$)", path)


def _place(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.lower()}{parts.path.rstrip('/')}/"
