"""Logistic regression for classes and ridge regression for numbers, in a store. It is the only user of `linear/` here.

The rows may be kept, loaded for one fit, or read again for each pass, here or on workers. Each way gives the same
exact sums, and so the same bytes. Nothing is saved but the coefficients, which the next fit starts from.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Any, Self

import numpy as np
import pyarrow as pa

from delible.base.labels import Classes
from delible.base.records import Batch
from delible.compute.executors import Result
from delible.errors import InputError
from delible.linear.fits import Shape, new_fit, output_count
from delible.linear.model import LinearModel
from delible.linear.rows import Part, Rows, RowsInMemory
from delible.linear.settings import Settings, checked_settings
from delible.linear.solution import Solution
from delible.store.files.shards import ShardFile
from delible.store.models.live import Live
from delible.store.models.protocol import Arrays, Change, State
from delible.store.models.supervised import Scorer, Supervised, with_defaults
from delible.store.records.settings import StoreSettings
from delible.store.records.table import Resources, Table
from delible.store.records.target import Target
from delible.table import encoding as encodings
from delible.table.encoding import Encoding, Numeric, encode, features_of, width_of
from delible.table.schema import Schema

RULE = (
    f"{encodings.RULE} A score is the features less `origin`, times a row of `coefficients`, plus that one of "
    "`intercepts`. With no `classes` it is the prediction. With two, the second's probability is "
    "1 / (1 + exp(-score)). With more, take that for each class, and divide by their sum."
)
#: Under the rule "flags", a column with this many blanks gets a feature for them. Fewer would be fitted one by one.
_FLAGGED_FROM = 5


@dataclass(frozen=True)
class LinearScorer(Scorer):
    ALGORITHM = "linear"
    encoding: Encoding
    solution: Solution

    @property
    def categories(self) -> dict[str, tuple[str, ...]]:
        return encodings.categories_of(self.encoding)

    def scores(self, records: pa.RecordBatch) -> np.ndarray:
        scores = self.solution.scores(encode(records, self.encoding))
        return scores[:, 0] if self.target.classes is None else np.exp(self.solution.log_probabilities(scores))

    def parts(self) -> dict[str, Any]:
        logged = any(isinstance(part, Numeric) and part.log for part in self.encoding.values())
        origin, coefficients = (self.solution.result()[name] for name in Linear.RESULT)
        return {
            **encodings.described(self.schema, self.encoding, RULE + encodings.LOG_RULE * logged),
            "origin": origin[:-1].tolist(),
            "coefficients": coefficients[:, :-1].tolist(),
            "intercepts": coefficients[:, -1].tolist(),
        }

    @classmethod
    def from_parts(cls, saved: dict[str, Any], target: Target) -> Self:
        schema, encoding = encodings.from_description(saved)
        origin, slopes, intercepts = (np.array(saved[name], float) for name in ("origin", "coefficients", "intercepts"))
        width, outputs = _shape(encoding, target)
        if (origin.shape, slopes.shape, intercepts.shape) != ((width,), (outputs, width), (outputs,)):
            raise ValueError("The coefficients do not fit the columns and classes.")
        result = {"origin": np.append(origin, -1), "coefficients": np.column_stack([slopes, intercepts])}
        if not all(np.isfinite(array).all() for array in result.values()):
            raise ValueError("A coefficient is not a number.")
        return cls(schema, target, encoding, _solution(result, target))


class Linear(Supervised):
    RESULT, PREDICTOR = ("origin", "coefficients"), LinearScorer
    TAKES = Supervised.TAKES | {"scale", "log"}

    def __init__(self, settings: StoreSettings) -> None:
        super().__init__(settings)
        self._live = Live()

    @classmethod
    def options(cls, algorithm: str, given: dict[str, Any], schema: Schema, rows: int) -> dict[str, Any]:
        return super().options(algorithm, given, schema, rows) | {"rules": ["flags"]}

    @classmethod
    def checked_options(cls, given: dict[str, Any], classifies: bool) -> dict[str, Any]:
        options = with_defaults(given, {"C": 1.0, "class_weight": None} if classifies else {"alpha": 1.0})
        if options.get("class_weight") not in (None, "balanced"):
            raise InputError("In a store, class_weight can only be balanced.")
        if not _settings(options).penalty and classifies:
            raise InputError("In a store, C must be finite.")
        return options | {name: float(options[name]) + 0.0 for name in ("C", "alpha") if name in options}

    def update(self, table: Table, change: Change | None, resources: Resources) -> State:
        settings, target = _settings(self.settings.model["options"]), Target.of(table)
        shape = _shape(encoding := self._encoding(table), target)
        settings.check_size(shape.width, len(target.classes or ()))
        before = self._encoding(change.before) if change else encoding
        if change and (features_of(before) != features_of(encoding) or Target.of(change.before) != target):
            change = None
        if resources.keep and resources.can_hold(table.summary.rows * (24 * shape.width + 200)):
            fit = partial(LinearModel, settings, n_jobs=resources.executor.threads)
            followed = change if before == encoding else None
            live = self._live.follow(table, followed, resources, partial(_batch, encoding, target), fit)
            return State(live.read(lambda _, state: state.result()), {})
        self.wipe()
        held = resources.can_hold(table.summary.rows * (8 * shape.width + 150))
        rows = _loaded(table, encoding, resources) if held else _Streamed(table, encoding, resources)
        start = change and _solution(change.state.result, target)
        return State(new_fit(settings, shape, _classes(table), rows, start).solution.result(), {})

    def _encoding(self, table: Table) -> Encoding:
        """That a cell is blank can say more than its value would, and filling it in would lose that."""
        if "flags" not in self.settings.model.get("rules", ()):
            return table.encoding
        summary = table.summary
        return {
            name: part._replace(flagged=summary.rows - summary.filled(name) >= _FLAGGED_FROM)
            if isinstance(part, Numeric)
            else part
            for name, part in table.encoding.items()
        }

    def wipe(self) -> None:
        self._live.wipe()

    def predictor(self, table: Table, result: Arrays) -> Scorer:
        encoding, target = encodings.with_all_fills(self._encoding(table), table.summary), Target.of(table)
        return LinearScorer(table.schema.inputs, target, encoding, _solution(result, target))


def _settings(options: dict[str, Any]) -> Settings:
    """The table has scaled the columns already."""
    kind, strength = ("logistic", options["C"]) if "C" in options else ("ridge", options["alpha"])
    return checked_settings(kind, strength, True, False, options.get("class_weight"))


def _shape(encoding: Encoding, target: Target) -> Shape:
    return Shape(width_of(encoding), output_count(len(target.classes or ())))


def _solution(result: Arrays, target: Target) -> Solution:
    return Solution.from_arrays({**result, "classes": np.arange(len(target.classes or ()))})


def _classes(table: Table) -> Classes:
    """From the summary's counts: one row of that weight stands for each class."""
    classes, target = Classes(), Target.of(table)
    counts = [table.summary.categories[target.name][label] for label in target.classes or ()]
    classes.amend(np.arange(len(counts)), np.array(counts, np.float64), 1)
    return classes


