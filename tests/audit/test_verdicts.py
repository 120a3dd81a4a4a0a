"""The audit's verdicts, on simulated logits and on really trained networks."""

import json

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch.utils.data import Subset, TensorDataset

from benchmarks.simulated import no_leak
from delible import InputError, neural
from delible.audit import References, audit
from delible.audit.attacks import Attacker
from delible.audit.permutation import Comparison, across_models
from delible.audit.signals import signals
from delible.report import write_html
from delible.report.audit import audit_page
from tests.neural.support import digits, wide
from tests.report.browser import load, needs_browser


def alarms(count, *scenario, grouped=True):
    total = 0
    for seed in range(count):
        case = no_leak(seed, *scenario)
        rows = np.arange(len(case["labels"]))
        test = Comparison(np.isin(rows, case["forgotten"]), case["labels"], case["groups"] if grouped else rows, seed)
        total += test.test({"": [Attacker(case["labels"], None, 0).scores(case["candidate"])]})[""].p_value <= 0.05
    return total


@pytest.mark.parametrize("scenario", [(100, 100), (900, 10), (100, 100, 1, True), (200, 200, 20)])
def test_false_alarms_are_rare(scenario):
    assert alarms(60, *scenario) <= 7  # 99% of the time, at a true rate of 5%


def test_correlated_records_do_need_their_groups():
    assert alarms(30, 200, 200, 20, grouped=False) > 10


def leaky(case, boost=2.0):
    logits = case["candidate"].copy()
    logits[case["forgotten"], case["labels"][case["forgotten"]]] += boost
    return logits


def test_a_leak_in_a_few_records_is_found_and_they_are_named():
    case = no_leak(0, 2000, 2000)
    case["candidate"][np.arange(60), case["labels"][:60]] += 30
    result = audit(**case)
    assert result.verdict == "leak_found"
    assert all(one["row"] < 60 for one in result.at_risk)


def test_only_a_flagged_original_allows_no_leak_found():
    case = no_leak(1, 300, 300)
    assert audit(**case).verdict == audit(**case, original=case["candidate"]).verdict == "inconclusive"
    result, larger = (audit(**one, original=leaky(one)) for one in (case, no_leak(1, 3000, 3000)))
    assert result.verdict == larger.verdict == "no_leak_found"
    assert 0.01 < larger.largest_missed_leak < result.largest_missed_leak < 0.15


def test_sets_that_differ_by_nature_are_compared_across_19_models():
    case, random = no_leak(0, 300, 300), np.random.default_rng(5)
    harder, original = leaky(case, -1), leaky(case, 1)
    own, *retrained = (harder + 0.3 * random.normal(size=harder.shape) for _ in range(20))

    def verdict(candidate, **options):
        return audit(**case | {"candidate": candidate}, original=original, **options).verdict

    assert verdict(own) == "leak_found"  # with nothing to show that the sets differ
    assert verdict(own, exchangeable=False) == verdict(own, retrained=retrained[:18]) == "inconclusive"
    aucs = [
        {"margin": roc_auc_score(np.arange(600) < 300, one[np.arange(600), case["labels"]])}
        for one in [own, *retrained]
    ]
    # Any of the 20 could be the candidate, so exactly 5% of them are false alarms.
    p_values = [across_models([one], aucs[:at] + aucs[at + 1 :], 0).p_value for at, one in enumerate(aucs)]
    assert sum(p <= 0.05 for p in p_values) == 1
    assert verdict(retrained[0], retrained=[own, *retrained[1:]]) == "no_leak_found"
    assert verdict(original, retrained=retrained) == verdict(case["candidate"], retrained=retrained) == "leak_found"


def test_references_see_what_thresholds_cannot():
    random, labels = np.random.default_rng(0), np.zeros(200, int)
    usual, inside = 10 * random.normal(size=200), (np.arange(4)[:, None] + random.integers(2, size=200)) % 2 == 0
    margins = usual + np.vstack([inside, np.arange(200) < 100]) + 0.3 * random.normal(size=(5, 200))
    logits = np.stack([margins, 0 * margins], axis=2)
    case = (logits[4], labels, range(100), range(100, 200))
    assert not audit(*case).candidate["flagged"]
    assert audit(*case, references=References(logits[:4], inside)).attacks["LiRA"]["auc"]["value"] > 0.9


