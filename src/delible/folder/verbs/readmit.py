"""`readmit`: lifting the bar on people who have come back by choice. Their old rows stay erased."""

import secrets
from typing import Any

import pyarrow as pa

from delible.errors import UnknownIdError
from delible.evidence.guard import Guard, Linked
from delible.evidence.links import Links
from delible.evidence.register import column_name
from delible.evidence.watch import Watch
from delible.exact.ids import TEXT
from delible.exact.spellings import other_forms
from delible.folder.folder import Folder
from delible.folder.people import resolve
from delible.folder.settling import finish
from delible.messages import listed, notify


def readmit(
    folder: Folder, asked: list[str], reference: str | None, by: str | None = None, checked: bool = False
) -> dict[str, Any]:
    """An id brings back the values that were barred with it. Unless `checked`, each must be barred somewhere."""
    register = folder.require_register()
    own = (watches := register.watches())[0]
    values = list(resolve(register, Links(register), asked, by).barred) if by else []
    if not checked:
        guard = Guard(watches, Linked(column_name(by), watches) if by else None)
        for store in (one for one in folder.stores if one.name not in folder.troubles):
            guard = guard.plus(Watch.of(store.log))
        barred = set(guard.exactly_among(pa.array(asked, TEXT)))
        if free := [id_ for id_ in asked if id_ not in barred]:
            raise UnknownIdError(f"Not barred: {listed(free)}. Nobody was readmitted.")
    names = own.key.pseudonyms(asked)
    ties, lifted = [tie for entry in register.requests() for tie in entry.get("ties", ())], {*names}
    if any(value in values and own.barred.holds([name])[0] for name, value in ties):
        notify("The ids that were erased with these values stay barred. Readmit those too.")
    values += [value for name, value in ties if name in lifted]
    lift(folder, asked, values, reference)
    return {"readmitted": len(asked), "request": reference}


def lift(folder: Folder, asked: list[str], values: list[str], reference: str | None) -> None:
    """Take ids and values off every list, in the register and then in each store."""
    register, forms = folder.require_register(), other_forms(asked)
    own, *others = register.watches()
    changes, theirs = dict[str, Any](), {}
    for watch in others:
        theirs[watch.key.name] = some = watch.key.pseudonyms([*asked, *forms])
        changes |= register.record_of(
            Watch(watch.key, watch.barred.minus(watch.key.pseudonyms(asked)), watch.forms.minus(some))
        )
    facts = {"request": reference, "readmitted": len(asked), "folder": secrets.token_hex(16), "others": theirs}
    register.record(
        "readmit", facts, changes, own.key.pseudonyms(asked), [*values, *own.key.pseudonyms(forms)], followed=True
    )
    finish(folder)