def _batch(encoding: Encoding, target: Target, records: pa.RecordBatch) -> Batch:
    known = target.known(records)
    return Batch(known[0], encode(known, encoding), target.values(known))


def _part(encoding: Encoding, target: Target, shard: ShardFile) -> Part:
    _, values, targets, *_ = _batch(encoding, target, shard.records())
    assert targets is not None
    targets = targets[:, None].copy() if target.classes is None else targets.astype(np.int32)
    return Part(np.arange(len(values), dtype=np.uint32), np.ascontiguousarray(values), targets, np.ones(len(values)))


def _loaded(table: Table, encoding: Encoding, resources: Resources) -> Rows:
    target, size = Target.of(table), table.summary.filled(Target.of(table).name)
    values = np.empty((size, width_of(encoding)))
    targets = np.empty((size, 1)) if target.classes is None else np.empty(size, np.int32)
    starts = [0, *accumulate(summary.filled(target.name) for summary in table.summaries)]

    def load(index: int) -> None:
        part, place = _part(encoding, target, table.shards[index]), slice(*starts[index : index + 2])
        values[place], targets[place] = part.values, part.targets

    list(resources.executor.map(load, range(len(table.shards)), "Loading"))
    slots = np.arange(size, dtype=np.uint32)
    return RowsInMemory(Part(slots, values, targets, np.ones(size)), resources.executor.threads)


class _Streamed:
    """`Rows` that read each shard for each pass, and keep nothing."""

    def __init__(self, table: Table, encoding: Encoding, resources: Resources) -> None:
        self._table, self._encoding, self._resources, self._target = table, encoding, resources, Target.of(table)
        self.size = table.summary.filled(self._target.name)

    def map(self, function: Callable[[Part], Result]) -> Iterable[Result]:
        table = self._table
        yield from table.map(partial(_on_shard, function, self._encoding, self._target), self._resources, "Fitting")
        # Once is enough to check the names; after that the pages' checksums guard each read.
        self._table = table.with_shards([replace(shard, checked=True) for shard in table.shards])


def _on_shard(function: Callable[[Part], Result], encoding: Encoding, target: Target, shard: ShardFile) -> Result:
    return function(_part(encoding, target, shard))
