"""Leaving the caller's random generators, modes and global settings as they were."""

import hashlib
import os
import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn

# The generators are global, so two tasks in one process (on a Dask worker with several threads) must take turns.
_TURN = threading.RLock()


def derive_seed(*parts: object) -> int:
    return int.from_bytes(hashlib.sha256("/".join(map(str, parts)).encode()).digest()[:8], "little") >> 1


def _accelerator() -> tuple[str, list[int]]:
    """Only one that is already in use: asking for another's generator would start it."""
    if torch.cuda.is_initialized():
        return "cuda", list(range(torch.cuda.device_count()))
    return ("mps", [0]) if torch.backends.mps.is_available() else ("cuda", [])


def reseed(seed: int) -> None:
    """All the generators that a model or a dataset's augmentation may draw from."""
    torch.default_generator.manual_seed(seed)
    kind, devices = _accelerator()
    if devices:
        torch.cuda.manual_seed_all(seed) if kind == "cuda" else torch.mps.manual_seed(seed)
    np.random.seed(seed % 2**32)
    random.seed(seed)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """It also holds cuDNN to repeatable kernels, without which a seed would not decide a convolution's gradient."""
    (kind, devices), cudnn = _accelerator(), torch.backends.cudnn
    with _TURN, torch.random.fork_rng(devices, device_type=kind):
        states, kernels = (np.random.get_state(), random.getstate()), (cudnn.deterministic, cudnn.benchmark)
        try:
            cudnn.deterministic, cudnn.benchmark = True, False
            reseed(seed)
            yield
        finally:
            cudnn.deterministic, cudnn.benchmark = kernels
            np.random.set_state(states[0])
            random.setstate(states[1])


@contextmanager
def in_mode(model: nn.Module, training: bool) -> Iterator[None]:
    """Each module gets its own mode back, since a caller may keep some of them in evaluation."""
    modes = [(module, module.training) for module in model.modules()]
    try:
        model.train(training)
        yield
    finally:
        for module, mode in modes:
            module.training = mode


@contextmanager
def evaluating_with_gradients(model: nn.Module) -> Iterator[None]:
    """Evaluation mode, but for recurrent layers, which cuDNN differentiates only in training mode."""
    with in_mode(model, training=False):
        for module in model.modules():
            module.training |= isinstance(module, nn.RNNBase)
        yield


@contextmanager
def deterministic(threads: int) -> Iterator[None]:
    """Kernels that give the same bits every time. Their sums depend on the number of threads."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    with _TURN:
        strict = torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()
        before, tuning = torch.get_num_threads(), torch.backends.cudnn.benchmark
        try:
            torch.use_deterministic_algorithms(True)
            torch.backends.cudnn.benchmark = False
            torch.set_num_threads(threads)
            yield
        finally:
            torch.use_deterministic_algorithms(strict[0], warn_only=strict[1])
            torch.backends.cudnn.benchmark = tuning
            torch.set_num_threads(before)
