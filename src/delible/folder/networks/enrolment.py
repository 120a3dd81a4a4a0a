"""A network's place under a register, for the length of one training.

Training takes too long to hold the register. So this notes how far the log had come, and the member that it records is
pending for any later request.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from delible.disk import timestamp
from delible.errors import InputError
from delible.evidence.absence import shapes_of
from delible.evidence.barred import Barred
from delible.evidence.entries import FORMS, IDS, Entry
from delible.evidence.guard import Guard, Linked
from delible.evidence.outputs import refuse_within_store
from delible.evidence.register import Register, find_register
from delible.evidence.watch import Watch
from delible.exact.ids import TEXT
from delible.exact.spellings import lookalikes_among
from delible.folder.handle import Handle
from delible.folder.members.network import NetworkMember, names_in, tracked_member
from delible.folder.members.tracked import columns_for, list_people, way_to
from delible.messages import counted, notify, quoted, setting
from delible.neural.commands.workbench import Workbench


class Enrolment:
    def __init__(self, root: Path, path: Path, bench: Workbench, more: Sequence[str] = ()) -> None:
        """It answers for the data's ids, and any `more`."""
        self.root, self._path, self._ids = root.parent, path, sorted({*bench.ids, *more})
        with Handle(self.root)._settled() as folder:
            register = folder.require_register()
            self.key, self.clear, self.name = register.log.key, register.log.last["entry"], way_to(register, path)
            self.old = next((one for one in folder.tracked if one.path and one.path.resolve() == path.resolve()), None)
            self.name = self.old.name if self.old else self.name
            if not self.old and self.name in register.part("member"):
                raise InputError(f"The register has another member named {quoted(self.name)}. Choose another name.")
            self.owed = [one for one in register.requests() if self.old and self.old.owes(one)]
            self._barred, self._columns = register.watches(), columns_for(register, self._ids)
            self._freed = Barred.of(
                name
                for one in register.history.sealed.values()
                for name in (one[IDS] if one["action"] == "readmit" else one.get("removed", ()))
                if one["action"] != "train"
            )
            self.held = self.old.people if self.old and "file" in self.old.record else None
        if self.old and (named := self.old.record.get("made", {}).get("ids", bench.id_source)) != bench.id_source:
            raise InputError(
                f"The people in {self.name} are named by {named}, and in this data by {bench.id_source}, so the erased "
                f"could not be kept out. Give the same {setting('id')}, or retire it first."
            )
        #: Whether the register knows who is in the weights that are there before the training.
        self.is_known = bool(self.held and self.old and self.old.is_as_made and not self.old.doubt)

    @classmethod
    def of(cls, path: Path, bench: Workbench) -> "Enrolment | None":
        if not (root := find_register(path)):
            return None
        refuse_within_store(path, "Write it elsewhere.")
        if bench.is_numbered:
            raise InputError(
                f"A request to {root.parent} could not reach a network whose ids are positions. Give {setting('id')}, "
                "or keep the network out of that folder."
            )
        return cls(root, path, bench)

    def asked_by(self, requests: list[Entry]) -> dict[str, bool]:
        """The ids that these requests name: True if as they are, and False if in another form."""
        pairs = list(map(names_in, requests))
        forms = [*(one for _, some in pairs for one in some), *(one for it in requests for one in it.get(FORMS, ()))]
        return self._among([Watch(self.key, Barred.of(one for some, _ in pairs for one in some), Barred.of(forms))])

    def _among(self, watches: list[Watch]) -> dict[str, bool]:
        ids = pa.array(self._ids, TEXT)
        found = Guard(watches).among(ids)
        for column in self._columns:
            found |= {
                id_: exactly or found.get(id_, False) for id_, exactly in Linked(column, watches).among(ids).items()
            }
        return found

    def unwanted(self, anew: bool = True) -> list[str]:
        """The barred, and those whom the member has yet to erase.

        A lookalike counts as the person, unless the data has both. Unless it is trained `anew`, one that outlasted the
        person's request stays.
        """
        barred, owed = self._among(self._barred), self.asked_by(self.owed)
        exact = [id_ for found in (barred, owed) for id_, exactly in found.items() if exactly]
        alike = {*owed, *(barred if anew else ())} - set(exact)
        if twins := {one for some in lookalikes_among(alike, exact).values() for one in some}:
            notify(f"Kept {counted(len(twins), 'id')} that the data has beside an erased one of nearly the same form.")
        return sorted({*exact, *alike} - twins)

    def returned(self) -> list[str]:
        """Those whom the register erased and then let come back."""
        return sorted(set(self._freed.among(self._ids, self.key)) - set(self.unwanted()))

    def listing(self, ids: list[str]) -> Watch:
        return list_people(self.key, ids, self._columns)

    @contextmanager
    def _held(self) -> Iterator[Register]:
        with Handle(self.root)._settled() as folder:
            yield folder.require_register()

    def record(
        self, record: dict[str, Any], ids: list[str], facts: dict[str, Any], people: Watch | None = None
    ) -> Entry:
        """It has the people with these `ids`. Weights need them as `people` too, where an ensemble lists its own."""
        with self._held() as register:
            record = {"path": way_to(register, self._path), "clear": self.clear, "time": timestamp()} | record
            record |= {"columns": self._columns, "shapes": sorted(shapes_of(pa.array(ids, TEXT)))}
            record |= {"people": people.barred.size, "file": register.save(people.packed)} if people else {}
            member = tracked_member(self.name, record, register)
            assert isinstance(member, NetworkMember)
            record = {"digest": member.digest} | record | member.marks()
            facts = {"member": self.name, "method": record["method"], "people": record.get("people", len(ids))} | facts
            return register.record("train", facts, {f"member/{self.name}": record})

    def how_made(self, bench: Workbench, seed: int = 0) -> dict[str, Any]:
        """A project that holds the folder may move with it."""
        here = Path.cwd()
        start = os.path.relpath(here, self.root.resolve()) if self.root.resolve().is_relative_to(here) else str(here)
        return {"from": start, "bench": bench.named, "ids": bench.id_source, "seed": seed}
