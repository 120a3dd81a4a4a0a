"""Growing trees, and bringing them up to date.

One walk does both. It chooses again at every node whose rows have changed, from the node's memo or else from its rows.
A node whose rows part as before keeps its children. Any other subtree is grown anew and spliced in.

It is exact because a subtree is a function of its rows, its depth and its key, and a key comes from the node's place in
the tree alone. So a subtree whose rows have not changed is the one that a fresh fit would grow.
"""

import numpy as np

from delible.compute.jit import helper, inline, pinned
from delible.compute.simd import as_index
from delible.exact.keys import branch
from delible.forest.lanes import LANES, clear, move
from delible.forest.layout import (
    FREE,
    LEFT_ROWS,
    LINKS,
    NO_SPLIT,
    NODES,
    ROWS,
    STALE,
    Draws,
    Rules,
    Scratch,
    Table,
    Trees,
    goes_right,
)
from delible.forest.splits import choose, put, write_leaf
from delible.forest.summaries import count_holders, scan, tally

#: A node that waits to be visited.
TASK = np.dtype(
    [
        ("start", np.int64),  # its rows, within the tree's order
        ("stop", np.int64),
        ("depth", np.int64),
        ("key", np.uint64),
        ("known", np.int64),  # how many features are known to be constant in it
        ("parent", np.int64),  # for a right child; else −1
        ("old", np.int64),  # how many nodes its subtree had; 0 if it is new
        ("link", np.int64),  # the link to its memo; −1 if its parent has none
    ]
)


@inline
def _push(
    tasks: np.ndarray, at: int, rows: tuple[int, int], place: tuple[int, np.uint64, int], links: tuple[int, int, int]
) -> None:
    task = tasks[np.uint64(at)]
    task.start, task.stop = rows
    task.depth, task.key, task.known = place
    task.parent, task.old, task.link = links


@inline
def _partition(table: Table, slots: np.ndarray, code: int, threshold: float, spare: np.ndarray) -> int:
    """Put the left child's rows first, and count them. Both sides keep their order, which the cache likes."""
    for row in range(len(slots)):  # a pass of its own, so that no write waits for a value to come from memory
        spare[row] = goes_right(table, slots[row], code, threshold)
    left = right = 0
    for row in range(len(slots)):
        slot, side = slots[row], as_index(spare[row])
        slots[np.uint64(left)] = spare[np.uint64(right)] = slot
        left, right = left + 1 - side, right + side
    move(slots, left, spare, 0, right)
    return left


@inline
def _parts_alike(table: Table, slots: np.ndarray, old: tuple[int, float], new: tuple[int, float]) -> bool:
    if old[0] < 0 or new[0] < 0:
        return False
    if old[0] != new[0] or old[1] != new[1]:
        for slot in slots:
            if goes_right(table, slot, old[0], old[1]) != goes_right(table, slot, new[0], new[1]):
                return False
    return True


@helper
def _release(memos: np.ndarray, links: np.ndarray, free: np.ndarray, sizes: np.ndarray, link: int) -> None:
    """Wipe and free the memo at a link, if there is one, and all below it."""
    at = sizes[FREE]
    if links[link]:
        free[at], links[link] = links[link], 0
        sizes[FREE] += 1
    while at < sizes[FREE]:
        memo = free[at]
        for side in range(2):
            if links[memo * LINKS + side]:
                free[sizes[FREE]] = links[memo * LINKS + side]
                sizes[FREE] += 1
        clear(links, memo * LINKS, LINKS)
        clear(memos, memo * memos.shape[1], memos.shape[1])
        at += 1


@helper
def _update_memo(
    memos: np.ndarray, links: np.ndarray, free: np.ndarray, sizes: np.ndarray, link: int, wanted: bool, kept: bool
) -> int:
    """Give a node a memo or take it away, and return it. The memos below stay only if the children are `kept`."""
    if not wanted:
        _release(memos, links, free, sizes, link)
    elif not links[link] and sizes[FREE]:
        sizes[FREE] -= 1
        links[link] = free[sizes[FREE]]
    elif links[link] and not kept:
        for side in range(2):
            _release(memos, links, free, sizes, links[link] * LINKS + side)
    return links[link]


