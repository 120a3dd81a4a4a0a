"""What `Recommender` takes, gives and refuses."""

import doctest
import itertools
import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

from delible import InputError, Recommender
from delible.recommend import estimator, limits, quality

IDS, ITEMS, AMOUNTS = [0, 0, 0, 2, 2, 3, 3], [10, 2, 2, 10, 7, 7, 4], [1, 2, -2, 3, 1, 1, 0.5]
FRAME = pd.DataFrame({"who": IDS, "what": ITEMS, "many": AMOUNTS})


@pytest.fixture
def model():
    baskets = {"ann": "mug tray", "bo": "mug tray urn", "cy": "mug jug", "di": "mug", "ed": "007", "flo": "007 7"}
    ids, items = zip(*((id_, item) for id_, own in baskets.items() for item in own.split()), strict=True)
    return Recommender().fit(items, ids=ids)


def items_in(pairs):
    return [item for item, _ in pairs]


def test_the_docstrings_example_runs():
    assert tuple(doctest.testmod(estimator)) == (0, 4)


def test_every_form_of_the_same_rows_gives_one_model():
    unused = pd.Categorical(map(str, ITEMS), ["nobody has this", *map(str, set(ITEMS))])
    models = [
        Recommender().fit(ITEMS, ids=IDS, amounts=AMOUNTS),
        Recommender().fit(np.array(ITEMS, str), ids=np.array(IDS, ">u2"), amounts=np.float32(AMOUNTS)),
        Recommender().fit(pd.Series(unused), ids=np.array(["0", *IDS[1:]], object), amounts=FRAME["many"]),
        Recommender().fit(FRAME, ids="who", amounts="many"),
        Recommender().fit(FRAME[["what"]], ids=IDS, amounts=AMOUNTS),
        Recommender().fit(pa.table(FRAME), ids="who", amounts="many"),
        Recommender().fit(sparse.coo_array((AMOUNTS, (IDS, ITEMS)))),
        Recommender().fit(sparse.coo_matrix((AMOUNTS, (IDS, ITEMS)), (10**9, 10**9))),
        Recommender().fit(sparse.coo_array((AMOUNTS, ([4, 1, 1, 2, 2, 0, 0], ITEMS))), ids=[3, 0, 2, "none", 0]),
        Recommender().fit([], ids=[]).add(FRAME, ids="who", amounts="many"),
    ]
    assert len({model.fingerprint() for model in models}) == 1
    assert models[0].items_.tolist() == ["10", "4", "7"]


def test_the_callers_matrix_is_left_as_it_was():
    matrix = sparse.csr_array(([1.0, 2, 3], [2, 1, 0], [0, 2, 3]))
    Recommender().fit(matrix).forget([0, 1])
    assert (matrix.data.tolist(), matrix.indices.tolist()) == ([1, 2, 3], [2, 1, 0])


@pytest.mark.parametrize(
    ("amounts", "is_held"),
    [([0.1, 0.2, -0.3], False), ([1e16, 1, -1e16], True), ([1e100, -1e-300, -1e100], False), ([5e-324, 0, -0.0], True)],
)
def test_amounts_add_up_exactly_as_decimals_in_any_order(amounts, is_held):
    models = [Recommender().fit(["a"] * 3, ids=[1] * 3, amounts=order) for order in itertools.permutations(amounts)]
    assert {(len(model.items_), model.fingerprint()) for model in models} == {(is_held, models[0].fingerprint())}


def test_a_later_return_cancels_a_purchase(model):
    assert "mug" not in items_in(model.recommend("ann"))
    assert items_in(model.add(["mug"], ids=["ann"], amounts=[-1]).recommend("ann", 2)) == ["urn", "mug"]


def test_personal_items_come_first_then_popular_ones_and_ties_go_by_text(model):
    own = model.recommend("di")
    assert (items_in(own), own.basis) == (["tray", "jug", "urn", "007", "7"], "history")
    assert [score for _, score in own] == [math.sqrt(0.5) / 2, 0.125, 0.125, 2 / 6 - 1, 1 / 6 - 1]
    assert model.recommend(["di", "ed"]) == [model.recommend_for(["mug", "new", "mug"]), model.recommend_for("007")]
    assert model.similar_items("mug", 2) == [("tray", math.sqrt(0.5)), ("jug", 0.5)]
    assert model.similar_items(7) == [("007", math.sqrt(0.5))]


