"""How well a recommender finds the items that were hidden from it."""

from collections.abc import Sequence

import numpy as np

RECALL_AT, NDCG_AT = 20, 10
#: A person with this many items is tested, with one in this many hidden.
HIDDEN_ONE_IN = 5
_GAINS = 1 / np.log2(np.arange(NDCG_AT) + 2)


def hide(basket: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The items to show, and those to hide."""
    is_hidden = random.permutation(len(basket)) < len(basket) // HIDDEN_ONE_IN
    return basket[~is_hidden], basket[is_hidden]


def accuracy(lists: Sequence[np.ndarray], hidden: Sequence[np.ndarray]) -> dict[str, float]:
    """Means over the people. Recall is out of the hidden items that a list has room for."""
    recall = ndcg = 0.0
    for items, wanted in zip(lists, hidden, strict=True):
        hits = np.isin(items[:RECALL_AT], wanted)
        recall += hits.sum() / min(RECALL_AT, len(wanted))
        ndcg += _GAINS[hits[:NDCG_AT].nonzero()[0]].sum() / _GAINS[: len(wanted)].sum()
    return {"recall": float(recall / len(lists)), "ndcg": float(ndcg / len(lists))}
