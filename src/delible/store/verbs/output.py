"""The rows that a verb answers with, in memory or in a file."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import pyarrow as pa

from delible.disk import PathLike, output
from delible.table.writing import write_table


class OutputRows(NamedTuple):
    """A table that is made as it is read."""

    layout: pa.Schema
    batches: Iterable[pa.RecordBatch]
    records: bool = False  # whether a file of them must read back the same

    def deliver(self, path: PathLike | None) -> Any:
        """An Arrow table; or, if they are written to a file, the number of rows."""
        if path is None:
            return pa.Table.from_batches(list(self.batches), self.layout)
        with output(path) as stream:
            return write_table(stream, str(path), *self)
