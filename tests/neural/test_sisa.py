"""After any changes, an ensemble is bit for bit a fresh one."""

import copy
import json
import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils.data import Subset

from delible import InputError, UnknownIdError
from delible.neural import SISA, Recipe
from tests.neural.support import SMALL, Killed, Mortal, points, small
from tests.store.support import files, holders

DATA, IDS = points(90), [f"person-{number // 2:02}" for number in range(90)]


def fresh(kept, recipe=SMALL, data=DATA, **settings):
    order = np.random.default_rng(len(kept)).permutation(kept).tolist()
    return SISA(recipe, 3, 3, **settings).fit(Subset(data, order), ids=[IDS[at] for at in order])


def without(*people):
    return [at for at, id_ in enumerate(IDS) if id_ not in people]


def in_shard(ensemble, shard):
    return sorted({id_ for id_ in ensemble.ids_ if ensemble._home(id_)[0] == shard}, key=ensemble._home)


@pytest.fixture
def ensemble():
    return SISA(SMALL, 3, 3).fit(DATA, ids=IDS)


def assert_same(one, other):
    assert one.fingerprint() == other.fingerprint()
    assert one.predict_logits(DATA.tensors[0]).tolist() == other.predict_logits(DATA.tensors[0]).tolist()


def test_several_requests_across_a_save_and_load(ensemble, tmp_path):
    gone, before = (
        [in_shard(ensemble, 0)[-1], in_shard(ensemble, 0)[0], in_shard(ensemble, 2)[5]],
        ensemble.fingerprint(),
    )
    assert ensemble.forget(gone[0]) == (1, 2, 1)
    ensemble.save(tmp_path / "saved")
    ensemble = SISA.load(tmp_path / "saved", SMALL, DATA, ids=IDS)
    assert ensemble.forget(gone[1]).slices_retrained == 3
    ensemble.forget(gone[2])
    assert_same(ensemble, twin := fresh(without(*gone)))
    assert ensemble.fingerprint() != before
    ensemble.save(tmp_path / "saved")
    twin.save(tmp_path / "twin")
    assert files(tmp_path / "saved") == files(tmp_path / "twin")
    assert not holders(tmp_path / "saved", gone[1])
    assert (ensemble.predict_logits(points(200, 1)).argmax(1) == points(200, 1).tensors[1].numpy()).mean() > 0.8


class Noisy:
    """A dataset that augments by itself, from every global generator."""

    def __len__(self):
        return len(DATA)

    def __getitem__(self, at):
        return DATA[at][0] + 0.1 * (torch.rand(6) + np.random.rand() + random.random()), DATA[at][1]


@pytest.mark.parametrize("optimizer", ["sgd", torch.optim.RMSprop])
def test_adding_with_a_dataset_that_augments(optimizer):
    options = {"recipe": replace(SMALL, optimizer=optimizer), "data": Noisy()}
    ensemble = fresh(range(85), **options).add(Subset(Noisy(), range(85, 90)), ids=IDS[85:])
    assert_same(ensemble, fresh(range(90), **options))


def test_a_record_can_be_there_twice(ensemble):
    ensemble.add(Subset(DATA, [7]), ids=IDS[7])
    assert_same(ensemble, fresh([*range(90), 7]))
    assert ensemble.forget(IDS[7]).rows_removed == 3


def test_an_emptied_shard_and_an_emptied_ensemble(ensemble):
    ensemble.forget(gone := in_shard(ensemble, 1))
    assert_same(ensemble, fresh(without(*gone)))
    ensemble.forget(ensemble.ids_)
    assert_same(ensemble, fresh([]))
    assert np.ptp(ensemble.predict_logits(DATA)) == 0


def test_the_thread_count_of_the_fit_is_used_again_and_the_callers_is_kept(ensemble):
    seen, threads = [], torch.get_num_threads()
    ensemble._recipe = replace(SMALL, augment=lambda inputs: seen.append(torch.get_num_threads()) or inputs)
    try:
        torch.set_num_threads(threads + 1)
        ensemble.forget(IDS[0])
        assert (set(seen), torch.get_num_threads()) == ({threads}, threads + 1)
        assert not torch.are_deterministic_algorithms_enabled()
    finally:
        torch.set_num_threads(threads)


def test_a_failed_request_changes_nothing():
    ensemble = fresh(range(90), replace(SMALL, augment=(mortal := Mortal())))
    before, mortal.fatal = ensemble.fingerprint(), mortal.calls + 25
    with pytest.raises(Killed):
        ensemble.forget(IDS[:20])
    with pytest.raises(UnknownIdError, match="'nobody'"):
        ensemble.forget([IDS[0], "nobody"])
    assert ensemble.fingerprint() == before


def test_loading_checks_the_recipe_the_records_and_the_files(ensemble, tmp_path):
    ensemble.save(path := tmp_path / "saved")
    assert_same(SISA.load(path, SMALL), ensemble)
    for dataset in (None, points(90, seed=1)):
        with pytest.raises(InputError, match="needs the kept records"):
            SISA.load(path, SMALL, dataset, ids=IDS).forget(IDS[0])
    SISA.load(path, SMALL, Subset(DATA, range(2, 90)), ids=IDS[2:]).forget(IDS[0])  # already deleted at the source
    with pytest.raises(InputError, match="another 'lr'"):
        SISA.load(path, replace(SMALL, lr=1))
    (stale := path / f"{'0' * 32}.safetensors").write_bytes(b"left by a killed save")
    SISA.load(path, SMALL)
    assert not stale.exists()
    min(path.glob("*.safetensors")).unlink()
    with pytest.raises(InputError, match="damaged"):
        SISA.load(path, SMALL)
    (path / "sisa.json").write_text(json.dumps({"delible": "ensemble", "format": 4}))
    with pytest.raises(InputError, match="newer"):
        SISA.load(path, SMALL)
    with pytest.raises(InputError, match="not a saved ensemble"):
        ensemble.save(tmp_path)


def test_a_recipe_with_its_own_loop_is_refused():
    with pytest.raises(InputError, match="without train="):
        SISA(Recipe(small, train=print))


def test_frozen_weights_are_saved_once_and_the_files_are_those_of_a_fresh_fit(tmp_path):
    backbone = torch.nn.Linear(6, 4000).requires_grad_(False)

    def build():
        per_shard = torch.nn.Linear(100, 100).requires_grad_(False)
        pool = torch.nn.AvgPool1d(40)
        return torch.nn.Sequential(copy.deepcopy(backbone), pool, per_shard, torch.nn.Linear(100, 3))

    recipe = Recipe(build, 2)
    fresh(range(90), recipe).save(tmp_path / "saved")
    once = 4 * (7 * 4000 + 3 * 101 * 100)
    assert once < sum(path.stat().st_size for path in (tmp_path / "saved").iterdir()) < 1.3 * once
    ensemble = SISA.load(tmp_path / "saved", recipe, DATA, ids=IDS)
    ensemble.forget(gone := in_shard(ensemble, 1)[-1])
    assert len({id(state["model.0.weight"]) for shard in ensemble._states for state in shard}) == 1
    ensemble.save(tmp_path / "saved")
    fresh(without(gone), recipe).save(tmp_path / "twin")
    assert files(tmp_path / "saved") == files(tmp_path / "twin")
