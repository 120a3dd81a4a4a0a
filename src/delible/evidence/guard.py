"""Keeping the barred out of incoming rows, by every list that bars them."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from delible.evidence.watch import Watch


class Linked(NamedTuple):
    """For ids that are a linked column's values."""

    column: str
    lists: Sequence[Watch]  # the register's, its own first

    def among(self, values: pa.Array) -> dict[str, bool]:
        """A request may also have given the value as an id. Not so a number, which may be another person's id."""
        texts = values.filter(pc.invert(pc.ascii_is_decimal(values)))
        return Guard(self.lists).among(texts) | dict.fromkeys(self.lists[0].values_among(self.column, values), True)


class Guard(NamedTuple):
    watches: Sequence[Watch] = ()
    linked: Linked | None = None

    @property
    def lists(self) -> list[Watch]:
        return [*self.watches, *(self.linked.lists if self.linked else ())]

    @property
    def is_empty(self) -> bool:
        return not any(one.barred.size or (self.linked and one.forms.size) for one in self.lists)

    def among(self, ids: pa.Array) -> dict[str, bool]:
        """The barred ids: True if as they are, and False if in another form."""
        found: dict[str, bool] = {}
        tests: list[Watch | Linked] = [*self.watches, *([self.linked] if self.linked else [])]
        for one in tests:
            found |= {id_: exactly or found.get(id_, False) for id_, exactly in one.among(ids).items()}
        return found

    def exactly_among(self, ids: pa.Array) -> list[str]:
        return [id_ for id_, exactly in self.among(ids).items() if exactly]

    def plus(self, watch: Watch) -> "Guard":
        """Lists under one key are joined, so that each id is hashed once for them."""
        others = [one for one in self.watches if one.key != watch.key]
        for same in (one for one in self.watches if one.key == watch.key):
            watch = Watch(watch.key, watch.barred.joined(same.barred), watch.forms.joined(same.forms))
        return self._replace(watches=[*others, watch])
