"""The routes of one store. Its name is looked up among the folder's stores, and a body is never taken for a path."""

import asyncio
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from delible.folder.views import View
from delible.messages import collecting
from delible.readers.files import File
from delible.readers.id_lists import tidy_ids
from delible.service import limits
from delible.service.access import Role, open_to
from delible.service.bodies import People, Rows, described, parsed
from delible.service.core import Service, with_notices
from delible.service.errors import as_json

_FEW = 8  # rows, which take less time to score than to hand to a thread
_NAMED = {"parameters": [{"name": "name", "in": "path", "required": True, "schema": {"type": "string"}}]}
_TABLES = {
    "requestBody": {
        "required": True,
        "content": {name: {} for name in ("application/json", "text/csv", "application/vnd.apache.parquet")},
    }
}


class UpdateOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")
    complete: bool = False
    dry_run: bool = False
    max_dropped: float | None = None
    max_shift: float | None = None


class PopularOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")
    n: int = Field(10, ge=1, le=limits.RECOMMENDED)


def add_routes(router: APIRouter, service: Service) -> None:
    folder, writer, prefix = service.folder, service.writer, "/api/models/{name:path}"

    async def view_of(name: str) -> View:
        return (
            folder.views.at_once(name)
            or await asyncio.to_thread(folder.views.from_files, name)
            or await writer.call(folder.view, name)
        )

    @router.post(f"{prefix}/predict", openapi_extra=described(Rows) | _NAMED)
    @open_to(Role.PREDICT)
    async def predict(http: Request) -> Response:
        """Score rows, in order. A barred person's prediction is null."""
        name = http.path_params["name"]  # as a parameter, it would be a twentieth of the time
        rows, view = (await parsed(http, Rows)).rows, await view_of(name)
        is_few = name in folder.views.in_use and len(rows) <= _FEW
        if is_few and view.served.predictor.ROW_BY_ROW and not view.served.predictor.schema.text:
            response = _predictions(view, rows)
        else:
            response = await asyncio.to_thread(_predictions, view, rows)
            folder.views.in_use.add(name)
        service.metrics.count("predictions", len(rows))
        return response

    async def recommended(name: str, *asked: Any) -> Response:
        response = await asyncio.to_thread(_recommendations, await view_of(name), *asked)
        folder.views.in_use.add(name)
        return response

    @router.get(f"{prefix}/recommendations")
    @open_to(Role.PREDICT)
    async def popular(name: str, options: Annotated[PopularOptions, Query()]) -> Response:
        """The popular items, for a visitor who is not known. Ids never go in an address, so name people with a POST."""
        return await recommended(name, None, options.n)

    @router.post(f"{prefix}/recommendations", openapi_extra=described(People))
    @open_to(Role.PREDICT)
    async def recommend(name: str, http: Request) -> Response:
        """Each person's best items, in order. Someone who is unknown or barred gets the popular ones."""
        body = await parsed(http, People)
        return await recommended(name, tidy_ids(body.ids), body.n, body.allow, body.exclude)

    @router.post(f"{prefix}/update", openapi_extra=_TABLES)
    @open_to(most_bytes=limits.TABLE_BYTES)
    async def update(name: str, http: Request, options: Annotated[UpdateOptions, Query()]) -> Response:
        """Give each person in the table exactly those rows. The barred are left out."""
        table = File("the body", Path("body"), await http.body())
        return as_json(with_notices(await writer.call(lambda: folder.member(name).update(table, **dict(options)))))

    @router.get(f"{prefix}/export")
    async def export(name: str, http: Request) -> Response:
        """The model without its records. The ETag is its fingerprint, so `If-None-Match` tells if a copy is current."""
        tag = f'"{(await view_of(name)).served.manifest.fingerprint}"'
        if tag in (one.strip().removeprefix("W/") for one in http.headers.get("if-none-match", "").split(",")):
            return Response(status_code=304, headers={"ETag": tag})
        exported = await writer.call(lambda: folder.member(name).export())
        return await asyncio.to_thread(as_json, exported, 200, {"ETag": f'"{exported["fingerprint"]}"'})


def _predictions(view: View, rows: list[dict[str, Any]]) -> Response:
    with collecting() as notices:
        return as_json({"predictions": view.predict(rows), "notices": notices})


def _recommendations(view: View, *asked: Any) -> Response:
    with collecting() as notices:
        return as_json({"recommendations": view.recommend(*asked), "notices": notices})
