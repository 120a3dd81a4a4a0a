"""Models as people build them: wrapped, in half precision, lazy, tied, with embeddings, or pretrained."""

import copy
from dataclasses import replace

import pytest
import safetensors.torch
import torch
from torch import nn
from torch.utils.data import DataLoader, Subset, TensorDataset

from delible import InputError, neural
from tests.neural.support import APPROXIMATE, SMALL, digest, points, small

pytestmark = pytest.mark.filterwarnings("ignore::delible.neural.HardlyMovedWarning")
QUICK = replace(SMALL, epochs=2)
BRIEF = {"ssd": {}, "obfuscate": {"delta": 1}, "retrain": {}}


def briefly(model, data, forget, method, **arguments):
    return neural.unlearn(model, data, forget, method=method, **BRIEF.get(method, {"epochs": 1}), **arguments)


def test_a_compiled_forward_is_unlearned_and_the_callers_model_gets_no_gradient():
    model = QUICK.fit(points())
    expected = briefly(model, points(), 3, "shrink")
    model.forward = torch.compile(model.forward, backend="eager")
    result = briefly(model, points(), 3, "shrink")
    assert (digest(result.model), result.after) == (digest(expected.model), expected.after)
    assert all(weight.grad is None for weight in model.parameters())


def test_a_function_that_still_runs_the_original_is_refused():
    model = QUICK.fit(points()).train()
    before, inner = digest(model), model[1].forward
    model[1].forward = lambda inputs: inner(inputs)
    with pytest.raises(InputError, match="still runs the original"):
        neural.unlearn(model, points(), 3)
    assert digest(model) == before
    assert all(weight.grad is None for weight in model.parameters())


def descend(model, dataset, workers=0):
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for inputs, labels in DataLoader(dataset, 50, num_workers=workers):
        optimizer.zero_grad(), nn.functional.cross_entropy(model(inputs), labels).backward(), optimizer.step()


@pytest.mark.parametrize(
    ("train", "seed", "message"),
    [
        (lambda model, _: descend(model, points()), 0, "did not read"),
        (lambda model, data: len(data) and descend(model, getattr(data, "dataset", data)), 1, "did not read"),
        (lambda model, data: data[0] and descend(model, points()), 0, "bit for bit"),
    ],
)
def test_a_loop_that_ignores_its_dataset_is_not_called_exact(train, seed, message):
    recipe = neural.Recipe(small, train=train)
    with pytest.raises(InputError, match=message):
        neural.unlearn(recipe.fit(points()), points(), 3, method="retrain", recipe=recipe, seed=seed)


def test_a_loop_that_reads_in_workers_is_exact_and_a_request_may_be_repeated():
    recipe = neural.Recipe(small, train=lambda model, data: descend(model, data, workers=1))
    model = neural.unlearn(small(), points(), 0, method="retrain", recipe=recipe).model
    assert digest(model) == digest(recipe.fit(Subset(points(), range(1, 97))))
    assert digest(neural.unlearn(model, points(), 0, method="retrain", recipe=recipe).model) == digest(model)


@pytest.mark.parametrize("method", ["retrain", "rewind"])
def test_a_build_that_loads_the_trained_weights_is_refused(method):
    model = QUICK.fit(points())
    with pytest.raises(InputError, match="trained model's own weights"):
        neural.unlearn(model, points(), 3, method=method, recipe=replace(QUICK, build=lambda: copy.deepcopy(model)))


class Personal(nn.Module):
    """Person n has the records 2n and 2n + 1. Person 0 is also mentioned by the record 39."""

    def __init__(self, form="layer"):
        super().__init__()
        self.table, self.head, self.form = nn.Embedding(20, 32, sparse=form == "sparse"), nn.Linear(38, 3), form

    def forward(self, x, who, about):
        look_up = (lambda index: self.table.weight[index]) if self.form == "indexed" else self.table
        return self.head(torch.cat([x, look_up(who) + look_up(about)], 1))


