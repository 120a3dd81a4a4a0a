"""Counting which items meet in people's baskets, and keeping each item's list of the best.

In the list of item i, another item j ranks by c² / r, where c people have both and r is the number of j's holders cut
to its first `STEP_BITS` bits. That is the order of the cosines, within 1.6%. With the whole number, each erasure of a
popular item's holder would move it in every list; cut, it moves at few of them.

A *rank* is one integer: the first 43 bits of that float64, and then the code's bits inverted, so that the lesser code
wins a tie. A list is sorted by falling rank, and ends in zeros if too few items meet its own.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from delible.compute.jit import helper, inline, pinned
from delible.compute.simd import as_bits, prefetch

STEP_BITS = 6
CODE = 2**21 - 1
_whole = cast(Callable[[Any], int], np.int64)


class Lists(NamedTuple):
    starts: np.ndarray  # person p has items[starts[p]:starts[p + 1]]
    items: np.ndarray
    firsts: np.ndarray  # item i has the holders people[firsts[i]:firsts[i] + listed[i]]
    listed: np.ndarray
    people: np.ndarray
    steps: np.ndarray  # by item, its r
    ranks: np.ndarray  # of shape (items, n_neighbours)
    counts: np.ndarray  # each rank's c


class Scratch(NamedTuple):
    """By item, and one more. All are zeros between calls."""

    tally: np.ndarray
    met: np.ndarray
    stale: np.ndarray


@inline
def _rank(lists: Lists, count: int, other: int) -> int:
    return (as_bits(float(count) * float(count) / lists.steps[other]) | CODE) - other


@inline
def _other(rank: int) -> int:
    return ~rank & CODE


@helper
def _count(lists: Lists, scratch: Scratch, item: int) -> int:
    """Tally the people whom each other item shares with this one, and list those items. Returns their number."""
    starts, items, people, tally, met = lists.starts, lists.items, lists.people, scratch.tally, scratch.met
    first, last, found = _whole(lists.firsts[item]), len(people) - 1, np.uint64(0)
    tally[item] = 1  # so that it is not listed
    for at in range(first, first + lists.listed[item]):
        prefetch(starts, _whole(people[min(at + 12, last)]))  # in a large set, waiting for baskets is half the time
        for line in range(4):
            prefetch(items, _whole(starts[people[min(at + 5, last)]]) + 16 * line)
        for other in items[starts[people[at]] : starts[people[at] + 1]]:
            count = tally[other]
            met[found], tally[other] = other, count + 1
            found += np.uint64(count == 0)
    tally[item] = met[found] = 0
    return _whole(found)


@inline
def _float_up(lists: Lists, item: int, at: int, rank: int, count: int) -> None:
    """Put a rank in place of the lesser one at `at`."""
    ranks, counts = lists.ranks[item], lists.counts[item]
    while at > 0 and ranks[at - 1] < rank:
        ranks[at], counts[at] = ranks[at - 1], counts[at - 1]
        at -= 1
    ranks[at], counts[at] = rank, count


@helper
def _relist(lists: Lists, scratch: Scratch, item: int, found: int) -> None:
    """Make its list from the tally, which is left empty."""
    ranks, last, filled = lists.ranks[item], lists.ranks.shape[1] - 1, _whole(0)
    for at in range(last + 1):
        ranks[at] = lists.counts[item, at] = 0
    for at in range(found):
        other = scratch.met[at]
        count = _whole(scratch.tally[other])
        scratch.met[at] = scratch.tally[other] = 0
        rank = _rank(lists, count, _whole(other))
        if rank > ranks[last]:
            _float_up(lists, item, min(filled, last), rank, count)
            filled += 1


@pinned
def make_lists(lists: Lists, scratch: Scratch, first: int, stride: int) -> None:
    for item in range(first, len(lists.steps), stride):
        _relist(lists, scratch, item, _count(lists, scratch, item))


@inline
def _take_away(lists: Lists, item: int, marks: np.ndarray) -> bool:
    """Take one from the counts of the marked items in a list. True if an unlisted item may now belong in it."""
    ranks, counts = lists.ranks[item], lists.counts[item]
    floor = ranks[len(ranks) - 1]
    for at in range(len(ranks)):
        rank, count = ranks[at], _whole(counts[at])
        if rank and marks[_other(rank)]:
            count -= 1
            rank = _rank(lists, count, _other(rank)) if count else 0
        _float_up(lists, item, at, rank, count)
    return ranks[len(ranks) - 1] < floor


@inline
def _offer(lists: Lists, item: int, other: int, count: int) -> None:
    """The other item's rank has risen."""
    ranks, at = lists.ranks[item], lists.ranks.shape[1] - 1
    rank = _rank(lists, count, other)
    if rank > ranks[at]:
        for place in range(at):
            at = place if _other(ranks[place]) == other else at
        _float_up(lists, item, at, rank, count)


@pinned
def erase_people(
    lists: Lists, scratch: Scratch, people: np.ndarray, alive: np.ndarray, theirs: np.ndarray, steps: np.ndarray
) -> None:
    """`theirs` are the distinct items that the people had, and `steps` those items' new r.

    Counts fall only in the lists of their items, and such a list is counted again only if its last rank falls. Then
    each item whose r falls is counted, and offered to the lists of all that it meets.
    """
    for person in people:
        own = lists.items[lists.starts[person] : lists.starts[person + 1]]
        for item in own:
            scratch.tally[item] = 1
        for item in own:
            scratch.stale[item] |= _take_away(lists, _whole(item), scratch.tally)
        for item in own:
            scratch.tally[item] = 0
    for at in range(len(theirs)):
        item = _whole(theirs[at])
        is_stale, scratch.stale[item] = scratch.stale[item], 0
        holders, kept = lists.people[lists.firsts[item] : lists.firsts[item] + lists.listed[item]], 0
        for place in range(len(holders)):
            person, holders[place] = holders[place], 0
            holders[kept] = person if alive[person] else 0
            kept += alive[person]
        has_risen, lists.listed[item], lists.steps[item] = steps[at] != lists.steps[item], kept, steps[at]
        if is_stale or has_risen:
            found = _count(lists, scratch, item)
            for other in scratch.met[: found * has_risen]:
                _offer(lists, _whole(other), item, _whole(scratch.tally[other]))
            _relist(lists, scratch, item, found)
