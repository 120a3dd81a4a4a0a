"""LightGBM in a store. Boosting has no fast exact route, so each change fits it afresh, from rows in canonical order.

It is exact on one version of LightGBM and one platform. It trains on one thread, so that no sum depends on the cores.
"""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from delible.errors import InputError
from delible.messages import listed, notify, quoted, setting
from delible.store.models.columns import Vocabulary, sources_of, tree_features, vocabulary_of
from delible.store.models.protocol import TRAILER, Arrays, Change, State
from delible.store.models.supervised import Scorer, Supervised, require_memory, with_defaults
from delible.store.records.table import Resources, Table, bytes_of
from delible.store.records.target import Target
from delible.table.encoding import fill_value, root_step
from delible.table.schema import CATEGORICAL, Schema
from delible.table.sets import SET_RULE
from delible.table.summary import Moments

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
#: A regression's. These options have no key unless they are used.
_OBJECTIVES, _POWER = ("regression", "poisson", "tweedie"), "tweedie_variance_power"
_MOST_LEAVES = 2**17
_SPLITS = re.compile(r"split_feature=(?P<features>.*)\n.*\nthreshold=(?P<thresholds>.*)\ndecision_type=(?P<types>.*)")
_BLANKS_LEFT, _KNOWS_BLANKS = 2, 8  # bits of a decision_type


@dataclass(frozen=True)
class Booster(Scorer):
    ALGORITHM = "lightgbm"
    vocabulary: Vocabulary
    text: str  # empty if there was nothing to learn from

    @property
    def categories(self) -> Vocabulary:
        return {name: labels for name, labels in self.vocabulary.items() if name not in self.schema.sets}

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
        rule = {"format": 3, "rule": RULE + SET_RULE} if self.schema.sets else {"rule": RULE}
        return rule | {"id": self.schema.id, "columns": columns, "model": self.text}

    @classmethod
    def from_parts(cls, saved: dict[str, Any], target: Target) -> Self:
        schema, coded = Schema(saved["id"], Schema.from_dict(saved).kinds), saved["columns"]
        vocabulary = {one["name"]: tuple(map(str, one["categories"])) for one in coded if one["kind"] in CATEGORICAL}
        loaded, classes = cls(schema, target, vocabulary, str(saved["model"])), len(target.classes or ())
        try:
            shape = (loaded._booster.num_feature(), loaded._booster.num_model_per_iteration()) if loaded.text else None
        except lightgbm.basic.LightGBMError as error:
            raise ValueError(error) from None
        if shape != (len(sources_of(schema, vocabulary)), classes if classes > 2 else 1) and (shape or classes > 1):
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
    def options(cls, algorithm: str, given: dict[str, Any], schema: Schema, rows: int) -> dict[str, Any]:
        model = super().options(algorithm, given, schema, rows)
        rule = "objective" if "objective" in model["options"] else "units"
        return model | ({"rules": [rule]} if schema.task == "regression" else {})

    @classmethod
    def checked_options(cls, given: dict[str, Any], classifies: bool) -> dict[str, Any]:
        options = with_defaults(given, _OPTIONS | {"objective": "regression", _POWER: 1.5})
        objective, power = options.pop("objective"), options.pop(_POWER)
        if objective not in _OBJECTIVES or (classifies and "objective" in given):
            raise InputError(f"objective is one of {', '.join(_OBJECTIVES)}, with {setting('task', 'regression')}.")
        if _POWER in given and not (objective == "tweedie" and type(power) in (int, float) and 1 <= power < 2):
            raise InputError(f"{_POWER} is a number from 1 to under 2, for the objective tweedie.")
        for name, default in _OPTIONS.items():
            value, whole = options[name], type(default) is int
            if not isinstance(value, int if whole else int | float) or isinstance(value, bool) or not abs(value) < 1e6:
                raise InputError(f"{name} must be {'an integer' if whole else 'a number'} under a million.")
            options[name] = type(default)(value)
        if not 2 <= options["num_leaves"] <= _MOST_LEAVES:
            raise InputError(f"num_leaves must be from 2 to {_MOST_LEAVES:,}.")
        own = {"poisson": {"objective": objective}, "tweedie": {"objective": objective, _POWER: float(power)}}
        return options | own.get(objective, {})

    def check_room(self, rows: int, resources: Resources) -> None:
        """LightGBM takes a histogram of each column for each leaf that a tree may have, before it starts."""
        schema, options = self.settings.schema, self.settings.model["options"]
        more = max(0, _possible_leaves(options, rows) - _OPTIONS["num_leaves"])
        histograms = more * len(schema.inputs.kinds) * (16 * min(options["max_bin"], rows) + 200)
        name = f"lightgbm with num_leaves={options['num_leaves']}" if more else "lightgbm"
        require_memory(name, rows, 2 * bytes_of(schema, rows) + histograms, resources)

    def update(self, table: Table, change: Change | None, resources: Resources) -> State:
        target = Target.of(table)
        records, text = target.known(table.records(resources)), ""
        if len(records) and (self._can_regress(table, target) if target.classes is None else len(target.classes) > 1):
            text = self._trained(table, target, records)
        version = np.frombuffer(lightgbm.__version__.encode(), np.uint8)
        return State({"model": np.frombuffer(text.encode(), np.uint8)}, {"version": version})

    def _can_regress(self, table: Table, target: Target) -> bool:
        """LightGBM refuses counts that are all 0, which must not stop an erasure. With no model, 0 is predicted."""
        objective, moments = self.settings.model["options"].get("objective"), table.summary.moments[target.name]
        if objective and not 0 <= moments.least <= moments.most <= 1e30:
            raise InputError(
                f"The objective {objective} needs {quoted(target.name)} to be from 0 to 1e30, not negative."
            )
        return not objective or moments.most > 1e-30

    def _trained(self, table: Table, target: Target, records: pa.RecordBatch) -> str:
        schema, vocabulary, classes = table.schema.inputs, vocabulary_of(table), len(target.classes or ())
        task = {"objective": "multiclass", "num_class": classes} if classes > 2 else {"objective": "binary"}
        options, seed = dict(self.settings.model["options"]), self.settings.model["seed"] % 2**31
        if len(records) * options["subsample"] < 1:  # LightGBM refuses an empty sample, which must not stop an erasure
            options["subsample_freq"] = 0
        rounds, leaves = options.pop("n_estimators"), options["num_leaves"]
        options["num_leaves"] = _possible_leaves(options, len(records))
        sources, (origin, unit) = sources_of(schema, vocabulary), (0.0, 1.0)
        if "units" in self.settings.model.get("rules", ()):
            origin, unit = _label_units(table.summary.moments[target.name])
        coded = [at for at, (name, member) in enumerate(sources) if name in vocabulary and member is None]
        labels = (target.values(records) - origin) / unit
        rows = lightgbm.Dataset(_features(records, schema, vocabulary), labels, categorical_feature=coded)
        try:
            booster = lightgbm.train(options | _REPEATABLE | {"seed": seed} | (task if classes else {}), rows, rounds)
        except (lightgbm.basic.LightGBMError, ValueError) as error:
            raise InputError(f"LightGBM refuses these options or rows: {str(error).strip()}") from None
        if (origin, unit) != (0, 1):
            _in_own_units(booster, origin, unit)
        return booster.model_to_string().replace(f"[num_leaves: {options['num_leaves']}]", f"[num_leaves: {leaves}]")

    def predictor(self, table: Table, result: Arrays) -> Scorer:
        text = _finished(result["model"].tobytes().decode(), table)
        return Booster(table.schema.inputs, Target.of(table), vocabulary_of(table), text)

    def remark_on_export(self, table: Table, result: Arrays, resources: Resources) -> None:
        numbers = [name for name, kind in table.schema.inputs.kinds.items() if kind in ("number", "date")]
        if numbers:
            notify(f"LightGBM's format holds the least and greatest value, each some person's, of {listed(numbers)}.")

    def limits(self) -> list[str]:
        return [f"A fresh fit with another version of LightGBM than {lightgbm.__version__}, or on another platform."]


