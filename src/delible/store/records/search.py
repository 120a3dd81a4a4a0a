"""Finding people in a table: by their ids, or by the log's pseudonyms."""

import re
from collections.abc import Sequence
from functools import partial

import pyarrow.compute as pc

from delible.errors import DamagedStoreError, damaged
from delible.evidence.barred import Barred
from delible.evidence.guard import Guard
from delible.evidence.key import Key
from delible.messages import quoted
from delible.readers.arrays import count_texts
from delible.store.files.shards import ShardFile
from delible.store.records.split import IDS, Gathering, ShardSplit
from delible.store.records.table import Resources, Table, bytes_of


def locate(table: Table, ids: list[str], resources: Resources) -> tuple[dict[str, int], Table]:
    """The number of rows of each id that has any; and the table with the shards that it read in memory, if they fit."""
    shards, found = list(table.shards), dict[str, int]()
    split = ShardSplit.of_ids(ids, len(shards))
    hold = resources.can_hold(bytes_of(table.schema, 2 * sum(shards[number].rows for number in split.shares)))
    items = [(shards[number], split.gathering(number, len(shards))) for number in split.shares]
    results = resources.executor.map(partial(_count_rows, hold), items, "Searching")
    for number, (shard, counts) in zip(split.shares, results, strict=True):
        shards[number] = shard
        found.update(counts)
    return found, table.with_shards(shards)


def _count_rows(hold: bool, item: tuple[ShardFile, Gathering]) -> tuple[ShardFile, dict[str, int]]:
    shard, wanted = item[0].loaded(), item[1].records(IDS)[0]
    return shard if hold else item[0], count_texts(shard.ids().filter(pc.is_in(shard.ids(), wanted)))


def find_barred(shards: Sequence[ShardFile], barred: Barred, key: Key, resources: Resources) -> dict[str, int]:
    """The number of rows of each stored id that is barred. It tests every id."""
    found = resources.executor.map(partial(_barred_in, barred, key), shards, "Searching") if barred.size else []
    return {id_: rows for some in found for id_, rows in some.items()}


def _barred_in(barred: Barred, key: Key, shard: ShardFile) -> dict[str, int]:
    counts = count_texts(shard.ids())
    return {id_: counts[id_] for id_ in barred.among(list(counts), key)}


def find_held(shards: Sequence[ShardFile], guard: Guard, resources: Resources) -> dict[str, bool]:
    """The stored ids that a guard would stop, as it gives them."""
    found = [] if guard.is_empty else resources.executor.map(partial(_held_in, guard), shards, "Searching")
    return {id_: exactly for some in found for id_, exactly in some.items()}


def _held_in(guard: Guard, shard: ShardFile) -> dict[str, bool]:
    return guard.among(shard.ids())


def returned_error() -> DamagedStoreError:
    return damaged("it", "has rows of people whom its log shows as erased")


def describe_run_together(table: Table, unknown: list[str], resources: Resources) -> str | None:
    """A sentence if an unknown id has a stored one in it, as when a table was read as one id a line."""
    pieces = {piece: id_ for id_ in unknown for piece in re.split(r"[,;|\s\"]+", id_) if piece and piece != id_}
    if not pieces or not (stored := locate(table, list(pieces), resources)[0]):
        return None
    first = min(stored)
    return (
        f"{quoted(pieces[first])} is no stored id, but {quoted(first)} is. Give the ids one by one, or as a table with "
        f"the column {quoted(table.schema.id_name)}."
    )
