"""Making a store's state from its records alone, for when the derived files are lost or in doubt."""

import json
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path

from delible.store.files.layout import StoreFolder
from delible.store.files.manifest import Manifest
from delible.store.files.shards import UNKNOWN, ShardFile
from delible.store.files.snapshot import Snapshot, new_model, require_scheme
from delible.store.models.protocol import Model
from delible.store.records.settings import StoreSettings
from delible.store.records.table import Resources, Table
from delible.table.schema import Schema
from delible.table.summary import Summary, summarise


def fitted(model: Model, table: Table, resources: Resources) -> Snapshot:
    """A fresh fit by a new model, which keeps nothing."""
    try:
        return Snapshot.of(model, table, model.update(table, None, resources._replace(keep=False)))
    finally:
        model.wipe()


def read_table(settings: StoreSettings, paths: Sequence[Path], resources: Resources) -> Table:
    """Raises if any of the shards is damaged."""
    shards, summaries = zip(*resources.executor.map(partial(_read, settings.schema), paths, "Reading"), strict=True)
    return Table(settings.schema, settings.scale, shards, summaries)


def _read(schema: Schema, path: Path) -> tuple[ShardFile, Summary]:
    summary = summarise(ShardFile(path, schema.arrow, UNKNOWN).records(), schema)
    return ShardFile(path, schema.arrow, summary.rows), summary


def settings_in(saved: object) -> StoreSettings | None:
    return _settings_in(json.dumps(saved))


@lru_cache(maxsize=64)  # a request asks for each store's id column many times
def _settings_in(text: str) -> StoreSettings | None:
    try:
        settings = StoreSettings.from_dict(json.loads(text))
        return settings if settings.algorithm and settings.schema.arrow else None
    except (KeyError, TypeError, ValueError):
        return None


def derive_snapshot(folder: StoreFolder, manifest: Manifest, resources: Resources) -> Snapshot | None:
    """The state that the manifest names, or None if its records and settings give another."""
    require_scheme(folder.root, manifest)
    if not (settings := settings_in(manifest.settings)):
        return None
    table = read_table(settings, [folder.root / "records" / name for name in manifest.records], resources)
    try:
        snapshot = fitted(new_model(settings), table, resources)
    except (KeyError, TypeError):  # the model's own settings were harmed
        return None
    return snapshot if snapshot.fingerprint == manifest.fingerprint else None
