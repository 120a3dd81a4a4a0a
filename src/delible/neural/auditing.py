"""Auditing networks: from models and datasets to the audit's arrays, and several methods side by side."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.data import ConcatDataset, TensorDataset

from delible.audit import AuditResult, References, audit
from delible.errors import InputError, TrainingError
from delible.messages import listed, log
from delible.neural.data.examples import Examples, ids_of, own_ids
from delible.neural.references import train_references
from delible.neural.result import Result
from delible.neural.training.evaluation import score
from delible.neural.training.recipe import Recipe
from delible.neural.unlearning import split, unlearn

_VERDICTS = ("no_leak_found", "inconclusive", "model_damaged", "leak_found")


class Case:
    """One request. Its rows are the forgotten records, the unseen ones, and a sample of the retained ones."""

    def __init__(self, recipe: Recipe, dataset: Any, forget: Any, unseen: Any, erased: Any = ()) -> None:
        self.recipe, self.dataset, self.forget, self.erased = recipe, dataset, forget, erased
        owners, others = ids_of(dataset), ids_of(unseen)
        self._retained, forgotten = split(Examples.of(dataset, recipe.workers), owners, forget, erased)
        self._parts = [forgotten, Examples.of(unseen, recipe.workers), self._retained.sample()]
        self.ids = [owners[at] for at in forgotten.positions]
        if unseen is dataset or (own_ids(unseen) is not None and _same_records(owners, others, dataset, unseen)):
            raise InputError(
                "The unseen records must have taken no part in training, but some are in the training data."
            )
        self._people = [f"a{id_}" for id_ in owners] + [f"b{id_}" for id_ in others]
        self._rows = np.concatenate(
            [forgotten.positions, len(owners) + self._parts[1].positions, self._parts[2].positions]
        )
        self._labels = np.empty(0)

    def logits(self, model: nn.Module) -> np.ndarray:
        """It also notes the labels for `audit`, which would take a pass of their own."""
        scores = [score(model, part) for part in self._parts]
        self._labels = np.concatenate([one.labels.numpy() for one in scores])
        return np.concatenate([one.logits.numpy() for one in scores])

    def references(self, count: int, **options: Any) -> References | None:
        if not count:
            return None
        audited, pair = self._rows[: -len(self._parts[2])], (self.dataset, self._parts[1].dataset)
        joined = _joined(*pair) if all(type(one) is TensorDataset for one in pair) else ConcatDataset(pair)
        whole = train_references(
            self.recipe,
            joined,
            retained=self._retained.positions,
            audited=audited,
            count=count,
            groups=self._people,
            **options,
        )
        return References(whole.logits[:, self._rows], whole.trained_on[:, self._rows])

    def audit(self, candidate: Any, **options: Any) -> AuditResult:
        """The records at risk get their ids."""
        forgotten, unseen, retained = np.split(
            np.arange(len(self._rows)), np.cumsum([len(one) for one in self._parts[:2]])
        )
        people = np.array(self._people)[self._rows]
        groups = people if len(set(people)) < len(people) else None
        result = audit(candidate, self._labels, forgotten, unseen, retained=retained, groups=groups, **options)
        return replace(result, at_risk=[one | {"id": self.ids[one["row"]]} for one in result.at_risk])


def _joined(first: TensorDataset, second: TensorDataset) -> TensorDataset:
    return TensorDataset(*(torch.cat(pair) for pair in zip(first.tensors[:2], second.tensors[:2], strict=True)))


def _same_records(owners: list[str], others: list[str], dataset: Any, unseen: Any) -> bool:
    """Two folders can both have a cat/1.jpg, so records with one id are compared by content."""
    places = {id_: at for at, id_ in enumerate(owners)}
    pairs = np.array([(places[id_], at) for at, id_ in enumerate(others) if id_ in places][:100], np.intp).reshape(
        -1, 2
    )
    return not set(Examples(dataset, pairs[:, 0]).digests()).isdisjoint(Examples(unseen, pairs[:, 1]).digests())


def _summary(made: Result | None, found: AuditResult) -> dict[str, Any]:
    how = {name: made and getattr(made, name) for name in ("method", "options", "guarantee", "seconds")}
    facts = {"verdict": found.verdict, "reason": found.reason, "accuracy": found.accuracy["candidate"]}
    return how | {"method": how["method"] or "original"} | facts | found.candidate


def compare(
    case: Case, original: nn.Module, chosen: Mapping[str, dict[str, Any]], seed: int, references: References | None
) -> list[dict[str, Any]]:
    """The original, a retrain, and then each method with its options: by verdict, accuracy to the point, and time."""
    controls: dict[str, Any] = {"original": case.logits(original), "references": references, "seed": seed}
    rows: list[dict[str, Any]] = []
    failed = []
    for name, options in {"retrain": {}, **chosen}.items():
        log.info(f"Running {name}.")
        start = time.perf_counter()
        try:
            result = unlearn(
                original,
                case.dataset,
                case.forget,
                erased=case.erased,
                method=name,
                recipe=case.recipe,
                seed=seed,
                **options,
            )
        except TrainingError as error:
            if name == "retrain":
                raise
            facts = {"method": name, "options": options, "guarantee": "approximate", "reason": str(error)}
            failed.append(dict.fromkeys(rows[0]) | facts | {"seconds": time.perf_counter() - start})
            continue
        logits = case.logits(result.model)
        controls.setdefault("retrained", [logits])
        rows.append(_summary(result, case.audit(logits, **controls)))
    if failed:
        log.warning(f"No result from {listed(row['method'] for row in failed)}.")
    ranked = sorted(
        rows[1:],
        key=lambda row: (_VERDICTS.index(row["verdict"]), -round(row["accuracy"]["unseen"], 2), row["seconds"]),
    )
    return [
        _summary(None, case.audit(controls["original"], **controls)),
        rows[0],
        *ranked,
        *failed,
    ]
