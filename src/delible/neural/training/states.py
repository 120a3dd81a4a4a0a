"""A model's and an optimiser's state as flat dicts of tensors, which safetensors can hold."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from delible.errors import InputError
from delible.neural.data.examples import tensor_bytes

State = dict[str, Tensor]


def _copied(tensor: Tensor) -> Tensor:
    """safetensors refuses tensors that are tied or strided."""
    return tensor.detach().to("cpu", copy=True).contiguous()


def state_of(model: nn.Module) -> State:
    return {name: _copied(tensor) for name, tensor in model.state_dict().items()}


def training_state(model: nn.Module, optimizer: torch.optim.Optimizer | None) -> State:
    state = prefixed("model", state_of(model))
    for number, slots in optimizer.state_dict()["state"].items() if optimizer else ():
        for name, value in slots.items():
            if isinstance(value, Tensor):
                state[f"optimizer.{number}.{name}"] = _copied(value)
            elif value is not None:
                state[f"plain.{number}.{name}"] = torch.tensor(
                    value, dtype=torch.float64 if type(value) is float else None
                )
    return state


def restore(model: nn.Module, optimizer: torch.optim.Optimizer | None, state: State) -> None:
    try:
        model.load_state_dict(under("model", state))
    except RuntimeError as error:
        raise InputError(f"The saved weights are not for the model that the recipe builds: {error}") from None
    if optimizer:
        slots: dict[int, dict[str, Any]] = defaultdict(dict)
        # Copies, since the optimiser would go on to change the saved tensors in place.
        values = {name: value.clone() for name, value in under("optimizer", state).items()}
        for key, value in (values | {name: value.tolist() for name, value in under("plain", state).items()}).items():
            number, name = key.split(".", 1)
            slots[int(number)][name] = value
        optimizer.load_state_dict({"state": slots, "param_groups": optimizer.state_dict()["param_groups"]})


def prefixed(prefix: str, state: State) -> State:
    return {f"{prefix}.{name}": tensor for name, tensor in state.items()}


def under(prefix: str, state: State) -> State:
    return {name[len(prefix) + 1 :]: tensor for name, tensor in state.items() if name.startswith(f"{prefix}.")}


def digest_of(state: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(state):
        digest.update(name.encode() + b"\0" + tensor_bytes(state[name]))
    return digest.hexdigest()


def state_bytes(state: State, record: Mapping[str, Any] | None = None) -> bytes:
    """The record is a single entry of the metadata, since safetensors orders several at random."""
    return safetensors.torch.save(state, record and {"delible": json.dumps(record, allow_nan=False)})  # type: ignore[arg-type]


def read_state(path: Path) -> tuple[State, dict[str, Any]]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            state = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118  (it is no dict)
            return state, json.loads((file.metadata() or {}).get("delible", "{}"))
    except (safetensors.SafetensorError, ValueError) as error:
        raise InputError(f"{path} is not a readable safetensors file: {error}") from None
