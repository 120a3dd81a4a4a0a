"""Everything besides the records that decides a store."""

from dataclasses import dataclass, replace
from typing import Any

from delible.table.schema import Schema


@dataclass(frozen=True)
class StoreSettings:
    model: dict[str, Any]  # the `algorithm`, and what its family made of the user's options, with any newer `rules`
    schema: Schema
    scale: str
    profiles: dict[str, Any] | None = None

    @property
    def algorithm(self) -> str:
        return self.model["algorithm"]

    @property
    def format(self) -> int:
        """The earliest format of a store that can hold them."""
        schema = self.schema
        if schema.sets or schema.marks or schema.target_form or schema.text or schema.item or "rules" in self.model:
            return 3
        return 2 if self.profiles or schema.logged or self._section == "model" else 1

    @property
    def _section(self) -> str:
        return "clustering" if "n_clusters" in self.model else "model"  # as format 1 has k-means

    def to_dict(self) -> dict[str, Any]:
        """They are hashed, so a setting that is not used has no key."""
        saved = {self._section: self.model, "schema": self.schema.to_dict(), "scale": self.scale}
        return saved | ({"profiles": self.profiles} if self.profiles else {})

    def to_hash(self) -> dict[str, Any]:
        """The same without the order of the source's columns, on which no model depends.

        Newer rules are left out too: where one makes a difference, the records or the result show it.
        """
        text = self.schema.text and self.schema.text._replace(encoder="")  # its hash says which, wherever it is kept
        schema = replace(self.schema, marks=False, target_form=None, text=text)
        model = {name: value for name, value in self.model.items() if name != "rules"}
        columns = [[name, schema.kinds[name]] for name in schema.stored]
        return replace(self, model=model).to_dict() | {"schema": schema.to_dict() | {"columns": columns}}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "StoreSettings":
        schema = Schema.from_dict(saved["schema"])
        return cls(saved["model" if "model" in saved else "clustering"], schema, saved["scale"], saved.get("profiles"))
