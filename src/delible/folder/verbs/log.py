"""`log` and `key`, over a folder's stores and its register."""

from delible.errors import InputError
from delible.evidence.entries import Entry
from delible.evidence.key import read_key
from delible.evidence.log import Log
from delible.evidence.outputs import has_log
from delible.evidence.register import REGISTER, REQUESTS
from delible.folder.folder import Folder
from delible.folder.members.protocol import ALONE
from delible.folder.weights import key_place, record_in


def entries_in(folder: Folder) -> list[Entry]:
    entries = []
    for store in folder.stores:
        with store.locked():
            own = store.log.history().shown()
        entries += own if store.name == ALONE else [{"store": store.name, **entry} for entry in own]
    if folder.register and folder.is_whole:  # its requests are in each store's log, if there is a store
        alone = (
            "link",
            "track",
            "train",
            "audit",
            "retire",
            "repair",
            *(() if folder.stores else (*REQUESTS, "readmit")),
        )
        entries += [
            {"store": REGISTER, **entry} for entry in folder.register.history.shown() if entry["action"] in alone
        ]
    return entries if folder.is_alone else sorted(entries, key=lambda entry: entry["time"])


def keys_in(folder: Folder) -> str:
    """The distinct public keys, as PEM."""
    if folder.is_alone and record_in(folder.path):
        return read_key(key_place(folder.path)).public_pem()
    keys = [watch.key for watch in folder.register.watches()] if folder.register and folder.is_whole else []
    for root in (store.store.root for store in folder.stores):
        if not has_log(root):
            raise InputError(f"{root} is not a store.")
        keys.append(Log(root / "log").key)
    return "".join(key.public_pem() for key in dict.fromkeys(keys))
