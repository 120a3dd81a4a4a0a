"""Requests that the service has accepted by OpenDSR, one file each, in the register's folder.

The protocol answers before the work is done, so a *ticket* must outlast a restart. Whom it names is encrypted under the
register's key, and is dropped once it is no longer needed. Hold the register's lock to write one.
"""

import base64
import json
import os
import re
import secrets
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from delible.disk import json_bytes, make_private_folder, replacing, sync_folder
from delible.errors import DamagedStoreError, too_new
from delible.evidence.key import Key

FORMAT = 1
UUID = r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}"
#: Their names within the register's folder, and those of drafts that a kill left.
OWN_FILES = re.compile(rf"opendsr/((open|closed)/{UUID}|\.[0-9a-f]{{16}}\.draft)")
_NONCE = 12


@dataclass
class Ticket:
    """Times are seconds since 1970."""

    id: str
    type: str
    digest: str  # keyed, of what was asked, to tell a repeat from another request
    host: str  # the name under which the service was reached
    received: float
    due: float  # the end of its hold
    people: str | None  # encrypted: the values that name them, by linked column, or under "" for ids
    callbacks: str | None  # encrypted too, since a controller may put anything in an address
    told: list[int]  # for each callback, how many of the `statuses` it has been sent
    statuses: list[str] = field(default_factory=lambda: ["pending"])
    references: list[str] = field(default_factory=list)  # its requests in the register
    ended: float | None = None
    count: int | None = None  # of rows
    fault: str | None = None  # why it cannot go on

    @property
    def status(self) -> str:
        return self.statuses[-1]


def encrypted(key: Key, id_: str, value: Any) -> str:
    nonce = secrets.token_bytes(_NONCE)
    return base64.b64encode(nonce + _cipher(key).encrypt(nonce, json.dumps(value).encode(), id_.encode())).decode()


def decrypted(key: Key, id_: str, text: str | None) -> Any:
    from cryptography.exceptions import InvalidTag

    with suppress(InvalidTag, ValueError):
        content = base64.b64decode(text or "")
        return json.loads(_cipher(key).decrypt(content[:_NONCE], content[_NONCE:], id_.encode()))
    raise _damaged(id_)


def _cipher(key: Key) -> Any:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM  # few commands need it

    return AESGCM(bytes.fromhex(key.sign("tickets", 1)))


def _damaged(id_: str) -> DamagedStoreError:
    return DamagedStoreError(
        f"The ticket {id_} is damaged, or was made under another key. Delete it from the register's opendsr/open, "
        "and have the request sent again."
    )


class Tickets:
    """One is closed when nothing remains to be done or sent. It is kept, so that its status can be asked for."""

    def __init__(self, register: Path) -> None:
        self._root = register / "opendsr"

    def open_ids(self) -> list[str]:
        with suppress(FileNotFoundError):
            return sorted(name for name in os.listdir(self._root / "open") if re.fullmatch(UUID, name))
        return []

    def read(self, id_: str) -> Ticket | None:
        for folder in ("open", "closed") if re.fullmatch(UUID, id_) else ():  # in this order, since one may move
            try:
                saved = json.loads((path := self._root / folder / id_).read_bytes())
                if (version := saved.pop("format")) > FORMAT:
                    raise too_new(path, version)
                return Ticket(**saved)
            except FileNotFoundError:
                continue
            except (ValueError, TypeError, KeyError, AttributeError):
                raise _damaged(id_) from None
        return None

    def write(self, ticket: Ticket) -> None:
        if not (self._root / "closed").is_dir():
            for folder in (self._root, self._root / "open", self._root / "closed"):
                make_private_folder(folder)
                sync_folder(folder.parent)
        for draft in self._root.glob(".*.draft"):
            draft.unlink()
        with replacing(self._root / "open" / ticket.id, self._root) as stream:
            stream.write(json_bytes({"format": FORMAT} | asdict(ticket)))
        sync_folder(self._root / "open")

    def close(self, ticket: Ticket) -> None:
        self.write(ticket)
        os.replace(self._root / "open" / ticket.id, self._root / "closed" / ticket.id)
