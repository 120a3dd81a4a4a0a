"""The commands' results as lines for people."""

from collections.abc import Iterable, Iterator
from typing import Any

from delible.cli.console import table
from delible.messages import counted, quoted
from delible.report.wording import (
    amount,
    describe_catalogue,
    describe_driver,
    describe_entry,
    describe_quality,
    describe_trait,
    describe_trial,
    feature_rows,
    people,
    ranking_rows,
    segment_name,
    shortened,
)

Result = dict[str, Any]
_ABREAST = 8  # segments in one table
_LISTED = 100  # more columns of plain numbers than this, such as a network's features, share a line


def _status(result: Result) -> Iterator[str]:
    yield f"The store has {counted(result['rows'], 'row')} of {people(result['subjects'])}."
    yield f"Fingerprint ({result['algorithm']}, {result['guarantee']}): {result['fingerprint']}"


def _segments(result: Result) -> list[str]:
    rows = [
        [
            segment_name(segment),
            f"{segment['rows']:,}",
            f"{segment['subjects']:,}",
            "; ".join(describe_trait(result, segment, trait) for trait in segment["traits"]) or "-",
        ]
        for segment in result["segments"]
    ]
    return table([["Segment", "Rows", "People", "What sets it apart (overall in brackets)"], *rows], right=(1, 2))


def _predictor(result: Result) -> Iterator[str]:
    what = f"A {result['task']} of {quoted(result['target'])}."
    if "quality" not in result:
        yield f"{what} `delible show` tests it on people whom it did not train on, and says what drives it."
        return
    yield f"{what} On people whom it did not train on:"
    yield from describe_quality(result)
    if rows := [
        [shortened(one["column"]), amount(one["importance"], True), describe_driver(result, one)]
        for one in result["drivers"]
    ]:
        yield from ["", *table([["Column", "Importance", "Mean prediction, at usual values"], *rows], right=(1,))]


def _recommender(result: Result) -> Iterator[str]:
    yield describe_catalogue(result)
    if "quality" not in result:
        yield "`delible show` tests it on people whom it did not train on, and lists some similar items."
        return
    yield describe_trial(result)
    yield from ["", *table(ranking_rows(result), right=(1, 2, 3))] if result["quality"] else []
    if rows := [
        [shortened(one["item"]), f"{one['people']:,}", ", ".join(shortened(like["item"]) for like in one["similar"])]
        for one in result["examples"]
    ]:
        yield from ["", *table([["Popular item", "People", "Most like it"], *rows], right=(1,))]


def _model(result: Result) -> Iterable[str]:
    if "item" in result:
        return _recommender(result)
    return _segments(result) if "segments" in result else _predictor(result) if "target" in result else []


def fitted(result: Result) -> Iterator[str]:
    yield f"Ids: column {quoted(result['id'])}." if result["id"] else "Ids: row numbers from 1, as there was no --id."
    rows = [
        [
            shortened(name),
            kind,
            len(result["means"][name]) if isinstance(result["means"].get(name), dict) else "",
            f"{blanks:,}",
        ]
        for (name, kind), blanks in zip(result["kinds"].items(), result["blanks"].values(), strict=True)
    ]
    plain = [row for row in rows if row[1:] == ["number", "", "0"]]
    if len(plain) > _LISTED:
        rows = [row for row in rows if row[1:] != plain[0][1:]]
        rows.append([f"{len(plain):,} from {plain[0][0]} to {plain[-1][0]}", *plain[0][1:]])
    yield from ["", *table([["Column", "Kind", "Categories", "Blanks"], *rows], right=(2, 3)), ""]
    yield from [*_model(result), "", *_status(result)]


def shown(result: Result) -> Iterator[str]:
    yield from _model(result)
    features = feature_rows(result) if "segments" in result else []
    for first in range(0, result.get("k", 0), _ABREAST):
        clusters = range(first, min(first + _ABREAST, result["k"]))
        rows = [[row.name, row.overall, *(row.cells[cluster].text for cluster in clusters)] for row in features]
        yield from ["", *table([["Mean or share", "All", *clusters], *rows], right=range(1, _ABREAST + 2))]
    yield from ["", *_status(result)]


def forgotten(result: Result, removal: bool) -> Iterator[str]:
    verb = ("Removed", "Would remove") if removal else ("Erased", "Would erase")
    yield f"{verb[result['dry_run']]} {people(result['erased'])} ({counted(result['rows_removed'], 'row')})."
    for key, label in (
        ("already_erased", "Already erased"),
        ("missing", "Matched nobody" if result.get("unmatched") else "Unknown"),
    ):
        if result[key]:
            yield f"{label}: {result[key]:,}."
    if "moved" in result:
        yield f"Rows whose cluster or prediction changes: {result['moved']:,}."
    if result.get("stores"):
        rows = [
            [
                one["store"],
                f"{one['algorithm']} ({one['guarantee']})",
                *(f"{one[key]:,}" for key in ("erased", "rows_removed", "subjects")),
            ]
            for one in result["stores"]
        ]
        yield from table([["Store", "Algorithm", "People", "Rows", "People in it now"], *rows], (2, 3, 4))
    yield from pending(result)
    yield from ["Nothing was changed."] if result["dry_run"] else [] if "stores" in result else _status(result)


