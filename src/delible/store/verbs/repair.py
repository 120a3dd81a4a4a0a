"""`repair`: make all derived files again from the records, and carry out the log's erasures again on those."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from delible.errors import DamagedStoreError, MissingKeyError, StoreError
from delible.evidence.barred import Barred
from delible.evidence.history import History
from delible.evidence.log import Log
from delible.evidence.mending import Mending
from delible.evidence.remedies import Remedies
from delible.exact.partitions import part_count
from delible.messages import counted, listed, notify
from delible.store.files.layout import StoreFolder
from delible.store.files.manifest import MANIFEST, Manifest
from delible.store.files.rebuild import fitted, read_table, settings_in
from delible.store.files.shards import shard_of
from delible.store.files.snapshot import Snapshot, load_snapshot, new_model, require_scheme
from delible.store.files.transaction import StoreTransaction
from delible.store.records.edit import Edit, build_table
from delible.store.records.search import find_barred
from delible.store.records.settings import StoreSettings
from delible.store.records.table import Resources, Table


def repair(
    transaction: StoreTransaction, remedies: Remedies, vouched: Callable[[History], int] = lambda _: 0
) -> dict[str, Any]:
    """The transaction has not recovered. `vouched` counts the requests that the log lacks and a register has."""
    folder, resources = transaction.folder, transaction.resources
    with suppress(DamagedStoreError, MissingKeyError):
        transaction.recover()
    transaction.distrust()
    folder.clear_staging()
    manifest = _manifest(folder)
    settings = _settings(transaction, manifest)
    stored = _records(folder, settings, manifest, resources)
    new_model(settings).check_room(stored.summary.rows, resources)
    with transaction.staging() as staging:
        mending = remedies.mend(transaction.log, staging)
        mending = remedies.concluded(
            mending._replace(doubt=[]) if len(mending.doubt) <= vouched(mending.history) else mending
        )
        back, new = _without(mending.barred, transaction, settings, stored, staging)
        fingerprints = {new.fingerprint, *([manifest.fingerprint] if manifest else [])}
        restored = mending.ends_at(fingerprints, new.counts()) is False
        findings = _state_findings(folder, manifest, new, back)
        if restored and (readmitted := mending.readmitted()).size:
            back, new = _without(mending.barred.plus(readmitted.pseudonyms()), transaction, settings, stored, staging)
        findings += _record_findings(mending, restored, back) + mending.findings
        counts = {"erased_again": len(back), "rows_removed": sum(back.values()), "findings": findings}
        transaction.commit(mending.entry(counts | new.counts()), new, staging)
    if strays := folder.strays():
        notify(f"These files are not part of the store, and are left for you to remove: {listed(strays)}.")
    return new.status() | counts | {"unchecked": mending.unchecked}


def _without(
    people: Barred, transaction: StoreTransaction, settings: StoreSettings, stored: Table, staging: Path
) -> tuple[dict[str, int], Snapshot]:
    """The rows that each of these people has, and a fresh store of the others."""
    rows = find_barred(stored.shards, people, transaction.log.key, transaction.resources)
    edit = Edit.erasing(rows, len(stored.shards))
    table = build_table(settings, stored.shards, edit, staging, transaction.resources)
    return rows, fitted(new_model(settings), table, transaction.resources)


def _manifest(folder: StoreFolder) -> Manifest | None:
    with suppress(DamagedStoreError):
        require_scheme(folder.root, manifest := folder.manifest())
        return manifest
    return None


def _settings(transaction: StoreTransaction, manifest: Manifest | None) -> StoreSettings:
    """A manifest that matches its fingerprint is best, and the log's signed copy next."""
    root, head = transaction.folder.root, transaction.log.signed_head()
    with suppress(DamagedStoreError):
        if manifest:
            return load_snapshot(root, manifest).settings
    if settings := (head and settings_in(head.settings)) or (manifest and settings_in(manifest.settings)):
        return settings
    raise StoreError(f"The settings of {root} are lost. Restore {MANIFEST} from any backup, and repair it again.")


def _records(folder: StoreFolder, settings: StoreSettings, manifest: Manifest | None, resources: Resources) -> Table:
    """The shards that the manifest names or, failing that, the folder's files if they are one whole set."""
    fault: StoreError = StoreError(
        f"The manifest of {folder.root} is damaged, and the files under records/ are not those of one state. Copy a "
        "backup over all but the log, and repair it again."
    )
    if manifest:
        try:
            return read_table(settings, [folder.root / "records" / name for name in manifest.records], resources)
        except DamagedStoreError as error:
            fault = error
    with suppress(DamagedStoreError):
        table = _in_order(read_table(settings, paths, resources)) if (paths := folder.record_files()) else None
        if table and _is_logged(Log(folder.root / "log"), settings, table, resources):
            return table
    raise fault


def _is_logged(log: Log, settings: StoreSettings, table: Table, resources: Resources) -> bool:
    """By the last entry's count or, if that is damaged too, by the state that the head binds."""
    with suppress(DamagedStoreError):
        return table.summary.rows == log.last["rows"]
    head = log.signed_head()
    return bool(
        head and head.binds({"seal": head.seal}, fitted(new_model(settings), table, resources).fingerprint, log.key)
    )


def _in_order(files: Table) -> Table | None:
    """Each file in its shard's place, if each place has one. Empty shards share a file."""
    count, parts = part_count(files.summary.rows), list(zip(files.shards, files.summaries, strict=True))
    places = [set(shard_of(shard.ids(), count).tolist()) for shard in files.shards]
    filled = {min(own): part for own, part in zip(places, parts, strict=True) if len(own) == 1}
    empty = [part for own, part in zip(places, parts, strict=True) if not own]
    if len(filled) + len(empty) < len(parts) or (len(filled) < count and not empty):
        return None
    shards, summaries = zip(*(filled.get(number) or empty[0] for number in range(count)), strict=True)
    return Table(files.schema, files.scale, shards, summaries)


def _state_findings(folder: StoreFolder, manifest: Manifest | None, new: Snapshot, back: dict[str, int]) -> list[str]:
    with suppress(DamagedStoreError):
        if manifest and (load_snapshot(folder.root, manifest).fingerprint == new.fingerprint or back):
            return []
    return ["The manifest or files under state/ were lost or wrong. They were made again from the records."]


def _record_findings(mending: Mending, restored: bool, back: dict[str, int]) -> list[str]:
    findings = []
    if back:
        findings.append(
            f"{counted(len(back), 'erased person', 'erased people')} had come back, and had to be erased again."
        )
    if restored:
        rows = f" The log ended at {counted(mending.last['rows'], 'row')}." if mending.last else ""
        findings.append(
            f"The records are not those that the log ended at, as after a restore from a backup.{rows} Additions and "
            "updates since the backup are lost: send them again. If it is the log that came from a backup, it lacks "
            "the later erasures: before anything else, send those lists to `forget` again, passing over unknown ids."
        )
    return findings
