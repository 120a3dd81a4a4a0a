"""Overrides for each guess about how a file is written."""

import codecs
from dataclasses import dataclass
from typing import Literal

from delible.errors import InputError

WHITESPACE = "whitespace"
_CHOICES = {
    "decimal": ("point", "comma"),
    "dates": ("dmy", "mdy"),
    "stray_rows": ("skip", "keep"),
    "escape": ("backslash",),
}
_NAMED = {"tab": "\t", "\\t": "\t", "space": WHITESPACE, " ": WHITESPACE}


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read files. None leaves a choice to be inferred from the file.

    Parameters
    ----------
    separator : one character, "tab" or "whitespace"
    header : whether the first row names the columns
    skip_rows : lines above the table
    encoding : a Python codec's name
    decimal : "point" for 1,234.5 or "comma" for 1.234,5
    dates : "dmy" or "mdy", for dates such as 01/02/2024
    sheet : the name of a workbook's sheet
    blank : further texts that mean a blank, such as "unknown". Never applied to ids.
    years_from : the earliest year that two digits can mean; by default 1969
    stray_rows : "skip" or "keep" rows that look like totals, footers or further headers, instead of refusing them
    escape : "backslash" if a quote within a cell is written after one, as Spark does, and not doubled
    """

    separator: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    encoding: str | None = None
    decimal: Literal["point", "comma"] | None = None
    dates: Literal["dmy", "mdy"] | None = None
    sheet: str | None = None
    blank: tuple[str, ...] = ()
    years_from: int | None = None
    stray_rows: Literal["skip", "keep"] | None = None
    escape: Literal["backslash"] | None = None

    def __post_init__(self) -> None:
        separator = _NAMED.get(self.separator or "", self.separator)
        if separator not in (None, WHITESPACE) and not _can_separate(separator or ""):
            raise InputError(f"The separator must be one ASCII character, tab or whitespace, not {separator!r}.")
        object.__setattr__(self, "separator", separator)
        object.__setattr__(self, "blank", (self.blank,) if isinstance(self.blank, str) else tuple(self.blank))
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise InputError(f"{name} must be {' or '.join(choices)}, not {getattr(self, name)!r}.")
        if self.skip_rows is not None and not (isinstance(self.skip_rows, int) and self.skip_rows >= 0):
            raise InputError(f"skip_rows must be a whole number from 0, not {self.skip_rows!r}.")
        if self.years_from is not None and not (isinstance(self.years_from, int) and 1000 <= self.years_from <= 9900):
            raise InputError(f"years_from must be a year of four digits, such as 1930, not {self.years_from!r}.")
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError:
            raise InputError(f"Unknown encoding {self.encoding!r}. Try utf-8, utf-16, cp1252 or cp932.") from None


def _can_separate(text: str) -> bool:
    return len(text) == 1 and text.isascii() and text not in '"\r\n\0'
