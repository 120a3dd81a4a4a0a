"""The protocol's routes, also under OpenGDPR's names. Their docstrings are the schema's descriptions."""

import asyncio
import base64
from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import APIRouter, Request, Response

from delible.disk import timestamp
from delible.errors import InputError
from delible.evidence.register import REGISTER, Register, column_name
from delible.evidence.tickets import Ticket
from delible.service.access import Role, open_to
from delible.service.errors import refusal_for
from delible.service.opendsr import protocol
from delible.service.opendsr.processor import Processor

Body = dict[str, Any]


def routes(processor: Processor) -> APIRouter:
    router = APIRouter(lifespan=processor.running, tags=["OpenDSR"])
    desk, signer, call = processor.desk, processor.signer, processor.service.writer.call

    async def answer(http: Request, status: int, make: Callable[[str], Awaitable[Body]]) -> Response:
        """Signed, also if it is an error. The specification gives 400 for all that are the caller's."""
        host, more = signer.host(http.headers.get("host", "")), dict[str, str]()
        try:
            body = await make(host)
        except Exception as error:
            refusal = refusal_for(error)
            status, more = 400 if refusal.status < 500 else refusal.status, refusal.headers
            detail = {"domain": "delible", "reason": refusal.code, "message": str(refusal)}
            body = {"error": {"code": status, "message": str(refusal), "errors": [detail]}}
        content, headers = await asyncio.to_thread(signer.signed, body, host)
        return Response(content, status, headers | more)

    def accept(sent: protocol.Submission, host: str, loop: asyncio.AbstractEventLoop) -> Ticket:
        """The ticket is followed even if its caller has left."""
        ticket = desk.accept(sent, host)
        loop.call_soon_threadsafe(processor.follow, ticket.id)
        return ticket

    @router.get("/v1/discovery")
    @router.get("/v2/discovery")
    @open_to(Role.ANYONE)
    async def discovery(http: Request) -> Response:
        """The types of request and identity that this folder takes, and where its certificate is."""

        async def make(host: str) -> Body:
            links = await asyncio.to_thread(_link_types, processor)
            return protocol.discovery(links, host, _version(http))

        return await answer(http, 200, make)

    @router.get("/v2/certificate")
    @open_to(Role.ANYONE)
    async def certificate() -> Response:
        """The certificate that signs answers and callbacks, with its chain."""
        return Response(signer.pem, media_type="application/x-pem-file")

    @router.post("/v1/opengdpr_requests", status_code=201)
    @router.post("/v2/opengdpr_requests", status_code=201)
    @router.post("/v2/requests", status_code=201)
    async def submit(http: Request) -> Response:
        """Take a request. It is on disk when this answers, and is carried out after any hold."""

        async def make(host: str) -> Body:
            sent = protocol.submission_in(content := await http.body(), _version(http))
            if not all(map(processor.callbacks.allows, sent.status_callback_urls or ())):
                raise InputError("A callback's address is not under any prefix that is allowed here.", "bad_callback")
            ticket = await call(accept, sent, host, asyncio.get_running_loop())
            own = {"received_time": timestamp(ticket.received), "api_version": _version(http)}
            own["encoded_request"] = base64.b64encode(content).decode()
            return await asyncio.to_thread(signer.with_signature, protocol.about(ticket) | own)

        return await answer(http, 201, make)

    @router.get("/v1/opengdpr_requests/{id}")
    @router.get("/v2/opengdpr_requests/{id}")
    @router.get("/v2/requests/{id}")
    @open_to(Role.READ)
    async def request_status(http: Request, id: str) -> Response:
        """It is `in_progress` for as long as any member is pending."""

        async def make(_: str) -> Body:
            ticket = await asyncio.to_thread(desk.ticket, id)
            if ticket.status == "in_progress" and ticket.references:
                processor.follow(id)  # the member may have been finished since it was last looked at
            return protocol.status_of(ticket, ticket.status) | {"api_version": _version(http)}

        return await answer(http, 200, make)

    @router.delete("/v1/opengdpr_requests/{id}", status_code=202)
    @router.delete("/v2/opengdpr_requests/{id}", status_code=202)
    @router.delete("/v2/requests/{id}", status_code=202)
    async def cancel(http: Request, id: str) -> Response:
        """Cancel a request that is still `pending`."""

        async def make(_: str) -> Body:
            ticket = await call(desk.cancel, id)
            processor.follow(id)
            body = {"controller_id": protocol.CONTROLLER, "subject_request_id": ticket.id}
            body |= {"received_time": timestamp(ticket.ended), "api_version": _version(http)}
            return await asyncio.to_thread(signer.with_signature, body)

        return await answer(http, 202, make)

    @router.get("/v2/requests/{id}/results")
    async def results(http: Request, id: str) -> Response:
        """The person's rows in every member, as they are now."""
        return await answer(http, 200, lambda _: call(desk.results, id))

    return router


def _version(http: Request) -> str:
    return "1.0" if http.scope["path"].startswith("/v1/") else "2.0"


def _link_types(processor: Processor) -> list[str]:
    """Without the lock, so that a caller who has no token cannot fill the writer's queue."""
    head = Register(processor.service.folder.path / REGISTER).log.signed_head()
    return [one for one in protocol.LINK_TYPES if head and f"column/{column_name(one)}" in head.settings]
