"""The manifest: the one file that names a store's current state."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from delible.errors import damaged, too_new

FORMAT = 3  # a store that uses nothing new since an earlier format keeps that one
MANIFEST = "manifest.json"
CONTENT_NAME = re.compile(r"[0-9a-f]{32}\.(parquet|json|safetensors)")


class Manifest(NamedTuple):
    format: int
    scheme: int
    settings: dict[str, Any]
    rows: int
    fingerprint: str
    records: list[str]  # by shard; empty shards share a file
    state: dict[str, str]
    memo_version: int

    def files(self) -> set[str]:
        return {f"records/{name}" for name in self.records} | {f"state/{name}" for name in self.state.values()}


def decode_manifest(path: Path, content: bytes) -> Manifest:
    try:
        saved = json.loads(content)
        if saved["delible"] == "store" and saved["format"] > FORMAT:
            raise too_new(path.parent, saved["format"])
        manifest = Manifest(*(saved[name] for name in Manifest._fields))
        names = [*manifest.records, manifest.state["summaries"], manifest.state["memos"], *manifest.state.values()]
        if manifest.format in range(1, FORMAT + 1) and all(map(CONTENT_NAME.fullmatch, names)):
            return manifest
    except (ValueError, KeyError, TypeError):
        pass
    raise damaged(path, "cannot be decoded")
