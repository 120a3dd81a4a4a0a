"""The head: the one file that binds the log's last entry to the model's current state. Each change replaces it.

It also lists who is barred, so that an erasure need not read the whole log. The file is one line of JSON, and then
the pseudonyms' bytes.
"""

import hashlib
import json
from collections import deque
from pathlib import Path
from typing import Any, NamedTuple

from delible.errors import damaged, too_new
from delible.evidence.barred import Barred
from delible.evidence.entries import Entry
from delible.evidence.key import Key
from delible.exact.fingerprint import canonical_json

FORMAT = 1
_RECENT = deque[tuple[bytes, str]](maxlen=6)


class Head(NamedTuple):
    entry: int
    seal: str
    state: str  # a keyed hash of the seal and the fingerprint
    settings: Any  # the one thing that a repair could not make again from the records
    key_place: str  # a hash of the key's path, if it is kept outside the log
    signature: str
    barred: Barred
    forms: Barred

    def is_signed(self, key: Key) -> bool:
        return self.signature == self._signature(key)

    def binds(self, entry: Entry, fingerprint: str, key: Key) -> bool:
        return self.state == key.sign("state", [entry["seal"], fingerprint])

    def _signature(self, key: Key) -> str:
        return key.sign("head", [*self[:-3], *(_digest(one.packed) for one in self[-2:])])

    def to_bytes(self) -> bytes:
        fields = {"format": FORMAT, **self._asdict(), "barred": self.barred.size, "forms": self.forms.size}
        return canonical_json(fields) + b"\n" + self.barred.packed + self.forms.packed


def _digest(packed: bytes) -> str:
    """A register and its stores have the same long lists, and comparing bytes is far quicker than hashing them."""
    for known, digest in tuple(_RECENT):
        if known == packed:
            return digest
    _RECENT.append((packed, digest := hashlib.sha256(packed).hexdigest()))
    return digest


def new_head(entry: Entry, fingerprint: str, settings: Any, key: Key, key_place: str, *lists: Barred) -> Head:
    state = key.sign("state", [entry["seal"], fingerprint])
    head = Head(entry["entry"], entry["seal"], state, settings, key_place, "", *lists)
    return head._replace(signature=head._signature(key))


def read_head(path: Path) -> Head | None:
    try:
        line, _, packed = path.read_bytes().partition(b"\n")
        fields = json.loads(line)
        if (version := fields.pop("format")) > FORMAT:
            raise too_new(path, version)
        cut, more = 16 * fields.pop("barred"), 16 * fields.pop("forms")
        head = Head(**fields, barred=Barred(packed[:cut]), forms=Barred(packed[cut:]))
        if (
            type(head.entry) is int
            and (len(head.barred.packed), len(head.forms.packed)) == (cut, more)
            and canonical_json(fields)
        ):
            return head
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise damaged(path, "cannot be decoded")
