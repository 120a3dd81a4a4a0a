"""The routes for requests and evidence. Their docstrings are the schema's descriptions."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import PlainTextResponse

from delible.disk import json_bytes
from delible.errors import InputError
from delible.messages import setting
from delible.readers.id_lists import tidy_ids
from delible.service import limits
from delible.service.access import Role, open_to
from delible.service.bodies import Checks, SubjectRequest, described, parsed
from delible.service.core import Service, with_notices
from delible.service.errors import as_json


def routes(service: Service) -> APIRouter:
    router, folder, writer = APIRouter(prefix="/api"), service.folder, service.writer

    @router.post("/requests", openapi_extra=described(SubjectRequest))
    async def send_request(http: Request) -> Response:
        """Erase people from every member, or give their rows. Check `complete`: a member may be `pending`."""
        body = await parsed(http, SubjectRequest)
        if body.type == "access":
            return as_json(with_notices(await service.rows(body.ids, body.by)) | {"request": body.request})
        if not body.request and not body.dry_run:
            raise InputError(f"Give your reference as {setting('request')}, so that a repeat can be recognised.")
        result = await service.erase(body.ids, body.request, body.by, body.ignore_missing, body.dry_run)
        return as_json(with_notices(result) | {"receipt": result.receipt})

    @router.get("/requests")
    @open_to(Role.READ)
    async def list_requests(
        limit: Annotated[int, Query(ge=1, le=limits.LISTED)] = 100, before: int | None = None
    ) -> Response:
        """The register's requests, newest first. For older ones, give an answer's `next` as `before`."""
        return as_json(await writer.call(folder.requests, limit, before))

    @router.get("/requests/{request:path}/receipt")
    @open_to(Role.READ)
    async def get_receipt(request: str) -> Response:
        """A request's signed receipt, as the request now stands."""
        return Response(json_bytes(await writer.call(folder.receipt_of, request)), media_type="application/json")

    @router.get("/requests/{request:path}")
    @open_to(Role.READ)
    async def get_request(request: str) -> Response:
        """A request's counts, and whether it is `complete` by now."""
        return as_json(await writer.call(folder.request, request))

    @router.get("/status")
    @open_to(Role.READ)
    async def status() -> Response:
        """The members, what is pending in them, and the requests that matched nobody."""
        return as_json(with_notices(await writer.call(folder.status)))

    @router.get("/key", response_class=PlainTextResponse)
    @open_to(Role.READ)
    async def key() -> str:
        """The public key, as PEM, with which anyone can check receipts."""
        return await writer.call(folder.key)

    @router.post("/verify", openapi_extra=described(Checks))
    @open_to(Role.READ)
    async def verify(http: Request) -> Response:
        """Run every check. `ok` says if all passed, and `verdict` what may be claimed. The status is 200 either way."""
        body = await parsed(http, Checks)
        result = await writer.call(folder.check, tidy_ids(body.absent), [one.model_dump() for one in body.receipts])
        return as_json(with_notices(result) | {"verdict": result.verdict})

    return router
