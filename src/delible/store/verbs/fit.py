"""`fit` and `refit`: from the user's choices to its settings, and to its files."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from delible.errors import InputError
from delible.evidence.guard import Guard
from delible.exact.partitions import part_count
from delible.messages import counted, listed, notify, quoted, setting
from delible.readers.chunk import fold
from delible.store.describe import profiles
from delible.store.files.rebuild import fitted
from delible.store.files.snapshot import Snapshot, new_model
from delible.store.files.transaction import StoreTransaction
from delible.store.models import FAMILIES, family_of
from delible.store.records.edit import Edit, build_table
from delible.store.records.search import find_held, locate
from delible.store.records.settings import StoreSettings
from delible.store.records.source import Source
from delible.store.records.split import remark_on_erased, split_incoming
from delible.store.records.table import Resources, Table
from delible.store.verbs.add import remark_on_skipped, to_skip
from delible.table.encoding import SCALES
from delible.table.intake import Choices, Incoming
from delible.table.schema import Schema

_OF_ANY_MODEL = {"algorithm", "columns", "exclude", "kinds", "task", "text"}
_GO_WITH = {
    "algorithm": ["options"],
    "target": ["task", "options"],
    "task": ["options"],
    "k": ["profiles"],
    "profiles": ["k", "n_init"],
}


class Chosen(NamedTuple):
    """The keywords of `Store.create` that were given, checked as far as they can be without the data."""

    algorithm: str
    given: dict[str, Any]
    earlier: StoreSettings | None = None  # at a refit
    keeps: frozenset[str] = frozenset()  # its settings by column, which stay for the columns that do

    @classmethod
    def of(cls, given: dict[str, Any]) -> "Chosen":
        usual = "kmeans" if "target" not in given else "linear" if "text" in given else "forest"
        algorithm = given.get("algorithm", "neighbours" if {"item", "amount"} & given.keys() else usual)
        for name, value, choices in (("algorithm", algorithm, list(FAMILIES)), ("scale", given.get("scale"), SCALES)):
            if value is not None and value not in choices:
                raise InputError(f"The {name} is one of {', '.join(choices)}, not {value!r}.")
        family = family_of(algorithm)
        shared = {"algorithm"} if "item" in family.TAKES else _OF_ANY_MODEL
        if wrong := sorted(given.keys() - family.TAKES - shared):
            raise InputError(f"The algorithm {algorithm} does not take {listed(map(setting, wrong), quote=False)}.")
        for names, advice in family.NEEDS.items():
            if given.keys().isdisjoint(names):
                raise InputError(advice)
        if "profiles" in given and given.get("n_init", 1) != 1:
            raise InputError(f"Every run would start from the same profiles, so leave out {setting('n_init')}.")
        return cls(algorithm, given)

    @classmethod
    def changing(cls, old: StoreSettings, given: dict[str, Any]) -> "Chosen":
        """A store's own settings, but for those that are given, and those that go with them."""
        schema, model = old.schema, old.model
        own = {name: model.get(name) for name in ("algorithm", "seed", "max_iter", "n_init", "options")}
        own |= {"k": model.get("n_clusters"), "target": schema.target, "task": schema.task if schema.target else None}
        own |= {"item": schema.item, "amount": schema.amount}
        own |= {"scale": old.scale if "scale" in family_of(old.algorithm).TAKES else None}
        stale = {name for changed in given if given[changed] != own.get(changed) for name in _GO_WITH.get(changed, ())}
        if "target" in given and not schema.target:
            stale.add("algorithm")
        if "item" in given and not schema.item:
            own |= {"algorithm": "neighbours", "options": None}
        own = {name: value for name, value in own.items() if value is not None and name not in stale}
        own["algorithm"] = algorithm = given.get("algorithm") or own.get("algorithm", "forest")
        takes = family_of(algorithm).TAKES if algorithm in FAMILIES else frozenset()
        own = {
            name: value for name, value in own.items() if name in {"algorithm", *takes, *["task"] * ("target" in takes)}
        }
        if isinstance(given.get("options"), Mapping):
            given = given | {"options": (own.get("options") or {}) | dict(given["options"])}
        return cls.of(own | given)._replace(
            earlier=old, keeps=frozenset({"log", "profiles"} & takes - stale - given.keys())
        )

    def choices(self) -> Choices:
        given = self.given
        columns = _names(given["columns"]) if "columns" in given else None
        target, item, amount = (str(given[name]) if name in given else None for name in ("target", "item", "amount"))
        exclude, kinds = _names(given.get("exclude", ())), given.get("kinds", {})
        return Choices(columns, exclude, kinds, target, given.get("task"), given.get("text"), item, amount)

    def settings(self, incoming: Incoming, resources: Resources) -> StoreSettings:
        given, schema = self.given, replace(incoming.schema, target=incoming.target)
        starts = None
        if old := self.earlier:
            same = {name for name, kind in schema.inputs.kinds.items() if old.schema.kinds.get(name) == kind}
            given = given | ({"log": sorted(same & set(old.schema.logged))} if "log" in self.keeps else {})
            if "profiles" in self.keeps and old.profiles:
                starts = old.profiles | {
                    "values": {name: one for name, one in old.profiles["values"].items() if name in same}
                }
                if not starts["values"]:
                    raise InputError(
                        f"No column of the profiles is left. Give new {setting('profiles')}, or {setting('k')}."
                    )
        schema = replace(schema, logged=_logged(_names(given.get("log", ())), schema))
        if "profiles" in given:
            starts = profiles.read_profiles(given["profiles"], schema, resources)
            if given.get("k", count := len(starts["names"])) != count:
                raise InputError(f"k is {given['k']}, but there are {count:,} profiles. Leave out {setting('k')}.")
            given = given | {"k": count}
        if not isinstance(given.get("options", {}), Mapping):
            raise InputError("options is a dict of the model's settings by name.")
        family = family_of(self.algorithm)
        # An encoder's features share their units. Of hundreds of scales, one would move at nearly every erasure.
        is_text = schema.text and schema.inputs.kinds.keys() == set(schema.text.features)
        scale = given.get("scale", "standard" if "scale" in family.TAKES and not is_text else "none")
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


