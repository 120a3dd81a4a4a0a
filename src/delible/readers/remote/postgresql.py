"""A query's rows from PostgreSQL, through ADBC.

The query runs as a subquery, in a read-only transaction that is rolled back. The driver prepares each statement, and
the server refuses to prepare two at once, so a query cannot end that transaction.
"""

import re
from datetime import date, datetime
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from delible.errors import InputError
from delible.messages import quoted
from delible.readers import limits
from delible.readers.remote.results import ONE_SELECT, QueryResult, within_limit

#: Of a looser address, libpq may take a part of the password for a host or a port, and print it.
_ADDRESS = re.compile(
    r"\w+://(?:(?P<user>[^:@/?]*)(?::[^@/?]*)?@)?"
    r"(?P<place>(?:(?:[\w.%-]*|\[[\w:.%]+\])(?::\d+)?(?:,|(?=[/?]|$)))+(?:/[^@?]*)?)"
    r"(?:\?\w+=[^@&=]*(?:&\w+=[^@&=]*)*)?"
)
_BAD_ESCAPE = re.compile(r"%(?![0-9a-fA-F]{2})|%00|[\s\"]")
_DATES = ("date", "timestamp without time zone", "timestamp with time zone")
_NATIVE = ("smallint", "integer", "bigint", "real", "double precision", "boolean", "text", *_DATES)
#: The driver gives money as a count of cents, and types that it does not know as their raw bytes.
_CASTS = {"money": "{}::numeric::text", "interval": "extract(epoch from {})::float8"}


def read_postgresql(address: str, query: str) -> QueryResult:
    try:
        from adbc_driver_postgresql import dbapi
    except ImportError:
        raise InputError(
            "PostgreSQL needs its ADBC driver. In delible's source folder, run: pip install '.[postgresql]'"
        ) from None
    if _BAD_ESCAPE.search(address) or not (parts := _ADDRESS.fullmatch(address)):
        raise InputError(
            "The address must look like postgresql://USER:PASSWORD@HOST:PORT/DATABASE. Write a password's signs "
            "with percent escapes, such as %40 for @, or leave it out and set PGPASSWORD."
        )
    name = f"postgresql://{parts['user'] + '@' if parts['user'] else ''}{parts['place']}"
    try:
        connection = dbapi.connect(address)
    except dbapi.Error as error:
        raise InputError(f"Cannot connect to {name}: {_reason(error, unquote(name))}", "source") from None
    try:
        with connection, connection.cursor() as cursor:
            cursor.execute("set transaction read only")
            return QueryResult(name, _table(cursor, name, query))
    except (dbapi.Error, OSError, pa.ArrowException) as error:
        advice = f" {ONE_SELECT}" * (getattr(error, "sqlstate", None) in ("42601", "0A000"))
        raise InputError(f"The query failed on {name}: {_reason(error, query)}{advice}", "source") from None


def _reason(error: Exception, harmless: str) -> str:
    """The server's first line. It quotes values and settings, so only quotes of the `harmless` text are kept."""
    line = re.sub(r"^.*?(ERROR: +|\]: FATAL: +|Failed to connect: )", "", str(error).strip().partition("\n")[0])
    line = re.sub("[«»„“”]", '"', line)  # as other languages' messages quote
    if all(one.lower() in harmless.lower() for one in line.split('"')[1::2]) and line.count('"') % 2 == 0:
        return line.rstrip(".") + "."
    return re.sub(r'"(.*"|.*)', '"..."', line).rstrip(".") + "."


def _table(cursor: Any, name: str, query: str) -> pa.Table:
    """With `limit 0` the server only plans the query, so it runs once."""
    rows = f"(\n{query}\n) as query"
    cursor.execute(f"select * from {rows} limit 0")
    names = cursor.fetch_arrow_table().column_names
    limits.check_columns(name, len(names))
    places = [f"c{place}" for place in range(len(names))]
    rows += f"({', '.join(places)})"
    asked = ", ".join(f"pg_typeof(coalesce({one}, null))::text" for one in places)  # coalesce sees through a domain
    cursor.execute(f"select {asked} from (select) as one left join (select * from {rows} limit 0) as none on true")
    types = [column[0].as_py() for column in cursor.fetch_arrow_table().columns]
    casts = ("{}" if type_ in _NATIVE else _CASTS.get(type_, "{}::text") for type_ in types)
    cursor.execute(f"select {', '.join(map(str.format, casts, places))} from {rows}")
    reader = cursor.fetch_record_batch()
    columns = pa.Table.from_batches(within_limit(name, reader), reader.schema).columns
    for label, type_, column in zip(names, types, columns, strict=True):
        if type_ in _DATES:
            _check_years(name, label, column)
    numbers = (
        _numbers(one) if type_ in ("numeric", "money") else one for type_, one in zip(types, columns, strict=True)
    )
    return pa.table(list(numbers), names)


def _numbers(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Whole numbers keep every digit, since they may be ids. 7.00 is 7, as it is to the database."""
    texts = pc.replace_substring_regex(texts, r"\.0+$", "")
    if pc.all(pc.match_substring_regex(texts, r"^-?\d+$")).as_py() is False:
        return texts.cast(pa.float64())
    return texts if (pc.max(pc.binary_length(texts)).as_py() or 0) > 38 else texts.cast(pa.decimal128(38, 0))


def _check_years(name: str, label: str, dates: pa.ChunkedArray) -> None:
    """The driver lets infinity overflow into a date far in the past."""
    ends = [date.min, date.max] if pa.types.is_date(dates.type) else [datetime.min, datetime.max]
    first, last = pa.array(ends, dates.type)
    if pc.any(pc.or_(pc.less(dates, first), pc.greater(dates, last))).as_py():
        raise InputError(
            f"Column {quoted(label)} of {name} has a date that is infinite, or outside the years 1 to 9999. Make it "
            "a blank in the query, as with nullif(COLUMN, 'infinity')."
        )
