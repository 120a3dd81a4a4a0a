"""Stored ids that differ from an unknown one only in form: 17850 and 17850.0, case, or leading zeros."""

from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from delible.compute.executors import Executor
from delible.exact.ids import TEXT
from delible.messages import listed, quoted
from delible.store.shards import ShardFile


def _loose(ids: pa.Array) -> pa.Array:
    ids = pc.replace_substring_regex(pc.utf8_lower(ids), r"[.,]0+$|[\s\pZ\p{Cf}'\",;]", "")
    return pc.replace_substring_regex(ids, r"(^|\D)0+(\d)", r"\1\2")


def _matches(shard: ShardFile, wanted: pa.Array) -> dict[str, str]:
    ids = shard.ids().unique()
    loose = _loose(ids)
    found = pc.is_in(loose, wanted)
    return dict(zip(loose.filter(found).to_pylist(), ids.filter(found).to_pylist(), strict=True))


def describe_lookalikes(shards: list[ShardFile], ids: list[str], executor: Executor) -> str:
    """A sentence, after a space, or nothing if there are none."""
    wanted, stored = _loose(pa.array(ids, TEXT)), {}
    for matches in executor.map(partial(_matches, wanted=wanted), shards, "Searching"):
        stored.update(matches)
    pairs = [
        f"{quoted(stored[loose])} but not {quoted(id_)}"
        for id_, loose in zip(ids, wanted.to_pylist(), strict=True)
        if loose in stored
    ]
    return f" Ids are compared as text, and the store has {listed(pairs, quote=False)}." if pairs else ""
