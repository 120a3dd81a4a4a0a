"""What the models with a target share: their options, their outputs, their export and their description."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from delible.checks import check_count
from delible.errors import InputError
from delible.exact.ids import TEXT
from delible.messages import listed, setting
from delible.store.describe import drivers, quality
from delible.store.describe.columns import describe_columns
from delible.store.models.protocol import Arrays, Model, Predictor
from delible.store.records.table import Resources, Table
from delible.store.records.target import Target
from delible.table.schema import Schema

_STREAM = ", or use linear, which streams"


@dataclass(frozen=True)
class Scorer(Predictor):
    """A subclass is a frozen dataclass too, with its model's fields after these."""

    ALGORITHM: ClassVar[str]
    schema: Schema  # without the target
    target: Target

    @abstractmethod
    def scores(self, records: pa.RecordBatch) -> np.ndarray:
        """Probabilities of shape (rows, classes), or for a regression one value a row. There are 2 or more classes."""

    @abstractmethod
    def parts(self) -> dict[str, Any]:
        """The export's `rule`, `id`, `columns`, and the model."""

    @classmethod
    @abstractmethod
    def from_parts(cls, saved: dict[str, Any], target: Target) -> Self:
        """Raises KeyError, TypeError or ValueError unless the parts are safe to predict with."""

    @cached_property
    def outputs(self) -> list[pa.Field]:  # type: ignore[override]
        if self.target.classes is None:
            return [pa.field("prediction", pa.float64())]
        probabilities = [pa.field(f"probability_{label}", pa.float64()) for label in self.target.classes]
        return [pa.field("prediction", TEXT), *probabilities]

    def scored(self, records: pa.RecordBatch) -> np.ndarray:
        """`scores`, also where erasures have left one class or none."""
        classes = self.target.classes
        if classes is not None and (len(classes) < 2 or not len(records)):
            return np.ones((len(records), len(classes)))
        return self.scores(records) if len(records) else np.empty(0)

    def predict(self, records: pa.RecordBatch) -> list[Any]:
        scores, classes = self.scored(records), self.target.classes
        if classes is None:
            return [records[0], scores]
        if classes and len(records) > 100:  # for fewer, the call costs more than the work
            labels = pa.array(classes, TEXT).take(scores.argmax(axis=1))
        else:
            labels = pa.array([classes[row.argmax()] if classes else None for row in scores], TEXT)
        return [records[0], labels, *scores.T]

    def to_dict(self) -> dict[str, Any]:
        classes = None if self.target.classes is None else list(self.target.classes)
        return {"format": 2, "algorithm": self.ALGORITHM, "target": self.target.name, "classes": classes} | self.parts()

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        classes = None if saved["classes"] is None else tuple(map(str, saved["classes"]))
        return cls.from_parts(saved, Target(str(saved["target"]), classes))


class Supervised(Model):
    """A family writes `checked_options`, `update` and `predictor`. Rows with a blank target are not trained on."""

    TAKES = frozenset({"target", "seed", "options"})
    NEEDS: ClassVar = {("target",): f"This algorithm predicts a column. Name it with {setting('target')}."}
    PAGE = "delible.report.predictions:predictions_page"

    @classmethod
    def options(cls, algorithm: str, given: dict[str, Any], schema: Schema, rows: int) -> dict[str, Any]:
        check_count("seed", seed := given.get("seed", 0), least=0)
        options = cls.checked_options(dict(given.get("options", {})), schema.task == "classification")
        return {"algorithm": algorithm, "seed": int(seed), "options": options}

    @classmethod
    @abstractmethod
    def checked_options(cls, given: dict[str, Any], classifies: bool) -> dict[str, Any]:
        """The given options, checked and with all defaults, in plain JSON types. See `with_defaults`."""

    @abstractmethod
    def predictor(self, table: Table, result: Arrays) -> Scorer: ...

    def outline(self, table: Table, result: Arrays, resources: Resources) -> dict[str, Any]:
        target = Target.of(table)
        shown = describe_columns(table, resources) | {"target": target.name, "task": table.schema.task}
        shown["classes"] = None if target.classes is None else list(target.classes)
        return shown | {name: self.settings.model[name] for name in ("seed", "options")}

    def describe(self, table: Table, result: Arrays, resources: Resources) -> dict[str, Any]:
        target, shown = Target.of(table), self.outline(table, result, resources)
        shown |= {"quality": None, "drivers": []}
        train, test = quality.split(table)
        if train and test:
            model = type(self)(self.settings)
            trial = model.predictor(train, model.update(train, None, resources._replace(keep=False)).result)
            model.wipe()
            rare = shown["rare_categories"]
            shown["quality"] = quality.measure(target, trial, train, test, rare.get(target.name, []))
            shown["drivers"] = drivers.describe(table, self.predictor(table, result), trial, test, rare)
        return shown

    def remark_on_fit(self, table: Table) -> None:
        Target.of(table).remark_on_blanks(table.summary.rows - table.summary.filled(Target.of(table).name))
        drivers.remark_on_leaks(table)

    def remark_on_change(self, before: Table, old: Arrays, after: Table, new: Arrays) -> None:
        target = Target.of(after)
        blanks = [table.summary.rows - table.summary.filled(target.name) for table in (before, after)]
        target.remark_on_blanks(blanks[1] - blanks[0])
        target.remark_on_lost_classes(Target.of(before))


def with_defaults(given: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    if unknown := sorted(given.keys() - defaults.keys()):
        raise InputError(f"This model has no option {listed(unknown)}. It has {', '.join(defaults)}.")
    return defaults | given


def require_memory(algorithm: str, rows: int, size: float, resources: Resources, way_out: str = _STREAM) -> None:
    """For `check_room`, in a model that needs all of its rows at once."""
    if size > resources.memory:
        raise InputError(
            f"With {rows:,} rows, {algorithm} needs about {size / 1e9:.2g} GB in memory, and {setting('memory')} "
            f"allows {resources.memory / 1e9:g}. Nothing was changed. Raise {setting('memory')}{way_out}."
        )
