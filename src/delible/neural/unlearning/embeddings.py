"""Embedding rows that only the forgotten records use. Such a row is the person, and no repair ever touches it."""

from collections import defaultdict
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from delible.neural.data.examples import Batch, Examples
from delible.neural.isolation import derive_seed, seeded
from delible.neural.training.calling import anchor_of, placed, watch
from delible.neural.training.recipe import Recipe
from delible.neural.training.starts import redrawn, weights_of

RowsByWeight = dict[str, set[int]]  # by its name


class NewRows(NamedTuple):
    weight: Tensor
    rows: Tensor
    values: Tensor


def write_rows(new: list[NewRows]) -> None:
    for weight, rows, values in new:
        weight.data[rows] = values.to(weight)


class _EnoughError(Exception):
    """Ends a forward pass after its last lookup."""


def _table_and_index(operation: str, arguments: list[Any]) -> list[Any]:
    """Of an operation that takes rows from a table, in either order. An embedding layer does, and so does indexing."""
    if operation == "__getitem__":
        return [arguments[0], arguments[1][0] if isinstance(arguments[1], tuple) and arguments[1] else arguments[1]]
    if operation == "index_select":
        return [arguments[0], arguments[2]] if type(arguments[1]) is int and arguments[1] == 0 else []
    return arguments[:2] if operation in ("embedding", "embedding_bag") else []


def _lookups(model: nn.Module, batch: Batch, most: int | None = None) -> list[tuple[str, set[int]]]:
    """Each lookup in a trainable table: its name, and the rows."""
    names = {id(weight): name for name, weight in weights_of(model).items() if weight.requires_grad}
    found: list[tuple[str, set[int]]] = []

    def see(operation: str, arguments: list[Any], _: Any) -> None:
        pair = _table_and_index(operation, arguments)
        for table, index in (pair, pair[::-1]) if pair else ():
            if id(table) in names and getattr(index, "dtype", None) in (torch.int32, torch.int64):
                found.append((names[id(table)], set((index.unique() % len(table)).tolist())))
                if len(found) == most:
                    raise _EnoughError

    with suppress(_EnoughError):
        watch(model, placed(batch.inputs, anchor_of(model)), see)
    return found


def private_rows(model: nn.Module, retained: Examples, forgotten: Examples, size: int) -> RowsByWeight:
    rows: RowsByWeight = defaultdict(set)
    most = 0
    for batch in forgotten.in_order(size):
        most = max(most, len(found := _lookups(model, batch)))
        for name, used in found:
            rows[name] |= used
    for batch in retained.in_order(size) if rows else ():
        for name, used in _lookups(model, batch, most):
            rows[name] -= used
        if not any(rows.values()):
            break
    return {name: some for name, some in rows.items() if some}


def new_rows(
    model: nn.Module, retained: Examples, forgotten: Examples, recipe: Recipe | None, seed: int, size: int
) -> list[NewRows]:
    """Values for those rows: from a new start of the recipe, so a pretrained row goes back, or else random."""
    with seeded(derive_seed(seed, "rows")):
        private, weights = private_rows(model, retained, forgotten, size), weights_of(model)
        start = redrawn(recipe, seed) if private and recipe else {}
        return [
            _drawn(weights[name], some - _padding(model, weights[name]), start.get(name))
            for name, some in private.items()
        ]


def _padding(model: nn.Module, weight: Tensor) -> set[Any]:
    layers = (one for one in model.modules() if isinstance(one, nn.Embedding | nn.EmbeddingBag))
    return {one.padding_idx for one in layers if one.weight is weight}


def _drawn(weight: Tensor, some: set[int], start: Tensor | None) -> NewRows:
    rows = torch.tensor(sorted(some), dtype=torch.int64)
    if start is not None and start.shape == weight.shape and not torch.equal(start.to(weight), weight):
        return NewRows(weight, rows, start.detach()[rows])
    rest = weight.detach().cpu().index_fill(0, rows, 0).float()
    spread = (rest.square().sum() / max(1, rest.numel() - rest[rows].numel())).sqrt()
    return NewRows(weight, rows, spread * torch.randn_like(rest[rows]))
