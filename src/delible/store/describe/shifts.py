"""Noticing an update that looks like a broken export: many people gone, or a column that has changed wildly."""

import math
from dataclasses import dataclass

from delible.checks import check_amount
from delible.errors import InputError
from delible.messages import counted, listed, notify, quoted, setting
from delible.table.summary import Moments, Summary

_NOTICED_DROP, _NOTICED_SHIFT = 0.1, 2.0
_FEWEST_ROWS = 30  # in fewer, any change is large
_LEAST_SHARE_DEVIATION = 0.1  # or a column's first blank would be an endless shift


@dataclass(frozen=True)
class Limits:
    max_dropped: float | None = None
    max_shift: float | None = None

    def __post_init__(self) -> None:
        for name, most in (("max_dropped", 1), ("max_shift", math.inf)):
            if (value := getattr(self, name)) is not None:
                check_amount(name, value, most)

    def check(self, old: Summary, new: Summary, dropped: int) -> None:
        """Beyond a limit that was given, refuse. Without one, give a notice of what is unusual."""
        share = dropped / max(1, old.subjects)
        if share > (_NOTICED_DROP if self.max_dropped is None else self.max_dropped):
            self._object(
                "max_dropped",
                f"The data drops {dropped:,} of the {counted(old.subjects, 'person', 'people')} ({share:.1%}).",
            )
        most = (
            self.max_shift if self.max_shift is not None else _NOTICED_SHIFT if old.rows >= _FEWEST_ROWS else math.inf
        )
        if moved := [f"{quoted(name)} by {shift:,.1f}" for name, shift in shifts(old, new).items() if shift > most]:
            self._object("max_shift", f"Columns move by many standard deviations: {listed(moved, quote=False)}.")

    def _object(self, limit: str, fault: str) -> None:
        if (value := getattr(self, limit)) is not None:
            raise InputError(f"{fault} That is beyond {setting(limit, value)}, so nothing was changed.", "beyond_limit")
        notify(f"{fault} Check that the export is sound. To refuse such data, give {setting(limit)}.")


def shifts(old: Summary, new: Summary) -> dict[str, float]:
    """By column, the furthest that its mean, its deviation, or the share of its blanks or of a category has moved.

    The unit is the smaller of the two deviations, so that amounts divided by 100 move as far as amounts times 100.
    """
    found = {}
    for name in [*old.moments, *old.categories] if old.rows and new.rows else ():
        moves = [_of_share(old.filled(name) / old.rows, new.filled(name) / new.rows)]
        if name in old.categories:
            was, now = old.categories[name], new.categories[name]
            moves += [_of_share(was[label] / old.rows, now[label] / new.rows) for label in was | now]
        elif old.filled(name) and new.filled(name):
            moves.append(_of_numbers(old.moments[name], new.moments[name]))
        found[name] = max(moves)
    return found


def _of_share(was: float, now: float) -> float:
    return abs(now - was) / max(math.sqrt(min(was * (1 - was), now * (1 - now))), _LEAST_SHARE_DEVIATION)


def _of_numbers(was: Moments, now: Moments) -> float:
    small, large = sorted(math.sqrt(one.variance) for one in (was, now))
    move = max(abs(float(now.mean - was.mean)), large - small)
    return move / max(small, large / 1000) if large else math.inf if move else 0.0
