"""The rows that a blend's weights are chosen on, and what the trees that lack each person say of them."""

import math

import numpy as np

from delible.additive.optimum import Rows
from delible.additive.settings import nearest_power
from delible.base.records import ArrayRecords
from delible.blend.leaves import Leaves, leaf_means, leaves_of, membership
from delible.exact.keys import salt
from delible.forest.grower import Grower
from delible.forest.layout import NODES, table_of
from delible.forest.trees import vote

_ROWS, _VOTES = 2048, 32  # about how many of each


def sample_share(rows: int) -> float:
    return min(nearest_power(_ROWS / max(rows, 1)), 1.0)


class Sample:
    """The people whom a hash of the id picks. A tree's answers are kept until `note` hears of a change to it."""

    def __init__(self, grower: Grower, records: ArrayRecords, seed: int) -> None:
        self.grower, self.share, self._key = grower, sample_share(records.size), np.array([salt(seed, "sample")])
        slots = np.flatnonzero(grower.outcomes[:, 1])
        slots = slots[self._has(records, slots)]
        # A regression's votes cost far more, and it needs fewer. So a large one, whose trees have few people, takes 8.
        votes = max(2 * _VOTES * grower.share, 8) if grower.rules.regression else _VOTES
        self._keys = grower.trees.keys[: math.ceil(votes / (1 - grower.share))]
        lacks = ~membership(self._keys, records.id_hashes[slots], grower.share)
        self.slots, self._table = slots, table_of(records.values[slots], grower.rules.categories)
        self._unseen = [np.flatnonzero(row).astype(np.uint32) for row in lacks]
        self._answers: dict[int, tuple[np.ndarray, Leaves | None]] = {}

    def _has(self, records: ArrayRecords, slots: np.ndarray) -> np.ndarray:
        return membership(self._key, records.id_hashes[slots], self.share)[0]

    def note(self, records: ArrayRecords, slots: np.ndarray) -> bool:
        """Hear of rows that come or go. Returns whether the sample is still the right one."""
        for tree in np.flatnonzero(membership(self._keys, records.id_hashes[slots], self.grower.share).any(axis=1)):
            self._answers.pop(int(tree), None)
        return self.share == sample_share(records.size) and not self._has(records, slots).any()

    def out_of_bag(self, rows: Rows, effects: np.ndarray, groups: int) -> tuple[np.ndarray, np.ndarray]:
        """The slots that some tree of each group lacks, and those trees' means, of shape (groups, outputs, slots).

        A regression has a second output, from `leaf_means`.
        """
        grower = self.grower
        sums = np.zeros((groups, len(self.slots), grower.rules.outputs + grower.rules.regression + 1))
        for tree in np.flatnonzero(grower.trees.sizes[: len(self._keys), NODES]).tolist():
            if tree not in self._answers:
                self._answers[tree] = self._answer(tree)
            answers, leaves = self._answers[tree]
            if leaves is not None:
                answers[self._unseen[tree], 1] = leaf_means(grower, tree, leaves, rows, effects)[leaves.of_rows]
            sums[tree % groups] += answers
        scored = sums[..., -1].all(axis=0)
        return self.slots[scored], (sums[:, scored, :-1] / sums[:, scored, -1:]).transpose(0, 2, 1)

    def _answer(self, tree: int) -> tuple[np.ndarray, Leaves | None]:
        """Each row's outputs and then a 1, or zeros if the tree has that person."""
        nodes, unseen = self.grower.trees.nodes[tree], self._unseen[tree]
        answers = np.zeros((len(self.slots), self.grower.rules.outputs + self.grower.rules.regression + 1))
        answers[unseen, -1] = 1
        if not self.grower.rules.regression:
            vote(self._table, unseen, nodes, np.zeros(1, np.int64), answers)
            return answers, None
        leaves = leaves_of(self.grower, tree, self._table, unseen)
        answers[unseen, 0] = nodes["value"][leaves.places[:, 0]][leaves.of_rows]
        return answers, leaves
