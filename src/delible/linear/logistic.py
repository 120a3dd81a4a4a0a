"""Logistic regression of one class against the rest, as the solve of exact sums that depend only on the rows' cells.

The loss is strictly convex, so just one placing of rows in cells gives coefficients that put every row in that same
cell. It does not matter how it was found: by a search from nothing, or by a few steps from the model before a change.

Rounding could allow a second placing if a row lay on a knot. So a result stands only if every row is clear of the
knots by far more than rounding. Otherwise the next of a fixed series of broken lines is tried, and any route finds
the same first line that is clear.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from delible.errors import InputError
from delible.linear.bands import Band
from delible.linear.cells import Moves, Problem, add_rows, move_rows, move_rows_and_measure
from delible.linear.columns import Columns
from delible.linear.equations import Equations
from delible.linear.line import broken_line
from delible.linear.rows import LiveRows, Part, Rows, merged
from delible.linear.search import Objective, approach

_MOST_LINES = 16
_MOST_ROUNDS = 300
_UNDAMPED_ROUNDS = 10
_TOLERANCE = 2e-3


class OneAgainstRest:
    """`equations` has every row in the cell that `coefficients` put it in."""

    def __init__(self, code: int, columns: Columns, grouped: bool) -> None:
        self._columns, self._unknowns, origin = columns, columns.width + 1, columns.origin
        self._first = self._problem = Problem(code, origin, broken_line(0), grouped)
        self._blank = Equations(origin, self._unknowns, 1, 1 + grouped)
        self._equations = self._blank.blank()
        self._band: Band | None = None
        self.coefficients = np.zeros_like(origin)

    def objective(self, rows: Rows, sides: np.ndarray, penalties: np.ndarray) -> Objective:
        """`sides` has the weights of the rest and of the class."""
        return Objective(rows, self._first, sides, penalties)

    def fit(self, rows: Rows, sides: np.ndarray, penalties: np.ndarray, start: np.ndarray) -> None:
        """`start` changes only how long it takes."""
        objective = self.objective(rows, sides, penalties)
        if not start[: self._unknowns - 1].any() and (sample := objective.on_a_sample()):
            start = approach(sample, start, self._columns.spans(), 0.02)
        self.coefficients = approach(objective, start, self._columns.spans(), _TOLERANCE)
        self._try_lines(objective, 0)

    def amend(self, part: Part, sign: int) -> None:
        add_rows(part, self._problem, self.coefficients, sign, self._equations)
        if self._band is not None:
            self._band.amend(part.slots, sign)

    def settle(self, rows: LiveRows, sides: np.ndarray, penalties: np.ndarray) -> bool:
        """After `amend`. True if all rows had to be summed again."""
        objective = self.objective(rows, sides, penalties)
        if self._problem is not self._first:
            self._try_lines(objective, 0)
            return True
        if (self._band is None or self._band.worn) and Band.pays(rows.size, self._unknowns):
            factor = objective.factor_at(self.coefficients)
            self._band = Band(rows.part, self._problem, factor, self.coefficients)
        if not self._converge(objective, may_search=True):
            self._try_lines(objective, 1)
            return True
        return False

    def _try_lines(self, objective: Objective, first: int) -> None:
        self._band = None
        for number in range(first, _MOST_LINES):
            self._problem = self._first._replace(line=broken_line(number)) if number else self._first
            placing = partial(_in_blank, add_rows, self._blank, self._problem, self.coefficients, 1)
            self._equations = merged(objective.rows.map(placing))
            if self._converge(objective._replace(problem=self._problem), may_search=False):
                return
        raise _unsolvable()

    def _converge(self, objective: Objective, may_search: bool) -> bool:
        """Newton's method on the exact equations. False if it ends with a row on a knot."""
        weights, stalled = objective.sides if self._problem.grouped else objective.sides[:1], 0
        for number in range(_MOST_ROUNDS):
            solved = self._equations.solve(objective.penalties, weights)[0]
            # A full step is safe while no margin moves by more than 1.
            moves = self._move_to(solved, objective.rows, 1.0 if number < _UNDAMPED_ROUNDS else 0.0)
            stalled = stalled + 1 if moves.crossed == moves.marginal else 0
            if not moves.crossed or stalled > 3:
                return not moves.unclear
            if self.coefficients is not solved:
                start = self.coefficients
                if may_search and not number:
                    nearer = approach(objective, start, self._columns.spans(), _TOLERANCE)
                else:
                    nearer = objective.backtrack(start, solved - start)
                self._move_to(nearer, objective.rows, math.inf)
        raise _unsolvable()

    def _move_to(self, coefficients: np.ndarray, rows: Rows, most_leap: float) -> Moves:
        """Take up other coefficients, unless some row would leap farther than `most_leap` to another cell."""
        step = self._problem, self.coefficients, coefficients, most_leap
        if self._band is not None:
            moves, rooms = move_rows_and_measure(self._band.at_risk(coefficients), *step, self._equations)
            if moves.leap <= most_leap:
                self._band.note(rooms)
        elif (moves := merged(rows.map(partial(_in_blank, move_rows, self._blank, *step)))).leap <= most_leap:
            self._equations.merge(moves.change)
        if moves.leap <= most_leap:
            self.coefficients = coefficients
        return moves


def _in_blank(function: Any, blank: Equations, *arguments: Any) -> Any:
    """`function` of a part, which comes last, with equations of its own to add to."""
    return function(arguments[-1], *arguments[:-1], blank.blank())


def _unsolvable() -> InputError:
    return InputError("The columns are too nearly collinear for so weak a penalty. Lower C, or drop some columns.")
