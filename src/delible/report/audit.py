"""The page for an audit."""

from typing import Any

import numpy as np

from delible.audit.text_findings import VIEWS, tail_of
from delible.audit.text_verdict import PRETRAINING
from delible.disk import timestamp
from delible.report.page import ACCENT, INK, WARM, embedded, new_figure, render

_HEADLINES = {
    "leak_found": ("Leak found", "bad"),
    "model_damaged": ("Model damaged", "bad"),
    "inconclusive": ("Inconclusive", ""),
    "no_leak_found": ("No leak found", "good"),
}
_PUBLISHED = {
    "entropy_forgotten_vs_unseen": "Entropy, forgotten against unseen (Shirgure 2023)",
    "loss_forgotten_vs_unseen": "Loss, forgotten against unseen (the NeurIPS 2023 starter kit)",
    "entropy_retained_vs_forgotten": "Entropy, retained against forgotten (Shirgure 2023); a true retrain can fail it",
}
_COLOURS = {"retained": "#8a94a0", "forgotten": WARM, "unseen": ACCENT}
_LISTED, _DRAWN = 20, 500  # people; all who pass the limit are listed too


def audit_page(audit: dict[str, Any], name_people: bool = False) -> str:
    # An earlier release's result lacks these.
    audit = {"people": [], "standing_limit": None, "request": None, "digests": {}} | audit
    headline, tone = _HEADLINES[audit["verdict"]]
    if "metric" in audit["settings"]:
        people = audit["people"][: max(_LISTED, sum(one["verdict"] == "leak_found" for one in audit["people"]))]
        facts = {"headline": headline, "tone": tone, "people": people, "time": timestamp(), "views": VIEWS}
        facts |= {"pretraining": PRETRAINING, "headlines": _HEADLINES, "tail_of": tail_of}
        return render("audit_text.html", audit=audit, name_people=name_people, **facts)
    published = {_PUBLISHED[name]: value for name, value in audit["published_attacks"].items() if value is not None}
    measured = [one for one in audit["people"] if one["after"] is not None]
    listed = audit["people"][: max(_LISTED, sum(one["after"] > audit["standing_limit"] for one in measured))]
    plots = {"histograms": _histograms(audit["signals"]), "curves": _curves(audit)}
    plots["standings"] = _standings(measured, audit["standing_limit"]) if len(measured) > 1 else ""
    facts = {"headline": headline, "tone": tone, "published": published, "people": listed, "time": timestamp()}
    return render("audit.html", audit=audit, name_people=name_people, **facts, **plots)


def _standings(people: list[dict[str, Any]], limit: float) -> str:
    figure, (panel,) = new_figure(9, 3)
    places = np.unique(np.geomspace(1, len(people), _DRAWN).round().astype(int))
    places = places if len(people) > _DRAWN else np.arange(1, len(people) + 1)
    for side, label, colour in (("before", "original", _COLOURS["retained"]), ("after", "candidate", WARM)):
        if people[0][side] is not None:
            panel.plot(places, [people[at - 1][side] for at in places], ".", color=colour, label=label)
    panel.axhline(limit, color=INK, linestyle=":", label="limit")
    panel.set(xlabel="forgotten people, the most exposed first", ylabel="standing, in deviations")
    panel.set_xscale("log") if len(people) > _DRAWN else panel.locator_params(axis="x", integer=True)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return embedded(figure)


def _histograms(signals: dict[str, Any]) -> str:
    figure, panels = new_figure(9, 3, 2)
    for panel, (name, signal) in zip(panels, signals.items(), strict=True):
        for label, one in signal["sets"].items():
            shares = np.array(one["counts"]) / sum(one["counts"])
            panel.stairs(shares, signal["edges"], label=label, color=_COLOURS[label], linewidth=1.5)
        panel.set(xlabel=name, ylabel="share of the set", yscale="log")
        panel.locator_params(axis="x", nbins=5)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    return embedded(figure)


def _curves(audit: dict[str, Any]) -> str:
    figure, (panel,) = new_figure(9, 4.4)
    least = 0.5 / max(audit["settings"]["compared"].values())
    panel.plot([least, 1], [least, 1], color="#8a94a0", linestyle=":", label="guessing")
    for name, attack in audit["attacks"].items():
        if (strongest := name == audit["candidate"]["attack"]) or not (name.endswith("rescaled") or ": " in name):
            rates = (np.maximum(attack["roc"][key], least) for key in ("fpr", "tpr"))
            style = {"color": INK, "linewidth": 2.2} if strongest else {"linewidth": 1}
            panel.plot(*rates, label=name + " (strongest)" * strongest, **style)
    panel.set(xscale="log", yscale="log", xlim=(least, 1), ylim=(least, 1.1))
    panel.set(xlabel="false-positive rate: unseen records called members", ylabel="true-positive rate")
    figure.legend(loc="outside right center", frameon=False)
    return embedded(figure)
