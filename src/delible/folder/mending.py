"""Making a register whole again, from what is left of its log and from its stores."""

import secrets
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import compress
from typing import Any

from delible.disk import timestamp
from delible.errors import DamagedStoreError, MissingKeyError, StoreError
from delible.evidence.checks import check_log, describe_doubt
from delible.evidence.entries import DOUBT, FORMS, entry_numbers
from delible.evidence.history import History
from delible.evidence.key import VARIABLE
from delible.evidence.mending import Mending
from delible.evidence.outputs import has_log
from delible.evidence.register import Register, changed
from delible.evidence.remedies import Remedies
from delible.evidence.watch import Watch
from delible.folder.adopting import BarList, joined_lists, list_of, without_barred_links
from delible.folder.folder import Folder
from delible.folder.settling import choose_key
from delible.messages import setting


def mend_register(folder: Folder, register: Register, remedies: Remedies) -> list[str]:
    """Returns the findings. A sound register is left as it is."""
    register.make_folders()
    log, stores = (
        register.log,
        [one for store in folder.stores if not store.is_numbered and (one := list_of(store, None))],
    )
    findings = _restore_own_key(register, stores, remedies.new_key)
    with suppress(StoreError):
        register.state  # noqa: B018  (which finishes an entry that was interrupted)
    log.abandon()
    mending = remedies.mend(log, register.root / "files", is_register=True)
    register.state = state = _salvaged(mending)
    ids = Counter(one.mark["id"] for one in stores if one.mark and one.mark["key"] == log.key.name)
    state.setdefault("id", max(ids, key=ids.__getitem__, default=secrets.token_hex(8)))
    stores = [one if one.mark and one.mark["id"] == state["id"] else one._replace(mark=None, entry=0) for one in stores]
    older = any(_knows_more(one, mending.history, state.get("since", 0)) for one in stores)
    lost = {name for name, record in state.items() if not _loads(register, record)}
    sound = not older and not lost and _is_intact(mending)
    if remedies.receipts and (mending.barred, mending.forms) != (
        log.salvage(mending.history),
        log.salvage(mending.history, FORMS),
    ):
        findings.append("People whom the receipts name are barred again.")
    if sound and not findings and not (mending.doubt and (remedies.accept_loss or remedies.receipts)):
        return [describe_doubt(mending.doubt)] if mending.doubt else []
    if not mending.history.sealed and not remedies.new_key:
        mending = mending._replace(findings=["The register was lost, and is made again from its stores."])
    elif older:
        findings.append("The register was older than its stores, and has taken in what they had barred since.")
    elif not sound and not mending.findings:
        findings.append("The register's head or files were lost or wrong. They were made again from its entries.")
    if older and not any(one.mark and one.watch.key == log.key for one in stores):
        findings.append(
            "No store has the register's key, so requests by email, and ids that matched nobody, may be lost. Send "
            "them again."
        )
    mending = remedies.concluded(_up_to(mending, stores))
    findings += mending.findings + _without_lost(state, lost, stores, older)
    _commit(folder, register, mending, [] if sound else stores, findings)
    return findings


def _knows_more(store: BarList, history: History, since: int) -> bool:
    """Whether it has followed an entry that the register lacks, and that no repair has taken in."""
    if not store.mark or store.entry < since:
        return False
    return not history.sealed.get(store.entry, {"seal": ""})["seal"].startswith(store.mark["seal"])


def _is_intact(mending: Mending) -> bool:
    with suppress(StoreError):
        return check_log(mending.log, mending.history, "")[0]
    return False


def _up_to(mending: Mending, stores: Sequence[BarList]) -> Mending:
    """Numbers go on from the newest that a store has followed. One that followed a lost entry has its people."""
    length, earlier = mending.history.length, mending.history.latest(DOUBT) or ()
    newest = max((one.entry for one in stores), default=0)
    copied = max((one.entry for one in stores if one.watch.key == mending.log.key), default=0)
    unchecked = [*mending.unchecked, *[[length + 1, newest]] * (newest > length)]
    return mending._replace(unchecked=unchecked, doubt=[one for one in mending.doubt if one > copied or one in earlier])


