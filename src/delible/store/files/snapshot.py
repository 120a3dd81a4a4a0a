"""One state of a store: its settings, its table and its model's state. It never changes."""

import hashlib
import json
from collections.abc import Container
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from delible.disk import replacing
from delible.errors import StoreError, damaged
from delible.exact.fingerprint import SCHEME, canonical_json
from delible.store.files.manifest import MANIFEST, Manifest
from delible.store.files.shards import ShardFile
from delible.store.models import family_of
from delible.store.models.protocol import Arrays, Model, Predictor, State
from delible.store.records.settings import StoreSettings
from delible.store.records.table import Table
from delible.table.summary import Summary


class Snapshot(NamedTuple):
    model: Model
    table: Table
    state: State
    fingerprint: str

    @classmethod
    def of(cls, model: Model, table: Table, state: State) -> "Snapshot":
        records = hashlib.sha256(canonical_json([shard.path.name for shard in table.shards])).hexdigest()
        return cls(model, table, state, model.fingerprint(records, state.result))

    @property
    def settings(self) -> StoreSettings:
        return self.model.settings

    def predictor(self) -> Predictor:
        return self.model.predictor(self.table, self.state.result)

    def counts(self) -> dict[str, int]:
        return {"rows": self.table.summary.rows, "subjects": self.table.summary.subjects}

    def status(self) -> dict[str, Any]:
        """What every verb's result starts with."""
        return self.counts() | {
            "columns": list(self.settings.schema.kinds),
            "fingerprint": self.fingerprint,
            "algorithm": self.settings.algorithm,
            "guarantee": self.model.GUARANTEE,
        }

    def filed_in(self, root: Path) -> "Snapshot":
        """With no rows in memory, and with the paths that its shards have once it is installed."""
        shards = [
            shard if shard.held is None and not shard.checked else _filed(shard, root) for shard in self.table.shards
        ]
        return self._replace(table=self.table.with_shards(shards))

    def save(self, folder: Path, filed: Container[str] = ()) -> Manifest:
        """Write the state's files into a folder, but for parts that are `filed` already. Returns the manifest."""
        summaries = b"[" + b",".join(summary.json for summary in self.table.summaries) + b"]"
        state, parts = {"summaries": _bytes_name(summaries)}, {"memos": dict[str, np.ndarray]()}
        # safetensors writes a strided array wrongly, and orders any metadata at random.
        for name, one in {**(self.state.memos or {}), **self.state.result}.items():
            parts.setdefault(name[: name.rfind("/") + 1] or "memos", {})[name] = np.ascontiguousarray(one)
        with replacing(folder / state["summaries"]) as stream:
            stream.write(summaries)
        for part, arrays in parts.items():
            state[part] = name = _arrays_name(arrays)
            if part == "memos" or name not in filed:
                with replacing(folder / name) as stream:
                    stream.write(safetensors.numpy.save(arrays))
        return Manifest(
            format=self.settings.format,
            scheme=SCHEME,
            settings=self.settings.to_dict(),
            rows=self.table.summary.rows,
            fingerprint=self.fingerprint,
            records=[shard.path.name for shard in self.table.shards],
            state=state,
            memo_version=self.model.MEMO_VERSION,
        )


def new_model(settings: StoreSettings) -> Model:
    return family_of(settings.algorithm)(settings)


def _filed(shard: ShardFile, root: Path) -> ShardFile:
    return replace(shard, path=root / "records" / shard.path.name, held=None, checked=False)


def _bytes_name(content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()[:32]}.json"


def _arrays_name(arrays: Arrays) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        little = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
        digest.update(canonical_json([name, little.dtype.str, little.shape]))
        digest.update(little.reshape(-1).view(np.uint8).data)
    return f"{digest.hexdigest()[:32]}.safetensors"


def require_scheme(root: Path, manifest: Manifest) -> None:
    if manifest.scheme != SCHEME:
        raise StoreError(f"{root} was made by a newer delible. Upgrade delible to open it.", "newer_format")


def load_snapshot(root: Path, manifest: Manifest) -> Snapshot:
    """The state is checked now, and each shard when it is read."""
    require_scheme(root, manifest)
    summaries = _load_summaries(root / "state" / manifest.state["summaries"])
    parts = [_load_arrays(root / "state" / name) for part, name in manifest.state.items() if part != "summaries"]
    arrays = {name: one for part in parts for name, one in part.items()}
    try:
        settings = StoreSettings.from_dict(manifest.settings)
        model, schema = new_model(settings), settings.schema
        shards = tuple(
            ShardFile(root / "records" / name, schema.arrow, summary.rows)
            for name, summary in zip(manifest.records, summaries, strict=True)
        )
        result = {name: one for name, one in arrays.items() if name.rpartition("/")[2] in model.RESULT}
        memos = {name: one for name, one in arrays.items() if name not in result}
        state = State(result, memos if manifest.memo_version == model.MEMO_VERSION else None)
        snapshot = Snapshot.of(model, Table(schema, settings.scale, shards, summaries), state)
        stated = manifest.fingerprint, manifest.rows, manifest.format, manifest.settings
        if (snapshot.fingerprint, snapshot.table.summary.rows, settings.format, settings.to_dict()) == stated:
            return snapshot
    except (KeyError, TypeError, ValueError):
        pass
    raise damaged(root / MANIFEST, "does not match its fingerprint")


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        raise damaged(path, "is missing") from None


def _load_summaries(path: Path) -> tuple[Summary, ...]:
    if _bytes_name(content := _content(path)) != path.name:
        raise damaged(path, "does not match its name")
    return tuple(Summary.from_dict(saved) for saved in json.loads(content))


def _load_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        arrays = safetensors.numpy.load(_content(path))
    except (safetensors.SafetensorError, KeyError):
        raise damaged(path, "cannot be decoded") from None
    if _arrays_name(arrays) != path.name:
        raise damaged(path, "does not match its name")
    return {name: array.copy() for name, array in arrays.items()}
