"""Checking receipts against the logs that they came from."""

from collections.abc import Sequence
from pathlib import Path

from delible.evidence import receipts
from delible.evidence.barred import Barred
from delible.evidence.checks import Witness
from delible.evidence.entries import Entry
from delible.evidence.key import Key
from delible.evidence.outcome import Outcome
from delible.evidence.receipts import Receipt
from delible.evidence.watch import hash_values
from delible.messages import counted, listed


def check_receipts(saved: dict[Path, Receipt], witnesses: Sequence[Witness], ids: list[str], whole: bool) -> Outcome:
    """`ids` are those that the receipts should be about. If `whole`, every part of a receipt must find its log."""
    covered: list[set[str]] = [set() for _ in witnesses]
    entries, wrong, removed = {}, [], [set[str]() for _ in witnesses]
    values: list[tuple[str, list[str]]] = []
    for path, receipt in saved.items():
        matches, fault = _match(receipt, witnesses, whole)
        wrong += [f"{path} ({fault})"] if fault else []
        for place, entry in matches:
            covered[place].update(entry["pseudonyms"])
            values += entry.get("values", {}).items()
            removed[place].update(entry.get("removed", ()))
            entries[place, entry["entry"]] = entry["time"]
    if wrong:
        return False, f"Not matching the log: {listed(wrong, quote=False)}."
    pairs = list(zip(witnesses, covered, strict=True))
    if back := max(len(names & one.returned) for one, names in pairs):
        return False, f"Of the people whom the receipts cover, {back:,} are in the store again."
    detail = _matched(len(saved), entries)
    if readmitted := max(int((~one.barred.holds(sorted(names))).sum()) for one, names in pairs if one.history.length):
        detail += f" Of those erased, {readmitted:,} have been readmitted since."
    if not ids:
        return True, detail
    pairs = [(one, names | more) for (one, names), more in zip(pairs, removed, strict=True)]
    named = {id_ for one, names in pairs for id_ in Barred.of(names).among(ids, one.key)}
    named |= {id_ for one, _ in pairs for id_ in _values_among(values, ids, one.key)}
    subject = "It covers" if len(saved) == 1 else "They cover"
    return bool(named), f"{detail} {subject} {len(named) or 'none':} of the {counted(len(ids), 'id')}."


def _values_among(values: list[tuple[str, list[str]]], ids: list[str], key: Key) -> set[str]:
    """Those that are values of a link, by which a request came."""
    hashes = {column: dict(zip(hash_values(key, column, ids), ids, strict=True)) for column in dict(values)}
    return {hashes[column][one] for column, some in values for one in some if one in hashes[column]}


def _match(receipt: Receipt, witnesses: Sequence[Witness], whole: bool) -> tuple[list[tuple[int, Entry]], str | None]:
    """The entries that a receipt's parts stand for, each after its log's place; and what is wrong, if anything."""
    matches, faults, parts = [], [], receipts.parts_of(receipt)
    if receipt["format"] == 3 and any(receipts.is_signed_by(part, one.key) for part in parts for one in witnesses):
        parts, whole = [receipt, *receipt["stores"]], False  # it is signed whole, so any one log can vouch for it
    for part in parts:
        found = [receipts.fault_in(part, one.key, one.history, one.fingerprint) for one in witnesses]
        places = [place for place, fault in enumerate(found) if fault is None]
        matches += [(place, witnesses[place].history.sealed[part["entry"]]) for place in places]
        if not places:
            gone = (
                f"its part for {part['store']} was altered, or that store is not here"
                if whole and "store" in part
                else None
            )
            faults.append(next((fault for fault in found if fault != receipts.UNSIGNED), gone or receipts.UNSIGNED))
    if matches and not (whole and faults):
        return matches, None
    return [], next((fault for fault in faults if fault != receipts.UNSIGNED), receipts.UNSIGNED)


def _matched(count: int, entries: dict[tuple[int, int], str]) -> str:
    first, last = min(entries.values()), max(entries.values())
    if count == len(entries) == 1:
        return f"The receipt matches entry {min(entries)[1]} of the log, at {first}."
    subject = "The receipt matches" if count == 1 else f"All {count:,} receipts match"
    return f"{subject} the log, in {counted(len(entries), 'entry', 'entries')} from {first} to {last}."