def test_the_unknown_and_the_erased_get_the_popular_items(model):
    model.forget("ann")
    for popular in (*model.recommend(["ann", "nobody"], 2), model.recommend_for([], 2)):
        assert (popular, popular.basis) == ([("mug", 0.6), ("007", 0.4)], "popular")


def test_items_can_be_allowed_or_left_out(model):
    assert items_in(model.recommend("di", allow=["urn", 7, "mug", "new", "jug"], exclude="jug")) == ["urn", "7"]
    assert items_in(model.recommend(["di", "nobody"], 1, exclude=["tray"])[1]) == ["mug"]
    assert items_in(model.similar_items("mug", exclude=["tray"])) == ["jug", "urn"]
    assert model.recommend("di", allow=[]) == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.fit(ITEMS), "Give ids"),
        (lambda model: model.fit(ITEMS, ids="who"), "1 ids for 7 items"),
        (lambda model: model.fit([1.0], ids=[1]), "Items must be strings or integers"),
        (lambda model: model.fit(np.array([1, True], object), ids=[1, 2]), "is a bool"),
        (lambda model: model.fit(pd.Series(["a", None]), ids=[1, 2]), "item at position 1 is blank"),
        (lambda model: model.fit(["a", "b"], ids=pd.Series(["a", ""])), "id at position 1 is blank"),
        (lambda model: model.fit(np.eye(2, dtype=int), ids=[1, 2]), "one column"),
        (lambda model: model.fit(FRAME, ids="who"), "one column of items"),
        (lambda model: model.fit(FRAME, ids="whom"), "no column 'whom'"),
        (lambda model: model.fit(sparse.eye_array(2), ids=[1]), "matrix's 2 rows"),
        (lambda model: model.fit(sparse.eye_array(2), amounts=[1, 1]), "holds the amounts"),
        (lambda model: model.add(sparse.eye_array(2), ids=None), "Give ids"),
        (lambda model: model.add([1], ids=[1], amounts=[1, 2]), "Give one for each"),
        *[(lambda model, one=one: model.add([1], ids=[1], amounts=[one]), "must hold") for one in (np.nan, None, "1")],
        (lambda model: model.set_params(method="als").fit([1], ids=[1]), "neighbours or ridge"),
        (lambda model: model.set_params(n_neighbours=1001).fit([1], ids=[1]), "up to 1000"),
        (lambda model: model.set_params(alpha=0).fit([1], ids=[1]), "above 0"),
        (lambda model: model.recommend("ann", 0), "n must be"),
        (lambda model: model.similar_items("07"), "Nobody has the item '07'"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(model, call, message):
    before = model.fingerprint()
    with pytest.raises(InputError, match=message):
        call(model)
    assert model.fingerprint() == before


@pytest.mark.parametrize(
    ("limit", "most", "message"),
    [
        ("ROWS", 14, "15 rows"),
        ("ITEMS", 6, "7 different items"),
        ("ONE_PERSONS_ITEMS", 3, "'bo' has 4 different items"),
        ("MEETINGS", 23, "add up to 30"),
    ],
)
def test_an_addition_past_a_limit_is_refused(model, monkeypatch, limit, most, message):
    monkeypatch.setattr(limits, limit, most)
    before = model.add(["mug"] * 3, ids=["bo"] * 3).fingerprint()  # more rows, but no more items
    with pytest.raises(InputError, match=message):
        model.add(["new"], ids=["bo"])
    assert model.fingerprint() == before


def test_recall_and_ndcg_are_as_defined():
    lists, hidden = [np.arange(30), np.arange(30)], [np.array([1, 15, 25]), np.arange(25)]
    ndcg = (1 / math.log2(3)) / (1 + 1 / math.log2(3) + 1 / 2)
    assert quality.accuracy(lists, hidden) == pytest.approx({"recall": (2 / 3 + 1) / 2, "ndcg": (ndcg + 1) / 2})
