"""Ways to see what a network's weights keep and its outputs hide. None is told who is forgotten."""

import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from delible.errors import InputError
from delible.neural.data.examples import Examples
from delible.neural.isolation import derive_seed, seeded
from delible.neural.training.calling import anchor_of, placed, watch
from delible.neural.training.copying import copy_of
from delible.neural.training.evaluation import BATCH
from delible.neural.training.recipe import Recipe, plan_of
from delible.neural.training.resumable import ResumableRun

_EPOCHS, _RATE = 0.1, 0.2  # shares of the recipe's: enough to undo a suppression, and too little to forget
_FOLDS = 3
_RUN = 32
_ABSENT = -30.0  # the logit of a class that a head never saw


def relearned(model: nn.Module, recipe: Recipe, retained: Examples, seed: int, rate: float = _RATE) -> nn.Module:
    """A copy, after a brief training on the retained records."""
    plan = replace(plan_of(recipe), epochs=_EPOCHS * recipe.epochs, lr=rate * recipe.lr, clip=1.0)
    with seeded(own := derive_seed(seed, "relearn")):
        (run := ResumableRun(copy_of(model), own)).train(plan, retained, recipe.batch_size)
    return run.model


def in_four_bits(model: nn.Module) -> nn.Module:
    """A copy as it might be served: any adapter merged in, and each run of 32 weights rounded to 16 levels.

    An approximate method moves the weights so little that this can undo it. The embeddings are left as they are.
    """
    twin: Any = copy_of(model)
    if hasattr(twin, "merge_and_unload"):
        twin = twin.merge_and_unload()
    tables = {id(one.weight) for one in twin.modules() if isinstance(one, nn.Embedding)}
    for weight in twin.parameters():
        if weight.ndim > 1 and weight.is_floating_point() and id(weight) not in tables:
            runs = weight.data.float().reshape(-1, math.gcd(_RUN, weight.numel()))
            low, high = runs.aminmax(dim=1, keepdim=True)
            step = ((high - low) / 15).clamp(min=1e-12)
            weight.data.copy_((runs - low).div_(step).round_().mul_(step).add_(low).view(weight.shape))
    return twin


def last_features(model: nn.Module, records: Examples) -> np.ndarray:
    """What the last linear or convolutional layer takes, averaged over any tokens or pixels."""
    taken: list[Tensor] = []

    def see(operation: str, arguments: list[Any], _: Any) -> None:
        if operation == "linear" or operation in ("conv1d", "conv2d", "conv3d"):
            taken[:] = [arguments[0] if operation == "linear" else arguments[0].movedim(1, -1)]

    features = []
    for batch in records.in_order(BATCH):
        watch(model, placed(batch.inputs, anchor_of(model)), see)
        if not taken or len(taken[0]) != len(batch.positions):
            raise InputError("To probe a model, it must end in a linear or convolutional layer with a row a record.")
        features.append(taken[0].float().reshape(len(taken[0]), -1, taken[0].shape[-1]).mean(1).cpu())
    return torch.cat(features).numpy()


def new_head(features: np.ndarray, labels: np.ndarray, people: np.ndarray, classes: int, seed: int) -> np.ndarray:
    """Each record's logits, by a logistic regression on other people's records.

    It learns from forgotten and unseen people alike, since the retained records may lack an erased class.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    features = features.astype(np.float64) - features.mean(axis=0)
    features /= features.std() or 1
    folds = (np.random.default_rng(derive_seed(seed, "folds")).permutation(people.max() + 1) % _FOLDS)[people]
    logits = np.full((len(labels), classes), _ABSENT)
    for held_out in (folds == fold for fold in np.unique(folds)):
        if len(np.unique(labels[~held_out])) > 1:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                head = LogisticRegression(max_iter=60).fit(features[~held_out], labels[~held_out])
            chances = np.maximum(head.predict_proba(features[held_out]), np.exp(_ABSENT))
            logits[np.ix_(held_out, head.classes_)] = np.log(chances)
    return logits
