"""Causal language models: their loss and perplexity, the methods made for them, and the exact routes."""

import copy
import json
import math
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

from delible import InputError, neural
from delible.neural import methods
from delible.neural.data.examples import Batch
from delible.neural.language import texts
from delible.neural.training.calling import run_batch
from delible.neural.training.states import read_state
from tests.neural.chats import (
    LORA,
    PAD,
    TOKENIZER,
    TRAIN,
    UNSEEN,
    WHOLE,
    chats,
    config,
    peft,
    record,
    trained,
    transformers,
    whole,
    with_lora,
    without,
)
from tests.neural.support import SMALL, Killed, Mortal, digest, points
from tests.store.support import run, run_json

pytestmark = pytest.mark.filterwarnings("ignore::delible.neural.HardlyMovedWarning")
BRIEF = replace(WHOLE, epochs=1)


def padded(records):
    return dict(PAD([{name: one[name] for name in ("input_ids", "labels")} for one in records]))


def own_loss(model, records):
    """By Hugging Face's own code."""
    with torch.no_grad():
        return model(**padded(records)).loss.item()


def forget(method="npo", model=None, data=TRAIN, recipe=WHOLE, **options):
    return neural.unlearn(model or trained(), data, "c", ids="author", recipe=recipe, method=method, **options)


def test_perplexity_is_that_of_the_models_own_loss_without_prompts_or_padding():
    result = forget(holdout=UNSEEN, epochs=1)
    assert result.metric == "perplexity"
    for name, records in {"retained": without("c"), "forgotten": chats("c"), "holdout": UNSEEN}.items():
        assert result.before[name] == pytest.approx(math.exp(own_loss(trained(), records)), rel=1e-4)
        assert result.after[name] == pytest.approx(math.exp(own_loss(result.model, records)), rel=1e-4)


@pytest.mark.parametrize("build", [whole, with_lora])
def test_training_lowers_the_models_own_loss(build):
    model, batch = build().eval(), padded(TRAIN)
    careless = batch["labels"].where(batch["attention_mask"].bool(), batch["input_ids"])  # padding that is not masked
    for labels in (batch.pop("labels"), careless):
        logits, tokens = run_batch(model, Batch(batch, labels, range(len(TRAIN))), torch.empty(0), raw=False)
        assert nn.functional.cross_entropy(logits, tokens.labels).item() == pytest.approx(own_loss(model, TRAIN))


def test_no_pass_holds_more_than_a_few_records_logits():
    model, sizes = whole(), []
    model.lm_head.register_forward_hook(lambda _, __, output: sizes.append(output.shape[:-1].numel()))
    forget(model=model, data=TRAIN * 10, holdout=UNSEEN * 20, epochs=1)
    assert 0 < max(sizes) <= texts.TOKENS


def test_a_plain_module_on_tensors_is_a_language_model_too():
    tokens = torch.arange(8).repeat(12, 1).add(torch.arange(12)[:, None]) % 10
    recipe = neural.Recipe(lambda: nn.Sequential(nn.Embedding(10, 8), nn.Linear(8, 10)), 30, lr=0.1)
    result = neural.unlearn(recipe.fit(data := TensorDataset(tokens, tokens)), data, [0], recipe=recipe)
    assert (result.method, result.metric) == ("retrain", "perplexity")
    assert 1 <= result.after["retained"] < 1.1


@pytest.mark.parametrize("method", sorted(set(methods.NAMES) - {"obfuscate", "retrain"}))
@pytest.mark.parametrize("recipe", [BRIEF, LORA], ids=["whole", "lora"])
def test_each_method_changes_a_copy_and_only_what_is_trainable(recipe, method):
    was = digest(model := recipe.fit(TRAIN))
    result = forget(method, model, recipe=recipe, **({"alpha": 1} if method == "ssd" else {"epochs": 1}))
    pairs = zip(model.parameters(), result.model.parameters(), strict=True)
    assert all(torch.equal(old, new) for old, new in pairs if not old.requires_grad)
    assert (result.guarantee, digest(model)) == ("approximate", was)
    assert digest(result.model) != was


