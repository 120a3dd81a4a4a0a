"""What a database answered."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import pyarrow as pa

from delible.readers import limits

ONE_SELECT = "The query must be one SELECT that changes nothing."


@dataclass(frozen=True)
class QueryResult:
    name: str  # for messages only; it has no password, and is never stored
    table: pa.Table = field(repr=False)
    notes: list[str] = field(default_factory=list)


def within_limit(name: str, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    size = 0
    for batch in batches:
        limits.check_held(f"The result of the query on {name}", size := size + batch.nbytes)
        yield batch
