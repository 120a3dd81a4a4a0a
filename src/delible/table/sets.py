"""Columns of the kind `set`, whose cells list several values. A cell is stored as its members, sorted and joined."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from delible.exact.ids import TEXT

SET_RULE = (
    " A `set` gives one feature for each of its `categories`: 1 if the cell lists it, between semicolons, commas or "
    "bars, and else 0."
)


class Members(tuple[str, ...]):
    """The labels of a set's features."""


def split_members(text: str) -> set[str]:
    """Also of a list as Python, JSON or PostgreSQL write it."""
    if text[:1] + text[-1:] in ("[]", "{}"):
        text = re.sub(r"""['"]\s*,\s*['"]|^.\s*['"]?|['"]?\s*.$""", ",", text).replace('"', "")
    return {member.strip() for member in re.split("[;,|]", text)} - {""}


def as_sets(texts: pa.Array) -> pa.Array:
    coded = texts.dictionary_encode()
    joined = [";".join(sorted(split_members(text))) or None for text in coded.dictionary.to_pylist()]
    return pa.array(joined, TEXT).take(coded.indices)


def members_of(column: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Each member of each stored cell, after its row."""
    lists = pc.split_pattern(column, ";")
    return pc.list_parent_indices(lists).to_numpy(), lists.flatten()


def has_each(column: pa.Array, labels: tuple[str, ...]) -> np.ndarray:
    """Of shape (labels, rows)."""
    (rows, members), has = members_of(column), np.zeros((len(labels) + 1, len(column)), bool)
    has[pc.index_in(members, pa.array(labels, TEXT)).fill_null(len(labels)).to_numpy(), rows] = True
    return has[:-1]


def look_like_sets(texts: set[str]) -> bool:
    """Whether they are lists of several lengths, made of fewer values than there are lists."""
    sets = [split_members(text) for text in texts]
    return len(set(map(len, sets)) - {0}) > 1 and len(set[str]().union(*sets)) < 0.8 * len(sets)
