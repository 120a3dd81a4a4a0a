"""LightGBM in a store."""

import lightgbm
import numpy as np
import pytest

from delible import InputError, Store
from tests.store.family import Family, InMemory
from tests.store.support import customers

SMALL = {"algorithm": "lightgbm", "options": {"n_estimators": 4, "min_child_samples": 5}}


class TestClassifier(Family, InMemory):
    settings = {"target": "city", **SMALL}


def test_lightgbm_itself_loads_the_export_and_agrees(tmp_path):
    rows = customers()[["id", "spend", "member", "visits"]]
    store = Store.create(tmp_path / "store", rows, id="id", target="visits", **SMALL)
    store.export(path := tmp_path / "model.txt")
    theirs = lightgbm.Booster(model_file=path).predict(rows[["member", "spend"]].to_numpy(float), num_threads=1)
    assert np.ptp(theirs) > 1
    assert store.predict(rows)["prediction"].to_pylist() == theirs.tolist()
    assert Store.open(path).predict(rows) == store.predict(rows)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"trees": 3}, "no option 'trees'"), ({"num_leaves": 1}, "num_leaves"), ({"max_bin": "a"}, "integer")],
)
def test_bad_options(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        Store.create(tmp_path / "store", customers(), id="id", target="member", algorithm="lightgbm", options=options)
    assert not list(tmp_path.iterdir())
