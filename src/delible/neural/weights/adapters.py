"""peft's adapters. Only the active one is unlearned, so only that one is saved, with whatever else was trained."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import nn

from delible.errors import InputError
from delible.messages import listed, notify
from delible.neural.isolation import unwrapped
from delible.neural.training.states import State, read_state

CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"


def _active(model: Any) -> list[str]:
    return model.active_adapters() if callable(model.active_adapters) else model.active_adapters


def _idle(model: Any) -> list[str]:
    return [name for name in model.peft_config if name not in _active(model)] if hasattr(model, "peft_config") else []


def idle_weights(model: nn.Module) -> set[str]:
    """The names of the other adapters' tensors."""
    idle = _idle(inner := unwrapped(model))
    tables = [(name, one) for name, one in inner.named_modules() if isinstance(one, nn.ModuleDict | nn.ParameterDict)]
    starts = tuple(f"{name}.{adapter}." for name, table in tables for adapter in idle if adapter in table)
    return {name for name in inner.state_dict() if f"{name}.".startswith(starts)} if idle else set()


def remark_on_idle(model: nn.Module) -> None:
    if idle := _idle(unwrapped(model)):
        notify(f"Only the active adapter is saved. The others have forgotten nothing: {listed(idle)}.")


def save(model: Any, folder: Path) -> None:
    """As a plain adapter, whatever its name. peft loads the further weights in its file too."""
    import peft

    if len(active := _active(model)) > 1:
        raise InputError(f"A folder holds one adapter, and {listed(active)} are active. Save as .safetensors.")
    with tempfile.TemporaryDirectory(dir=folder) as draft:
        model.save_pretrained(draft, selected_adapters=active)
        for path in [path for path in Path(draft).rglob("*") if path.is_file()]:
            path.rename(folder / path.name)
    own = peft.get_peft_model_state_dict(model, adapter_name=active[0], save_embedding_layers=False)
    if extras := _extras(model, own):
        saved = extras | read_state(folder / WEIGHTS)[0]
        safetensors.torch.save_file(saved, folder / WEIGHTS, {"format": "pt"})


def as_files(model: nn.Module) -> dict[str, bytes]:
    """The two that peft loads, by name. A model that is no adapter has none."""
    if not hasattr(inner := unwrapped(model), "get_base_model"):
        return {}
    with tempfile.TemporaryDirectory() as folder:
        save(inner, Path(folder))
        return {name: Path(folder, name).read_bytes() for name in (WEIGHTS, CONFIG)}


def _extras(model: nn.Module, own: State) -> State:
    """The trainable weights outside the adapter, such as a norm that was unfrozen, with their layers' statistics."""
    taken, state, idle = {one.data_ptr() for one in own.values()}, model.state_dict(), idle_weights(model)
    names = {name for name, one in model.named_parameters() if one.requires_grad and one.data_ptr() not in taken}
    layers = {name.rpartition(".")[0] for name in names}
    names |= {name for name, _ in model.named_buffers() if name.rpartition(".")[0] in layers and name in state}
    return {name: state[name].detach().cpu().contiguous().clone() for name in names - idle}


def load(model: Any, folder: Path, check: Callable[[State, State], None]) -> None:
    import peft

    if not (folder / WEIGHTS).is_file():
        raise InputError(f"{folder} has no {WEIGHTS}.")
    saved, adapter = read_state(folder / WEIGHTS)[0], {"adapter_name": model.active_adapter}
    own = peft.get_peft_model_state_dict(model, save_embedding_layers=False, **adapter)
    check({name: one for name, one in model.state_dict().items() if name in saved} | own, saved)
    peft.set_peft_model_state_dict(model, saved, **adapter)
