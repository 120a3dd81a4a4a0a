"""A random forest in a store. Its result is its trees, and it saves no memos: they come back as changes reach them."""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pyarrow as pa

from delible.base.records import Batch
from delible.errors import InputError
from delible.exact.ids import category_numbers
from delible.forest import trees
from delible.forest.model import Model, worth_amending
from delible.forest.settings import Settings
from delible.messages import notify, quoted, setting
from delible.store.models.columns import Vocabulary, sources_of, tree_features, vocabulary_of
from delible.store.models.live import Live, load
from delible.store.models.protocol import Arrays, Change, State
from delible.store.models.supervised import Scorer, Supervised, require_memory, with_defaults
from delible.store.records.settings import StoreSettings
from delible.store.records.table import Resources, Table, bytes_of
from delible.store.records.target import Target
from delible.table.schema import CATEGORICAL, Schema
from delible.table.sets import SET_RULE

RULE = (
    "The features are `columns`, in order: a number, a boolean (0 or 1), a date (days since 1970-01-01) or a "
    "category's number in `categories`. Any other is a blank. `trees` holds base64 of little-endian arrays: `sizes` "
    "(int64) counts each tree's nodes, `codes` (int32) has the nodes in preorder, and they take `values` (float64) in "
    "turn. A code c >= 0 is a split on feature c // 2: less than its value goes left, as does a blank if c is odd. "
    "Otherwise, with (k, r) = divmod(-1 - c, 3), the node is in a leaf, and its value is the share of class k, or the "
    "prediction of a regression. If r is 0, that is 1 and is not in `values`; if r is 2, the leaf goes on in the next "
    "node. The output is the mean of the trees that have nodes."
)
_EXPORTED = {"sizes": "<i8", "codes": "<i4", "values": "<f8"}
_SHARED_OPTIONS = ("n_estimators", "max_depth", "min_samples_split", "min_samples_leaf", "max_samples")

#: By column, each category's number. It comes from the text's hash, so that it stays when another category goes.
Codes = Mapping[str, Mapping[str, float]]
#: Under the rule "gather", which new stores have, splits gather the categories of a column with this many. With fewer,
#: two cuts of the numbers' order part any of them.
_GATHERED_FROM = 5
_GATHERED_RULE = (
    " A split whose value is below -2**400 is on categories. Let w be the value's 64 bits and x the feature's, and "
    "work modulo 2**64: h = x + ((w >> 32) % 2**20 + 1) * 0x9E3779B97F4A7C15; h = (h ^ h >> 30) * 0xBF58476D1CE4E5B9; "
    "h = (h ^ h >> 27) * 0x94D049BB133111EB. The row goes right if bit h >> 59 of w is set."
)
#: Under the rule "recode", a column with this many categories gets three more numbers, in other orders.
_RECODED_FROM, _SHIFTS = 64, 2.0 ** np.array([[13], [26], [39]])
_RECODED_RULE = (
    " After those, each of the `recoded` columns gives three more features: its category's number times 2**13, 2**26 "
    "and 2**39, modulo 2**53."
)


@dataclass(frozen=True)
class Features:
    schema: Schema
    codes: Codes
    recoded: tuple[str, ...]

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return {name: tuple(numbers) for name, numbers in self.codes.items()}

    @cached_property
    def sources(self) -> list[tuple[str, str | None]]:
        again = [(name, None) for name in self.recoded for _ in _SHIFTS]
        return [*sources_of(self.schema, self.vocabulary), *again]

    def categorical(self, least: int = 0) -> tuple[int, ...]:
        """The features that are a category's number, in a column with at least so many."""
        plain = (at for at, (name, member) in enumerate(self.sources) if name in self.codes and member is None)
        return tuple(at for at in plain if len(self.codes[self.sources[at][0]]) >= least)

    def of(self, records: pa.RecordBatch) -> np.ndarray:
        plain = tree_features(records, self.schema, self.vocabulary, self.codes)
        again = [np.fmod(plain[self.sources.index((name, None))] * _SHIFTS, 2.0**53) for name in self.recoded]
        return np.ascontiguousarray((np.vstack([plain, *again]) if again else plain).T)


