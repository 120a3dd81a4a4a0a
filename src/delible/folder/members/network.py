"""A network that delible trained: weights, or a SISA ensemble. It is pending until `finish` trains it again.

Nothing here loads torch or runs a recipe. Besides what a tracked model's record has, a network's has:

    made        its recipe and data as they were named, the folder that those names start from, and its seed
    digest      what its files say of themselves, which is quick to read, unlike their `hash`
    method      what made the weights
    unlearned   the pseudonyms of those whom only an approximate method has erased from them, in all their forms
    forgotten   how many people that is
    audit       the verdict on them all
    plan        how `finish` is to unlearn, if it is not to retrain
"""

import hashlib
import json
import re
import shutil
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from delible.errors import DamagedStoreError, InputError, StoreError
from delible.evidence.barred import Barred
from delible.evidence.checks import Inspected, Witness, check_log
from delible.evidence.entries import IDS, Entry, entry_numbers
from delible.evidence.log import Log
from delible.evidence.outcome import Outcome, check
from delible.evidence.register import Register
from delible.evidence.strays import check_strays, strays_in
from delible.evidence.watch import Watch
from delible.folder.members.protocol import NOT_COVERED, Found
from delible.folder.members.tracked import TrackedMember, columns_for, hash_of, list_people
from delible.folder.weights import record_in
from delible.messages import counted, listed

MANIFEST = "sisa.json"
LIMITS = (
    "The dataset, backups and copies of a network, and its earlier predictions and receipts.",
    "Whatever a recipe itself took from the records: pretrained weights, a vocabulary, class weights or scales.",
    *NOT_COVERED,
)
RETRAINED = "The network was trained from its recipe's start, on records that did not include the erased."
_INHERITED = "People whom the data lacked, in weights from elsewhere that an approximate method started from."
_NO_AUDIT = "It has not been audited."


def approximately(method: str, verdict: str | None) -> str:
    audit = f"The audit's verdict is {verdict}." if verdict else _NO_AUDIT
    return f"The erasure by {method} is approximate, so the network may still hold those who asked. {audit}"


def names_in(request: Entry) -> tuple[list[str], list[str]]:
    """The pseudonyms of its people, and of their linked values."""
    return [*request[IDS], *request.get("removed", ())], [one for some in request["values"].values() for one in some]


class NetworkMember(TrackedMember):
    path: Path

    def __init__(self, name: str, record: dict[str, Any], register: Register) -> None:
        super().__init__(name, record, register)
        self.next = "Run `delible finish` on the folder."
        self.unlearned = Barred.of(record.get("unlearned", ()))

    def marks(self) -> dict[str, Any]:
        """What its record should say of its files, as they now are."""
        return {"hash": hash_of(self.path)}

    @cached_property
    def digest(self) -> str | None:
        return record_in(self.path).get("digest")

    @property
    def is_as_made(self) -> bool:
        return self.path.exists() and self.marks().items() <= self.record.items()

    @property
    def doubt(self) -> str | None:
        """Other weights in its place, as from a backup, may hold anyone."""
        replaced = self.path.exists() and self.digest != self.record["digest"]
        return super().doubt or (self.record["time"] if replaced else None)

    @property
    def may_have_lookalikes(self) -> bool:
        return not self.record.get("columns")

    def locate(self, ids: list[str]) -> Found:
        """A lookalike that is left after a request is somebody else."""
        done = set(self._register.log.barred.among(ids, self.people.key))
        held = self.people.barred.among(sorted(done), self.people.key)
        return Found(super().locate([id_ for id_ in ids if id_ not in done]).rows | dict.fromkeys(held, 0), {})

    def owes(self, request: Entry) -> bool:
        """A request may also have come while it was being trained."""
        with suppress(StoreError):
            names, values = names_in(request)
            if request["entry"] > self.clear and not super().owes(request):
                return bool(self.people.barred.holds(names).any() or self.people.forms.holds(values).any())
        return super().owes(request)

    def has_only_unlearned(self, names: list[str], values: list[str]) -> bool:
        return bool(self.unlearned.holds([*names, *values]).any())

    @property
    def paths(self) -> list[Path]:
        return [self.path, Path(f"{self.path}.json")]

    def delete(self) -> None:
        if self.is_as_made:
            for path in self.paths:
                shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)

    def status(self) -> dict[str, Any]:
        guarantee = "approximate" if self.unlearned.size else "exact"
        return super().status() | {"guarantee": guarantee, "fingerprint": self.record.get("digest")}

    def verify(self, absent: list[str]) -> Inspected:
        checks = super().verify(absent).checks
        if self.unlearned.size:
            checks.append(check("approximate", True, self.claims()["statement"]))
        if unsure := self.unlearned.among(absent, self._register.log.key):
            checks = [one for one in checks if one["check"] != "absent" or not one["ok"]]
            detail = f"delible cannot tell about {listed(unsure)}, whom only an approximate method has erased."
            checks.append(check("absent", False, detail))
        return Inspected(checks, self.status())

    def _as_tracked(self) -> Outcome:
        if self.holds_barred():
            return False, f"It was trained on people who are barred. {self.next}"
        if not self.path.exists():
            return False, "It is not in the folder. Bring it back or, if it was deleted, retire it."
        if not self.is_as_made:
            return False, f"Its files have changed since delible made them. {self.next}"
        people = counted(self.people.barred.size, "person", "people")
        return True, f"Its files are as delible made them, and none of the {people} whom it keeps is barred."

    def claims(self) -> dict[str, Any]:
        unsure = self.unlearned.size and approximately(self.record["method"], self.record.get("audit"))
        limits = [*LIMITS, *[_INHERITED] * bool(unsure)]
        return self.status() | {"statement": unsure or RETRAINED, "not_covered": limits}