@pytest.mark.parametrize(("own", "theirs"), [(1 / 40, 1), (3, 1), (1, 1 / 40)])
def test_the_scale_of_the_logits_neither_blinds_lira_nor_withholds_a_clearance(own, theirs):
    case, random = no_leak(1, 300, 300), np.random.default_rng(0)
    inside = (np.arange(4)[:, None] + random.integers(2, size=600)) % 2 == 0
    models = case["candidate"] + 0.05 * random.normal(size=(5, 600, 5))
    gain = 0.15 * np.eye(5)[case["labels"]]
    references = References(theirs * (models[:4] + gain * inside[:, :, None]), inside)
    controls = {"original": leaky(case), "references": references}
    clean = case | {"candidate": models[4]}
    assert audit(**clean | {"candidate": own * models[4]}, **controls).verdict == "no_leak_found"
    found = audit(**clean | {"candidate": own * leaky(clean, 0.15)}, **controls)
    assert (found.verdict, found.attacks["LiRA"]["auc"]["value"] > 0.9) == ("leak_found", True)


def test_a_clearance_must_be_narrower_than_the_originals_leak():
    case = no_leak(1, 300, 300)
    original = case["candidate"].copy()
    original[np.arange(20), case["labels"][:20]] += 30
    result = audit(**case, original=original)
    assert (result.verdict, result.controls["original"]["flagged"]) == ("inconclusive", True)
    assert "whole leak is 0.0" in result.reason


def test_records_at_risk_do_not_depend_on_their_order_when_scores_tie():
    case = no_leak(0, 300, 300)
    logits, rows = case["candidate"], np.arange(300)
    logits[rows, case["labels"][:300]] = np.maximum(logits[rows, case["labels"][:300]], logits[:300].max(1) + 0.01)
    first, second = (audit(**case | {"forgotten": order}) for order in (rows, rows[::-1]))
    assert first.candidate["attack"] == "correctness"
    assert first.at_risk == second.at_risk
    margins = signals(logits, case["labels"]).margin[:300]
    assert [one["row"] for one in first.at_risk] == np.argsort(-margins)[:20].tolist()
    assert audit(**case | {"candidate": 0 * logits, "labels": 0 * case["labels"]}).at_risk == []


def test_a_probe_joins_the_test_and_leaves_the_accuracy_alone():
    case = no_leak(1, 300, 300)
    case["original"] = leaky(case)
    plain = audit(**case)
    probed = audit(**case, probes={"head": {"candidate": leaky(case, 1), "original": leaky(case)}})
    assert (plain.verdict, probed.verdict) == ("no_leak_found", "leak_found")
    assert probed.candidate["attack"].startswith("head: ")
    assert probed.accuracy == plain.accuracy


def test_several_models_a_side_get_the_forgetting_score():
    case, random = no_leak(0, 100, 100), np.random.default_rng(0)
    models = case["candidate"] + random.normal(size=(24, 200, 5))
    good, bad = (
        audit(
            **case | {"candidate": [leaky(case | {"candidate": one}, boost) for one in models[:8]]},
            retrained=models[8:],
        )
        for boost in (0, 9)
    )
    assert good.forgetting_score["score"] == pytest.approx(good.forgetting_score["retrained_score"], abs=0.06)
    assert bad.forgetting_score["score"] < 0.01


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("change", [np.zeros_like, lambda z: 1e4 * np.sign(z), lambda z: z.astype(np.float16)])
def test_extreme_and_constant_logits_give_finite_results_and_a_page(tmp_path, change):
    case = no_leak(0, 30, 30)
    logits = change(case["candidate"])
    references = References([logits] * 2, np.arange(2)[:, None] == np.arange(60) % 2)
    result = audit(**case | {"candidate": logits}, original=logits, references=references)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["verdict"] != "no_leak_found"
    write_html(result, tmp_path / "audit.html")
    assert "LiRA" in (tmp_path / "audit.html").read_text()


def test_a_result_without_the_view_by_person_still_gives_a_page():
    saved = audit(**no_leak(0, 30, 30)).to_dict()
    earlier = {key: saved[key] for key in saved.keys() - {"people", "standing_limit", "request", "digests"}}
    assert "Person by person" not in audit_page(earlier)


