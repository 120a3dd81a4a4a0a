"""Making the two sides' people alike in size, since the mean of many records varies less than that of a few."""

import numpy as np

from delible.messages import counted

_ALIKE, _UNLIKE = 1.25, 4.0  # ratios of the two sides' typical sizes
_GIANT = 10  # times the largest unseen person


def _sides(member: np.ndarray, people: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of records of the forgotten people, and of the unseen ones."""
    sizes, forgotten = np.bincount(people), np.bincount(people, member) > 0
    return sizes[forgotten], sizes[~forgotten]


def _typical(sizes: np.ndarray) -> float:
    return float(np.exp(np.log(sizes).mean()))


def _ratio(member: np.ndarray, people: np.ndarray) -> float:
    less, more = sorted(map(_typical, _sides(member, people)))
    return round(more / less, 9)


def size_mismatch(member: np.ndarray, people: np.ndarray) -> str:
    """How the sides differ, if trimming would leave too little of one to clear it."""
    forgotten, unseen = _sides(member, people)
    if _ratio(member, people) > _UNLIKE:
        own, theirs = (round(_typical(sizes)) for sizes in (forgotten, unseen))
        return f"A typical forgotten person has {counted(own, 'record')}, and an unseen one {theirs:,}"
    if forgotten.max() > _GIANT * unseen.max():
        return f"One forgotten person has {forgotten.max():,} records, and no unseen one over {unseen.max():,}"
    return ""


def trimmed(member: np.ndarray, people: np.ndarray, seed: int) -> np.ndarray:
    """A mask of records. If the sides differ, nobody keeps more than has the person of their rank on the other side."""
    if _ratio(member, people) <= _ALIKE:
        return np.ones(len(people), bool)
    sizes, forgotten = np.bincount(people), np.bincount(people, member) > 0
    most = np.empty_like(sizes)
    for side in (forgotten, ~forgotten):
        by_size, others = side.nonzero()[0][np.argsort(sizes[side], kind="stable")], np.sort(sizes[~side])
        most[by_size] = others[(2 * np.arange(len(by_size)) + 1) * len(others) // (2 * len(by_size))]
    order = np.lexsort((np.random.default_rng(seed).random(len(people)), people))
    places = np.empty_like(people)
    places[order] = np.arange(len(people)) - (sizes.cumsum() - sizes)[people[order]]
    return places < most[people]
