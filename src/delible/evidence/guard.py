"""Keeping the barred out of incoming rows, by every list that bars them."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import NamedTuple

import pyarrow as pa

from delible.evidence.key import Key
from delible.evidence.watch import Watch

_SHA_256 = re.compile("[0-9a-f]{64}")


def hash_values(key: Key, column: str, values: Iterable[str]) -> list[str]:
    """A keyed hash of the SHA-256 of each trimmed, lower-cased value. One that is such a hash already stands for it."""
    start, texts = f"\0{column}\0", (value.strip().lower() for value in values)  # no id holds a NUL
    hashed = (
        text if len(text) == 64 and _SHA_256.fullmatch(text) else hashlib.sha256(text.encode()).hexdigest()
        for text in texts
    )
    return key.pseudonyms(start + one for one in hashed)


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
        if self.values and self.values[0].forms.size:
            (watch, column), texts = self.values, ids.drop_null().unique().to_pylist()
            found |= dict.fromkeys(compress(texts, watch.forms.holds(hash_values(watch.key, column, texts))), True)
        return found

    def plus(self, watch: Watch) -> "Guard":
        """Lists under one key are joined, so that each id is hashed once for them."""
        others = [one for one in self.watches if one.key != watch.key]
        for same in (one for one in self.watches if one.key == watch.key):
            watch = Watch(watch.key, watch.barred.joined(same.barred), watch.forms.joined(same.forms))
        return self._replace(watches=[*others, watch])
