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
        return {"id": self.id, "columns": [{"name": name, "kind": kind} for name, kind in self.kinds.items()]}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Schema":
        return cls(saved["id"], {column["name"]: column["kind"] for column in saved["columns"]})
