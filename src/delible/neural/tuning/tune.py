"""`tune`: find, once for many requests, the cheapest method and options that the audit clears."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from torch import nn

from delible.checks import check_amount, check_count
from delible.errors import InputError
from delible.messages import counted, listed, log, notify
from delible.neural.auditing.audit import case_for
from delible.neural.auditing.cases import Data
from delible.neural.data.ids import owners_of
from delible.neural.data.tokens import holds_text
from delible.neural.isolation import derive_seed
from delible.neural.plans import UnlearningPlan
from delible.neural.training.calling import check_model
from delible.neural.training.recipe import Recipe, describe
from delible.neural.training.starts import is_pretrained
from delible.neural.tuning.rehearsal import Rehearsal, TextRehearsal
from delible.neural.tuning.search import SEARCHABLE, Space, Trial, badness, search, space_of
from delible.neural.weights.erased import Erased

_REQUESTS = (0.05, 0.1, 0.2, 0.3)  # shares of the people
_EFFORTS = (0.1, 0.2, 0.35, 0.6)  # shares of the recipe's epochs
_FEWEST = 10  # people in a rehearsal
_AUTHORS = 3  # in a language model's, where each is evidence alone
_POWER = 1.5  # enough that a true retrain is nearly always cleared
_DRAWS = 3  # of a rehearsal, since about one true retrain in ten is not cleared
_ADAM_RATE = 1e-2  # the most that is taken from a recipe for AdamW; a higher one is SGD's


def tune(
    model: nn.Module,
    dataset: Any,
    *,
    recipe: Recipe,
    holdout: Any,
    ids: Any = None,
    methods: Sequence[str] | None = None,
    max_accuracy_drop: float = 0.02,
    trials: int = 6,
    references: int = 0,
    probe: bool = False,
    seed: int = 0,
) -> UnlearningPlan:
    """The cheapest method and options that the audit clears in rehearsal, for `unlearn(..., plan=plan)`.

    It takes the time of several retrains, and leaves the model as it was. If nothing beats retraining, the plan says
    so, and its method is "retrain". Any other is still **approximate**.

    Parameters
    ----------
    model, dataset, ids
        As for `unlearn`. The model is a classifier or a language model.
    recipe : Recipe
        By which the model was trained.
    holdout : Dataset
        Records that took no part in training, of people like the training ones, with the same key for their ids.
        Afterwards they cannot serve as an audit's unseen set.
    methods : list of str, default=None
        By default "finetune", and "rewind" if the recipe builds a pretrained model or else "shrink". For a language
        model, "rewind" and "npo".
    max_accuracy_drop : float, default=0.02
        In the recipe's metric on `holdout`, below the lesser of the original's and a retrain's. For a language model
        it is the share by which perplexity may exceed the greater.
    trials : int, default=6
        For each method at each of four costs.
    references : int, default=0
        Reference models for each rehearsal. They let the audit see a far smaller leak, and each costs a retrain.
    probe : bool, default=False
        Also audit each model after a brief relearning, and under a new head.
    """
    _check(model, recipe, max_accuracy_drop, trials, references, seed)
    data = Data.of(model, recipe, dataset, holdout, ids)
    names = ["rewind", "npo"] if methods is None and holds_text(data.training) else _methods(methods, recipe, model)
    erased = Erased.of(model).people(dataset, owners_of(dataset, ids))
    budget, trials, references = float(max_accuracy_drop), int(trials), int(references)  # as JSON takes them
    rehearsals = _Rehearsals(model, recipe, data, erased, budget, references, bool(probe), int(seed))
    settings = {"recipe": describe(recipe, code=False), "methods": names, "max_accuracy_drop": budget}
    settings |= {"trials": trials, "references": references, "probe": rehearsals.probe, "seed": rehearsals.seed}
    first, fault = rehearsals.first()
    settings["people"] = len(first.case.forget)
    if fault:
        return UnlearningPlan("retrain", {}, f"The audit cannot clear even a true retrain. {fault}", settings, [])
    done = _cheapest(rehearsals, first, names, trials)
    method, options = (done[-1]["method"], done[-1]["options"]) if _is_confirmed(done[-1]) else ("retrain", {})
    return UnlearningPlan(method, options, _reason(done, len(first.case.forget)), settings, done)


def _check(model: Any, recipe: Any, budget: float, trials: int, references: int, seed: int) -> None:
    check_model(model)
    if not isinstance(recipe, Recipe):
        raise InputError("To tune, give the Recipe that the model was trained by.")
    check_amount("max_accuracy_drop", budget, most=math.inf if recipe.metric else 1)
    check_count("trials", trials)
    check_count("references", references, 0)
    check_count("seed", seed, 0)
    if references % 2:
        raise InputError(f"Reference models come in pairs, so their number must be even, not {references}.")


def _methods(given: Sequence[str] | None, recipe: Recipe, model: nn.Module) -> list[str]:
    """Those that push on the forgotten records are left out by default: their force depends on the request's size."""
    if given is None:
        return ["rewind" if is_pretrained(recipe, model) else "shrink", "finetune"]
    names = list(dict.fromkeys([given] if isinstance(given, str) else given))
    if not names or not set(names) <= set(SEARCHABLE):
        raise InputError(f"The methods that can be tuned are {', '.join(SEARCHABLE)}, not {listed(names) or 'none'}.")
    return names


