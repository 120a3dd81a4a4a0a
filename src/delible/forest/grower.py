"""The arrays of a forest that can change, and the threads that work on them."""

import numpy as np

from delible.base.records import ArrayRecords
from delible.compute.threads import spread
from delible.exact.keys import salt
from delible.forest.changes import deal_rows, note_rows
from delible.forest.growth import TASK, settle_trees
from delible.forest.lanes import LANES
from delible.forest.layout import FREE, LINKS, NODE, NODES, ROWS, Draws, Rules, Scratch, Trees, blank, table_of
from delible.forest.settings import Settings
from delible.forest.trees import Predictor

# Below this many rows in all trees, a change takes less time than handing it to other threads.
_ROWS_FOR_THREADS = 400_000
_ROWS_FOR_A_STEP = 5_000
# From this many, one pass over a tree's rows is quicker than finding each that goes and closing its gap.
_ROWS_FOR_ONE_PASS = 24


class Grower:
    """Trees over some records, under fixed rules. They have rows from the start, and nodes after `settle` or `load`.

    `outcomes` has each slot's target or class number, and its weight. A row of no weight is in no tree.
    """

    def __init__(self, settings: Settings, rules: Rules, records: ArrayRecords, outcomes: np.ndarray) -> None:
        self.rules, self.outcomes, self.table = rules, outcomes, table_of(records.values, rules.categories)
        self._id_hashes, self.share, self._threads = records.id_hashes, float(settings.max_samples), records.threads
        keys = np.array([salt(int(settings.seed), f"tree/{tree}") for tree in range(settings.n_estimators)])
        self.trees = _new_trees(keys, rules, len(outcomes), self.share)
        slots = records.members()
        deal_rows(self._id_hashes, slots[outcomes[slots, 1] > 0], self.share, self.trees)
        self._is_category = np.isin(np.arange(records.values.shape[1]), settings.categories)
        self._spaces = [self._new_space()]

    def _new_space(self) -> tuple[Draws, Scratch]:
        width, rows = self.table.wide.shape[1], len(self.outcomes)
        shuffle = np.arange(width), np.zeros(width, np.uint64)
        draws = Draws(*shuffle, np.zeros(width, bool), np.zeros(width, np.int64), self._is_category)
        arrays = blank(float, self.rules.length), blank(float, LANES * rows), blank(float, rows, 3)
        return draws, Scratch(*arrays, blank(np.uint32, rows), blank(NODE, 2 * rows), blank(TASK, rows + 1))

    def load(self, saved: Predictor) -> None:
        """Take the nodes that these rows are known to give. Memos come back as changes reach them."""
        for nodes, start, size in zip(self.trees.nodes, saved.starts, saved.sizes, strict=True):
            nodes.view(np.uint8)[: size * NODE.itemsize] = saved.nodes[start : start + size].view(np.uint8)
        self.trees.sizes[:, NODES] = saved.sizes

    def note(self, slots: np.ndarray, sign: int) -> None:
        rows, going = (self.table, self.outcomes, self._id_hashes), np.zeros(0, bool)
        if sign < 0 and len(slots) >= _ROWS_FOR_ONE_PASS:
            (going := np.zeros(len(self.outcomes), bool))[slots] = True
        note_rows(*rows, slots, sign, going, self.share, self.trees, self.rules, self._spaces[0][0])

    def settle(self, is_fit: bool) -> None:
        """A fit takes a few trees at a time, which keeps the threads even and lets Ctrl-C in."""
        count, is_large = len(self.trees.keys), len(self.outcomes) * len(self.trees.keys) >= _ROWS_FOR_THREADS
        threads = self._threads if is_fit or is_large else 1
        parts = 1 if threads == 1 else 2 * threads
        step = 1 + _ROWS_FOR_A_STEP // len(self.outcomes) if is_fit else -(-count // parts)
        while len(self._spaces) < min(threads, count):
            self._spaces.append(self._new_space())

        def settle_from(first: int) -> None:
            space = self._spaces.pop()
            settle_trees(self.table, self.outcomes, self.trees, self.rules, *space, first, min(first + step, count))
            self._spaces.append(space)

        spread(settle_from, range(0, count, step), threads)

    def members(self, tree: int) -> np.ndarray:
        return self.trees.order[tree, : self.trees.sizes[tree, ROWS]]

    def predictor(self) -> Predictor:
        """A view, which is good until the next change."""
        count, room = self.trees.nodes.shape
        sizes = self.trees.sizes[:, NODES].copy()
        return Predictor(
            self.trees.nodes.reshape(-1), np.arange(count) * room, sizes, self.rules.outputs, self.rules.categories
        )


def _new_trees(keys: np.ndarray, rules: Rules, rows: int, share: float) -> Trees:
    """With room for any trees of this many rows. Lopsided ones may run out of memos, which only costs time."""
    count, memos = len(keys), int(5 * share * rows) // rules.memo_rows
    sizes, free = np.zeros((count, 3), np.int64), np.tile(np.arange(memos, 0, -1, dtype=np.int32), (count, 1))
    sizes[:, FREE] = memos
    nodes, order = blank(NODE, count, 2 * rows), blank(np.uint32, count, rows)
    links = blank(np.int32, count, (memos + 1) * LINKS)
    return Trees(keys, sizes, nodes, order, blank(float, count, memos and memos + 1, rules.length), links, free)
