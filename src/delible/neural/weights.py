"""Saving weights as safetensors with a record of how they were made, and loading anyone's, strictly."""

import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

import delible
from delible.disk import json_bytes, output, timestamp
from delible.errors import InputError
from delible.messages import listed
from delible.neural.training.evaluation import check_model
from delible.neural.training.resumable import PathLike
from delible.neural.training.states import State, digest_of, read_state, state_bytes, state_of

FORMAT = 1
_WRAPPERS = re.compile(r"^(module\.|_orig_mod\.)+|(?<=\.)_orig_mod\.")


def record_path(path: PathLike) -> Path:
    """Where the record goes. It also checks the name, so call it before long work."""
    if Path(path).suffix != ".safetensors":
        raise InputError(f"Weights are saved as safetensors, so {path} must end in .safetensors.")
    if not Path(path).absolute().parent.is_dir() or Path(path).is_dir():
        raise InputError(f"Cannot write {path}: it is a folder, or its folder does not exist.")
    return Path(f"{path}.json")


def save_weights(model: nn.Module, path: PathLike, made: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Write `path`, and beside it `path`.json: a record that holds `made`, such as `Result.to_dict()`.

    The record is inside the weights' file too, so the two cannot be parted. It is also returned.
    """
    check_model(model)
    state = state_of(model)
    record = {
        "delible": "weights",
        "format": FORMAT,
        "time": timestamp(),
        "versions": {"delible": delible.__version__, "torch": str(torch.__version__)},
        "digest": digest_of(state),
        "made": dict(made or {}),
    }
    with output(record_path(path)) as beside, output(path) as stream:
        stream.write(state_bytes(state, record))
        beside.write(json_bytes(record))
    return record


def load_weights(model: nn.Module, path: PathLike) -> dict[str, Any]:
    """Load safetensors or a PyTorch state dict into the model, and return the record, or {} if there is none.

    The prefixes that DataParallel and torch.compile add are ignored. Any other difference in names or shapes
    raises `InputError` before the model is touched.
    """
    check_model(model)
    state, record = _read(Path(path))
    own = model.state_dict()
    if state.keys() != own.keys():
        names = {_WRAPPERS.sub("", name): name for name in own}
        state = {names.get(_WRAPPERS.sub("", name), name): tensor for name, tensor in state.items()}
    faults = {
        # Older files lack this counter.
        "missing": [name for name in own if name not in state and not name.endswith("num_batches_tracked")],
        "not in the model": [name for name in state if name not in own],
        "of another shape": [name for name in own if name in state and own[name].shape != state[name].shape],
        "NaN": [name for name, tensor in state.items() if tensor.isnan().any()],
    }
    if found := [f"{fault}: {listed(names_, 3)}" for fault, names_ in faults.items() if names_]:
        raise InputError(f"The weights in {path} do not fit the model ({'; '.join(found)}).")
    model.load_state_dict({**own, **state})
    return record


def _read(path: Path) -> tuple[State, dict[str, Any]]:
    with path.open("rb") as stream:
        is_safetensors = stream.read(9)[8:] == b"{"
    if is_safetensors or path.suffix == ".safetensors":
        state, record = read_state(path)
        if record and record.get("delible") != "weights":
            raise InputError(f"{path} is a checkpoint of unfinished training, not a model's weights.")
        if record.get("format", FORMAT) > FORMAT:
            raise InputError(f"{path} is from a newer delible. Upgrade delible to read it.")
        if record and record["digest"] != digest_of(state):
            raise InputError(f"{path} is damaged: its weights do not match their digest.")
        return state, record
    if torch.__version__ < "2.10":  # before that, a crafted file could run code despite weights_only
        raise InputError(f"Loading {path} safely needs torch 2.10 or later. Upgrade torch, or use safetensors.")
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, IndexError, KeyError):
        raise InputError(
            f"{path} is not a plain state dict, and no code in it will be run. Save model.state_dict()."
        ) from None
    for key in ("state_dict", "model_state_dict", "model", "net"):
        if isinstance(saved, Mapping) and isinstance(saved.get(key), Mapping):
            saved = saved[key]
    if not isinstance(saved, Mapping) or not all(isinstance(one, Tensor) for one in saved.values()):
        raise InputError(f"{path} holds no state dict. Save model.state_dict().")
    return dict(saved), {}