@needs_browser
def test_the_page_loads_offline(tmp_path):
    write_html(audit(**(case := no_leak(0, 99, 99)) | {"candidate": leaky(case)}), tmp_path / "audit.html")
    dom, console, asked = load(tmp_path / "audit.html")
    assert "still look like training records" in dom
    assert (console, asked) == ([], [])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"candidate": np.full((60, 5), np.nan)}, "NaN"),
        ({"candidate": np.full((60, 5), 0.2)}, "probabilities"),
        ({"candidate": np.ones(60)}, "shape"),
        ({"original": np.ones((59, 5))}, "same records"),
        ({"labels": np.full(60, 5)}, "from 0 to 4"),
        ({"forgotten": []}, "forgotten set is empty"),
        ({"forgotten": [1, 1]}, "more than once"),
        ({"forgotten": [-1]}, "row numbers"),
        ({"forgotten": [1, 45]}, "overlap, in row 45"),
        ({"retained": [2]}, "overlap"),
        ({"probabilities": True}, "must be probabilities"),
        ({"probabilities": True, "candidate": np.full(60, 0.5)}, "1 − p"),
        ({"probes": {"head": np.ones((60, 5))}}, "for each probe's name"),
        ({"probes": {"head": {"candidate": np.ones((60, 5))}}, "original": np.ones((60, 5))}, "for each probe's name"),
        ({"groups": np.arange(60) % 7}, "wholly one or the other"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(InputError, match=message):
        audit(**no_leak(0, 30, 30) | change)


@pytest.fixture(scope="module")
def trained():
    """Noisy digits, which a network must memorise: 300 to forget, 900 to retain and 597 unseen."""
    inputs, labels = (torch.cat(pair) for pair in zip(*(part.tensors for part in digits()), strict=True))
    data = TensorDataset(inputs + 0.3 * torch.randn(inputs.shape, generator=torch.Generator().manual_seed(0)), labels)
    recipe = neural.Recipe(wide, 30)

    def logits(rows, seed):
        return neural.logits(recipe.fit(Subset(data, rows), seed), data)

    original = recipe.fit(Subset(data, range(1200)))
    case = {"labels": labels, "forgotten": range(300), "unseen": range(1200, 1797), "retained": range(300, 1200)}
    return (
        data,
        original,
        logits,
        case | {"original": neural.logits(original, data), "retrained": [logits(range(300, 1200), 1)]},
    )


@pytest.mark.xdist_group("networks")
class TestOnTrainedNetworks:
    @pytest.mark.parametrize("divisor", [1, 40])
    def test_an_untouched_model_leaks_at_any_temperature(self, trained, divisor):
        assert audit(trained[3]["original"] / divisor, **trained[3]).verdict == "leak_found"

    def test_a_model_pushed_to_get_the_records_wrong_leaks(self, trained):
        data, original, _, case = trained
        pushed = neural.unlearn(
            original, Subset(data, range(1200)), range(300), method="neggrad", beta=0.5, forget_epochs=10
        )
        result = audit(neural.logits(pushed.model, data), **case)
        assert result.verdict == "leak_found"
        assert "look worse" in result.reason

    def test_an_independent_retrain_passes(self, trained):
        assert audit(trained[2](range(300, 1200), 2), **trained[3]).verdict == "no_leak_found"

    def test_random_weights_are_damage(self, trained):
        torch.manual_seed(0)
        assert audit(neural.logits(wide(), trained[0]), **trained[3]).verdict == "model_damaged"

    def test_ten_ordinary_records_are_inconclusive(self, trained):
        train, test = digits()
        models = [neural.Recipe(wide, 10).fit(Subset(train, range(first, 1200))) for first in (10, 0)]
        candidate, original = (neural.logits(model, train + test) for model in models)
        result = audit(candidate, trained[3]["labels"], range(10), range(1200, 1797), original=original)
        assert result.verdict == "inconclusive"
        assert "rehearse" in result.reason
        assert "exact route" in result.reason

    def test_a_retrain_without_a_whole_class_is_no_leak(self, trained):
        _, _, logits, case = trained
        threes = np.flatnonzero(case["labels"][:1200] == 3)
        rest = np.setdiff1d(np.arange(1200), threes).tolist()
        case = case | {"forgotten": threes, "retained": rest, "retrained": [logits(rest, 1)]}
        result = audit(own := logits(rest, 2), **case)
        assert (result.verdict, result.candidate["flagged"]) == ("inconclusive", False)
        assert "whole leak is" in result.reason  # 60 unseen threes are too few to bound it
        assert audit(own, **case | {"retrained": ()}).verdict != "leak_found"
