"""`tune`, its search and its plans."""

import functools
import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import TensorDataset

from delible import InputError, neural
from delible.neural import methods
from delible.neural.plans import UnlearningPlan
from delible.neural.tuning.rehearsal import Rehearsal
from delible.neural.tuning.search import SEARCHABLE, Space, draw, search, space_of
from delible.neural.tuning.tune import tune
from tests.neural.support import SMALL, digest, points

RECIPE = neural.Recipe(
    lambda: nn.Sequential(nn.Linear(100, 32), nn.ReLU(), nn.Linear(32, 3)), 30, batch_size=200, lr=0.01
)


def noisy(count, seed):
    """Most of each input is noise, which a network memorises."""
    generator, labels = torch.Generator().manual_seed(seed), torch.arange(count) % 3
    dataset = TensorDataset(1.3 * torch.eye(3, 100)[labels] + torch.randn(count, 100, generator=generator), labels)
    dataset.ids = [f"person-{seed}-{at // 2}" for at in range(count)]
    return dataset


TRAIN, HOLDOUT = noisy(400, 0), noisy(300, 1)


@functools.cache
def original():
    return RECIPE.fit(TRAIN)


def test_the_plan_is_confirmed_on_other_people_and_unlearn_follows_it(tmp_path, monkeypatch):
    before, requests, trial = digest(original()), [], Rehearsal.trial
    monkeypatch.setattr(Rehearsal, "trial", lambda self, *how: requests.append(self.case.forget) or trial(self, *how))
    plan = tune(original(), TRAIN, recipe=RECIPE, holdout=HOLDOUT, methods=["shrink"], trials=3, max_accuracy_drop=0.05)
    last = plan.trials[-1]
    assert (plan.method, plan.options, last["rehearsal"]) == ("shrink", last["options"], "confirmation")
    assert (last["verdict"], last["drop"] <= 0.05) == ("no_leak_found", True)
    assert set(requests[0]).isdisjoint(requests[-1])
    assert digest(original()) == before
    plan.save(tmp_path / "plan.json")
    assert "person-" not in (tmp_path / "plan.json").read_text()
    hows = [{"plan": plan}, {"plan": tmp_path / "plan.json"}, {"method": "shrink", **plan.options}]
    assert (
        len({digest(neural.unlearn(original(), TRAIN, "person-0-5", recipe=RECIPE, **how).model) for how in hows}) == 1
    )


def test_a_result_that_is_not_confirmed_plans_a_retrain(monkeypatch):
    requests = []

    def cleared_only_where_it_was_found(self, method, options):
        requests.append(self.case.forget)
        cleared = requests[0] == requests[-1]
        return {
            "method": method,
            "options": options,
            "verdict": "x",
            "cleared": cleared,
            "leak": 0,
            "drop": 0,
            "time": 0,
        }

    monkeypatch.setattr(Rehearsal, "trial", cleared_only_where_it_was_found)
    plan = tune(original(), TRAIN, recipe=RECIPE, holdout=HOLDOUT, methods=["shrink"], trials=1)
    assert (plan.method, plan.options, len(plan.trials)) == ("retrain", {}, 8)
    assert plan.reason.startswith("Nothing beats retraining")


def test_an_audit_without_power_plans_a_retrain():
    plan = tune(SMALL.fit(points()), points(), recipe=SMALL, holdout=points(seed=1))
    assert (plan.method, plan.trials) == ("retrain", [])
    assert "no leak in the original" in plan.reason


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"methods": ["obfuscate"]}, "can be tuned are"),
        ({"recipe": None}, "give the Recipe"),
        ({"holdout": TRAIN}, "no part in training"),
        ({"ids": np.arange(400) % 20}, "at least 34 people"),
        ({"references": 3}, "pairs"),
        ({"trials": 0}, "trials"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(InputError, match=message):
        tune(original(), TRAIN, **{"recipe": RECIPE, "holdout": HOLDOUT} | change)


@pytest.mark.parametrize("name", SEARCHABLE)
def test_each_space_draws_options_that_its_method_takes(name):
    options = draw(space_of(name, (1e-3, 1e-2), 2), np.random.default_rng(0), None)
    assert methods.all_options(methods.find(name), options).items() >= options.items()
    if name not in methods.PUSHING:  # whose epochs are over the forgotten records alone
        assert options.get("epochs", 0) + options.get("forget_epochs", 0) <= 2.01


def test_the_search_closes_in_on_the_best():
    def run(names, drawn):
        return [{"method": name, "options": options} for name, options in zip(names, drawn, strict=True)]

    def cost(trial):
        return abs(np.log(trial["options"]["x"] / 0.3))

    trials = search({"any": Space({"x": (1e-3, 1e3)})}, run, cost, [20, 20])
    assert np.mean(list(map(cost, trials[20:]))) < 0.7 * np.mean(list(map(cost, trials[:20])))


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format": 2}, "newer delible"), ({"delible": "audit"}, "not a delible plan"), ({"options": 3}, "damaged")],
)
def test_a_file_that_is_no_plan_of_this_format_is_refused(tmp_path, change, message):
    (tmp_path / "plan.json").write_text(json.dumps(UnlearningPlan("shrink", {}, "", {}, []).to_dict() | change))
    with pytest.raises(InputError, match=message):
        neural.unlearn(original(), TRAIN, "person-0-5", recipe=RECIPE, plan=tmp_path / "plan.json")


def test_a_plan_for_another_recipe_gets_a_notice(caplog):
    plan = tune(model := SMALL.fit(points()), points(), recipe=SMALL, holdout=points(seed=1))
    neural.unlearn(model, points(), 5, recipe=replace(SMALL, lr=0.01, loss=functional.cross_entropy), plan=plan)
    assert "tuned with another lr, loss" in caplog.text
