"""The methods forget, and do not have the faults that users of other libraries report."""

import copy
import json
import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import Subset, TensorDataset

from delible import InputError, UnknownIdError, neural
from delible.neural import TrainingError
from tests.neural.support import APPROXIMATE, SMALL, WIDE, Killed, Mortal, digest, planted, points

pytestmark = pytest.mark.filterwarnings("ignore::delible.neural.HardlyMovedWarning")


@pytest.fixture(scope="module")
def model():
    model = SMALL.fit(points())
    before = digest(model)
    yield model
    assert digest(model) == before  # whatever the tests did or failed to do
    assert not model.training


@pytest.mark.parametrize("method", [None, "retrain", "neggrad", "finetune"])
def test_planted_labels_are_forgotten_at_the_defaults(method):
    model, train, test = planted()
    result = neural.unlearn(model, train, range(20), holdout=test, recipe=WIDE, **{"method": method} if method else {})
    assert result.before["forgotten"] == 1
    assert result.after["forgotten"] <= 0.15
    assert result.after["holdout"] >= result.before["holdout"] - 0.02


def test_a_retrain_is_the_recipe_on_the_rest(model):
    result = neural.unlearn(model, points(), [0, 1, 2], method="retrain", recipe=SMALL, holdout=points(seed=1), seed=4)
    assert result.guarantee == "exact"
    assert digest(result.model) == digest(SMALL.fit(Subset(points(), range(3, 97)), seed=4))


@pytest.mark.parametrize("method", APPROXIMATE)
def test_each_method_is_repeatable_and_labelled_and_leaves_frozen_weights_and_modes(model, method):
    model = copy.deepcopy(model).train()
    model[0].requires_grad_(False), model[1].eval()
    state, options = torch.get_rng_state(), {"alpha": 0.5} if method == "ssd" else {}
    first, second = (neural.unlearn(model, points(), [3, 4], method=method, **options) for _ in range(2))
    assert digest(first.model) == digest(second.model) != digest(model)
    assert torch.equal(first.model[0].weight, model[0].weight)
    assert [one.training for one in first.model] == [one.training for one in model] == [True, False, True, True, True]
    assert torch.equal(state, torch.get_rng_state())
    assert json.loads(json.dumps(first.to_dict(), allow_nan=False))["guarantee"] == "approximate"


@pytest.mark.parametrize("ids", [torch.tensor([3, 4]), list(torch.tensor([3, 4])), np.array([4, 3, 3]), {"3", 4}])
def test_forgotten_and_earlier_erased_records_take_no_part_in_a_repair(model, ids):
    inputs, labels = points().tensors
    inputs[[3, 4, 9]] = 1e3
    altered = neural.unlearn(model, TensorDataset(inputs, labels), ids, ids=torch.arange(97), erased=[9, "long gone"])
    assert digest(altered.model) == digest(neural.unlearn(model, points(), [3, 4], erased=9).model)


def test_batchnorm_never_takes_the_forgotten_records_statistics(model):
    inputs, labels = points().tensors
    inputs[0] = 1e4
    result = neural.unlearn(model, TensorDataset(inputs, labels), 0, method="neggrad", forget_epochs=10)
    assert result.model[1].running_mean.abs().max() < 10


def test_neither_decay_nor_momentum_moves_a_masked_weight(model):
    result = neural.unlearn(model, points(), [3, 4], method="salun", share=0.25)
    pairs = zip(model.parameters(), result.model.parameters(), strict=True)
    moved = torch.cat([(old != new).reshape(-1) for old, new in pairs])
    assert moved.sum() == len(moved) // 4


@pytest.mark.parametrize("method", ["neggrad", "scrub"])
def test_ascent_does_not_diverge(model, method):
    result = neural.unlearn(model, points(), range(30), method=method, epochs=60, forget_epochs=60, lr=0.1)
    assert min(row["loss"] for row in result.history) > -2 * math.log(3)
    assert abs(neural.logits(result.model, points())).max() < 1e3