@inline
def _splice(nodes: np.ndarray, size: int, at: int, old: int, grown: np.ndarray, new: int) -> int:
    """Put `new` grown nodes in the place of `old` ones, and return the tree's size."""
    if new != old:
        move(nodes, at + new, nodes, at + old, size - at - old)
        clear(nodes, size + new - old, max(old - new, 0))
    move(nodes, at, grown, 0, new)
    clear(grown, 0, new)
    return size + new - old


@inline
def _forget_constants(draws: Draws, known: int, kept: int) -> None:
    for at in range(kept, known):
        draws.is_constant[draws.constants[at]] = False


@pinned
def settle_trees(
    table: Table, outcomes: np.ndarray, trees: Trees, rules: Rules, draws: Draws, scratch: Scratch, first: int, end: int
) -> None:
    """Bring some trees up to date."""
    summary, tasks, most = scratch.summary, scratch.tasks, 0
    for tree in range(first, end):
        sizes, nodes, order = trees.sizes[tree], trees.nodes[tree], trees.order[tree]
        memos, links, free = trees.memos[tree], trees.links[tree], trees.free[tree]
        if not sizes[ROWS]:
            _release(memos, links, free, sizes, as_index(0))
            clear(nodes, 0, sizes[NODES])
            sizes[NODES] = 0
            continue
        _push(tasks, 0, (0, sizes[ROWS]), (0, trees.keys[tree], 0), (-1, sizes[NODES], 0))
        waiting, known, at, written = 1, 0, 0, nodes
        # While a subtree is grown anew: the tasks that were waiting before, its place, and the nodes that it replaces.
        before, place, replaced = -1, 0, 0
        while waiting:
            waiting -= 1
            task = tasks[waiting]
            start, stop, depth, key, old, link = task.start, task.stop, task.depth, task.key, task.old, task.link
            if task.parent >= 0:
                written[task.parent].skip = at - task.parent
            if old and nodes[at].skip > 0:
                at += old
                continue
            _forget_constants(draws, known, task.known)
            slots, known, memo = order[start:stop], task.known, links[link] if link >= 0 else 0

            may_split = depth < rules.max_depth and len(slots) >= rules.min_split
            is_large = link >= 0 and len(slots) >= rules.memo_rows
            code, threshold, scanned = NO_SPLIT, 0.0, False
            if memo and may_split and not links[memo * LINKS + STALE]:
                code, threshold = choose(memos[memo], rules)
            if code < 0:
                most = max(most, len(slots))
                if is_large:
                    clear(summary, 0, len(summary))
                if tally(outcomes, slots, rules, summary, scratch.amounts) and may_split:
                    known, scanned = scan(table, slots, key, known, rules, draws, scratch), True
                    code, threshold = choose(summary, rules)

            kept = old > 0 and _parts_alike(table, slots, (nodes[at].code, nodes[at].value), (code, threshold))
            left_nodes = -nodes[at].skip - 1 if kept else 0
            left_rows = links[memo * LINKS + LEFT_ROWS] if kept and memo else -1
            if not kept and before < 0:
                before, place, replaced, written, at = waiting, at, old, scratch.nodes, 0

            memo = _update_memo(memos, links, free, sizes, link, is_large and code >= 0, kept) if link >= 0 else 0

            if code < 0:
                at = write_leaf(summary, scratch.amounts, len(slots), rules, written, at)
                if waiting == before:
                    sizes[NODES] = _splice(nodes, sizes[NODES], place, replaced, written, at)
                    before, written, at = -1, nodes, place + at
                continue
            if left_rows < 0:
                left_rows = _partition(table, slots, code, threshold, scratch.slots)
            if memo:
                links[memo * LINKS + LEFT_ROWS], links[memo * LINKS + STALE] = left_rows, False
                if scanned:
                    count_holders(outcomes, slots, summary)
                    move(memos, memo * len(summary), summary, 0, len(summary))
            put(written, at, code, threshold)
            right = (at, old - 1 - left_nodes if kept else 0, memo * LINKS + 1 if memo else -1)
            left = (-1, left_nodes, memo * LINKS if memo else -1)
            _push(tasks, waiting, (start + left_rows, stop), (depth + 1, branch(key, 1), known), right)
            _push(tasks, waiting + 1, (start, start + left_rows), (depth + 1, branch(key, 0), known), left)
            waiting, at = waiting + 2, at + 1
        _forget_constants(draws, known, 0)
    clear(summary, 0, len(summary))
    clear(scratch.values, 0, most * LANES)
    clear(scratch.amounts, 0, most * scratch.amounts.shape[1])
