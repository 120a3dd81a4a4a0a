"""Which columns a model uses, and of what kind. It is inferred once and then kept as a setting."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from delible.exact.ids import TEXT
from delible.readers.cells import TYPES
from delible.readers.chunk import name_order

KINDS = tuple(TYPES)
#: A code is a category that is never taken for a blank, such as a region NA.
CATEGORICAL = ("category", "code")


@dataclass(frozen=True)
class Schema:
    id: str | None  # None if the ids are row numbers
    kinds: dict[str, str]  # by column, in the source's order
    logged: tuple[str, ...] = ()  # the columns that count by their signed logarithm, sorted
    target: str | None = None  # the column to predict, which is stored like any other

    @cached_property
    def inputs(self) -> "Schema":
        """Without the target: what a prediction needs."""
        return Schema(self.id, {name: kind for name, kind in self.kinds.items() if name != self.target}, self.logged)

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

    def to_dict(self) -> dict[str, Any]:
        """Settings are hashed whole, so a field that is not used has no key."""
        saved: dict[str, Any] = {"id": self.id}
        saved["columns"] = [{"name": name, "kind": kind} for name, kind in self.kinds.items()]
        return saved | {name: one for name, one in (("logged", list(self.logged)), ("target", self.target)) if one}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Schema":
        kinds = {column["name"]: column["kind"] for column in saved["columns"]}
        return cls(saved["id"], kinds, tuple(saved.get("logged", ())), saved.get("target"))
