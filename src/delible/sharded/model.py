"""Shards of people, each with its own fitted copy of an estimator."""

import hashlib
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn import config_context, get_config
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from delible.base.model import Memos, Model
from delible.base.records import ArrayRecords, Batch
from delible.compute.threads import spread
from delible.exact.keys import part_of
from delible.sharded.cells import Categories, CellRecords, Layout
from delible.sharded.template import described, repeatable_copy

Kept = ArrayRecords | CellRecords
_OUTPUTS = ("predict", "predict_proba", "decision_function", "transform")
#: The settings of scikit-learn that change what a fit does, and their defaults. It keeps them for each thread.
CONFIG = {"transform_output": "default", "enable_metadata_routing": False}


class Settings(NamedTuple):
    template: Any
    n_shards: int
    seed: int
    layout: Layout
    config: dict[str, Any] | None = None  # what scikit-learn's `CONFIG` were at the fit

    def to_dict(self) -> dict[str, Any]:
        return self._asdict()


class Member(NamedTuple):
    """A shard's fitted estimator, and how to ask it."""

    estimator: Any
    categories: Categories
    settings: Settings

    def ask(self, method: str, values: np.ndarray, *arguments: Any, **keywords: Any) -> Any:
        with config_context(**{name: one for name, one in (self.settings.config or {}).items() if one != CONFIG[name]}):
            rows = self.settings.layout.handed_over(values, self.categories)
            return getattr(self.estimator, method)(rows, *arguments, **keywords)


class OneClass:
    """Stands in on a shard that has one class, which most classifiers refuse."""

    def __init__(self, classes: np.ndarray) -> None:
        self.classes_ = classes

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_.repeat(len(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        return np.ones((len(X), 1))

    def decision_function(self, X: Any) -> np.ndarray:
        return np.zeros(len(X))


class Shards:
    """`fitted` has an estimator for each shard, or None for one with no rows."""

    def __init__(self, settings: Settings, records: Kept) -> None:
        self._settings, self._records = settings, records
        self.fitted: tuple[Any, ...] = (None,) * settings.n_shards
        self._categories: tuple[Categories, ...] = ({},) * settings.n_shards
        self._stale = set(range(settings.n_shards))

    def members(self) -> list[Member]:
        pairs = zip(self.fitted, self._categories, strict=True)
        return [Member(*pair, self._settings) for pair in pairs if pair[0] is not None]

    def amend(self, records: Kept, slots: np.ndarray, sign: int) -> None:
        self._stale.update(part_of(records.id_hashes[slots], self._settings.n_shards).tolist())

    def settle(self, records: Kept) -> bool:
        stale, self._stale = sorted(self._stale), set()
        fit = partial(self._fit, get_config() | (self._settings.config or {}))
        new = dict(zip(stale, spread(fit, stale, records.threads), strict=True))
        pairs = (new.get(shard, old) for shard, old in enumerate(zip(self.fitted, self._categories, strict=True)))
        self.fitted, self._categories = zip(*pairs, strict=True)
        return bool(stale)

    def _rows(self, shard: int) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
        """A shard's values, targets and weights, in the order of their digests: the same from any history."""
        records, slots = self._records, self._records.members()
        slots = slots[part_of(records.id_hashes[slots], self._settings.n_shards) == shard]
        weights = np.ones(len(slots)) if records.weights is None else records.weights[slots]
        targets = [None] * len(slots) if records.targets is None else records.targets[slots].tolist()
        rests = zip(records.id_hashes[slots].tolist(), targets, weights.tolist(), strict=True)
        pairs = zip(records.row_bytes(values := records.values[slots]), rests, strict=True)
        order = np.array([hashlib.sha256(row + ascii(rest).encode()).digest() for row, rest in pairs], "S32").argsort()
        ordered = None if records.targets is None else np.array(targets)[order]
        return values[order], ordered, None if (weights == 1).all() else weights[order]

    def _fit(self, config: dict[str, Any], shard: int) -> tuple[Any, Categories]:
        template, _, seed, layout, _ = self._settings
        values, targets, weights = self._rows(shard)
        if not len(values) or (weights is not None and not weights.any()):
            return None, {}
        if targets is not None and is_classifier(template) and (targets == targets[0]).all():
            return OneClass(targets[:1].copy()), {}
        estimator, categories = (
            repeatable_copy(template, seed, shard),
            layout.categories_in(values) if layout.dtypes else {},
        )
        try:
            with config_context(**config):
                estimator.fit(layout.handed_over(values, categories), targets, **_weighing(estimator, weights))
        except Exception as error:
            error.add_note(f"Raised while fitting shard {shard} on {len(values):,} rows. Nothing was changed.")
            raise
        return estimator, categories

    def memos(self) -> Memos:
        """A fitted estimator is never changed, so it needs no copy."""
        return {"fitted": self.fitted, "categories": self._categories}

    def restore(self, memos: Memos) -> None:
        self.fitted, self._stale = memos["fitted"], set()
        self._categories = memos.get("categories", self._categories)

    def result(self) -> dict[str, np.ndarray]:
        """A digest of what each estimator outputs. Its pickle would not do: equal models' pickles can differ."""
        with config_context(**self._settings.config or {}):
            return {"outputs": np.frombuffer(b"".join(map(self._digest, range(len(self.fitted)))), np.uint8)}

    def _digest(self, shard: int) -> bytes:
        """Over the shard's rows, and as many mixed from their columns, since any two deep trees agree on the first."""
        estimator, digest = self.fitted[shard], hashlib.sha256()
        if estimator is None:
            return digest.digest()
        values = self._rows(shard)[0]
        mixed = np.column_stack([np.roll(column, shift) for shift, column in enumerate(values.T)])
        probe = self._settings.layout.handed_over(np.concatenate([values, mixed]), self._categories[shard])
        for name in _OUTPUTS:
            if hasattr(estimator, name):
                for array in _arrays_in(getattr(estimator, name)(probe)):
                    digest.update(ascii(array.tolist()).encode() if array.dtype == object else array.tobytes())
        return digest.digest()


def _arrays_in(output: Any) -> list[np.ndarray]:
    if not issparse(output):
        return [np.asarray(output)]
    rows = output.tocsr()
    return [rows.indptr, rows.indices, rows.data]


def _weighing(estimator: Any, weights: np.ndarray | None) -> dict[str, np.ndarray]:
    """The keyword that takes weights to an estimator, or to a Pipeline's last step."""
    prefix = ""
    while isinstance(estimator, Pipeline) and not get_config()["enable_metadata_routing"]:
        name, estimator = estimator.steps[-1]
        prefix += name + "__"
    return {} if weights is None else {prefix + "sample_weight": weights}


class ShardedModel(Model[Kept, Shards]):
    settings_type = Settings
    memo_version = 1

    def new_records(self, batch: Batch) -> Kept:
        return (ArrayRecords if self.settings.layout.numeric else CellRecords)(batch, self.threads)

    def new_state(self) -> Shards:
        return Shards(self.settings, self.records)

    @staticmethod
    def worth_amending(rows: int) -> int:
        """Any change refits only the shards that it touches."""
        return rows

    def comparable(self, state: Shards) -> bytes:
        return state.result()["outputs"].tobytes()

    def described(self) -> dict[str, Any]:
        """Where the frame's types or the config make a difference, the outputs show it."""
        template, n_shards, seed, layout, _ = self.settings
        settings = {"template": template, "n_shards": n_shards, "seed": seed, "layout": layout[:3]}
        return {name: described(value) for name, value in settings.items()}
