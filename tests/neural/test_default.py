"""With no method named, `unlearn` retrains if that is cheap, and returns no model that a repair has harmed."""

import functools
from dataclasses import replace

import pytest
import torch
from torch import nn
from torch.utils.data import Subset

from delible import neural
from delible.neural import Recipe, TrainingError
from tests.neural.support import SMALL, Killed, Mortal, digest, points, small

DATA, KEPT = points(), Subset(points(), range(2, 97))


def loaded():
    model = small()
    for place, weight in enumerate(model.parameters()):
        weight.data = 0.3 * torch.randn(weight.shape, generator=torch.Generator().manual_seed(place))
    return model


def steep():
    """A repair's ten epochs at 0.005 cannot grow these weights back."""
    model = nn.Linear(6, 3)
    model.register_buffer("offset", torch.tensor([60.0, 0, 0]))
    model.register_forward_hook(lambda own, _, output: output + own.offset)
    return model


STEEP = Recipe(steep, 40, batch_size=16, lr=1.0, weight_decay=0)
trained = functools.cache(lambda recipe: recipe.fit(DATA))


@pytest.mark.parametrize(
    ("build", "epochs", "method"),
    [(small, 15, "retrain"), (small, 16, "shrink"), (loaded, 4, "retrain"), (loaded, 5, "rewind")],
)
def test_a_retrain_is_chosen_up_to_one_and_a_half_repairs(build, epochs, method):
    recipe = Recipe(build, epochs, batch_size=16, lr=0.05)
    result = neural.unlearn(recipe.fit(DATA), DATA, [0, 1], recipe=recipe, holdout=DATA, max_accuracy_drop=0.1)
    assert result.method == method
    assert (digest(result.model) == digest(recipe.fit(KEPT))) == (method == "retrain")


@pytest.mark.parametrize("holdout", [None, points(300, 1)])
def test_a_harmful_repair_goes_on_and_then_gives_way_to_a_retrain(holdout, tmp_path):
    result = neural.unlearn(trained(STEEP), DATA, [0, 1], recipe=STEEP, holdout=holdout, checkpoint=tmp_path / "c")
    assert (result.method, result.guarantee, digest(result.model)) == ("retrain", "exact", digest(STEEP.fit(KEPT)))
    assert [one.rpartition(". ")[2] for one in result.notices[:2]] == [
        "Repairing for longer.",
        "Trying retrain instead.",
    ]
    assert not list(tmp_path.iterdir())


def test_a_longer_repair_is_kept_if_it_is_enough():
    mortal = Mortal()  # it counts the steps, of which an epoch has two

    def late(outputs, labels):
        return 0.9 if mortal.calls == 20 else 1.0

    result = neural.unlearn(trained(SMALL), DATA, [0, 1], recipe=Recipe(small, 40, augment=mortal, metric=late))
    assert (result.method, sum("loss" in row for row in result.history)) == ("shrink", 20)
    assert result.notices[0].endswith("from 1 to 0.9. Repairing for longer.")


@pytest.mark.parametrize("recipe", [None, Recipe(small)], ids=["no recipe", "another model's"])
def test_with_nothing_to_retrain_by_a_harmful_repair_is_an_error(recipe, tmp_path):
    with pytest.raises(TrainingError, match=r"fell from .* Give the recipe"):
        neural.unlearn(trained(STEEP), DATA, [0, 1], recipe=recipe, checkpoint=tmp_path / "c")
    assert not list(tmp_path.iterdir())
    assert neural.unlearn(trained(STEEP), DATA, [0, 1], method="shrink").after["retained"] < 0.8


def test_a_recipe_that_does_not_give_the_model_is_not_taken_for_cheap():
    with pytest.raises(TrainingError, match=r"With retrain, .* With shrink, "):
        neural.unlearn(trained(STEEP), DATA, [0, 1], recipe=Recipe(steep, 1))


def test_a_retrain_may_lose_on_the_holdout_what_only_the_forgotten_taught():
    whole_class = (DATA.tensors[1] == 0).nonzero()[:, 0]
    result = neural.unlearn(trained(SMALL), DATA, whole_class, recipe=SMALL, holdout=points(300, 1))
    assert (result.method, result.after["holdout"] < 0.8) == ("retrain", True)
    assert "without the forgotten ones" in result.notices[0]


@pytest.mark.parametrize("fatal", [30, 70, 140])
def test_each_stage_resumes_to_the_same_bits(fatal, tmp_path):
    recipe = replace(STEEP, augment=(mortal := Mortal()))
    mortal.fatal, call = fatal, functools.partial(neural.unlearn, trained(STEEP), DATA, [0, 1], recipe=recipe)
    with pytest.raises(Killed):
        call(checkpoint=tmp_path / "c")
    assert digest(call(checkpoint=tmp_path / "c").model) == digest(STEEP.fit(KEPT))
    assert mortal.calls <= 6 * (20 + 40) + 6


def test_a_retrain_and_a_fit_ask_for_deterministic_kernels_and_put_the_setting_back():
    seen = set()

    def watch(inputs):
        seen.add((torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()))
        return inputs

    recipe = Recipe(small, 1, augment=watch)
    neural.unlearn(recipe.fit(DATA), DATA, [0], recipe=recipe, method="retrain")
    assert (seen, torch.are_deterministic_algorithms_enabled()) == ({(True, False)}, False)


@pytest.mark.filterwarnings("ignore:put_ does not have")
def test_an_operation_with_no_such_kernel_is_named_and_still_trains():
    def put(inputs):
        return inputs.put_(torch.tensor([0]), inputs[0, :1].clone())

    result = neural.unlearn(trained(SMALL), DATA, [0, 1], recipe=replace(SMALL, augment=put), method="retrain")
    assert "no repeatable kernel for put_" in result.notices[0]
    assert digest(result.model) == digest(replace(SMALL, augment=None).fit(KEPT))


def test_small_losses_do_not_add_up_over_requests(tmp_path):
    mortal = Mortal()
    recipe = Recipe(small, 40, augment=mortal, metric=lambda *_: 1 - 0.015 * min(2, mortal.calls // 20))
    first = neural.unlearn(trained(SMALL), DATA, 0, recipe=recipe)
    neural.save_weights(first.model, tmp_path / "first.safetensors")
    neural.load_weights(model := small(), tmp_path / "first.safetensors")
    assert (first.method, first.notices) == ("shrink", [])
    with pytest.raises(TrainingError, match=r"With shrink, .* from 1 to 0.97"):
        neural.unlearn(model, DATA, 1, recipe=recipe)
