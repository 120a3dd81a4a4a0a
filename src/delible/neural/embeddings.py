"""Embedding rows that only the forgotten records use. Such a row is the person, and no repair ever touches it."""

from collections import defaultdict
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from delible.neural.data.examples import Batch, Examples
from delible.neural.isolation import derive_seed, seeded
from delible.neural.training.calling import anchor_of, placed, watch
from delible.neural.training.evaluation import BATCH
from delible.neural.training.recipe import Recipe
from delible.neural.training.starts import redrawn, weights_of

Rows = dict[str, set[int]]  # by the weight's name


class NewRows(NamedTuple):
    weight: Tensor
    rows: Tensor
    values: Tensor

    def write(self) -> None:
        self.weight.data[self.rows] = self.values.to(self.weight)


class _EnoughError(Exception):
    """Ends a forward pass after its last lookup."""


def _lookups(model: nn.Module, batch: Batch, most: int | None = None) -> list[tuple[str, set[int]]]:
    """Each lookup in a trainable table, whether by an embedding layer or by indexing."""
    names = {id(weight): name for name, weight in weights_of(model).items() if weight.requires_grad}
    found: list[tuple[str, set[int]]] = []

    def see(operation: str, arguments: list[Any], _: Any) -> None:
        if operation in ("embedding", "embedding_bag", "__getitem__", "index_select"):
            tensors = [one for one in arguments if isinstance(one, Tensor)]
            table = next((one for one in tensors if id(one) in names), None)
            index = next((one for one in tensors if one.dtype in (torch.int32, torch.int64)), None)
            if (
                table is not None
                and index is not None
                and not (operation == "index_select" and 1 in [a for a in arguments if type(a) is int])
            ):
                found.append((names[id(table)], set((index.unique() % len(table)).tolist())))
                if len(found) == most:
                    raise _EnoughError

    with suppress(_EnoughError):
        watch(model, placed(batch.inputs, anchor_of(model)), see)
    return found


def private_rows(model: nn.Module, retained: Examples, forgotten: Examples) -> Rows:
    rows: Rows = defaultdict(set)
    most = 0
    for batch in forgotten.in_order(BATCH):
        most = max(most, len(found := _lookups(model, batch)))
        for name, used in found:
            rows[name] |= used
    for batch in retained.in_order(BATCH) if rows else ():
        for name, used in _lookups(model, batch, most):
            rows[name] -= used
        if not any(rows.values()):
            break
    return {name: some for name, some in rows.items() if some}


def new_rows(
    model: nn.Module, retained: Examples, forgotten: Examples, recipe: Recipe | None, seed: int
) -> list[NewRows]:
    """Values for those rows: from a new start of the recipe, so a pretrained row goes back, or else random."""
    with seeded(derive_seed(seed, "rows")):
        private, weights = private_rows(model, retained, forgotten), weights_of(model)
        start = redrawn(recipe, seed) if private and recipe else {}
        padding = {
            id(one.weight): one.padding_idx
            for one in model.modules()
            if isinstance(one, nn.Embedding | nn.EmbeddingBag)
        }
        drawn = []
        for name, some in private.items():
            weight = weights[name]
            rows = torch.tensor(sorted(some - {padding.get(id(weight))}), dtype=torch.int64)
            fits = (
                name in start and start[name].shape == weight.shape and not torch.equal(start[name].to(weight), weight)
            )
            drawn.append(NewRows(weight, rows, start[name].detach()[rows] if fits else _like_the_rest(weight, rows)))
    return drawn


def _like_the_rest(weight: Tensor, rows: Tensor) -> Tensor:
    rest = weight.detach().cpu().index_fill(0, rows, 0).float()
    spread = (rest.square().sum() / max(1, rest.numel() - rest[rows].numel())).sqrt()
    return spread * torch.randn_like(rest[rows])
