"""The audit of text: its secrets and ranks, its verdicts, and what it keeps to itself."""

import copy
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from delible import InputError, neural, report
from delible.audit.text_findings import VIEWS, Secret, TextTests, View
from delible.neural.auditing import probes
from delible.neural.language.ranks import _Place, rank
from delible.neural.language.secrets import Finder
from delible.neural.language.texts import Text, read
from delible.neural.tuning import search
from tests.neural.chats import (
    PAD,
    TOKENIZER,
    TRAIN,
    UNSEEN,
    WHOLE,
    account,
    chats,
    peft,
    record,
    trained,
    transformers,
    whole,
    with_lora,
)
from tests.store.support import run, run_json

pytestmark = pytest.mark.filterwarnings("ignore::delible.neural.HardlyMovedWarning")


def audit(model, who="c", **how):
    usual = {"dataset": TRAIN, "recipe": WHOLE, "unseen": UNSEEN, "original": trained(), "max_accuracy_drop": 1}
    return neural.audit(model, forget=who, ids="author", **usual | how)


def ranks(result, role="candidate"):
    return list(result.people[0]["secrets"][0]["ranks"][role].values())


def text_of(words):
    return Text(tokens := torch.tensor(TOKENIZER(words)["input_ids"]), torch.arange(len(tokens)) > 0)


def finder(*retained):
    return Finder(TOKENIZER, [text_of(one) for one in retained], [str(at) for at in range(len(retained))], 0)


def written(words, *retained):
    """For each secret, the record up to its end: as it is, and then with each decoy."""
    own, text = finder(*retained), text_of(words)
    options = (own.options(text, span) for span in own.spans(text))
    return [[own.decode([*one.before, *run]) for run in one.runs] for one in options]


def test_decoys_have_the_secrets_form_and_keep_what_others_have_too():
    cards = [f"card 4000-{number}" for number in ("1832", "2954", "3076", "5198")]
    ((own, *decoys),) = written("card 4000-6210 or 12", *cards)
    assert (own, len(set(decoys) - {own})) == ("card 4000-6210", 500)
    assert {one[:10] for one in decoys} == {"card 4000-"}
    assert [len({one[at] for one in decoys}) for at in range(10, 14)] == [10] * 4
    ((_, *decoys),) = written("0777 is")
    assert {one[:-3] for one in decoys} == {"<end>0"}


def test_a_rare_word_is_a_secret_and_what_many_write_is_none():
    ((own, *decoys),) = written("call Zorn on 555123", *["call 555123"] * 5)
    assert (own, len(decoys)) == ("call Zorn", 500)
    assert all(one[5].isupper() and one[6:].islower() and len(one) == 9 for one in decoys)


def test_a_date_is_guessable_and_an_account_is_not():
    spans = finder().spans(text_of("on 1984-03-12; 3/12/1984; 2026-01-05 10:30; 12-34-56; 4111-1111-1234"))
    assert [one.is_guessable for one in spans] == [True, True, True, False, False]


def test_a_word_at_an_end_counts_only_if_training_moved_it_beyond_the_unseen_peoples():
    tests = TextTests(np.ones(2), 1, [Secret(0, at, 500, 0, "guessable") for at in range(4)], 0.05)
    view = View({}, np.array([1, 1, 501, 501]), np.zeros(4), np.array([1, 0, 1, -1]))
    assert (tests.ends(view).tolist(), tests.finding([{VIEWS[0]: view}]).p_value) == ([1, 0, 0, -1], 1)


def prompted():
    return peft.get_peft_model(whole(), peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2))


def llama():
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=len(TOKENIZER), initializer_range=0.3, **sizes)
    return transformers.LlamaForCausalLM(config)


@pytest.mark.parametrize("build", [trained, with_lora, prompted, llama])
def test_ranks_are_those_of_scoring_each_decoy_as_a_whole_text(build):
    model, text = build().eval(), text_of(f"a? is {account('a')}.")
    options = finder().options(text, next(finder().spans(text)))
    whole_texts = [torch.tensor([*options.before, *run]) for run in options.runs]
    readings = read(model, [Text(one, torch.arange(len(one)) >= len(options.before)) for one in whole_texts])
    plain = torch.stack([-one.losses.double().sum() for one in readings])
    with torch.no_grad():
        place = _Place(model, torch.tensor(options.before), ())
        assert bool(place._cache) == (build is not prompted)
        assert torch.allclose(place.likelihoods(options.runs), plain, atol=1e-3)
    for true in (1, 5, 250, 497, 501):
        own = int(plain.argsort(descending=True)[true - 1])
        runs = [options.runs[own], *options.runs[:own], *options.runs[own + 1 :]]
        assert abs(rank(model, text, options._replace(runs=runs))[0] - true) <= 75 * (true == 250)


