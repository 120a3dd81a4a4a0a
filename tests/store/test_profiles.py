"""Profiles, and logarithms."""

import math

import numpy as np
import pandas as pd
import pytest

from delible import InputError, Store
from delible.table.logarithm import signed_log
from tests.store.support import customers, every_algorithm

PROFILES = pd.DataFrame({"segment": ["high", "low", "middle"], "spend": [200, 0, 100]})


@every_algorithm
def test_profiles_name_and_number_the_segments_whatever_the_rows(tmp_path, algorithm):
    rows = customers(600)[["id", "spend", "visits"]]
    store = Store.create(tmp_path / "store", rows, id="id", profiles=PROFILES, algorithm=algorithm)
    probes = {"id": ["a", "b", "c"], "spend": [200, 0, 100], "visits": [11, 3, 7]}
    for day in range(1, 4):
        store.update(rows.assign(spend=rows["spend"] + day))
        assert store.predict(probes).to_pydict() == {
            "id": probes["id"],
            "cluster": [0, 1, 2],
            "segment": list(PROFILES["segment"]),
        }
    assert [one["segment"] for one in store.show()["segments"]] == list(PROFILES["segment"])


@pytest.mark.parametrize("log", [None, ["visits"]])
def test_a_draft_is_coarse_and_gives_the_same_segments(tmp_path, log):
    rows = customers(600)
    first = Store.create(tmp_path / "first", rows, id="id", k=3, log=log)
    shown = first.show(profiles=tmp_path / "profiles.csv")
    drafted, pitch = pd.read_csv(tmp_path / "profiles.csv")["spend"], rows["spend"].std(ddof=0) / 2
    assert drafted.tolist() == pytest.approx(
        [round(one["means"]["spend"] / pitch) * pitch for one in shown["segments"]], abs=0.5
    )
    second = Store.create(tmp_path / "second", rows, id="id", profiles=tmp_path / "profiles.csv", log=log)
    assert np.mean(first.predict()["cluster"].to_numpy() == second.predict()["cluster"].to_numpy()) > 0.9
    second.forget("person-0001", receipt=tmp_path / "receipt.json")
    assert "coarsely reflect" in (tmp_path / "receipt.json").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 4}, "3 profiles"),
        ({"n_init": 2}, "leave out n_init="),
        ({"profiles": PROFILES.assign(spent=1)}, "does not use: 'spent'"),
        ({"profiles": PROFILES.assign(segment="same")}, "'same' more than once"),
        ({"profiles": PROFILES.assign(spend=[1, 2, 1])}, "'high' and 'middle' have the same"),
        ({"profiles": PROFILES.assign(spend=["1", "2", "lots"])}, "other than a number"),
        ({"profiles": PROFILES.rename(columns={"segment": "name"})}, "no column 'segment'"),
        ({"log": ["city"]}, "number columns"),
        ({"target": "city", "algorithm": "lightgbm"}, "does not take profiles="),
    ],
)
def test_bad_profiles(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        Store.create(tmp_path / "store", customers(), id="id", **{"profiles": PROFILES} | options)
    assert not list(tmp_path.iterdir())


def test_the_logarithm_is_the_librarys_to_a_few_bits():
    values = np.array([0, 1e-300, 1e-17, 1e-9, 0.3, 1, 7e5, 1e100])
    assert signed_log(-values).tolist() == pytest.approx([-math.log1p(value) for value in values], rel=1e-15, abs=0)
    assert np.isnan(signed_log(np.array([np.nan]))).all()


def test_a_logged_column_clusters_by_its_logarithm_and_shows_its_own_units(tmp_path):
    rows = {"id": list(range(30)), "spend": [1.0, 2] * 5 + [1e3, 2e3] * 5 + [1e6, 2e6] * 5}
    store = Store.create(tmp_path / "store", rows, id="id", k=3, log=["Spend"])
    assert sorted(one["means"]["spend"] for one in store.show()["segments"]) == [1.5, 1500, 1.5e6]
    assert store.export()["columns"][0]["log"] is True
