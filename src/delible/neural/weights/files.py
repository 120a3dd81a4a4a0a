"""Saving weights with a record of how they were made and whom they forgot, and loading anyone's, strictly."""

import pickle
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

import delible
from delible.disk import json_bytes, output, read_json, timestamp
from delible.errors import InputError
from delible.messages import listed
from delible.neural.training.calling import check_model
from delible.neural.training.resumable import PathLike
from delible.neural.training.states import digest_of, from_tensors, read_state, state_bytes, state_of
from delible.neural.weights import adapters, model_folders
from delible.neural.weights.erased import Erased

FORMAT = 2
_WRAPPERS = re.compile(r"^(module\.|_orig_mod\.)+|(?<=\.)_orig_mod\.")


def is_folder(model: nn.Module, path: PathLike) -> bool:
    """Whether the weights will be saved as a folder. It also checks the name, so call it before long work."""
    if Path(path).suffix == ".safetensors":
        if not Path(path).absolute().parent.is_dir() or Path(path).is_dir():
            raise InputError(f"Cannot write {path}: it is a folder, or its folder does not exist.")
        return False
    if not model_folders.has_folder_form(model) or Path(path).suffix in (".pt", ".pth", ".bin"):
        raise InputError(f"Weights are saved as safetensors, so {path} must end in .safetensors.")
    model_folders.check_output(Path(path))
    return True


def save_weights(model: nn.Module, path: PathLike, made: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Write `path`, and beside it `path`.json: a record that holds `made`, such as `Result.to_dict()`.

    The record lists whom the model has forgotten, and is inside the weights' file too, so the two cannot be parted.
    It is also returned. Given a name without .safetensors, a Hugging Face model is written as a `save_pretrained`
    folder, with the record in delible.json.
    """
    return write(model, Path(path), made or {}, lambda _: None)


def write(model: nn.Module, path: Path, made: Mapping[str, Any], beside: Callable[[Path], Any]) -> dict[str, Any]:
    """`beside` adds files to a folder."""
    check_model(model)
    erased = Erased.of(model)
    record = {
        "delible": "weights",
        "format": FORMAT,
        "time": timestamp(),
        "versions": {"delible": delible.__version__, "torch": str(torch.__version__)},
        "digest": None,
        "made": dict(made) | ({"so_far": erased._asdict()} if erased.by else {}),
    }
    adapters.remark_on_idle(model)
    if is_folder(model, path):
        return model_folders.write(model, path, record, beside)
    idle = adapters.idle_weights(model)
    state = {name: one for name, one in state_of(model).items() if _WRAPPERS.sub("", name) not in idle}
    record["digest"] = digest_of(state)
    with output(f"{path}.json") as copy, output(path) as stream:
        stream.write(state_bytes(state, record))
        copy.write(json_bytes(record))
    return record


def load_weights(model: nn.Module, path: PathLike) -> dict[str, Any]:
    """Load safetensors, a PyTorch state dict or a `save_pretrained` folder. Returns the record, or {} if none.

    The model then knows whom the weights have forgotten. The prefixes that DataParallel and torch.compile add are
    ignored. Any other difference in names or shapes raises `InputError` before the model is touched.
    """
    check_model(model)
    if (path := Path(path)).is_dir():
        record = model_folders.read_record(path)
        _check_record(path, record, lambda: model_folders.digest(path))
        model_folders.load(model, path, partial(_check_fit, path))
    else:
        state, record = _read(path)
        own, idle = model.state_dict(keep_vars=True), adapters.idle_weights(model)
        state = {name: one for name, one in own.items() if _WRAPPERS.sub("", name) in idle} | _renamed(own, state)
        _check_fit(path, own, state)
        model.load_state_dict({**own, **state})
        record = record or _record_beside(path)
    Erased.read(record.get("made", {}).get("so_far")).mark(model)
    return record


def erased_beside(path: Path) -> Erased:
    """Whom the weights here have forgotten, if there are any. A file's record outlasts it, in the copy."""
    record, copy = model_folders.read_record(path) if path.is_dir() else {}, Path(f"{path}.json")
    if path.is_file():
        with suppress(InputError):
            record = read_state(path, tensors=False)[1] or _record_beside(path)
    if not record and copy.is_file():
        with suppress(InputError):
            record = read_json(copy, "weights", FORMAT)
    return Erased.read(record.get("made", {}).get("so_far"))


def _record_beside(path: Path) -> dict[str, Any]:
    """For the weights' own file in a folder that delible wrote."""
    record = model_folders.read_record(path.parent)
    return record if path.name in record.get("files", ()) else {}


def _renamed(own: Mapping[str, Any], state: dict[str, Any]) -> dict[str, Any]:
    """By the model's names. A file may hold tied weights under just one of theirs."""
    if state.keys() != own.keys():
        names = {_WRAPPERS.sub("", name): name for name in own}
        state = {names.get(_WRAPPERS.sub("", name), name): tensor for name, tensor in state.items()}
    held = {id(own[name]): one for name, one in state.items() if isinstance(own.get(name), Tensor)}
    return {name: held[id(one)] for name, one in own.items() if id(one) in held} | state


def _check_fit(path: Path, own: Mapping[str, Any], state: Mapping[str, Any]) -> None:
    tensors = {name: one for name, one in state.items() if isinstance(one, Tensor)}
    shaped = {name: one for name, one in own.items() if isinstance(one, Tensor) and not is_lazy(one)}
    faults = {
        # Older files lack this counter.
        "missing": [name for name in own if name not in state and not name.endswith("num_batches_tracked")],
        "not in the model": [name for name in state if name not in own],
        "of another shape": [name for name in shaped if name in tensors and shaped[name].shape != tensors[name].shape],
        "NaN": [name for name, tensor in tensors.items() if tensor.isnan().any()],
    }
    if found := [f"{fault}: {listed(names, 3)}" for fault, names in faults.items() if names]:
        raise InputError(f"The weights in {path} do not fit the model ({'; '.join(found)}).")


def _check_record(path: Path, record: dict[str, Any], digest: Callable[[], str]) -> None:
    if record and record.get("delible") != "weights":
        raise InputError(f"{path} is a checkpoint of unfinished training, not a model's weights.")
    if record.get("format", FORMAT) > FORMAT:
        raise InputError(f"{path} is from a newer delible. Upgrade delible to read it.")
    if record and record["digest"] != digest():
        raise InputError(f"{path} is damaged: its weights do not match their digest.")


def _read(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    with path.open("rb") as stream:
        is_safetensors = stream.read(9)[8:] == b"{"
    if is_safetensors or path.suffix == ".safetensors":
        state, record = read_state(path)
        _check_record(path, record, lambda: digest_of(state))
        return from_tensors(state), record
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
    if not isinstance(saved, Mapping) or not all(
        isinstance(one, Tensor) or str(name).endswith("_extra_state") for name, one in saved.items()
    ):
        raise InputError(f"{path} holds no state dict. Save model.state_dict().")
    return dict(saved), {}
