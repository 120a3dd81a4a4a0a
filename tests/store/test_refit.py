"""`refit` changes a store under its log, and `update` stops a broken export."""

import numpy as np
import pandas as pd
import pytest

from delible import InputError, Store
from tests.folder.support import person
from tests.store.support import customers, files


@pytest.mark.parametrize(
    ("first", "change", "then"),
    [
        (
            {"k": 2, "seed": 3, "log": "spend", "scale": "minmax"},
            {"k": 4},
            {"k": 4, "seed": 3, "log": "spend", "scale": "minmax"},
        ),
        (
            {"target": "city", "algorithm": "linear", "kinds": {"city": "tick"}},
            {"scale": "none"},
            {"target": "city", "algorithm": "linear", "kinds": {"city": "tick"}, "scale": "none"},
        ),
        ({"k": 2, "log": "spend"}, {"exclude": "spend"}, {"k": 2, "exclude": "spend"}),
        (
            {"k": 2, "kinds": {"visits": "code"}},
            {"algorithm": "divide"},
            {"k": 2, "kinds": {"visits": "code"}, "algorithm": "divide"},
        ),
        ({"k": 2}, {"target": "member", "algorithm": "linear"}, {"target": "member", "algorithm": "linear"}),
        (
            {"target": "city", "options": {"n_estimators": 3}},
            {"options": {"max_depth": 2}},
            {"target": "city", "options": {"n_estimators": 3, "max_depth": 2}},
        ),
        (
            {"target": "city", "options": {"n_estimators": 3}},
            {"algorithm": "linear"},
            {"target": "city", "algorithm": "linear"},
        ),
    ],
)
@pytest.mark.parametrize("data", [None, customers()], ids=["stored", "data"])
def test_a_refit_is_a_fresh_fit_with_the_other_settings_kept(tmp_path, first, change, then, data):
    store = Store.create(tmp_path / "store", customers(), id="id", **first)
    for number in (1, 2):  # so that it keeps a model in memory
        store.forget(person(number), receipt=tmp_path / f"{number}.json")
    assert store.refit(data, **change)["skipped_erased"] == 2 * (data is not None)
    store.forget(person(3))
    assert files(store.path) == files(
        Store.create(tmp_path / "fresh", customers().drop([1, 2, 3]), id="id", **then).path
    )
    assert store.verify(receipt=tmp_path / "2.json")


def test_new_data_brings_its_columns_and_the_profiles_stay(tmp_path):
    profiles = pd.DataFrame({"segment": ["low", "high"], "spend": [0, 200], "visits": [1, 9]})
    store = Store.create(tmp_path / "store", customers(), id="id", profiles=profiles)
    result = store.refit(customers().drop(columns="visits").assign(age=np.arange(120) % 50))
    assert result.notices == ["The store gained 1 column: 'age'.", "The store lost 1 column: 'visits'."]
    assert [one["segment"] for one in store.show()["segments"]] == ["low", "high"]


@pytest.mark.parametrize("change", [{"k": 500}, {"columns": "age"}, {"id": "city"}, {"options": {"a": 1}}])
def test_a_refused_refit_changes_nothing(store, change):
    before = files(store.path)
    with pytest.raises(InputError):
        store.refit(**change)
    assert (files(store.path), len(store.log())) == (before, 1)


BROKEN = {
    "half the rows": (lambda rows: rows[:60], "drops 60 of the 120"),
    "times 100": (lambda rows: rows.assign(spend=rows["spend"] * 100), "'spend' by"),
    "divided by 100": (lambda rows: rows.assign(spend=rows["spend"] / 100), "'spend' by"),
    "blank numbers": (lambda rows: rows.assign(spend=np.nan), "'spend' by"),
    "zeros": (lambda rows: rows.assign(spend=0.0), "'spend' by"),
    "blank categories": (lambda rows: rows.assign(city=None), "'city' by"),
    "recoded": (lambda rows: rows.assign(city=rows["city"].str[0]), "'city' by"),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_export_is_refused_with_guards_and_noticed_without(store, fault):
    (broken, words), before = BROKEN[fault], files(store.path)
    with pytest.raises(InputError, match=words) as caught:
        store.update(broken(customers()), complete=True, max_dropped=0.1, max_shift=1)
    assert caught.value.code == "beyond_limit"
    assert words in store.update(broken(customers()), complete=True, dry_run=True).notices[0]
    assert (files(store.path), len(store.log())) == (before, 1)


def test_an_ordinary_day_passes_the_guards_without_a_notice(store):
    today = customers(seed=1)[5:]
    assert store.update(today, complete=True, dry_run=True).notices == []
    assert store.update(today, complete=True, max_dropped=0.05, max_shift=1)["dropped"] == 5
    with pytest.raises(InputError, match="max_dropped must be"):
        store.update(today, max_dropped=10)
