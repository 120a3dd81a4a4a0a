"""The log's entries. Each is a file of counts and keyed hashes, sealed together with the seal of the one before.

An entry holds no id, value or fingerprint, since an old fingerprint would confirm a guess at an erased row.
"""

import json
from pathlib import Path
from typing import Any

from delible.errors import damaged, too_new
from delible.evidence.barred import Barred
from delible.evidence.key import Key

FORMAT = 3
#: An entry has the earliest format that can hold it, so that a release refuses just the logs that it would misread.
_FORMATS = {"fit": 1, "add": 1, "forget": 1, "update": 2, "repair": 2}
#: What each entry takes over from the one before: where the model stands in its register, and the entries that were
#: lost with no other record of whom they erased.
MARK, DOUBT = CARRIED = "register", "doubt"
#: The actions that bar the people whom they list. Any other readmits them.
BARRING = ("forget", "repair", "join", "retire")
_HIDDEN = (
    "format",
    "bound",
    "folder",
    "seal",
    MARK,
    "changes",
    "strangers",
    "met",
    "values",
    "ties",
    "removed",
    "others",
    "head",
)
_REQUIRED = {"entry": int, "time": str, "action": str, "rows": int, "subjects": int, "pseudonyms": list, "seal": str}

#: An entry's lists of pseudonyms: of the ids that it bars or readmits, and of their plainest forms where those differ.
IDS, FORMS = "pseudonyms", "forms"

Entry = dict[str, Any]


def format_of(action: str, facts: dict[str, Any]) -> int:
    return _FORMATS.get(action, FORMAT) if facts.keys().isdisjoint(CARRIED) else FORMAT


def entry_path(folder: Path, number: int) -> Path:
    return folder / f"{number:06}.json"


def entry_numbers(folder: Path) -> list[int]:
    return sorted(int(path.stem) for path in folder.glob("*.json") if is_entry_name(path.name))


def is_entry_name(name: str) -> bool:
    stem = name.removesuffix(".json")
    return stem.isdecimal() and len(stem) < 10 and int(stem) > 0 and name == f"{int(stem):06}.json"


def read_entry(path: Path) -> Entry:
    try:
        return checked(json.loads(path.read_bytes()), path)
    except FileNotFoundError:
        raise damaged(path, "is missing") from None
    except ValueError:
        raise damaged(path, "cannot be decoded") from None


def checked(entry: Any, path: Path) -> Entry:
    try:
        if entry["format"] > FORMAT:
            raise too_new(path, entry["format"])
        typed = all(isinstance(entry[name], kind) for name, kind in _REQUIRED.items())
        if typed and all(
            len(bytes.fromhex(name)) == 16 == len(name) // 2 for name in [*entry[IDS], *entry.get(FORMS, ())]
        ):
            return entry
    except (ValueError, KeyError, TypeError):
        pass
    raise damaged(path, "cannot be decoded")


def starts_chain(entry: Entry) -> bool:
    """A repair that gives up on some entries lists them, and starts again with all who are barred."""
    return entry["entry"] == 1 or bool(entry.get("unchecked"))


def seal_of(entry: Entry, before: Entry | None, key: Key) -> str:
    previous = "" if before is None or starts_chain(entry) else before["seal"]
    return key.sign("entry", [previous, {name: entry[name] for name in entry if name != "seal"}])


def is_sealed(entry: Entry, before: Entry | None, key: Key) -> bool:
    try:
        return entry["seal"] == seal_of(entry, before, key)
    except ValueError:  # a NaN
        return False


def barred_after(entry: Entry, barred: Barred, field: str) -> Barred:
    if starts_chain(entry):
        return Barred.of(entry.get(field, ()))
    if not entry.get(field):
        return barred
    return (barred.plus if entry["action"] in BARRING else barred.minus)(entry[field])


def shown(entry: Entry) -> Entry:
    """What a person may be shown of an entry."""
    return {name: entry[name] for name in entry if name not in (*_HIDDEN, IDS, FORMS)}