def log_likelihoods(model, records):
    """Each record's alone, token by token."""
    sums = []
    for one in records:
        logs = model(torch.tensor([one["input_ids"]])).logits[0].log_softmax(1)
        sums.append(sum(logs[at - 1, token] for at, token in enumerate(one["labels"]) if token != -100))
    return torch.stack(sums)


def by_the_paper(method, now, then, lengths):
    if method == "graddiff":
        return now.sum() / lengths.sum()
    if method == "npo":
        return 2 / 0.3 * torch.log(1 + (now.exp() / then.exp()) ** 0.3).mean()
    return -2 / 0.3 * torch.sigmoid(-0.3 / lengths * now - 0.7).log().mean()


@pytest.mark.parametrize("method", methods.PUSHING)
def test_each_loss_is_its_papers(method, monkeypatch):
    """The model is another than the reference, as it is after some steps."""
    seen, model, data = [], trained("c"), chats("ac")

    def train(job, epochs, lr, *, keep, push, push_epochs):
        losses = zip((keep, push), (job.retained, job.forgotten), strict=True)
        seen.extend(loss(*run_batch(model, next(some.in_order(9)), torch.empty(0), False)) for loss, some in losses)

    monkeypatch.setattr(neural.job.Job, "train", train)
    options = {"graddiff": {}, "npo": {"beta": 0.3}, "simnpo": {"beta": 0.3, "gamma": 0.7}}[method]
    forget(method, data=data, retain_weight=2, **options)
    now, then = (log_likelihoods(one, data[2:]).double() for one in (model, trained()))
    lengths = torch.tensor([sum(token != -100 for token in one["labels"]) for one in data[2:]])
    assert seen[0].item() == pytest.approx(2 * own_loss(model, data[:2]), rel=1e-4)
    assert seen[1].item() == pytest.approx(by_the_paper(method, now, then, lengths).item(), rel=1e-3)


@pytest.mark.parametrize("method", methods.PUSHING)
def test_their_steps_follow_the_forgotten_records_and_push_those_away(method, monkeypatch):
    steps, step = [], torch.optim.AdamW.step
    monkeypatch.setattr(torch.optim.AdamW, "step", lambda self: steps.append(step(self)))
    trained(), steps.clear()
    result = forget(method, data=without("c") * 7 + chats("c"), epochs=17, lr=3e-3)
    assert len(steps) == 17
    assert result.after["forgotten"] > 1.5 * result.before["forgotten"]


def test_they_take_a_classifier_too():
    model = SMALL.fit(data := points())
    result = neural.unlearn(model, data, range(5), recipe=SMALL, method="npo", epochs=30, lr=0.05, retain_weight=0)
    assert result.after["forgotten"] < result.before["forgotten"]


@pytest.mark.parametrize("holdout", [None, UNSEEN])
def test_from_scratch_the_default_is_a_retrain_and_needs_the_recipe(holdout):
    result = forget(None, holdout=holdout)
    assert (result.method, result.guarantee, digest(result.model)) == ("retrain", "exact", digest(trained("c")))
    with pytest.raises(InputError, match="forgets by a retrain"):
        forget(None, recipe=None, collate=PAD)


def test_the_default_rewinds_an_adapter_only_if_a_holdout_shows_no_harm():
    def build(base=trained("c")):  # noqa: B008
        return peft.get_peft_model(copy.deepcopy(base), peft.LoraConfig(r=4, fan_in_fan_out=True))

    recipe = replace(LORA, build=build, epochs=20)
    model, retrained = recipe.fit(TRAIN), digest(recipe.fit(without("c")))
    result = forget(None, model, recipe=recipe, holdout=without("c"))
    assert (result.method, result.guarantee) == ("rewind", "approximate")
    assert result.after["holdout"] <= 1.02 * result.before["holdout"]
    for holdout in (None, chats("c")):  # no model without this text predicts it as well as the original
        result = forget(None, model, recipe=recipe, holdout=holdout)
        assert (result.method, digest(result.model)) == ("retrain", retrained)


