"""The next snapshot, after a fit, an addition or an erasure. Its new files are staged; nothing takes effect here.

It is exact because all is derived from the new shards, save the memos, which are carried over only if the
encoding and the number of shards are unchanged, and are then amended and rechecked by the algorithm itself.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from delible.cluster.algorithms import new_clustering, worth_amending
from delible.cluster.divide import Tree, default_leaves
from delible.cluster.rows import Change
from delible.cluster.run import Clustering
from delible.errors import InputError
from delible.exact.ids import TEXT, hash_ids
from delible.readers import limits
from delible.readers.arrays import count_texts
from delible.store.building import Building, Built, Dealing, Order, Share, build, deal
from delible.store.population import Resources, StoredRows, source_of
from delible.store.shards import ShardFile, shard_of
from delible.store.snapshot import Snapshot, StoreSettings
from delible.table.encoding import derive_encoding, width_of
from delible.table.intake import Incoming
from delible.table.summary import Summary, merge

_AMEND_ROWS = 50_000  # for a larger change the memos are not worth amending


class Edit(NamedTuple):
    rows: int  # gained, or negative if lost
    shares: dict[int, list[Share]]  # by new shard
    erase: list[str]


def _by_shard(ids: list[str], shards: int) -> dict[int, list[str]]:
    grouped = defaultdict(list)
    for id_, number in zip(ids, shard_of(pa.array(ids, TEXT), shards).tolist(), strict=True):
        grouped[number].append(id_)
    return grouped


def _count_rows(item: tuple[ShardFile, list[str]], hold: bool) -> tuple[ShardFile, dict[str, int]]:
    shard, ids = item[0].loaded(), item[1]
    counts = count_texts(shard.ids().filter(pc.is_in(shard.ids(), pa.array(ids, TEXT))))
    return shard if hold else item[0], counts


def locate(snapshot: Snapshot, ids: list[str], resources: Resources) -> dict[str, int]:
    """The number of rows of each id that has any. The shards that it reads stay in memory if they fit."""
    grouped, shards, found = _by_shard(ids, len(snapshot.shards)), snapshot.shards, {}
    hold = resources.can_hold(_size(snapshot.settings, 2 * sum(shards[number].rows for number in grouped)))
    items = [(shards[number], own) for number, own in grouped.items()]
    results = resources.executor.map(partial(_count_rows, hold=hold), items, "Searching")
    for number, (shard, counts) in zip(grouped, results, strict=True):
        shards[number] = shard
        found.update(counts)
    return found


def _size(settings: StoreSettings, rows: int) -> int:
    return rows * 16 * (len(settings.schema.kinds) + 2)


def stage(incoming: Incoming, dealing: Dealing, resources: Resources) -> tuple[Edit, dict[str, bool]]:
    """Read the incoming records. Also returns those of their ids that were erased before, as in `Dealt`."""
    shares, rows, erased = defaultdict(list), 0, dict[str, bool]()
    for dealt in resources.executor.map(partial(deal, dealing), incoming.parts, "Reading"):
        for number, share in dealt.shares:
            shares[number].append(share)
        rows, erased = rows + dealt.rows, erased | dealt.erased
    incoming.parts.clear()  # frees the text
    if rows != incoming.rows:
        raise InputError("The data changed while it was being read. Try again when it is complete.")
    return Edit(rows, shares, []), erased


def apply(
    settings: StoreSettings, old: Snapshot | None, edit: Edit, staging: Path, resources: Resources
) -> tuple[Snapshot, int]:
    """Returns the new snapshot and the number of distinct incoming ids."""
    rows = edit.rows + (old.summary.rows if old else 0)
    if rows > limits.ROWS:
        raise InputError(f"The store would have {rows:,} rows, and the limit is {limits.ROWS:,}.")
    count = default_leaves(rows)
    kept = old if old and len(old.shards) == count else None
    orders = _orders(old.shards if old else [], count, edit)
    amend = kept is not None and settings.clustering.algorithm != "divide"
    trace = amend and abs(edit.rows) <= min(_AMEND_ROWS, worth_amending(rows))
    hold = resources.can_hold(_size(settings, rows * len(orders) // count))
    task = partial(build, Building(settings.schema, count, staging, hold, trace))
    built = dict(zip((order.number for order in orders), resources.executor.map(task, orders, "Writing"), strict=True))
    del orders
    edit.shares.clear()
    parts = dict(enumerate(zip(kept.shards, kept.summaries, strict=True))) if kept else {}
    parts |= {number: (one.file, one.summary) for number, one in built.items()}
    shards, summaries = map(list, zip(*(parts[number] for number in range(count)), strict=True))
    carried = None
    if kept and derive_encoding(merge(summaries), settings.schema, settings.scale) == kept.encoding:
        carried = _carried_over(kept, built, 1 if edit.rows > 0 else -1)
    return settle(settings, shards, summaries, carried, resources), sum(one.newcomers for one in built.values())


def _orders(old: Sequence[ShardFile], count: int, edit: Edit) -> list[Order]:
    """Shards are prefixes of one hash, so a new one is a part of one old one, or a run of whole ones."""
    erase, orders = _by_shard(edit.erase, count), []
    for number in range(count):
        if len(old) != count or number in erase or number in edit.shares:
            first = number * len(old) // count
            sources = list(old[first : max(first + 1, (number + 1) * len(old) // count)])
            orders.append(
                Order(number, sources, 0 < len(old) < count, edit.shares.get(number, []), erase.get(number, []))
            )
    return orders


def _carried_over(old: Snapshot, built: dict[int, Built], sign: int) -> Clustering | None:
    if old.memos is None:
        return None
    clustering = new_clustering(old.settings.clustering, width_of(old.encoding))
    clustering.restore(old.memos)
    if isinstance(clustering, Tree):
        clustering.redo(built)
        return clustering
    for one in built.values():
        if one.changed is None:
            return None
        records, keys = one.changed
        source = source_of(records, old.encoding, keys)
        clustering.amend(Change(source.points, source.members, sign, hash_ids(records[0]), source.window))
    return clustering


def settle(
    settings: StoreSettings,
    shards: list[ShardFile],
    summaries: list[Summary],
    clustering: Clustering | None,
    resources: Resources,
) -> Snapshot:
    """Without a clustering to go on from, this is a fresh fit."""
    summary = merge(summaries)
    rows = StoredRows(shards, summary, derive_encoding(summary, settings.schema, settings.scale), resources)
    clustering = clustering or new_clustering(settings.clustering, rows.width)
    clustering.settle(rows)
    return Snapshot(settings, shards, summaries, np.array(clustering.centres), dict(clustering.memos()))
