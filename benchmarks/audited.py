"""The audit on real models: trees and exact models by their probabilities, and each method with and without probes."""

import argparse
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.ensemble import RandomForestClassifier
from torch import nn
from torch.utils.data import TensorDataset

import delible
from benchmarks import common, labelled
from benchmarks.common import print_table
from delible import neural
from delible.audit import AuditResult, audit
from delible.neural.auditing.cases import Data
from delible.neural.auditing.classes import ClassCase
from delible.neural.job import Job

FORGOTTEN, UNSEEN = 1000, 2000
ERASED_CLASS = 3


def _cell(result: AuditResult) -> str:
    return f"`{result.verdict}`"


def _estimators() -> dict[str, Callable[[], Any]]:
    import lightgbm

    def boosted() -> Any:
        return lightgbm.LGBMClassifier(n_estimators=50, n_jobs=1, verbose=-1)

    return {
        "scikit-learn's forest, fitted again": lambda: RandomForestClassifier(random_state=0),
        "LightGBM, fitted again": boosted,
        "delible's forest, after `forget`": lambda: delible.RandomForestClassifier(random_state=0),
        "`Sharded` LightGBM, after `forget`": lambda: delible.Sharded(boosted(), n_shards=2),
        "delible's logistic regression, after `forget`": lambda: delible.LogisticRegression(scale=True),
    }


def probabilities(folder: Path) -> None:
    table, rows = labelled.load(folder, "covtype", one_hot=True), []
    order = np.random.default_rng(0).permutation(len(table.target))[:8000]
    x, y = np.asarray(table.rows)[order], np.unique(np.asarray(table.target)[order], return_inverse=True)[1]
    audited = np.r_[:FORGOTTEN, -UNSEEN:0]
    sets = y[audited], range(FORGOTTEN), range(FORGOTTEN, len(audited))
    for name, make in _estimators().items():
        model = make().fit(x[:-UNSEEN], y[:-UNSEEN])
        original = model.predict_proba(x[audited])
        if hasattr(model, "forget"):
            model.forget(range(FORGOTTEN))
        else:
            model.fit(x[FORGOTTEN:-UNSEEN], y[FORGOTTEN:-UNSEEN])
        result = audit(model.predict_proba(x[audited]), *sets, original=original, probabilities=True)
        tests = result.controls["original"], result.candidate
        rows.append([name, *(f"{one['auc']:.3f}, p = {one['p_value']:.2g}" for one in tests), _cell(result)])
    print_table("Covtype, by probabilities", ["Model", "AUC before", "AUC after", "Verdict"], rows)


def dense() -> nn.Module:
    return nn.Sequential(nn.Linear(196, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10))


def new_head(job: Job) -> None:
    """It erases a class from the outputs, and nothing from the features."""
    job.model.requires_grad_(False)[-1].requires_grad_(True).reset_parameters()
    job.train(10, 1e-2)
    job.model.requires_grad_(True)


def _noisy_mnist(folder: Path) -> tuple[TensorDataset, TensorDataset]:
    """Halved in size, and with enough noise that a network must memorise."""
    with np.load(folder / "mnist.npz") as saved:
        images, labels = saved["X"][:8000].reshape(-1, 14, 2, 14, 2).mean((2, 4)) / 255, saved["label"][:8000]
    images = images.reshape(-1, 196) + 0.4 * np.random.default_rng(0).normal(size=(8000, 196))
    whole = TensorDataset(torch.tensor(images).float(), torch.tensor(labels).long())
    return TensorDataset(*whole[:3000]), TensorDataset(*whole[3000:])


def _fates(recipe: neural.Recipe, data: Data, original: nn.Module, forget: Any, methods: dict[str, Any]) -> list[list]:
    case, rows = ClassCase(recipe, data, forget, probe=True), []
    retrain = recipe.fit(data.training.take(np.setdiff1d(data.training.positions, forget)).subset(), seed=1)
    controls = {"original": [case.score(original)], "retrained": [case.score(retrain)]}
    for method in methods.values():
        probed = controls | {"candidate": [case.score(case.unlearn(original, method, {}).model)]}
        plain = {role: [one._replace(probes={}) for one in some] for role, some in probed.items()}
        found = case.audit(probed)
        rows.append(
            [_cell(case.audit(plain)), _cell(found) + f" ({found.candidate['attack']})" * found.candidate["flagged"]]
        )
    return rows


def probes(folder: Path) -> None:
    warnings.simplefilter("ignore", neural.HardlyMovedWarning)
    recipe, (train, unseen) = neural.Recipe(dense, 30), _noisy_mnist(folder)
    original = recipe.fit(train)
    methods = {f"`{name}`": name for name in neural.methods.NAMES} | {"a new head on the old features": new_head}
    requests = np.flatnonzero(train.tensors[1] == ERASED_CLASS), np.arange(300)
    data = Data.of(original, recipe, train, unseen)
    fates = [_fates(recipe, data, original, forget, methods) for forget in requests]
    rows = [[name, *one, *other] for name, one, other in zip(methods, *fates, strict=True)]
    print_table("Noisy MNIST", ["Method", "A class", "with probes", "300 random images", "with probes"], rows)


def main() -> int:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--data", type=Path, default=Path("data"), help="the folder of data sets")
    parts = {"probabilities": probabilities, "probes": probes}
    options.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    given = options.parse_args()
    print(common.machine("torch", "scikit-learn"))
    for name in given.parts:
        parts[name](given.data)
    return 0


if __name__ == "__main__":
    sys.exit(main())