def _features(records: pa.RecordBatch, schema: Schema, vocabulary: Vocabulary) -> np.ndarray:
    return tree_features(records, schema, vocabulary, {}).T


def _possible_leaves(options: dict[str, Any], rows: int) -> int:
    """Asking for more gives the same trees, and takes memory."""
    by_depth = 2 ** min(options["max_depth"], 17) if options["max_depth"] > 0 else _MOST_LEAVES
    return max(2, min(options["num_leaves"], rows, by_depth))


def _label_units(moments: Moments) -> tuple[float, float]:
    """An origin and a unit for a regression's labels, which LightGBM rounds to float32. Most need neither."""
    deviation, origin = root_step(moments.variance), fill_value(moments)
    return origin if abs(origin) > 2**10 * deviation else 0.0, 1.0 if 2**-40 < deviation < 2**40 else deviation


def _in_own_units(booster: Any, origin: float, unit: float) -> None:
    """Within the trees, so that LightGBM itself predicts the same from an export."""
    for tree, leaves in enumerate(re.findall(r"(?m)^num_leaves=(\d+)$", booster.model_to_string())):
        for leaf in range(int(leaves) if unit != 1 or not tree else 0):
            booster.set_leaf_output(tree, leaf, booster.get_leaf_output(tree, leaf) * unit + (0 if tree else origin))


def _finished(text: str, table: Table) -> str:
    """With the features' names, and a way for blanks. LightGBM has no call to set either on a trained model.

    In a feature that had no blanks in training it reads a blank as 0. Here one goes where the column's mean would.
    """
    sources, moments = sources_of(table.schema.inputs, vocabulary_of(table)), table.summary.moments
    means = [fill_value(moments[name]) if name in moments else 0.0 for name, _ in sources]

    def routed(tree: re.Match[str]) -> str:
        splits = zip(*(tree[part].split() for part in ("features", "thresholds", "types")), strict=True)
        types = (
            type_
            if int(type_) & ~_BLANKS_LEFT
            else str(_KNOWS_BLANKS + _BLANKS_LEFT * (means[int(at)] <= float(limit)))
            for at, limit, type_ in splits
        )
        return tree[0].rpartition("=")[0] + "=" + " ".join(types)

    names = [
        re.sub(r'[\s\[\]{}":,=\0]', "_", name if member is None else f"{name}_{member}") for name, member in sources
    ]
    names = names if len(set(names)) == len(names) else [f"{name}_{at}" for at, name in enumerate(names)]
    text = re.sub(r"(?m)^tree_sizes=.*\n", "", _SPLITS.sub(routed, text))  # they are optional, and have changed
    return re.sub(r"\bColumn_(\d+)", lambda found: names[int(found[1])], text)
