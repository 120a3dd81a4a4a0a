"""The page for a store that recommends: its quality, examples of similar items, and its history. It shows no record."""

from delible.report.history import history_of
from delible.report.page import render
from delible.report.wording import Result, describe_catalogue, describe_trial, ranking_rows


def recommendations_page(shown: Result, entries: list[Result], erased: int, claims: Result) -> str:
    return render(
        "recommendations.html",
        shown=shown,
        erased=erased,
        claims=claims,
        history=history_of(entries),
        catalogue=describe_catalogue(shown),
        trial=describe_trial(shown),
        rankings=ranking_rows(shown) if shown["quality"] else [],
    )