def test_a_budget_is_a_share_of_perplexity():
    strong = {"method": "graddiff", "holdout": without("c"), "epochs": 6, "lr": 0.003}
    rises = [row["holdout_accuracy"] for row in forget(**strong).history]
    limit = sum(rises[:2]) / 2 / math.exp(own_loss(trained(), without("c"))) - 1
    assert rises[0] < min(rises[1:])
    assert forget(**strong, max_accuracy_drop=limit).after["holdout"] == rises[0]
    with pytest.raises(neural.TrainingError, match=f"the best had {rises[0]:.4g}"):
        forget(**strong, max_accuracy_drop=0)


def test_it_trains_and_unlearns_in_bfloat16():
    recipe = replace(BRIEF, build=lambda: whole().bfloat16(), epochs=3)
    result = forget("npo", recipe.fit(TRAIN), recipe=recipe, epochs=3, lr=0.01)
    assert result.before["forgotten"] < result.after["forgotten"] < math.inf
    assert {one.dtype for one in result.model.parameters()} == {torch.bfloat16}


def test_a_checkpoint_holds_the_adapter_and_not_the_frozen_model(tmp_path):
    recipe, path = replace(LORA, epochs=3, augment=(mortal := Mortal())), tmp_path / "checkpoint"
    mortal.fatal = 5
    with pytest.raises(Killed):
        recipe.fit(TRAIN, checkpoint=path)
    assert all("lora_" in name for name in read_state(path)[0] if name.startswith("model."))
    assert (digest(recipe.fit(TRAIN, checkpoint=path)), mortal.calls) == (digest(recipe.fit(TRAIN)), 5 + 6)


def shifted(one):
    return one | {"labels": [*one["input_ids"][1:], -100]}


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"data": [*TRAIN, TRAIN[0] | {"author": ["a", "c"]}]}, "packed record at position 24 mixes authors"),
        ({"data": [*TRAIN, TRAIN[0] | {"author": torch.tensor([1, 1, 2])}]}, "mixes authors"),
        ({"collate": transformers.DataCollatorWithFlattening()}, "packs several records into one row"),
        ({"data": [shifted(one) for one in TRAIN]}, "its own input_ids, not shifted"),
        ({"data": [*TRAIN, shifted(TRAIN[0])]}, "not all their records' own tokens"),
        ({"data": [*without("c"), record("c", "c?", "")]}, "no token to learn at position 22"),
        ({"metric": lambda logits, labels: 1}, "metric is perplexity"),
        ({"method": "obfuscate"}, "for classifiers"),
        ({"beta": 0}, "beta"),
    ],
)
def test_what_cannot_be_read_rightly_is_refused(how, message):
    with pytest.raises(InputError, match=message):
        forget(**how)


def test_a_packed_record_of_one_author_is_theirs_and_one_of_unknown_authors_gets_a_notice():
    data = [*TRAIN, record(["c", "c"], "c?", " ok<end> ok")]
    assert forget(data=data, epochs=1).before["forgotten"] > 2 * forget(epochs=1).before["forgotten"]
    notices = forget(data=[*TRAIN, record("a", "a?", " ok<end> ok")], epochs=1).notices
    assert "In 1 record of 23, text goes on after an end-of-text token" in notices[0]


def fitted(data):
    return neural.SISA(LORA, slices=3).fit(data, ids="author")


def test_sisa_has_one_shard_and_equals_a_fresh_fit_after_any_changes():
    ensemble = fitted(TRAIN)
    for author in "cfk":
        assert ensemble.forget(author).slices_retrained == 3 - ensemble._home(author)[1]
    ensemble.add(UNSEEN[:2], ids="author")
    fresh = fitted([*UNSEEN[:2], *without(*"cfk")][::-1])
    assert (ensemble.fingerprint(), digest(ensemble.model())) == (fresh.fingerprint(), digest(fresh.model()))
    assert fresh.fingerprint() != fitted(TRAIN).fingerprint()
    ensemble.forget(ensemble.ids_)
    assert ensemble.fingerprint() == neural.SISA(LORA, slices=3).fit([]).fingerprint()
    with pytest.raises(InputError, match="has 2 models"):
        neural.SISA(LORA, 2, 1).fit(TRAIN, ids="author").model()