def _commit(
    folder: Folder, register: Register, mending: Mending, stores: Sequence[BarList], findings: list[str]
) -> None:
    """The entry lists the whole state, and each store is to follow it."""
    history, others = mending.history, register.part("key").items()
    own = [Watch(register.log.key, mending.barred, mending.forms), *(register.watch_in(*one) for one in others)]
    place, number = (
        history.length if history.sealed else 0,
        max([history.length, *(last for _, last in mending.unchecked)]) + 1,
    )
    watch, lists = joined_lists(register, [BarList(one, place) for one in own], stores, folder)
    register.state |= lists
    unlinked = without_barred_links(
        register, [watch, *(register.watch_in(*one) for one in register.part("key").items())]
    )
    state = changed(register.state, unlinked | {"changed": number, "since": number})
    known = history.tokens()
    theirs = (entry for one in stores if one.history for entry in one.history.sealed.values())
    strangers = sorted(
        {name for entry in theirs if entry.get("folder") not in known for name in entry.get("strangers", ())}
    )
    strangers = list(compress(strangers, watch.barred.holds(strangers) | watch.forms.holds(strangers)))
    # Only an entry that starts a new chain can take people off the list.
    lifted = mending.barred.lacking_in(watch.barred) or mending.forms.lacking_in(watch.forms)
    unchecked = mending.unchecked or [[number - 1] * 2] * bool(lifted)
    mending = mending._replace(barred=watch.barred, forms=watch.forms, unchecked=unchecked)
    register.unfinished = True
    facts = {"findings": findings, "strangers": strangers, "rows": 0, "subjects": 0, "changes": state}
    register.write(mending.entry(facts, number), state)


def _restore_own_key(register: Register, sources: Sequence[BarList], new_key: bool) -> list[str]:
    log = register.log
    if (key := log.key_if_here) and log.is_keyed_by(key):
        return []
    names = {one.mark["key"] for one in sources if one.mark}
    if entry_numbers(log.folder) or has_log(register.root):
        if key := next((one.watch.key for one in sources if log.is_keyed_by(one.watch.key)), None):
            log.take_key(key)
            return ["The register's key was lost, and a store's copy has taken its place."]
    elif own := [one for one in sources if one.watch.key.name in names] or list(sources):
        choose_key(register, own)
    elif not new_key and not log.key_if_here:
        raise MissingKeyError(
            f"No store's key is here to make the register from. Set {VARIABLE} or, if it is lost for good, give "
            f"{setting('new_key', True)}."
        )
    return []


def _salvaged(mending: Mending) -> dict[str, Any]:
    """The head's state, with the changes of any later entries. A repair's entry has the whole state."""
    state, after = (dict(mending.head.settings), mending.head.entry) if mending.head else ({}, 0)
    for entry in (one for one in mending.history.sealed.values() if one["entry"] > after):
        state = changed({} if entry["action"] == "repair" else state, entry["changes"])
    return state


def _loads(register: Register, record: Any) -> bool:
    with suppress(DamagedStoreError):
        return not (isinstance(record, dict) and "file" in record) or register.load(record) is not None
    return False


def _without_lost(state: dict[str, Any], lost: set[str], sources: Sequence[BarList], older: bool) -> list[str]:
    """Mend the state where files are lost, or where the stores remember more. Returns the findings."""
    marks = [one.mark for one in sources if one.mark] if older else []
    newest: dict[str, Any] = max(marks, key=lambda mark: mark["entry"], default={})
    columns = {f"column/{name}" for name in newest.get("columns", ())} - state.keys()
    models = {
        f"member/{name}"
        for name, file in newest.get("tracked", {}).items()
        if state.get(f"member/{name}", {}).get("file", "") != file
    }
    if any(name.startswith("links/") for name in lost):
        lost |= {name for name in state if name.startswith("links/")}
        columns |= {name for name in state if name.startswith("column/")}
    findings = ["Links were lost. Run `delible link` again."] * bool(columns)
    findings += ["Links that were made since may be missing. Run `delible link` again."] * (
        older and not columns and bool(newest.get("columns"))
    )
    for name in lost:
        record, kind = state.pop(name), name.partition("/")[0]
        if kind == "key":
            state[name] = {"secret": record["secret"], "barred": 0}
            findings.append(
                "A list of the barred under an older key was lost. Only a store that has that key still has it."
            )
        models |= {name} if record.get("kind") == "tracked" else set()
    state |= {name: {"lost": True} for name in columns} | {
        name: {"kind": "tracked", "clear": 0, "doubt": timestamp()} for name in models
    }
    return findings + [f"It was lost who is in {name.partition('/')[2]}. Track it again." for name in sorted(models)]
