"""The privacy officer's page: plain forms, which need no script. Ids travel only in their bodies."""

import base64
import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse, RedirectResponse

from delible.disk import json_bytes, timestamp
from delible.errors import InputError, UnknownIdError
from delible.messages import VerbResult, spelled
from delible.report.wording import days_between
from delible.service.access import COOKIE, SESSION_SECONDS, Role, open_to
from delible.service.bodies import checked_reference
from delible.service.checking import Checking
from delible.service.core import Service
from delible.service.errors import Refusal

DAYS, _NEAR, _LISTED = 30, 23, 25  # for an answer; from which it is near; requests on a screen
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; img-src data:; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",
}
_CONTROLS = {"ignore_missing": "“Go on with these as they are”", "by": "“{}” under “Search by”"}


class Asked(NamedTuple):
    """Whom a screen is about. It goes from form to form packed, since a page spells out invisible characters."""

    ids: list[str]
    by: str | None
    ignore_missing: bool = False

    @classmethod
    def of(cls, form: dict[str, str]) -> "Asked":
        if "asked" not in form:
            lines = (line.strip() for line in re.split("[\r\n]", form.get("ids", "")))
            return cls([line for line in lines if line], form.get("by") or None)
        try:
            ids, by, ignore_missing = json.loads(base64.b64decode(form["asked"]))
            if type(ids) is list and type(by) in (str, type(None)):
                return cls(ids, by, ignore_missing is True)
        except (ValueError, TypeError, RecursionError):
            pass
        raise InputError("The form is not one of this page's. Look the person up again.")

    @property
    def packed(self) -> str:
        return base64.b64encode(json.dumps(self).encode()).decode()


def _screen(name: str, role: Role, status_code: int = 200, /, **values: Any) -> Response:
    from delible.report.page import render  # it loads matplotlib, which a service without visitors never needs

    values |= {"signed_in": role in (Role.FULL, Role.READ), "may_erase": role is Role.FULL, "days": DAYS, "near": _NEAR}
    return HTMLResponse(render(f"service/{name}.html", **values), status_code, _HEADERS)


async def _shown(name: str, http: Request, status_code: int = 200, /, **values: Any) -> Response:
    return await run_in_threadpool(_screen, name, http.state.role, status_code, **values)


def refused(refusal: Refusal, role: Role) -> Response:
    if refusal.status == 401:
        response = _screen("sign_in", role, 401, fault="")
    else:
        response = _screen("fault", role, refusal.status, fault=_in_words(refusal), unsure=refusal.status >= 500)
    response.headers.update(refusal.headers)
    return response


def _in_words(error: Any) -> str:
    marked = error.marked.replace("give \0", "choose \0").replace("Give \0", "Choose \0")
    return spelled(marked, lambda name, value: _CONTROLS.get(name, name).format(value))


async def _form(http: Request) -> dict[str, str]:
    try:
        return dict(parse_qsl((await http.body()).decode(), errors="strict", max_num_fields=10))
    except ValueError:
        raise InputError("The form could not be read. Fill it in again.") from None


def _download(content: bytes, name: str, media_type: str) -> Response:
    safe = re.sub(r"[^A-Za-z0-9._-]", "_", name)
    return Response(content, 200, _HEADERS | {"Content-Disposition": f'attachment; filename="{safe}"'}, media_type)


