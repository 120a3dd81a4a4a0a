"""One state of a store: its settings, its table and its model's state. It never changes."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from delible.disk import replacing
from delible.errors import StoreError, damaged
from delible.exact.fingerprint import SCHEME, canonical_json
from delible.store.files.layout import MANIFEST, Manifest
from delible.store.files.shards import ShardFile
from delible.store.models import family_of
from delible.store.models.protocol import Arrays, Model, Predictor, State
from delible.store.records.settings import StoreSettings
from delible.store.records.table import Table
from delible.table.summary import Summary


class Snapshot(NamedTuple):
    settings: StoreSettings
    table: Table
    state: State
    fingerprint: str

    @classmethod
    def of(cls, settings: StoreSettings, table: Table, state: State) -> "Snapshot":
        records = hashlib.sha256(canonical_json([shard.path.name for shard in table.shards])).hexdigest()
        return cls(settings, table, state, new_model(settings).fingerprint(records, state.result))

    def predictor(self) -> Predictor:
        return new_model(self.settings).predictor(self.table, self.state.result)

    def counts(self) -> dict[str, int]:
        return {"rows": self.table.summary.rows, "subjects": self.table.summary.subjects}

    def status(self) -> dict[str, Any]:
        """What every verb's result starts with."""
        return self.counts() | {
            "columns": list(self.settings.schema.kinds),
            "fingerprint": self.fingerprint,
            "algorithm": self.settings.algorithm,
            "guarantee": "exact",
        }

    def filed_in(self, root: Path) -> "Snapshot":
        """With no rows in memory, and with the paths that its shards have once it is installed."""
        shards = [
            shard if shard.held is None and not shard.checked else _filed(shard, root) for shard in self.table.shards
        ]
        return self._replace(table=self.table.with_shards(shards))

    def save(self, folder: Path) -> Manifest:
        """Write the state's files into a folder, and return the manifest."""
        summaries = b"[" + b",".join(summary.json for summary in self.table.summaries) + b"]"
        # safetensors writes a strided array wrongly, and orders any metadata at random.
        arrays = {**(self.state.memos or {}), **self.state.result}
        arrays = {name: np.ascontiguousarray(one) for name, one in arrays.items()}
        state = {"summaries": _bytes_name(summaries), "memos": _arrays_name(arrays)}
        for name, content in ((state["summaries"], summaries), (state["memos"], safetensors.numpy.save(arrays))):
            with replacing(folder / name) as stream:
                stream.write(content)
        return Manifest(
            format=self.settings.format,
            scheme=SCHEME,
            settings=self.settings.to_dict(),
            rows=self.table.summary.rows,
            fingerprint=self.fingerprint,
            records=[shard.path.name for shard in self.table.shards],
            state=state,
            memo_version=family_of(self.settings.algorithm).MEMO_VERSION,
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
    arrays = _load_arrays(root / "state" / manifest.state["memos"])
    try:
        settings = StoreSettings.from_dict(manifest.settings)
        family, schema = family_of(settings.algorithm), settings.schema
        shards = tuple(
            ShardFile(root / "records" / name, schema.arrow, summary.rows)
            for name, summary in zip(manifest.records, summaries, strict=True)
        )
        memos = {name: one for name, one in arrays.items() if name not in family.RESULT}
        result = {name: arrays[name] for name in family.RESULT}
        state = State(result, memos if manifest.memo_version == family.MEMO_VERSION else None)
        snapshot = Snapshot.of(settings, Table(schema, settings.scale, shards, summaries), state)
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
