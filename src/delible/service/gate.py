"""What every call passes first: its token is checked, and only then is its body read, up to the route's limit."""

import asyncio
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from fastapi import Request, Response
from fastapi.routing import iter_route_contexts
from starlette.requests import ClientDisconnect
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from delible.service import limits
from delible.service.access import COOKIE, Access, Role, Rule
from delible.service.errors import Refusal, refusal_for
from delible.service.metrics import Metrics

_HEADERS = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]


class Door(NamedTuple):
    path: str
    pattern: re.Pattern[str]
    methods: set[str]
    rule: Rule


_NO_ROUTE = Door("none", re.compile(""), set(), Rule())


def doors_of(routes: Sequence[BaseRoute]) -> list[Door]:
    return [
        Door(one.path_format or "", one.path_regex, one.methods or set(), getattr(one.endpoint, "rule", Rule()))
        for one in iter_route_contexts(routes)
    ]


class Gate:
    """It also answers for any error that a route raises. `as_page` does that for a browser."""

    def __init__(
        self,
        app: ASGIApp,
        routes: Sequence[BaseRoute],
        access: Access,
        metrics: Metrics,
        as_page: Callable[[Refusal, Role], Response],
    ) -> None:
        self._app, self._doors, self._access, self._metrics = app, doors_of(routes), access, metrics
        self._as_page = as_page

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        matching = (one for one in self._doors if scope["method"] in one.methods and one.pattern.match(scope["path"]))
        door, request = next(matching, _NO_ROUTE), Request(scope, receive)
        request.state.role = role = self._role(request, door.rule)

        async def counting(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._metrics.count(
                    "responses", method=min(door.methods, default=""), route=door.path, status=message["status"]
                )
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        try:
            _check(request, door.rule, role)
            with suppress(ClientDisconnect):
                await self._app(scope, _replaying(await _body(request, door.rule.most_bytes), receive), counting)
        except Exception as error:
            refusal = refusal_for(error)
            response = await asyncio.to_thread(self._as_page, refusal, role) if door.rule.page else refusal.response()
            await response(scope, receive, counting)

    def _role(self, request: Request, rule: Rule) -> Role:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return self._access.role_of(token.strip())
        return self._access.role_in(request.cookies.get(COOKIE, "")) if rule.page else Role.ANYONE


def _check(request: Request, rule: Rule, role: Role) -> None:
    if not rule.admits(role):
        if role is Role.ANYONE:
            fault = "Send a valid token, as `Authorization: Bearer TOKEN`."
            raise Refusal(401, "no_token", fault, {"WWW-Authenticate": "Bearer"})
        raise Refusal(403, "not_allowed", "This token may not do that.")
    if rule.page and request.method != "GET" and _is_from_elsewhere(request):
        raise Refusal(403, "other_origin", "This form was sent from another site, so nothing was done.")


def _is_from_elsewhere(request: Request) -> bool:
    """A browser sends at least one of these headers with a form, and no page can set them."""
    if site := request.headers.get("sec-fetch-site"):
        return site != "same-origin"
    origin = request.headers.get("origin")
    return origin is not None and urlsplit(origin).netloc != request.headers.get("host")


async def _body(request: Request, most: int) -> bytes:
    chunks, size, stated = [], 0, int(request.headers.get("content-length", 0))
    while max(size, stated) <= most:
        try:
            async with asyncio.timeout(limits.SILENCE):
                message = await request.receive()
        except TimeoutError:
            raise Refusal(408, "slow_body", "The rest of the body did not arrive.", {"Connection": "close"}) from None
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunks.append(message.get("body", b""))
        if (size := size + len(chunks[-1])) <= most and not message.get("more_body"):
            return b"".join(chunks)
    raise Refusal(413, "too_large", f"The body is over the limit of {most:,} bytes. Send it in parts.")


def _replaying(body: bytes, receive: Receive) -> Receive:
    messages: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return messages.pop() if messages else await receive()

    return replay
