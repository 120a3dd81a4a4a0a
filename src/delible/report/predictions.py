"""The page for a store that predicts a target: its quality, its drivers and its history. It shows no record."""

import warnings
from datetime import date
from textwrap import fill
from typing import Any

from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import FuncFormatter, MaxNLocator

from delible.messages import printable
from delible.report.history import history_of
from delible.report.page import ACCENT, INK, WARM, embedded, new_figure, render
from delible.report.wording import Result, amount, describe_driver, describe_quality, driver_values, shortened

_CURVES = 4  # in a row
_LINES = (ACCENT, WARM, "#2f855a", "#6b46c1", "#b7791f", INK)


def predictions_page(shown: Result, entries: list[Result], erased: int, claims: Result) -> str:
    quality, varied = shown["quality"], [one for one in shown["drivers"] if len(one["values"]) > 1]
    curves = shown.get("curves", [])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the tables have the same text, in the browser's fonts
        plots = {
            "quality": quality and _quality(shown),
            "effects": varied and _effects(shown, varied[:_CURVES]),
            "curves": [_curves(curves, first) for first in range(0, len(curves), _CURVES)],
        }
    return render(
        "predictions.html",
        shown=shown,
        erased=erased,
        claims=claims,
        history=history_of(entries),
        plots=plots,
        summary=describe_quality(shown),
        describe_driver=describe_driver,
        amount=amount,
    )


def _plain(text: str, most: int = 28, width: int = 99) -> str:
    """Between dollar signs, matplotlib would read a formula."""
    return fill(printable(shortened(text, most)), width).replace("$", r"\$")


def _amounts(axis: Any, share: bool, steps: int = 5) -> None:
    axis.set_major_locator(MaxNLocator(steps, steps=[1, 2, 2.5, 5, 10]))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:.3g}%" if share else f"{value:,.10g}"))


def _quality(shown: Result) -> str:
    quality, classifies = shown["quality"], shown["classes"] is not None
    figure, panels = new_figure(9, 3.2, 2)
    if "roc" in quality:
        panels[0].plot([0, 1], [0, 1], ":", color="grey")
        panels[0].plot(*zip(*quality["roc"], strict=True), color=ACCENT)
        panels[0].set(title=f"ROC curve (AUC {quality['auc']:.3f})", xlabel="false alarms", ylabel="found")
        for axis in (panels[0].xaxis, panels[0].yaxis):
            _amounts(axis, True)
    else:
        names = ["this model", "the commonest\nclass" if classifies else "the mean"]
        heights, colours = [quality["accuracy" if classifies else "mae"], quality["baseline"]], [ACCENT, "grey"]
        panels[0].bar(names, heights, width=0.5, color=colours, edgecolor=colours)
        panels[0].set(title="Accuracy" if classifies else "Mean error")
        _amounts(panels[0].yaxis, classifies)
    if points := quality["calibration"]:
        ends = [min(map(min, points)), max(map(max, points))]
        panels[1].plot(ends, ends, ":", color="grey")
        panels[1].plot(*zip(*points, strict=True), "o-", color=WARM)
    labels = ("predicted", "actual") if "roc" in quality or not classifies else ("confidence", "right")
    panels[1].set(title="Calibration, in groups of rows", xlabel=labels[0], ylabel=labels[1])
    for axis in (panels[1].xaxis, panels[1].yaxis):
        _amounts(axis, classifies)
    return embedded(figure)


def _effects(shown: Result, drivers: list[Result]) -> str:
    figure, panels = new_figure(9, 3, len(drivers))
    for panel, driver in zip(panels, drivers, strict=True):
        places, labels = range(len(driver["values"])), [_plain(text, 16) for text in driver_values(driver)]
        ordered = driver["kind"] in ("number", "date")
        panel.plot(places, driver["predictions"], "o-" if ordered else "o", color=ACCENT)
        panel.set_xticks(places, labels, rotation=35, ha="right", fontsize=8)
        what = shown["target"] if driver["class"] is None else f"{shown['target']}: {driver['class']}"
        panel.set_title(_plain(driver["column"], 22), fontsize=10)
        panel.set_ylabel(_plain(what), fontsize=9)
        panel.margins(x=0.15)
        _amounts(panel.yaxis, driver["class"] is not None)
    low, high = min(panel.get_ylim()[0] for panel in panels), max(panel.get_ylim()[1] for panel in panels)
    for panel in panels:
        panel.set_ylim(low, high)
    return embedded(figure)


def _curves(curves: list[Result], first: int) -> str:
    """One row of an additive model's curves. A row has one scale, so that its columns can be compared."""
    figure, panels = new_figure(9, 2.6, _CURVES)
    row = curves[first : first + _CURVES]
    for panel, curve in zip(panels, row, strict=False):
        places, is_ordered = curve["values"], curve["kind"] in ("number", "date")
        if curve["kind"] == "date":
            places = list(map(date.fromisoformat, places))
            panel.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=5))
            panel.xaxis.set_major_formatter(ConciseDateFormatter(locator, show_offset=False))
        elif is_ordered:
            _amounts(panel.xaxis, False, 3)
        else:
            panel.set_xticks(places := range(len(places)), [_plain(text, 14) for text in driver_values(curve)])
            panel.tick_params("x", labelrotation=90 if len(places) > 2 else 0)
            panel.margins(x=0.5 / len(places))
        panel.axhline(0, color="grey", linewidth=0.6)
        for effects, colour in zip(curve["effects"], _LINES, strict=False):
            panel.plot(places, effects, ".-" if is_ordered and len(places) > 2 else "o", color=colour, markersize=4)
        panel.set_title(_plain(curve["column"], 44, 22), fontsize=10)
        panel.tick_params(labelsize=8)
        _amounts(panel.yaxis, False)
    used = panels[: len(row)]
    low, high = min(panel.get_ylim()[0] for panel in used), max(panel.get_ylim()[1] for panel in used)
    for panel in panels:
        panel.set(ylim=(low, high), visible=panel in used)
    if first == 0 and len(classes := row[0]["classes"]) > 1:
        labels = [_plain(label, 16) for label in classes]
        figure.legend(used[0].lines[1:], labels, loc="outside upper center", ncols=len(labels), frameon=False)
    return embedded(figure)
