"""Auditing a language model: from models and datasets to each person's figures and each secret's rank."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

import delible
from delible.audit import AuditResult
from delible.audit.text_findings import LONG, VIEWS, Secret, TextTests, View, tail_of
from delible.audit.text_verdict import Audited, TextAudit
from delible.checks import check_amount, check_count
from delible.errors import InputError
from delible.neural.auditing import probes
from delible.neural.auditing.cases import Case, Data
from delible.neural.data.examples import Examples
from delible.neural.language.ranks import rank
from delible.neural.language.secrets import DECOYS, Finder, Options, Span, tokenizer_for
from delible.neural.language.task import perplexity
from delible.neural.language.texts import Reading, read, texts_of
from delible.neural.training.recipe import Recipe, new_model
from delible.progress import track

_WORDS = 10  # of each person: those that the recipe's start finds least likely
_PLACES = 3  # of one secret
_LEAST_LIKELY = 0.2  # of a record's tokens, for Min-K%++
_RATE = 0.5  # of the recipe's, for the brief training. At a classifier's 0.2, far less text came back
_SURE = 0.05  # the p-value of a leak that makes further probes needless


class Ranked(NamedTuple):
    record: int
    span: Span
    options: Options


class TextScored(NamedTuple):
    audited: Audited
    readings: list[Reading]  # of the forgotten records, by the model as it is


class TextCase(Case):
    """Its records are the forgotten ones and then the unseen, and so are its people."""

    def __init__(self, recipe: Recipe, data: Data, forget: Any, erased: Any, seed: int, quote: bool) -> None:
        check_count("seed", seed, 0)
        super().__init__(recipe, data, forget, erased, seed)
        start, self._quote = new_model(recipe, seed), quote
        theirs, others = texts_of(self._forgotten, start), texts_of(data.unseen, start)
        unseen = [(text, id_) for text, id_ in zip(others, data.others, strict=True) if text.learned.any()]
        if not unseen:
            raise InputError("The unseen records have no token to learn: every label is −100.")
        self._texts, self._own = theirs + [text for text, _ in unseen], len(theirs)
        self._ids, people = np.unique(self._owners(self._forgotten), return_inverse=True)
        unseen_people = np.unique([id_ for _, id_ in unseen], return_inverse=True)[1]
        self._people = np.concatenate([people, len(self._ids) + unseen_people])
        self._tokens = np.bincount(self._people, [int(text.learned.sum()) for text in self._texts])
        self._start = read(start, self._texts)
        self._find_secrets(start)
        self._start_ranks, self._start_likelihoods = self._ranks(start)

    def _owners(self, records: Examples) -> list[str]:
        return [self.data.owners[at] for at in records.positions]

    def _find_secrets(self, start: nn.Module) -> None:
        self._ranked: list[Ranked] = []
        self._unseen_spans: list[tuple[int, Span]] = []
        self._untested: dict[int, str] = {}
        self._finder: Finder | None = None
        if (tokenizer := tokenizer_for(self.recipe, start)) is None:
            self._untested = dict.fromkeys(range(len(self._ids)), _NO_TOKENIZER)
            return
        self._finder = Finder(tokenizer, texts_of(self._retained, start), self._owners(self._retained), self.seed)
        spans = [(at, span) for at, text in enumerate(self._texts) for span in self._finder.spans(text)]
        spans.sort(key=lambda pair: (pair[1].kind, self._gain(pair[0], pair[1], None)))
        places, words = Counter[tuple[int, str]](), Counter[int]()
        for at, span in spans:
            person = int(self._people[at])
            places[person, span.text] += 1
            words[person] += span.kind == "word"
            if places[person, span.text] > _PLACES or (span.kind == "word" and words[person] > _WORDS):
                continue
            if at >= self._own:
                self._unseen_spans += [(at, span)] * bool(self._texts[at].learned[span.start : span.stop].all())
            elif options := self._finder.options(self._texts[at], span):
                self._ranked.append(Ranked(at, span, options))
            elif span.kind == "number":
                self._untested[person] = _NO_DECOYS

    def _gain(self, record: int, span: Span, readings: Sequence[Reading] | None) -> float:
        """In the log-likelihood of the span's learned tokens, since the start. Without readings, the start's own."""
        learned = self._texts[record].learned
        part = slice(int(learned[: span.start].sum()), int(learned[: span.stop].sum()))
        start = float(self._start[record].losses[part].sum())
        return -start if readings is None else start - float(readings[record].losses[part].sum())

    def _ranks(self, model: nn.Module) -> np.ndarray:
        """Each secret's rank, and then each one's log-likelihood."""
        each = track(self._ranked, "Ranking secrets", len(self._ranked))
        return np.array([rank(model, self._texts[one.record], one.options) for one in each]).reshape(-1, 2).T

    def _tests(self, alpha: float, retrained: Sequence[TextScored] = ()) -> TextTests:
        """What a model without the person already ranks at an end is no evidence about the person."""
        controls = [view.ranks for one in retrained for view in one.audited.views.values()]
        values, secrets = list(dict.fromkeys(one.span.text for one in self._ranked)), []
        for at, (record, span, options) in enumerate(self._ranked):
            decoys = len(options.runs) - 1
            known = span.shared or tail_of(self._start_ranks[at], decoys) > 0
            known = known or any(tail_of(ranks[at], decoys) for ranks in controls)
            short = len(span.free) < LONG
            nature: Any = "guessable" if span.is_guessable or (known and short) else "known" if known else "random"
            secrets.append(Secret(int(self._people[record]), values.index(span.text), decoys, len(span.free), nature))
        return TextTests(self._tokens, len(self._ids), secrets, alpha)

    def score(self, model: nn.Module) -> TextScored:
        """Once a secret's rank shows a leak, the probes could only show it again, so they are left out."""
        readings, tests = read(model, self._texts, scaled=True), self._tests(_SURE)
        views = {VIEWS[0]: self._view(model, readings, readings)}
        probing: list[Callable[[], nn.Module]] = [
            lambda: probes.relearned(model, self.recipe, self._retained, self.seed, _RATE),
            lambda: probes.in_four_bits(model),
        ]
        for name, probe in zip(VIEWS[1:], probing, strict=True):
            if tests.finding([views]).p_value > _SURE or not any(tests.ends(one).any() for one in views.values()):
                views[name] = self._view(probed := probe(), read(probed, self._texts, scaled=True), readings)
        return TextScored(self._audited(views, readings), readings[: self._own])

    def _view(self, model: nn.Module, readings: Sequence[Reading], unprobed: Sequence[Reading]) -> View:
        scored = np.array([bool(len(one.losses)) for one in readings])

        def by_person(figure: Callable[[Reading], float]) -> np.ndarray:
            each = [figure(one) if len(one.losses) else 0 for one in readings]
            return np.bincount(self._people, each) / np.maximum(np.bincount(self._people, scored), 1)

        figures = {
            "loss": self._losses(self._start) - self._losses(readings),
            "Min-K%++": by_person(_least_likely),
            "continuation": by_person(lambda one: len(_longest_run(one)) / len(one.greedy)),
            "rebound": self._losses(unprobed) - self._losses(readings),
        }
        ranks, likelihoods = self._ranks(model)
        usual, own = [self._gain(*pair, readings) for pair in self._unseen_spans], likelihoods - self._start_likelihoods
        beyond = (own > max(usual, default=0)).astype(int) - (own < min(usual, default=0))
        return View(figures, ranks, likelihoods, beyond)

    def _audited(self, views: Mapping[str, View], readings: Sequence[Reading]) -> Audited:
        sets = {"forgotten": readings[: self._own], "unseen": readings[self._own :]}
        losses = {name: torch.cat([one.losses for one in some]).double() for name, some in sets.items()}
        figures = {name: perplexity(float(one.sum()), len(one)) if len(one) else None for name, one in losses.items()}
        return Audited(views, figures, self._losses(readings)[len(self._ids) :])

    def _losses(self, readings: Sequence[Reading]) -> np.ndarray:
        """Each person's mean, over their tokens."""
        return np.bincount(self._people, [float(one.losses.sum()) for one in readings]) / np.maximum(self._tokens, 1)

    def drop(self, controls: Sequence[TextScored], scored: TextScored) -> float:
        own, *others = (one.audited.perplexity["unseen"] for one in (scored, *controls))
        return own / max(others) - 1

    def references(self, count: int, **options: Any) -> None:
        if count:
            raise InputError("Reference models are for classifiers. A language model's secrets have decoys instead.")

    def audit(  # type: ignore[override]
        self,
        models: Mapping[str, Sequence[TextScored]],
        by_person: bool = True,
        *,
        references: None = None,
        false_alarm_rate: float = 0.05,
        max_accuracy_drop: float = 0.05,
        exchangeable: bool = True,
        request: str | None = None,
    ) -> AuditResult:
        check_amount("false_alarm_rate", false_alarm_rate, most=0.5, zero=False)
        check_amount("max_accuracy_drop", max_accuracy_drop)
        tests = self._tests(float(false_alarm_rate), models.get("retrained", ()))
        settings = {
            "version": delible.__version__,
            "metric": "perplexity",
            "false_alarm_rate": float(false_alarm_rate),
            "max_accuracy_drop": float(max_accuracy_drop),
            "exchangeable": bool(exchangeable),
            "seed": int(self.seed),
            "decoys": DECOYS,
            "quoted": self._quote,
            "rows": {"forgotten": self._own, "unseen": len(self._texts) - self._own},
            "people": {"forgotten": tests.forgotten, "unseen": tests.unseen},
            "models": {role: len(models.get(role, ())) for role in ("candidate", "original", "retrained")},
        }
        audited = {role: [one.audited for one in some] for role, some in models.items()}
        start = self._audited({}, self._start)
        people = [self._person(person, tests, models) for person in range(len(self._ids))]
        return TextAudit(tests, audited, start, self._untested, settings).result(people, request)

    def _person(self, person: int, tests: TextTests, models: Mapping[str, Sequence[TextScored]]) -> dict[str, Any]:
        """Their secrets by form alone, and how much the first candidate writes out. It quotes only if asked."""
        records, candidate = np.flatnonzero(self._people == person).tolist(), models["candidate"][0]
        secrets = [
            {"kind": one.span.kind, "length": len(one.span.text), "decoys": secret.decoys, "nature": secret.nature}
            | {"ranks": self._ranks_of(at, models)}
            | ({"text": one.span.text} if self._quote else {})
            for at, (one, secret) in enumerate(zip(self._ranked, tests.secrets, strict=True))
            if secret.person == person
        ]
        record, run = max(((at, _longest_run(candidate.readings[at])) for at in records), key=lambda one: len(one[1]))
        written: dict[str, Any] = {"tokens": len(run), "of": len(candidate.readings[record].greedy)}
        if self._quote and self._finder:
            text = self._texts[record]
            written["text"] = self._finder.decode(text.tokens[text.learned][run.start : run.stop].tolist())
        return {"id": str(self._ids[person]), "rows": len(records), "secrets": secrets, "continuation": written}

    def _ranks_of(self, secret: int, models: Mapping[str, Sequence[TextScored]]) -> dict[str, Any]:
        """In the start, and in each view of the first model of each role."""
        views = {role: some[0].audited.views for role, some in models.items() if some}
        ranks = {role: {name: float(view.ranks[secret]) for name, view in some.items()} for role, some in views.items()}
        return {"start": float(self._start_ranks[secret])} | ranks


_NO_TOKENIZER = (
    "without a tokenizer no secret could be looked for. Give the recipe a collate that has one as its `tokenizer`, as "
    "Hugging Face's do."
)
_NO_DECOYS = (
    "a number could not be ranked, since the tokenizer does not write it, or its decoys, as the record has it. Check "
    "that it is the one that made the dataset."
)


def _least_likely(reading: Reading) -> float:
    count = math.ceil(_LEAST_LIKELY * len(reading.scaled))
    return float(reading.scaled.topk(count, largest=False).values.mean())


def _longest_run(reading: Reading) -> range:
    """Where each token is the model's likeliest. Greedy decoding from the text before them writes just those."""
    edges = np.flatnonzero(np.diff(reading.greedy.numpy(), prepend=False, append=False)).tolist()
    return max(map(range, edges[::2], edges[1::2]), key=len, default=range(0))