def read(source: Source, how: Chosen | StoreSettings, resources: Resources) -> tuple[StoreSettings, Incoming]:
    """`how` is the user's choices, or another store's settings."""
    if isinstance(how, Chosen):
        incoming = source.infer(how.choices(), resources, how.earlier.schema if how.earlier else None)
        how = how.settings(incoming, resources)
    else:
        incoming = source.conform(how.schema, resources)
    new_model(how).check_room(incoming.rows, resources)
    return how, incoming


def fit(
    transaction: StoreTransaction,
    settings: StoreSettings,
    incoming: Incoming,
    guard: Guard,
    old: Snapshot | None = None,
    like: Guard | None = None,
) -> tuple[Snapshot, int]:
    """Install a fresh fit without those whom `guard` bars, and count them. Those whom `like` bars get a notice."""
    resources, log, rows, model = transaction.resources, transaction.log, incoming.rows, new_model(settings)
    with transaction.staging() as staging:
        if not old:
            log.create_key(staging)
        split, met = split_incoming(incoming, part_count(rows), staging, resources, guard)
        skipped = to_skip(old.table, met, resources) if old else met.exactly
        table = build_table(settings, [], Edit.adding(rows, split, met, skipped), staging, resources)
        del split
        if old and settings.schema.id != old.settings.schema.id and not guard.is_empty and not guard.linked:
            _require_same_ids(old.table, table, resources)
        kept = find_held(table.shards, like or Guard(), resources)
        transaction.distrust()
        snapshot = fitted(model, table, resources)
        model.remark_on_fit(table)
        facts = snapshot.counts() | ({"skipped_erased": len(skipped)} if skipped else {})
        # A new store starts with a copy of the lists that are under its key, so that they outlive their register.
        own = next((one for one in guard.lists if not old and one.key == log.key), None)
        names, forms = (own.barred.pseudonyms() * (not guard.linked), own.forms.pseudonyms()) if own else ([], [])
        transaction.commit(log.draft_named("refit" if old else "fit", facts, names, forms), snapshot, staging)
    remark_on_skipped(skipped)
    remark_on_erased(
        kept, "The new store holds", "The other store did that. Forget them here too, or delete this store."
    )
    return snapshot, len(skipped)


def _require_same_ids(old: Table, new: Table, resources: Resources) -> None:
    """An id column may have been renamed. If it is another one, the barred would not be recognised."""
    some = [id_ for shard in old.shards for id_ in shard.ids()[:50].to_pylist()]
    if not locate(new, some, resources)[0]:
        raise InputError(
            f"The ids in {quoted(new.schema.id_name)} are not those of {quoted(old.schema.id_name)}, so the erased "
            "could not be kept out. In a folder, `link` that column first."
        )


def refit(
    transaction: StoreTransaction,
    source: Source,
    given: dict[str, Any],
    like: StoreSettings | None,
    guard_for: Callable[[str | None], Guard],
) -> dict[str, Any]:
    old, resources = transaction.snapshot(need_key=True), transaction.resources
    schema, stored = old.settings.schema, source.data is None
    if stored:
        if source.id not in (None, schema.id):
            raise InputError(f"Another {setting('id')} needs the data that has it.")
        source = Source(
            old.table.records(resources).select([schema.id_name, *schema.kinds]),
            schema.id_name,
            False,
            None,
            encoders=source.encoders,
        )
    elif not like:
        source.id = source.id_column(schema)
    settings, incoming = read(source, like or Chosen.changing(old.settings, given), resources)
    if stored:
        settings = replace(settings, schema=replace(settings.schema, id=schema.id))
    if schema.id and not settings.schema.id:
        raise InputError("The other store's ids are row numbers, so the erased could not be kept out.")
    new, skipped = fit(transaction, settings, incoming, guard_for(settings.schema.id), old)
    for verb, one, other in (("gained", settings.schema, schema), ("lost", schema, settings.schema)):
        if names := [name for name in one.kinds if name not in other.kinds]:
            notify(f"The store {verb} {counted(len(names), 'column')}: {listed(names, 20)}.")
    return new.status() | {"skipped_erased": skipped}
