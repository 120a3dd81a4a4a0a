"""`export`: the model without its records, and reading it back."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from delible.disk import PathLike, output, read_json
from delible.errors import InputError
from delible.store.describe.columns import remark_on_rare
from delible.store.files.snapshot import Snapshot
from delible.store.models import family_of
from delible.store.models.protocol import TRAILER, Predictor
from delible.store.records.table import Resources
from delible.table.encoded import EncodedText

FORMAT = 3


def export(snapshot: Snapshot, path: PathLike | None, resources: Resources) -> dict[str, Any]:
    snapshot.model.remark_on_export(snapshot.table, snapshot.state.result, resources)
    remark_on_rare(snapshot.table, resources)
    predictor = snapshot.predictor()
    exported = {"delible": "export", **predictor.to_dict(), "fingerprint": snapshot.fingerprint}
    if text := snapshot.settings.schema.text:
        exported |= {"format": max(3, exported["format"]), "text": text._asdict()}
    if path is not None:
        with output(path) as stream:
            stream.write(predictor.file(exported, str(path)))
    return exported


def load_export(path: Path) -> Predictor:
    saved = read_json(path, "export", FORMAT, after=TRAILER)
    try:
        predictor = family_of(saved.get("algorithm", "kmeans")).PREDICTOR.from_dict(saved)
        if not all(
            isinstance(name, str) for name in ("" if saved["id"] is None else saved["id"], *predictor.schema.kinds)
        ):
            raise TypeError
        if text := EncodedText.from_dict(saved):
            return replace(predictor, schema=replace(predictor.schema, text=text))  # type: ignore[type-var]
        return predictor
    except (KeyError, OverflowError, TypeError, ValueError):
        raise InputError(f"{path} is a damaged export. Export the store again.") from None
