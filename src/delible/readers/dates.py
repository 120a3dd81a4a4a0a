"""Dates and times as people write them. A time without a zone is taken as it stands, whatever the machine's."""

import re
from datetime import datetime, timedelta

import pyarrow as pa
import pyarrow.compute as pc

TIMESTAMP = pa.timestamp("us")

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:length]: number for number, name in enumerate(_NAMES.split(), 1) for length in (3, 4, 9)}
# RE2 and `re` both take this pattern.
_PATTERN = (
    r"(?i)^(?:[a-z]{3,9},? )??(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?([-/.]|\.? )(\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?"
    r"(?:[-/.]|[,.]? )(\d{1,4})"
    r"(?:(?:T|,? )(\d{1,2}):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?([ap]m)? ?(?:Z|UTC|GMT)?(?:([+-])(\d\d):?(\d\d)?)?)?$"
)
_DATE = re.compile(_PATTERN)


def parse_dates(texts: pa.Array, order: str) -> pa.Array:
    """Each text's moment, and null where it has none. `order` is "dmy" or "mdy", for dates that could be either."""
    for iso in (TIMESTAMP, pa.timestamp("us", "UTC")):
        try:
            texts[:50].cast(iso)
            return texts.cast(iso).cast(TIMESTAMP)
        except pa.ArrowInvalid:
            pass
    shaped = pc.if_else(pc.match_substring_regex(texts, _PATTERN), texts, None).dictionary_encode()
    return pa.array([_moment(text, order) for text in shaped.dictionary.to_pylist()], TIMESTAMP).take(shaped.indices)


def _moment(text: str, order: str) -> datetime | None:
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
        century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000  # as POSIX has it
        hours = int(hour or 0) % 12 + 12 * (half == "pm") if half else int(hour or 0)
        moment = datetime(century + int(year), _MONTHS.get(month) or int(month), int(day), hours, int(minute or 0))
        zone = timedelta(hours=int(zone_hours or 0), minutes=int(zone_minutes or 0)) * (-1 if sign == "-" else 1)
        return moment + timedelta(seconds=float((seconds or "0").replace(",", "."))) - zone
    except (ValueError, OverflowError):
        return None
