"""What a controller sends, and what it is told of a request. No fault echoes what was sent."""

import json
import re
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from delible.disk import distinct_keys, timestamp
from delible.errors import InputError
from delible.evidence.tickets import UUID, Ticket

CUSTOMER_ID = "controller_customer_id"
#: The specification's other types of identity. Each is served if a link has its name.
LINK_TYPES = (
    *("email", "android_advertising_id", "android_id", "fire_advertising_id", "ios_advertising_id", "ios_vendor_id"),
    *("microsoft_advertising_id", "microsoft_publisher_id", "roku_publisher_id", "roku_advertising_id"),
)
RequestType = Literal["erasure", "access", "portability"]
CONTROLLER = "default"  # a folder has one
_WORKING = 3600  # seconds after its hold by which a request is expected to be done


def _checked_time(text: str) -> str:
    if re.fullmatch(r"\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d:\d\d(\.\d+)?([Zz]|[-+]\d\d:\d\d)", text):
        return text
    raise ValueError("Give a time as in RFC 3339, such as 2026-03-02T15:00:00Z")


class Identity(BaseModel):
    identity_type: str = Field(min_length=1, max_length=200)
    identity_value: str = Field(min_length=1, max_length=1000)
    identity_format: Literal["raw", "sha256", "sha1", "md5"]


class Submission(BaseModel):
    """Other keys are ignored, since one request goes to many processors."""

    subject_request_id: str = Field(pattern=f"^{UUID}$")
    subject_request_type: RequestType
    submitted_time: Annotated[str, AfterValidator(_checked_time)]
    subject_identities: list[Identity] = Field(min_length=1, max_length=100)
    regulation: str | None = None
    status_callback_urls: Annotated[list[Annotated[str, Field(max_length=2000)]], Field(max_length=10)] | None = None


def submission_in(body: bytes, version: str) -> Submission:
    try:
        submission = Submission.model_validate(json.loads(body, object_pairs_hook=distinct_keys), strict=True)
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        place = ".".join(map(str, fault["loc"])) or "The body"
        raise InputError(f"{place}: {fault['msg'].removeprefix('Value error, ')}.") from None
    except (ValueError, RecursionError):
        raise InputError("The body is not JSON, or it repeats a key.", "bad_json") from None
    if not submission.regulation and version != "1.0":
        raise InputError("regulation: Field required.")
    return submission


def discovery(links: list[str], host: str, version: str) -> dict[str, Any]:
    pairs = [(CUSTOMER_ID, "raw"), *((type_, format_) for type_ in links for format_ in ("raw", "sha256"))]
    return {
        "api_version": version,
        "supported_identities": [{"identity_type": type_, "identity_format": format_} for type_, format_ in pairs],
        "supported_subject_request_types": get_args(RequestType),
        "processor_certificate": f"https://{host}/v2/certificate",
    }


def about(ticket: Ticket) -> dict[str, Any]:
    return {
        "controller_id": CONTROLLER,
        "subject_request_id": ticket.id,
        "expected_completion_time": timestamp(ticket.due + _WORKING),
    }


def status_of(ticket: Ticket, status: str) -> dict[str, Any]:
    """A callback may tell of an earlier `status` than the ticket's."""
    body = about(ticket) | {"request_status": status}
    if status == "completed":
        body["results_count"] = ticket.count
        if ticket.type != "erasure":
            body["results_url"] = f"https://{ticket.host}/v2/requests/{ticket.id}/results"
    return body
