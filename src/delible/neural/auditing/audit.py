"""Auditing networks: from models and datasets to the audit's arrays, and several methods side by side."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.utils.data import ConcatDataset, TensorDataset

from delible.audit import AuditResult, References, audit
from delible.audit.sizes import size_mismatch
from delible.errors import InputError, TrainingError
from delible.messages import counted, listed, log, notify
from delible.neural.auditing import probes
from delible.neural.auditing.class_scores import class_scores
from delible.neural.auditing.references import train_references
from delible.neural.data.examples import Examples
from delible.neural.data.ids import POSITIONS, ids_of, keys_of, owners_of
from delible.neural.result import Result
from delible.neural.training.recipe import Recipe, examples_of
from delible.neural.unlearning.unlearn import split, unlearn

_VERDICTS = ("no_leak_found", "inconclusive", "model_damaged", "leak_found")


class Data(NamedTuple):
    """A model's training records and unseen ones, with whose each is."""

    training: Examples
    unseen: Examples
    owners: list[str]
    others: list[str]
    ids: Any  # as `unlearn` takes them

    @classmethod
    def of(cls, model: nn.Module, recipe: Recipe, dataset: Any, unseen: Any, ids: Any = None) -> "Data":
        """`ids` that name a key are looked for in the unseen records too."""
        records = [examples_of(one, recipe).fed_to(model) for one in (dataset, unseen)]
        others = owners_of(unseen, ids if isinstance(ids, str) and ids in keys_of(unseen) else None)
        data = cls(records[0], records[1], ids_of(dataset, ids), others.ids, ids)
        if unseen is dataset or (others.source != POSITIONS and data._share_records()):
            raise InputError(
                "The unseen records must have taken no part in training, but some are in the training data."
            )
        if isinstance(ids, str) and others.source != POSITIONS and (both := set(data.owners) & set(data.others)):
            notify(
                f"{counted(len(both), 'person', 'people')} of the unseen records also have records in training, so "
                "the audit cannot see what the model has learned of a person beyond their single records."
            )
        return data

    def _share_records(self) -> bool:
        """Two folders can both have a cat/1.jpg, so records with one id are compared by content."""
        places = {id_: at for at, id_ in reversed(list(enumerate(self.owners)))}
        shared = [at for at, id_ in enumerate(self.others) if id_ in places][:100]
        theirs = self.training.take([places[self.others[at]] for at in shared])
        return not set(theirs.digests()).isdisjoint(self.unseen.take(shared).digests())


class Scored(NamedTuple):
    """One model, on a case's rows."""

    logits: np.ndarray
    labels: np.ndarray
    probes: dict[str, np.ndarray]
    metric: float  # the recipe's, or accuracy, on the unseen records


