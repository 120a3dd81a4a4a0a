"""Reading a table without fitting it."""

import pyarrow as pa

from delible import Reading
from delible.compute.executors import Threads
from delible.table.intake import Choices, Intake


def intake(data, id="id", memory=1e9, **reading):
    return Intake(data, [id or ""], Reading(**reading), Threads(), memory)


def records(incoming):
    """By column."""
    return pa.Table.from_batches([batch for part in incoming.parts for batch in part.records()]).to_pydict()


def read(data, id="id", skip_blank_ids=False, choices=Choices(), **reading):  # noqa: B008
    return records(intake(data, id, **reading).infer(id, choices, skip_blank_ids))


def saved(folder, content, name="table.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path
