"""Who may do what: the three tokens, the page's sessions, and what a route says of itself."""

import hashlib
import hmac
import re
import secrets
import time
from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import Any, NamedTuple, TypeVar

from delible.errors import InputError
from delible.service import limits

Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])
COOKIE = "delible-session"
SESSION_SECONDS, _MOST_SESSIONS = 8 * 3600, 1000


class Role(StrEnum):
    """Each is named by its token's variable."""

    FULL = "DELIBLE_TOKEN"
    READ = "DELIBLE_READ_TOKEN"
    PREDICT = "DELIBLE_PREDICT_TOKEN"
    ANYONE = ""


class Rule(NamedTuple):
    roles: tuple[Role, ...] = ()  # besides `FULL`, which may do all
    most_bytes: int = limits.BODY_BYTES
    page: bool = False  # whether it is for a browser, which has a session in place of a token

    def admits(self, role: Role) -> bool:
        return role is Role.FULL or role in self.roles or Role.ANYONE in self.roles


def open_to(*roles: Role, most_bytes: int = limits.BODY_BYTES, page: bool = False) -> Callable[[Endpoint], Endpoint]:
    """Put it below a route's decorator. A route without it is for the full token alone."""

    def mark(endpoint: Endpoint) -> Endpoint:
        endpoint.rule = Rule(roles, most_bytes, page)  # type: ignore[attr-defined]
        return endpoint

    return mark


def tokens_in(environment: Mapping[str, str]) -> dict[Role, str]:
    """An empty variable is refused, since it is most often a secret that failed to load."""
    tokens = {role: environment[role].strip() for role in Role if role and role in environment}
    for role, token in tokens.items():
        if not re.fullmatch(r"[!-~]+", token):
            raise InputError(f"{role} is empty, or has a space or a character that a header cannot carry.")
    if len(set(tokens.values())) < len(tokens):
        raise InputError("Two of the tokens are the same, so one caller could do the other's part. Give each its own.")
    return tokens


class Access:
    """Only hashes are compared, so that neither the time nor a length tells anything of a secret."""

    def __init__(self, tokens: Mapping[Role, str]) -> None:
        self._tokens = {role: _hash(token) for role, token in tokens.items()}
        self._sessions: dict[bytes, tuple[Role, float]] = {}  # oldest first

    def role_of(self, token: str) -> Role:
        given = _hash(token)
        matches = [role for role, own in self._tokens.items() if hmac.compare_digest(given, own)]
        return matches[0] if matches else Role.ANYONE

    def sign_in(self, role: Role) -> str:
        if len(self._sessions) >= _MOST_SESSIONS:
            del self._sessions[next(iter(self._sessions))]
        self._sessions[_hash(session := secrets.token_urlsafe(32))] = role, time.monotonic() + SESSION_SECONDS
        return session

    def sign_out(self, session: str) -> None:
        self._sessions.pop(_hash(session), None)

    def role_in(self, session: str) -> Role:
        role, end = self._sessions.get(_hash(session), (Role.ANYONE, 0))
        return role if time.monotonic() < end else Role.ANYONE


def _hash(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()
