"""A folder's register: one key, one log of requests, one list of the barred, and the members.

Its *state* is a flat dict, which the log's head carries and of which each entry lists the `changes`:

    id             tells this register from any other
    changed        the last entry that stores must follow
    since          the last repair, which took in whatever its stores knew
    member/NAME    a store, a tracked model or an export
    key/NAME       the key of a store that came with its own, wrapped; and the people barred under it
    column/NAME    a linked column
    links/NAME     a bucket of links
    retired/N      the erasures of a retired store, for its receipts

A record's `file` is named by its content. It is written before the entry that names it, and deleted once none does.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from delible.disk import make_private_folder, replacing, sync_folder
from delible.errors import DamagedStoreError
from delible.evidence.entries import FORMS, IDS, MARK, Entry, entry_numbers, entry_path, read_entry
from delible.evidence.guard import Guard, Linked
from delible.evidence.history import History
from delible.evidence.key import Key
from delible.evidence.lock import held
from delible.evidence.log import HEAD, POINTER, Log
from delible.evidence.outputs import has_log
from delible.evidence.strays import strays_in
from delible.evidence.tickets import OWN_FILES
from delible.evidence.transaction import Transaction
from delible.evidence.watch import Watch
from delible.readers.chunk import fold

REGISTER = "delible-register"
REQUESTS = ("forget", "remove")
#: Where a store stands: it has followed every entry; it has some to follow; it was never here; it knows of lost ones.
Standing = Literal["current", "behind", "stranger", "ahead"]
_UNFINISHED, _OURS = "unfinished", re.compile(r"[0-9a-f]{32}|\.[0-9a-f]{16}\.draft")


def is_register(root: Path) -> bool:
    """Whole or damaged. One whose first entry was never written is none."""
    return os.path.isdir(root / "log") and (has_log(root) or bool(entry_numbers(root / "log")))


def find_register(path: Path) -> Path | None:
    """That of this folder, of one above it, or of the folder that links to this store."""
    for start in dict.fromkeys([os.path.abspath(path), os.path.realpath(path)]):
        while not (os.path.isdir(root := os.path.join(start, REGISTER)) and is_register(Path(root))):
            if start == (start := os.path.dirname(start)):
                break
        else:
            return Path(root)
    with suppress(OSError, ValueError):
        if is_register(pointed := (path.resolve() / os.fsdecode((path / "log" / POINTER).read_bytes())).resolve()):
            return pointed
    return None


def seems_current(root: Path, mark: dict[str, Any]) -> bool:
    """A glance without the lock or the key, for readers. If it says no, ask `Register.standing`."""
    with suppress(OSError, ValueError, LookupError, TypeError), open(f"{root}/log/{HEAD}", "rb") as stream:
        head = json.loads(stream.readline())
        return head["settings"]["id"] == mark["id"] and head["settings"]["changed"] <= mark["entry"] <= head["entry"]
    return False


def place_of(entry: Entry) -> dict[str, Any]:
    """The part of a store's mark that says how far it has followed."""
    return {"entry": entry["entry"], "seal": entry["seal"][:16]}


def column_name(name: str) -> str:
    return re.sub(r"[\W_]", "", fold(name)) or name