PEOPLE = [{"x": x, "who": at // 2, "about": 0 if at == 39 else 19, "label": y} for at, (x, y) in enumerate(points(40))]


@pytest.mark.parametrize(
    ("method", "form", "with_recipe"),
    [
        *((method, "sparse", True) for method in [*APPROXIMATE, "rewind"]),
        ("shrink", "layer", False),
        ("finetune", "indexed", False),
    ],
)
def test_an_embedding_row_that_only_the_erased_use_is_drawn_anew(method, form, with_recipe):
    recipe = neural.Recipe(lambda: torch.manual_seed(0) and Personal(form), 2)
    model = recipe.fit(PEOPLE)
    result = briefly(model, PEOPLE, [0, 5], method, ids="who", recipe=recipe if with_recipe else None, holdout=PEOPLE)
    alike = torch.cosine_similarity(model.table.weight, result.model.table.weight).abs()
    assert (alike < 0.6).nonzero().tolist() == [[5]]
    assert result.history[-1]["holdout_accuracy"] == result.after["holdout"]


@pytest.mark.parametrize(
    "freeze", [lambda model: model[1].requires_grad_(False), lambda model: model.train()[1].eval()]
)
def test_a_frozen_batchnorms_statistics_stay(freeze):
    freeze(model := QUICK.fit(points()))
    assert torch.equal(briefly(model, points(), 3, "shrink").model[1].running_mean, model[1].running_mean)


def test_ssd_takes_gradients_of_batches_of_one_size():
    sizes, model = [], QUICK.fit(points(300))

    def loss(output, labels):
        sizes.append(len(labels))
        return nn.functional.cross_entropy(output, labels)

    neural.unlearn(model, points(300), range(129), method="ssd", loss=loss)
    assert sizes == [64] * (3 + 5)


def test_scrubs_forget_term_has_the_square_of_the_temperature():
    def nudged(job, *, temperature=1.0):
        job.model.bias.data[0] += 1
        neural.methods.find("scrub")(job, temperature=temperature, gamma=0, alpha=0, lr=1e-9, epochs=1)

    nn.init.zeros_((model := nn.Linear(6, 3)).weight), nn.init.zeros_(model.bias)
    result = neural.unlearn(model, points(), 3, method=nudged, temperature=20)
    assert result.history[0]["loss"] == pytest.approx(-1 / 9, rel=0.03)  # T²·KL tends to half the logits' variance


class Noted(nn.Linear):
    note = None

    def get_extra_state(self):
        return {"note": self.note, "scale": torch.ones(1)}

    def set_extra_state(self, state):
        self.note = state["note"]


def tied():
    model = nn.Sequential(nn.Linear(6, 6), nn.ReLU(), nn.Linear(6, 6), nn.Linear(6, 3))
    model[2].weight = model[0].weight
    return model


BUILDS = {
    "half": lambda: small().half(),
    "lazy": lambda: nn.Sequential(nn.LazyLinear(8), nn.LazyBatchNorm1d(), nn.LazyLinear(3)),
    "tied": tied,
    "extra state": lambda: Noted(6, 3),
}


@pytest.mark.parametrize("build", BUILDS)
def test_every_method_file_and_sisa_take_the_model(build, tmp_path):
    recipe, data = replace(QUICK, build=BUILDS[build], lr=0.2), points(48)
    model = recipe.fit(data, checkpoint=tmp_path / "checkpoint")
    budget = {"holdout": data, "max_accuracy_drop": 1, "checkpoint": tmp_path / "checkpoint"}
    for method in [*APPROXIMATE, "rewind", "retrain"]:
        result = briefly(model, data, 3, method, recipe=recipe, **budget)
        assert [one.dtype for one in result.model.parameters()] == [one.dtype for one in model.parameters()]
    assert result.after["holdout"] > 0.5
    neural.save_weights(model, tmp_path / "model.safetensors")
    neural.load_weights(loaded := recipe.build(), tmp_path / "model.safetensors")
    assert digest(loaded) == digest(model)
    neural.SISA(recipe, 2, 2).fit(data).save(tmp_path / "ensemble")
    (ensemble := neural.SISA.load(tmp_path / "ensemble", recipe, data)).forget(
        late := max(range(48), key=lambda at: ensemble._home(str(at)))
    )
    kept = [at for at in range(48) if at != late]
    assert ensemble.fingerprint() == neural.SISA(recipe, 2, 2).fit(Subset(data, kept), ids=kept).fingerprint()


def test_extra_state_comes_back_or_is_refused_when_saved(tmp_path):
    (model := Noted(6, 3)).note = ("a", 1)
    neural.save_weights(model, path := tmp_path / "model.safetensors")
    neural.load_weights(loaded := Noted(6, 3), path)
    assert loaded.note == ("a", 1)
    model.note = QUICK
    with pytest.raises(InputError, match="get_extra_state"):
        neural.save_weights(model, path)


def test_tied_weights_that_a_file_holds_once(tmp_path):
    safetensors.torch.save_model(model := tied(), tmp_path / "model.safetensors")
    neural.load_weights(loaded := tied(), tmp_path / "model.safetensors")
    assert digest(loaded) == digest(model)


def pretrained(seed=None):
    body = nn.Linear(6, 16).state_dict()

    def build():
        if seed is not None:
            torch.manual_seed(seed)
        model = nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Linear(16, 3))
        model[0].load_state_dict(body)
        return model

    return build


@pytest.mark.parametrize(
    ("build", "arguments", "method"),
    [
        (pretrained(), {}, "rewind"),
        (pretrained(seed=1), {}, "rewind"),
        (pretrained(), {"epochs": 1}, "shrink"),
        (pretrained(), {"method": "shrink"}, "shrink"),
        (small, {}, "shrink"),
        (lambda: torch.manual_seed(1) and small(), {}, "shrink"),
    ],
)
def test_the_default_rewinds_only_a_pretrained_start(build, arguments, method):
    recipe = replace(QUICK, build=build, epochs=16, metric=lambda *_: 1.0)  # so that no repair seems harmful
    assert neural.unlearn(recipe.fit(points(30)), points(30), 3, recipe=recipe, **arguments).method == method


def test_rewind_keeps_that_share_of_the_training_and_repairs_as_the_recipe_trains():
    recipe = replace(SMALL, build=pretrained(), epochs=20)
    model, start = recipe.fit(points()), recipe.build()[0].weight
    still = neural.unlearn(model, points(), 3, method="rewind", recipe=recipe, factor=0.25, lr=1e-12)
    torch.testing.assert_close(still.model[0].weight, start + (model[0].weight - start) / 4)
    assert len(still.history) == 7
    named = neural.unlearn(model, points(), 3, method="rewind", recipe=recipe, lr=recipe.lr, epochs=7)
    assert digest(named.model) == digest(neural.unlearn(model, points(), 3, method="rewind", recipe=recipe).model)


def test_a_features_row_depends_on_no_other_record():
    backbone, inputs = (
        nn.Sequential(nn.Linear(6, 300), nn.BatchNorm1d(300), nn.Dropout(), nn.Linear(300, 9)),
        points().tensors[0],
    )
    before, whole = digest(backbone), neural.features(backbone, TensorDataset(inputs))
    assert whole.shape == (97, 9)
    assert neural.features(backbone, Subset(points(), [50, 3])).tolist() == whole[[50, 3]].tolist()
    assert (digest(backbone), backbone.training) == (before, True)
