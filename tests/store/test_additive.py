"""Additive models and blends in a store."""

import json
import math
from bisect import bisect_right

import numpy as np
import pytest

from delible import AdditiveClassifier, AdditiveRegressor, BlendClassifier, BlendRegressor, InputError, Store
from delible.additive import model as additive
from tests.store.family import Family, InMemory
from tests.store.support import customers

OPTIONS = {"additive": {"smoothing": 2}, "blend": {"n_estimators": 4}}


class Light(Family, InMemory):
    """The steps of a commit are those of the forest, whose tests cut them short."""

    test_killed_at_any_step = test_a_full_disk_at_any_step = None

    def test_any_run_of_changes(self, tmp_path, monkeypatch):
        """An open store's first changes are cold ones."""
        super().test_any_run_of_changes(tmp_path, monkeypatch, True, "1")


class TestAdditive(Light):
    settings = {"target": "city", "algorithm": "additive"}


class TestBlend(Light):
    settings = {"target": "visits", "algorithm": "blend", "options": OPTIONS["blend"]}


def create(folder, rows, target, algorithm):
    return Store.create(folder / "store", rows, id="id", target=target, algorithm=algorithm, options=OPTIONS[algorithm])


@pytest.mark.parametrize(
    ("algorithm", "target", "kind"),
    [
        ("additive", "member", AdditiveClassifier),
        ("additive", "visits", AdditiveRegressor),
        ("blend", "member", BlendClassifier),
        ("blend", "visits", BlendRegressor),
    ],
)
def test_it_and_its_export_predict_as_the_estimator_does(tmp_path, algorithm, target, kind):
    rows = customers()[["id", "city", "spend", target]]
    rows.loc[::7, "spend"] = np.nan
    store = create(tmp_path, rows, target, algorithm)
    store.forget("person-0000")
    store.export(tmp_path / "model.json")
    X = rows[["city", "spend"]]
    model = kind(**OPTIONS[algorithm]).fit(X[1:], rows[target][1:], ids=rows["id"][1:])
    expected = model.predict(X) if target == "visits" else model.predict_proba(X)[:, 1]
    for source in (store, Store.open(tmp_path / "model.json")):
        assert source.predict(rows).columns[-1].to_pylist() == expected.tolist()


def test_an_open_store_amends_its_equations(tmp_path, monkeypatch):
    store, made = create(tmp_path, customers(400), "member", "additive"), []
    store.forget("person-0000")
    store.forget("person-0001")
    monkeypatch.setattr(additive, "Equations", lambda *given, real=additive.Equations: made.append(1) or real(*given))
    for number in range(2, 8):
        store.forget(f"person-000{number}")
    assert len(made) <= 2


def test_an_exports_rule_is_enough_to_predict_with(tmp_path):
    store = create(tmp_path, customers()[["id", "city", "spend", "visits"]], "visits", "additive")
    saved, new = store.export(), customers(20, seed=1)
    new.loc[:3, "spend"], new.loc[3:6, "city"] = np.nan, "Nowhere"

    def effect(curve, value):
        (effects,), edges, values = curve["effects"], curve["edges"], curve["values"]
        if value in values:
            return effects[values.index(value) - len(values) - 1]
        return effects[-1 if edges is None or math.isnan(value) else bisect_right(edges, value)]

    cities = [saved["columns"][0]["categories"].get(city, np.nan) for city in new["city"]]
    sums = [sum(map(effect, saved["curves"], row)) for row in zip(cities, new["spend"], strict=True)]
    expected = [saved["origin"] + saved["scale"] * (saved["intercepts"][0] + one) for one in sums]
    assert store.predict(new)["prediction"].to_pylist() == expected


def test_a_damaged_export_is_refused(tmp_path, caplog):
    saved = create(tmp_path, customers()[["id", "spend", "member"]], "member", "blend").export()
    assert "can show a person's 'member'" in caplog.text
    (curve,) = saved["curves"]
    for damage in [
        {"curves": []},
        {"curves": [curve | {"edges": curve["edges"][::-1]}]},
        {"curves": [curve | {"edges": curve["edges"][1:]}]},
        {"curves": [curve | {"edges": None}]},
        {"curves": [curve | {"effects": [[None, *curve["effects"][0][1:]]]}]},
        {"intercepts": [0, 0]},
        {"classes": ["a", "b", "c"]},
        {"weights": [1]},
        {"scale": "large"},
    ]:
        (path := tmp_path / "model.json").write_text(json.dumps(saved | damage))
        with pytest.raises(InputError, match="damaged"):
            Store.open(path)


def test_the_curves_are_the_models_and_leave_out_what_few_people_have(tmp_path):
    rows = customers(300).assign(tags=["a;b", "b", "c"] * 100)
    rows.loc[0, ["city", "spend"]] = "Ultima Thule", 987654.0
    rows["visits"] += 20 * (rows["city"] == "Oslo")
    store = Store.create(
        tmp_path / "store", rows, id="id", target="visits", algorithm="additive", kinds={"tags": "set"}
    )
    curves = {curve["column"]: curve for curve in store.show()["curves"]}
    assert list(curves)[:2] == ["city", "spend"]
    assert (len(curves), curves["city"]["values"]) == (5, ["Lima", "Oslo", "Pune"])
    assert max(curves["spend"]["values"]) < 300
    varied = rows.iloc[[1] * len(curves["spend"]["values"])].assign(spend=curves["spend"]["values"])
    assert np.diff(curves["spend"]["effects"][0]) == pytest.approx(np.diff(store.predict(varied)["prediction"]))
    store.report(page := tmp_path / "page.html")
    assert page.read_text().count('alt="The effect of each column') == 2
    assert "Ultima" not in page.read_text()


@pytest.mark.parametrize(("algorithm", "option"), [("additive", "n_estimators"), ("blend", "smoothing")])
def test_bad_options(tmp_path, algorithm, option):
    with pytest.raises(InputError, match=option):
        Store.create(
            tmp_path / "store", customers(), id="id", target="member", algorithm=algorithm, options={option: -1}
        )
    assert not list(tmp_path.iterdir())
