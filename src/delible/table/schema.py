"""Which columns a model uses, and of what kind. It is inferred once and then kept as a setting."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from delible.exact.ids import TEXT
from delible.readers.cells import TYPES
from delible.readers.chunk import name_order
from delible.table.encoded import EncodedText

KINDS = tuple(TYPES)
#: A code is a category that is never taken for a blank, such as a region NA.
CATEGORICAL = ("category", "code", "set")
#: A target may also be given these kinds, and is then stored as a plain one. A tick is a category whose blanks are a
#: class, and a bound is a number where <4 means 4.
TARGET_FORMS = {"tick": "category", "bound": "number"}


@dataclass(frozen=True)
class Schema:
    id: str | None  # None if the ids are row numbers
    kinds: dict[str, str]  # by column, in the source's order
    logged: tuple[str, ...] = ()  # the columns that count by their signed logarithm, sorted
    target: str | None = None  # the column to predict, which is stored like any other
    target_form: str | None = None  # one of `TARGET_FORMS`
    marks: bool = False  # whether `MARKS` are blanks among categories too
    text: EncodedText | None = None  # the data's column from which some of these are made
    item: str | None = None  # a recommender's column of codes, which are too many to count as categories
    amount: str | None = None  # and its column of numbers

    @cached_property
    def inputs(self) -> "Schema":
        """Without the target: what a prediction needs."""
        kinds = {name: kind for name, kind in self.kinds.items() if name != self.target}
        return Schema(self.id, kinds, self.logged, text=self.text, item=self.item, amount=self.amount)

    @cached_property
    def sets(self) -> list[str]:
        return [name for name in self.stored if self.kinds[name] == "set"]

    @property
    def task(self) -> str | None:
        return self.target and ("classification" if self.kinds[self.target] in CATEGORICAL else "regression")

    @cached_property
    def stored(self) -> list[str]:
        """The columns by name, so that a model does not depend on the order that a file has them in."""
        return sorted(self.kinds, key=name_order)

    @property
    def id_name(self) -> str:
        """Row numbers are not called "id", so that nobody joins them to a column of real ids."""
        return self.id or next(
            name for count in range(len(self.kinds) + 1) if (name := "row" + "_" * count) not in self.kinds
        )

    @cached_property
    def arrow(self) -> pa.Schema:
        """The layout of records: the id, then the stored columns."""
        return pa.schema([(self.id_name, TEXT), *((name, TYPES[self.kinds[name]]) for name in self.stored)])

    @cached_property
    def struct(self) -> pa.StructType:
        return pa.struct(self.arrow)

    def to_dict(self) -> dict[str, Any]:
        """Settings are hashed whole, so a field that is not used has no key."""
        saved: dict[str, Any] = {"id": self.id}
        saved["columns"] = [{"name": name, "kind": kind} for name, kind in self.kinds.items()]
        optional = {"logged": list(self.logged), "target": self.target, "target_form": self.target_form}
        more = {
            "marks": self.marks,
            "text": self.text and self.text._asdict(),
            "item": self.item,
            "amount": self.amount,
        }
        return saved | {name: one for name, one in (optional | more).items() if one}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Schema":
        kinds = {column["name"]: column["kind"] for column in saved["columns"]}
        optional = {name: saved[name] for name in ("target", "target_form", "marks", "item", "amount") if name in saved}
        return cls(saved["id"], kinds, tuple(saved.get("logged", ())), **optional, text=EncodedText.from_dict(saved))
