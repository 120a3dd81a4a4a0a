"""A random forest in a store. Its result is its trees, and it saves no memos: they come back as changes reach them."""

from base64 import b64decode, b64encode
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from delible.errors import InputError
from delible.forest import trees
from delible.forest.model import Model
from delible.forest.settings import Settings
from delible.messages import notify, quoted, setting
from delible.store.models.amended import Amended
from delible.store.models.features import Features
from delible.store.models.protocol import Arrays
from delible.store.models.supervised import Scorer, require_memory, with_defaults
from delible.store.records.table import Resources, Table, bytes_of
from delible.store.records.target import Target
from delible.table.schema import Schema

_RULE = (
    "`trees` holds base64 of little-endian arrays: `sizes` "
    "(int64) counts each tree's nodes, `codes` (int32) has the nodes in preorder, and they take `values` (float64) in "
    "turn. A code c >= 0 is a split on feature c // 2: less than its value goes left, as does a blank if c is odd. "
    "Otherwise, with (k, r) = divmod(-1 - c, 3), the node is in a leaf, and its value is the share of class k, or the "
    "prediction of a regression. If r is 0, that is 1 and is not in `values`; if r is 2, the leaf goes on in the next "
    "node. The output is the mean of the trees that have nodes."
)
_GATHERED_RULE = (
    " A split whose value is below -2**400 is on categories. Let w be the value's 64 bits and x the feature's, and "
    "work modulo 2**64: h = x + ((w >> 32) % 2**20 + 1) * 0x9E3779B97F4A7C15; h = (h ^ h >> 30) * 0xBF58476D1CE4E5B9; "
    "h = (h ^ h >> 27) * 0x94D049BB133111EB. The row goes right if bit h >> 59 of w is set."
)
#: Under the rule "gather", which new stores have, splits gather the categories of a column with this many. With fewer,
#: a few cuts of the numbers' order part them all.
_GATHERED_FROM = 5
_EXPORTED = {"sizes": "<i8", "codes": "<i4", "values": "<f8"}
_SHARED_OPTIONS = ("n_estimators", "max_depth", "min_samples_split", "min_samples_leaf", "max_samples")


@dataclass(frozen=True, eq=False)
class Trees(Scorer):
    ALGORITHM = "forest"
    features: Features
    result: Arrays

    @property
    def categories(self) -> dict[str, tuple[str, ...]]:
        return self.features.categories

    @cached_property
    def _trees(self) -> trees.Predictor:
        return trees.unpacked(self.result, len(self.features.sources), max(len(self.target.classes or ()), 1))

    def scores(self, records: pa.RecordBatch) -> np.ndarray:
        return self.means(self.features.of(records))

    def means(self, values: np.ndarray) -> np.ndarray:
        outputs, is_regression = self._trees.outputs, self.target.classes is None
        if self._trees.sizes.any():
            means = self._trees.predict(values)
        else:
            means = np.full((len(values), outputs), 0.0 if is_regression else 1 / outputs)
        return means[:, 0] if is_regression else means

    @property
    def rule(self) -> str:
        return _RULE + _GATHERED_RULE * self._trees.categories

    def exported(self) -> dict[str, Any]:
        arrays = {name: self.result[name].astype(kind).tobytes() for name, kind in _EXPORTED.items()}
        return {"trees": {name: b64encode(content).decode() for name, content in arrays.items()}}

    def parts(self) -> dict[str, Any]:
        return self.features.described(self.rule, self._trees.categories) | self.exported()

    @classmethod
    def from_parts(cls, saved: dict[str, Any], target: Target) -> Self:
        result = {
            name: np.frombuffer(b64decode(saved["trees"][name], validate=True), kind)
            for name, kind in _EXPORTED.items()
        }
        features = Features.from_description(saved)
        loaded = cls(features.schema, target, features, result)
        loaded._trees  # noqa: B018  (checks them)
        return loaded


class Forest(Amended):
    RESULT, PREDICTOR, MODEL = tuple(_EXPORTED), Trees, Model

    @classmethod
    def options(cls, algorithm: str, given: dict[str, Any], schema: Schema, rows: int) -> dict[str, Any]:
        has_categories = not {"category", "code"}.isdisjoint(schema.inputs.kinds.values())
        return super().options(algorithm, given, schema, rows) | ({"rules": ["gather"]} if has_categories else {})

    @classmethod
    def checked_options(cls, given: dict[str, Any], classifies: bool) -> dict[str, Any]:
        own = {"max_features": "sqrt", "class_weight": None} if classifies else {"max_features": 1 / 3}
        options = with_defaults(given, {name: getattr(Settings, name) for name in _SHARED_OPTIONS} | own)
        if options.get("class_weight") not in (None, "balanced"):
            raise InputError(f"In a store, class_weight can only be balanced, not {options['class_weight']!r}.")
        checked = Settings(not classifies, **options).to_dict()
        return {name: checked[name] for name in options}

    @cached_property
    def _settings(self) -> Settings:
        return Settings(self.regression, seed=self.settings.model["seed"], **self.settings.model["options"])

    def model_settings(self, features: Features) -> Settings:
        gathers = "gather" in self.settings.model.get("rules", ())
        return replace(self._settings, categories=features.categorical(_GATHERED_FROM) if gathers else ())

    def check_room(self, rows: int, resources: Resources) -> None:
        size = 2 * bytes_of(self.settings.schema, rows) + self._settings.usual_bytes(rows)
        require_memory("forest", rows, size, resources)

    def predictor(self, table: Table, result: Arrays) -> Scorer:
        return Trees(table.schema.inputs, Target.of(table), self.features(table), result)

    def remark_on_export(self, table: Table, result: Arrays, resources: Resources) -> None:
        remark_on_leaves(table, f" Larger leaves ({setting('options', {'min_samples_leaf': 20})}) show less.")


def remark_on_leaves(table: Table, advice: str = "") -> None:
    target = quoted(Target.of(table).name)
    notify(
        f"A forest's leaves hold few rows, often one. So the export can show a person's {target} to anyone who "
        "knows their other columns, and narrow those down. Keep it as you keep the records, and export again "
        f"after each erasure.{advice}"
    )