class Register(Transaction):
    def __init__(self, root: Path) -> None:
        self.root, self.log, self._files = root, Log(root / "log"), root / "files"
        self.flag = root / _UNFINISHED

    @contextmanager
    def locked(self, wait: bool = True) -> Iterator[Self]:
        """Take it before any member's lock. Whoever changes a member holds it, so requests have one order."""
        with held(self.root, wait):
            yield self

    def make_folders(self) -> None:
        for folder in (self.root, self.log.folder, self._files):
            make_private_folder(folder)

    @cached_property
    def state(self) -> dict[str, Any]:
        """Raises unless the log is sound. Hold the lock, since it makes good what was interrupted."""
        try:
            if self.log.pending():
                self.conclude()
            self.log.check("")
        except DamagedStoreError as error:
            raise self.damaged(error.fault) from None
        self._tidy(state := self.log.head.settings if self.log.head else {})
        return state

    def damaged(self, fault: str) -> DamagedStoreError:
        return DamagedStoreError(f"The register is damaged: {fault} Run `delible repair` on {self.root.parent}.")

    def outdated(self) -> DamagedStoreError:
        return self.damaged("it is older than a store, as after a restore from a backup, and may lack requests.")

    def part(self, kind: str) -> dict[str, Any]:
        start = f"{kind}/"
        return {name[len(start) :]: one for name, one in self.state.items() if name.startswith(start)}

    @property
    def columns(self) -> dict[str, Any]:
        return self.part("column")

    def link_named(self, column: str | None) -> str | None:
        return name if column and f"column/{(name := column_name(column))}" in self.state else None

    @cached_property
    def history(self) -> History:
        return self.log.history()

    def requests(self) -> list[Entry]:
        return [entry for entry in self.history.sealed.values() if entry["action"] in REQUESTS]

    def strangers(self) -> set[str]:
        """The pseudonyms and values that are barred by a request which matched nobody."""
        names: set[str] = set()
        for entry in self.history.sealed.values():
            lifted = [*entry[IDS], *entry.get(FORMS, ())] if entry["action"] == "readmit" else entry.get("met", ())
            names.difference_update(lifted)
            names.update(entry.get("strangers", ()))
        return names

    def watches(self) -> list[Watch]:
        """Its own lists, and then those under each other key."""
        others = [self.watch_in(name, record) for name, record in self.part("key").items()]
        return [Watch.of(self.log), *others]

    def watch_in(self, name: str, record: dict[str, Any]) -> Watch:
        key = Key(self.log.key.wrapped(bytes.fromhex(record["secret"]), name))
        return Watch.unpacked(key, self.load(record) if "file" in record else b"", record["barred"])

    def record_of(self, watch: Watch) -> dict[str, Any]:
        """The change that keeps a list under another key."""
        key, packed = watch.key, watch.packed
        record = {"secret": self.log.key.wrapped(key.secret, key.name).hex(), "barred": watch.barred.size}
        return {f"key/{key.name}": record | ({"file": self.save(packed)} if packed else {})}

    def guard(self, id_column: str | None) -> Guard:
        """For ids from a column of this name."""
        watches = self.watches()
        if column := self.link_named(id_column):
            return Guard(linked=Linked(column, watches))
        return Guard(watches)

    def enrol(self, log: Log, name: str, entry: Entry | None = None) -> None:
        """A store's next entry will say that it has followed this one, or the last, and what a repair would need."""
        way, pointer = (
            os.fsencode(os.path.relpath(self.root.resolve(), log.folder.parent.resolve())),
            log.folder / POINTER,
        )
        if not pointer.is_file() or pointer.read_bytes() != way:
            pointer.touch(0o600)
            pointer.write_bytes(way)  # a torn one is harmless: the store then finds its register gone
        tracked = {name: one.get("file") for name, one in self.part("member").items() if one["kind"] == "tracked"}
        place = {"id": self.state["id"], "key": self.log.key.name, **place_of(entry or self.log.last)}
        log.carried[MARK] = place | {"name": name, "columns": sorted(self.columns), "tracked": tracked}

    def standing(self, mark: dict[str, Any] | None) -> Standing:
        if not mark or mark["id"] != self.state["id"]:
            return "stranger"
        seal = self.log.last["seal"]
        if mark["entry"] != self.log.last["entry"]:
            with suppress(DamagedStoreError):
                seal = read_entry(entry_path(self.log.folder, mark["entry"]))["seal"]
        if not seal.startswith(mark["seal"]):
            return "stranger" if mark["entry"] < self.state.get("since", 0) else "ahead"
        return "behind" if mark["entry"] < self.state["changed"] else "current"

    def save(self, content: bytes) -> str:
        make_private_folder(self._files)
        with replacing(self._files / (name := _name_of(content))) as stream:
            stream.write(content)
        return name

    def load(self, record: dict[str, Any]) -> bytes:
        with suppress(FileNotFoundError):
            if _name_of(content := (self._files / record["file"]).read_bytes()) == record["file"]:
                return content
        raise self.damaged(f"{self._files / record['file']} is missing or does not match its name.")

    def strays(self) -> list[str]:
        found = strays_in(self.root, [_UNFINISHED, *(f"files/{name}" for name in _files_in(self.state))])
        return [name for name in found if not OWN_FILES.fullmatch(name)]

    def record(
        self,
        action: str,
        facts: dict[str, Any],
        changes: dict[str, Any],
        names: Iterable[str] = (),
        forms: Iterable[str] = (),
        followed: bool = False,
        with_next: bool = False,
    ) -> Entry:
        """Log an entry. If it is to be `followed` by the stores, the register is `unfinished` until they have.

        `with_next` leaves it to be logged with the next one, which must carry the `changes` of both.
        """
        state = self.state
        if followed:
            changes = changes | {"changed": self.log.newest["entry"] + 1}
        entry = self.log.draft_named(action, facts | {"rows": 0, "subjects": 0, "changes": changes}, names, forms)
        if with_next:
            self.log.earlier.append(entry)
            return entry
        if followed:
            self.unfinished = True
        return self.write(entry, changed(state, changes))

    def write(self, entry: Entry, state: dict[str, Any]) -> Entry:
        if _files_in(entry["changes"]):
            sync_folder(self._files)
        self.commit(entry, state, self._files)
        self.state = state
        vars(self).pop("history", None)
        self._tidy(state)
        return entry

    @property
    def unfinished(self) -> bool:
        return os.path.exists(self.flag)

    @unfinished.setter
    def unfinished(self, value: bool) -> None:
        self.flag.touch(0o600) if value else self.flag.unlink(missing_ok=True)

    def staging(self) -> AbstractContextManager[Path]:
        make_private_folder(self._files)
        return nullcontext(self._files)

    def install(self, entry: Entry, state: Any, staging: Path) -> None:
        self.log.prepare(entry, "", staging, state)

    def took_effect(self, entry: Entry) -> bool:
        return self.log.took_effect(entry, "")

    def sweep(self, entry: Entry | None, done: bool) -> None:
        """`_tidy` does that, once the state is known to be the newest."""

    def _tidy(self, state: dict[str, Any]) -> None:
        if os.access(self.root, os.W_OK):
            make_private_folder(self._files)
            if stale := [name for name in set(os.listdir(self._files)) - _files_in(state) if _OURS.fullmatch(name)]:
                for name in stale:
                    os.unlink(self._files / name)
                sync_folder(self._files)


def gone_error(where: object) -> DamagedStoreError:
    return DamagedStoreError(
        f"The register that {where} belongs to is gone, so requests may have been missed. Restore the folder "
        f"{REGISTER}, or "
        "run `delible repair` on the folder that holds the stores, which makes it again from them."
    )


def changed(state: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in (state | changes).items() if value is not None}


def _files_in(state: dict[str, Any]) -> set[str]:
    return {record["file"] for record in state.values() if isinstance(record, dict) and "file" in record}


def _name_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