@pytest.mark.parametrize("method", APPROXIMATE)
def test_one_nan_is_named(model, method):
    inputs, labels = points().tensors
    inputs[50, 2] = torch.nan
    with pytest.raises(InputError, match="position 50"):
        neural.unlearn(model, TensorDataset(inputs, labels), 3, method=method)


def test_divergence_is_an_error(model):
    with pytest.raises(TrainingError, match="NaN or infinite"):
        neural.unlearn(model, points(), 3, method="finetune", lr=1e30)


class Wrapped(nn.Module):
    def __init__(self, inner, wrap):
        super().__init__()
        self.inner, self.wrap = inner, wrap

    def forward(self, inputs):
        return self.wrap(self.inner(inputs))


@pytest.mark.parametrize("method", ["scrub", "obfuscate"])
@pytest.mark.parametrize(
    "wrap",
    [lambda z: (z, None), lambda z: (z.sum(), z), lambda z: {"logits": z, "n": 1}, lambda z: SimpleNamespace(logits=z)],
)
def test_outputs_in_any_wrapping(model, wrap, method):
    result = neural.unlearn(Wrapped(model, wrap), points(), 3, method=method)
    assert digest(result.model.inner) == digest(neural.unlearn(model, points(), 3, method=method).model)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"forget": []}, InputError, "nothing to forget"),
        ({"forget": [3, "img17"]}, UnknownIdError, "'img17'"),
        ({"forget": [3.0]}, InputError, "float"),
        ({"forget": range(97)}, InputError, "No record would be retained"),
        ({"ids": [1, 2]}, InputError, "2 ids for 97 records"),
        ({"epocs": 3}, InputError, "no option 'epocs'. Its options are factor, epochs, lr"),
        ({"epochs": 0}, InputError, "epochs must be a number above 0"),
        ({"method": "srub"}, InputError, "no method 'srub'"),
        ({"method": "retrain"}, InputError, "give the recipe"),
        ({"max_accuracy_drop": 0.02}, InputError, "needs a holdout"),
        ({"max_accuracy_drop": 2, "holdout": points()}, InputError, "up to 1"),
        ({"max_accuracy_drop": 0, "holdout": points(), "factor": 1e-6, "lr": 1e-9}, TrainingError, "max_accuracy_drop"),
    ],
)
def test_a_bad_request_gets_a_clear_error(model, arguments, error, message):
    with pytest.raises(error, match=message):
        neural.unlearn(model, points(), **{"forget": 3} | arguments)


def test_a_method_of_your_own_and_the_last_state_within_the_budget(model):
    def decay(job, *, steps=(0.5, 0.5, -1)):
        for factor in steps:
            job.course.step(lambda factor=factor: [one.data.mul_(factor) for one in job.model[4].parameters()] and {})

    result = neural.unlearn(model, points(), 3, method=decay, holdout=points(seed=1), max_accuracy_drop=0.01)
    assert [row["within_budget"] for row in result.history] == [True, True, False]
    assert torch.equal(result.model[4].weight, model[4].weight / 4)
    assert result.after["holdout"] == result.before["holdout"]


def test_a_model_that_hardly_moved_gets_a_warning(model, recwarn):
    neural.unlearn(model, points(), 3)
    assert not recwarn
    with pytest.warns(neural.HardlyMovedWarning):
        neural.unlearn(model, points(), 3, method="ssd", alpha=1e9)


@pytest.mark.parametrize("method", ["shrink", "salun", "scrub", "retrain"])
def test_a_killed_method_resumes_to_the_same_bits(model, tmp_path, method):
    options = {"method": method, "recipe": replace(SMALL, augment=(mortal := Mortal())), "holdout": points(seed=1)}
    whole, calls = neural.unlearn(model, points(), 3, **options), mortal.calls
    mortal.calls, mortal.fatal = 0, 14
    with pytest.raises(Killed):
        neural.unlearn(model, points(), 3, checkpoint=tmp_path / "c", **options)
    resumed = neural.unlearn(model, points(), 3, checkpoint=tmp_path / "c", **options)
    assert digest(resumed.model) == digest(whole.model)
    assert (mortal.calls, len(resumed.history)) == (calls + 2, len(whole.history))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("flatten", ["output", "all"])