class Case:
    """One request. Its rows are the forgotten records, the unseen ones, and a sample of the retained ones."""

    def __init__(
        self, recipe: Recipe, data: Data, forget: Any, erased: Any = (), probe: bool = False, seed: int = 0
    ) -> None:
        self.recipe, self.data, self.forget, self.erased, self.seed = recipe, data, forget, erased, seed
        self._probe = probe
        self._retained, forgotten = split(data.training, data.owners, forget, erased)
        self._parts = [forgotten, data.unseen, self._retained.sample()]
        self._sets = np.split(np.arange(sum(map(len, self._parts))), np.cumsum([len(forgotten), len(data.unseen)]))
        # Rows are counted through the training records and on through the unseen ones.
        self._rows = np.concatenate(
            [forgotten.positions, len(data.owners) + data.unseen.positions, self._parts[2].positions]
        )
        self._everyone = [f"a{id_}" for id_ in data.owners] + [f"b{id_}" for id_ in data.others]
        self._people = np.unique(np.array(self._everyone)[self._rows], return_inverse=True)[1]

    def size_mismatch(self) -> str:
        """How the forgotten and the unseen people differ, if it is too much for the audit to clear a model."""
        audited = np.concatenate(self._sets[:2])
        return size_mismatch(audited < len(self._sets[0]), np.unique(self._people[audited], return_inverse=True)[1])

    def unlearn(self, model: nn.Module, method: str, options: Mapping[str, Any]) -> Result:
        common = {"ids": self.data.ids, "erased": self.erased, "recipe": self.recipe, "seed": self.seed}
        return unlearn(model, self.data.training.dataset, self.forget, method=method, **common, **options)

    def score(self, model: nn.Module) -> Scored:
        own, probed = class_scores(model, self.recipe, *self._parts), {}
        if self._probe:
            again = probes.relearned(model, self.recipe, self._retained, self.seed)
            probed["relearned"] = class_scores(again, self.recipe, *self._parts).logits
            features = np.concatenate([probes.last_features(model, part) for part in self._parts])
            probed["new head"] = probes.new_head(features, own.labels, self._people, own.logits.shape[1], self.seed)
        return Scored(own.logits, own.labels, probed, own.task.measure(own.parts[1]))

    def references(self, count: int, **options: Any) -> References | None:
        if not count:
            return None
        pair = self.data.training.dataset, self.data.unseen.dataset
        whole = train_references(
            self.recipe,
            _joined(*pair) if all(type(one) is TensorDataset for one in pair) else ConcatDataset(pair),
            retained=self._retained.positions,
            audited=self._rows[: -len(self._parts[2])],
            count=count,
            groups=self._everyone,
            seed=self.seed,
            **options,
        )
        return References(whole.logits[:, self._rows], whole.trained_on[:, self._rows])

    def audit(self, models: Mapping[str, Sequence[Scored]], by_person: bool = True, **options: Any) -> AuditResult:
        """`models` are by role, as `audit` names them. The people and the records at risk get their ids."""
        first, (forgotten, unseen, retained) = models["candidate"][0], self._sets
        grouped = by_person and self._people.max() + 1 < len(self._people)
        outputs: dict[str, Any] = {role: [one.logits for one in some] for role, some in models.items()}
        result = audit(
            labels=first.labels,
            forgotten=forgotten,
            unseen=unseen,
            retained=retained,
            groups=self._people if grouped else None,
            probes={
                name: {role: [one.probes[name] for one in models[role]] for role in models} for name in first.probes
            },
            seed=self.seed,
            **outputs,
            **options,
        )
        ids = [self.data.owners[at] for at in self._rows[forgotten]]
        named = dict(zip(map(str, self._people[forgotten] if grouped else forgotten), ids, strict=True))
        return replace(
            result,
            at_risk=[one | {"id": ids[one["row"]]} for one in result.at_risk],
            people=[one | {"id": named[one["id"]]} for one in result.people],
        )


def _joined(first: TensorDataset, second: TensorDataset) -> TensorDataset:
    return TensorDataset(*(torch.cat(pair) for pair in zip(first.tensors, second.tensors, strict=False)))


def _summary(made: Result | None, found: AuditResult) -> dict[str, Any]:
    how = {name: made and getattr(made, name) for name in ("method", "options", "guarantee", "seconds")}
    facts = {"verdict": found.verdict, "reason": found.reason, "accuracy": found.accuracy["candidate"]}
    return how | {"method": how["method"] or "original"} | facts | found.candidate


def _rank(row: dict[str, Any]) -> tuple[float, ...]:
    """By verdict, accuracy to the point, and time. A method that failed comes last."""
    if row["verdict"] is None:
        return (len(_VERDICTS),)
    return _VERDICTS.index(row["verdict"]), -round(row["accuracy"]["unseen"], 2), row["seconds"]


def compare(
    case: Case, original: nn.Module, chosen: Mapping[str, dict[str, Any]], references: References | None
) -> list[dict[str, Any]]:
    """The original, a retrain, and then each method with its options, the best first."""
    controls = {"original": [case.score(original)]}
    log.info("Running retrain.")
    controls["retrained"] = [case.score((retrain := case.unlearn(original, "retrain", {})).model)]

    def row(made: Result | None, scored: list[Scored]) -> dict[str, Any]:
        return _summary(made, case.audit(controls | {"candidate": scored}, references=references))

    first, rest = [row(None, controls["original"]), row(retrain, controls["retrained"])], []
    for name in (name for name in chosen if name != "retrain"):
        log.info(f"Running {name}.")
        start = time.perf_counter()
        try:
            made = case.unlearn(original, name, chosen[name])
            rest.append(row(made, [case.score(made.model)]))
        except TrainingError as error:
            facts = {"method": name, "options": chosen[name], "guarantee": "approximate", "reason": str(error)}
            rest.append(dict.fromkeys(first[0]) | facts | {"seconds": time.perf_counter() - start})
    if failed := [one["method"] for one in rest if not one["verdict"]]:
        notify(f"No result from {listed(failed)}.")
    return first + sorted(rest, key=_rank)
