"""`rows` of a folder: all that its members hold of some people, for an access request."""

import io
import json
from typing import Any, cast

from delible.errors import StoreError, UnknownIdError
from delible.evidence.absence import describe_lookalikes
from delible.evidence.links import Links
from delible.folder.folder import Folder
from delible.folder.members.store import StoreMember
from delible.folder.people import People, look_for, resolve
from delible.folder.plan import check_id_columns
from delible.messages import listed, notify
from delible.store.verbs.rows import stored_rows
from delible.table.writing import write_table


def rows_of_people(folder: Folder, asked: list[str], by: str | None) -> dict[str, Any]:
    register = folder.register if folder.is_whole else None
    if by and not register:
        folder.require_register()
    check_id_columns(folder.stores)
    people = resolve(register, Links(register), asked, by) if register else People(asked, [], {}, [], {})
    plans, holding, held = look_for(folder, people)
    if folder.troubles or folder.missing():
        raise StoreError(
            f"The answer would be incomplete, since {listed([*folder.troubles, *folder.missing()])} cannot be read. "
            "Run `delible repair`."
        )
    held |= {one.id for one in people.links}
    if unknown := [people.unlinked.get(one, one) for one in (*people.ids, *people.unlinked) if one not in held]:
        hints = "".join(describe_lookalikes(one.lookalikes, f"the store {one.member.name}") for one in plans)
        raise UnknownIdError(f"No member has rows of {listed(unknown)}.{hints}")
    members = []
    for plan in plans:
        with (store := cast(StoreMember, plan.member)).locked():
            rows, text = stored_rows(store.snapshot.table, list(plan.rows), folder.resources), io.BytesIO()
            write_table(text, "rows.json", rows.layout, rows.batches)
        members.append({"name": store.name, "kind": "store", "rows": json.loads(text.getvalue())})
        for alike in plan.lookalikes.values():
            notify(f"{store.where}Left out {listed(alike)}, which differs only in form.")
    members += [{"name": one.name, "kind": one.kind, "rows": None} for one in holding]
    linked = sorted({one.column for one in people.links})
    return {"delible": "rows", "format": 1, "ids": people.ids, "linked": linked, "members": members}
