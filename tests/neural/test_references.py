"""Reference models, and training on Dask."""

from dataclasses import replace

import numpy as np
import pytest

from delible.neural import SISA, train_references
from delible.neural.commands.loading import open_recipe
from tests.neural.support import SMALL, Killed, Mortal, points

FILE = """
import torch, delible.neural
class Net(torch.nn.Linear): pass
recipe = delible.neural.Recipe(lambda: Net(6, 3), 1)
"""
SPLIT = {"retained": range(40), "audited": range(40, 80), "count": 4}


def test_each_audited_person_is_in_half_of_the_references():
    trained_on = train_references(SMALL, points(), groups=np.arange(97) // 2, **SPLIT).trained_on
    assert trained_on.sum(axis=0).tolist() == [4] * 40 + [2] * 40 + [0] * 17
    assert (trained_on[:, 40:80:2] == trained_on[:, 41:80:2]).all()


def test_the_cache_resumes_and_is_used_only_for_the_same_recipe_data_split_and_seed(tmp_path):
    recipe = replace(SMALL, augment=(mortal := Mortal()))
    arguments = {"recipe": recipe, "dataset": points(), **SPLIT}
    whole, calls = train_references(**arguments).logits, mortal.calls

    def cost(**changes):
        mortal.calls = 0
        references = train_references(**arguments | changes, cache=tmp_path)
        return mortal.calls, np.array_equal(references.logits, whole)

    mortal.fatal = calls // 2 + 1
    with pytest.raises(Killed):
        cost()
    mortal.fatal = None
    assert [cost(), cost()] == [(calls // 2, True), (0, True)]
    others = {
        "recipe": replace(recipe, lr=0.01),
        "dataset": points(seed=1),
        "retained": range(39),
        "seed": 1,
        "method": "shrink",
    }
    for name, value in others.items():
        again, same = cost(**{name: value})
        assert again >= calls
        assert not same


def test_shards_and_references_train_on_dask_to_the_same_bits(cluster, tmp_path):
    cluster.resize(2)
    here, there = (SISA(SMALL, 3, 2, scheduler=where).fit(points()) for where in (None, cluster.client))
    here.forget([3, 4]), there.forget([3, 4])
    assert here.fingerprint() == there.fingerprint()
    remote = train_references(SMALL, points(), **SPLIT, cache=tmp_path / "cache", scheduler=cluster.address)
    assert np.array_equal(remote.logits, train_references(SMALL, points(), **SPLIT).logits)
    assert not cluster.client.run_on_scheduler(eval, "'torch' in __import__('sys').modules")
    (tmp_path / "mine.py").write_text(FILE)
    recipe = open_recipe(f"{tmp_path / 'mine.py'}:recipe")
    assert (
        SISA(recipe, 2, 1, scheduler=cluster.client).fit(points()).fingerprint()
        == SISA(recipe, 2, 1).fit(points()).fingerprint()
    )