def added(result: Result) -> Iterator[str]:
    back = f", {result['readmitted']:,} of them readmitted" if result["readmitted"] else ""
    new = counted(result["added"], "new person", "new people")
    yield f"Added {counted(result['rows_added'], 'row')}, with {new}{back}."
    yield from _status(result)


def updated(result: Result) -> Iterator[str]:
    counts = ", ".join(f"{result[key]:,} {key}" for key in ("updated", "added", "unchanged", "dropped"))
    yield f"People: {counts}, {result['skipped_erased']:,} skipped as erased."
    yield from ["Nothing was changed."] if result["dry_run"] else _status(result)


def repaired(result: Result) -> Iterator[str]:
    findings = [
        *result["findings"],
        *(f"{one['store']}: {text}" for one in result.get("stores", ()) for text in one["findings"]),
    ]
    yield from findings or ["Nothing was wrong."] * result.get("complete", True)
    yield from pending(result) if "stores" in result else _status(result)


def pending(result: Result) -> list[str]:
    rows = [
        [one["member"], one["request"] or "-", one["since"] or "-", one["next"]] for one in result.get("pending", ())
    ]
    return ["", *table([["Pending in", "Request", "Since", "Next"], *rows])] if rows else []


def status(result: Result) -> Iterator[str]:
    rows = [
        [
            one["name"],
            one["algorithm"] or one["kind"],
            one["guarantee"] or "-",
            "-" if one["people"] is None else f"{one['people']:,}",
        ]
        for one in result["members"]
    ]
    yield from table([["Member", "Kind", "Guarantee", "People"], *rows], right=(3,)) if rows else ["It has no members."]
    if result["erased"] is not None:
        outcome = f"{people(result['erased'])} erased, and {result['unmatched']:,} matched nobody"
        yield f"{counted(result['requests'], 'request')}: {outcome}."
    if rows := [[one["request"] or "-", one["time"], one["unmatched"]] for one in result["unmatched_requests"]]:
        yield from ["", *table([["Request", "Time", "Matched nobody"], *rows], right=(2,))]
    yield from pending(result) or ["Nothing is pending."]


def _outcome(check: Result) -> str:
    return "UNSURE" if check["check"] == "approximate" else "ok" if check["ok"] else "FAILED"


def verified(result: Any) -> Iterator[str]:
    stores = any("store" in one for one in result["checks"])
    yield from table(
        [[_outcome(one), *[one.get("store", "")] * stores, one["check"], one["detail"]] for one in result["checks"]]
    )
    yield f"{result.verdict}: {result['fingerprint']}" if result and result["fingerprint"] else f"{result.verdict}."


def receipt_checked(result: Result) -> Iterator[str]:
    if (receipt := result["receipt"]) and (receipt.get("approximate") or receipt.get("guarantee") == "approximate"):
        yield receipt["statement"]
    yield f"{'Genuine' if result else 'Not shown to be genuine'}. {result['detail']}"
    if not receipt:
        return
    yield f"Request: {receipt['request'] or '(no reference)'}"
    for part in receipt.get("stores", [receipt]):
        store = f"{part['store']}: " if "store" in part else ""
        done = describe_entry(part | {"action": "remove" if "reason" in part else "forget"})
        yield f"{part['time']}  {store}{done}; {part['guarantee']}."
        yield from [f"  People: {', '.join(part['people'])}"] if "people" in part else []
    waiting = {one["member"] for one in receipt.get("pending", ())}
    yield from (
        f"{one['member']}: {one['guarantee']}." for one in receipt.get("tracked", ()) if one["member"] not in waiting
    )
    if receipt.get("unmatched"):
        yield f"Matched nobody: {receipt['unmatched']:,}."
    yield from [f"NOT COMPLETE at {receipt['issued']}.", *pending(receipt)] if receipt.get("pending") else []


def logged(entries: list[Result]) -> list[str]:
    stores = ["store"] * any("store" in entry for entry in entries)
    rows = [
        [
            one["entry"],
            one["time"],
            describe_entry(one),
            "" if one.get("store") == "delible-register" else f"{one['rows']:,}",
            *map(one.get, stores),
            one.get("request") or "",
        ]
        for one in entries
    ]
    return table([["Entry", "Time", "What happened", "Rows after", *map(str.title, stores), "Request"], *rows], (0, 3))
