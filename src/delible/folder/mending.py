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
from delible.evidence.entries import DOUBT, entry_numbers
from delible.evidence.guard import Guard
from delible.evidence.key import VARIABLE
from delible.evidence.links import Links
from delible.evidence.mending import Mending
from delible.evidence.outputs import has_log
from delible.evidence.register import Register, changed
from delible.evidence.remedies import Remedies
from delible.evidence.watch import Watch
from delible.folder.adopting import BarList, joined_lists, list_of
from delible.folder.folder import Folder
from delible.folder.members.tracked import TrackedMember
from delible.folder.settling import choose_key
from delible.messages import setting


def mend_register(folder: Folder, register: Register, remedies: Remedies) -> list[str]:
    register.make_folders()
    log, staging = register.log, register.root / "files"
    sources = [one for store in folder.stores if not store.is_numbered and (one := list_of(store, None))]
    findings = _restore_own_key(register, sources, remedies.new_key)
    with suppress(StoreError):
        register.state  # noqa: B018  (which finishes an entry that was interrupted)
    log.abandon()
    mending = remedies.mend(log, staging, is_register=True)
    state = _salvaged(mending)
    if "id" not in state:
        ids = Counter(one.mark["id"] for one in sources if one.mark and one.mark["key"] == log.key.name)
        state |= {"id": max(ids, key=ids.__getitem__, default=secrets.token_hex(8)), "changed": 0}
    sources = [
        one if one.mark and one.mark["id"] == state["id"] else one._replace(mark=None, entry=0) for one in sources
    ]
    register.state, newest = state, max((one.entry for one in sources), default=0)
    sealed = mending.history.sealed
    older = any(
        one.mark
        and one.entry >= state.get("since", 0)
        and not sealed.get(one.entry, {}).get("seal", "").startswith(one.mark["seal"])
        for one in sources
    )
    lost = {
        name
        for name, record in state.items()
        if isinstance(record, dict) and "file" in record and not _loads(register, record)
    }
    try:
        check_log(log, mending.history, "")
        sound = not older and not lost
    except StoreError:
        sound = False
    named = mending.barred != log.salvage(mending.history)
    if sound and not named and not findings and not (mending.doubt and (remedies.accept_loss or remedies.receipts)):
        return [describe_doubt(mending.doubt)] if mending.doubt else []
    if not sealed and not remedies.new_key:
        findings, mending = (
            [*findings, "The register was lost, and is made again from its stores."],
            mending._replace(findings=[]),
        )
    elif older:
        findings.append("The register was older than its stores, and has taken in what they had barred since.")
    elif not sound and not mending.findings:
        findings.append("The register's head or files were lost or wrong. They were made again from its entries.")
    if newest > mending.history.length:
        mending = mending._replace(unchecked=[*mending.unchecked, [mending.history.length + 1, newest]])
    if any(one.entry >= max(mending.doubt) and one.watch.key == log.key for one in sources if mending.doubt):
        mending = mending._replace(
            doubt=[number for number in mending.doubt if number in (mending.history.latest(DOUBT) or ())]
        )
    mending = remedies.concluded(mending)
    findings += mending.findings + _without_lost(state, lost, sources, older)
    own = [
        Watch(log.key, mending.barred, mending.forms),
        *(register.watch_in(*one) for one in register.part("key").items()),
    ]
    place = mending.history.length if sealed else 0
    watch, lists = joined_lists(register, [BarList(one, place) for one in own], [] if sound else sources, folder)
    state |= lists
    findings += ["People whom the receipts name are barred again."] * named
    _commit(register, mending, watch, sources, findings, max(newest, mending.history.length) + 1)
    return findings


def _commit(
    register: Register, mending: Mending, watch: Watch, sources: Sequence[BarList], findings: list[str], number: int
) -> None:
    """A new chain starts, so the entry lists all who are barred, and the whole state."""
    state, links = register.state, Links(register)
    guard = Guard([watch, *(register.watch_in(*one) for one in register.part("key").items())])
    for ids in list(links.ids()):
        links.drop([id_ for id_, exactly in guard.among(ids).items() if exactly])
    state = changed(state, links.changes() | {"changed": number, "since": number})
    for name, record in register.part("member").items():
        model = TrackedMember(name, record, register)
        if "file" in record and model.people.barred.holds(watch.barred.pseudonyms()).any() and "doubt" not in record:
            state[f"member/{name}"] = record | {"doubt": timestamp()}
    known = {entry.get("folder") for entry in mending.history.sealed.values()}
    theirs = [
        entry
        for one in sources
        if one.history
        for entry in one.history.sealed.values()
        if entry.get("folder") not in known
    ]
    strangers = sorted({name for entry in theirs for name in entry.get("strangers", ())})
    strangers = list(compress(strangers, watch.barred.holds(strangers) | watch.forms.holds(strangers)))
    lifted = mending.barred.lacking_in(watch.barred) or mending.forms.lacking_in(watch.forms)
    unchecked = mending.unchecked or ([[number - 1] * 2] if lifted else [])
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


def _loads(register: Register, record: dict[str, Any]) -> bool:
    with suppress(DamagedStoreError):
        return register.load(record) is not None
    return False


def _without_lost(state: dict[str, Any], lost: set[str], sources: Sequence[BarList], older: bool) -> list[str]:
    """Mend the state where files are lost, or where the stores remember more. Returns the findings."""
    marks = [one.mark for one in sources if one.mark] if older else []
    newest: dict[str, Any] = max(marks, key=lambda mark: mark["entry"], default={})
    columns = {f"column/{name}" for name in newest.get("columns", ())} - state.keys()
    models = {f"member/{name}" for name in newest.get("tracked", ())} - state.keys()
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
