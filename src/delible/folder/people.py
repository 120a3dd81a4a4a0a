"""Whom a request means: from ids, or from the values of a link, to all that names those people."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from delible.errors import InputError, StoreError
from delible.evidence.links import MOST_SHARING, Link, Links
from delible.evidence.register import Register
from delible.evidence.watch import hash_values
from delible.folder.folder import Folder
from delible.folder.following import reached
from delible.folder.members.tracked import TrackedMember
from delible.folder.plan import Plan
from delible.messages import listed, quoted, setting


class People(NamedTuple):
    ids: list[str]
    links: list[Link]  # theirs
    values: dict[str, list[str]]  # by column, those that reach a store whose ids are such values
    barred: list[str]  # the values that name nobody else
    unlinked: dict[str, str]  # by value, what was asked for and has no link


def resolve(register: Register, links: Links, asked: list[str], by: str | None) -> People:
    if by is None:
        return people_of(links, asked, {})
    if not (column := register.link_named(by)):
        known = (
            f"The linked columns are {listed(register.columns)}." if register.columns else "`delible link` makes one."
        )
        raise InputError(f"There is no link for {setting('by', by)}. {known}", "no_link")
    if register.columns[column].get("lost"):
        raise InputError(f"The links of {quoted(by)} were lost with the register. Run `delible link` again.", "no_link")
    values = dict(zip(hash_values(register.log.key, column, asked), asked, strict=True))
    owners = owners_of(links.of_values(values))
    if crowded := [values[value] for value, ids in owners.items() if len(ids) > MOST_SHARING]:
        raise InputError(
            f"More than {MOST_SHARING} ids share {listed(crowded)}, so it cannot be told who is meant. Give their id.",
            "shared_value",
        )
    people = people_of(links, sorted({id_ for ids in owners.values() for id_ in ids}), {column: list(values)})
    return people._replace(unlinked={value: text for value, text in values.items() if value not in owners})


def people_of(links: Links, ids: list[str], asked: dict[str, list[str]]) -> People:
    """A value that others have too is not barred, or they would be taken for the erased person."""
    own, meant = links.of_ids(ids), set(ids)
    owners, values = (
        owners_of(links.of_values({one.value for one in own})),
        defaultdict(set, {name: set(some) for name, some in asked.items()}),
    )
    barred = {value for some in asked.values() for value in some}
    for _, column, value in own:
        if len(owners[value]) <= MOST_SHARING:
            values[column].add(value)
        if owners[value] <= meant:
            barred.add(value)
    return People(ids, own, {column: sorted(some) for column, some in values.items()}, sorted(barred), {})


def owners_of(links: Iterable[Link]) -> dict[str, set[str]]:
    owners = defaultdict(set)
    for link in links:
        owners[link.value].add(link.id)
    return dict(owners)


def linked_values(register: Register, links: Links, texts: list[str]) -> dict[str, list[Link]]:
    """Those of these texts that are some link's value, as when emails were given as ids."""
    found = defaultdict(list)
    for column in register.columns if texts else ():
        values = dict(zip(hash_values(register.log.key, column, texts), texts, strict=True))
        for link in links.of_values(values):
            found[values[link.value]].append(link)
    return found


def look_for(folder: Folder, people: People) -> tuple[list[Plan], list[TrackedMember], set[str]]:
    """Each usable store's plan; the tracked models that may hold any; and the ids and values that some member has."""
    plans, holding, held = [], [], set[str]()
    for store in (one for one in folder.stores if one.name not in folder.troubles):
        with folder.noting(store), store.locked():
            if folder.register and (column := folder.link_of(store)):
                if folder.register.columns[column].get("lost"):
                    raise InputError(
                        f"{store.name} is reached by links that were lost. Run `delible link` again.", "no_link"
                    )
                plans.append(
                    one := Plan.of(
                        store,
                        reached(folder.register, store, folder.register.log.key.pseudonyms(people.ids), people.values),
                    )
                )
                held.update(hash_values(folder.register.log.key, column, one.rows))
                plans[-1] = one._replace(lookalikes={})
            else:
                plans.append(one := Plan.of(store, people.ids))
                held.update(one.rows)
    for model in folder.tracked:
        try:
            found = [
                *model.locate(people.ids).rows,
                *model.with_values([one for some in people.values.values() for one in some]),
            ]
        except StoreError:
            holding.append(model)
            continue
        holding += [model] * bool(found)
        held.update(found)
    return plans, holding, held
