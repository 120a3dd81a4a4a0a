"""Auditing a classifier: from models and datasets to the audit's arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.utils.data import ConcatDataset, TensorDataset

from delible.audit import AuditResult, References, audit
from delible.audit.sizes import size_mismatch
from delible.neural.auditing import probes
from delible.neural.auditing.cases import Case, Data
from delible.neural.auditing.class_scores import class_scores
from delible.neural.auditing.references import train_references
from delible.neural.training.recipe import Recipe


class Scored(NamedTuple):
    """One model, on a case's rows."""

    logits: np.ndarray
    labels: np.ndarray
    probes: dict[str, np.ndarray]
    metric: float  # the recipe's, or accuracy, on the unseen records


class ClassCase(Case):
    """Its rows are the forgotten records, the unseen ones, and a sample of the retained ones."""

    def __init__(
        self, recipe: Recipe, data: Data, forget: Any, erased: Any = (), probe: bool = False, seed: int = 0
    ) -> None:
        super().__init__(recipe, data, forget, erased, seed)
        self._probe, forgotten = probe, self._forgotten
        self._parts = [forgotten, data.unseen, self._retained.sample()]
        self._sets = np.split(np.arange(sum(map(len, self._parts))), np.cumsum([len(forgotten), len(data.unseen)]))
        # Rows are counted through the training records and on through the unseen ones.
        self._rows = np.concatenate(
            [forgotten.positions, len(data.owners) + data.unseen.positions, self._parts[2].positions]
        )
        self._everyone = [f"a{id_}" for id_ in data.owners] + [f"b{id_}" for id_ in data.others]
        self._people = np.unique(np.array(self._everyone)[self._rows], return_inverse=True)[1]

    def size_mismatch(self) -> str:
        audited = np.concatenate(self._sets[:2])
        return size_mismatch(audited < len(self._sets[0]), np.unique(self._people[audited], return_inverse=True)[1])

    def score(self, model: nn.Module) -> Scored:
        own, probed = class_scores(model, self.recipe, *self._parts), {}
        if self._probe:
            again = probes.relearned(model, self.recipe, self._retained, self.seed)
            probed["relearned"] = class_scores(again, self.recipe, *self._parts).logits
            features = np.concatenate([probes.last_features(model, part) for part in self._parts])
            probed["new head"] = probes.new_head(features, own.labels, self._people, own.logits.shape[1], self.seed)
        return Scored(own.logits, own.labels, probed, own.task.measure(own.parts[1]))

    def drop(self, controls: Sequence[Scored], scored: Scored) -> float:
        return min(one.metric for one in controls) - scored.metric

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
        """The people and the records at risk get their ids."""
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
