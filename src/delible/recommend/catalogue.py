"""What both methods share: the items' names and holders, and the way from scores to a ranked list."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from scipy import sparse

from delible.base.directory import Directory, look_up, new_directory, read_ids, text_size, write_ids
from delible.checks import check_count
from delible.exact.ids import TEXT, id_buffers, id_list
from delible.recommend.limits import ITEMS
from delible.recommend.settings import RecommenderSettings

Arrays = Mapping[str, np.ndarray]
#: Why an item is recommended, by whether it comes from what the person has.
BASES = ("popular", "history")


class Scored(NamedTuple):
    codes: np.ndarray
    scores: np.ndarray


class Ranked(NamedTuple):
    """Best first. The first `personal` come from what the person has, and the rest are popular."""

    scored: Scored
    personal: int


class Wanted(NamedTuple):
    """How many items to recommend, the only ones to choose from, and those to leave out."""

    n: int = 10
    allow: list[str] | None = None
    exclude: list[str] | None = None

    @classmethod
    def of(cls, n: Any, allow: Any, exclude: Any) -> "Wanted":
        check_count("n", n)
        return cls(
            min(int(n), ITEMS), *(None if items is None else id_list(items, "item") for items in (allow, exclude))
        )


def directory_of(names: pa.Array) -> Directory:
    directory = new_directory(len(names), text_size(names))
    write_ids(directory, 0, names)
    place_in(directory, len(names), "")
    return directory


def place_in(directory: Directory, used: int, text: str) -> int | None:
    """Among distinct texts. The first call links the directory's chains, and later ones only read."""
    found = np.zeros(2, np.uint32)
    return int(found[0]) if look_up(directory, used, text.encode("utf-8", "surrogatepass"), found, 0) else None


def name_arrays(names: pa.Array) -> dict[str, np.ndarray]:
    """As a result holds them. They must not be a slice of others."""
    text, offsets = id_buffers(names)
    return {"text": text[: offsets[-1]].copy(), "offsets": offsets.copy()}


def names_in(result: Arrays) -> pa.Array:
    buffers = [None, pa.py_buffer(result["offsets"]), pa.py_buffer(result["text"])]
    return pa.Array.from_buffers(TEXT, len(result["offsets"]) - 1, buffers)


def best(scored: Scored, count: int) -> Scored:
    """The highest scores first, and of equal ones the lowest code."""
    codes, scores = scored
    if len(scores) > 4 * count:
        is_near = scores >= np.partition(scores, -count)[-count]
        codes, scores = codes[is_near], scores[is_near]
    order = np.lexsort((codes, -scores))[:count]
    return Scored(codes[order], scores[order])


class Catalogue(ABC):
    """A fitted method. A code whose item has no holders is never given out, and is in no result.

    Attributes
    ----------
    names : Directory
        By code. The records wipe it.
    holders : int32 array
        By code, the number of people who have the item.
    people : int
    """

    holders: np.ndarray

    def __init__(self, settings: RecommenderSettings, names: Directory, people: int) -> None:
        self.settings, self.names, self.people = settings, names, people

    @abstractmethod
    def fit(self, held: sparse.csr_array, threads: int, memos: Arrays | None) -> None:
        """It may keep `held`. `memos` are what `memos` gave for the same holdings."""

    @abstractmethod
    def erase(self, people: np.ndarray, alive: np.ndarray) -> None:
        """Become a fit without these rows of `held`, which are zeroed next. `holders` and `alive` lack them already."""

    @abstractmethod
    def scores(self, baskets: Sequence[np.ndarray]) -> Iterator[Scored]:
        """For each array of distinct codes in order, the items that score over 0."""

    def like(self, code: int) -> Scored:
        """The items that go with one."""
        return next(self.scores([np.array([code])]))

    @abstractmethod
    def memos(self) -> Arrays:
        """The method's part of the result, with the items numbered as in `offered`."""

    @abstractmethod
    def load(self, result: Arrays) -> None:
        """Take what `scores` needs."""

    @classmethod
    def of_result(cls, settings: RecommenderSettings, result: Arrays) -> Self:
        """One that recommends, but cannot erase."""
        loaded = cls(settings, directory_of(names_in(result)), int(result["people"][0]))
        loaded.holders = result["holders"]
        loaded.load(result)
        return loaded

    def result(self) -> dict[str, np.ndarray]:
        offered = self.offered()
        counts = {"people": np.array([self.people], np.int64), "holders": self.holders[offered]}
        return {**name_arrays(self.named(offered)), **counts, **self.memos()}

    def offered(self) -> np.ndarray:
        """The codes of the items that someone has."""
        return self.holders.nonzero()[0]

    def places(self) -> np.ndarray:
        """By code, its place in `offered`."""
        return (self.holders > 0).cumsum(dtype=np.int32) - 1

    def named(self, codes: np.ndarray) -> pa.Array:
        return read_ids(self.names, len(self.holders), codes)

    def pairs(self, scored: Scored) -> list[tuple[str, float]]:
        return list(zip(self.named(scored.codes).to_pylist(), scored.scores.tolist(), strict=True))

    def codes(self, names: Iterable[str]) -> np.ndarray:
        """Each item's code, or −1 if nobody has it."""
        codes = (place_in(self.names, len(self.holders), name) for name in names)
        return np.array([-1 if code is None or not self.holders[code] else code for code in codes], np.int32)

    def known(self, names: Iterable[str]) -> np.ndarray:
        """The distinct codes of those that someone has, in order."""
        codes = np.unique(self.codes(names))
        return codes[codes >= 0]

    def allowed(self, wanted: Wanted) -> np.ndarray:
        """A mask by code."""
        mask = self.holders > 0 if wanted.allow is None else np.zeros(len(self.holders), np.bool_)
        mask[self.known(wanted.allow or ())] = True
        mask[self.known(wanted.exclude or ())] = False
        return mask

    def popular(self, count: int, allowed: np.ndarray) -> Scored:
        """The score is the share of the people who have the item."""
        codes = allowed.nonzero()[0]
        return best(Scored(codes, self.holders[codes] / self.people), count)

    def similar(self, code: int, count: int, allowed: np.ndarray) -> Scored:
        codes, scores = self.like(code)
        wanted = allowed[codes] & (codes != code)
        return best(Scored(codes[wanted], scores[wanted]), count)

    def rank(self, baskets: Sequence[np.ndarray], count: int, allowed: np.ndarray) -> list[Ranked]:
        """For each basket, the best of the allowed items that are not in it.

        Popular items fill a short list. After personal ones they score 1 less, so that the scores keep falling.
        """
        ranked, popular, free = [], None, allowed.copy()
        for basket, (codes, scores) in zip(baskets, self.scores(baskets), strict=True):
            free[basket] = False
            codes, scores = best(Scored(codes[free[codes]], scores[free[codes]]), count)
            free[basket] = allowed[basket]
            if (personal := len(codes)) < count:
                popular = popular or self.popular(count + max(map(len, baskets)), allowed)
                more = np.isin(popular.codes, np.append(basket, codes), invert=True).nonzero()[0][: count - personal]
                codes = np.append(codes, popular.codes[more])
                scores = np.append(scores, popular.scores[more] - (personal > 0))
            ranked.append(Ranked(Scored(codes, scores), personal))
        return ranked
