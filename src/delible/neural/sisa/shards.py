"""Training one of SISA's shards, from one slice on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch.utils.data import TensorDataset

from delible.neural.data.samples import Arguments
from delible.neural.isolation import derive_seed, deterministic, reseed, seeded
from delible.neural.training.loop import run_epoch, trainable
from delible.neural.training.recipe import Recipe, examples_of, new_model, plan_of
from delible.neural.training.states import State, frozen_names, prefixed, restore, training_state


class RecordKey(NamedTuple):
    """A record, whatever its place."""

    id: str
    digest: str
    occurrence: int


class ShardTraining(NamedTuple):
    recipe: Recipe
    seed: int  # the shard's own
    threads: int
    dataset: Any  # the shard's records
    keys: list[RecordKey]
    slices: list[int]  # of each record
    stages: range  # the slices to train
    start: State | None  # the state before those
    alone: bool  # whether a stage leaves out the earlier slices


def train_shard(task: ShardTraining) -> list[State]:
    """The state after each stage. A stage trains on its slice and, unless `alone`, all earlier ones."""
    recipe, states = task.recipe, []
    # As in the paper, so that all stages together cost what the recipe's epochs would.
    epochs = recipe.epochs if task.alone else max(1, round(2 * recipe.epochs / (task.stages.stop + 1)))
    plan = plan_of(recipe, epochs)
    with deterministic(task.threads), seeded(0):
        model, state = new_model(recipe, task.seed), task.start or {}
        records = replace(examples_of(task.dataset, recipe), takes=Arguments.of(model))
        optimizer = plan.new_optimizer(trainable(model))
        if task.start:
            restore(model, optimizer, task.start)
        for stage in task.stages:
            members = [at for at, own in enumerate(task.slices) if own == stage or (own < stage and not task.alone)]
            for epoch in range(epochs if members else 0):
                reseed(seed := derive_seed(task.seed, stage, epoch))
                order = records.take(sorted(members, key=lambda at: derive_seed(seed, *task.keys[at])))
                batches = order.for_training(recipe.batch_size)
                run_epoch(model, optimizer, plan, batches, epoch, order.steps(recipe.batch_size))
            live = prefixed("model", model.state_dict())
            same = {name: state[name] for name in frozen_names(model) & state.keys()}
            same = {name: one for name, one in same.items() if torch.equal(one, live[name].cpu())}  # so held once
            states.append(state := same | training_state(model, optimizer if stage < task.stages[-1] else None, same))
    return states


def sharing(state: State, frozen: set[str], known: State) -> State:
    """The state, with each frozen tensor replaced by an equal one that is already held. `known` gains the new ones."""
    held = {name: known.setdefault(name, state[name]) for name in frozen & state.keys()}
    return state | {name: one for name, one in held.items() if one is state[name] or torch.equal(one, state[name])}


class _Picked:
    """A dataset of records from several others."""

    def __init__(self, places: Sequence[tuple[Any, int]]) -> None:
        self._places = places

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: int) -> Any:
        dataset, position = self._places[index]
        return dataset[position]


def gathered(places: Sequence[tuple[Any, int]], recipe: Recipe) -> Any:
    """Tensors are copied out, which is faster to train on and sends a worker only its own shard."""
    if places and not recipe.collate and all(type(dataset) is TensorDataset for dataset, _ in places):
        return TensorDataset(
            *(torch.stack([dataset.tensors[at][position] for dataset, position in places]) for at in (0, 1))
        )
    return _Picked(places)
