"""A model that the store has never heard of keeps its promise, so the boundary between them is real."""

import json
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest

from delible import InputError, Store
from delible.store.models import FAMILIES
from delible.store.models.protocol import Model, Predictor, State
from delible.table.schema import Schema
from tests.store.family import Family
from tests.store.support import assert_fresh, customers, run


@dataclass(frozen=True)
class Excess(Predictor):
    """How far above the mean a row's `spend` is."""

    schema: Schema
    mean: float
    outputs = (pa.field("excess", pa.float64()),)

    def predict(self, records):
        return [records[0], records["spend"].fill_null(0).to_numpy() - self.mean]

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
        return self.outline(table, result, resources) | {"mean": float(result["mean"][0])}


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


@dataclass(frozen=True)
class Elsewhere(Predictor):
    """For each person, the known cities that none of their rows has."""

    schema: Schema
    cities: list
    outputs, ROW_BY_ROW = (pa.field("city", pa.large_string()),), False

    def predict(self, records):
        seen = set(zip(records[0].to_pylist(), records["city"].to_pylist(), strict=True))
        pairs = [(id_, city) for id_ in sorted({id_ for id_, _ in seen}) for city in self.cities]
        return [[pair[side] for pair in pairs if pair not in seen] for side in (0, 1)]

    def to_dict(self):
        return {"format": 2, "algorithm": "cities", **self.schema.to_dict(), "cities": self.cities}

    @classmethod
    def from_dict(cls, saved):
        return cls(Schema.from_dict(saved), saved["cities"])


class Cities(Model):
    """No target, several rows for a person, and a part of the state for each city."""

    RESULT, PREDICTOR, GUARANTEE = ("rows",), Elsewhere, "exact, as a toy is"
    TAKES, NEEDS = frozenset({"seed"}), {("seed",): "Cities need a seed."}

    def update(self, table, change, resources):
        return State({f"{city}/rows": np.array([rows]) for city, rows in table.summary.categories["city"].items()}, {})

    def predictor(self, table, result):
        return Elsewhere(table.schema, sorted(name.removesuffix("/rows") for name in result))


class TestCities:
    @pytest.fixture
    def store(self, tmp_path, monkeypatch):
        monkeypatch.setitem(FAMILIES, "cities", f"{__name__}:Cities")
        return Store.create(tmp_path / "store", customers(), id="id", algorithm="cities", seed=0)

    def parts(self, store):
        state = json.loads((store.path / "manifest.json").read_text())["state"]
        return {part[:-1]: store.path / "state" / name for part, name in state.items() if part.endswith("/")}

    def test_it_says_what_it_needs(self, store, tmp_path):
        with pytest.raises(InputError, match="Cities need a seed"):
            Store.create(tmp_path / "other", customers(), id="id", algorithm="cities")

    def test_a_person_gets_several_rows_from_all_of_theirs(self, store, tmp_path):
        assert len(store.predict()) == 2 * 120
        halves = [customers(1).assign(city=city) for city in ("Oslo", "Lima")]
        store.export(tmp_path / "model.json")
        for model in (store, Store.open(tmp_path / "model.json")):
            assert model.predict(halves).to_pylist() == [{"id": "person-0000", "city": "Pune"}]
        with pytest.raises(InputError, match="no single prediction"):
            store.forget("person-0000", moved=tmp_path / "moved.csv")
        assert len(store.log()) == 1

    def test_an_erasure_writes_only_the_part_that_changed(self, store):
        before = {city: (path, path.stat().st_ino) for city, path in self.parts(store).items()}
        store.forget("person-0000")
        changed = [city for city, path in self.parts(store).items() if (path, path.stat().st_ino) != before[city]]
        assert changed == [customers()["city"][0]]
        assert_fresh(store, customers()[1:])

    @pytest.mark.parametrize("mend", [Store.repair, lambda store: store.forget("person-0000")])
    def test_a_damaged_part_is_found_and_made_again(self, store, mend):
        (city,) = list(self.parts(store).keys() - {customers()["city"][0]})[:1]
        self.parts(store)[city].write_bytes(b"")
        assert not store.verify()
        mend(Store(store.path))
        assert store.verify()

    def test_its_own_guarantee_is_on_the_receipt_the_pages_and_the_terminal(self, store, tmp_path):
        assert store.forget("person-0000").receipt["guarantee"] == Cities.GUARANTEE
        for evidence in (False, True):
            store.report(tmp_path / "page.html", evidence=evidence)
            assert Cities.GUARANTEE in (tmp_path / "page.html").read_text()
        assert Cities.GUARANTEE in run("show", store.path).stdout
