"""The page for a store: its segments and its history. It shows no record."""

from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from delible.report.history import history_of
from delible.report.page import ACCENT, WARM, embedded, new_figure, render
from delible.report.wording import Result, describe_trait, feature_rows, segment_name


def segments_page(shown: Result, entries: list[Result], erased: int, claims: Result) -> str:
    return render(
        "segments.html",
        shown=shown,
        erased=erased,
        claims=claims,
        features=feature_rows(shown),
        sizes=_sizes(shown["segments"]),
        history=history_of(entries),
        describe_trait=describe_trait,
        segment_name=segment_name,
        shade=_shade,
    )


def _shade(deviations: float) -> str:
    return f"{WARM if deviations > 0 else ACCENT}{round(min(abs(deviations) / 2, 1) * 150):02x}"


def _sizes(segments: list[Result]) -> str:
    figure, (panel,) = new_figure(9, 2.2)
    bars = panel.bar(range(len(segments)), [segment["rows"] for segment in segments], color=ACCENT, width=0.6)
    if len(segments) <= 16:
        panel.bar_label(bars, fmt="{:,.0f}", padding=2)
        panel.set_xticks(range(len(segments)))
    panel.set(xlabel="segment", ylabel="rows")
    panel.margins(y=0.15)
    panel.yaxis.set(major_locator=MaxNLocator(4, integer=True), major_formatter=StrMethodFormatter("{x:,.0f}"))
    return embedded(figure)
