"""The log: a model's only history, bound to its current state.

A change goes: `draft` its entry; `intend` it, which writes `pending.json`; `prepare` the next head; replace the
model; `confirm`. After a kill, `took_effect` says on which side of the replacement the model is. Only `history`
reads more than the last two entries.

One change may have several entries. All but the last are `earlier` ones, which wait inside `pending.json` until the
change has taken effect, so the log gains all of them or none.
"""

import hashlib
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

from delible.disk import json_bytes, replacing, sync_folder, timestamp
from delible.errors import DamagedStoreError, MissingKeyError, damaged
from delible.evidence import entries
from delible.evidence.barred import Barred
from delible.evidence.entries import FORMS, IDS, Entry, entry_path, read_entry
from delible.evidence.head import Head, new_head, read_head
from delible.evidence.history import History, mismatch, read_history
from delible.evidence.key import Key, key_path, read_key, write_key

HEAD, PENDING, _NEXT_HEAD = "head", "pending.json", "next-head"
_EARLIER = "earlier"
POINTER = "register"  # the way from a member to its register
#: What the folder holds besides entries: between changes, and during one.
LASTING, PASSING = {"lock", "key", HEAD, POINTER}, {PENDING, _NEXT_HEAD}


class Log:
    """It remembers what it has read, so use one for no longer than you hold the model's lock."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.carried: dict[str, Any] = {}  # for its next entry, in place of what the last one carries
        self.earlier: list[Entry] = []  # drafts that will be logged together with the next entry

    @cached_property
    def key(self) -> Key:
        return read_key(key_path(self.folder))

    @property
    def key_if_here(self) -> Key | None:
        with suppress(MissingKeyError, PermissionError):
            return self.key
        return None

    @property
    def key_place(self) -> str:
        """Empty if the key is in the log's folder."""
        path = key_path(self.folder)
        return "" if path.parent == self.folder else hashlib.sha256(os.fsencode(path.absolute())).hexdigest()[:16]

    def create_key(self, staging: Path, replace: bool = False) -> None:
        if replace or not key_path(self.folder).exists():
            self.key = write_key(Key.new(), key_path(self.folder), None if self.key_place else staging)

    def take_key(self, key: Key, staging: Path | None = None) -> None:
        """Use another log's key. It is copied here, unless it is the one that is kept elsewhere."""
        if self.key_if_here != key:
            self.key = write_key(key, self.folder / "key", staging)

    def is_keyed_by(self, key: Key) -> bool:
        with suppress(DamagedStoreError):
            if self.head and self.head.is_signed(key):
                return True
        return bool(read_history(self.folder, key).sealed)

    @cached_property
    def head(self) -> Head | None:
        """None until a log of the first release is changed."""
        return read_head(self.folder / HEAD)

    @cached_property
    def last(self) -> Entry:
        if self.head and not entry_path(self.folder, self.head.entry + 1).exists():
            return read_entry(entry_path(self.folder, self.head.entry))
        return read_entry(entry_path(self.folder, max([1, *entries.entry_numbers(self.folder)])))

    @property
    def newest(self) -> Entry:
        """The entry that the next draft follows."""
        return self.earlier[-1] if self.earlier else self.last

    @cached_property
    def barred(self) -> Barred:
        """Call `check` first."""
        if self.head and self.last.get("bound"):
            return self.head.barred
        history = self.history()
        return (history.require_intact() if self.key_if_here else history).barred()

    @cached_property
    def forms(self) -> Barred:
        return self.head.forms if self.head else Barred()

    def history(self) -> History:
        head = self.signed_head()
        return read_history(self.folder, self.key_if_here, head.entry if head else 1)

    def signed_head(self) -> Head | None:
        with suppress(DamagedStoreError):
            if (key := self.key_if_here) and self.head and self.head.is_signed(key):
                return self.head
        return None

    def salvage(self, history: History, field: str = IDS) -> Barred:
        """Who is barred, as far as a log that may be damaged can tell."""
        if not (head := self.signed_head()):
            return history.barred(field=field)
        return history.barred(head.barred if field == IDS else head.forms, head.entry, field)

    def check(self, fingerprint: str, need_key: bool = True) -> None:
        """Raise unless the log ends at this state. A reader without the right key gets a part of the check."""
        last, head = self.last, self.head
        if need_key and not self._is_sealed(last):
            raise mismatch(entry_path(self.folder, last["entry"]))
        if not last.get("bound"):
            return
        if head is None:
            raise damaged(self.folder / HEAD, "is missing")
        if (head.entry, head.seal) != (last["entry"], last["seal"]):
            raise self.out_of_step()
        if (key := self.key_if_here) and head.is_signed(key):
            if not head.binds(last, fingerprint, key):
                raise self.out_of_step()
        elif need_key:
            raise mismatch(self.folder / HEAD)

    def out_of_step(self) -> DamagedStoreError:
        return damaged(
            self.folder,
            "does not end at the current state. If files were restored from a backup, erased people may be back",
        )

    def follows(self, entry: Entry) -> bool:
        """Whether a pending entry, and any earlier ones, were sealed on to the last one."""
        return all(
            one["entry"] == before["entry"] + 1 and entries.is_sealed(one, before, self.key)
            for before, one in pairwise([self.last, *self.earlier, entry])
        )

    def _is_sealed(self, entry: Entry) -> bool:
        before = None if entries.starts_chain(entry) else read_entry(entry_path(self.folder, entry["entry"] - 1))
        return entries.is_sealed(entry, before, self.key)

    def draft(self, action: str, facts: dict[str, Any], people: Iterable[str] = (), forms: Iterable[str] = ()) -> Entry:
        """The next entry. `facts` include `rows` and `subjects`; `people` are the ids that it bars or readmits."""
        return self.draft_named(action, facts, self.key.pseudonyms(people), self.key.pseudonyms(forms))

    def draft_named(self, action: str, facts: dict[str, Any], names: Iterable[str], forms: Iterable[str]) -> Entry:
        """The same from pseudonyms."""
        before = None if action == "fit" else self.newest
        facts = facts | ({FORMS: listed} if (listed := sorted(set(forms))) else {})
        return self.sealed(before["entry"] + 1 if before else 1, action, facts, set(names), before)

    def sealed(
        self, number: int, action: str, facts: dict[str, Any], pseudonyms: Iterable[str], before: Entry | None
    ) -> Entry:
        carried = {name: (before or {}).get(name) for name in entries.CARRIED} | self.carried
        facts = facts | {name: value for name, value in carried.items() if value}
        entry = {
            "format": entries.format_of(action, facts),
            "entry": number,
            "time": timestamp(),
            "action": action,
            **facts,
        }
        entry |= {"bound": True, "pseudonyms": sorted(pseudonyms)}  # a bound entry is last only beside its head
        return entry | {"seal": entries.seal_of(entry, before, self.key)}

    def intend(self, entry: Entry, staging: Path) -> None:
        """`staging` is a folder for drafts, on the log's file system."""
        content = json.dumps(entry | {_EARLIER: self.earlier}).encode() if self.earlier else json_bytes(entry)
        self._write(PENDING, content, staging)

    def prepare(self, entry: Entry, fingerprint: str, staging: Path, settings: Any = None) -> None:
        before = (Barred(), Barred()) if entries.starts_chain(entry) else (self.barred, self.forms)
        lists = [
            entries.barred_after(entry | {field: self.listed(entry, field)}, known, field)
            for field, known in zip((IDS, FORMS), before, strict=True)
        ]
        head = new_head(entry, fingerprint, settings, self.key, self.key_place, *lists)
        self._write(_NEXT_HEAD, head.to_bytes(), staging)

    def listed(self, entry: Entry, field: str) -> list[str]:
        """The pseudonyms of a whole change. Its entries all have one action."""
        return [name for one in [*self.earlier, entry] for name in one.get(field, ())]

    def _write(self, name: str, content: bytes, staging: Path) -> None:
        with replacing(self.folder / name, staging) as stream:
            stream.write(content)
        sync_folder(self.folder)

    def pending(self) -> Entry | None:
        if not (self.folder / PENDING).exists():
            return None
        entry = read_entry(self.folder / PENDING)
        earlier = [entries.checked(one, self.folder / PENDING) for one in entry.pop(_EARLIER, ())]
        # If its place is taken, it came with a backup that was made during a change.
        if entry_path(self.folder, entry["entry"]).exists() or any(
            (path := entry_path(self.folder, one["entry"])).exists() and read_entry(path) != one for one in earlier
        ):
            raise self.out_of_step()
        self.earlier = earlier
        return entry

    def file_earlier(self, entry: Entry, staging: Path) -> None:
        """Give the pending entry's earlier ones their own files, which leaves it as any other. It may be repeated."""
        if self.earlier:
            for one in self.earlier:
                with replacing(entry_path(self.folder, one["entry"]), staging) as stream:
                    stream.write(json_bytes(one))
            sync_folder(self.folder)
            self.earlier = []
            self.intend(entry, staging)

    def took_effect(self, entry: Entry, fingerprint: str) -> bool:
        """Whether the model with this fingerprint is the one that the pending entry prepared."""
        head = read_head(self.folder / _NEXT_HEAD) or read_head(self.folder / HEAD)
        if head is None or head.seal != entry["seal"]:
            return False
        if not head.is_signed(self.key):
            raise mismatch(self.folder / PENDING)
        return head.binds(entry, fingerprint, self.key)

    def confirm(self, entry: Entry) -> None:
        if (self.folder / _NEXT_HEAD).exists():
            os.replace(self.folder / _NEXT_HEAD, self.folder / HEAD)
            sync_folder(self.folder)
        os.replace(self.folder / PENDING, entry_path(self.folder, entry["entry"]))
        sync_folder(self.folder)
        self._read_again()

    def abandon(self) -> None:
        for name in (_NEXT_HEAD, PENDING):
            (self.folder / name).unlink(missing_ok=True)
        sync_folder(self.folder)
        self._read_again()

    def _read_again(self) -> None:
        self.earlier = []
        for name in ("head", "last", "barred", "forms"):
            vars(self).pop(name, None)
