"""`finish`: completing the requests that are pending in a folder's networks. No other verb here runs a recipe."""

from pathlib import Path
from typing import Any

from delible.errors import DelibleError, InputError
from delible.extras import needing_torch
from delible.folder.handle import Handle
from delible.folder.members.network import NetworkMember
from delible.folder.pending import outstanding
from delible.messages import listed, notify, quoted


def finish(handle: Handle, name: str | None, plan: Path | None) -> dict[str, Any]:
    """The register is not held while a network trains. One that cannot be finished does not hold up the others."""
    with handle._settled() as folder:
        register, owing = folder.require_register(), {one["member"] for one in outstanding(folder)}
        names = sorted({*register.part("member"), *(one.name for one in folder.tracked)})
        if name is not None and name not in names:
            raise InputError(
                f"There is no member {quoted(name)}. The members are {listed(names, 20)}.", "unknown_member"
            )
        networks = [one for one in folder.tracked if isinstance(one, NetworkMember) and name in (None, one.name)]
    if plan and (name is None or [one.kind for one in networks] != ["network"]):
        raise InputError("A plan is for one network's weights, so name that member.")
    finished = []
    for member in (one for one in networks if "made" in one.record):
        if member.name in owing or (member.path.exists() and not member.is_as_made):
            try:
                finished.append(needing_torch("folder.networks.finish").finish_network(member, register.root, plan))
            except DelibleError as error:
                notify(f"{member.name} could not be finished. {error.marked}")
    with handle._folder() as folder:
        pending = [one for one in outstanding(folder) if name in (None, one["member"])]
    return {"finished": finished, "complete": not pending, "pending": pending}
