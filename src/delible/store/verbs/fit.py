"""A store's first fit: from the user's choices to its settings, and to its files."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from delible.errors import InputError
from delible.exact.partitions import part_count
from delible.messages import listed, quoted, setting
from delible.readers.chunk import fold
from delible.store.describe import profiles
from delible.store.files.opened import Served
from delible.store.files.rebuild import fitted
from delible.store.files.snapshot import new_model
from delible.store.files.transaction import created
from delible.store.models import FAMILIES, family_of
from delible.store.records.edit import Edit, build_table
from delible.store.records.settings import StoreSettings
from delible.store.records.source import Source
from delible.store.records.split import remark_on_erased, split_incoming
from delible.store.records.table import Resources
from delible.table.encoding import SCALES
from delible.table.intake import Choices, Incoming
from delible.table.schema import Schema

_OF_ANY_MODEL = {"algorithm", "columns", "exclude", "kinds", "task"}


class Chosen(NamedTuple):
    """The keywords of `Store.create` that were given, checked as far as they can be without the data."""

    algorithm: str
    given: dict[str, Any]

    @classmethod
    def of(cls, given: dict[str, Any]) -> "Chosen":
        algorithm = given.get("algorithm", "forest" if "target" in given else "kmeans")
        for name, value, choices in (("algorithm", algorithm, list(FAMILIES)), ("scale", given.get("scale"), SCALES)):
            if value is not None and value not in choices:
                raise InputError(f"The {name} is one of {', '.join(choices)}, not {value!r}.")
        family = family_of(algorithm)
        if wrong := sorted(given.keys() - family.TAKES - _OF_ANY_MODEL):
            raise InputError(f"The algorithm {algorithm} does not take {listed(map(setting, wrong), quote=False)}.")
        for names, advice in family.NEEDS.items():
            if given.keys().isdisjoint(names):
                raise InputError(advice)
        if "profiles" in given and given.get("n_init", 1) != 1:
            raise InputError(f"Every run would start from the same profiles, so leave out {setting('n_init')}.")
        return cls(algorithm, given)

    def choices(self) -> Choices:
        given = self.given
        columns, target = _names(given["columns"]) if "columns" in given else None, given.get("target")
        exclude, kinds = _names(given.get("exclude", ())), given.get("kinds", {})
        return Choices(columns, exclude, kinds, None if target is None else str(target), given.get("task"))

    def settings(self, incoming: Incoming, resources: Resources) -> StoreSettings:
        given, schema = self.given, replace(incoming.schema, target=incoming.target)
        schema, starts = replace(schema, logged=_logged(_names(given.get("log", ())), schema)), None
        if "profiles" in given:
            starts = profiles.read_profiles(given["profiles"], schema, resources)
            if given.get("k", count := len(starts["names"])) != count:
                raise InputError(f"k is {given['k']}, but there are {count:,} profiles. Leave out {setting('k')}.")
            given = given | {"k": count}
        if not isinstance(given.get("options", {}), Mapping):
            raise InputError("options is a dict of the model's settings by name.")
        family = family_of(self.algorithm)
        scale = given.get("scale", "standard" if "scale" in family.TAKES else "none")
        return StoreSettings(family.options(self.algorithm, given, schema, incoming.rows), schema, scale, starts)


def _names(names: Any) -> list[str]:
    return [str(name) for name in ([names] if isinstance(names, str | int) else names)]


def _logged(names: list[str], schema: Schema) -> tuple[str, ...]:
    numbers = [name for name, kind in schema.inputs.kinds.items() if kind == "number"]
    spelled = {fold(name): name for name in numbers}
    for name in names:
        if name not in numbers and fold(name) not in spelled:
            raise InputError(
                f"{setting('log')} takes number columns that the model uses ({listed(numbers)}), not {quoted(name)}."
            )
    return tuple(sorted({name if name in numbers else spelled[fold(name)] for name in names}))


def fit(root: Path, source: Source, how: Chosen | Served, resources: Resources) -> None:
    """`how` is the user's choices, or another store to take the settings from."""
    if isinstance(how, Chosen):
        incoming = source.infer(how.choices(), resources)
        settings, watch = how.settings(incoming, resources), None
    else:
        settings = how.snapshot.settings
        incoming = source.conform(settings.schema, resources)
        watch = how.watch() if source.id_column(settings.schema) else None
    model, rows = new_model(settings), incoming.rows
    model.check_room(rows, resources)
    with created(root, resources) as transaction, transaction.staging() as staging:
        transaction.log.create_key(staging)
        split, erased = split_incoming(incoming, part_count(rows), staging, resources, watch)
        del incoming  # each form of the records is freed before the next is made
        table = build_table(settings, [], Edit(rows, incoming=split), staging, resources)
        del split
        snapshot = fitted(model, table, resources)
        model.remark_on_fit(table)
        transaction.commit(transaction.log.draft("fit", snapshot.counts()), snapshot, staging)
    remark_on_erased(erased, "The new store holds", "the other store", "Forget them here too, or delete this store.")
