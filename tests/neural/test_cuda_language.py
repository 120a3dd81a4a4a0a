"""The promises about language models, for one on a GPU."""

import copy
import math
from dataclasses import replace

import pytest
import torch

from delible import neural
from delible.neural import methods
from tests.neural.chats import LORA, TRAIN, UNSEEN, WHOLE, trained, without
from tests.neural.support import Killed, Mortal, digest

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device"),
    pytest.mark.filterwarnings("ignore::delible.errors.HardlyMovedWarning"),
]


def on_device(recipe, precision=torch.float32):
    return replace(recipe, build=lambda: recipe.build().to("cuda", precision))


@pytest.fixture(params=["whole-float32", "whole-bfloat16", "whole-float16", "lora-float32", "lora-bfloat16"])
def recipe(request):
    kind, precision = request.param.split("-")
    return on_device(replace(WHOLE, epochs=3) if kind == "whole" else LORA, getattr(torch, precision))


@pytest.mark.parametrize("method", sorted(set(methods.NAMES) - {"obfuscate", "retrain"}))
def test_a_method_changes_a_copy_on_the_device_and_nothing_else(recipe, method):
    model, options = recipe.fit(TRAIN), {"alpha": 1} if method == "ssd" else {"epochs": 1, "lr": 0.01}
    before, generator = digest(model), torch.cuda.get_rng_state()
    result = neural.unlearn(model, TRAIN, "c", ids="author", recipe=recipe, method=method, holdout=UNSEEN, **options)
    for old, new in zip(model.parameters(), result.model.parameters(), strict=True):
        assert (new.device, new.dtype) == (old.device, old.dtype)
        assert old.requires_grad or torch.equal(old, new)
    assert digest(model) == before != digest(result.model)
    assert torch.equal(torch.cuda.get_rng_state(), generator)
    assert math.isfinite(result.after["holdout"])


def test_a_retrain_equals_a_fresh_fit(recipe):
    result = neural.unlearn(recipe.fit(TRAIN), TRAIN, "c", ids="author", recipe=recipe, method="retrain")
    assert (result.guarantee, digest(result.model)) == ("exact", digest(recipe.fit(without("c"))))
    assert not result.notices


def test_sisa_is_exact(recipe, tmp_path):
    neural.SISA(recipe, slices=3).fit(TRAIN, ids="author").save(tmp_path)
    (ensemble := neural.SISA.load(tmp_path, recipe, TRAIN, ids="author")).forget("c")
    fresh = neural.SISA(recipe, slices=3).fit(without("c")[::-1], ids="author")
    assert (ensemble.fingerprint(), digest(ensemble.model())) == (fresh.fingerprint(), digest(fresh.model()))


def test_a_killed_run_resumes_to_the_same_bits(recipe, tmp_path):
    recipe = replace(recipe, augment=(mortal := Mortal()))
    mortal.fatal = 5
    with pytest.raises(Killed):
        recipe.fit(TRAIN, checkpoint=tmp_path / "checkpoint")
    assert digest(recipe.fit(TRAIN, checkpoint=tmp_path / "checkpoint")) == digest(recipe.fit(TRAIN))


def test_a_saved_folder_has_the_same_bits(recipe, tmp_path):
    neural.save_weights(model := recipe.fit(TRAIN), tmp_path / "model")
    neural.load_weights(twin := recipe.build(), tmp_path / "model")
    assert digest(twin) == digest(model)


@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16, torch.float16])
def test_the_audit_finds_the_person_who_was_left_in_and_clears_the_other(precision):
    original, model = (copy.deepcopy(one).to("cuda", precision) for one in (trained(), trained("c")))
    how = {"recipe": on_device(WHOLE, precision), "unseen": UNSEEN, "original": original, "max_accuracy_drop": 1}
    result = neural.audit(model, TRAIN, ["c", "d"], ids="author", **how)
    assert [(one["id"], one["verdict"]) for one in result.people] == [("d", "leak_found"), ("c", "no_leak_found")]
