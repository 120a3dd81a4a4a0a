"""`Recommender`. It validates; a `RecommenderModel` does the work."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from delible.base.estimator import ExactEstimator
from delible.base.inputs import checked_jobs
from delible.errors import InputError
from delible.exact.ids import id_list
from delible.messages import quoted
from delible.recommend.baskets import items_of
from delible.recommend.catalogue import BASES, Wanted
from delible.recommend.inputs import batch_of
from delible.recommend.model import RecommenderModel, RecommenderState
from delible.recommend.records import BasketRecords
from delible.recommend.settings import RecommenderSettings


class Recommendations(list[tuple[str, float]]):
    """Pairs of an item and its score, best first. `basis` is "history", or "popular" if none is personal."""

    basis: str


class Recommender(ExactEstimator):
    """Recommends items to people from what they and others have, and forgets people exactly.

    **Exact**: after `forget` or `add` it is, bit for bit, a fresh fit on the remaining rows. An item goes with its
    last holder. A person has an item if their amounts for it add up to more than 0, so a return cancels a purchase.
    Items, like ids, are strings or integers, and are compared and returned as text.

    Parameters
    ----------
    method : "neighbours" or "ridge", default="neighbours"
        "neighbours" keeps for each item a list of the most similar, by cosine. "ridge" is more accurate, but makes
        several passes over all the records for each person whom it is asked about.
    n_neighbours : int, default=25
        The length of those lists.
    alpha : float, default=100
        The ridge's penalty.
    n_jobs : int, default=None
        Threads for a fit of neighbours. None is all cores. The result is the same.

    Examples
    --------
    >>> model = Recommender().fit(["mug", "tray", "mug", "urn", "mug"], ids=["ann", "ann", "bo", "bo", "cy"])
    >>> [item for item, score in model.recommend("cy")]
    ['tray', 'urn']
    >>> model.forget("bo").rows_removed
    2
    >>> [item for item, score in model.recommend("cy")]
    ['tray']
    """

    def __init__(
        self,
        method: str = "neighbours",
        *,
        n_neighbours: int = RecommenderSettings.n_neighbours,
        alpha: float = RecommenderSettings.alpha,
        n_jobs: int | None = None,
    ) -> None:
        self.method, self.n_neighbours, self.alpha, self.n_jobs = method, n_neighbours, alpha, n_jobs

    def fit(self, items: Any, *, ids: Any = None, amounts: Any = None) -> Self:
        """Fit a copy of the rows.

        Parameters
        ----------
        items : array-like of shape (n_rows,), data frame, or sparse matrix of shape (n_people, n_items)
            In a frame, the items are in the one column that `ids` and `amounts` do not name. A matrix holds the
            amounts, and its items are its columns' numbers.
        ids : array-like of shape (n_rows,), or the name of a frame's column
            Whose each row is. For a matrix, one for each of its rows; by default their positions.
        amounts : array-like of shape (n_rows,), or the name of a frame's column, default=None
            Negative for a return. By default each is 1.
        """
        settings = RecommenderSettings(self.method, self.n_neighbours, self.alpha)
        self._model = RecommenderModel(settings, batch_of(items, ids, amounts), checked_jobs(self.n_jobs))
        return self

    def add(self, items: Any, *, ids: Any, amounts: Any = None) -> Self:
        """Add rows, in place, which takes as long as a fit. An id that is there gains rows."""
        if ids is None:
            raise InputError("Give ids for the new rows. Their positions would be other people's.")
        self._fitted.add(batch_of(items, ids, amounts))
        return self

    def recommend(self, ids: Any, n: int = 10, *, allow: Any = None, exclude: Any = None) -> Any:
        """The best `n` items that a person does not have, as [(item, score), ...]. For several ids, a list of those.

        Someone who is unknown or erased gets the popular items, and the list's attribute `basis` is then "popular" in
        place of "history". Popular items also fill a list that would be short, with scores of 0 or less.

        Parameters
        ----------
        ids : str, int or iterable of them
        allow, exclude : iterable of items, default=None
            The only items to choose from, and items to leave out. Unknown ones are ignored.
        """
        people, nothing = id_list(ids), np.zeros(0, np.int32)

        def baskets(records: BasketRecords, state: RecommenderState) -> list[np.ndarray]:
            return [nothing if slot is None else items_of(state.held, slot) for slot in map(records.slot_of, people)]

        lists = self._recommended(baskets, Wanted.of(n, allow, exclude))
        return lists[0] if isinstance(ids, str) or not np.iterable(ids) else lists

    def recommend_for(self, items: Any, n: int = 10, *, allow: Any = None, exclude: Any = None) -> Recommendations:
        """As `recommend`, for someone who has these items. Unknown ones are ignored."""
        names = id_list(items, "item")
        return self._recommended(lambda _, state: [state.catalogue.known(names)], Wanted.of(n, allow, exclude))[0]

    def _recommended(self, baskets: Callable[[Any, Any], list[np.ndarray]], wanted: Wanted) -> list[Recommendations]:
        def recommended(records: BasketRecords, state: RecommenderState) -> list[Recommendations]:
            catalogue, lists = state.catalogue, []
            for scored, personal in catalogue.rank(baskets(records, state), wanted.n, catalogue.allowed(wanted)):
                lists.append(Recommendations(catalogue.pairs(scored)))
                lists[-1].basis = BASES[personal > 0]
            return lists

        return self._read(recommended)

    def similar_items(
        self, item: Any, n: int = 10, *, allow: Any = None, exclude: Any = None
    ) -> list[tuple[str, float]]:
        """Up to `n` items that go with this one, which someone must have. With neighbours, a score is their cosine."""
        (name,), wanted = id_list([item], "item"), Wanted.of(n, allow, exclude)

        def similar(_: BasketRecords, state: RecommenderState) -> list[tuple[str, float]]:
            catalogue = state.catalogue
            if (code := catalogue.codes([name])[0]) < 0:
                raise InputError(f"Nobody has the item {quoted(name)}. Items are compared as text.", "unknown_item")
            return catalogue.pairs(catalogue.similar(code, wanted.n, catalogue.allowed(wanted)))

        return self._read(similar)

    @property
    def ids_(self) -> np.ndarray:
        """Each person's id, as text, in the order in which they first came."""
        return super().ids_

    @property
    def items_(self) -> np.ndarray:
        """The items that someone has, as sorted text."""
        named = self._read(lambda _, state: state.catalogue.named(state.catalogue.offered()))
        return named.to_numpy(zero_copy_only=False)

    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if name != "items_"]
