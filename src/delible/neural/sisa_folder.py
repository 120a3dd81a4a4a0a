"""A saved SISA ensemble: `sisa.json`, which is replaced last, and a file for each state, named by content."""

import os
import re
from itertools import chain
from pathlib import Path
from typing import Any

import filelock

from delible.disk import json_bytes, make_private_folder, read_json, replacing, sync_folder
from delible.errors import InputError
from delible.neural.training.states import State, digest_of, read_state, state_bytes

FORMAT = 1
_MANIFEST, _LOCK = "sisa.json", "sisa.lock"
_OURS = re.compile(r"[0-9a-f]{32}\.safetensors|\.[0-9a-f]{16}\.draft")


def _name(state: State) -> str:
    return f"{digest_of(state)[:32]}.safetensors"


def write(folder: Path, facts: dict[str, Any], states: list[list[State]]) -> None:
    if folder.exists() and (not folder.is_dir() or not _is_ours(folder)):
        raise InputError(f"{folder} already exists and is not a saved ensemble. Choose a new or empty folder.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    make_private_folder(folder)
    names = [[_name(state) for state in shard] for shard in states]
    with filelock.FileLock(folder / _LOCK, mode=0o600):
        for name, state in zip(chain(*names), chain(*states), strict=True):
            if not (folder / name).exists():
                with replacing(folder / name) as stream:
                    stream.write(state_bytes(state))
        sync_folder(folder)
        with replacing(folder / _MANIFEST) as stream:
            stream.write(json_bytes({"delible": "ensemble", "format": FORMAT, **facts, "states": names}))
        _sweep(folder, names)


def _is_ours(folder: Path) -> bool:
    others = (path for path in folder.iterdir() if path.name != _LOCK and not _OURS.fullmatch(path.name))
    return (folder / _MANIFEST).exists() or not any(others)


def _sweep(folder: Path, names: list[list[str]]) -> None:
    sync_folder(folder)
    for path in folder.iterdir():
        if _OURS.fullmatch(path.name) and not any(path.name in shard for shard in names):
            path.unlink()
    sync_folder(folder)


def read(folder: Path) -> tuple[dict[str, Any], list[list[State]]]:
    """It also deletes the stale states that an interrupted save left."""
    if not (folder / _MANIFEST).is_file():
        raise InputError(f"{folder} is not a saved ensemble.")
    if not os.access(folder, os.W_OK):
        return _read(folder)
    with filelock.FileLock(folder / _LOCK, mode=0o600):
        facts, states = _read(folder)
        _sweep(folder, facts["states"])
    return facts, states


def _read(folder: Path) -> tuple[dict[str, Any], list[list[State]]]:
    facts = read_json(folder / _MANIFEST, "ensemble", FORMAT)
    if not facts.keys() >= {"settings", "machine", "records", "states"}:
        raise InputError(f"The ensemble is damaged: {folder / _MANIFEST} is incomplete.")

    def state_named(name: str) -> State:
        if not (
            _OURS.fullmatch(name) and (folder / name).is_file() and _name(state := read_state(folder / name)[0]) == name
        ):
            raise InputError(f"The ensemble is damaged: {folder / name} is missing or does not match its name.")
        return state

    return facts, [[state_named(name) for name in shard] for shard in facts["states"]]
