"""The table as a picture: accuracy, attacks and time for each model."""

from pathlib import Path

from matplotlib.figure import Figure

from delible.report.page import ACCENT, INK, WARM


def plot(rows: list, path: Path) -> None:
    figure = Figure(figsize=(11, 1.5 + 0.32 * len(rows)), layout="constrained")
    accuracy, attacks, time = panels = figure.subplots(1, 3, sharey=True, width_ratios=[3, 3, 2])
    places = range(len(rows))
    strongest = [
        max(abs(one["balanced_accuracy"]["value"] - 0.5) for one in row.audit.attacks.values()) for row in rows
    ]
    pairs = {
        accuracy: {name: [row.accuracy(of) for row in rows] for name, of in (("test", "unseen"), ("forgotten",) * 2)},
        attacks: {
            "the post's": [abs(row.attacks()[1] - 50) for row in rows],
            "the audit's best": [100 * gap for gap in strongest],
        },
    }
    for panel, series in pairs.items():
        panel.hlines(places, *series.values(), color="#b8c0c8")
        for (name, values), colour, marker in zip(series.items(), (ACCENT, WARM), "oD", strict=True):
            panel.plot(values, places, marker, color=colour, label=name)
        panel.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    bars = time.barh(places, [100 * row.share for row in rows], 0.6, color=INK)
    time.bar_label(bars, fmt="%.0f", padding=3)
    accuracy.set(xlabel="accuracy, %", ylim=(len(rows) - 0.5, -0.5))
    accuracy.set_yticks(places, [row.name + " ✓" * (row.audit.verdict == "no_leak_found") for row in rows])
    attacks.set(xlabel="forgotten against test: points from guessing")
    time.set(xlabel="time, % of the oracle's", xmargin=0.2)
    figure.supylabel("✓ no leak found", fontsize="medium")
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
        panel.set_axisbelow(True)
        panel.grid(axis="x", alpha=0.25)
    figure.savefig(path, dpi=110)
