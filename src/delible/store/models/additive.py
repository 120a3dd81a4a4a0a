"""An additive model in a store. Its result is its curves, which the next change's search starts from."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from delible.additive.bins import Column
from delible.additive.curves import INTERCEPT, RESULT, Curves, log_odds_as_logs, shares_of
from delible.additive.equations import outputs_for
from delible.additive.model import AdditiveModel
from delible.additive.settings import AdditiveSettings
from delible.store.describe import curves
from delible.store.models.amended import Amended
from delible.store.models.features import Features
from delible.store.models.protocol import Arrays
from delible.store.models.supervised import Scorer, require_memory, with_defaults
from delible.store.records.table import Resources, Table, bytes_of
from delible.store.records.target import Target
from delible.table.schema import Schema

CURVES_RULE = (
    "Each feature has one of `curves`, whose `effects` have a row for each output. A row lists the effect of each bin, "
    "then of each of `values`, and last of a blank. A feature's effect is its own if it is among `values`, or else its "
    "bin's, which is numbered by how many of `edges` are at most it. If `edges` is null there are no bins, and it "
    "counts as a blank. An output's score is `origin` plus `scale` times the sum of its intercept and the features' "
    "effects. A class's chance is 1 / (1 + exp(-score)); of two classes, the one score is the second's, and its "
    "negative the first's."
)
_RULE = f"{CURVES_RULE} Divide the chances by their sum. With no `classes`, the score is the prediction."


@dataclass(frozen=True, eq=False)
class CurvesScorer(Scorer):
    ALGORITHM = "additive"
    features: Features
    curves: Curves

    @property
    def categories(self) -> dict[str, tuple[str, ...]]:
        return self.features.categories

    def scores(self, records: pa.RecordBatch) -> np.ndarray:
        scores = self.curves.scores(self.features.of(records))
        return scores[:, 0] if self.target.classes is None else shares_of(log_odds_as_logs(scores))

    def effects(self, records: pa.RecordBatch) -> dict[str, np.ndarray]:
        """By column, what it adds to each row's scores, of shape (outputs, rows)."""
        effects = {name: np.zeros((len(self.curves.effects), len(records))) for name in self.schema.stored}
        for at, values in enumerate(self.features.of(records).T):
            column, own = self.curves.of_feature(at)
            effects[self.features.sources[at][0]] += self.curves.scale * own[:, column.codes(values)]
        return effects

    def exported(self) -> dict[str, Any]:
        each = [
            {
                "edges": column.lows[1:].tolist() if len(column.lows) else None,
                "values": column.values.tolist(),
                "effects": effects.tolist(),
            }
            for column, effects in map(self.curves.of_feature, range(len(self.features.sources)))
        ]
        frame = {"origin": self.curves.origin, "scale": self.curves.scale}
        return frame | {"intercepts": self.curves.effects[:, 0].tolist(), "curves": each}

    def parts(self) -> dict[str, Any]:
        return self.features.described(_RULE, is_newer=True) | self.exported()

    @classmethod
    def from_parts(cls, saved: dict[str, Any], target: Target) -> Self:
        features, outputs = Features.from_description(saved), outputs_for(len(target.classes or ()))
        columns = [INTERCEPT, *map(_column, saved["curves"])]
        effects = [
            np.array(saved["intercepts"], float)[..., None],
            *(np.array(one["effects"], float) for one in saved["curves"]),
        ]
        if len(columns) != 1 + len(features.sources) or [one.shape for one in effects] != [
            (outputs, one.size) for one in columns
        ]:
            raise ValueError("The curves do not fit the columns and classes.")
        loaded = Curves(columns, np.hstack(effects), float(saved["origin"]), float(saved["scale"]))
        if not np.isfinite([*loaded.effects.flat, loaded.origin, loaded.scale]).all():
            raise ValueError("An effect is not a number.")
        return cls(features.schema, target, features, loaded)


def _column(saved: dict[str, Any]) -> Column:
    lows, values = (
        np.array([] if saved["edges"] is None else [-np.inf, *saved["edges"]], float),
        np.array(saved["values"], float),
    )
    for points in (lows[1:], values):
        if points.ndim != 1 or not np.isfinite(points).all() or (np.diff(points) <= 0).any() or len(points) >= 2**15:
            raise ValueError("A curve's edges or values are not in order.")
    return Column(lows, values)


def additive_scorer(table: Table, features: Features, result: Arrays) -> CurvesScorer:
    return CurvesScorer(features.schema, Target.of(table), features, Curves.from_result(result))


def additive_bytes(schema: Schema, rows: int) -> float:
    """About what the rows, their codes and the equations take while they are made."""
    return (
        2 * bytes_of(schema, rows)
        + rows * (20 * len(schema.kinds) + 100)
        + 16 * min(rows * len(schema.kinds), 2000) ** 2
    )


class Additive(Amended):
    RESULT, PREDICTOR, MODEL = RESULT, CurvesScorer, AdditiveModel

    @classmethod
    def checked_options(cls, given: dict[str, Any], classifies: bool) -> dict[str, Any]:
        options = with_defaults(given, {"smoothing": AdditiveSettings.smoothing})
        return {"smoothing": AdditiveSettings(not classifies, **options).to_dict()["smoothing"]}

    def model_settings(self, features: Features) -> AdditiveSettings:
        return AdditiveSettings(self.regression, categories=features.categorical(), **self.settings.model["options"])

    def check_room(self, rows: int, resources: Resources) -> None:
        require_memory("additive", rows, additive_bytes(self.settings.schema, rows), resources)

    def predictor(self, table: Table, result: Arrays) -> CurvesScorer:
        return additive_scorer(table, self.features(table), result)

    def describe(self, table: Table, result: Arrays, resources: Resources) -> dict[str, Any]:
        shown = super().describe(table, result, resources)
        return shown | {
            "curves": curves.describe(table, self.predictor(table, result).effects, shown["rare_categories"])
        }