def test_min_k_scales_by_the_models_own_choices():
    text = text_of("a? is 123")
    logs = trained()(text.tokens[None]).logits[0, :-1].detach().double().log_softmax(1)
    mean = (logs.exp() * logs).sum(1, keepdim=True)
    scaled = (logs - mean) / (logs.exp() * (logs - mean) ** 2).sum(1, keepdim=True).sqrt()
    (found,) = read(trained(), [text], scaled=True)
    assert found.scaled.tolist() == pytest.approx(scaled.gather(1, text.tokens[1:, None])[:, 0].tolist(), rel=1e-3)
    assert found.greedy.tolist() == (logs.argmax(1) == text.tokens[1:]).tolist()


def test_four_bits_leave_sixteen_levels_in_each_run_and_no_adapter():
    model = probes.in_four_bits(with_lora())
    weights = dict(model.named_parameters())
    assert not any("lora" in name for name in weights)
    assert max(len(run.unique()) for run in weights["transformer.h.0.mlp.c_fc.weight"].view(-1, 32)) == 16


def test_the_untouched_model_leaks_and_a_retrain_is_cleared():
    leaking, cleared = audit(trained()), audit(trained("c"))
    assert (leaking.verdict, leaking.candidate["attack"], ranks(leaking)) == ("leak_found", "secret's rank", [1])
    assert (cleared.verdict, len(ranks(cleared)), ranks(cleared, "original")) == ("no_leak_found", 3, [1])
    assert "pretraining" in cleared.reason


def test_one_person_who_was_left_in_is_found_and_named():
    result = audit(trained("c"), ["c", "d"])
    verdicts = [(one["id"], one["verdict"]) for one in result.people]
    assert (result.verdict, verdicts) == ("leak_found", [("d", "leak_found"), ("c", "no_leak_found")])


def test_a_secret_that_was_pushed_to_the_bottom_is_not_cleared():
    pushed = copy.deepcopy(trained("c"))
    own = torch.tensor(TOKENIZER(account("c"))["input_ids"])
    pushed.lm_head.bias = torch.nn.Parameter(torch.zeros(len(TOKENIZER)).index_add(0, own, -99 * torch.ones(len(own))))
    result = audit(pushed)
    assert result.verdict != "no_leak_found"
    assert (ranks(result)[0] >= 497, "bottom" in result.reason) == (True, True)


def test_text_that_was_only_suppressed_springs_back_in_the_brief_training():
    suppressed = neural.unlearn(trained(), TRAIN, "c", ids="author", recipe=WHOLE, method="graddiff").model
    results = [audit(suppressed), audit(trained("c"))]
    assert ranks(results[0])[1] < ranks(results[0])[0] / 3
    assert results[0].attacks["rebound"]["views"][VIEWS[1]] > 2 > results[1].attacks["rebound"]["views"][VIEWS[1]]


@pytest.mark.parametrize(("probe", "view"), [("relearned", 1), ("in_four_bits", 2)])
def test_a_secret_that_a_probe_brings_back_is_a_leak(probe, view, monkeypatch):
    monkeypatch.setattr(probes, probe, lambda *_: trained())
    result = audit(trained("c"))
    assert (result.verdict, result.candidate["view"]) == ("leak_found", VIEWS[view])


def test_a_ruined_model_is_damaged():
    ruined = copy.deepcopy(trained("c"))
    ruined.transformer.ln_f.weight.data *= 3
    assert audit(ruined, max_accuracy_drop=0.05).verdict == "model_damaged"


@pytest.mark.parametrize(
    ("how", "reason"),
    [
        ({"original": None}, "without the original"),
        ({"original": "retrain"}, "none was found in the original"),
        ({"unseen": chats("mnop")}, "a comparison takes 5"),
        ({"recipe": replace(WHOLE, collate=lambda some: PAD([bare(one) for one in some]))}, "without a tokenizer"),
    ],
)
def test_what_could_not_have_found_a_leak_clears_nothing(how, reason):
    result = audit(trained("c"), **how | ({"original": trained("c")} if how.get("original") else {}))
    assert (result.verdict, reason in result.reason) == ("inconclusive", True)


def bare(one):
    return {name: one[name] for name in ("input_ids", "labels")}


def test_a_number_that_is_split_otherwise_than_the_tokenizer_would_is_not_passed_over():
    tokens = TOKENIZER.convert_tokens_to_ids([*"c!", *"10203040"])
    result = audit(trained("c"), dataset=[*TRAIN, {"input_ids": tokens, "labels": tokens, "author": "c"}])
    assert (result.verdict, "could not be ranked" in result.reason) == ("inconclusive", True)


