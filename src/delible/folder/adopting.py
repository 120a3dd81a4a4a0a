"""Taking stores' lists of the barred into a register: when they first come under it, and when it has lost its own.

The lists are joined, so a doubt bars. Someone is left off only if a sealed entry readmitted them later, or if they were
erased from one store alone and another holds them by right.
"""

from collections.abc import Container, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from delible.disk import timestamp
from delible.errors import StoreError
from delible.evidence.barred import Barred
from delible.evidence.entries import FORMS, IDS, MARK, Entry
from delible.evidence.guard import Guard
from delible.evidence.history import History
from delible.evidence.links import Links
from delible.evidence.log import Log
from delible.evidence.register import Register, column_name
from delible.evidence.watch import Watch
from delible.exact.spellings import other_forms
from delible.folder.folder import Folder
from delible.folder.members.store import StoreMember
from delible.messages import notify


class BarList(NamedTuple):
    """A list of the barred, as it stood at one of the register's entries."""

    watch: Watch
    entry: int
    history: History | None = None  # of a store
    mark: dict[str, Any] | None = None


def list_of(store: StoreMember, register_id: str | None) -> BarList | None:
    """As far as a log that may be damaged can tell. None without its key."""
    log = Log(store.store.root / "log")
    if not (key := log.key_if_here) or not (history := log.history()).sealed:
        return None
    mark = next((one[MARK] for one in reversed(history.sealed.values()) if MARK in one), None)
    mark = mark if mark and register_id in (None, mark["id"]) else None
    # The ids that a store of a link's values has barred are not people's: the values are among its forms.
    is_linked = mark and store.id_column and column_name(store.id_column) in mark["columns"]
    return BarList(
        Watch(key, Barred() if is_linked else log.salvage(history), log.salvage(history, FORMS)),
        mark["entry"] if mark else 0,
        history,
        mark,
    )


def owed_by(history: History, barred: Barred, tokens: Container[str | None]) -> Barred:
    """Whom a log shows as erased from the folder, by a request that is not among `tokens` or by a lost entry."""
    latest: dict[str, str | None] = {}
    for entry in history.sealed.values():
        if entry["action"] == "forget":
            latest |= {name: entry.get("folder") or latest.get(name, "") for name in entry[IDS]}
    return barred.minus([name for name, token in latest.items() if not token or token in tokens])


def held_by_right(source: BarList, history: History, folder: Folder) -> list[str]:
    held: list[str] = []
    for store in folder.stores:
        with suppress(StoreError), store.locked():
            tokens = store.log.history().tokens()
            excused = source.watch.barred.minus(owed_by(history, source.watch.barred, tokens).pseudonyms())
            ids = store.held(Guard([source.watch._replace(barred=excused)])) if excused.size else []
            held += set(ids) - set(store.log.barred.among(ids, store.log.key))
    return held


def joined_lists(
    register: Register, own: Sequence[BarList], stores: Sequence[BarList], folder: Folder
) -> tuple[Watch, dict[str, Any]]:
    """The list under the register's key, and the changes that keep those under other keys."""
    key, lifts = register.log.key, list[tuple[int, str, list[str]]]()
    for entry in register.history.sealed.values():
        if entry["action"] == "readmit":
            lifts += [(entry["entry"], name, some) for name, some in entry["others"].items()]
            lifts.append((entry["entry"], key.name, [*entry[IDS], *entry.get(FORMS, ())]))
    for source in stores:
        for entry in source.history.sealed.values() if source.history and source.mark else ():
            if entry["action"] == "readmit" and entry[MARK]["id"] == source.mark["id"]:  # type: ignore[index]
                lifts.append((entry[MARK]["entry"], source.watch.key.name, [*entry[IDS], *entry.get(FORMS, ())]))
    joined, kept = Guard([Watch(key, Barred(), Barred())]), 0
    for source in [*own, *stores]:
        watch = source.watch
        lifted = [
            one for number, name, some in lifts if number > source.entry and name == watch.key.name for one in some
        ]
        held = held_by_right(source, source.history, folder) if source.history and watch.barred.size else []
        kept += len(set(held))
        names, forms = ([*lifted, *watch.key.pseudonyms(some)] for some in (held, other_forms(held)))
        joined = joined.plus(Watch(watch.key, watch.barred.minus(names), watch.forms.minus(forms)))
    if kept:
        notify(
            "Some people were erased from one store while another still holds them. They stay barred in that store "
            "alone. If they asked to be erased from all, send their ids to `forget` on the folder."
        )
    changes = {
        name: one for watch in joined.watches if watch.key != key for name, one in register.record_of(watch).items()
    }
    return next(one for one in joined.watches if one.key == key), changes


def without_barred_links(register: Register, lists: Sequence[Watch]) -> dict[str, Any]:
    """The changes that drop the links of everyone on these lists."""
    links = Links(register)
    links.drop([id_ for ids in links.ids() for id_ in Guard(lists).exactly_among(ids)])
    return links.changes()


def adopt(
    folder: Folder, stores: Sequence[StoreMember], action: str, facts: dict[str, Any], changes: dict[str, Any]
) -> Entry:
    """Log an entry that takes in these stores' lists."""
    register = folder.register
    assert register
    own = [BarList(watch, register.log.last["entry"]) for watch in register.watches()]
    sources = [one for store in stores if (one := list_of(store, register.state["id"]))]
    watch, lists = joined_lists(
        register, own, sources, folder.whole() if any(one.watch.barred.size for one in sources) else folder
    )
    names, forms = watch.barred.lacking_in(register.log.barred), watch.forms.lacking_in(register.log.forms)
    lists = {name: record for name, record in lists.items() if record != register.state.get(name)}
    followed = bool(names or forms or any(record["barred"] for record in lists.values()))
    if followed:
        lists |= without_barred_links(
            register, [watch, *(register.watch_in(name[4:], one) for name, one in lists.items())]
        )
    if any(record["barred"] for name, record in lists.items() if name.startswith("key/")):
        # Pseudonyms under two keys cannot be compared.
        lists |= {f"member/{one.name}": one.record | {"doubt": timestamp()} for one in folder.whole().tracked}
    return register.record(action, facts, changes | lists, names, forms, followed)
