"""The JSON that callers send. An unknown or repeated key is refused: a mistyped `dry_run` must not erase anyone."""

import json
from typing import Annotated, Any, Literal, TypeVar

from fastapi import Request
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from delible.disk import distinct_keys
from delible.errors import InputError
from delible.evidence import receipts
from delible.messages import listed
from delible.service import limits
from delible.service.errors import Refusal


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


def checked_reference(text: str) -> str:
    """Each must fit in the address of its request, and lead to no other."""
    is_plain = 0 < len(text) <= limits.REFERENCE and text.isprintable() and text == text.strip()
    if not is_plain or text.endswith("/receipt") or not {".", ".."}.isdisjoint(text.split("/")):
        raise InputError(
            f"A reference is 1 to {limits.REFERENCE} printable characters with no space at either end. "
            "It cannot end in /receipt, or have . or .. between slashes."
        )
    return text


Id = Annotated[str | int, Field(description="Text is safest: many programs round a long number.")]


class SubjectRequest(Body):
    ids: list[Id] = Field(min_length=1, max_length=limits.IDS)
    request: Annotated[str, AfterValidator(checked_reference)] | None = Field(
        None, description="Your reference, which an erasure needs. Keep personal data out of it."
    )
    type: Literal["erasure", "access"] = "erasure"
    by: str | None = Field(None, min_length=1, max_length=200, description="The ids are values of this linked column.")
    dry_run: bool = Field(False, description="Give the counts, and change nothing.")
    ignore_missing: bool = Field(False, description="Bar ids that match nobody, in place of refusing the request.")


class SavedReceipt(BaseModel):
    model_config = ConfigDict(extra="allow", strict=True)
    delible: Literal["receipt"]
    format: int = Field(ge=1, le=receipts.FORMAT)


class Checks(Body):
    absent: list[Id] = Field([], max_length=limits.IDS, description="Check that no member holds these ids.")
    receipts: list[SavedReceipt] = Field([], description="Check these against the log.")


class Rows(Body):
    rows: list[Annotated[dict[str, str | bool | int | float | None], Field(min_length=1)]] = Field(
        min_length=1, max_length=limits.ROWS
    )


class People(Body):
    ids: list[Id] = Field(min_length=1, max_length=limits.PEOPLE)
    n: int = Field(10, ge=1, le=limits.RECOMMENDED)
    allow: list[str | int] | None = Field(None, description="The only items to choose from.")
    exclude: list[str | int] | None = Field(None, description="Items to leave out.")


Parsed = TypeVar("Parsed", bound=Body)


async def parsed(request: Request, kind: type[Parsed]) -> Parsed:
    """No fault echoes what was sent."""
    if request.scope["query_string"]:
        raise InputError("This route takes everything in its body, and nothing in its address.")
    try:
        given = json.loads(await request.body() or b"{}", object_pairs_hook=distinct_keys)
    except (ValueError, RecursionError):
        raise Refusal(400, "bad_json", "The body is not JSON, or it repeats a key.") from None
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
    if not fault["loc"] or fault["loc"][0] not in kind.model_fields:
        raise InputError(f"The body must be an object with no other keys than {listed(kind.model_fields, 10)}.")
    place = f"{fault['loc'][0]}" + "".join(f"[{one}]" for one in fault["loc"][1:2] if type(one) is int)
    message = fault["msg"].removeprefix("Value error, ").rstrip(".")
    raise InputError(f"{place}: {message}.", "too_many" if fault["type"] == "too_long" else None)


def described(kind: type[Body]) -> dict[str, Any]:
    """For a route's `openapi_extra`."""
    schema = kind.model_json_schema()
    if inner := schema.pop("$defs", None):
        schema["properties"]["receipts"]["items"] = inner["SavedReceipt"]
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}
