"""A store's records as a model sees them: shards, their summary, and the encoding that follows from it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa

from delible.compute.executors import Executor, Result
from delible.store.files.shards import ShardFile
from delible.table.encoding import Encoding, derive_encoding
from delible.table.schema import Schema
from delible.table.summary import Summary, merge


class Resources(NamedTuple):
    executor: Executor
    memory: float  # bytes that rows may take in this process
    keep: bool = False  # whether more changes will follow in this process, so that rows are worth keeping

    def can_hold(self, size: float) -> bool:
        return self.executor.threads > 0 and size <= self.memory


@dataclass(frozen=True)
class Table:
    schema: Schema
    scale: str
    shards: tuple[ShardFile, ...]  # all of a person's rows are together in one
    summaries: tuple[Summary, ...]

    @cached_property
    def summary(self) -> Summary:
        return merge(self.summaries)

    @cached_property
    def encoding(self) -> Encoding:
        return derive_encoding(self.summary, self.schema, self.scale)

    def map(self, function: Callable[[ShardFile], Result], resources: Resources, label: str) -> Iterator[Result]:
        """`function` of each shard in turn. It may run in another process."""
        return resources.executor.map(function, self.shards, label)

    def records(self, resources: Resources) -> pa.RecordBatch:
        """All rows, in an order that depends on nothing but the rows."""
        return pa.concat_batches(list(self.map(ShardFile.records, resources, "Loading")))

    def part(self, shards: slice) -> "Table":
        """The table of some shards' people: a sample of them that is random, and always the same."""
        return Table(self.schema, self.scale, self.shards[shards], self.summaries[shards])

    def with_shards(self, shards: Sequence[ShardFile]) -> "Table":
        """The same records, held or filed elsewhere. What was derived from them need not be derived again."""
        same = replace(self, shards=tuple(shards))
        vars(same).update({name: one for name, one in vars(self).items() if name != "shards"})
        return same


def bytes_of(schema: Schema, rows: int) -> int:
    """About what this many records take in memory while they are worked on."""
    return rows * 16 * (len(schema.kinds) + 2)
