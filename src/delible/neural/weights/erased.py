"""Whom a model has forgotten, as pseudonyms that pass from each model and weights file to the next."""

import secrets
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from torch import nn

from delible.exact.pseudonyms import named_among, pseudonyms
from delible.messages import counted, notify
from delible.neural.data.ids import (
    GIVEN,
    KEY,
    NAMES,
    POSITIONS,
    Owners,
    as_ids,
    class_names,
    column,
    keys_of,
    listed_ids,
    stored_column,
)
from delible.neural.isolation import unwrapped

_ATTRIBUTE = "_delible_erased"  # plain data, so that a pickled model does not need delible
_UNSTATED = "unstated"  # format 1 does not say where its ids came from: the dataset's `ids`, or else positions


class Erased(NamedTuple):
    key: str
    by: dict[str, list[str]]  # pseudonyms, by where the ids came from, since "7" as a position is not the author "7"
    rows: int = 0  # of the dataset that the positions are in
    standards: dict[str, float] = {}  # noqa: RUF012  (by metric and set, its score before the repairs began)

    @classmethod
    def read(cls, saved: Mapping[str, Any] | None) -> "Erased":
        if not saved:
            return cls(secrets.token_hex(32), {})
        if "by" in saved:
            return cls(saved["key"], saved["by"], saved["rows"], saved.get("standards", {}))
        return cls(saved["key"], {_UNSTATED: saved["pseudonyms"]} if saved["pseudonyms"] else {})

    @classmethod
    def of(cls, model: nn.Module) -> "Erased":
        return cls.read(vars(unwrapped(model)).get(_ATTRIBUTE))

    def mark(self, model: nn.Module) -> None:
        vars(unwrapped(model)).pop(_ATTRIBUTE, None)
        if self.by:
            vars(unwrapped(model))[_ATTRIBUTE] = self._asdict()

    def plus(self, ids: list[str], owners: Owners) -> "Erased":
        by = {source: names for source, names in self.by.items() if source != POSITIONS or len(owners.ids) >= self.rows}
        names = sorted({*by.get(owners.source, ()), *pseudonyms(bytes.fromhex(self.key), ids)})
        return Erased(self.key, by | {owners.source: names}, len(owners.ids))

    def minus(self, ids: Sequence[str]) -> "Erased":
        names = set(pseudonyms(bytes.fromhex(self.key), ids))
        by = {source: sorted(set(some) - names) if source != POSITIONS else some for source, some in self.by.items()}
        return self._replace(by={source: some for source, some in by.items() if some})

    def unfindable(self, dataset: Any) -> str | None:
        """Where some of its ids came from, if that is neither positions nor a key of this dataset."""
        known = {POSITIONS, _UNSTATED, *(start + key for key in keys_of(dataset) for start in (KEY, NAMES))}
        return next((source for source in self.by if source not in known), None)

    def among(self, ids: list[str]) -> list[str]:
        """Those that it has forgotten, wherever the ids came from."""
        names = {name for some in self.by.values() for name in some}
        return named_among(ids, bytes.fromhex(self.key), names) if names else []

    def records(self, dataset: Any, owners: Owners, quietly: bool = False) -> np.ndarray:
        """Which of the dataset's records it has forgotten, with a notice of them and of any that cannot be found."""
        gone = np.zeros(len(owners.ids), bool)
        for source, names in self.by.items():
            ids = self._ids(source, dataset, owners)
            found = named_among(ids or [], bytes.fromhex(self.key), set(names))
            if source.startswith(KEY) and class_names(dataset, key := _key_in(source)):  # 0.2 listed their codes
                codes = Owners(as_ids(stored_column(dataset, key)), source)
                gone |= codes.are(named_among(codes.ids, bytes.fromhex(self.key), set(names)))
            if ids and found:
                gone |= Owners(ids, source).are(found)
            elif not quietly and (ids is None or (ids is owners.ids and source != owners.source)):
                notify(
                    f"This model has forgotten {counted(len(names), 'id')}, named by {source}, which cannot be found "
                    "that way in this dataset. If their records are still in it, pass them as erased, or take them out."
                )
        if gone.any() and not quietly:
            notify(f"Left out {counted(int(gone.sum()), 'record')} that these weights have already forgotten.")
        return gone

    def people(self, dataset: Any, owners: Owners, quietly: bool = False) -> list[str]:
        """The owners of those records."""
        return owners.of(self.records(dataset, owners, quietly))

    def _ids(self, source: str, dataset: Any, owners: Owners) -> list[str] | None:
        """The records' ids, as an earlier request named them."""
        if source == _UNSTATED and (own := listed_ids(dataset)) is not None:
            return as_ids(own)
        if source == _UNSTATED or (source == POSITIONS and len(owners.ids) >= self.rows):
            return as_ids(range(len(owners.ids)))
        if source == POSITIONS:  # records were taken out, so the positions are now other people's
            return None
        if source not in (owners.source, GIVEN) and (key := _key_in(source)) in keys_of(dataset):
            return as_ids(column(dataset, key))
        return None if owners.source == POSITIONS else owners.ids


def _key_in(source: str) -> str:
    return source.removeprefix(KEY if source.startswith(KEY) else NAMES)
