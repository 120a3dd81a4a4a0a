"""The NeurIPS 2023 starter kit's protocol: the images, the network, its training, and what is to be forgotten."""

import argparse
import hashlib
import json
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import TensorDataset

from benchmarks import common
from delible import neural
from delible.audit import AuditResult, References, audit
from delible.disk import replacing

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
EPOCHS, BATCH, LR = 10, 256, 3e-3
_SHIFT = 2  # pixels


def parser(description: str) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    options.add_argument(
        "--data",
        type=Path,
        default=Path("data"),
        help="a folder with cifar10/train.parquet, cifar10/test.parquet and resnet18.safetensors; what it lacks is "
        "fetched from the Hugging Face hub",
    )
    options.add_argument("--work", type=Path, default=Path("build/cifar"), help="where finished models are kept")
    options.add_argument("--references", type=int, default=8, help="models for LiRA, RMIA and the shadow attack")
    options.add_argument("--processes", type=int, default=1, help="for untimed work; several keep a GPU busy")
    return options


def pool(processes: int) -> ProcessPoolExecutor:
    threads = max(1, torch.get_num_threads() // processes)
    return ProcessPoolExecutor(processes, get_context("spawn"), torch.set_num_threads, (threads,))


def _local_or_fetched(local: Path, repository: str, name: str, kind: str) -> Path:
    if local.exists():
        return local
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(repository, name, repo_type=kind))


class Network(neural.ResNet18):
    """It takes bytes, so that the images stay small in memory."""

    def forward(self, images: Tensor) -> Tensor:
        return super().forward((images.contiguous(memory_format=torch.channels_last) - 114.0) / 57.5)


def build(pretrained: Path) -> nn.Module:
    neural.load_weights(model := Network(), pretrained)
    model.fc = nn.Linear(512, 10)
    return model.to(DEVICE, memory_format=torch.channels_last)


def shift_and_flip(images: Tensor) -> Tensor:
    count, side, on = len(images), images.shape[-1], {"device": images.device}
    rows, columns = (torch.arange(side, **on) + torch.randint(-_SHIFT, _SHIFT + 1, (2, count, 1), **on)).clamp(
        0, side - 1
    )
    columns = torch.where(torch.rand(count, 1, **on) < 0.5, columns, columns.flip(1))
    return images[torch.arange(count, **on)[:, None, None], :, rows[:, :, None], columns[:, None]].permute(0, 3, 1, 2)


class Run(NamedTuple):
    logits: np.ndarray  # of every image
    seconds: float
    machine: str


