"""From a request's identities to the folder's people.

The protocol has no notices, and no status for doubt. So where a command would warn that it cannot tell who is meant,
this refuses: `completed` must not be said while the person may still be there. No refusal names anyone.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from delible.errors import InputError
from delible.evidence.absence import fits, shapes_of
from delible.evidence.links import MOST_SHARING, Links
from delible.evidence.register import column_name
from delible.folder.folder import Folder
from delible.folder.people import resolve
from delible.folder.verbs.forget import Request
from delible.folder.verbs.request import Outlook, outlook_of
from delible.readers.id_lists import tidy_ids
from delible.service.opendsr.protocol import CUSTOMER_ID, Identity

#: Values by their linked column, and ids under "".
Named = dict[str, list[str]]
_SHA_256 = re.compile(r"[0-9a-fA-F]{64}")
_OTHER_FORM = (
    "An identity is written in another form than the folder has it, or is given as another type, so it cannot be told "
    "who is meant."
)
_REFUSALS = {
    "shared_value": f"More than {MOST_SHARING} people share an identity, so it cannot be told who is meant.",
    "no_link": "The links that this request needs were lost. They must be made again.",
}


def named_by(folder: Folder, identities: Sequence[Identity]) -> Named:
    """A type that the folder knows nothing of is passed over, since a controller may send all that it has."""
    register, named = folder.require_register(), Named()
    keyed_by = {column_name(name) for one in folder.stores if (name := one.id_column)}
    for one in identities:
        column = "" if one.identity_type == CUSTOMER_ID else register.link_named(one.identity_type)
        if column is None:
            if column_name(one.identity_type) in keyed_by:
                raise InputError(
                    f"A store's ids are of a type that has no link. Give them as {CUSTOMER_ID}.", "no_link"
                )
            continue
        is_hash = column and one.identity_format == "sha256" and _SHA_256.fullmatch(one.identity_value)
        if one.identity_format != "raw" and not is_hash:
            raise InputError(f"{CUSTOMER_ID} must be raw. Other identities may also be sha256, in hexadecimal.")
        named.setdefault(column, []).append(one.identity_value)
    if not named:
        raise InputError("No identity is of a supported type. Discovery lists those.", "no_link")
    with _unnamed("An identity_value is blank, or is not valid text."):
        return {column: sorted(tidy_ids(named[column])) for column in sorted(named)}


def outlooks(folder: Folder, named: Named) -> dict[str, Outlook]:
    """What each part of an erasure would do. It raises unless it is clear who is meant."""
    register, found = folder.require_register(), dict[str, Outlook]()
    links = Links(register)
    with _unnamed(_OTHER_FORM):
        for column, values in named.items():
            request = Request(values, ignore_missing=True, dry_run=True, by=column or None)
            found[column] = outlook_of(folder, request, resolve(register, links, values, request.by), links)
    if any(plan.lookalikes.keys() - set(plan.people) for one in found.values() for plan in one.plans):
        raise InputError(_OTHER_FORM, "unknown_id")
    return found


def refuse_strange(folder: Folder, named: Named) -> None:
    """That nobody matches says little if nobody was ever stored under an identity of that shape."""
    is_unknown = not any(one.erased or one.earlier for one in outlooks(folder, named).values())
    if is_unknown and not any(_could_be_here(folder, column, values) for column, values in named.items()):
        raise InputError("Nobody matches, and no stored identity has such a shape, so it may be wrong.", "unknown_id")


def _could_be_here(folder: Folder, column: str, values: list[str]) -> bool:
    if column and any(map(_SHA_256.fullmatch, values)):
        return True
    shapes = set(folder.require_register().columns[column].get("shapes", ())) if column else _id_shapes(folder)
    return any(fits(one, shapes) for one in values) or not shapes or bool(folder.troubles or folder.missing())


def _id_shapes(folder: Folder) -> set[str]:
    shapes = {shape for one in folder.tracked for shape in one.record.get("shapes", ())}
    for store in (one for one in folder.stores if one.name not in folder.troubles):
        with folder.noting(store), store.locked():
            shapes.update(*map(shapes_of, store.ids()))
    return shapes


@contextmanager
def _unnamed(otherwise: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(_REFUSALS.get(error.code, otherwise), error.code) from None
