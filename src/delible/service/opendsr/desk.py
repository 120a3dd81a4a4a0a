"""Each step in a ticket's life. All run on the writer's thread, and each is on disk before it returns."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa

from delible.errors import InputError
from delible.evidence.key import Key
from delible.evidence.register import REGISTER
from delible.evidence.tickets import Ticket, Tickets, decrypted, encrypted
from delible.exact.ids import TEXT
from delible.folder.folder import Folder
from delible.folder.served import ServedFolder
from delible.folder.verbs.rows import rows_of_people
from delible.service.opendsr.people import Named, named_by, outlooks, refuse_strange
from delible.service.opendsr.protocol import Submission

KEPT = 7 * 86_400  # seconds after a request's end for which its results are served, and its callbacks are tried
_TAKEN = "This subject_request_id belongs to another request."


class Desk:
    def __init__(self, folder: ServedFolder, hold: float) -> None:
        """`hold` is in seconds."""
        self._folder, self._hold, self.tickets = folder, hold, Tickets(folder.path / REGISTER)

    def ticket(self, id_: str) -> Ticket:
        """For any thread."""
        if ticket := self.tickets.read(id_):
            return ticket
        raise InputError("There is no request with this subject_request_id.", "unknown_request")

    @contextmanager
    def _held(self, id_: str) -> Iterator[tuple[Folder, Ticket]]:
        with self._folder._folder() as folder:
            yield folder, self.ticket(id_)

    def accept(self, sent: Submission, host: str) -> Ticket:
        """The same request again gets the same ticket."""
        id_, urls = sent.subject_request_id, list(dict.fromkeys(sent.status_callback_urls or ()))
        is_logged = self._logged(id_) is not None
        with self._folder._folder() as folder:
            identities = sorted(tuple(one.model_dump().values()) for one in sent.subject_identities)
            digest = (key := _key(folder)).sign("ticket", [id_, sent.subject_request_type, identities])
            if (earlier := self.tickets.read(id_)) and earlier.digest == digest:
                return earlier
            if earlier or is_logged:
                raise InputError(_TAKEN, "reference_taken")
            refuse_strange(folder, named := named_by(folder, sent.subject_identities))
            now, secret = time.time(), (encrypted(key, id_, named), encrypted(key, id_, urls))
            ticket = Ticket(
                id_, sent.subject_request_type, digest, host, now, now + self._hold, *secret, [0] * len(urls)
            )
            self.tickets.write(ticket)
            return ticket

    def _logged(self, reference: str) -> dict[str, Any] | None:
        with suppress(InputError):
            return self._folder.request(reference)
        return None

    def cancel(self, id_: str) -> Ticket:
        with self._held(id_) as (_, ticket):
            if ticket.status == "pending":
                ticket.people = None
                self._end(ticket, "cancelled")
            if ticket.status != "cancelled":
                raise InputError(f"Only a pending request can be cancelled, and this is {ticket.status}.", "too_late")
            return ticket

    def begin(self, id_: str) -> Named:
        """Whom to erase now, if anyone. The folder may have changed since the request was accepted."""
        with self._held(id_) as (folder, ticket):
            if ticket.ended or not ticket.people:
                return {}
            outlooks(folder, named := _named(folder, ticket))
            if ticket.status == "pending":
                ticket.statuses.append("in_progress")
                self.tickets.write(ticket)
            if ticket.type == "erasure":
                return named
            ticket.count = sum(len(one["rows"] or ()) for one in _rows(folder, named)["members"])
            self._end(ticket, "completed")
            return {}

    def conclude(self, id_: str, references: list[str]) -> None:
        """The register has these requests now, so it can finish them without the ticket's people."""
        if references:
            with self._held(id_) as (folder, ticket):
                if ticket.people:
                    outlooks(folder, _named(folder, ticket))  # an update may have brought a lookalike meanwhile
                    ticket.people, ticket.references, ticket.fault = None, references, None
                    self.tickets.write(ticket)
        requests = [self._folder.request(one) for one in self.ticket(id_).references]
        if requests and all(one["complete"] for one in requests):
            with self._held(id_) as (_, ticket):
                if not ticket.ended:
                    ticket.count = sum(one["rows_removed"] for one in requests)
                    self._end(ticket, "completed")

    def _end(self, ticket: Ticket, status: str) -> None:
        ticket.statuses.append(status)
        ticket.ended, ticket.fault = time.time(), None
        self.tickets.write(ticket)

    def note_fault(self, id_: str, fault: str) -> None:
        with self._held(id_) as (_, ticket):
            if not ticket.ended and ticket.fault != fault:
                ticket.fault = fault
                self.tickets.write(ticket)

    def urls(self, id_: str) -> list[str]:
        with self._held(id_) as (folder, ticket):
            return decrypted(_key(folder), id_, ticket.callbacks) if ticket.callbacks else []

    def note_told(self, id_: str, told: list[int]) -> None:
        with self._held(id_) as (_, ticket):
            ticket.told = told
            self.tickets.write(ticket)

    def drop_erased(self, id_: str) -> None:
        """A ticket that is kept for its results must not go on naming someone who has been erased since."""
        with self._held(id_) as (folder, ticket):
            if ticket.ended and ticket.people:
                named, kept = _named(folder, ticket), Named()
                for column, values in named.items():
                    barred = folder.require_register().guard(column or None).among(pa.array(values, TEXT))
                    kept |= {column: rest} if (rest := [one for one in values if one not in barred]) else {}
                if kept != named:
                    ticket.people = encrypted(_key(folder), id_, kept)
                    self.tickets.write(ticket)

    def close(self, id_: str) -> None:
        with self._held(id_) as (_, ticket):
            ticket.people = ticket.callbacks = None
            self.tickets.close(ticket)

    def results(self, id_: str) -> dict[str, Any]:
        """Made at each download, so that no copy of the rows lies where an erasure would miss it."""
        with self._held(id_) as (folder, ticket):
            if ticket.type == "erasure" or ticket.status != "completed" or not ticket.people:
                raise InputError("Only an access or portability request has results, for 7 days.", "no_results")
            return _rows(folder, _named(folder, ticket))


def _key(folder: Folder) -> Key:
    return folder.require_register().log.key


def _named(folder: Folder, ticket: Ticket) -> Named:
    return decrypted(_key(folder), ticket.id, ticket.people)


def _rows(folder: Folder, named: Named) -> dict[str, Any]:
    """As `rows` of a folder, for all of the identities at once. Those that match nobody add nothing."""
    found = outlooks(folder, named)
    ids = sorted({id_ for one in found.values() for id_ in one.erased.intersection(one.people.ids)})
    answer = rows_of_people(folder, ids, None)
    members = {one["name"]: one for one in answer["members"]}
    for column, outlook in found.items():  # a store whose ids are emails may hold one that no link names
        if lone := [text for value, text in outlook.people.unlinked.items() if value in outlook.erased]:
            for one in rows_of_people(folder, lone, column)["members"]:
                if (own := members.setdefault(one["name"], one)) is not one and one["rows"]:
                    own["rows"] += one["rows"]
    return answer | {"members": list(members.values())}
