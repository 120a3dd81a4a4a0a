"""A chunk's column of ids."""

import pyarrow as pa
import pyarrow.compute as pc

from delible.errors import InputError
from delible.messages import quoted
from delible.readers.chunk import Chunk

ROUNDED = r"^-?\d([.,]\d+)?[eE]\+\d\d$"


def read_ids(chunk: Chunk, name: str, noun: str = "id") -> pa.Array:
    """The ids as text, and null where they are blank. They never pass through a float. Nor do items."""
    cells = chunk.cells(name)
    if doubt := chunk.doubts.ids.get(chunk.header.require(name)):
        raise InputError(doubt)
    type_ = cells.values.type
    if cells.typed and not pa.types.is_integer(type_) and not (pa.types.is_decimal(type_) and type_.scale == 0):
        why = f": a float can round one {noun} to another" * pa.types.is_floating(type_)
        raise InputError(
            f"The {noun}s in column {quoted(name)} of {chunk.header.source} are of type {type_}, and must be text, "
            f"integers or UUIDs. Read them from their source as text{why}."
        )
    ids = cells.ids
    if pc.any(pc.match_substring(ids, "+")).as_py():
        rounded = pc.match_substring_regex(ids, ROUNDED)
        if pc.any(rounded).as_py():
            raise InputError(
                f"{chunk.where(rounded)}: the {noun} was saved as a rounded number, like 1.2E+15, so it may be another "
                f"{noun}. Export the {noun}s from their source as text."
            )
    return ids
