"""Progress bars on standard error. There are none unless the command line turns them on."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

Item = TypeVar("Item")

_PATIENCE = 1.0  # seconds of work before anything appears
_bars: Any = None
_timer: threading.Timer | None = None


class Pass(NamedTuple):
    label: str
    done: int
    total: int


_WATCHED = ContextVar[list[Pass] | None]("where passes are shown", default=None)


@contextmanager
def watched(passes: list[Pass]) -> Iterator[None]:
    """Within the block, the list has this thread's passes that are under way, for another thread to show."""
    token = _WATCHED.set(passes)
    try:
        yield
    finally:
        _WATCHED.reset(token)


def start() -> None:
    global _bars, _timer
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

    columns = ("{task.description}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    _bars = Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False, refresh_per_second=4
    )
    _bars.add_task("Working", total=None)
    _timer = threading.Timer(_PATIENCE, _bars.start)
    _timer.start()


def stop() -> None:
    global _bars, _timer
    if _timer:
        _timer.cancel()
        _timer.join()
        if _bars.live.is_started:
            _bars.stop()
    _bars = _timer = None


def track(items: Iterable[Item], label: str, total: int) -> Iterator[Item]:
    if (passes := _WATCHED.get()) is not None:
        passes.append(own := Pass(label, 0, total))
        try:
            for item in items:
                yield item
                passes[passes.index(own)] = (after := own._replace(done=own.done + 1))
                own = after
        finally:
            passes.remove(own)
        return
    if (bars := _bars) is None:
        yield from items
        return
    task = bars.add_task(label, total=total if total > 1 else None)
    try:
        for item in items:
            yield item
            bars.advance(task)
    finally:
        bars.remove_task(task)
