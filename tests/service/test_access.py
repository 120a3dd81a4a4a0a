"""Each token does only its part, on every route that the app has."""

import re
import socket
from contextlib import asynccontextmanager

import pytest
from fastapi import APIRouter
from fastapi.routing import iter_route_contexts

from delible.errors import InputError
from delible.service import access, limits
from delible.service.access import Role, tokens_in
from tests.folder.support import person
from tests.service.support import TOKENS, bearer, running

OPEN = {"GET /health", "POST /sign-in"}
OF_PREDICT = {
    "POST /api/models/{name}/predict",
    *(f"{way} /api/models/{{name}}/recommendations" for way in ("GET", "POST")),
}
OF_READ = {
    *(f"GET /api/{path}" for path in ("requests", "requests/{request}", "requests/{request}/receipt", "status", "key")),
    *("POST /api/verify", "GET /metrics", "GET /openapi.json"),
    *(f"GET /{path}" for path in ("", "request", "receipt", "public.pem", "checks", "evidence.html")),
    *("POST /checks", "POST /sign-out"),
}
BODY = {"ids": [person(1)], "request": "DSR-2"}


def walk(client):
    """Each route, and an address that reaches it."""
    for route in iter_route_contexts(client.app.routes):
        address = re.sub(r"\{.*?\}", "DSR-1", route.path_format.replace("{name}", "a"))
        yield from ((f"{method} {route.path_format}", method, address) for method in route.methods)


def contents(folder):
    return {path: path.read_bytes() for path in folder.path.rglob("*") if path.is_file() and path.name != "lock"}


def is_open(name):
    return name in OPEN or name.endswith(("/discovery", "/certificate"))  # OpenDSR's are public by its specification


def test_without_the_right_token_no_route_changes_or_reveals_anything(client, folder):
    client.erase(person(0), "DSR-1")
    before, routes, full = contents(folder), list(walk(client)), TOKENS[Role.FULL]
    assert {name for name, *_ in routes} > OPEN | OF_READ | OF_PREDICT
    wrong = [f"Bearer {full}x", f"Bearer {full[:-1]}", "Bearer", f"Basic {full}", full, b"Bearer \xff"]
    strangers = [{}, {"Cookie": f"{access.COOKIE}={full}"}, *({"Authorization": one} for one in wrong)]
    with client.stranger() as stranger:
        for headers, allowed, status in [
            *((headers, set(), 401) for headers in strangers),
            (bearer(Role.READ), OF_READ, 403),
            (bearer(Role.PREDICT), OF_PREDICT, 403),
        ]:
            bodies = set()
            for name, method, address in [*routes, ("none", "GET", "/docs"), ("none", "PUT", "/health")]:
                response = stranger.request(method, address, headers=headers, json=BODY)
                if name in allowed:
                    assert response.status_code not in (401, 403), name
                elif not is_open(name):
                    assert response.status_code == status, (name, headers)
                    bodies.add(response.text)
            assert len(bodies) == 2  # one for programs and one for browsers, whatever was asked
            assert not re.search("DSR-1|person-|deep/b", "".join(bodies))
    assert contents(folder) == before


def test_a_router_that_is_added_is_closed_and_its_hooks_run_while_the_writer_does(folder):
    seen = []

    def routers(service):
        @asynccontextmanager
        async def lifespan(_):
            seen.append((await service.erase([person(1)], "START"))["erased"])
            yield
            seen.append((await service.erase([person(2)], "STOP"))["erased"])

        (router := APIRouter(lifespan=lifespan)).get("/more")(lambda: 1)
        return [router]

    with running(folder.path, routers) as client:
        assert [client.get("/more", headers=bearer(role)).status_code for role in TOKENS] == [200, 403, 403]
    assert seen == [1, 1]


def test_a_session_opens_only_the_page_from_its_own_site_and_ends(client, folder, monkeypatch):
    with client.stranger() as browser:
        assert browser.post("/sign-in", data={"token": TOKENS[Role.PREDICT]}).status_code == 401
        cookie = browser.post("/sign-in", data={"token": TOKENS[Role.FULL]}).headers["set-cookie"]
        assert {"HttpOnly", "SameSite=strict"} <= set(cookie.split("; "))
        assert TOKENS[Role.FULL] not in cookie
        assert (browser.get("/").status_code, browser.post("/api/requests", json=BODY).status_code) == (200, 401)
        form = {"ids": person(1), "reference": "DSR-1"}
        for headers in ({"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
            assert browser.post("/erase", data=form, headers=headers).status_code == 403
        assert not folder.barred([person(1)])[0]
        assert browser.post("/erase", data=form, headers={"Origin": client.address}).status_code == 200
        browser.post("/sign-out")
        assert browser.get("/", headers={"Cookie": cookie.partition(";")[0]}).status_code == 401
        monkeypatch.setattr(access, "SESSION_SECONDS", 0)
        browser.post("/sign-in", data={"token": TOKENS[Role.FULL]})
        assert browser.get("/").status_code == 401


def test_a_body_is_not_waited_for_without_a_token_or_past_its_limit_or_for_ever(client, monkeypatch):
    monkeypatch.setattr(limits, "SILENCE", 0.05)
    for token, length, status in [("wrong", 10, b"401"), ("full-token", 2**40, b"413"), ("full-token", 10, b"408")]:
        with socket.create_connection((client.base_url.host, client.base_url.port), 30) as stream:
            head = (
                f"POST /api/requests HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {token}\r\nContent-Length: {length}"
            )
            stream.sendall(head.encode() + b"\r\n\r\n{")
            assert stream.recv(100).split()[1] == status


def test_the_schema_has_every_route_of_the_api_and_says_which_need_no_token(client):
    schema = client.get("/openapi.json").json()
    listed = {f"{method.upper()} {path}": one for path, own in schema["paths"].items() for method, one in own.items()}
    assert {name for name, *_ in walk(client) if " /api/" in name} < listed.keys()
    assert [name for name, one in listed.items() if one.get("security") == []] == ["GET /health"]
    assert (
        "dry_run" in listed["POST /api/requests"]["requestBody"]["content"]["application/json"]["schema"]["properties"]
    )
    assert "#/$defs" not in str(schema)


def test_tokens_that_are_empty_or_shared_are_refused():
    assert tokens_in({"DELIBLE_READ_TOKEN": "abc\n", "PATH": ""}) == {Role.READ: "abc"}
    for given in ({"DELIBLE_TOKEN": ""}, {"DELIBLE_TOKEN": "a b"}, {"DELIBLE_TOKEN": "a", "DELIBLE_READ_TOKEN": "a"}):
        with pytest.raises(InputError):
            tokens_in(given)
