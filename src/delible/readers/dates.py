"""Dates and times as people write them. A time without a zone is taken as it stands, whatever the machine's."""

import re
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from delible.readers.arrays import count_texts

TIMESTAMP = pa.timestamp("us")
YEARS_FROM = 1969  # as POSIX has it
#: What databases and spreadsheets put for "never" or "unknown".
PLACEHOLDERS = (
    *("0001-01-01", "1000-01-01", "1753-01-01", "1800-01-01", "1899-12-30", "1899-12-31", "1900-01-01", "1901-01-01"),
    *("1970-01-01", "2099-12-31", "2999-12-31", "3000-01-01", "4712-12-31", "9999-01-01", "9999-09-09", "9999-12-31"),
)
_SERIALS, _SERIAL_OF_1970 = (10_000, 73_050), 25_569  # from 1927 to 2099

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:length]: number for number, name in enumerate(_NAMES.split(), 1) for length in (3, 4, 9)}
# RE2 and `re` both take this pattern.
_PATTERN = (
    r"(?i)^(?:[a-z]{3,9},? )??(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?([-/.]|\.? )(\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?"
    r"(?:[-/.]|[,.]? )(\d{1,4})"
    r"(?:(?:T|,? )(\d{1,2}):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?([ap]m)? ?(?:Z|UTC|GMT)?(?:([+-])(\d\d):?(\d\d)?)?)?$"
)
_DATE = re.compile(_PATTERN)


def parse_dates(texts: pa.Array, order: str, years_from: int) -> pa.Array:
    """Each text's moment, and null where it has none. `order` is "dmy" or "mdy", for dates that could be either."""
    for iso in (TIMESTAMP, pa.timestamp("us", "UTC")):
        try:
            texts[:50].cast(iso)
            return texts.cast(iso).cast(TIMESTAMP)
        except pa.ArrowInvalid:
            pass
    shaped = pc.if_else(pc.match_substring_regex(texts, _PATTERN), texts, None).dictionary_encode()
    return pa.array([_moment(text, order, years_from) for text in shaped.dictionary.to_pylist()], TIMESTAMP).take(
        shaped.indices
    )


def has_short_years(dates: pa.Array) -> bool:
    """Of texts that are all dates."""
    return bool(pc.any(pc.invert(pc.match_substring_regex(dates, r"^[^:]*\d{4}"))).as_py())


def count_placeholders(moments: pa.Array) -> dict[str, int]:
    days = moments.cast(pa.date32(), safe=False)
    return count_texts(days.filter(pc.is_in(days, pa.array(PLACEHOLDERS).cast(pa.date32()))).cast(pa.string()))


def numbers_as_dates(numbers: pa.Array) -> pa.Array:
    """A spreadsheet's days since 1899-12-30, or digits such as 20240131. Null where a number is neither."""
    values = numbers.to_numpy(zero_copy_only=False)
    is_serial = (values >= _SERIALS[0]) & (values <= _SERIALS[1])
    seconds = np.round((np.where(is_serial, values, 0) - _SERIAL_OF_1970) * 86_400).astype(np.int64)
    serials = pa.array(seconds, pa.timestamp("s"), mask=~is_serial).cast(TIMESTAMP)
    dashed = pc.replace_substring_regex(numbers.cast(pa.string()), r"^((?:19|20)\d\d)(\d\d)(\d\d)$", r"\1-\2-\3")
    return pc.coalesce(serials, parse_dates(dashed, "dmy", YEARS_FROM))


def typed_dates(values: pa.Array) -> pa.Array:
    """Null for the likes of "infinity", which would overflow."""
    seconds = values.cast(pa.timestamp("s"), safe=False).cast(pa.int64())
    return pc.if_else(pc.less(pc.abs(seconds), 2**42), values.cast(TIMESTAMP, safe=False), None)


def _moment(text: str, order: str, years_from: int) -> datetime | None:
    if not (match := _DATE.match(text.lower())):
        return None
    first, mark, second, third, hour, minute, seconds, half, sign, zone_hours, zone_minutes = match.groups()
    if first.isdigit() and len(first) > 2:
        year, month, day = first, second, third
    elif first.isalpha() or (order == "mdy" and second.isdigit()):
        month, day, year = first, second, third
    else:
        day, month, year = first, second, third
    if len(year) not in (2, 4) or (mark == " " and (month + day).isdigit()):
        return None
    try:
        full_year = int(year) if len(year) == 4 else years_from + (int(year) - years_from) % 100
        hours = int(hour or 0) % 12 + 12 * (half == "pm") if half else int(hour or 0)
        moment = datetime(full_year, _MONTHS.get(month) or int(month), int(day), hours, int(minute or 0))
        zone = timedelta(hours=int(zone_hours or 0), minutes=int(zone_minutes or 0)) * (-1 if sign == "-" else 1)
        return moment + timedelta(seconds=float((seconds or "0").replace(",", "."))) - zone
    except (ValueError, OverflowError):
        return None
