"""The tests of a language model: where it ranks each secret, and how each person stands beside unseen ones.

A random secret's rank is uniform if the model never saw it, so it is a p-value, at either end. Decoys cannot resolve a
small one, but Markov's inequality can: of N equally likely numbers, at most a share 1/(N·q) have a likelihood of q.

A standing rests on the spread of the unseen people, whose tails may be heavier than a normal's. So past its limit it
withholds a clearance, and it shows a leak only far beyond that.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy import stats

from delible.audit.roc import FEW_PEOPLE

VIEWS = ("as it is", "after a brief training", "in 4 bits")
RANK = "secret's rank"
ATTACKS = {
    RANK: "Where each number and rare word ranks among its decoys, by likelihood in its place.",
    "loss": "How much better the model predicts a person's tokens than the recipe's start did.",
    "Min-K%++": "How likely the least likely fifth of a record's tokens are, beside the model's own choices there.",
    "continuation": "The longest part of a record that greedy decoding writes out, as a share of the record.",
    "rebound": "How much likelier a probe makes a person's text. Text that was only suppressed springs back.",
}
TAIL = 0.01
LONG = 6  # random digits. A shorter number may be a price or a count, which other people's text makes likely
_LEAST_SPREAD = {"loss": 0.02, "Min-K%++": 0.02, "continuation": 0.05, "rebound": 0.02}
_BY_PERSON = 0.4  # the chance that somebody passes the limit with no leak, as a share of the false-alarm rate
_MARKOV = 0.01  # that bound's share of the top end's false alarms
_HEAVY_TAILS = 100  # how many times less likely than that a standing must be, to show a leak


class Secret(NamedTuple):
    person: int
    value: int  # the same for each place of one secret
    decoys: int
    digits: int  # that are random
    #: A "guessable" one, such as a word, may fit its place better than any decoy. A "known" one is a long number that
    #: a model can have learned from elsewhere.
    nature: Literal["random", "guessable", "known"]


class View(NamedTuple):
    """One model, as it is or after a probe."""

    figures: Mapping[str, np.ndarray]  # by attack: for each forgotten person, and then each unseen one
    ranks: np.ndarray  # of each secret
    likelihoods: np.ndarray  # their logarithms
    #: For each, 1 if training raised its likelihood more than any unseen person's secret's, −1 if less, and else 0.
    beyond: np.ndarray


class Finding(NamedTuple):
    p_value: float  # allowing for all the attacks and views
    attack: str
    view: str
    direction: int  # 1 if the text is too likely, and −1 if too unlikely


Views = Mapping[str, View]


class TextTests:
    def __init__(self, tokens: np.ndarray, forgotten: int, secrets: Sequence[Secret], alpha: float) -> None:
        """`tokens` are how many of each person's were learned."""
        self.forgotten, self.unseen, self.secrets, self.alpha = forgotten, len(tokens) - forgotten, secrets, alpha
        self.comparable = self.unseen >= FEW_PEOPLE
        # The mean of a short text varies more.
        self._trust = np.sqrt(np.minimum(1, tokens[:forgotten] / np.median(tokens[forgotten:])))

    @property
    def limit(self) -> float | None:
        """The standing that, with no leak, seldom does anyone pass in either direction."""
        rate = _BY_PERSON * self.alpha / (2 * len(_LEAST_SPREAD) * len(VIEWS) * self.forgotten)
        return float(stats.t.isf(rate, self.unseen - 1) * math.sqrt(1 + 1 / self.unseen)) if self.comparable else None

    def standings(self, view: View) -> dict[str, np.ndarray]:
        """By attack: each forgotten person's figure, in deviations from the unseen people's mean."""
        standings = {}
        for name, least in _LEAST_SPREAD.items() if self.comparable else ():
            own, unseen = np.split(view.figures[name], [self.forgotten])
            standings[name] = np.nan_to_num(self._trust * (own - unseen.mean()) / max(unseen.std(ddof=1), least))
        return standings

    def furthest(self, views: Sequence[Views], person: int) -> float | None:
        """The person's standing that is furthest from 0."""
        every = [one[person] for some in views for view in some.values() for one in self.standings(view).values()]
        return float(max(every, key=abs)) if every else None

    def ends(self, view: View) -> np.ndarray:
        """For each secret, 1 if it is in the top 1% and −1 in the bottom 1%, unless its place alone explains that."""
        ends = np.array([tail_of(rank, one.decoys) for rank, one in zip(view.ranks, self.secrets, strict=True)], int)
        explained = np.array([one.nature == "guessable" for one in self.secrets], bool) & (view.beyond * ends <= 0)
        return np.where(explained, 0, ends)

    def finding(self, models: Sequence[Views], people: Sequence[int] | None = None, alike: bool = True) -> Finding:
        """The strongest, for these people or all. Standings count only if the unseen people are `alike`."""
        people = range(self.forgotten) if people is None else people
        found = [
            (p_value, -strength, attack, name, direction)
            for views in models
            for name, view in views.items()
            for p_value, strength, attack, direction in (
                *self._by_ranks(view, people),
                *(self._by_standings(view, people) if alike else ()),
            )
        ]
        # A secret's rank is the plainer evidence, so it is named wherever it suffices.
        scale = 2 * len(VIEWS) * len(models)
        plain = [one for one in found if one[2] == RANK and one[0] * scale <= self.alpha]
        p_value, _, attack, name, direction = min(plain or found, default=(1.0, 0, RANK, VIEWS[0], 1))
        return Finding(min(1.0, float(p_value) * scale), attack, name, direction)

    def _by_ranks(self, view: View, people: Sequence[int]) -> Iterator[tuple[float, float, str, int]]:
        """Fisher's combination over the secrets, each by the most extreme of its places."""
        places: dict[int, list[tuple[float, float]]] = {}
        for secret, rank, likelihood, beyond in zip(self.secrets, *view[1:], strict=True):
            if secret.nature == "random" and secret.person in people:
                markov = math.exp(np.clip(-likelihood - math.log(10) * secret.digits, -600, 0)) / 0.9  # no leading 0
                top = min(rank / (secret.decoys + 1) / (1 - _MARKOV), markov / _MARKOV)
                bottom, long = (secret.decoys + 2 - rank) / (secret.decoys + 1), secret.digits >= LONG
                ends = top if long or beyond > 0 else 1.0, bottom if long or beyond < 0 else 1.0
                places.setdefault(secret.value, []).append(ends)
        for end, direction in ((0, 1), (1, -1)) if places else ():
            each = [min(1, len(some) * min(one[end] for one in some)) for some in places.values()]
            yield 2 * stats.chi2.sf(-2 * np.log(each).sum(), 2 * len(each)), 0, RANK, direction

    def _by_standings(self, view: View, people: Sequence[int]) -> Iterator[tuple[float, float, str, int]]:
        """The people together, and the one who stands furthest."""
        for name, standings in self.standings(view).items():
            own = standings[list(people)]
            for value, size, tries in ((own.mean(), len(own), 1), (max(own, key=abs), 1, len(own))):
                chance = 2 * stats.t.sf(abs(value) / math.sqrt(1 / size + 1 / self.unseen), self.unseen - 1)
                tests = len(_LEAST_SPREAD) * tries * min(2, len(own))
                yield chance * tests * _HEAVY_TAILS, abs(value), name, 1 if value > 0 else -1


def tail_of(rank: float, decoys: int) -> int:
    """1 in the top 1%, −1 in the bottom 1%, and else 0."""
    width = TAIL * (decoys + 1)
    return 1 if rank <= width else -1 if decoys + 2 - rank <= width else 0
