"""The weights that a recipe starts from, and whether they are pretrained."""

import itertools
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from delible.errors import InputError
from delible.messages import listed
from delible.neural.data.examples import Examples
from delible.neural.isolation import derive_seed, in_mode, seeded, unwrapped
from delible.neural.training.calling import Watching, anchor_of, call, placed
from delible.neural.training.recipe import Recipe, new_model

Weights = dict[str, Tensor]


def weights_of(model: nn.Module) -> Weights:
    return {name: one for name, one in unwrapped(model).named_parameters() if not is_lazy(one)}


def start_of(recipe: Recipe, seed: int, model: nn.Module, records: Examples) -> Weights:
    """The recipe's start, which must have the model's trainable weights and not yet be the model."""
    start = new_model(recipe, seed)
    if any(map(is_lazy, start.parameters())):
        with seeded(derive_seed(seed, "lazy")), in_mode(start, training=False), torch.no_grad():
            call(start, placed(next(records.in_order(2)).inputs, anchor_of(start)))
    weights = weights_of(start)
    if unlike := _unlike(weights, model):
        raise InputError(f"The recipe builds another model than this one: it has no such {listed(unlike, 3)}.")
    check_untrained(weights, model)
    return weights


def _unlike(start: Weights, model: nn.Module) -> list[str]:
    trained = {name: one for name, one in weights_of(model).items() if one.requires_grad}
    return [name for name, one in trained.items() if name not in start or start[name].shape != one.shape]


def are_the_models(weights: Weights, model: nn.Module) -> bool:
    own = weights_of(model)
    return weights.keys() == own.keys() and all(torch.equal(weights[name].to(one), one) for name, one in own.items())


def check_untrained(start: Weights, model: nn.Module) -> None:
    if are_the_models(start, model):
        raise InputError(
            "The recipe's build returned the trained model's own weights. It must make new ones, or load those from "
            "before the training."
        )


def redrawn(recipe: Recipe, seed: int) -> Weights:
    """A start whose random weights are not those of any training, even if `build` sets a seed of its own."""
    seeds = itertools.count(derive_seed(seed, "redrawn"))

    def build() -> nn.Module:
        with Watching(lambda *_: torch.default_generator.manual_seed(next(seeds))):
            return recipe.build()

    return weights_of(new_model(replace(recipe, build=build), derive_seed(seed, "redrawn")))


def can_retrain(recipe: Recipe, model: nn.Module, records: Examples) -> bool:
    try:
        start_of(recipe, 0, model, records)
    except InputError:
        return False
    return True


def is_pretrained(recipe: Recipe, model: nn.Module) -> bool:
    """Whether a fair share of the start's weights do not depend on the seed, so that they were loaded."""
    try:
        first, second = redrawn(recipe, 0), redrawn(recipe, 1)
    except InputError:  # a recipe that is given only for its augmentation need not build
        return False
    # Biases and norms often start as constants, and LoRA's second matrix as zeros.
    varied = {name: one for name, one in first.items() if one.ndim > 1 and bool((one != one.flatten()[:1]).any())}
    loaded = sum(one.numel() for name, one in varied.items() if torch.equal(one, second[name]))
    fits = not _unlike(first, model) and not are_the_models(first, model)
    return fits and loaded > sum(one.numel() for one in varied.values()) / 4
