"""`fit` of a new store, which joins the register that it is under."""

from delible.errors import InputError
from delible.evidence.guard import Guard
from delible.folder.folder import Folder
from delible.folder.members.protocol import ALONE
from delible.folder.members.store import StoreMember
from delible.folder.pending import outstanding
from delible.folder.settling import settle
from delible.messages import quoted, setting
from delible.store.files.opened import OpenStore, Served
from delible.store.files.transaction import created
from delible.store.records.source import Source
from delible.store.verbs.fit import Chosen, fit, read


def create(folder: Folder, source: Source, how: Chosen | Served) -> int | None:
    """`how` is the user's choices, or another store to take the settings from. Under a register, counts the barred."""
    register, resources, guard = folder.register, folder.resources, Guard()
    if register:
        settle(folder.whole())
        name = folder.name_of(StoreMember(ALONE, OpenStore(folder.path), resources))
        if register.part("member").get(name, {"kind": "store"})["kind"] != "store":
            raise InputError(
                f"The register already tracks a model named {quoted(name)}. Choose another folder, or retire it."
            )
        if name in (whole := folder.whole()).missing() and any(
            one["member"] == name and one["since"] for one in outstanding(whole)
        ):
            raise InputError(
                f"A request is pending in {quoted(name)}, which is missing. Bring it back, or retire it first."
            )
    settings, incoming = read(source, how if isinstance(how, Chosen) else how.snapshot.settings, resources)
    if register and settings.schema.id is None:
        raise InputError(f"A request to this folder could not reach a store without ids. Give {setting('id')}.")
    like = how.guard() if isinstance(how, Served) and source.id_column(settings.schema) else None
    with created(folder.path, resources) as transaction:
        if register:
            transaction.log.take_key(register.log.key)
            register.enrol(transaction.log, name)
            guard = register.guard(settings.schema.id)
        _, skipped = fit(transaction, settings, incoming, guard, like=like)
    if not register:
        return None
    register.record("join", {"members": [name]}, {f"member/{name}": {"kind": "store"}})
    return skipped
