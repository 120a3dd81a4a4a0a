"""Putting the service together."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any, NoReturn

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from starlette.exceptions import HTTPException

import delible
from delible.service import api, models, page
from delible.service.access import Role, open_to
from delible.service.core import Service
from delible.service.errors import Refusal, as_json, refusal_for
from delible.service.gate import Gate, doors_of

_FAULT = {
    "description": "A refusal or a fault. `code` stays the same when the wording of `error` changes.",
    "content": {
        "application/json": {
            "schema": {"type": "object", "properties": {"error": {"type": "string"}, "code": {"type": "string"}}}
        }
    },
}


def create_app(service: Service, routers: Sequence[APIRouter] = ()) -> FastAPI:
    """Further `routers` pass the same gate. The `lifespan` of each starts after the writer, and ends before it."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        service.writer.start()
        try:
            yield
        finally:
            await asyncio.to_thread(service.writer.stop)

    app = FastAPI(
        title="delible",
        version=delible.__version__,
        lifespan=lifespan,
        openapi_url=None,
        redirect_slashes=False,
        responses={"default": _FAULT},
        exception_handlers={HTTPException: _to_the_gate, RequestValidationError: _to_the_gate},
        telemetry={"tracing": False, "metrics": False, "logs": False},  # it would record inputs and errors' texts
    )
    models.add_routes(app.router, service)  # first, and in no router of their own, which would slow each prediction
    for router in (api.routes(service), page.routes(service), _own(service, app), *routers):
        app.include_router(router)
    app.add_middleware(Gate, app.routes, service.access, service.metrics, page.refused)
    return app


async def _to_the_gate(_: Request, error: Exception) -> NoReturn:
    raise refusal_for(error)


def _own(service: Service, app: FastAPI) -> APIRouter:
    router = APIRouter()

    @router.get("/health")
    @open_to(Role.ANYONE)
    async def health() -> Response:
        """Whether the service is alive. It says nothing of the folder."""
        if not service.writer.is_alive:
            raise Refusal(503, "stopped", "The writer has stopped. Start the service again.")
        return as_json({"ok": True})

    @router.get("/metrics", response_class=PlainTextResponse)
    @open_to(Role.READ)
    async def metrics() -> Response:
        """Counters since the service started, for Prometheus."""
        return Response(
            service.metrics.text(service.writer.waiting + service.writer.in_hand),
            media_type="text/plain; version=0.0.4",
        )

    @router.get("/openapi.json")
    @open_to(Role.READ)
    def schema() -> Response:
        """This schema."""
        return as_json(_with_tokens(app))

    return router


def _with_tokens(app: FastAPI) -> dict[str, Any]:
    schema: dict[str, Any] = app.openapi() | {"security": [{"token": []}]}
    schema.setdefault("components", {})["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    for door in (one for one in doors_of(app.routes) if Role.ANYONE in one.rule.roles):
        for method in door.methods:
            schema["paths"].get(door.path, {}).get(method.lower(), {})["security"] = []
    return schema
