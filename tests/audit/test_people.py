"""What the audit says about each person, and about people of unequal sizes."""

import json

import numpy as np
import pytest
from scipy.stats import norm

from benchmarks.audit import judged
from benchmarks.simulated import memorised, no_leak
from delible.audit import References, audit
from delible.audit.people import People
from tests.audit.test_verdicts import leaky


@pytest.mark.parametrize("change", [{}, {"retrained": ()}])
def test_one_person_left_in_among_forty_is_not_cleared_and_comes_first(change):
    case = memorised(1, 40, 40, left=1) | change
    result = audit(**case | {"groups": [f"u{99 - one}" for one in case["groups"]]})
    assert (result.verdict, result.candidate["flagged"]) == ("inconclusive", False)
    assert "1 forgotten person may have been left in" in result.reason
    assert "u99" not in result.reason
    first, second, *rest = result.to_dict()["people"]
    assert (first["id"], first["rows"], len(rest)) == ("u99", 20, 38)
    assert min(first["before"], first["after"]) > result.standing_limit > second["after"]


def test_dividing_the_logits_hides_nobody():
    case = memorised(1, 40, 40, left=1)
    plain, divided = (audit(**case | {"candidate": case["candidate"] / by}).people[0] for by in (1, 40))
    assert divided == pytest.approx(plain)


def test_one_of_several_candidates_is_enough_to_withhold_a_clearance():
    case, clean = memorised(1, 40, 40, left=1), memorised(1, 40, 40)
    assert judged(clean, 0)[0] == "no_leak_found"
    assert judged(case | {"candidate": [clean["candidate"], case["candidate"]]}, 0)[0] == "inconclusive"


def test_references_calibrate_by_the_models_that_left_a_record_out():
    case = memorised(2, 20, 20, left=1, wrong=0.05)
    inside = np.array([case["groups"] < 20, case["groups"] >= 20])
    references = References([case["original"], case.pop("retrained")[0]], inside)
    assert audit(**case, references=references).people[0]["after"] > audit(**case).people[0]["after"] + 1


def test_true_retrains_are_mostly_cleared():
    assert sum(judged(memorised(seed, 10, 40), seed)[0] == "no_leak_found" for seed in range(30)) >= 25


@pytest.mark.parametrize(("each", "shared"), [(1, 0), (20, 0), (20, 1)])
def test_with_no_leak_few_audits_have_anybody_past_the_limit(each, shared):
    random, owners, passed = np.random.default_rng(0), np.arange(80 * each) // each, 0
    people = People(owners < 40, 0 * owners, owners)
    for _ in range(100):
        margins = 2 + 2 * random.normal(size=len(owners)) + shared * random.normal(size=80)[owners]
        passed += people.standings(None, [margins], None, True)[1].max() > people.limit(0.02)
    assert passed <= 6


def test_for_normal_scores_a_standing_is_a_z_score():
    owners = np.arange(20_020) // 20
    margins = 0.01 * norm.ppf(np.random.default_rng(0).random(len(owners)))
    margins[:20] += 0.01 * 3 / 20**0.5 - margins[:20].mean()
    after = People(owners < 1, 0 * owners, owners).standings(None, [margins], None, True)[1]
    assert after == pytest.approx([3], abs=0.15)


def test_a_person_who_cannot_be_compared_is_listed_last_and_mentioned():
    case = no_leak(1, 600, 600, 5)
    case["labels"] = np.where(case["groups"] == 0, 4, case["labels"] % 4)
    result = audit(**case, original=leaky(case, 4), max_accuracy_drop=1)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["people"][-1] == {
        "id": "0",
        "rows": 5,
        "before": None,
        "after": None,
    }
    assert result.reason.endswith("same class: 5 forgotten records.")


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("records", [5, 600])
def test_one_person_against_loose_records_is_inconclusive(seed, records):
    case = no_leak(seed, records, 600, (records, 1))
    result = audit(**case, original=leaky(case))
    assert (result.verdict, result.comparison) == ("inconclusive", None)
    assert "Supply unseen people" in result.reason
    assert result.attacks["loss"]["auc"]["high"] - result.attacks["loss"]["auc"]["low"] > 0.5


def test_a_crowd_against_loose_records_can_show_a_leak_and_cannot_be_cleared():
    case = no_leak(0, 800, 800, (20, 1))
    case["original"] = leaky(case)
    assert judged(case, 0)[0] == "inconclusive"
    assert judged(case | {"candidate": case["original"]}, 0)[0] == "leak_found"


def test_one_large_person_among_loose_records_is_not_cleared():
    case = no_leak(1, 600, 600)
    case["groups"][:200] = 0
    assert "One forgotten person has 200 records" in audit(**case, original=leaky(case)).reason


def test_smaller_forgotten_people_raise_no_more_false_alarms():
    cases = (no_leak(seed, 10, 400, (1, 4)) for seed in range(60))
    assert sum(judged(case, 0)[0] == "leak_found" for case in cases) <= 7


def test_one_person_can_be_cleared_beside_many_like_them():
    assert audit(**memorised(0, 1, 200, each=40, wrong=0.5)).verdict == "no_leak_found"
    assert audit(**memorised(0, 1, 200, left=1, each=40, wrong=0.5)).verdict == "leak_found"
