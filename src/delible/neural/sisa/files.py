"""A saved SISA ensemble: `sisa.json`, which is replaced last, and the states in files that are named by content.

In format 2 a state is several files, so that frozen weights are held once. Without those, it is still format 1.
Format 3 is a language model's, whose slices train alone. Its folder may also hold its last state as a plain adapter.
"""

import os
import re
from collections import ChainMap
from contextlib import AbstractContextManager, nullcontext, suppress
from itertools import chain
from pathlib import Path
from typing import Any

import filelock
import torch

from delible.disk import json_bytes, make_private_folder, read_json, replacing, sync_folder
from delible.errors import InputError
from delible.neural.training.states import State, digest_of, read_state, state_bytes
from delible.neural.weights import adapters

FORMAT = 3
MANIFEST, _LOCK = "sisa.json", "sisa.lock"
_OURS = re.compile(r"[0-9a-f]{32}\.safetensors|\.[0-9a-f]{16}\.draft")


class DamagedEnsembleError(InputError):
    """An ensemble's files are not what it wrote."""


def _name(state: State) -> str:
    return f"{digest_of(state)[:32]}.safetensors"


def locked(folder: Path) -> AbstractContextManager[Any]:
    """It may be taken again by its holder. A read-only folder needs none."""
    if not os.access(folder, os.W_OK):
        return nullcontext()
    return filelock.FileLock(folder.resolve() / _LOCK, mode=0o600, is_singleton=True)


def _common(states: list[State], names: set[str]) -> State:
    first = {name: states[0][name] for name in names if all(name in state for state in states)}
    return {
        name: one
        for name, one in first.items()
        if all(state[name] is one or torch.equal(state[name], one) for state in states)
    }


def _in_parts(states: list[list[State]], frozen: set[str]) -> tuple[dict[str, State], list[list[list[str]]]]:
    """The files by name, and each state's: the frozen weights that all share, those of its shard, and the rest."""
    files: dict[str, State] = {}

    def named(part: State) -> list[str]:
        files[name := _name(part)] = part
        return [name]

    everyones, names = _common(list(chain(*states)), frozen), []
    first = named(everyones) if everyones else []
    for shard in states:
        own = _common(shard, frozen - everyones.keys())
        shared = first + (named(own) if own else [])
        rests = (
            {name: one for name, one in state.items() if name not in everyones and name not in own} for state in shard
        )
        names.append([shared + named(rest) for rest in rests])
    return files, names


def write(
    folder: Path, facts: dict[str, Any], states: list[list[State]], frozen: set[str], adapter: dict[str, bytes]
) -> None:
    """The old adapter goes before the manifest changes, so that none outlasts an erasure."""
    if folder.exists() and (not folder.is_dir() or not _is_ours(folder)):
        raise InputError(f"{folder} already exists and is not a saved ensemble. Choose a new or empty folder.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    make_private_folder(folder)
    files, names = _in_parts(states, frozen)
    if "alone" in facts["settings"]:
        manifest = {"delible": "ensemble", "format": FORMAT, **facts, "states": names, "adapter": sorted(adapter)}
    elif frozen or facts["settings"]["recipe"].keys() & {"loss", "collate"}:
        manifest = {"delible": "ensemble", "format": 2, **facts, "states": names}
    else:
        manifest = {"delible": "ensemble", "format": 1, **facts, "states": [list(chain(*shard)) for shard in names]}
    with locked(folder):
        for name, part in files.items():
            if not (folder / name).exists():
                with replacing(folder / name) as stream:
                    stream.write(state_bytes(part))
        for name in (adapters.WEIGHTS, adapters.CONFIG):
            (folder / name).unlink(missing_ok=True)
        sync_folder(folder)
        with replacing(folder / MANIFEST) as stream:
            stream.write(json_bytes(manifest))
        _sweep(folder, set(files))
        keep_adapter(folder, adapter)


def keep_adapter(folder: Path, adapter: dict[str, bytes]) -> None:
    """Write what is missing of it, as after a kill. Other weights in its place may hold anyone."""
    if adapter and (path := folder / adapters.WEIGHTS).exists() and path.read_bytes() != adapter[adapters.WEIGHTS]:
        raise DamagedEnsembleError(
            f"The ensemble is damaged: {path} is not its adapter, and may hold erased people. Delete it, and the next "
            "command writes the right one."
        )
    for name, content in adapter.items():
        if not (folder / name).exists() and os.access(folder, os.W_OK):
            with replacing(folder / name) as stream:
                stream.write(content)


def _is_ours(folder: Path) -> bool:
    others = (path for path in folder.iterdir() if path.name != _LOCK and not _OURS.fullmatch(path.name))
    return (folder / MANIFEST).exists() or not any(others)


def _sweep(folder: Path, names: set[str]) -> None:
    sync_folder(folder)
    for path in folder.iterdir():
        if _OURS.fullmatch(path.name) and path.name not in names:
            path.unlink()
    sync_folder(folder)


def read(folder: Path) -> tuple[dict[str, Any], list[list[State]]]:
    """It also deletes the stale states that an interrupted save left."""
    check_is_ensemble(folder)
    with locked(folder):
        facts, names = _manifest(folder)
        files = {name: _state_named(folder, name) for name in _all(names)}
        if os.access(folder, os.W_OK):
            _sweep(folder, set(files))
    return facts, [[dict(ChainMap(*(files[name] for name in parts))) for parts in shard] for shard in names]


def check_is_ensemble(folder: Path) -> None:
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} is not a saved ensemble.")


def own_files(folder: Path) -> set[str]:
    facts, names = _manifest(folder)
    return {MANIFEST, _LOCK, *_all(names), *facts.get("adapter", ())}


def _all(names: list[list[list[str]]]) -> set[str]:
    return {name for shard in names for parts in shard for name in parts}


def _manifest(folder: Path) -> tuple[dict[str, Any], list[list[list[str]]]]:
    facts = read_json(folder / MANIFEST, "ensemble", FORMAT)
    if not facts.keys() >= {"settings", "machine", "records", "states"}:
        raise DamagedEnsembleError(f"The ensemble is damaged: {folder / MANIFEST} is incomplete.")
    return facts, [[[one] if isinstance(one, str) else one for one in shard] for shard in facts["states"]]


def _state_named(folder: Path, name: str) -> State:
    with suppress(InputError):
        if _OURS.fullmatch(name) and (folder / name).is_file() and _name(state := read_state(folder / name)[0]) == name:
            return state
    raise DamagedEnsembleError(f"The ensemble is damaged: {folder / name} is missing or does not match its name.")
