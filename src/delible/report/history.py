"""A log on a page: plots, the latest entries, and a row for each month, so that a long one stays readable."""

from collections import Counter, defaultdict
from itertools import accumulate
from typing import Any

from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from delible.report.page import ACCENT, WARM, embedded, new_figure, render
from delible.report.wording import Result, describe_entry

_LATEST = 15


def history_of(entries: list[Result], plot: bool = True) -> dict[str, Any]:
    """What `history.html` shows."""
    rows = [entry | {"text": describe_entry(entry)} for entry in reversed(entries)]
    return {
        "plot": _plot(entries) if plot and len(entries) > 1 else None,
        "latest": rows[:_LATEST],
        "earlier": rows[_LATEST:],
        "months": _months(entries) if len(entries) > _LATEST else [],
    }


def history_page(shown: Result, entries: list[Result], erased: int, claims: Result) -> str:
    """For a family that has no page of its own."""
    return render("model.html", shown=shown, erased=erased, claims=claims, history=history_of(entries))


def _months(entries: list[Result]) -> list[tuple[str, Counter[str]]]:
    months: dict[str, Counter[str]] = defaultdict(Counter)
    for entry in entries:
        counts = months[entry["time"][:7]]
        counts[entry["action"]] += 1
        counts.update({name: entry.get(name, 0) for name in ("erased", "readmitted") if entry["action"] != "remove"})
    return sorted(months.items(), reverse=True)


def _plot(entries: list[Result]) -> str:
    figure, panels = new_figure(9, 2.4, 2)
    erased = accumulate(
        (one.get("erased", 0) * (one["action"] != "remove") - one.get("readmitted", 0) for one in entries),
        lambda a, b: max(0, a + b),
    )
    series = [
        ("people in the store", [entry["subjects"] for entry in entries], ACCENT),
        ("people erased so far", list(erased), WARM),
    ]
    for panel, (label, values, colour) in zip(panels, series, strict=True):
        numbers = [entry["entry"] for entry in entries]
        panel.step(numbers, values, where="post", color=colour, marker="." if len(entries) < 80 else "")
        panel.set(xlabel="log entry", ylabel=label)
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        whole = MaxNLocator(4, integer=True, min_n_ticks=1)
        panel.yaxis.set(major_locator=whole, major_formatter=StrMethodFormatter("{x:,.0f}"))
    return embedded(figure)
