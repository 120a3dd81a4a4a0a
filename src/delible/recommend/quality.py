"""How well a recommender finds the items that were hidden from it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from delible.recommend.baskets import Baskets, holdings, items_of
from delible.recommend.catalogue import Catalogue

RECALL_AT, NDCG_AT = 20, 10
#: A person with this many items is tested, with one in this many hidden.
HIDDEN_ONE_IN = 5
_FEWEST, _MOST = 20, 2_000  # people to test on
#: Ridge passes over all pairs for each person. It is tested on as many as come to this many pairs, or on 100.
_RIDGE_PAIRS = 2 * 10**8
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


def measure(trial: Catalogue, others: Baskets) -> dict[str, Any] | None:
    """On people whom the trial model lacks, if there are enough. A hidden item that it lacks counts as missed."""
    held, random, pairs = holdings(others, len(others.names)), np.random.default_rng(0), int(trial.holders.sum())
    tested = random.permutation((np.diff(held.indptr) >= HIDDEN_ONE_IN).nonzero()[0])[:_MOST]
    if len(tested) < _FEWEST or not pairs:
        return None
    tested = tested[: max(100, _RIDGE_PAIRS // pairs)] if trial.settings.method == "ridge" else tested
    codes, allowed = trial.codes(others.names), trial.holders > 0
    shown, hidden = zip(*(hide(codes[items_of(held, person)], random) for person in tested), strict=True)

    def figures(lists: list[np.ndarray]) -> dict[str, float]:
        reached = np.unique(np.concatenate([items[:NDCG_AT] for items in lists]))
        return accuracy(lists, hidden) | {"coverage": float(len(reached) / allowed.sum())}

    ours = [one.scored.codes for one in trial.rank([basket[basket >= 0] for basket in shown], RECALL_AT, allowed)]
    popular = trial.popular(RECALL_AT + max(map(len, shown)), allowed).codes
    baseline = figures([popular[np.isin(popular, basket, invert=True)] for basket in shown])
    return {"trained_subjects": trial.people, "subjects": len(tested)} | figures(ours) | {"baseline": baseline}
