"""Telling the user things: notices, and their own text made safe to print."""

import logging
import unicodedata
from collections.abc import Iterable

#: Warnings are notices; at the level INFO it also says how each file was read.
log = logging.getLogger("delible")


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that it cannot steer a terminal or reverse a line."""
    if text.isprintable():
        return text
    hidden = ("Cc", "Cf", "Cs", "Zl", "Zp")
    return "".join(ascii(char)[1:-1] if unicodedata.category(char) in hidden else char for char in text)


def quoted(text: str) -> str:
    return repr(text if len(text) <= 80 else text[:77] + "...")


def listed(items: Iterable[object], most: int = 5, total: int | None = None, quote: bool = True) -> str:
    """The first few items, and how many more there are."""
    names = [quoted(item) if quote and isinstance(item, str) else str(item) for item in items]
    more = (len(names) if total is None else total) - len(names[:most])
    return ", ".join(names[:most]) + (f" and {more:,} more" if more > 0 else "")


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
