"""`show`: the model in the user's own units."""

from typing import Any

from delible.disk import PathLike
from delible.errors import InputError
from delible.store.describe.profiles import draft
from delible.store.files.snapshot import Snapshot
from delible.store.records.table import Resources
from delible.store.verbs.output import OutputRows


def show(snapshot: Snapshot, resources: Resources, profiles: PathLike | None = None) -> dict[str, Any]:
    if profiles is not None and "profiles" not in snapshot.model.TAKES:
        raise InputError("Only a segmentation has profiles.")
    shown = snapshot.status() | snapshot.model.describe(snapshot.table, snapshot.state.result, resources)
    if profiles is not None:
        drafted = draft(snapshot.table, snapshot.state.result["centres"], shown)
        OutputRows(drafted.schema, [drafted], records=True).deliver(profiles)
    return shown
