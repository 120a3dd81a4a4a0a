"""The user's own loss, metric and collate, with classes, several labels or a regression."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score, r2_score, roc_auc_score
from torch import nn
from torch.utils.data import Subset, TensorDataset

from delible import InputError, neural
from tests.neural.support import APPROXIMATE, digest, points

pytestmark = pytest.mark.filterwarnings("ignore::delible.neural.HardlyMovedWarning")
INPUTS, CLASSES = points(96).tensors


def recipe_for(outputs, loss, *last, **more):
    build = lambda: nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Linear(16, outputs), *last)  # noqa: E731
    return neural.Recipe(build, 15, batch_size=32, lr=0.03, loss=loss, **more)


CASES = {
    "R²": (recipe_for(1, nn.MSELoss(), nn.Flatten(0)), INPUTS[:, 0] * 2),
    "F1": (recipe_for(3, nn.BCEWithLogitsLoss()), (INPUTS[:, :3] > 0.5).float()),
    "accuracy": (recipe_for(1, nn.BCELoss(), nn.Sigmoid()), (CLASSES[:, None] == 0).float()),
}


@pytest.mark.parametrize("metric", CASES)
def test_every_method_trains_on_the_loss_and_keeps_to_the_budget(metric):
    recipe, labels = CASES[metric]
    model = recipe.fit(data := TensorDataset(INPUTS, labels))
    for method in [*APPROXIMATE, "rewind", "retrain"]:
        options = {
            "obfuscate": {"delta": 0.1},
            "ssd": {"alpha": 50},
            "shrink": {"lr": 0.03},
            "rewind": {"factor": 0.5},
        }.get(method, {})
        arguments = {"method": method, "recipe": recipe, "holdout": data, "max_accuracy_drop": 0.15} | options
        if (method, metric) == ("obfuscate", "R²"):
            with pytest.raises(InputError, match="a regression has none"):
                neural.unlearn(model, data, [3, 4], **arguments)
            continue
        result = neural.unlearn(model, data, [3, 4], **arguments)
        assert (result.metric, result.before["holdout"] > 0.85, result.after["holdout"] > 0.75) == (metric, True, True)


def test_the_default_metrics_are_the_usual_ones():
    for name, usual in {"R²": r2_score, "F1": lambda true, z: f1_score(true, z > 0, average="micro")}.items():
        recipe, labels = CASES[name]
        model = replace(recipe, epochs=2).fit(data := TensorDataset(INPUTS, labels))
        result = neural.unlearn(model, data, 0, loss=recipe.loss, epochs=1)
        assert result.before["retained"] == pytest.approx(
            usual(labels[1:].numpy(), neural.logits(model, data)[1:]), abs=1e-6
        )


def imbalanced(count, seed):
    generator = torch.Generator().manual_seed(seed)
    labels = (torch.rand(count, generator=generator) < 0.06).long()
    return TensorDataset(torch.randn(count, 6, generator=generator) + 0.6 * labels[:, None], labels)


def recall(outputs, labels):
    return outputs.argmax(1)[labels == 1].float().mean()


def test_a_rare_class_keeps_its_recall_with_the_loss_and_is_warned_of_without(caplog):
    recipe = neural.Recipe(
        lambda: nn.Linear(6, 2), lr=0.05, batch_size=128, loss=nn.CrossEntropyLoss(torch.tensor([1.0, 16]))
    )
    model, arguments = recipe.fit(data := imbalanced(800, 0)), {"holdout": imbalanced(800, 1), "lr": 0.05, "epochs": 4}
    kept = neural.unlearn(model, data, range(5), loss=recipe.loss, metric=recall, max_accuracy_drop=0.1, **arguments)
    assert (kept.metric, kept.after["holdout"] > 0.6) == ("recall", True)
    assert "collapsed" not in caplog.text
    neural.unlearn(model, data, range(5), max_accuracy_drop=0.01, **arguments)
    assert "collapsed: class 1 from" in caplog.text
    with pytest.raises(neural.TrainingError, match="max_accuracy_drop"):
        neural.unlearn(model, data, range(5), metric=recall, max_accuracy_drop=0.1, **arguments)


@pytest.mark.filterwarnings("ignore:Only one class")
def test_a_metric_may_have_no_value_on_the_forgotten_and_an_error_is_warned_of(caplog):
    recipe, labels = CASES["accuracy"]
    model = recipe.fit(data := TensorDataset(INPUTS, labels))
    result = neural.unlearn(model, data, 3, recipe=recipe, metric=lambda z, true: roc_auc_score(true, z), lr=0.03)
    assert (result.after["forgotten"], result.after["retained"] > 0.9, caplog.text) == (None, True, "")
    neural.unlearn(model, data, 3, recipe=recipe, metric=nn.functional.mse_loss)
    assert "higher as better" in caplog.text


def test_a_regression_without_a_loss_is_refused():
    with pytest.raises(InputError, match="give loss="):
        neural.unlearn(nn.Linear(6, 1), TensorDataset(INPUTS, INPUTS[:, 0]), 3)


def test_a_collate_gets_the_raw_samples_in_every_verb():
    def collate(rows):
        return torch.tensor([[float(word) for word in row["text"].split()] for row in rows]), [row["n"] for row in rows]

    texts = [{"text": " ".join(map(str, x.tolist())), "n": int(y)} for x, y in points(40)]
    plain = replace(recipe_for(3, None), epochs=2)
    own, model = replace(plain, collate=collate), plain.fit(points(40))
    assert digest(own.fit(texts)) == digest(model)
    for method in ("scrub", "ssd", "retrain"):
        expected = neural.unlearn(model, points(40), 3, method=method, recipe=plain)
        result = neural.unlearn(model, texts, 3, method=method, recipe=plain, collate=collate, holdout=texts)
        assert digest(result.model) == digest(expected.model)
    assert neural.SISA(own, 2, 2).fit(texts).predict_logits(texts).shape == (40, 3)


def test_sisa_is_exact_for_a_regression_and_knows_its_loss(tmp_path):
    recipe, labels = CASES["R²"]
    neural.SISA(recipe, 2, 2).fit(data := TensorDataset(INPUTS, labels)).save(tmp_path)
    (ensemble := neural.SISA.load(tmp_path, recipe, data)).forget(0)
    fresh = neural.SISA(recipe, 2, 2).fit(Subset(data, range(1, 96)), ids=np.arange(1, 96))
    assert ensemble.fingerprint() == fresh.fingerprint()
    assert r2_score(labels.numpy(), ensemble.predict_logits(INPUTS)) > 0.8
    with pytest.raises(InputError, match="another 'loss'"):
        neural.SISA.load(tmp_path, replace(recipe, loss=None))
