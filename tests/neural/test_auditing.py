"""Auditing networks: their own loss, collate and ids, and what their weights keep."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import TensorDataset

from delible import InputError, neural
from delible.neural.auditing import probes
from delible.neural.auditing.cases import Data
from delible.neural.auditing.classes import ClassCase
from delible.neural.data.examples import Examples
from tests.neural.support import SMALL, digest, points


def by_author(dataset, prefix, each=3):
    return [{"x": x, "label": label, "author": f"{prefix}{at // each}"} for at, (x, label) in enumerate(dataset)]


def test_people_are_named_by_their_key_and_the_recipes_collate_and_loss_reach_references_and_probes():
    def collate(samples):
        labels = functional.one_hot(torch.stack([one["label"] for one in samples]), 3).float()
        return torch.stack([one["x"] for one in samples]), labels

    recipe = replace(SMALL, epochs=2, collate=collate, loss=functional.cross_entropy)
    train, unseen = by_author(points(96), "a"), by_author(points(60, seed=1), "b")
    before = digest(model := recipe.fit(train))
    case = ClassCase(recipe, Data.of(model, recipe, train, unseen, "author"), ["a7", "a20"], probe=True)
    result = case.audit({"candidate": [case.score(model)]}, references=case.references(2, method="finetune"))
    assert {(one["id"], one["rows"]) for one in result.people} == {("a7", 3), ("a20", 3)}
    assert result.settings["people"] == {"forgotten": 2, "unseen": 20}
    assert {"LiRA", "relearned: loss", "new head: loss"} <= result.attacks.keys()
    assert digest(model) == before


def test_unseen_records_that_are_training_records_are_refused_and_shared_people_are_noticed(caplog):
    train, model = by_author(points(96), "a"), SMALL.build()
    with pytest.raises(InputError, match="no part in training"):
        Data.of(model, SMALL, train, train[30:60], "author")
    Data.of(model, SMALL, train, by_author(points(30, seed=1), "a"), "author")
    assert "10 people of the unseen records also have records in training" in caplog.text


def test_a_regression_is_refused():
    recipe = neural.Recipe(lambda: nn.Linear(6, 1), loss=functional.mse_loss)
    train, unseen = (TensorDataset(x := points(seed=seed).tensors[0], x[:, :1]) for seed in (0, 1))
    case = ClassCase(recipe, Data.of(model := recipe.build(), recipe, train, unseen), [1])
    with pytest.raises(InputError, match="task is regression"):
        case.score(model)


def test_a_class_that_is_only_masked_in_the_head_is_found_by_the_probes_alone():
    generator = torch.Generator().manual_seed(0)
    labels = torch.arange(900) % 3
    inputs = 1.5 * torch.eye(3, 100)[labels] + torch.randn(900, 100, generator=generator)
    train, unseen = TensorDataset(inputs[:450], labels[:450]), TensorDataset(inputs[450:], labels[450:])
    recipe = neural.Recipe(
        lambda: nn.Sequential(nn.Linear(100, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 3)),
        15,
        lr=0.01,
    )
    original = recipe.fit(train)
    case = ClassCase(recipe, Data.of(original, recipe, train, unseen), range(0, 450, 3), probe=True)
    masked = recipe.build()
    masked.load_state_dict(original.state_dict())
    masked[-1].weight.data.zero_(), masked[-1].bias.data.zero_()
    hidden, retrained = case.score(masked), case.score(case.unlearn(original, "retrain", {}).model)
    assert not case.audit({"candidate": [hidden._replace(probes={})]}).candidate["flagged"]
    assert case.audit({"candidate": [hidden]}).verdict == "leak_found"
    assert not case.audit({"candidate": [retrained]}).candidate["flagged"]


def test_a_new_head_never_learns_from_the_person_whom_it_scores():
    people = np.arange(240) // 4
    labels = np.random.default_rng(0).integers(2, size=60)[people]
    logits = probes.new_head(np.eye(60)[people], labels, people, 3, 0)
    assert (logits.argmax(1) == labels).mean() < 0.7
    assert (logits[:, 2] < -20).all()


def test_a_convolutional_heads_features_are_its_channels():
    model = nn.Sequential(nn.Conv2d(1, 5, 3), nn.Conv2d(5, 2, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    images = torch.randn(7, 1, 6, 6)
    features = probes.last_features(model, Examples.of(TensorDataset(images, torch.zeros(7).long())))
    assert features == pytest.approx(model[0](images).mean((2, 3)).detach().numpy(), abs=1e-6)
