"""Sorting out a request's ids in each member, before any of them changes."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from delible.errors import InputError, UnknownIdError
from delible.evidence.absence import Lookalikes, describe_lookalikes, describe_twins
from delible.evidence.register import column_name
from delible.folder.members.protocol import LoggedMember
from delible.folder.members.store import StoreMember
from delible.messages import counted, listed, notify, setting

_BOTH_FORMS = f"If they are the same people, give both forms; if not, give {setting('ignore_missing', True)}."


class Plan(NamedTuple):
    """A request's part in one member."""

    member: LoggedMember
    fingerprint: str  # of the state that it was made for
    rows: dict[str, int]  # of the people who have any
    before: list[str]  # those who were erased before
    lookalikes: Lookalikes
    elsewhere: Sequence[str] = ()  # those whom only another member knows, and who are barred here too

    @classmethod
    def of(cls, member: LoggedMember, ids: list[str]) -> "Plan":
        """Hold the member."""
        fingerprint, (rows, lookalikes) = member.status()["fingerprint"], member.locate(ids)
        before = member.log.barred.among([id_ for id_ in ids if id_ not in rows], member.log.key)
        return cls(member, fingerprint, rows, before, lookalikes)

    @property
    def people(self) -> list[str]:
        """Whom the entry and the receipt cover."""
        return [*self.rows, *self.before, *self.elsewhere]

    def barring(self, ids: Iterable[str]) -> "Plan":
        """A member that has the person in another form is not done with them, and must not bar them as if it were."""
        own = {*self.rows, *self.before, *self.lookalikes}
        return self._replace(elsewhere=[id_ for id_ in ids if id_ not in own])

    def remark_on_twins(self) -> None:
        own = set(self.people)
        if twins := {id_: alike for id_, alike in self.lookalikes.items() if id_ in own}:
            notify(self.member.where + describe_twins(twins))

    def renewed(self, ids: list[str]) -> "Plan":
        """Members are held one at a time, so another request may have changed this one since. Hold it."""
        same = self.member.status()["fingerprint"] == self.fingerprint
        return self if same else Plan.of(self.member, ids).barring(self.people)


def plan(members: Sequence[LoggedMember], ids: list[str], ignore_missing: bool) -> list[Plan]:
    plans = []
    for member in members:
        with member.locked():
            plans.append(Plan.of(member, ids))
    known = {id_ for one in plans for id_ in one.people}
    unknown = [id_ for id_ in ids if id_ not in known]
    if fault := check_unknown(plans, unknown, ignore_missing):
        notify(f"Passed over {fault}")
    return [one.barring(known) for one in plans]


def check_unknown(plans: Sequence[Plan], unknown: list[str], ignore_missing: bool) -> str:
    """Raise for ids that nobody has, or that a member has only in another form; or, if ignoring them, describe them."""
    hints = ""
    for one in plans:
        if unknown:
            with one.member.locked():
                one.member.refuse_misread(unknown)
        others = {id_: one.lookalikes[id_] for id_ in sorted(one.lookalikes.keys() - set(one.people))}
        hints += describe_lookalikes(others, f"the store {one.member.name}".strip())
    fault = (
        f"{counted(len(unknown), 'unknown id')}: {listed(unknown)}.{hints}"
        if unknown
        else hints and f"ids in another form.{hints}"
    )
    if fault and not ignore_missing:
        advice = f"To pass over unknown ids, give {setting('ignore_missing', True)}." if unknown else _BOTH_FORMS
        raise UnknownIdError(f"Found {fault} Nothing was erased. {advice}")
    return fault


def check_id_columns(stores: Sequence[StoreMember]) -> None:
    if numbered := [one.name for one in stores if one.is_numbered]:
        raise InputError(
            f"The ids of {listed(numbered)} are row numbers, which mean other people in other stores. Nothing was "
            "erased. Erase from that store by itself, and keep it out of this folder."
        )


def remark_on_id_columns(stores: Sequence[StoreMember]) -> None:
    columns = {name for one in stores if (name := one.id_column)}
    if len(set(map(column_name, columns))) > 1:
        notify(
            f"The stores' id columns differ ({listed(sorted(columns))}). An id is taken to mean the same person in all."
        )
