"""Recognising erased people among incoming ids."""

from itertools import compress
from typing import NamedTuple

import pyarrow as pa

from delible.evidence.barred import Barred
from delible.evidence.key import Key
from delible.evidence.log import Log
from delible.exact.spellings import forms, usual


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
        pairs = [(id_, form) for id_ in texts for form in forms(id_) | _unlogged(id_) if form != id_]
        owners, others = [*texts, *(id_ for id_, _ in pairs)], [*names, *self.key.pseudonyms(form for _, form in pairs)]
        alike = compress(owners, self.barred.holds(others) | self.forms.holds(others))
        return dict.fromkeys(alike, False) | dict.fromkeys(compress(texts, self.barred.holds(names)), True)


def _unlogged(id_: str) -> set[str]:
    """The commonest ids that have this one as a form, which the releases that erased them did not log."""
    if id_.isdecimal():
        zeros = len(id_) - len(id_.rstrip("0"))
        return {f"{id_}.0", f"{id_[:-zeros]}e{zeros}"} if zeros > 2 else {f"{id_}.0"}
    if len(id_) == 18 and id_.isalnum() and usual(id_[:15]).lower() == id_.lower():
        return {id_[:15]}
    return {id_.replace("-", "")} if len(id_) == 36 and id_.count("-") == 4 else set()
