"""Leaving the caller's random generators, modes and global settings as they were."""

import hashlib
import os
import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain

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


def unwrapped(model: nn.Module) -> nn.Module:
    """The model within DataParallel or torch.compile."""
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrapped(model.module)
    return unwrapped(inner) if (inner := dict(model.named_children()).get("_orig_mod")) is not None else model


def _frozen_norms(module: nn.Module, within_training: bool = False, frozen: bool = False) -> Iterator[nn.Module]:
    """Layers with running statistics that are frozen, or held in evaluation by a module that is in training.

    A layer with no weights is as frozen as the module around it.
    """
    if weights := list(module.parameters()):
        frozen = not any(weight.requires_grad for weight in weights)
    if getattr(module, "track_running_stats", False) and (frozen or (within_training and not module.training)):
        yield module
    for child in module.children():
        yield from _frozen_norms(child, module.training, frozen)


@contextmanager
def in_mode(model: nn.Module, training: bool) -> Iterator[None]:
    """Each module gets its own mode back, since a caller may keep some of them in evaluation."""
    modes = [(module, module.training) for module in model.modules()]
    has_norms = training and any(getattr(module, "track_running_stats", False) for module, _ in modes)
    still = list(_frozen_norms(model)) if has_norms else []
    try:
        model.train(training)
        for module in still:
            module.training = False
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
def widened(model: nn.Module) -> Iterator[None]:
    """With float16 weights as float32 meanwhile. In float16 Adam's squared gradients are zero, and its steps NaN."""
    halves = [one for one in chain(model.parameters(), model.buffers()) if one.dtype is torch.float16]
    try:
        for tensor in halves:
            tensor.data = tensor.data.float()
        yield
    finally:
        for tensor in halves:
            tensor.grad, tensor.data = None, tensor.data.half()


@contextmanager
def deterministic(threads: int, strict: bool = True) -> Iterator[None]:
    """Kernels that give the same bits every time. Their sums depend on the number of threads.

    An operation that has no such kernel raises or, unless `strict`, warns.
    """
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    with _TURN:
        modes = torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()
        before, tuning = torch.get_num_threads(), torch.backends.cudnn.benchmark
        try:
            torch.use_deterministic_algorithms(True, warn_only=not strict)
            torch.backends.cudnn.benchmark = False
            torch.set_num_threads(threads)
            yield
        finally:
            torch.use_deterministic_algorithms(modes[0], warn_only=modes[1])
            torch.backends.cudnn.benchmark = tuning
            torch.set_num_threads(before)
