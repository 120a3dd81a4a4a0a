"""LightGBM in a store. Boosting has no fast exact route, so each change fits it afresh, from rows in canonical order.

It is exact on one version of LightGBM and one platform. It trains on one thread, so that no sum depends on the cores.
"""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from delible.errors import InputError
from delible.messages import listed, notify
from delible.store.models.protocol import TRAILER, Arrays, Change, State
from delible.store.models.supervised import Scorer, Supervised, require_memory, with_defaults
from delible.store.records.table import Resources, Table, bytes_of
from delible.store.records.target import Target
from delible.table.encoding import label_places
from delible.table.schema import CATEGORICAL, Schema
from delible.table.summary import as_floats

try:
    import lightgbm
except ImportError:
    raise InputError(
        "It needs LightGBM. In delible's source folder, run: pip install '.[lightgbm]'", "missing_extra"
    ) from None

RULE = (
    "`model` is in LightGBM's own text format. Its features are `columns`, in order: a number, a boolean (0 or 1), a "
    "date (days since 1970-01-01) or a category's place among `categories`, and NaN for a blank or any other category. "
    "With two classes it gives the probability of the second."
)
# Under scikit-learn's names, with LightGBM's defaults.
_OPTIONS = {
    "n_estimators": 100,
    "learning_rate": 0.1,
    "num_leaves": 31,
    "max_depth": -1,
    "min_child_samples": 20,
    "subsample": 1.0,
    "subsample_freq": 0,
    "colsample_bytree": 1.0,
    "reg_alpha": 0.0,
    "reg_lambda": 0.0,
    "max_bin": 255,
}
_REPEATABLE = {"deterministic": True, "force_col_wise": True, "num_threads": 1, "verbosity": -1}
Vocabulary = dict[str, tuple[str, ...]]


@dataclass(frozen=True)
class Booster(Scorer):
    ALGORITHM = "lightgbm"
    vocabulary: Vocabulary
    text: str  # empty if there was nothing to learn from

    @property
    def categories(self) -> Vocabulary:
        return self.vocabulary

    @cached_property
    def _booster(self) -> Any:
        return lightgbm.Booster(model_str=self.text)

    def scores(self, records: pa.RecordBatch) -> np.ndarray:
        if not self.text:
            return np.zeros(len(records))
        scores = self._booster.predict(_features(records, self.schema, self.vocabulary), num_threads=1)
        return np.stack([1 - scores, scores], axis=1) if len(self.target.classes or ()) == 2 else scores

    def parts(self) -> dict[str, Any]:
        columns = [
            {"name": name, "kind": self.schema.kinds[name]}
            | ({"categories": list(self.vocabulary[name])} if name in self.vocabulary else {})
            for name in self.schema.stored
        ]
        return {"rule": RULE, "id": self.schema.id, "columns": columns, "model": self.text}

    @classmethod
    def from_parts(cls, saved: dict[str, Any], target: Target) -> Self:
        schema, coded = Schema(saved["id"], Schema.from_dict(saved).kinds), saved["columns"]
        vocabulary = {one["name"]: tuple(map(str, one["categories"])) for one in coded if one["kind"] in CATEGORICAL}
        loaded, classes = cls(schema, target, vocabulary, str(saved["model"])), len(target.classes or ())
        try:
            shape = (loaded._booster.num_feature(), loaded._booster.num_model_per_iteration()) if loaded.text else None
        except lightgbm.basic.LightGBMError as error:
            raise ValueError(error) from None
        if shape != (len(schema.arrow) - 1, classes if classes > 2 else 1) and (shape or classes > 1):
            raise ValueError("The model does not fit the columns and classes.")
        return loaded

    def file(self, exported: dict[str, Any], name: str) -> bytes:
        """Under any name but .json it is a file that LightGBM itself loads."""
        if name.lower().endswith(".json") or name == "-":
            return super().file(exported, name)
        return self.text.encode() + TRAILER + json.dumps(exported).encode() + b"\n"


class Boosted(Supervised):
    RESULT, PREDICTOR = ("model",), Booster

    @classmethod
    def checked_options(cls, given: dict[str, Any], classifies: bool) -> dict[str, Any]:
        options = with_defaults(given, _OPTIONS)
        for name, default in _OPTIONS.items():
            value, whole = options[name], type(default) is int
            if not isinstance(value, int if whole else int | float) or isinstance(value, bool) or not abs(value) < 1e6:
                raise InputError(f"{name} must be {'an integer' if whole else 'a number'} under a million.")
            options[name] = type(default)(value)
        return options

    def check_room(self, rows: int, resources: Resources) -> None:
        require_memory("lightgbm", rows, 2 * bytes_of(self.settings.schema, rows), resources)

    def update(self, table: Table, change: Change | None, resources: Resources) -> State:
        target = Target.of(table)
        records, text = target.known(table.records(resources)), ""
        if len(records) and (target.classes is None or len(target.classes) > 1):
            text = self._trained(table, target, records)
        version = np.frombuffer(lightgbm.__version__.encode(), np.uint8)
        return State({"model": np.frombuffer(text.encode(), np.uint8)}, {"version": version})

    def _trained(self, table: Table, target: Target, records: pa.RecordBatch) -> str:
        schema, vocabulary, classes = table.schema.inputs, _vocabulary(table), len(target.classes or ())
        task = {"objective": "multiclass", "num_class": classes} if classes > 2 else {"objective": "binary"}
        options, seed = dict(self.settings.model["options"]), self.settings.model["seed"] % 2**31
        if len(records) * options["subsample"] < 1:  # LightGBM refuses an empty sample, which must not stop an erasure
            options["subsample_freq"] = 0
        rounds, coded = options.pop("n_estimators"), [at for at, name in enumerate(schema.stored) if name in vocabulary]
        rows = lightgbm.Dataset(
            _features(records, schema, vocabulary), target.values(records), categorical_feature=coded
        )
        try:
            booster = lightgbm.train(options | _REPEATABLE | {"seed": seed} | (task if classes else {}), rows, rounds)
        except (lightgbm.basic.LightGBMError, ValueError) as error:
            raise InputError(f"LightGBM refuses these options or rows: {str(error).strip()}") from None
        return booster.model_to_string()

    def predictor(self, table: Table, result: Arrays) -> Scorer:
        return Booster(table.schema.inputs, Target.of(table), _vocabulary(table), result["model"].tobytes().decode())

    def remark_on_export(self, table: Table, result: Arrays, resources: Resources) -> None:
        numbers = [name for name, kind in table.schema.inputs.kinds.items() if kind in ("number", "date")]
        if numbers:
            notify(f"LightGBM's format holds the least and greatest value, each some person's, of {listed(numbers)}.")

    def limits(self) -> list[str]:
        return [f"A fresh fit with another version of LightGBM than {lightgbm.__version__}, or on another platform."]


def _vocabulary(table: Table) -> Vocabulary:
    categories = table.summary.categories
    return {name: tuple(sorted(categories[name])) for name in table.schema.inputs.stored if name in categories}


def _features(records: pa.RecordBatch, schema: Schema, vocabulary: Vocabulary) -> np.ndarray:
    features = np.empty((len(records), len(schema.stored)), order="F")
    for at, name in enumerate(schema.stored):
        if name in vocabulary:
            places = label_places(records[name], vocabulary[name])
            features[:, at] = np.where(places < len(vocabulary[name]), places, np.nan)
        else:
            features[:, at] = as_floats(records[name])
    return features
