"""Files in a folder that are no member's. `verify` fails on an old export or on weights, and names the rest."""

import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from delible.disk import read_json
from delible.errors import InputError, StoreError
from delible.evidence.checks import Inspected
from delible.evidence.outcome import Check, check
from delible.evidence.register import REQUESTS
from delible.folder.folder import Folder
from delible.folder.weights import is_weights
from delible.messages import listed
from delible.store.models.protocol import TRAILER

_EXPORT = re.compile(rb'\W*\{\s*"delible"\s*:\s*"export"')
_HARMLESS = re.compile(rb'\W*\{[^{]*"delible"\s*:\s*"receipt"|-----BEGIN PUBLIC KEY-----|\0\0\0\x01Bud1|\Z')


def _start_of(path: Path) -> bytes | None:
    """None for what cannot be read, such as a pipe."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as stream:
                return stream.read(4096)
    return None


def _exported(path: Path) -> str | None:
    """The fingerprint, if it is an export. That of one in LightGBM's format is in its last line."""
    start = _start_of(path) or b""
    if not _EXPORT.match(start) and not (start.startswith(b"tree\n") and TRAILER in path.read_bytes()):
        return None
    with suppress(InputError):
        return str(read_json(path, "export", sys.maxsize, after=TRAILER).get("fingerprint"))
    return "damaged"


def _untracked(folder: Folder, names: Sequence[str]) -> list[str]:
    if not names:
        return []
    paths = []
    with suppress(StoreError):
        paths = [path.resolve() for one in folder.tracked for path in one.paths]
    return [name for name in names if not any((folder.path / name).resolve().is_relative_to(one) for one in paths)]


def unknown_weights(folder: Folder) -> list[str]:
    """The networks that are no member. Any of them may hold anybody."""
    # Each request asks, and a folder may hold thousands of receipts.
    paths = {name: folder.path / name for name in folder.contents.loose if not name.endswith(".json")}
    files = [name for name, path in paths.items() if is_weights(path, _start_of(path))]
    schemas = [settings.schema for one in folder.stores if (settings := one.settings())] if files else []
    encoders = {Path(one.text.encoder) for one in schemas if one.text}  # which the stores' own claims name
    files = [name for name in files if (folder.path / name).parent.resolve() not in encoders]
    return _untracked(folder, [*folder.contents.networks, *files])


def uncovered(folder: Folder) -> list[str]:
    """Receipts, public keys and exports are left out."""
    starts = {name: _start_of(folder.path / name) for name in _untracked(folder, folder.contents.loose)}
    files = [
        name
        for name, start in starts.items()
        if start is None or not (_HARMLESS.match(start) or _exported(folder.path / name))
    ]
    return [*_untracked(folder, folder.contents.networks), *folder.contents.registers, *files]


def check_loose_files(folder: Folder, found: dict[str, Inspected]) -> list[Check]:
    checks, current = [], {one.status["fingerprint"] for one in found.values() if one.witness and one.status}
    exports = {
        name: fingerprint
        for name in _untracked(folder, folder.contents.loose)
        if (fingerprint := _exported(folder.path / name))
    }
    entries = [entry for one in found.values() if one.history for entry in one.history.entries.values()]
    erasures = any(entry["action"] in REQUESTS for entry in entries) or any(
        one.witness and one.witness.barred.size for one in found.values()
    )
    with suppress(StoreError):
        erasures = erasures or bool(folder.register and (folder.register.log.barred.size or folder.register.requests()))
    stale = [name for name, fingerprint in exports.items() if fingerprint not in current and erasures]
    with suppress(StoreError):
        for model in (one for one in folder.tracked if one.kind == "export"):
            history = found[model.record["store"]].history if model.record["store"] in found else None
            later = (
                [one for number, one in history.entries.items() if number > model.record["entry"]] if history else []
            )
            unknown = history is None and model.path is not None and _exported(model.path) not in current
            stale += [model.name] * (unknown or any(one["action"] in REQUESTS and one["erased"] > 0 for one in later))
    if stale:
        checks.append(
            check(
                "exports",
                False,
                f"These exports may be from before an erasure: {listed(stale, 10)}. Export again, or delete them.",
            )
        )
    elif exports:
        checks.append(check("exports", True, f"No erasure has come after {listed(exports, 10)}."))
    if weights := unknown_weights(folder):
        advice = (
            f"Verify {folder.register.root.parent}, which has the register."
            if folder.register and not folder.is_whole
            else "Track each, train it under the folder's register, or remove it."
        )
        checks.append(check("weights", False, f"It is not known who is in {listed(weights, 10)}. {advice}"))
    if names := [name for name in uncovered(folder) if name not in weights]:
        checks.append(check("uncovered", True, f"Not covered, since no erasure reaches them: {listed(names, 20)}."))
    return checks
