"""Every fault as a status, a `code` and a sentence. The server's own log gets no text that could hold an id."""

import json
import logging
import traceback
from typing import Any

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from pydantic_core import to_json
from starlette.exceptions import HTTPException

from delible.errors import DelibleError, InputError
from delible.messages import spelled

log = logging.getLogger("uvicorn.error")
_STATUSES = {"unknown_request": 404, "unknown_model": 404, "reference_taken": 409}
_AGAIN = "A change may be under way. Sending the request again is safe."


class Refusal(DelibleError):
    """A fault as HTTP has it."""

    def __init__(self, status: int, code: str, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message, code)
        self.status, self.headers = status, headers or {}

    def response(self) -> Response:
        return as_json({"error": spelled(self.marked, _as_field), "code": self.code}, self.status, self.headers)


def as_json(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(to_json(content, inf_nan_mode="null"), status, headers, "application/json")


def _as_field(name: str, value: Any) -> str:
    return json.dumps(name) + ("" if value is None else f": {json.dumps(value)}")


def refusal_for(error: BaseException) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, DelibleError):
        status = _STATUSES.get(error.code, 422 if isinstance(error, InputError) else 503)
        return Refusal(status, error.code, error.marked)
    if isinstance(error, RequestValidationError):
        faults = (
            "There is an unknown parameter" if one["type"] == "extra_forbidden" else f"{one['loc'][-1]}: {one['msg']}"
            for one in error.errors()
        )
        return Refusal(422, "bad_input", f"{next(faults)}.")
    if isinstance(error, HTTPException):
        code = {404: "no_route", 405: "no_method"}.get(error.status_code, "bad_input")
        return Refusal(error.status_code, code, f"{error.detail}.", dict(error.headers or {}))
    log.error("%s at\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__, -12)))
    if isinstance(error, OSError | MemoryError):
        return Refusal(503, "system", f"{getattr(error, 'strerror', None) or type(error).__name__}. {_AGAIN}")
    return Refusal(500, "internal", f"This is a fault of delible's, and the server's log says where. {_AGAIN}")
