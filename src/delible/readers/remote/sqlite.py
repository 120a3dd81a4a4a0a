"""A query's rows from an SQLite file.

Each cell has its own type there. ADBC's driver makes them alike in silence, and so rounds: 1234567.891 beside a text
becomes "1.234568e+06". Python's own module gives each cell as it is.
"""

import re
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

import pyarrow as pa

from delible.errors import InputError
from delible.messages import listed, quoted
from delible.readers import limits
from delible.readers.remote.results import ONE_SELECT, QueryResult

_PREFIX, _ROWS = "sqlite:///", 1024
_NO_SELECT = re.compile("readonly|too many attached|one statement")
_TYPES = {int: pa.int64(), float: pa.float64(), str: pa.large_string(), bytes: pa.large_binary()}


def read_sqlite(address: str, query: str) -> QueryResult:
    """As in SQLAlchemy, sqlite:///shop.db is in the current folder, and sqlite:////data/shop.db is absolute."""
    if not address.startswith(_PREFIX):
        raise InputError("The address must look like sqlite:///shop.db or, for a full path, sqlite:////data/shop.db.")
    if not (path := Path(address.removeprefix(_PREFIX))).is_file():
        raise InputError(f"{str(path).partition('?')[0]} is not a file. A full path has four slashes after sqlite:.")
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as connection:
            connection.text_factory = bytes.decode  # the default's error quotes the text
            connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)  # or ATTACH and VACUUM INTO could write other files
            return _result(str(path), connection.execute(query))
    except UnicodeError:
        raise InputError(f"{path} has a text that is not valid Unicode. Leave its column out of the query.") from None
    except sqlite3.Error as error:
        advice = f" {ONE_SELECT}" * bool(_NO_SELECT.search(str(error)))
        raise InputError(f"The query failed on {path}: {str(error).rstrip('.')}.{advice}", "source") from None


def _result(name: str, cursor: sqlite3.Cursor) -> QueryResult:
    if not cursor.description:
        raise InputError(ONE_SELECT)
    labels, size = [one[0] for one in cursor.description], 0
    parts: list[list[pa.Array]] = [[] for _ in labels]
    kinds: list[set[type]] = [set() for _ in labels]
    while rows := cursor.fetchmany(_ROWS):
        for label, own, seen, values in zip(labels, parts, kinds, zip(*rows, strict=True), strict=True):
            seen |= (here := set(map(type, values)) - {type(None)})
            if bytes in seen and len(seen) > 1:
                raise InputError(
                    f"Column {quoted(label)} of {name} has blobs among other values. Cast it in the query."
                )
            own.append(_part(values, here))
            limits.check_held(f"The result of the query on {name}", size := size + own[-1].nbytes)
    columns = [_column(own) for own in parts]
    mixed = [label for label, seen in zip(labels, kinds, strict=True) if str in seen and len(seen) > 1]
    notes = [f"{name} has both texts and numbers in {listed(mixed)}, so those cells are read as a CSV file's are."]
    return QueryResult(name, pa.table(columns, labels), notes if mixed else [])


def _part(values: Any, kinds: set[type]) -> pa.Array:
    if len(kinds) < 2:
        return pa.array(values, _TYPES[next(iter(kinds))] if kinds else pa.null())
    if kinds == {int, float} and all(abs(one) <= 2**53 for one in values if type(one) is int):
        return pa.array(values, pa.float64())
    return pa.array(map(_text, values), _TYPES[str])


def _column(parts: list[pa.Array]) -> pa.ChunkedArray:
    """What `_part` would make of all the values at once."""
    types = {part.type for part in parts} - {pa.null()}
    if len(types) < 2 or types == {pa.int64(), pa.float64()}:
        type_ = pa.float64() if len(types) > 1 else next(iter(types), pa.null())
        try:
            return pa.chunked_array([part.cast(type_) for part in parts], type_)
        except pa.ArrowInvalid:  # a float cannot hold one of the integers
            pass
    return pa.chunked_array([pa.array(map(_text, part.to_pylist()), _TYPES[str]) for part in parts])


def _text(value: Any) -> str | None:
    """7.0 is 7, as it is to SQLite. A larger float may be a rounded id, so it keeps a float's look."""
    if type(value) is float and value.is_integer() and abs(value) <= 2**53:
        value = int(value)
    return None if value is None else str(value)
