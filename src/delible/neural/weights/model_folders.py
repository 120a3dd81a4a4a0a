"""Hugging Face's `save_pretrained` folders, of whole models and of adapters."""

import json
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch import nn

from delible.disk import json_bytes, sync_folder
from delible.errors import InputError
from delible.messages import listed
from delible.neural.isolation import seeded, unwrapped
from delible.neural.training.states import State, digest_of, read_state
from delible.neural.weights import adapters

RECORD = "delible.json"
#: What a folder needs beside its weights. A trainer's checkpoints have not forgotten, so they stay behind.
_COMPANIONS = ("tokenizer*", "vocab.*", "merges.txt", "*.model", "*_tokens*.json", "*processor_config.json", "*.jinja")
#: Settings that change what weights of the same shapes compute.
_MODEL_SETTINGS = ("model_type", "num_attention_heads", "hidden_act")
_ADAPTER_SETTINGS = ("lora_alpha", "alpha_pattern", "use_rslora", "use_dora")


def has_folder_form(model: nn.Module) -> bool:
    return hasattr(unwrapped(model), "save_pretrained")


def check_output(folder: Path) -> None:
    """Only an empty folder is replaced, or one that holds just what delible wrote."""
    if not folder.absolute().parent.is_dir() or (folder.exists() and not folder.is_dir()):
        raise InputError(f"Cannot write the folder {folder}: it is a file, or the folder above it does not exist.")
    ours = {RECORD, *read_record(folder).get("files", ())}
    if others := sorted(path.name for path in folder.glob("*") if path.name not in ours):
        raise InputError(f"{folder} already holds {listed(others)}. Choose a new or empty folder.")


def write(model: nn.Module, folder: Path, record: dict[str, Any], beside: Callable[[Path], Any]) -> dict[str, Any]:
    """The folder appears whole. `beside` adds files to it. Returns the record, with the digest and the files' names."""
    with tempfile.TemporaryDirectory(".draft", ".", folder.resolve().parent) as staging:
        (draft := Path(staging, "new")).mkdir(0o700)
        beside(draft)
        inner: Any = unwrapped(model)
        adapters.save(inner, draft) if hasattr(inner, "get_base_model") else inner.save_pretrained(draft)
        record = record | {"digest": digest(draft), "files": sorted(path.name for path in draft.iterdir())}
        (draft / RECORD).write_bytes(json_bytes(record))
        if folder.exists():
            folder.resolve().rename(Path(staging, "old"))
        draft.rename(folder.resolve())
    sync_folder(folder.resolve().parent)
    return record


def copy_companions(source: Path, target: Path) -> None:
    for path in (path for pattern in _COMPANIONS for path in source.glob(pattern) if path.is_file()):
        shutil.copyfile(path, target / path.name)


def digest(folder: Path) -> str:
    return digest_of({name: one for file in folder.glob("*.safetensors") for name, one in read_state(file)[0].items()})


def read_record(folder: Path) -> dict[str, Any]:
    return _read_json(folder / RECORD) if (folder / RECORD).exists() else {}


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (TypeError, ValueError):
        raise InputError(f"{path} is damaged: it is not a JSON object.") from None


def load(model: nn.Module, folder: Path, check: Callable[[State, State], None]) -> None:
    """`check` is given the model's tensors and the folder's, before the model is touched."""
    inner: Any = unwrapped(model)
    if not has_folder_form(model):
        raise InputError(f"{folder} is a folder, but the model is not a Hugging Face one. Name the weights' file.")
    if not (is_adapter := (folder / adapters.CONFIG).is_file()) and not (folder / "config.json").is_file():
        raise InputError(f"{folder} is not a save_pretrained folder: it has no config.json or {adapters.CONFIG}.")
    if is_adapter != hasattr(inner, "get_base_model"):
        kinds = ("an adapter", "has none") if is_adapter else ("a whole model", "is a PeftModel")
        raise InputError(f"{folder} holds {kinds[0]}, but the model {kinds[1]}. Build it as it was trained.")
    (_load_adapter if is_adapter else _load_whole)(inner, folder, check)


def _check_settings(folder: Path, saved: dict[str, Any], config: Any, names: tuple[str, ...]) -> None:
    if differ := [name for name in names if name in saved and saved[name] != getattr(config, name, None)]:
        raise InputError(f"{folder} has another {listed(differ)} than the model. Build it as it was trained.")


def _load_adapter(model: Any, folder: Path, check: Callable[[State, State], None]) -> None:
    _check_settings(folder, _read_json(folder / adapters.CONFIG), model.active_peft_config, _ADAPTER_SETTINGS)
    adapters.load(model, folder, check)


def _load_whole(model: Any, folder: Path, check: Callable[[State, State], None]) -> None:
    """Through `from_pretrained`, which knows the files' layouts and their older names for weights."""
    _check_settings(folder, _read_json(folder / "config.json"), model.config, _MODEL_SETTINGS)
    try:
        with seeded(0):
            saved, faults = type(model).from_pretrained(folder, local_files_only=True, output_loading_info=True)
    except Exception as error:  # its errors have no common class
        raise InputError(f"{folder} cannot be read as a {type(model).__name__}: {error}") from None
    state = {name: one for name, one in saved.state_dict().items() if name not in faults["missing_keys"]}
    check(model.state_dict(), state)
    model.load_state_dict(state)
    model.config.id2label, model.config.label2id = saved.config.id2label, saved.config.label2id
