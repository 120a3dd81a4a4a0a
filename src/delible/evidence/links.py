"""Links: for each id, keyed hashes of other things that name the person, such as an email address.

They are kept twice, in buckets by id and in buckets by value, so that a request reads and rewrites only a few files.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from delible.evidence.register import Register
from delible.exact.ids import TEXT, hash_ids

#: A value that more ids share, such as noreply@, names nobody.
MOST_SHARING = 5
LAYOUT = pa.schema([("id", TEXT), ("column", pa.string()), ("value", pa.binary(16))])
_BUCKET_BITS = 6
_ORDER = [(name, "ascending") for name in LAYOUT.names]  # so that the same links give the same file


class Link(NamedTuple):
    id: str
    column: str
    value: str  # as `hash_values` gives it


def packed(values: Iterable[str]) -> pa.Array:
    content = bytes.fromhex("".join(values))
    return pa.FixedSizeBinaryArray.from_buffers(pa.binary(16), len(content) // 16, [None, pa.py_buffer(content)])


def _buckets(keys: pa.Array) -> np.ndarray:
    if keys.type == TEXT:
        return (hash_ids(keys) >> np.uint64(64 - _BUCKET_BITS)).astype(np.uint8)
    return np.frombuffer(keys.buffers()[1] or b"", np.uint8)[16 * keys.offset :: 16][: len(keys)] >> (8 - _BUCKET_BITS)


class Links:
    """A register's links. Changes are only drafted: they take effect with the entry that records `changes`."""

    def __init__(self, register: Register) -> None:
        self._register, self._tables, self._changed = register, dict[str, pa.Table](), set[str]()

    def of_ids(self, ids: Iterable[str]) -> list[Link]:
        return listed_links(self._matching("id", pa.array(list(ids), TEXT)))

    def of_values(self, values: Iterable[str]) -> list[Link]:
        return listed_links(self._matching("value", packed(values)))

    def ids(self, column: str | None = None) -> Iterator[pa.Array]:
        """Those that have any link, or one of this column, bucket by bucket."""
        for table in (self._table(f"links/{name}") for name in self._register.part("links") if name.startswith("id")):
            yield (table.filter(pc.field("column") == column) if column else table)["id"].combine_chunks()

    def drop(self, ids: Iterable[str] | pa.Array, columns: Sequence[str] | None = None) -> None:
        """All of these people's links, or those of some columns."""
        ids = ids if isinstance(ids, pa.Array) else pa.array(list(ids), TEXT)
        going = pc.field("id").isin(ids) & (pc.scalar(True) if columns is None else pc.field("column").isin(columns))
        if not len(rows := self._matching("id", ids).filter(going)):
            return
        for side in ("id", "value"):
            for name, own in _split(side, rows):
                table = self._table(name)
                theirs = pc.is_in(table["id"], own["id"].combine_chunks())
                gone = theirs if columns is None else pc.and_(theirs, pc.is_in(table["column"], pa.array(columns)))
                self._replace(name, table.filter(pc.invert(gone)))

    def add(self, rows: pa.Table) -> None:
        for side in ("id", "value"):
            for name, own in _split(side, rows):
                self._replace(name, pa.concat_tables([self._table(name), own]).sort_by(_ORDER))

    def changes(self) -> dict[str, Any]:
        """Write the changed buckets afresh, and name them."""
        changes: dict[str, Any] = {}
        for name in sorted(self._changed):
            table, sink = self._tables[name], pa.BufferOutputStream()
            with pa.ipc.new_file(sink, LAYOUT) as writer:
                writer.write_table(table.combine_chunks())
            record = {"file": self._register.save(sink.getvalue().to_pybytes())} if len(table) else None
            changes |= {name: record} if record != self._register.state.get(name) else {}
        return changes

    def _replace(self, name: str, table: pa.Table) -> None:
        self._tables[name] = table
        self._changed.add(name)

    def _table(self, name: str) -> pa.Table:
        if name not in self._tables:
            record = self._register.state.get(name)
            self._tables[name] = (
                pa.ipc.open_file(self._register.load(record)).read_all() if record else LAYOUT.empty_table()
            )
        return self._tables[name]

    def _matching(self, side: str, keys: pa.Array) -> pa.Table:
        found = [LAYOUT.empty_table()]
        for name, own in _split(side, pa.table({side: keys})) if self._register.columns or self._changed else ():
            table = self._table(name)
            found.append(table.filter(pc.is_in(table[side], own[side].combine_chunks())))
        return pa.concat_tables(found)


def _split(side: str, rows: pa.Table) -> Iterator[tuple[str, pa.Table]]:
    places = _buckets(rows[side].combine_chunks())
    counts, rows = np.bincount(places), rows.take(np.argsort(places, kind="stable"))
    for bucket, end in zip(counts.nonzero()[0], counts.cumsum()[counts > 0], strict=True):
        yield f"links/{side}-{bucket}", rows[end - counts[bucket] : end]


def listed_links(rows: pa.Table) -> list[Link]:
    return [Link(row["id"], row["column"], row["value"].hex()) for row in rows.to_pylist()]
