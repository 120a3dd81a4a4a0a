"""The promises of `delible.neural`, for a model on a GPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import Subset, TensorDataset

from delible import neural
from delible.audit import audit
from tests.neural.support import APPROXIMATE, SMALL, Killed, Mortal, digest, points, small

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device"),
    pytest.mark.filterwarnings("ignore::delible.errors.HardlyMovedWarning", "error:RNN module weights"),
]


def convolutional():
    return nn.Sequential(
        nn.Unflatten(1, (1, 2, 3)),
        *(nn.Conv2d(1, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU(), nn.Conv2d(32, 32, 3, padding=1)),
        *(nn.Dropout(0.2), nn.Flatten(), nn.Linear(192, 3)),
    ).cuda()


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(3, 16, batch_first=True), nn.Linear(16, 3)

    def forward(self, inputs):
        return self.head(self.lstm(inputs.view(-1, 2, 3))[0][:, -1])


BUILDS = {"dense": lambda: small().cuda(), "convolutional": convolutional, "recurrent": lambda: Recurrent().cuda()}
PLACES = {"cpu": points, "cuda": lambda: TensorDataset(*(one.cuda() for one in points().tensors))}


@pytest.mark.parametrize("method", [*APPROXIMATE, "retrain"])
@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("place", PLACES)
def test_a_method_changes_a_copy_on_the_device_and_nothing_else(method, build, place):
    recipe, data = replace(SMALL, build=BUILDS[build]), PLACES[place]()
    model = recipe.fit(data)
    before, generator = digest(model), torch.cuda.get_rng_state()
    options = {"ssd": {"alpha": 0.1, "dampening": 0.1}, "obfuscate": {"delta": 0.2}}.get(method, {})
    result = neural.unlearn(model, data, range(5), method=method, recipe=recipe, holdout=data, **options)
    assert all(weight.is_cuda for weight in result.model.parameters())
    assert digest(model) == before != digest(result.model)
    assert torch.equal(torch.cuda.get_rng_state(), generator)


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("place", PLACES)
def test_sisa_is_exact(build, place, tmp_path):
    recipe, data = replace(SMALL, build=BUILDS[build]), PLACES[place]()
    neural.SISA(recipe, 3, 3).fit(data).save(tmp_path)
    ensemble = neural.SISA.load(tmp_path, recipe, data)
    ensemble.forget(range(4))
    kept = np.random.default_rng(0).permutation(np.arange(4, len(data))).tolist()
    fresh = neural.SISA(recipe, 3, 3).fit(Subset(data, kept), ids=kept)
    assert ensemble.fingerprint() == fresh.fingerprint()
    assert ensemble.predict_logits(data).tolist() == fresh.predict_logits(data).tolist()


@pytest.mark.parametrize("build", BUILDS)
def test_a_killed_run_resumes_to_the_same_bits(build, tmp_path):
    recipe = replace(SMALL, build=BUILDS[build], augment=(mortal := Mortal()))
    whole = recipe.fit(points())
    mortal.fatal = mortal.calls + 20
    with pytest.raises(Killed):
        recipe.fit(points(), checkpoint=tmp_path / "checkpoint")
    assert digest(recipe.fit(points(), checkpoint=tmp_path / "checkpoint")) == digest(whole)


@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16])
def test_weights_move_between_devices(precision, tmp_path):
    model = replace(SMALL, build=lambda: small().to("cuda", precision)).fit(points())
    neural.save_weights(model, tmp_path / "model.safetensors")
    neural.load_weights(twin := small().to(precision), tmp_path / "model.safetensors")
    assert digest(twin) == digest(model)
    assert (neural.logits(model, points()).argmax(1) == points().tensors[1].numpy()).mean() > 0.8


def test_the_audit_takes_tensors_on_the_device():
    (inputs, labels), model = PLACES["cuda"]().tensors, replace(SMALL, build=BUILDS["dense"]).fit(points())
    logits, rows = model(inputs), torch.arange(len(labels)).cuda()
    on_host = audit(logits.detach().cpu().numpy(), labels.tolist(), range(40), range(40, len(labels)))
    assert audit(logits, labels, rows[:40], rows[40:]).candidate == on_host.candidate
