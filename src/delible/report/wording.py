"""Models and log entries in words, for the terminal and the page alike."""

import math
from collections import Counter
from datetime import datetime
from typing import Any, NamedTuple

from delible.messages import counted, listed

Result = dict[str, Any]
_CATEGORIES = 8  # of one column, in a table
_EXTRAS = {
    "readmitted": "readmitted",
    "already_erased": "already erased",
    "missing": "unknown",
    "unmatched": "matched nobody",
    "dropped": "dropped",
    "skipped_erased": "skipped as erased",
    "erased_again": "erased again",
}


def people(count: int) -> str:
    return counted(count, "person", "people")


def shortened(text: str, most: int = 48) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


def amount(value: float | str | None, share: bool = False) -> str:
    if value is None or isinstance(value, str):
        return value or "-"
    if share:
        return "<1%" if 0 < value < 0.005 else ">99%" if 0.995 <= value < 1 else f"{value:.0%}"
    if not 1e-4 <= abs(value) < 1e15:
        return f"{value:.3g}"
    return f"{value:{_grouping(value)}.{max(0, 2 - math.floor(math.log10(abs(value))))}f}"


def _grouping(value: float) -> str:
    return "," * (abs(value) >= 10_000)  # four digits may be a year


def _pick(values: Result, column: str, category: str | None) -> Any:
    return values[column] if category is None else values[column][category]


def _amount_of(shown: Result, means: Result, column: str, category: str | None) -> str:
    return amount(_pick(means, column, category), category is not None or shown["kinds"][column] == "boolean")


def _name(column: str, category: str | None) -> str:
    return shortened(column) if category is None else f"{shortened(column)}: {shortened(category)}"


def segment_name(segment: Result) -> str:
    number, name = segment["cluster"], segment.get("segment")
    return str(number) if name in (None, f"segment {number}") else f"{number} {shortened(name)}"  # a draft's own name


def describe_trait(shown: Result, segment: Result, trait: Result) -> str:
    feature = trait["column"], trait["category"]
    own, usual = (_amount_of(shown, means, *feature) for means in (segment["means"], shown["means"]))
    return f"{_name(*feature)} {own} ({usual})"


class Cell(NamedTuple):
    text: str
    deviations: float


class FeatureRow(NamedTuple):
    name: str
    overall: str
    cells: list[Cell]  # by segment


def feature_rows(shown: Result) -> list[FeatureRow]:
    """A row for each numeric column, and for the categories that differ most between segments."""
    rows, segments = [], shown["segments"]
    for column, overall in shown["means"].items():
        categories: list[Any] = [None]
        if isinstance(overall, dict):
            largest = {label: max(segment["means"][column][label] or 0 for segment in segments) for label in overall}
            common = sorted(overall.keys() - set(shown["rare_categories"].get(column, ())))
            categories = sorted(sorted(common, key=largest.__getitem__, reverse=True)[:_CATEGORIES])
        for category in categories:
            feature = column, category
            cells = [
                Cell(_amount_of(shown, one["means"], *feature), _pick(one["deviations"], *feature)) for one in segments
            ]
            rows.append(FeatureRow(_name(*feature), _amount_of(shown, shown["means"], *feature), cells))
    return rows


def describe_quality(shown: Result) -> list[str]:
    if not (quality := shown["quality"]):
        return ["There are too few rows with a target to test the model on people whom it did not train on."]
    if shown["classes"] is None:
        explained = "" if quality["r2"] is None else f"R² {quality['r2']:.3f}. "
        result = f"{explained}Mean error {amount(quality['mae'])}, against {amount(quality['baseline'])} for the mean."
    else:
        result = f"Accuracy {quality['accuracy']:.1%}, against {quality['baseline']:.1%} for the commonest class."
        result += f" AUC {quality['auc']:.3f}." if "auc" in quality else ""
    method = (
        f"That is a trial model with the same settings, fitted on {counted(quality['trained_rows'], 'row')} and tested "
        f"on {quality['rows']:,} of other people."
    )
    return [result, method]


