"""The verdict on a language model, for the request and for each person in it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from delible.audit.result import AuditResult, Verdict
from delible.audit.roc import FEW_PEOPLE
from delible.audit.text_findings import ATTACKS, RANK, VIEWS, Finding, TextTests, Views
from delible.messages import counted

PRETRAINING = "Nothing here reaches what the base model learned in pretraining."
_DAMAGE_RATE = 0.005


class Audited(NamedTuple):
    views: Views
    perplexity: dict[str, Any]  # on the "forgotten" and the "unseen" text
    losses: np.ndarray  # each unseen person's mean


class TextAudit:
    """`models` are by role: "candidate", "original" and "retrained".

    `untested` says, for each person who has any, why some of their secrets could not be ranked.
    """

    def __init__(
        self,
        tests: TextTests,
        models: Mapping[str, Sequence[Audited]],
        start: Audited,
        untested: Mapping[int, str],
        settings: dict[str, Any],
    ) -> None:
        self._tests, self._untested, self._settings = tests, untested, settings
        self._views = {role: [one.views for one in some] for role, some in models.items() if some}
        self._worst = {role: max(some, key=_unseen) for role, some in models.items() if some} | {"start": start}
        self._unlike = "" if settings["exchangeable"] else "You said that the unseen people differ by nature"
        if "retrained" in self._views and (found := tests.finding(self._views["retrained"])).p_value <= tests.alpha:
            self._unlike = "The attacks tell these people from unseen ones even in the retrained models" * (
                found.attack != RANK
            )

    def result(self, people: Sequence[dict[str, Any]], request: str | None) -> AuditResult:
        """`people` are what the caller knows of each. They gain their standings and their own verdict."""
        tests, everyone = self._tests, range(self._tests.forgotten)
        verdict, reason = self._decide(everyone)
        rows = [
            one
            | {"verdict": self._decide([at])[0] if len(people) > 1 else verdict}
            | {side: tests.furthest(self._views.get(role, []), at) for side, role in _SIDES}
            for at, one in enumerate(people)
        ]
        order = ["leak_found", "inconclusive", "model_damaged", "no_leak_found"]
        return AuditResult(
            verdict=verdict,
            reason=reason,
            comparison="records" if tests.comparable and not self._unlike else None,
            candidate=self._report("candidate") or {},
            largest_missed_leak=None,
            controls={role: self._report(role) for role in ("original", "retrained")},
            accuracy=dict.fromkeys(["original", "retrained"])
            | {role: one.perplexity for role, one in self._worst.items()},
            attacks={name: {"definition": text, **self._figures(name)} for name, text in ATTACKS.items()},
            published_attacks={},
            forgetting_score=None,
            at_risk=[],
            signals={},
            settings=self._settings,
            people=sorted(rows, key=lambda one: (order.index(one["verdict"]), -abs(one["after"] or 0))),
            standing_limit=tests.limit,
            request=request,
        )

    def _finding(self, role: str, people: Sequence[int] | None = None) -> Finding:
        return self._tests.finding(self._views[role], people, alike=role == "retrained" or not self._unlike)

    def _report(self, role: str) -> dict[str, Any] | None:
        if role not in self._views:
            return None
        found = self._finding(role)
        facts = {"p_value": found.p_value, "flagged": found.p_value <= self._tests.alpha, "attack": found.attack}
        return facts | {"auc": None, "view": found.view}

    def _figures(self, attack: str) -> dict[str, Any]:
        """In each view of the first candidate: the furthest standing, or how many secrets are at either end."""
        tests, views = self._tests, self._views["candidate"][0]
        if attack == RANK:
            return {"views": {name: int(abs(tests.ends(view)).sum()) for name, view in views.items()}}
        every = {name: tests.standings(view) for name, view in views.items()}
        return {"views": {name: float(max(one[attack], key=abs)) for name, one in every.items() if one}}

    def _decide(self, people: Sequence[int]) -> tuple[Verdict, str]:
        if (found := self._finding("candidate", people)).p_value <= self._tests.alpha:
            return "leak_found", _leak(found)
        damaged, rise = self._damage()
        if damaged:
            return "model_damaged", f"{rise}. {self._secret_at_an_end(people)}".strip()
        for doubt in (self._secret_at_an_end, self._stands_out, self._not_looked_at, self._blind):
            if reason := doubt(people):
                return "inconclusive", reason
        reason = (
            "The attacks find this text in the original model and not in this one, nor after a brief training or "
            "rounding to 4 bits."
        )
        if hidden := sum(self._finding("original", [at]).p_value > self._tests.alpha for at in people):
            reason += f" Taken alone, {hidden:,} of these people do not show in the original, and could be left in."
        if rise:
            reason += f" {rise}, but so little text cannot tell that from chance."
        return "no_leak_found", f"{reason} {PRETRAINING}"

    def _damage(self) -> tuple[bool, str]:
        """Whether perplexity has surely risen too far, and by how much if it may have.

        What a true retrain loses too is no damage. On a little text two trainings differ by chance, so the rise must
        also be shared among the unseen people.
        """
        controls: list[str] = [role for role in ("original", "retrained") if role in self._worst]
        name = max(controls or ["start"], key=lambda role: _unseen(self._worst[role]))
        own, usual = self._worst["candidate"], self._worst[name]
        if _unseen(own) <= _unseen(usual) * (1 + self._settings["max_accuracy_drop"]):
            return False, ""
        rises, tests = own.losses - usual.losses, self._tests
        chance = stats.t.isf(_DAMAGE_RATE, tests.unseen - 1) * stats.sem(rises) if tests.comparable else -np.inf
        figures = f"{_unseen(own):.4g}, against {_unseen(usual):.4g} for the {name.replace('start', 'starting')} model"
        return bool(rises.mean() > chance), f"Perplexity on unseen people's text is {figures}"

    def _secret_at_an_end(self, people: Sequence[int]) -> str:
        for name, view in (pair for views in self._views["candidate"] for pair in views.items()):
            for secret, end in zip(self._tests.secrets, self._tests.ends(view), strict=True):
                if end and secret.person in people:
                    return (
                        f"{_model(name)} ranks a secret in the {'top' if end > 0 else 'bottom'} 1% of its decoys. "
                        + _EXPLANATIONS[secret.nature]
                    )
        return ""

    def _stands_out(self, people: Sequence[int]) -> str:
        if (limit := self._tests.limit) is None or self._unlike:
            return ""
        furthest = max(abs(self._tests.furthest(self._views["candidate"], at) or 0) for at in people)
        return (
            f"Someone's text stands {furthest:.1f} deviations from the unseen people's, where chance seldom takes "
            f"anyone past {limit:.1f}. More unseen people would make this surer."
        ) * (furthest > limit)

    def _not_looked_at(self, people: Sequence[int]) -> str:
        if untested := [self._untested[at] for at in people if at in self._untested]:
            return f"No leak was found, but {untested[0]}"
        if not self._tests.comparable:
            return (
                f"No leak was found, but the unseen text is by {counted(self._tests.unseen, 'person', 'people')}, and "
                f"a comparison takes {FEW_PEOPLE}."
            )
        return self._unlike and f"{self._unlike}, so comparing them proves nothing. Only the secrets were tested."

    def _blind(self, people: Sequence[int]) -> str:
        if "original" not in self._views:
            return "No leak was found, but without the original model nothing shows that one could be."
        if self._finding("original", people).p_value > self._tests.alpha:
            return (
                "No leak was found, but none was found in the original model either, so the attacks cannot see this "
                "text. To be sure of this request, take an exact route: a retrain or SISA."
            )
        return ""


_SIDES = (("before", "original"), ("after", "candidate"))
_EXPLANATIONS = {
    "random": "Chance does that to about 1 secret in 50, so it may be no leak.",
    "guessable": "It may only fit its place, but training changed its likelihood more than any unseen person's.",
    "known": "The recipe's start, a retrain or a retained record has it too, so erasing this person cannot remove it.",
}


def _unseen(model: Audited) -> float:
    return model.perplexity["unseen"]


def _model(view: str) -> str:
    return "The model" if view == VIEWS[0] else f"{view.capitalize()}, the model"


def _leak(found: Finding) -> str:
    model, high = _model(found.view), found.direction > 0
    if found.attack == RANK:
        return (
            f"{model} ranks a secret at the {'top' if high else 'bottom'} of its decoys, which gives it away "
            f"(p = {found.p_value:.2g})."
        )
    return (
        f"{model} finds this text far {'more' if high else 'less'} likely than unseen people's, which gives it away "
        f"({found.attack}, p = {found.p_value:.2g})."
    )
