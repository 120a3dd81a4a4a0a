"""Columns of categories, in whatever form an estimator is given them."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from delible import InputError, RandomForestClassifier

RANDOM = np.random.default_rng(0)
SHOPS = RANDOM.integers(90, size=1500)
FRAME = pd.DataFrame({"noise": RANDOM.normal(size=1500), "shop": [f"S{one}" if one else None for one in SHOPS]})
RISKY = SHOPS * 37 % 90 < 40


def fitted(X, **options):
    return RandomForestClassifier(5, **options).fit(X, RISKY[: len(X)])


def test_a_few_splits_gather_the_categories_that_matter():
    scores = [
        RandomForestClassifier(20, max_depth=3, categorical_features=named)
        .fit(SHOPS[:1000, None], RISKY[:1000])
        .score(SHOPS[1000:, None], RISKY[1000:])
        for named in ([0], [])
    ]
    assert scores[0] > 0.97 > 0.7 > scores[1]


def test_every_form_of_a_table_gives_one_model():
    some = FRAME[:200]
    rows, table = some.to_numpy(object, na_value=None), pa.table(some)
    forms = [
        *((X, None) for X in (some, some.astype({"shop": "category"}), some.astype({"shop": object}), table)),
        *((pl.from_arrow(table).cast({"shop": kind}), None) for kind in (pl.String, pl.Categorical)),
        *((some, named) for named in (["shop"], [1], [False, True], np.array([1]))),
        *((X, [1]) for X in (rows, rows.tolist(), some.to_numpy())),
    ]
    models = [(fitted(X, categorical_features=named), X) for X, named in forms]
    assert len({(model.fingerprint(), model.predict_proba(X).tobytes()) for model, X in models}) == 1


def test_a_whole_number_is_the_same_category_as_its_text_but_not_as_007():
    def fingerprint(spell):
        return fitted([[spell(one)] for one in SHOPS[:99].tolist()], categorical_features=[0]).fingerprint()

    assert fingerprint(int) == fingerprint(float) == fingerprint(str) != fingerprint("{:03}".format)


@pytest.mark.parametrize("kind", [str, "category"])
def test_numerals_and_categories_of_numbers_are_still_numbers(kind):
    numbers = pd.DataFrame({"shop": SHOPS[:99]})
    assert fitted(numbers.astype(kind)).fingerprint() == fitted(numbers).fingerprint()


@pytest.mark.parametrize("kind", [object, "category"])
def test_a_category_goes_with_its_last_row_and_a_column_may_empty(kind):
    X = FRAME[:60].assign(shop=["Only mine", "Ours", "Ours", *[None] * 57]).astype({"shop": kind})
    model = fitted(X)
    model.forget(0)
    assert pickle.dumps(model) == pickle.dumps(RandomForestClassifier(5).fit(X[1:], RISKY[1:60], ids=range(1, 60)))
    model.forget([1, 2])
    assert model.fingerprint() == RandomForestClassifier(5).fit(X[3:], RISKY[3:60], ids=range(3, 60)).fingerprint()


@pytest.mark.parametrize(
    ("column", "named", "message"),
    [
        (["1.5", "secret"], None, "'shop' has both numbers and other text"),
        (["secret", "b"], ["noise"], "is not in categorical_features"),
        (["a", "b"], ["shops"], "'shops', which is no column"),
        (["a", "b"], [1, 2], "names column 2"),
        (["a", "b"], [True], "one boolean for each column"),
        (["a", "b"], "shop", "a list of positions"),
        (["a", "b"], [-1], "a list of positions"),
        ([2**60, 2**60 + 1], [1], "Give it as text"),
        ([b"a", b"b"], [1], "text or a number"),
        ([np.inf, 1], [1], "infinity"),
    ],
)
def test_what_could_be_misread_is_refused(column, named, message):
    with pytest.raises(InputError, match=message) as raised:
        fitted(FRAME[:2].assign(shop=column), categorical_features=named)
    assert "secret" not in str(raised.value)


def test_columns_in_another_order_are_refused():
    with pytest.raises(ValueError, match="feature names"):
        fitted(FRAME[:50]).predict(FRAME[["shop", "noise"]])