def describe_catalogue(shown: Result) -> str:
    items, pairs = counted(shown["items"], "item"), counted(shown["pairs"], "pair")
    rare = f" Items that under 5 people have ({shown['rare_items']:,}) are not named here." * bool(shown["rare_items"])
    return f"A recommender of {items}, from {pairs} of a person and an item.{rare}"


def describe_trial(shown: Result) -> str:
    if not (quality := shown["quality"]):
        return "Too few people have 5 or more items to test the model on people whom it did not train on."
    return (
        f"A trial model with the same settings was fitted on {people(quality['trained_subjects'])}, and had to find a "
        f"hidden fifth of the items of {quality['subjects']:,} others."
    )


def ranking_rows(shown: Result) -> list[list[str]]:
    """With a header."""
    figures = {shown["algorithm"]: shown["quality"], "popular items": shown["quality"]["baseline"]}
    rows = [
        [name, f"{one['recall']:.3f}", f"{one['ndcg']:.3f}", f"{one['coverage']:.1%}"] for name, one in figures.items()
    ]
    return [["Ranking", "Recall@20", "NDCG@10", "Coverage"], *rows]


def driver_values(driver: Result) -> list[str]:
    if driver["kind"] == "boolean":
        return ["yes" if value else "no" for value in driver["values"]]
    return [shortened(one, 32) if isinstance(one, str) else f"{one:{_grouping(one)}.10g}" for one in driver["values"]]


def describe_driver(shown: Result, driver: Result) -> str:
    """The lowest and the highest mean prediction, with the values that give them."""
    points, share = list(zip(driver["predictions"], driver_values(driver), strict=True)), driver["class"] is not None
    if len(points) < 2:
        return "-"
    ends = [one for one in points if one in (min(points), max(points))]
    what = shortened(f"{shown['target']} {driver['class']}" if share else shown["target"])
    return f"{what}: " + ", ".join(f"{amount(mean, share)} at {value}" for mean, value in ends)


def days_between(start: str, end: str) -> int:
    return (datetime.fromisoformat(end) - datetime.fromisoformat(start)).days


def describe_entry(entry: Result) -> str:
    action, counts = entry["action"], Counter({name: one for name, one in entry.items() if type(one) is int})
    gone = f"{people(counts['erased'])} ({counted(counts['rows_removed'], 'row')})"
    texts = {
        "fit": f"Fitted {people(counts['subjects'])}",
        "refit": f"Fitted again, on {people(counts['subjects'])}",
        "add": f"Added {counted(counts['rows_added'], 'row')} ({counted(counts['added'], 'new person', 'new people')})",
        "forget": f"Erased {gone}",
        "remove": f"Removed {gone} without barring them: {entry.get('reason')}",
        "readmit": f"Readmitted {people(counts.pop('readmitted', 0) if action == 'readmit' else 0)}",
        "update": f"Updated {people(counts['updated'])}" + f", {counts['added']:,} new" * bool(counts["added"]),
        "repair": "Repaired" + ", and began a new chain" * bool(entry.get("unchecked")),
        "init": "Started the register",
        "join": f"Took in {listed(entry['members'], quote=False) or 'a change of members'}"
        if "members" in entry
        else "Caught up with the register" + f", and erased {gone}" * bool(counts["erased"]),
        "link": f"Linked {listed(entry.get('columns', ()), quote=False)}"
        + f" of {people(counts['people'])}" * ("people" in entry),
        "track": f"Tracked {entry.get('member')}, with {people(counts['people'])}",
        "train": f"Trained {entry.get('member')} on {people(counts['people'])}"
        + f", to erase {counts['erased']:,}" * bool(counts["erased"])
        + f", by {entry.get('method')}" * (entry.get("method") not in ("train", "sisa")),
        "audit": f"Audited {entry.get('member')}: {entry.get('verdict')}",
        "retire": f"Retired {entry.get('member')}",
    }
    counts["missing"] -= min(counts["missing"], counts["unmatched"])
    extras = "".join(f", {counts[key]:,} {label}" for key, label in _EXTRAS.items() if counts[key])
    return texts.get(action, str(action)) + extras