def _aged(pending: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [one | {"days": one["since"] and days_between(one["since"], timestamp())} for one in pending]


async def _request(http: Request, receipt: Any, notices: Sequence[str] = (), repeat: bool = False) -> Response:
    """A request's screen is its receipt, so the two cannot disagree."""
    pending = _aged(receipt["pending"])
    notices = [one for one in notices if not any(one.endswith(own["next"]) for own in pending)]
    return await _shown("request", http, receipt=receipt, pending=pending, notices=notices, repeat=repeat)


def routes(service: Service) -> APIRouter:
    router = APIRouter(include_in_schema=False)
    for add in (_signing, _reading, _erasing, _checking):
        add(router, service)
    return router


def _signing(router: APIRouter, service: Service) -> None:
    @router.post("/sign-in")
    @open_to(Role.ANYONE, most_bytes=4096, page=True)
    async def sign_in(http: Request) -> Response:
        role = service.access.role_of((await _form(http)).get("token", "").strip())
        if role not in (Role.FULL, Role.READ):
            http.state.role = Role.ANYONE
            return await _shown("sign_in", http, 401, fault="That token does not open this page.")
        response, is_tls = RedirectResponse("/", 303), http.headers.get("origin", "").startswith("https:")
        session = service.access.sign_in(role)
        response.set_cookie(COOKIE, session, SESSION_SECONDS, secure=is_tls, httponly=True, samesite="strict")
        return response

    @router.post("/sign-out")
    @open_to(Role.READ, page=True)
    async def sign_out(http: Request) -> Response:
        service.access.sign_out(http.cookies.get(COOKIE, ""))
        (response := RedirectResponse("/", 303)).delete_cookie(COOKIE)
        return response


def _reading(router: APIRouter, service: Service) -> None:
    folder, writer = service.folder, service.writer

    @router.get("/")
    @open_to(Role.READ, page=True)
    async def home(http: Request, before: int | None = None) -> Response:
        status, log = await writer.call(lambda: (folder.status(), folder.requests(_LISTED, before)))
        pending = _aged(status["pending"])
        return await _shown("home", http, status=status, pending=pending, log=log, folder=folder.path.name)

    @router.get("/request")
    @open_to(Role.READ, page=True)
    async def request(http: Request, reference: str) -> Response:
        return await _request(http, await writer.call(folder.receipt_of, reference.strip()))

    @router.get("/receipt")
    @open_to(Role.READ, page=True)
    async def receipt(reference: str) -> Response:
        issued = await writer.call(folder.receipt_of, reference)
        return _download(json_bytes(issued), f"receipt-{reference}.json", "application/json")

    @router.get("/public.pem")
    @open_to(Role.READ, page=True)
    async def key() -> Response:
        return _download((await writer.call(folder.key)).encode(), "public.pem", "text/plain")


def _erasing(router: APIRouter, service: Service) -> None:
    async def preview(asked: Asked, reference: str | None = None) -> VerbResult:
        return await service.erase(asked.ids, reference, asked.by, asked.ignore_missing, dry_run=True)

    async def found(http: Request, asked: Asked, reference: str = "", fault: str = "") -> Response:
        result = await preview(asked)
        values = {"asked": asked, "result": result, "reference": reference, "fault": fault}
        return await _shown("person", http, 422 if fault else 200, **values)

    @router.post("/look-up")
    @open_to(page=True)
    async def look_up(http: Request) -> Response:
        asked = Asked.of(await _form(http))
        try:
            return await found(http, asked)
        except UnknownIdError as error:
            # Only some of these refusals can be passed over. An email that was given as an id cannot.
            anyway = asked._replace(ignore_missing=True) if "ignore_missing" in str(error) else None
            return await _shown("unknown", http, fault=_in_words(error), anyway=anyway)

    @router.post("/confirm")
    @open_to(page=True)
    async def confirm(http: Request) -> Response:
        asked, reference = Asked.of(form := await _form(http)), form.get("reference", "").strip()
        try:
            result = await preview(asked, checked_reference(reference))
        except InputError as error:
            return await found(http, asked, reference, _in_words(error))
        return await _shown("confirm", http, asked=asked, result=result)

    @router.post("/erase")
    @open_to(page=True)
    async def erase(http: Request) -> Response:
        asked, reference = Asked.of(form := await _form(http)), checked_reference(form.get("reference", ""))
        result = await service.erase(asked.ids, reference, asked.by, asked.ignore_missing)
        return await _request(http, result.receipt, result.notices, result["repeat"])

    @router.post("/rows")
    @open_to(page=True)
    async def rows(http: Request) -> Response:
        asked = Asked.of(await _form(http))
        return _download(json_bytes(await service.rows(asked.ids, asked.by)), "data.json", "application/json")


def _checking(router: APIRouter, service: Service) -> None:
    checking = Checking(service)

    @router.post("/checks")
    @open_to(Role.READ, page=True)
    async def run_checks() -> Response:
        checking.start()
        return RedirectResponse("/checks", 303)

    @router.get("/checks")
    @open_to(Role.READ, page=True)
    async def checks(http: Request) -> Response:
        if progress := checking.progress():
            (response := await _shown("checking", http, progress=progress)).headers["Refresh"] = "1"
            return response
        checked = checking.outcome()
        return await _shown("checks", http, checked=checked, is_old=checked and checking.is_old(checked))

    @router.get("/evidence.html")
    @open_to(Role.READ, page=True)
    async def evidence() -> Response:
        if checking.progress() or not (checked := checking.outcome()):
            return RedirectResponse("/checks", 303)
        return _download(checked.page.encode(), "evidence.html", "text/html")