def test_obfuscate_flattens_an_ordinary_classifier_and_keeps_its_accuracy(flatten):
    model, train, test = planted()
    result = neural.obfuscate(model, Subset(train, range(20, 1200)), flatten=flatten)
    phases = [row["phase"] for row in result.history]
    assert result.history[phases.index("b") - 1]["entropy"] >= math.log(10) - 0.0101
    assert result.history[-1]["entropy"] > 2.28
    assert result.after["dataset"] >= 0.99 * result.before["dataset"]
    before, after = (
        (neural.logits(one, test).argmax(1) == test.tensors[1].numpy()).mean() for one in (model, result.model)
    )
    assert after > before - 0.02


@pytest.mark.parametrize(
    ("options", "phase"),
    [
        ({"flatten_lr": 1e-9}, "a"),
        ({"flatten": "all", "max_flatten_epochs": 1}, "a"),
        ({"flatten": "all", "flatten_lr": 0.05, "repair_lr": 1e-9, "max_repair_epochs": 2}, "b"),
    ],
)
def test_a_cap_raises_with_the_history(model, options, phase):
    with pytest.raises(TrainingError, match=rf"Phase \({phase}\)") as caught:
        neural.obfuscate(model, points(), **options)
    assert caught.value.history[0]["phase"] == "start"


def test_the_output_layer_is_found_wherever_it_is_declared():
    class Odd(nn.Module):
        def __init__(self):
            super().__init__()
            self.head, self.body = nn.Linear(8, 3), nn.Linear(6, 8)

        def forward(self, inputs):
            return self.head(self.body(inputs).tanh()).log_softmax(1)

    result = neural.obfuscate(neural.Recipe(Odd, lr=0.05).fit(points()), points())
    assert result.history[1]["accuracy"] == result.history[0]["accuracy"]
    with pytest.raises(InputError, match="flatten='all'"):
        neural.obfuscate(
            nn.Sequential(nn.Linear(6, 3), nn.Sigmoid(), nn.Tanh(), nn.Softplus(9), nn.LayerNorm(3, 1e-9, False)),
            points(),
        )


def test_as_a_method_obfuscate_takes_the_same_defaults():
    model, train, _ = planted()
    result = neural.unlearn(model, train, range(20), method="obfuscate", flatten="all")
    assert digest(result.model) == digest(neural.obfuscate(model, Subset(train, range(20, 1200)), flatten="all").model)


def test_a_wrecked_model_gets_a_notice(model, caplog):
    neural.unlearn(model, points(), 3, factor=1e-6, lr=1e-9)
    assert "retained records fell" in caplog.text


@pytest.mark.parametrize(
    ("epochs", "forget_epochs", "steps", "pushes"),
    [(1.8, 0.3, 18, 3), (2, 1.5, 20, 15), (0.01, 0.01, 1, 1), (1, 0, 10, 0)],
)
def test_a_fraction_of_an_epoch_is_that_share_of_its_steps(epochs, forget_epochs, steps, pushes):
    calls = []

    def method(job):
        def counting(name):
            return lambda logits, batch: calls.append(name) or logits.square().mean()

        job.train(epochs, 0.01, keep=counting("keep"), push=counting("push"), push_epochs=forget_epochs)

    neural.unlearn(SMALL.fit(points()), points(103), range(3), method=method, batch_size=10)
    assert calls == ["keep", "push"] * pushes + ["keep"] * (steps - pushes)


def test_lost_overfitting_is_not_called_damage_if_a_holdout_says_otherwise(caplog):
    inputs, labels = points(60).tensors
    noisy = TensorDataset(inputs, torch.cat([labels[:45], (labels[45:] + 1) % 3]))
    overfitted = neural.Recipe(lambda: nn.Sequential(nn.Linear(6, 99), nn.ReLU(), nn.Linear(99, 3)), 300, lr=0.03)
    model, options = overfitted.fit(noisy), {"factor": 0.1, "epochs": 30}
    neural.unlearn(model, noisy, 0, holdout=points(seed=1), **options)
    assert not caplog.text
    neural.unlearn(model, noisy, 0, **options)
    assert "retained records fell" in caplog.text