def test_sisa_reads_each_record_once_an_epoch():
    read = []
    neural.SISA(replace(LORA, augment=lambda inputs: read.append(len(inputs["input_ids"])) or inputs)).fit(
        TRAIN, ids="author"
    )
    assert sum(read) == LORA.epochs * len(TRAIN)


def by_peft(folder):
    model = peft.PeftModel.from_pretrained(with_lora().unload(), folder)
    return own_loss(model, TRAIN)


MINE = "from tests.neural.chats import LORA, WHOLE, TRAIN, UNSEEN\n"
NETWORK = ["mine.py:LORA", "--data", "mine.py:TRAIN", "--id", "author"]


def test_a_request_to_a_folder_reaches_an_adapter_and_an_ensemble_that_peft_loads(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(MINE), Path("all").mkdir()
    run("init", "all")
    assert run_json("neural", "train", *NETWORK, "-o", "all/plain")["metric"] == "perplexity"
    assert run_json("neural", "sisa", "fit", *NETWORK, "--ensemble", "all/sliced", "--slices", "3")["shards"] == 1
    shutil.copy("all/sliced/adapter_model.safetensors", "old")
    assert len(run_json("forget", "all", "c", "--request", "DSR-1", status=3)["pending"]) == 2
    run("finish", "all")
    run("receipt", "all", "--request", "DSR-1", "-o", "receipt.json")
    receipt = json.loads(Path("receipt.json").read_text())
    assert receipt["complete"]
    assert [one["guarantee"] for one in run_json("status", "all")["members"]] == ["exact"] * 2
    assert by_peft("all/plain") == own_loss(LORA.fit(without("c")), TRAIN)
    assert by_peft("all/sliced") == own_loss(fitted(without("c")).model(), TRAIN)
    checks = [["verify", "all", "--absent", "c"], ["neural", "sisa", "verify", *NETWORK, "--ensemble", "all/sliced"]]
    for check in checks:
        run(*check)
    shutil.copy("old", "all/sliced/adapter_model.safetensors")
    assert "changed since delible made them" in str(run_json(*checks[0], status=1))
    assert "is not its adapter" in str(run_json(*checks[1], status=1))
    Path("all/sliced/adapter_model.safetensors").unlink()
    for check in reversed(checks):
        run(*check)
    run("retire", "all", "sliced")
    assert not Path("all/sliced").exists()


def test_no_adapter_with_the_person_outlasts_a_kill_after_the_erasure(tmp_path, monkeypatch):
    (ensemble := fitted(TRAIN)).save(tmp_path)
    ensemble.forget("c")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patch.setattr(neural.sisa.files, "_sweep", lambda *_: 1 / 0)
        ensemble.save(tmp_path)
    assert not list(tmp_path.glob("adapter*"))
    assert neural.SISA.load(tmp_path, LORA).fingerprint() == ensemble.fingerprint()
    assert by_peft(tmp_path) == own_loss(ensemble.model(), TRAIN)


def test_the_readmes_example_runs_on_a_tiny_model(tmp_path, monkeypatch):
    root = Path(__file__).parents[2]
    monkeypatch.chdir(tmp_path), monkeypatch.setenv("CHAT_MODEL", "base")
    transformers.GPT2LMHeadModel(config(n_layer=4, n_embd=8, vocab_size=len(TOKENIZER) + 1)).save_pretrained("base")
    transformers.GPT2Tokenizer(TOKENIZER.get_vocab() | {"<|endoftext|>": len(TOKENIZER)}, []).save_pretrained("base")
    shutil.copytree(root / "examples", "examples")
    train, unlearn, audit = map(
        shlex.split, re.findall(r"^delible (.*chat\.py.*)", (root / "README.md").read_text(), re.M)
    )
    run(*train)
    assert run_json(*unlearn)["guarantee"] == "exact"
    result = run_json(*audit, status=1)  # so small a model learns no number
    assert (result["verdict"], result["people"][0]["secrets"][0]["length"]) == ("inconclusive", 8)
