"""A model that delible cannot change: one that was trained elsewhere, or an export. The register knows who is in it."""

import hashlib
import os
from collections.abc import Iterable
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any

import pyarrow as pa

from delible.errors import DamagedStoreError, InputError, StoreError
from delible.evidence.barred import Barred
from delible.evidence.checks import Inspected
from delible.evidence.entries import Entry
from delible.evidence.key import Key
from delible.evidence.links import Links
from delible.evidence.outcome import Outcome, check
from delible.evidence.register import Register
from delible.evidence.watch import Watch, hash_values
from delible.exact.fingerprint import canonical_json
from delible.exact.ids import TEXT
from delible.exact.spellings import other_forms
from delible.folder.members.protocol import Found, Member
from delible.messages import counted, listed

_STATEMENTS = {
    "tracked": "A tracked model was trained elsewhere. delible knows only the list of people that its owner declared.",
    "export": "An export is its store's model at the time, and is replaced by exporting again.",
}


def hash_of(path: Path) -> str:
    """Of a file, or of the names and contents of a folder's."""
    if path.is_dir():
        files = {one.relative_to(path).as_posix(): hash_of(one) for one in path.rglob("*") if one.is_file()}
        return hashlib.sha256(canonical_json(files)).hexdigest()
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def list_people(key: Key, ids: list[str], columns: Iterable[str]) -> Watch:
    """Their pseudonyms. As values of these linked columns too, by which a request may come."""
    forms = [*key.pseudonyms(other_forms(ids)), *(one for name in columns for one in hash_values(key, name, ids))]
    return Watch(key, Barred.of(key.pseudonyms(ids)), Barred.of(forms))


def columns_for(register: Register, ids: list[str]) -> list[str]:
    """The linked columns that these may be values of. A list in which no id has a link may be of emails or phones."""
    are_ids = not any("@" in id_ for id_ in ids) and (not register.columns or bool(Links(register).of_ids(ids[:1000])))
    return [] if are_ids else sorted({"email", *register.columns})


def way_to(register: Register, path: Path) -> str:
    return Path(os.path.relpath(path.resolve(), register.root.parent.resolve())).as_posix()


class TrackedMember(Member):
    """Its record has its people's `file`, the model's `path` and `hash`, and the last entry that it is `clear` of."""

    def __init__(self, name: str, record: dict[str, Any], register: Register) -> None:
        self.name, self.record, self.kind, self._register = name, record, record["kind"], register
        self.path = register.root.parent / record["path"] if record.get("path") else None
        self.next = (
            "Export it again, or delete it."
            if self.kind == "export"
            else "Train it on filtered data, and track it again."
        )

    @cached_property
    def people(self) -> Watch:
        if "file" not in self.record:
            raise DamagedStoreError("Its list of people was lost with the register. Track it again.")
        return Watch.unpacked(self._register.log.key, self._register.load(self.record), self.record["people"])

    def locate(self, ids: list[str]) -> Found:
        """It cannot show a lookalike, so one counts as the person."""
        return Found(dict.fromkeys(self.people.among(pa.array(ids, TEXT)), 0), {})

    def with_values(self, values: list[str]) -> list[str]:
        return list(compress(values, self.people.forms.holds(values)))

    @property
    def clear(self) -> int:
        return self.record["clear"]

    def owes(self, request: Entry) -> bool:
        return request["entry"] > self.record["clear"] and self.name in request["waiting"]

    @property
    def doubt(self) -> str | None:
        """Since when it is pending for every request, because it is not known who is in it."""
        return self.record.get("doubt")

    @property
    def may_have_lookalikes(self) -> bool:
        """Of the barred. An export may by right, as its store does."""
        return self.kind == "export"

    def holds_barred(self) -> bool:
        """In any form, or by a value."""
        if self.may_have_lookalikes:
            return bool(self.people.barred.holds(self._register.log.barred.pseudonyms()).any())
        barred = self._register.log.barred.joined(self._register.log.forms).pseudonyms()
        return bool((self.people.barred.holds(barred) | self.people.forms.holds(barred)).any())

    @property
    def paths(self) -> list[Path]:
        """All that is its own."""
        return [self.path] if self.path else []

    @property
    def is_as_made(self) -> bool:
        return bool(self.path and self.path.exists() and hash_of(self.path) == self.record["hash"])

    def delete(self) -> None:
        """As it is retired. A file that is no longer the tracked one is left."""
        if self.path and self.is_as_made:
            if self.kind != "export":
                raise InputError(
                    f"delible does not delete a model that it did not make. Delete {self.path}, and then retire it."
                )
            self.path.unlink()

    def status(self) -> dict[str, Any]:
        facts = {"algorithm": self.kind, "guarantee": "exact" if self.kind == "export" else "declared"}
        return facts | {"subjects": self.record.get("people"), "fingerprint": self.record.get("hash")}

    def verify(self, absent: list[str]) -> Inspected:
        try:
            checks = [check("tracked", *self._as_tracked())]
            if absent:
                columns, key = self._register.columns, self._register.log.key
                values = {
                    one: id_
                    for name in columns
                    for one, id_ in zip(hash_values(key, name, absent), absent, strict=True)
                }
                held = sorted({*self.locate(absent).rows, *(values[one] for one in self.with_values(list(values)))})
                checks.append(check("absent", not held, f"Its list has {listed(held) or 'none of the ids'}."))
        except StoreError as error:
            checks = [check("tracked", False, str(error))]
        return Inspected(checks, self.status())

    def _as_tracked(self) -> Outcome:
        if self.holds_barred():
            return False, f"Its list has people who are barred. {self.next}"
        if self.path and self.path.exists() and not self.is_as_made:
            return False, f"{self.record['path']} has changed since it was tracked, so it is not known who is in it."
        file = "Its file is unchanged." if self.path and self.path.exists() else "Its file was not seen."
        return True, f"Nobody in its list of {counted(self.record['people'], 'person', 'people')} is barred. {file}"

    def claims(self) -> dict[str, Any]:
        limits = ["Whether a tracked model's list is true, and copies of that model."] * (self.kind == "tracked")
        return self.status() | {"statement": _STATEMENTS[self.kind], "not_covered": limits}
