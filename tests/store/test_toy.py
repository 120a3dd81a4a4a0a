"""A model that the store has never heard of keeps its promise, so the boundary between them is real."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest

from delible.store.models import FAMILIES
from delible.store.models.protocol import Model, Predictor, State
from delible.table.schema import Schema
from tests.store.family import Family


@dataclass(frozen=True)
class Excess(Predictor):
    """How far above the mean a row's `spend` is."""

    schema: Schema
    mean: float
    outputs = (pa.field("excess", pa.float64()),)

    def predict(self, records):
        return [records["spend"].fill_null(0).to_numpy() - self.mean]

    def to_dict(self):
        return {"format": 2, "algorithm": "mean", **self.schema.to_dict(), "mean": self.mean}

    @classmethod
    def from_dict(cls, saved):
        return cls(Schema.from_dict(saved), saved["mean"])


def total_of(records):
    return sum(map(Fraction, records["spend"].to_pylist()))


class Mean(Model):
    """Its memo is the exact total, which it amends where it can."""

    RESULT, PREDICTOR = ("mean",), Excess
    amended = 0

    def update(self, table, change, resources):
        if change and change.removed is not None:
            Mean.amended += 1
            total = Fraction(change.state.memos["total"].tobytes().decode())
            total += total_of(change.added) - total_of(change.removed)
        else:
            total = sum(table.map(lambda shard: total_of(shard.records()), resources, "Adding"))
        mean = np.array([float(total / max(1, table.summary.rows))])
        return State({"mean": mean}, {"total": np.frombuffer(str(total).encode(), np.uint8)})

    def predictor(self, table, result):
        return Excess(table.schema, float(result["mean"][0]))

    def describe(self, table, result, resources):
        return {"mean": float(result["mean"][0])}


class TestMean(Family):
    settings = {"algorithm": "mean"}

    @pytest.fixture(autouse=True)
    def registered(self, monkeypatch):
        monkeypatch.setitem(FAMILIES, "mean", f"{__name__}:Mean")

    def test_it_is_amended_and_is_the_mean(self, store):
        before = Mean.amended
        store.forget("person-0000")
        assert Mean.amended == before + 1
        assert store.show()["mean"] == pytest.approx(self.rows()["spend"][1:].mean())
