"""An exact blend in memory: an additive model and a forest over the same records, and the weights that mix them."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from delible.additive.equations import Equations
from delible.additive.line import STRAIGHT
from delible.additive.model import AdditiveState
from delible.additive.settings import AdditiveSettings, nearest_power
from delible.base.model import Memos, Model
from delible.base.records import ArrayRecords, Batch
from delible.blend.leaves import leaf_means, leaves_of, sort_rows
from delible.blend.mixing import Mix, mix_for_classes, mix_for_values
from delible.blend.sample import Sample
from delible.compute.arrays import narrowest
from delible.compute.threads import one_blas_thread, split, spread
from delible.forest.layout import Table
from delible.forest.model import Forest, worth_amending
from delible.forest.settings import Settings as ForestSettings

#: A tree has half of the people, or fewer if that would be far more rows than this.
_TREE_ROWS = 24_000


@dataclass(frozen=True)
class BlendSettings(AdditiveSettings):
    n_estimators: int = 100
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.forest(0)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"n_estimators": int(self.n_estimators), "seed": int(self.seed)}

    def forest(self, rows: int) -> ForestSettings:
        share = min(nearest_power(_TREE_ROWS / max(rows, 1)), 0.5)
        own: dict[str, Any] = {"max_features": 0.7, "min_samples_split": 5} if self.regression else {}
        own |= {"max_samples": share, "seed": self.seed, "categories": self.categories}
        return ForestSettings(self.regression, self.n_estimators, **own)


class Blend:
    """The weights are chosen again on every change, so they too are a function of the records."""

    mix: Mix
    _effects: np.ndarray  # a regression's, as whole numbers

    def __init__(self, settings: BlendSettings, rows: int) -> None:
        self._settings, self.additive, self.forest = settings, AdditiveState(settings), Forest(settings.forest(rows))
        self._sample: Sample | None = None
        self._is_loaded = False

    def amend(self, records: ArrayRecords, slots: np.ndarray, sign: int) -> None:
        self.additive.amend(records, slots, sign)
        if (wanted := self._settings.forest(records.size)) == self.forest.settings:
            self.forest.amend(records, slots, sign)
        else:
            self.forest = Forest(wanted)
        if self._sample and not self._sample.note(records, slots):
            self._sample = None

    def settle(self, records: ArrayRecords) -> bool:
        with one_blas_thread() if records.threads == 1 else nullcontext():
            return self._settle(records)

    def _settle(self, records: ArrayRecords) -> bool:
        passed = self.additive.settle(records, need_rows=True) | self.forest.settle(records)
        if self._is_loaded and self._settings.regression:
            sort_rows(self.forest.grower)
        if self._sample is None or self._sample.grower is not self.forest.grower:
            self._sample = Sample(self.forest.grower, records, self._settings.seed)
        self._effects = (self.additive.curves.effects[0] / STRAIGHT.grid).astype(np.int64)
        self.mix, self._is_loaded = self._chosen(records, self._sample), False
        return passed

    def _chosen(self, records: ArrayRecords, sample: Sample) -> Mix:
        """By how each model does on rows that it lacks."""
        curves, regression, equations = self.additive.curves, self._settings.regression, self._equations
        if not self.forest.grower.predictor().sizes.any():
            return Mix(1.0, float(regression))  # the additive model alone
        slots, outputs = sample.out_of_bag(equations.rows, self._effects, 1 + regression)
        if not len(slots) or (len(self.additive.labels) < 2 and not regression):
            return Mix()
        scores, weights = equations.left_out(records, slots, curves), equations.rows.weights[slots]
        targets = self.forest.grower.outcomes[slots, 0]
        if not regression:
            return mix_for_classes(scores, outputs[0], targets.astype(int), weights)
        forest, targets = ((one - curves.origin) / curves.scale for one in (outputs[:, 0], targets))
        return mix_for_values(scores[0], outputs[:, 1] * STRAIGHT.grid, forest, targets, weights)

    @property
    def _equations(self) -> Equations:
        assert self.additive.equations is not None
        return self.additive.equations

    def predict(self, values: np.ndarray, threads: int) -> np.ndarray:
        """Probabilities of shape (rows, classes), or a regression's values."""
        scores, trees = self.additive.curves.scores(values), self.forest.grower.predictor()
        if not self._settings.regression:
            return self.mix.probabilities(scores, trees.predict(values, threads) if trees.sizes.any() else np.ones(1))
        sums, grown = np.zeros(len(values)), np.flatnonzero(trees.sizes).tolist()
        if grown:
            table = trees.table(values)

            def vote_on(part: slice) -> None:
                slots = np.arange(part.start, part.stop, dtype=np.uint32)
                for tree in grown:
                    _, mixed, of_rows = self._mixed_leaves(tree, table, slots)
                    sums[part] += mixed[of_rows]

            spread(vote_on, split(len(values), 10 * len(grown), threads), threads)
        return self.mix.additive * scores[:, 0] + sums / max(len(grown), 1)

    def _mixed_leaves(self, tree: int, table: Table, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The nodes of the leaves that these rows fall in, what each adds to a prediction, and each row's."""
        grower, curves = self.forest.grower, self.additive.curves
        leaves = leaves_of(grower, tree, table, slots)
        means = curves.origin + curves.scale * STRAIGHT.grid * leaf_means(
            grower, tree, leaves, self._equations.rows, self._effects
        )
        nodes = leaves.places[:, 0]
        return nodes, self.mix.leaves(grower.trees.nodes[tree]["value"][nodes], means), leaves.of_rows

    def mixed_leaves(self) -> np.ndarray:
        """What each leaf of a regression adds to a prediction, in the trees' order. With them it needs no rows."""
        grower, parts = self.forest.grower, [np.zeros(0)]
        for tree in np.flatnonzero(grower.predictor().sizes).tolist() if self._settings.regression else ():
            nodes, mixed, _ = self._mixed_leaves(tree, grower.table, grower.members(tree))
            parts.append(mixed[nodes.argsort()])
        return np.concatenate(parts)

    def result(self) -> Memos:
        return {**self.additive.result(), **self.forest.result(), "mix": np.array(self.mix)}

    def memos(self) -> Memos:
        return {**self.additive.memos(), **self.forest.memos(), "mix": np.array(self.mix)}

    def restore(self, memos: Mapping[str, np.ndarray]) -> None:
        self.additive.restore(memos)
        self.forest.restore(memos)
        self._is_loaded = True


class BlendModel(Model[ArrayRecords, Blend]):
    settings_type = BlendSettings
    memo_version = 1

    def new_records(self, batch: Batch) -> ArrayRecords:
        return ArrayRecords(batch._replace(values=narrowest(batch.values)), self.threads)

    def new_state(self) -> Blend:
        return Blend(self.settings, self.records.size)

    @staticmethod
    def worth_amending(rows: int) -> int:
        return worth_amending(rows)

    def described(self) -> dict[str, Any]:
        """Where it matters that a column holds categories, the curves and the trees show it."""
        return self.settings.to_dict() | {"categories": None}
