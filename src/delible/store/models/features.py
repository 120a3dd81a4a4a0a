"""A table's columns as the exact forests and additive models take them, and as their exports describe them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from delible.exact.ids import category_numbers
from delible.store.models.columns import Vocabulary, sources_of, tree_features, vocabulary_of
from delible.store.records.table import Table
from delible.table.schema import CATEGORICAL, Schema
from delible.table.sets import SET_RULE

RULE = (
    "The features are `columns`, in order: a number, a boolean (0 or 1), a date (days since 1970-01-01) or a "
    "category's number in `categories`. Any other is a blank."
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
    #: By column, each category's number. It comes from the text's hash, so that it stays when another category goes.
    codes: Mapping[str, Mapping[str, float]]
    recoded: tuple[str, ...]

    @classmethod
    def of_table(cls, table: Table, rules: Collection[str]) -> "Features":
        schema = table.schema.inputs
        codes = {name: category_numbers(texts) for name, texts in vocabulary_of(table).items()}
        many = (name for name in codes if len(codes[name]) >= _RECODED_FROM and name not in schema.sets)
        return cls(schema, codes, tuple(many) if "recode" in rules else ())

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return {name: tuple(numbers) for name, numbers in self.codes.items()}

    @cached_property
    def categories(self) -> Vocabulary:
        return {name: labels for name, labels in self.vocabulary.items() if name not in self.schema.sets}

    @cached_property
    def sources(self) -> list[tuple[str, str | None]]:
        again = [(name, None) for name in self.recoded for _ in _SHIFTS]
        return [*sources_of(self.schema, self.vocabulary), *again]

    def categorical(self, least: int = 0) -> tuple[int, ...]:
        """The features that are a category's number, in a column with at least so many."""
        names = {name for name, labels in self.categories.items() if len(labels) >= least}
        return tuple(at for at, (name, _) in enumerate(self.sources) if name in names)

    def of(self, records: pa.RecordBatch) -> np.ndarray:
        plain = tree_features(records, self.schema, self.vocabulary, self.codes)
        again = [np.fmod(plain[self.sources.index((name, None))] * _SHIFTS, 2.0**53) for name in self.recoded]
        return np.ascontiguousarray((np.vstack([plain, *again]) if again else plain).T)

    def described(self, rule: str, is_newer: bool) -> dict[str, Any]:
        """For an export, whose `rule` says what to do with the features. Format 2 serves where it can."""
        codes, more = self.codes, SET_RULE * bool(self.schema.sets) + _RECODED_RULE * bool(self.recoded)
        columns = [
            {"name": name, "kind": self.schema.kinds[name]} | ({"categories": codes[name]} if name in codes else {})
            for name in self.schema.stored
        ]
        newer = {"format": 3, "recoded": list(self.recoded)} if more or is_newer else {}
        return newer | {"rule": f"{RULE} {rule}{more}", "id": self.schema.id, "columns": columns}

    @classmethod
    def from_description(cls, saved: dict[str, Any]) -> "Features":
        coded = {one["name"]: dict(one["categories"]) for one in saved["columns"] if one["kind"] in CATEGORICAL}
        codes = {name: {label: float(str(code)) for label, code in numbers.items()} for name, numbers in coded.items()}
        schema, recoded = Schema(saved["id"], Schema.from_dict(saved).kinds), tuple(saved.get("recoded", ()))
        if not set(recoded) <= codes.keys() - set(schema.sets):
            raise ValueError("Only a category can be recoded.")
        return cls(schema, codes, recoded)
