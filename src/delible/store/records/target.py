"""The column that a model predicts. It is never scaled or filled."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from delible.messages import counted, notify, quoted
from delible.readers import limits
from delible.store.records.table import Table
from delible.table.encoding import label_places
from delible.table.summary import as_floats


class Target(NamedTuple):
    name: str
    classes: tuple[str, ...] | None  # those that some row has, sorted as text; None for a regression

    @classmethod
    def of(cls, table: Table) -> "Target":
        name = table.schema.target or ""
        if name not in table.summary.categories:
            return cls(name, None)
        limits.check_classes(name, len(table.summary.categories[name]))
        return cls(name, tuple(sorted(table.summary.categories[name])))

    def known(self, records: pa.RecordBatch) -> pa.RecordBatch:
        """The rows to train on: those whose target is not blank."""
        return records.filter(records[self.name].is_valid()) if records[self.name].null_count else records

    def values(self, records: pa.RecordBatch) -> np.ndarray:
        """Numbers, or places among the classes, which shift when a class comes or goes."""
        column = records[self.name]
        return as_floats(column) if self.classes is None else label_places(column, self.classes).astype(np.int64)

    def remark_on_blanks(self, rows: int) -> None:
        if rows > 0:
            notify(f"{counted(rows, 'row')} with a blank {quoted(self.name)}: stored, but kept out of training.")

    def remark_on_lost_classes(self, before: "Target") -> None:
        if lost := set(before.classes or ()) - set(self.classes or ()):
            gone = counted(len(lost), "class", "classes")
            notify(f"No row is left in {gone} of {quoted(self.name)}, so predictions have fewer columns.")