@dataclass(frozen=True, eq=False)
class Trees(Scorer):
    ALGORITHM = "forest"
    features: Features
    result: Arrays

    @cached_property
    def categories(self) -> dict[str, tuple[str, ...]]:
        return {name: labels for name, labels in self.features.vocabulary.items() if name not in self.schema.sets}

    @cached_property
    def _trees(self) -> trees.Predictor:
        return trees.unpacked(self.result, len(self.features.sources), max(len(self.target.classes or ()), 1))

    def scores(self, records: pa.RecordBatch) -> np.ndarray:
        outputs, is_regression = self._trees.outputs, self.target.classes is None
        if self._trees.sizes.any():
            means = self._trees.predict(self.features.of(records))
        else:
            means = np.full((len(records), outputs), 0.0 if is_regression else 1 / outputs)
        return means[:, 0] if is_regression else means

    def parts(self) -> dict[str, Any]:
        codes, recoded = self.features.codes, list(self.features.recoded)
        columns = [
            {"name": name, "kind": self.schema.kinds[name]} | ({"categories": codes[name]} if name in codes else {})
            for name in self.schema.stored
        ]
        arrays = {
            name: b64encode(self.result[name].astype(kind).tobytes()).decode() for name, kind in _EXPORTED.items()
        }
        newer = SET_RULE * bool(self.schema.sets) + _RECODED_RULE * bool(recoded)
        newer += _GATHERED_RULE * self._trees.categories
        rule = {"format": 3, "rule": RULE + newer, "recoded": recoded} if newer else {"rule": RULE}
        return rule | {"id": self.schema.id, "columns": columns, "trees": arrays}

    @classmethod
    def from_parts(cls, saved: dict[str, Any], target: Target) -> Self:
        coded = {one["name"]: dict(one["categories"]) for one in saved["columns"] if one["kind"] in CATEGORICAL}
        codes = {name: {label: float(str(code)) for label, code in numbers.items()} for name, numbers in coded.items()}
        result = {
            name: np.frombuffer(b64decode(saved["trees"][name], validate=True), kind)
            for name, kind in _EXPORTED.items()
        }
        schema, recoded = Schema(saved["id"], Schema.from_dict(saved).kinds), tuple(saved.get("recoded", ()))
        if not set(recoded) <= codes.keys() - set(schema.sets):
            raise ValueError("Only a category can be recoded.")
        loaded = cls(schema, target, Features(schema, codes, recoded), result)
        loaded._trees  # noqa: B018  (checks them)
        return loaded


class Forest(Supervised):
    RESULT, PREDICTOR = tuple(_EXPORTED), Trees

    def __init__(self, settings: StoreSettings) -> None:
        super().__init__(settings)
        self._live = Live()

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
        model = self.settings.model
        return Settings(self.settings.schema.task == "regression", seed=model["seed"], **model["options"])

    def check_room(self, rows: int, resources: Resources) -> None:
        size = 2 * bytes_of(self.settings.schema, rows) + self._settings.usual_bytes(rows)
        require_memory("forest", rows, size, resources)

    def update(self, table: Table, change: Change | None, resources: Resources) -> State:
        if not resources.keep:
            self.wipe()
        features = self._features(table)
        gathered = self._gathered(features)
        model = partial(Model, replace(self._settings, categories=gathered), n_jobs=resources.executor.threads or None)
        before = self._features(change.before) if change else features
        is_alike = (before.sources, self._gathered(before)) == (features.sources, gathered)
        if change and not (is_alike and _can_amend(table, change)):
            change = None
        if change and self._live.model is None:
            rows = load(change.before, resources, partial(_batch, before, Target.of(table)))
            self._live.model = model(rows, memos=change.state.result)
        result = self._live.follow(table, change, resources, partial(_batch, features, Target.of(table)), model).memos()
        if not resources.keep:
            self.wipe()
        return State(result, {})

    def _gathered(self, features: Features) -> tuple[int, ...]:
        return features.categorical(_GATHERED_FROM) if "gather" in self.settings.model.get("rules", ()) else ()

    def _features(self, table: Table) -> Features:
        schema, vocabulary = table.schema.inputs, vocabulary_of(table)
        codes = {name: category_numbers(texts) for name, texts in vocabulary.items()}
        many = (name for name in codes if len(codes[name]) >= _RECODED_FROM and name not in schema.sets)
        return Features(schema, codes, tuple(many) if "recode" in self.settings.model.get("rules", ()) else ())

    def wipe(self) -> None:
        self._live.wipe()

    def predictor(self, table: Table, result: Arrays) -> Scorer:
        return Trees(table.schema.inputs, Target.of(table), self._features(table), result)

    def remark_on_export(self, table: Table, result: Arrays, resources: Resources) -> None:
        target = quoted(Target.of(table).name)
        notify(
            f"A forest's leaves hold few rows, often one. So the export can show a person's {target} to anyone who "
            "knows their other columns, and narrow those down. Keep it as you keep the records, and export again "
            f"after each erasure. Larger leaves ({setting('options', {'min_samples_leaf': 20})}) show less."
        )


def _can_amend(table: Table, change: Change) -> bool:
    """A class that comes or goes shifts the others' numbers."""
    if change.removed is None or change.added is None or Target.of(table) != Target.of(change.before):
        return False
    return len(change.removed) + len(change.added) <= worth_amending(table.summary.rows)


def _batch(features: Features, target: Target, records: pa.RecordBatch) -> Batch:
    records = target.known(records)
    return Batch(records[0], features.of(records), target.values(records))
