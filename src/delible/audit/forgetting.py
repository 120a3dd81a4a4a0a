"""The forgetting score of the NeurIPS 2023 unlearning challenge, which needs many models on each side.

It is defined by `metric.py` in google-deepmind/unlearning_evaluation, which tries every threshold of a grid. Thresholds
with the same margins below them are one attack, so here only the gaps between margins that the grid reaches are tried.
"""

import math

import numpy as np

LEAST_MODELS = 3
_DELTA = 1e-5
_PER_UNIT = 100  # thresholds of the grid
_REACH = 2.0  # how far an interval's ends may lie from those of the narrower sample


def epsilon(unlearned: np.ndarray, retrained: np.ndarray) -> float:
    """The largest ε that a threshold or an interval gives, on one record's margins under two sets of models."""
    high, low = (retrained, unlearned) if np.median(retrained) > np.median(unlearned) else (unlearned, retrained)
    narrow, wide = (high, low) if np.ptp(high) < np.ptp(low) else (low, high)
    if np.ptp(narrow) < 0.01 * np.ptp(wide):
        return 50.0
    margins = np.unique(np.concatenate([high, low]))
    if len(margins) == 1:
        return 0.0
    errors = np.hstack([_threshold_errors(high, low, margins), _interval_errors(narrow, wide, margins)])
    if (errors == 0).all(axis=0).any():
        return math.inf
    a, b = errors[:, (errors > 0).all(axis=0)]
    return math.log(np.maximum((1 - _DELTA - a) / b, (1 - _DELTA - b) / a).max(initial=1))


def _shares_below(sample: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """For each gap: the one before the first margin, and the one after each."""
    return np.append(0, np.searchsorted(np.sort(sample), margins, side="right")) / len(sample)


def _gaps_reached(margins: np.ndarray, start: np.ndarray, width: float, count: float) -> np.ndarray:
    """For each start: which gaps hold one of `count` even steps over `width`. A gap includes its upper margin."""
    passed = np.clip(np.floor((margins - start[:, None]) / width * (count - 1)) + 1, 0, count)
    return np.diff(passed, prepend=0, append=count) > 0


def _threshold_errors(high: np.ndarray, low: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """The two error rates of each attack that calls what is above a threshold `high`."""
    width = margins[-1] - margins[0]
    (gaps,) = _gaps_reached(margins, margins[:1], width, max(2.0, np.ceil(width * _PER_UNIT)))
    return np.array([_shares_below(high, margins)[gaps], 1 - _shares_below(low, margins)[gaps]])


def _interval_errors(narrow: np.ndarray, wide: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """The two error rates of each attack that calls what is within an interval `narrow`."""
    width = np.ptp(narrow)
    first, last = narrow.min() + width - _REACH, narrow.max() + _REACH
    # Rounding can add one end to the 400, as it does in the definition.
    ends = np.linspace(first, last, math.ceil(min((last - first) * _PER_UNIT, 401)))
    end_at, opening = _gaps_reached(margins, ends - width - _REACH, 2 * _REACH, 2 * _REACH * _PER_UNIT).nonzero()
    closing = np.searchsorted(margins, ends, side="right")[end_at]
    shares = (_shares_below(sample, margins) for sample in (narrow, wide))
    caught, mistaken = (np.maximum(below[closing] - below[opening], 0) for below in shares)
    return np.array([1 - caught, mistaken])


def forgetting_quality(unlearned: np.ndarray, retrained: np.ndarray) -> float:
    """The mean points, from margins of shape (models, forgotten records)."""
    limit = math.ceil(math.log(len(unlearned) - 1))
    epsilons = map(epsilon, unlearned.T, retrained.T)
    return float(np.mean([2.0 ** -math.floor(one / 0.5) if one < limit else 0 for one in epsilons]))
