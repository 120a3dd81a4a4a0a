"""A blend in a store. Its result is both models, their weights, and what each leaf of a regression adds."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from delible.blend.mixing import FLOOR, Mix
from delible.blend.model import Blend, BlendModel, BlendSettings
from delible.store.models.additive import CURVES_RULE, Additive, CurvesScorer, additive_bytes, additive_scorer
from delible.store.models.amended import Amended
from delible.store.models.features import Features
from delible.store.models.forest import Forest, Trees, remark_on_leaves
from delible.store.models.protocol import Arrays
from delible.store.models.supervised import Scorer, require_memory, with_defaults
from delible.store.records.table import Resources, Table
from delible.store.records.target import Target

_RULE = (
    f"With `weights` a and b, a class's probability is in proportion to its chance**a * (its output + {FLOOR})**b. "
    "With no `classes`, the prediction is a * score + output."
)


@dataclass(frozen=True, eq=False)
class BlendScorer(Scorer):
    ALGORITHM = "blend"
    additive: CurvesScorer
    trees: Trees  # a regression's leaves are mixed already
    mix: Mix

    @property
    def categories(self) -> dict[str, tuple[str, ...]]:
        return self.trees.categories

    def scores(self, records: pa.RecordBatch) -> np.ndarray:
        values = self.trees.features.of(records)
        scores, means = self.additive.curves.scores(values), self.trees.means(values)
        if self.target.classes is None:
            return self.mix.additive * scores[:, 0] + means
        return self.mix.probabilities(scores, means)

    def parts(self) -> dict[str, Any]:
        described = self.trees.features.described(f"{CURVES_RULE} {self.trees.rule} {_RULE}", is_newer=True)
        return described | {"weights": list(self.mix)} | self.additive.exported() | self.trees.exported()

    @classmethod
    def from_parts(cls, saved: dict[str, Any], target: Target) -> Self:
        trees, weights = Trees.from_parts(saved, target), np.array(saved["weights"], float)
        if weights.shape != (2,) or not np.isfinite(weights).all():
            raise ValueError("There must be two weights.")
        return cls(trees.schema, target, CurvesScorer.from_parts(saved, target), trees, Mix(*weights.tolist()))


class Blended(Amended):
    RESULT, PREDICTOR, MODEL = (*Additive.RESULT, *Forest.RESULT, "mix", "leaves"), BlendScorer, BlendModel

    @classmethod
    def checked_options(cls, given: dict[str, Any], classifies: bool) -> dict[str, Any]:
        options = with_defaults(given, {name: getattr(BlendSettings, name) for name in ("n_estimators", "smoothing")})
        checked = BlendSettings(not classifies, **options).to_dict()
        return {name: checked[name] for name in options}

    def _settings(self, categories: tuple[int, ...] = ()) -> BlendSettings:
        model = self.settings.model
        return BlendSettings(self.regression, categories=categories, seed=model["seed"], **model["options"])

    def model_settings(self, features: Features) -> BlendSettings:
        return self._settings(features.categorical())

    def result_of(self, state: Blend) -> Arrays:
        return {**state.result(), "leaves": state.mixed_leaves()}

    def check_room(self, rows: int, resources: Resources) -> None:
        size = additive_bytes(self.settings.schema, rows) + self._settings().forest(rows).usual_bytes(rows)
        require_memory("blend", rows, size, resources)

    def predictor(self, table: Table, result: Arrays) -> Scorer:
        additive, values = additive_scorer(table, self.features(table), result), result["values"]
        if self.regression:
            (values := values.copy())[result["codes"] < 0] = result["leaves"]
        trees = Trees(additive.schema, additive.target, additive.features, {**result, "values": values})
        return BlendScorer(additive.schema, additive.target, additive, trees, Mix(*result["mix"].tolist()))

    def remark_on_export(self, table: Table, result: Arrays, resources: Resources) -> None:
        remark_on_leaves(table)
