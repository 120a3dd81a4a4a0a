"""Searching a method's options for the least leak within an accuracy budget: at random, and then near the best."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from delible.neural.methods import PUSHING

Options = dict[str, Any]
Trial = dict[str, Any]  # a method, its options, and what came of them
_PUSH = (0.01, 0.35)  # the share of the epochs in which the forgotten records are pushed on
_RANGES: dict[str, dict[str, tuple[float, float]]] = {
    "finetune": {"weight_decay": (0.01, 3)},
    "shrink": {"factor": (0.05, 0.9)},
    "rewind": {"factor": (0.1, 0.9)},
    "neggrad": {"beta": (0.4, 0.99), "cap": (0.2, 4)},
    "scrub": {"alpha": (0.001, 1), "cap": (0.05, 2), "forget_weight": (0.03, 1)},
    "salun": {"share": (0.1, 1)},
    "ssd": {"alpha": (1, 50), "dampening": (0.1, 5)},
    "graddiff": {"retain_weight": (0.3, 10)},
    "npo": {"beta": (0.05, 1), "retain_weight": (0.3, 10)},
    "simnpo": {"beta": (0.5, 5), "gamma": (0.1, 5), "retain_weight": (0.1, 3)},
}
#: Of the time, what is left for training once the teacher has run, or the mask is found.
_TRAINING = {"scrub": 0.75, "salun": 0.85}
SEARCHABLE = tuple(_RANGES)


class Space(NamedTuple):
    ranges: dict[str, tuple[float, float]]  # searched on a log scale
    passes: float | None = None  # epochs and forget_epochs together
    fixed: tuple[tuple[str, Any], ...] = ()


def space_of(method: str, rates: tuple[float, float], passes: float) -> Space:
    """For about the time of `passes` epochs of plain training."""
    if method == "ssd":
        return Space(_RANGES[method])
    if method in PUSHING:  # their epochs are over the forgotten records, so they cost little whatever the effort
        return Space({"lr": (rates[0] / 10, rates[1] / 10), "epochs": (3, 30)} | _RANGES[method])
    passes *= _TRAINING.get(method, 1)
    push = {"forget_epochs": (_PUSH[0] * passes, _PUSH[1] * passes)} if method in ("neggrad", "scrub", "salun") else {}
    return Space({"lr": rates} | _RANGES[method] | push, passes)


def draw(space: Space, random: np.random.Generator, near: Options | None) -> Options:
    options = {}
    for name, ends in space.ranges.items():
        low, high = np.log(ends)
        value = random.normal(np.log(near[name]), (high - low) / 6) if near else random.uniform(low, high)
        options[name] = float(f"{np.exp(np.clip(value, low, high)):.2g}")
    if space.passes:
        options["epochs"] = float(f"{space.passes - options.get('forget_epochs', 0):.3g}")
    return options | dict(space.fixed)


def badness(trial: Trial, budget: float) -> float:
    """The leak, and a steep price for a drop past most of the budget, which leaves a margin for the next request."""
    return trial["leak"] + 5 * max(0, trial["drop"] - 0.75 * budget) - 0.01 * trial["cleared"]


def search(
    spaces: Mapping[str, Space],
    run: Callable[[list[str], list[Options]], Iterable[Trial]],
    cost: Callable[[Trial], float],
    rounds: Sequence[int],
    seed: int = 0,
    hints: Sequence[Trial] = (),
) -> list[Trial]:
    """Every trial. Each round tries so many options for each method; `run` gets a whole round, to share it out.

    The first round is at random, or with `hints` from another search near the best of those.
    """
    trials: list[Trial] = []
    for round_, count in enumerate(rounds):
        methods, drawn = [], []
        for method, space in spaces.items():
            random = np.random.default_rng([seed, round_, *method.encode()])
            best = sorted((one for one in trials or hints if one["method"] == method), key=cost)[:2]
            methods += [method] * count
            drawn += [draw(space, random, best[at % len(best)]["options"] if best else None) for at in range(count)]
        trials += run(methods, drawn)
    return trials
