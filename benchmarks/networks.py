"""Whether the methods forget planted labels, what SISA costs, and the training loop beside a hand-written one."""

import argparse
import functools
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from benchmarks import common, datasets
from benchmarks.common import Targets, figure, print_table, seconds
from delible import neural
from delible.neural.methods import NAMES

PLANTED, SEEDS = 20, 5
ORDINARY = "ssd, ordinary records"
RUNS = {name: {"method": name} for name in NAMES if name != "rewind"} | {  # neither network is pretrained
    "obfuscate, all weights": {"method": "obfuscate", "flatten": "all"},
    ORDINARY: {"method": "ssd", "forget": range(PLANTED, 2 * PLANTED)},
}


def dense() -> nn.Module:
    return nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10))


def convolutional() -> nn.Module:
    def block(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 5, 2, 2), nn.BatchNorm2d(outputs), nn.ReLU()]

    return nn.Sequential(*block(1, 8), *block(8, 16), nn.Flatten(), nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))


def digits(_: Path) -> tuple[torch.Tensor, torch.Tensor]:
    bunch = load_digits()
    return torch.tensor(bunch.data / 16).float(), torch.tensor(bunch.target)


@functools.cache
def mnist(folder: Path) -> tuple[torch.Tensor, torch.Tensor]:
    with np.load(folder / "mnist.npz") as arrays:
        return torch.tensor(arrays["X"][:20_000]).view(-1, 1, 28, 28) / 255, torch.tensor(
            arrays["label"][:20_000]
        ).long()


class Case(NamedTuple):
    load: Callable[[Path], tuple[torch.Tensor, torch.Tensor]]
    recipe: neural.Recipe
    train: int
    test: int

    def split(self, folder: Path, seed: int, planted: int = 0) -> tuple[TensorDataset, TensorDataset]:
        """The first `planted` training labels are wrong."""
        (inputs, labels), generator = self.load(folder), torch.Generator().manual_seed(seed)
        order = torch.randperm(len(labels), generator=generator)[: self.train + self.test]
        inputs, labels = inputs[order], labels[order]
        labels[:planted] = (labels[:planted] + torch.randint(1, 10, (planted,), generator=generator)) % 10
        return TensorDataset(inputs[: self.train], labels[: self.train]), TensorDataset(
            inputs[self.train :], labels[self.train :]
        )


CASES = {
    "digits, dense": Case(digits, neural.Recipe(dense, 100), 1200, 597),
    "MNIST, convolutional": Case(mnist, neural.Recipe(convolutional, 25), 3000, 3000),
}


def forgetting(folder: Path, name: str, targets: Targets, methods: list[str]) -> None:
    case, runs = CASES[name], {method: [] for method in ["original", *methods]}
    for seed in range(SEEDS):
        train, test = case.split(folder, seed, PLANTED)
        model = case.recipe.fit(train, seed)
        for method in methods:
            result = neural.unlearn(
                model, train, recipe=case.recipe, seed=seed, **{"forget": range(PLANTED)} | RUNS[method]
            )
            runs[method].append(
                (result.after["forgotten"], accuracy(neural.logits(result.model, test), test), result.seconds)
            )
        planted = TensorDataset(*train[:PLANTED])
        runs["original"].append(
            (accuracy(neural.logits(model, planted), planted), accuracy(neural.logits(model, test), test), 0)
        )
    means = {method: np.mean(figures, axis=0) for method, figures in runs.items()}
    rows = [
        [
            method,
            f"{recall:.0%}",
            f"{max(run[0] for run in runs[method]):.0%}",
            f"{test:.1%}",
            figure(time) if time else "",
        ]
        for method, (recall, test, time) in means.items()
    ]
    print_table(
        f"{name}: mean of {SEEDS} seeds", ["Method", "Recalled", "Worst seed", "Test accuracy", "Seconds"], rows
    )
    targets.at_least(f"{name}: planted labels that the original recalls, %", 100 * means["original"][0], 100)
    if methods == list(RUNS):
        approximate = [method for method in NAMES if method in RUNS and method != "retrain"]
        good = [m for m in approximate if means[m][0] <= 0.15 and means[m][1] >= means["original"][1] - 0.02]
        targets.at_least(f"{name}: methods that forget, if shrink does", len(good) * ("shrink" in good), 3)


def accuracy(logits: np.ndarray, dataset: TensorDataset) -> float:
    return (logits.argmax(axis=1) == dataset.tensors[1].numpy()).mean()


def sisa(folder: Path, targets: Targets) -> None:
    train, test = Case(mnist, neural.Recipe(convolutional), 16_000, 4000).split(folder, 0)
    recipe, models = neural.Recipe(convolutional, 10), []
    single = seconds(lambda: models.append(recipe.fit(train)))
    whole = seconds((ensemble := neural.SISA(recipe, shards=8, slices=4)).fit, train)
    erasures = [seconds(ensemble.forget, id_) for id_ in range(16)]
    rows = [
        ["one model", figure(single), figure(single), f"{accuracy(neural.logits(models[0], test), test):.1%}"],
        [
            "SISA, 8 shards of 4 slices",
            figure(whole),
            figure(mean(erasures)),
            f"{accuracy(ensemble.predict_logits(test), test):.1%}",
        ],
    ]
    print_table("16,000 MNIST images", ["", "Fit, s", "One erasure, s (mean of 16)", "Test accuracy"], rows)
    targets.at_least("SISA, training all shards over one erasure", whole / mean(erasures), 8)


def plain_epoch(build: Callable[[], nn.Module], dataset: object) -> None:
    model = build()
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
    for inputs, labels in DataLoader(dataset, 64, shuffle=True):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()


def loop(folder: Path, name: str, targets: Targets) -> None:
    """A list of samples takes the general path; a TensorDataset is read by the batch."""
    build, tensors = CASES[name].recipe.build, TensorDataset(*(one[:6000] for one in CASES[name].load(folder)))
    for kind, dataset in {"TensorDataset": tensors, "list": list(tensors)}.items():
        turns = [
            seconds(neural.Recipe(build, 1).fit, dataset) / seconds(plain_epoch, build, dataset) for _ in range(21)
        ]
        targets.at_most(f"{name}, {kind}: an epoch over a plain loop's", median(turns), 1.05)


def main() -> int:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--data", type=Path, default=Path("data"), help="the folder with mnist.npz")
    options.add_argument("--parts", nargs="+", choices=(parts := ["loop", "sisa", "forgetting"]), default=parts)
    options.add_argument("--methods", nargs="+", choices=RUNS, default=list(RUNS))
    arguments, targets = options.parse_args(), Targets()
    warnings.simplefilter("ignore", neural.HardlyMovedWarning)
    print(common.machine("torch"))
    names = list(CASES)[: 1 + bool(datasets.available(arguments.data, ["mnist"]))]
    for part, measure in (("loop", loop), ("forgetting", functools.partial(forgetting, methods=arguments.methods))):
        for name in names if part in arguments.parts else ():
            measure(arguments.data, name, targets)
    if "sisa" in arguments.parts and len(names) > 1:
        sisa(arguments.data, targets)
    return targets.report()


if __name__ == "__main__":
    sys.exit(main())