class SavedEnsemble(NetworkMember):
    """Its own manifest says who is in it, so it is a member even before a command has recorded its recipe."""

    def __init__(self, name: str, record: dict[str, Any], register: Register) -> None:
        super().__init__(name, record, register)
        if "made" not in record:
            self.next = "Run `delible neural sisa forget` or `add` on it, so that the register learns its recipe."

    @cached_property
    def ids(self) -> list[str]:
        try:
            return sorted({key[0] for key in json.loads((self.path / MANIFEST).read_bytes())["records"]})
        except (OSError, LookupError, TypeError, ValueError):
            raise DamagedStoreError(f"Its {MANIFEST} cannot be read. Restore the ensemble, or retire it.") from None

    @cached_property
    def people(self) -> Watch:
        return list_people(self._register.log.key, self.ids, columns_for(self._register, self.ids))

    def marks(self) -> dict[str, Any]:
        files = sorted([*self.path.glob("*.safetensors"), *self.path.glob(MANIFEST)])
        return {"hash": hashlib.sha256("".join(map(hash_of, files)).encode()).hexdigest(), "entries": self._entries}

    @cached_property
    def _entries(self) -> int:
        return len(entry_numbers(self.path / "log"))

    @property
    def clear(self) -> int:
        """One from a backup may have anyone back, also those who are not barred."""
        return 0 if self._entries < self.record.get("entries", 0) else self.record["clear"]

    def _strays(self) -> list[str]:
        own = re.findall(r"\w+\.safetensors|adapter_config\.json", (self.path / MANIFEST).read_text("utf-8"))
        return strays_in(self.path, [MANIFEST, "sisa.lock", *own])

    def delete(self) -> None:
        if self.is_as_made and (strays := self._strays()):
            raise InputError(f"{self.path} holds files that are not the ensemble's: {listed(strays)}. Move them first.")
        super().delete()

    @cached_property
    def digest(self) -> str | None:
        return hash_of(self.path / MANIFEST) if (self.path / MANIFEST).is_file() else None

    @property
    def doubt(self) -> str | None:
        return super().doubt if "made" in self.record else None

    def status(self) -> dict[str, Any]:
        facts = super().status() | {"algorithm": "sisa", "fingerprint": self.record.get("fingerprint")}
        with suppress(StoreError):
            facts["subjects"] = len(self.ids)
        return facts | ({} if "made" in self.record else {"guarantee": "unknown"})

    def verify(self, absent: list[str]) -> Inspected:
        """Its log vouches for its own receipts."""
        inspected, log = super().verify(absent), Log(self.path / "log")
        if not inspected.checks[0]["ok"]:
            return inspected
        inspected.checks.append(check("files", *check_strays(self._strays())))
        try:
            inspected.checks.append(check("log", *check_log(log, history := log.history(), self.record["fingerprint"])))
        except StoreError as error:
            return inspected._replace(checks=[*inspected.checks, check("log", False, error.fault or str(error))])
        return inspected._replace(
            history=history, witness=Witness(log.key, history, self.record["fingerprint"], log.barred)
        )

    def _as_tracked(self) -> Outcome:
        if "made" not in self.record:
            return False, f"It has not joined the register. {self.next}"
        return super()._as_tracked()


def tracked_member(name: str, record: dict[str, Any], register: Register) -> TrackedMember:
    """Any member but a store."""
    return {"network": NetworkMember, "ensemble": SavedEnsemble}.get(record["kind"], TrackedMember)(
        name, record, register
    )
