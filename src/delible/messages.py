"""Telling the user things: notices, the settings that they name, and the user's own text made safe to print."""

import json
import logging
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

#: Warnings are notices; at the level INFO it also says how each file was read.
log = logging.getLogger("delible")
_COLLECTING = ContextVar[tuple[list[str], ...]]("the lists that notices go to", default=())
_MARK = re.compile(r'\0(\["[^\0]*\])\0')  # no path holds a NUL, and `quoted` spells one out


def setting(name: str, value: Any = None) -> str:
    """A mark for a keyword, or for "Reading.field", in an error or a notice. Each front end spells it its own way."""
    return f"\0{json.dumps([name, value])}\0"


def _in_python(name: str, value: Any) -> str:
    owner, _, keyword = name.rpartition(".")
    return (
        f"{owner}({keyword}={'...' if value is None else repr(value)})"
        if owner
        else f"{name}={'' if value is None else repr(value)}"
    )


def spelled(marked: str, spell: Callable[[str, Any], str] = _in_python) -> str:
    return _MARK.sub(lambda found: spell(*json.loads(found[1])), marked)


def notify(marked: str) -> None:
    """Give a notice, to the logger and to the result of the verb that is running. A verb gives each once."""
    if any(spelled(marked) in notices for notices in _COLLECTING.get()[-1:]):
        return
    for notices in _COLLECTING.get():
        notices.append(spelled(marked))
    log.warning(spelled(marked), extra={"marked": marked}, stacklevel=2)


@contextmanager
def collecting() -> Iterator[list[str]]:
    """The notices that this thread gives within the block."""
    token = _COLLECTING.set((*_COLLECTING.get(), notices := list[str]()))
    try:
        yield notices
    finally:
        _COLLECTING.reset(token)


class VerbResult(dict[str, Any]):
    """What the command prints as JSON, with the `notices` that it gave and, for an erasure, the signed `receipt`."""

    notices: Sequence[str] = ()
    receipt: dict[str, Any] | None = None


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
