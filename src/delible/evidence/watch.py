"""Recognising erased people among incoming ids."""

from itertools import compress
from typing import NamedTuple

import pyarrow as pa

from delible.evidence.barred import Barred
from delible.evidence.key import Key
from delible.evidence.log import Log
from delible.exact.spellings import loose


class Watch(NamedTuple):
    """What it takes to recognise erased people, also when a float column or a web form has changed their ids."""

    key: Key
    barred: Barred
    forms: Barred

    @classmethod
    def of(cls, log: Log) -> "Watch":
        return cls(log.key, log.barred, log.forms)

    def among(self, ids: pa.Array) -> dict[str, bool]:
        """The barred ids: True if as they are, and False if in another form."""
        if not self.barred.size:
            return {}
        texts = ids.unique().to_pylist()
        names = self.key.pseudonyms(texts)
        plain = [
            name if (form := loose(id_)) == id_ else self.key.pseudonyms([form])[0]
            for id_, name in zip(texts, names, strict=True)
        ]
        alike = set(compress(texts, self.barred.holds(plain) | self.forms.holds(plain)))
        # The first release logged no forms.
        alike.update(id_[:-2] for id_ in self.barred.among([f"{id_}.0" for id_ in texts if id_.isdecimal()], self.key))
        return dict.fromkeys(alike, False) | dict.fromkeys(compress(texts, self.barred.holds(names)), True)
