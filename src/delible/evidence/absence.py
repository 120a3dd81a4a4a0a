"""Whether people are absent from a model, and in what words to doubt it."""

import pyarrow as pa
import pyarrow.compute as pc

from delible.evidence.outcome import Outcome
from delible.exact.ids import TEXT
from delible.messages import counted, listed, notify, quoted

#: For each id that has any, the held ids that differ from it only in form.
Lookalikes = dict[str, list[str]]


def check_absent(ids: list[str], alike: Lookalikes, erased: set[str], where: str = "") -> Outcome:
    """For ids that the model does not hold as they are. `where` starts each notice."""
    if doubtful := {id_: stored for id_, stored in alike.items() if id_ not in erased}:
        return False, f"The log has no erasure of {listed(doubtful)}.{describe_lookalikes(doubtful)}"
    if alike:
        notify(where + describe_twins(alike))
    if unknown := [id_ for id_ in ids if id_ not in erased]:
        notify(f"{where}The log has no erasure of {listed(unknown)}. Check the spelling.")
    twins = f" For {len(alike):,}, an id that differs only in form remains." if alike else ""
    return True, f"No file holds the {counted(len(ids), 'id')}; the log shows {len(erased):,} as erased.{twins}"


def describe_lookalikes(lookalikes: Lookalikes, store: str = "the store") -> str:
    """A sentence, after a space, or nothing if there are none."""
    pairs = [f"{listed(stored, 2)} but not {quoted(id_)}" for id_, stored in lookalikes.items()]
    return f" Ids are compared as text, and {store} has {listed(pairs, quote=False)}." if pairs else ""


def describe_twins(lookalikes: Lookalikes) -> str:
    twins = sorted({one for stored in lookalikes.values() for one in stored})
    return f"An id that differs only in form remains: {listed(twins)}. If it is theirs, forget it too."


def shapes_of(ids: pa.Array) -> set[str]:
    """What kinds of id these are: "number", "email", and for any other its length."""
    numbers, emails = pc.match_substring_regex(ids, r"^[-+]?[0-9]+([.,]0+)?$"), pc.match_substring(ids, "@")
    lengths = pc.utf8_length(ids.filter(pc.invert(pc.or_(numbers, emails)))).unique().to_pylist()
    return {*map(str, lengths), *(kind for kind, some in (("number", numbers), ("email", emails)) if some.true_count)}


def fits(id_: str, shapes: set[str]) -> bool:
    """Whether it could be one of a list of ids with these shapes. Where their lengths vary, any length could."""
    (own,) = shapes_of(pa.array([id_], TEXT))
    return own in shapes or (own.isdecimal() and sum(map(str.isdecimal, shapes)) > 1)
