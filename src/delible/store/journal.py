"""The log: a store's only history. It holds counts and keyed hashes, and no id, value, centre or fingerprint.

Each entry is a file, sealed together with the seal of the one before. A change first writes its entry as
`pending.json`, and renames that when it is done.
"""

import hmac
import json
import os
import secrets
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

from delible.disk import json_bytes, replacing, sync_folder, timestamp
from delible.errors import StoreError
from delible.exact.fingerprint import canonical_json
from delible.exact.pseudonyms import pseudonyms
from delible.store.shards import damaged

FORMAT = 1
KEY_VARIABLE = "DELIBLE_KEY_FILE"

Entry = dict[str, Any]


class Journal:
    def __init__(self, root: Path) -> None:
        self._folder = root / "log"
        self._pending = self._folder / "pending.json"

    def _path(self, number: int) -> Path:
        return self._folder / f"{number:06}.json"

    def __len__(self) -> int:
        return sum(path.stem.isdecimal() for path in self._folder.glob("*.json"))

    def entry(self, number: int) -> Entry:
        return _read(self._path(number))

    def entries(self) -> list[Entry]:
        return [self.entry(number) for number in range(1, len(self) + 1)]

    def sealed_entries(self) -> list[Entry]:
        """The entries, after checking that none was altered, moved or taken out."""
        entries, previous = self.entries(), ""
        for number, entry in enumerate(entries, 1):
            previous = self._seal(entry, previous)
            if entry["seal"] != previous:
                fault = "does not match the key: it was altered, or the key is another store's"
                raise damaged(self._path(number), fault)
        return entries

    def erased(self) -> set[str]:
        """The pseudonyms of the people who were erased and not readmitted."""
        erased: set[str] = set()
        for entry in self.sealed_entries():
            (erased.update if entry["action"] == "forget" else erased.difference_update)(entry["pseudonyms"])
        return erased

    def _key_path(self) -> Path:
        own, other = self._folder / "key", os.environ.get(KEY_VARIABLE)
        return Path(other) if other and not own.exists() else own

    @cached_property
    def key(self) -> bytes:
        path = self._key_path()
        try:
            if len(key := bytes.fromhex(path.read_text("ascii"))) == 32:
                return key
        except FileNotFoundError:
            raise StoreError(f"The log's key is not at {path}. If it is kept elsewhere, set {KEY_VARIABLE}.") from None
        except ValueError:
            pass
        raise StoreError(f"{path} is not a key: it should hold 64 hexadecimal digits.")

    def create_key(self, staging: Path) -> None:
        if not (path := self._key_path()).exists():
            with replacing(path, staging if path.parent == self._folder else None) as stream:
                stream.write(secrets.token_hex(32).encode() + b"\n")
            sync_folder(path.parent)

    def sign(self, purpose: str, value: Any) -> str:
        return hmac.digest(self.key, purpose.encode() + b":" + canonical_json(value), "sha256").hex()

    def _seal(self, entry: Entry, previous: str) -> str:
        return self.sign("entry", [previous, {name: entry[name] for name in entry if name != "seal"}])

    def draft(self, action: str, facts: dict[str, Any], people: Iterable[str]) -> Entry:
        """The next entry. `people` are the ids that it erases or readmits."""
        number, time = len(self) + 1, timestamp()
        entry = {"format": FORMAT, "entry": number, "time": time, "action": action, **facts}
        entry["pseudonyms"] = sorted(pseudonyms(self.key, people))
        return entry | {"seal": self._seal(entry, self.entry(number - 1)["seal"] if number > 1 else "")}

    def intend(self, entry: Entry, staging: Path) -> None:
        with replacing(self._pending, staging) as stream:
            stream.write(json_bytes(entry))
        sync_folder(self._folder)

    def pending(self) -> Entry | None:
        return _read(self._pending) if self._pending.exists() else None

    def confirm(self, entry: Entry) -> None:
        os.replace(self._pending, self._path(entry["entry"]))
        sync_folder(self._folder)

    def abandon(self) -> None:
        self._pending.unlink(missing_ok=True)
        sync_folder(self._folder)


def _read(path: Path) -> Entry:
    try:
        entry = json.loads(path.read_bytes())
        if entry["format"] > FORMAT:
            raise StoreError(f"{path} is in format {entry['format']}, from a newer delible. Upgrade delible.")
        if entry.keys() >= {"entry", "time", "action", "rows", "subjects", "pseudonyms", "seal"}:
            return entry
    except FileNotFoundError:
        raise damaged(path, "is missing") from None
    except (ValueError, KeyError, TypeError):
        pass
    raise damaged(path, "cannot be decoded")