@dataclass(frozen=True)
class Protocol:
    """The table forgets one tenth of the training images, and audits against the test images.

    Tuning rehearses on another tenth, against the validation images, so it sees neither of the table's sets.
    """

    data: Path
    work: Path
    rehearsal: bool = False

    def __reduce__(self) -> tuple[Any, ...]:
        return _once_a_process, (self.data, self.work, self.rehearsal)

    def kept(self, name: str, settings: Any, make: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """Arrays that are made once for these settings."""
        key = hashlib.sha256(json.dumps([EPOCHS, BATCH, LR, settings], sort_keys=True).encode()).hexdigest()[:8]
        if not (path := self.work / f"{name}-{key}.npz").exists():
            self.work.mkdir(parents=True, exist_ok=True)
            arrays = make()
            with replacing(path) as stream:
                np.savez(stream, **arrays)
        with np.load(path) as file:
            return dict(file)

    def _decode(self) -> dict[str, Any]:
        files = [
            _local_or_fetched(
                self.data / "cifar10" / f"{part}.parquet",
                "uoft-cs/cifar10",
                f"plain_text/{part}-00000-of-00001.parquet",
                "dataset",
            )
            for part in ("train", "test")
        ]
        train, held_out = (neural.ParquetImages(file, transform=np.asarray) for file in files)
        images = np.stack([part[at][0] for part in (train, held_out) for at in range(len(part))]).transpose(0, 3, 1, 2)
        return {"images": np.ascontiguousarray(images), "labels": train.labels + held_out.labels, "train": len(train)}

    @cached_property
    def _arrays(self) -> dict[str, Any]:
        return self.kept("images", None, self._decode)

    @cached_property
    def everything(self) -> TensorDataset:
        return TensorDataset(*(torch.from_numpy(self._arrays[name]).to(DEVICE) for name in ("images", "labels")))

    @property
    def labels(self) -> np.ndarray:
        return self._arrays["labels"]

    @cached_property
    def train(self) -> TensorDataset:
        return TensorDataset(*self.everything[: int(self._arrays["train"])])

    @cached_property
    def sets(self) -> dict[str, np.ndarray]:
        random, count = np.random.default_rng(0), int(self._arrays["train"])
        forgotten = np.array_split(random.permutation(count), 10)[self.rehearsal]
        unseen = np.array_split(count + random.permutation(len(self.labels) - count), 2)[self.rehearsal]
        return {"retained": np.setdiff1d(np.arange(count), forgotten), "forgotten": forgotten, "unseen": unseen}

    @cached_property
    def recipe(self) -> neural.Recipe:
        start = _local_or_fetched(
            self.data / "resnet18.safetensors", "timm/resnet18.a1_in1k", "model.safetensors", "model"
        )
        return neural.Recipe(partial(build, start), EPOCHS, batch_size=BATCH, lr=LR, augment=shift_and_flip)

    def _checkpoint(self, name: str) -> Path | None:
        """On a GPU, writing one would be much of an epoch's time."""
        return self.work / f"{name}.checkpoint" if DEVICE == "cpu" else None

    @cached_property
    def original(self) -> nn.Module:
        if not (path := self.work / f"original-{EPOCHS}-{BATCH}-{LR}.safetensors").exists():
            start = time.perf_counter()
            model = self.recipe.fit(self.train, checkpoint=self._checkpoint("original"))
            neural.save_weights(model, path, {"seconds": time.perf_counter() - start})
        model = self.recipe.build().eval()
        model.seconds = neural.load_weights(model, path)["made"]["seconds"]
        return model

    def unlearn(
        self, method: str, changes: dict[str, Any] | None = None, seed: int = 1, **options: Any
    ) -> neural.Result:
        """`changes` are to the recipe."""
        recipe = replace(self.recipe, **changes or {})
        return neural.unlearn(
            self.original, self.train, self.sets["forgotten"], method=method, recipe=recipe, seed=seed, **options
        )

    def run(self, method: str = "original", **options: Any) -> Run:
        def make() -> dict[str, Any]:
            if method == "original":
                model, seconds = self.original, self.original.seconds
            else:
                checkpoint = self._checkpoint(method) if method == "retrain" else None
                model, seconds = (
                    (result := self.unlearn(method, checkpoint=checkpoint, **options)).model,
                    result.seconds,
                )
            machine = common.machine("torch") + (f"; {torch.cuda.get_device_name()}" if DEVICE == "cuda" else "")
            return {"logits": neural.logits(model, self.everything), "seconds": seconds, "machine": machine}

        arrays = self.kept(method, [self.rehearsal, options], make)
        return Run(arrays["logits"], float(arrays["seconds"]), str(arrays["machine"]))

    def reference_pair(self, number: int, **unlearning: Any) -> dict[str, Any]:
        def make() -> dict[str, Any]:
            return neural.train_references(
                self.recipe,
                self.everything,
                retained=self.sets["retained"],
                audited=np.concatenate([self.sets["forgotten"], self.sets["unseen"]]),
                count=2,
                seed=number,
                **unlearning,
                cache=self._checkpoint("references"),
            )._asdict()

        return self.kept("references", [self.rehearsal, number, unlearning], make)

    def references(self, count: int, **unlearning: Any) -> References | None:
        pairs = [self.reference_pair(number, **unlearning) for number in range(count // 2)]
        return References(*(np.concatenate([pair[f] for pair in pairs]) for f in References._fields)) if pairs else None

    def audit(self, logits: np.ndarray, references: References | None, **controls: Any) -> AuditResult:
        return audit(logits, self.labels, **self.sets, references=references, **controls)


@cache
def _once_a_process(data: Path, work: Path, rehearsal: bool) -> Protocol:
    return Protocol(data, work, rehearsal)
