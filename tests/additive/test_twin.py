"""The effects are the true optimum, rounded, with `==`."""

from fractions import Fraction

import numpy as np
import pytest

from delible import AdditiveClassifier, AdditiveRegressor
from delible.additive.bins import survey
from delible.additive.digits import Digits
from delible.additive.line import logistic
from delible.additive.optimum import Optimum, Penalty, Rows
from delible.additive.settings import Limits
from tests.additive import naive
from tests.additive.support import mixed, state_of
from tests.forest.support import awkward_rows


@pytest.mark.parametrize(
    ("classes", "count", "weighted", "smoothing"),
    [(0, 150, False, 1), (0, 60, True, 0), (2, 400, False, 1), (2, 90, True, 30), (3, 50, False, 0.1)],
)
def test_effects_and_scores_equal_the_twins(classes, count, weighted, smoothing):
    random = np.random.default_rng(count)
    (X, y), options = mixed(random, count + 3, classes), {"smoothing": smoothing, "categorical_features": [0]}
    weights = random.choice([0, 1e-9, 10, 35.5, 900], len(X)) if weighted else np.ones(len(X))
    model = (AdditiveClassifier if classes else AdditiveRegressor)(**options).fit(X, y, weights)
    model.forget(range(3))
    twin = naive.Additive(X[3:].tolist(), y[3:].tolist(), weights[3:].tolist(), list(range(classes)), **options)
    curves = state_of(model).curves
    assert curves.effects.tolist() == twin.effects
    assert count < 400 or len(curves.columns[3].values)

    new = mixed(random, 40, classes)[0]
    new[:4] = [[5, -1e100, np.nan, 3], [np.nan, 1e100, 0.0, -3], [-0.0, 0, -0.0, 0], [8, np.nan, 9, np.nan]]
    assert curves.scores(new).tolist() == [twin.scores(row) for row in new.tolist()]


@pytest.mark.parametrize("is_category", [False, True])
@pytest.mark.parametrize("limits", [Limits(4, 0, 8), Limits(64, 3, 2), Limits(256, 9, 500)])
def test_a_column_is_the_twins_and_stays_while_it_has_rows_to_spare(is_category, limits):
    random = np.random.default_rng(limits.bin_rows)
    for values in [*awkward_rows(random, 150).T + 0.0, random.geometric(0.2, 300) * 1.0]:
        column = (held := survey(values, is_category, limits)).column
        twin = naive.Column(values.tolist(), is_category, *limits)
        assert (len(column.lows), column.lows[1:].tolist(), column.values.tolist()) == (twin.bins, twin.edges, twin.own)
        for gone in range(1, len(values) + 1 if limits.bin_rows > 4 else 9):
            held.note(held.column.codes(values[gone - 1 : gone]))
            now = survey(values[gone:], is_category, limits)
            held = now if held.spare.min() < 0 else held
            assert held.column.is_like(now.column)
            assert held.spare[:-1].tolist() == now.spare[:-1].tolist()  # so they do not show where the rows were


@pytest.mark.parametrize("bits", [3, 17])
def test_a_residual_is_right_however_much_cancels(bits):
    random = np.random.default_rng(bits)
    matrix = np.triu(random.integers(2 ** (46 - bits), size=(6, 6))) + np.eye(6) * 2.0 ** (49 - bits)
    right, whole = random.integers(2 ** (60 - bits), size=6), matrix + np.triu(matrix, 1).T
    point = Digits(np.full(6, 5000.0), bits)
    for _ in range(15):
        held = sum(np.array([*map(Fraction, digit * unit)]) for unit, digit in point._units())
        exact = whole.astype(int).astype(object) @ held - right.astype(object) * Fraction(1, 2**12)
        assert point.residual(matrix, right) == pytest.approx(exact.astype(float), rel=1e-14, abs=0)
        point = point.plus(-np.linalg.solve(whole, exact.astype(float)))
    assert abs(exact).max() < 1e-20


def test_a_row_that_rounding_would_put_on_a_knot_is_placed_exactly():
    rows, none = Rows(np.zeros((1, 1), np.uint16), np.arange(2), np.ones(1, np.int64)), np.zeros(0, int)
    optimum = Optimum(logistic(), rows, Penalty(np.ones(1), (none, none, none)), 2, np.zeros(1))
    optimum.amend(np.arange(1), np.zeros(1, int), 1)
    for step, cell in [(2.0**-70, 23), (-(2.0**-70), 22), (2.0**-90, 23)]:
        optimum._place_rows(Digits(np.array([0.25]), 17).plus(np.array([step])))
        assert optimum._cells.tolist() == [cell]


@pytest.mark.parametrize("start", [-40.0, 0.0, 0.2, 0.25, 40.0])
@pytest.mark.parametrize("nudge", [-1, 0, 1])
def test_an_optimum_halfway_between_steps_of_the_grid_goes_up_from_any_start(start, nudge):
    """There is one unknown, and a step divides by 3, so that none lands on the optimum by itself."""
    line, half = logistic(), 2.0**-13
    rows, none = Rows(np.zeros((1, 1), np.uint16), np.arange(2), np.ones(1, np.int64)), np.zeros(0, int)
    optimum = Optimum(
        line, rows, Penalty(np.array([3.0 * 2**14 - line.slopes[22]]), (none, none, none)), 2, np.array([start])
    )
    optimum.amend(np.arange(1), np.array([2**25 + int(3 * half * 2**26) + nudge]), 1)
    assert optimum.solve().tolist() == [2 * half * (nudge >= 0)]