@dataclass(frozen=True)
class _Rehearsals:
    model: nn.Module
    recipe: Recipe
    data: Data
    erased: list[str]
    budget: float
    references: int
    probe: bool
    seed: int

    def _draw(self, count: int, purpose: Any, without: Sequence[str] = ()) -> Rehearsal:
        people, seed = sorted(set(self.data.owners) - {*self.erased, *without}), derive_seed(self.seed, purpose)
        chosen = [people[at] for at in np.random.default_rng(seed).permutation(len(people))[:count]]
        case = case_for(self.recipe, self.data, chosen, self.erased, self.probe, seed % 2**31)
        return (TextRehearsal if self._is_text else Rehearsal)(
            case, self.model, self.budget, by_person=not case.size_mismatch()
        )

    @cached_property
    def _is_text(self) -> bool:
        return holds_text(self.data.training)

    def first(self) -> tuple[Rehearsal, str]:
        """The smallest that gives the audit power, and why its retrain is not cleared, if it is not."""
        fewest, everyone = _AUTHORS if self._is_text else _FEWEST, len(set(self.data.owners) - set(self.erased))
        if everyone < (least := math.ceil(round(fewest / _REQUESTS[-1], 9))):
            raise InputError(f"Rehearsals need at least {least} people in the training data, and there are {everyone}.")
        for count in [fewest] if self._is_text else sorted({max(fewest, int(share * everyone)) for share in _REQUESTS}):
            if (power := (rehearsal := self._draw(count, ["search", 0])).power()) >= _POWER:
                break
        if mismatch := rehearsal.case.size_mismatch():
            notify(f"{mismatch}, so records are compared one by one. Give the holdout's records their people's ids.")
        if not power and self._is_text:
            return rehearsal, f"It finds no leak in the original for {count} people, so it cannot judge a method."
        if not power and not self.references:
            return rehearsal, (
                f"It finds no leak in the original, even for {count:,} people. A larger holdout, or reference models, "
                "would give it more power."
            )
        log.info(f"Rehearsing on {counted(count, 'person', 'people')}.")
        return self.prepared(count, "search")

    def prepared(self, count: int, purpose: str, without: Sequence[str] = ()) -> tuple[Rehearsal, str]:
        for attempt in range(_DRAWS):
            result = (rehearsal := self._draw(count, [purpose, attempt], without)).prepare(self.references)
            if result.verdict == "no_leak_found":
                return rehearsal, ""
        return rehearsal, (
            f"In {_DRAWS} rehearsals it was {result.verdict}: the holdout is too small for the leak, or its people are "
            "unlike the training ones." + " Reference models would give the audit more power." * (not self._is_text)
        )


def _spaces(names: list[str], recipe: Recipe, effort: float) -> dict[str, Space]:
    def rates(method: str) -> tuple[float, float]:
        usual = recipe.lr if method == "rewind" else min(recipe.lr, _ADAM_RATE)
        return usual / (100 if recipe.train else 3), 6 * usual  # train= may have a rate of its own

    return {name: space_of(name, rates(name), effort * recipe.epochs) for name in names}


def _cheapest(rehearsals: _Rehearsals, first: Rehearsal, names: list[str], count: int) -> list[Trial]:
    """The trials at each effort in turn, until the best of one is confirmed on other people."""

    def run(rehearsal: Rehearsal, kind: str, method: str, options: dict[str, Any]) -> Trial:
        trial = rehearsal.trial(method, options) | {"rehearsal": kind}
        log.info(f"{kind.capitalize()}: {method} with {options}: {trial['verdict'] or 'diverged'}.")
        return trial

    cost, rounds = partial(badness, budget=rehearsals.budget), [len(one) for one in np.array_split(range(count), 3)]
    done: list[Trial] = []
    last: list[Trial] = []
    for number, effort in enumerate(_EFFORTS):
        spaces, seed = _spaces(names, rehearsals.recipe, effort), derive_seed(rehearsals.seed, "draws", number)
        done += (last := search(spaces, partial(map, partial(run, first, "search")), cost, rounds, seed, last))
        if best := min((one for one in last if one["cleared"]), key=cost, default=None):
            other, fault = rehearsals.prepared(len(first.case.forget), f"confirmation {number}", first.case.forget)
            if not fault:
                done.append(run(other, "confirmation", best["method"], best["options"]))
            if _is_confirmed(done[-1]):
                break
    return done


def _is_confirmed(trial: Trial) -> bool:
    return trial["rehearsal"] == "confirmation" and trial["cleared"] and trial["time"] < 1


def _reason(done: list[Trial], people: int) -> str:
    if not _is_confirmed(last := done[-1]):
        return (
            f"Nothing beats retraining: of {counted(len(done), 'trial')}, none was cleared within the budget, then "
            "cleared again on other people, and quicker than a retrain."
        )
    missed = last["missed"] and f", and a leak of up to {last['missed']:.3f} in AUC could have been missed"
    return (
        f"{last['method']} was cleared on a rehearsal of {people:,} people, and again on {people:,} others. There it "
        f"took {last['time']:.0%} of a retrain's time, its drop on the holdout was {last['drop']:.3f}{missed or ''}. "
        "It is still approximate."
    )
