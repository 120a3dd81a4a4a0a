"""Keeping the barred out of incoming rows, by every list that bars them."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from delible.evidence.watch import Watch


class Guard(NamedTuple):
    watches: Sequence[Watch] = ()
    values: tuple[Watch, str] | None = None  # if the ids are a link's values: the register's lists, and the column

    @property
    def is_empty(self) -> bool:
        return not any(one.barred.size for one in self.watches) and not (self.values and self.values[0].forms.size)

    def among(self, ids: pa.Array) -> dict[str, bool]:
        """The barred ids: True if as they are, and False if in another form."""
        found: dict[str, bool] = {}
        for watch in self.watches:
            found |= {id_: exactly or found.get(id_, False) for id_, exactly in watch.among(ids).items()}
        if self.values:
            found |= dict.fromkeys(self.values[0].values_among(self.values[1], ids), True)
        return found

    def plus(self, watch: Watch) -> "Guard":
        """Lists under one key are joined, so that each id is hashed once for them."""
        others = [one for one in self.watches if one.key != watch.key]
        for same in (one for one in self.watches if one.key == watch.key):
            watch = Watch(watch.key, watch.barred.joined(same.barred), watch.forms.joined(same.forms))
        return self._replace(watches=[*others, watch])
