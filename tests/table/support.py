"""Reading a table without fitting it."""

import pyarrow as pa

from delible import Reading
from delible.compute.executors import Threads
from delible.table.intake import Choices, Intake


def read(data, id="id", skip_blank_ids=False, choices=Choices(), **reading):  # noqa: B008
    """The records by column."""
    incoming = Intake(data, [id or ""], Reading(**reading), Threads(), 1e9).infer(id, choices, skip_blank_ids)
    return pa.Table.from_batches([batch for part in incoming.parts for batch in part.records()]).to_pydict()


def saved(folder, content, name="table.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path
