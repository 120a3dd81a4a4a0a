"""Rough coefficients for many classes at once. A pass over the rows is two matrix products for all of them."""

from functools import partial

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import expit

from delible.linear.rows import Part, gather
from delible.linear.search import Objective

#: With fewer, each class's own Newton steps are quicker.
LEAST_CLASSES = 8
_STEPS, _BLOCK = 20, 2048
_SHARE = 0.1  # rows grow sure of their class, so about this much of the first curvature is left at the end


def approach_together(first: Objective, sides: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """L-BFGS on the true logistic loss, in coordinates that the `first` class's Hessian evens out."""
    from scipy.optimize import minimize

    factor = first._replace(sides=_SHARE * first.sides).factor_at(starts[0])
    inverse = solve_triangular(factor, np.eye(len(factor)), check_finite=False)

    def moved(steps: np.ndarray) -> np.ndarray:
        return starts + steps.reshape(starts.shape) @ inverse.T

    def slope(steps: np.ndarray) -> tuple[float, np.ndarray]:
        at = moved(steps)
        losses, gradients = zip(*first.rows.map(partial(_slope, first.problem.origin, sides, at)), strict=True)
        pulled = first.penalties * at
        return sum(losses) + np.vdot(pulled, at) / 2, ((sum(gradients) + pulled) @ inverse).ravel()

    return moved(minimize(slope, np.zeros(starts.size), jac=True, method="L-BFGS-B", options={"maxfun": _STEPS}).x)


def _slope(origin: np.ndarray, sides: np.ndarray, coefficients: np.ndarray, part: Part) -> tuple[float, np.ndarray]:
    loss, gradient = 0.0, np.zeros_like(coefficients)
    for first in range(0, len(part.slots), _BLOCK):
        slots = part.slots[first : first + _BLOCK]
        gather(part.values, slots, origin, np.ones(len(slots)), rows := np.empty((len(slots), len(origin))))
        own = part.targets[slots, None] == np.arange(len(sides))
        weights, signs = part.weights[slots, None] * np.where(own, sides[:, 1], sides[:, 0]), 1 - 2.0 * own
        wrongs = signs * (rows @ coefficients.T)
        pulls = expit(wrongs)
        loss += float(np.vdot(weights, np.maximum(wrongs, 0) - np.log(np.maximum(pulls, 1 - pulls))))
        gradient += (weights * signs * pulls).T @ rows
    return loss, gradient