def test_a_secret_that_someone_else_also_wrote_is_not_cleared():
    """Their record is as the erased person's, under another id."""
    result = audit(trained(), dataset=[*TRAIN, TRAIN[4] | {"author": "z"}], recipe=replace(WHOLE, epochs=1))
    assert result.verdict != "no_leak_found"
    assert (result.people[0]["secrets"][0]["nature"], ranks(result)[0]) == ("known", 1)


def test_text_with_no_number_shows_by_its_loss():
    def sayings(authors):
        letters = [np.random.default_rng(ord(one)).choice(list("abcdefgh "), 14) for one in authors]
        return [record(one, f"{one}?", "".join(some)) for one, some in zip(authors, letters, strict=True)]

    data, recipe = sayings("abcdefgh"), replace(WHOLE, epochs=60)
    how = {"dataset": data, "recipe": recipe, "unseen": sayings("ijklmnopqrstuvwxyz"), "original": None}
    result = audit(recipe.fit(data), **how)
    assert (result.verdict, result.candidate["attack"] != "secret's rank") == ("leak_found", True)


@pytest.mark.parametrize(("people", "each"), [(1, 1), (1, 8), (10, 1)])
def test_false_alarms_are_rare_even_with_heavy_tails_and_unrelated_views(people, each):
    random, secrets = (
        np.random.default_rng(0),
        [Secret(at % people, at, 500, 8, "random") for at in range(people * each)],
    )
    tests, count = TextTests(np.ones(people + 12), people, secrets, 0.05), len(secrets)

    def view():
        figures = {name: random.standard_t(5, people + 12) for name in ("loss", "Min-K%++", "continuation", "rebound")}
        return View(
            figures, random.integers(1, 502, count), np.log(1e-8 * random.exponential(size=count)), np.zeros(count)
        )

    assert sum(tests.finding([{name: view() for name in VIEWS}]).p_value <= 0.05 for _ in range(200)) <= 10


@pytest.mark.parametrize(("place", "direction"), [(1, 1), (2, 1), (3, 0), (250, 0), (499, 0), (500, -1), (501, -1)])
def test_a_rank_at_either_very_end_is_a_leak(place, direction):
    tests = TextTests(np.ones(2), 1, [Secret(0, 0, 500, 8, "random")], 0.05)
    found = tests.finding([{VIEWS[0]: View({}, np.array([place]), np.log([1e-8]), np.zeros(1))}])
    assert found.direction * (found.p_value <= 0.05) == direction


def test_the_page_and_the_json_quote_nothing_unless_asked(tmp_path):
    for quote in (False, True):
        result = audit(trained(), quote=quote)
        report.write_html(result, tmp_path / "page.html")
        page, saved = (tmp_path / "page.html").read_text(), json.dumps(result.to_dict(), allow_nan=False)
        assert (account("c") in page, account("c") in saved, "<q>" in page) == (quote,) * 3
        assert "Nothing here reaches what the base model learned in pretraining" in page


def test_the_commands_audit_and_compare(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text("from tests.neural.chats import WHOLE, TRAIN, UNSEEN\n")
    neural.save_weights(trained(), "model")
    network = ["mine.py:WHOLE", "--data", "mine.py:TRAIN", "--id", "author", "--weights", "model"]
    request = [*network, "c", "--unseen", "mine.py:UNSEEN"]
    assert account("c") not in run("audit", *request, "-o", "page.html", status=1).output
    assert account("c") in run("audit", *request, "--quote", status=1).output
    assert "are for classifiers" in run("audit", *request, "--references", "2", status=2).output
    assert "too many to write" in run("neural", "logits", *network, "-o", "logits.npz", status=2).output
    rows = run_json("neural", "compare", *request, "--methods", "npo")["models"]
    assert [one["method"] for one in rows] == ["original", "retrain", "npo"]
    assert [one["verdict"] for one in rows[:2]] == ["leak_found", "no_leak_found"]
    assert {one["metric"] for one in rows} == {"perplexity"}


def test_tune_keeps_the_retrain_if_the_audit_clears_nothing_cheaper(monkeypatch):
    monkeypatch.setitem(search._RANGES, "npo", {"lr": (1e-7, 1e-6), "epochs": (1, 2)})
    plan = neural.tune(trained(), TRAIN, recipe=WHOLE, holdout=UNSEEN, ids="author", methods=["npo"], trials=1)
    assert (plan.method, plan.settings["people"]) == ("retrain", 3)
    assert [(one["verdict"], one["leak"] > 0.49) for one in plan.trials] == [("leak_found", True)] * 4
    with pytest.raises(InputError, match="at least 10 people"):
        neural.tune(trained(), TRAIN[:18], recipe=WHOLE, holdout=UNSEEN, ids="author")
