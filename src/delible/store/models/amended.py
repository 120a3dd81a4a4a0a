"""What the families share that hold a table's `Features` in memory, and amend a model of them."""

from abc import abstractmethod
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from delible.base.model import Model
from delible.base.records import Batch
from delible.store.models.features import Features
from delible.store.models.live import Live, load
from delible.store.models.protocol import Arrays, Change, State
from delible.store.models.supervised import Supervised
from delible.store.records.settings import StoreSettings
from delible.store.records.table import Resources, Table
from delible.store.records.target import Target


class Amended(Supervised):
    """It saves no memos: a model is restored from its result and the records."""

    MODEL: ClassVar[type[Model]]

    def __init__(self, settings: StoreSettings) -> None:
        super().__init__(settings)
        self._live = Live()

    @abstractmethod
    def model_settings(self, features: Features) -> Any:
        """Those of `MODEL`."""

    def result_of(self, state: Any) -> Arrays:
        return state.result()

    @property
    def regression(self) -> bool:
        return self.settings.schema.task == "regression"

    def features(self, table: Table) -> Features:
        return Features.of_table(table, self.settings.model.get("rules", ()))

    def update(self, table: Table, change: Change | None, resources: Resources) -> State:
        if not resources.keep:
            self.wipe()
        features, target = self.features(table), Target.of(table)
        model = partial(self.MODEL, self.model_settings(features), n_jobs=resources.executor.threads or None)
        before = self.features(change.before) if change else features
        is_alike = before.sources == features.sources and self.model_settings(before) == self.model_settings(features)
        if change and not (is_alike and self._can_amend(table, change)):
            change = None
        if change and self._live.model is None:
            rows = load(change.before, resources, partial(_batch, before, target))
            self._live.model = model(
                rows, memos={**change.state.result, "classes": np.arange(len(target.classes or ()))}
            )
        live = self._live.follow(table, change, resources, partial(_batch, features, target), model)
        result = live.read(lambda _, state: self.result_of(state))
        if not resources.keep:
            self.wipe()
        return State(result, {})

    def _can_amend(self, table: Table, change: Change) -> bool:
        """A class that comes or goes shifts the others' numbers."""
        if change.removed is None or change.added is None or Target.of(table) != Target.of(change.before):
            return False
        return len(change.removed) + len(change.added) <= self.MODEL.worth_amending(table.summary.rows)

    def wipe(self) -> None:
        self._live.wipe()


def _batch(features: Features, target: Target, records: pa.RecordBatch) -> Batch:
    records = target.known(records)
    return Batch(records[0], features.of(records), target.values(records))
