"""A model's and an optimiser's state as flat dicts of tensors, which safetensors can hold."""

import hashlib
import io
import json
import pickle
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from delible.errors import InputError
from delible.neural.data.examples import tensor_bytes
from delible.neural.isolation import widened

State = dict[str, Tensor]
_PACKED = ".packed"


def _copied(tensor: Tensor) -> Tensor:
    """safetensors refuses tensors that are tied or strided."""
    return tensor.detach().to("cpu", copy=True).contiguous()


def as_tensors(entries: Mapping[str, Any]) -> State:
    """A state dict without the lazy weights that have no values yet, and with any extra state as bytes."""
    packed = {name + _PACKED: _pack(one) for name, one in entries.items() if not isinstance(one, Tensor)}
    return {name: one for name, one in entries.items() if isinstance(one, Tensor) and not is_lazy(one)} | packed


def from_tensors(state: State) -> dict[str, Any]:
    return {
        name.removesuffix(_PACKED): _unpack(name, one) if name.endswith(_PACKED) else one for name, one in state.items()
    }


def _pack(value: Any) -> Tensor:
    torch.save(value, stream := io.BytesIO())
    return torch.frombuffer(bytearray(stream.getvalue()), dtype=torch.uint8)


def _unpack(name: str, packed: Tensor) -> Any:
    try:
        return torch.load(io.BytesIO(packed.numpy().tobytes()), map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError):
        raise InputError(
            f"{name.removesuffix(_PACKED)} must be made of tensors, numbers, text, lists and dicts, since no other "
            "object can be read back safely. Change the module's get_extra_state."
        ) from None


def frozen_names(model: nn.Module) -> set[str]:
    """As a training state names them."""
    return {f"model.{name}" for name, one in model.named_parameters(remove_duplicate=False) if not one.requires_grad}


def state_of(model: nn.Module, without: Container[str] = ()) -> State:
    state = {name: _copied(tensor) for name, tensor in as_tensors(model.state_dict()).items() if name not in without}
    from_tensors(state)  # so that what could not be read back is refused now
    return state


def training_state(model: nn.Module, optimizer: torch.optim.Optimizer | None, without: Iterable[str] = ()) -> State:
    state = prefixed("model", state_of(model, {name.removeprefix("model.") for name in without}))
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
        lazy = {name: one for name, one in model.state_dict().items() if is_lazy(one)}
        model.load_state_dict(lazy | from_tensors(under("model", state)))
    except RuntimeError as error:
        raise InputError(f"The saved weights are not for the model that the recipe builds: {error}") from None
    if optimizer:
        slots: dict[int, dict[str, Any]] = defaultdict(dict)
        # Copies, since the optimiser would go on to change the saved tensors in place.
        values = {name: value.clone() for name, value in under("optimizer", state).items()}
        for key, value in (values | {name: value.tolist() for name, value in under("plain", state).items()}).items():
            number, name = key.split(".", 1)
            slots[int(number)][name] = value
        with widened(model):  # the optimiser casts its state to the weights' precision
            optimizer.load_state_dict({"state": slots, "param_groups": optimizer.state_dict()["param_groups"]})


def prefixed(prefix: str, state: State) -> State:
    return {f"{prefix}.{name}": tensor for name, tensor in state.items()}


def under(prefix: str, state: State) -> State:
    return {name[len(prefix) + 1 :]: tensor for name, tensor in state.items() if name.startswith(f"{prefix}.")}


def digest_of(entries: Mapping[str, Any]) -> str:
    digest, state = hashlib.sha256(), as_tensors(entries)
    for name in sorted(state):
        digest.update(name.encode() + b"\0" + tensor_bytes(state[name]))
    return digest.hexdigest()


def state_bytes(state: State, record: Mapping[str, Any] | None = None) -> bytes:
    """The record is a single entry of the metadata, since safetensors orders several at random."""
    return safetensors.torch.save(state, record and {"delible": json.dumps(record, allow_nan=False)})  # type: ignore[arg-type]


def read_state(path: Path, tensors: bool = True) -> tuple[State, dict[str, Any]]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            state = {name: file.get_tensor(name).clone() for name in (file.keys() if tensors else ())}
            return state, json.loads((file.metadata() or {}).get("delible", "{}"))
    except (safetensors.SafetensorError, ValueError) as error:
        raise InputError(f"{path} is not a readable safetensors file: {error}") from None
