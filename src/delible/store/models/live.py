"""A model in memory, as the estimators have, kept in step with a store's table."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from delible.base.model import Model
from delible.base.records import Batch
from delible.store.models.protocol import Change
from delible.store.records.table import Resources, Table

#: Records as a model's batch. It gets all of each person's rows at once, and may leave rows out.
Batcher = Callable[[pa.RecordBatch], Batch]


class Live:
    def __init__(self) -> None:
        self.model: Any = None

    def follow(
        self, table: Table, change: Change | None, resources: Resources, batch: Batcher, fit: Callable[[Batch], Model]
    ) -> Any:
        """The model of `table`: the kept one, amended, or a new one. Pass no change if the kept rows are outdated."""
        if self.model is None or change is None or change.removed is None or change.added is None:
            self.wipe()
            self.model = fit(load(table, resources, batch))
            return self.model
        if len(ids := batch(change.removed).ids):
            self.model.forget(ids.unique().to_pylist())
        if len(change.added):
            self.model.add(batch(change.added))
        return self.model

    def wipe(self) -> None:
        model, self.model = self.model, None
        if model is not None:
            model.records.erase_all()


def load(table: Table, resources: Resources, batch: Batcher) -> Batch:
    """All rows, in an order that depends on nothing but the rows."""
    ids, *others = zip(*table.map(lambda shard: batch(shard.records()), resources, "Loading"), strict=True)
    columns: list[Any] = [None if parts[0] is None else np.concatenate(parts) for parts in others]
    return Batch(pa.concat_arrays(ids), *columns)
