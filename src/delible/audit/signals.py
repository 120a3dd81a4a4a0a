"""What a model's logits say about each record. All are finite for any finite logits."""

from typing import NamedTuple

import numpy as np

_SPREAD = 4.0  # about that of an ordinarily trained classifier's logits


class Signals(NamedTuple):
    margin: np.ndarray  # the true class's logit, less the logsumexp of the others
    loss: np.ndarray
    entropy: np.ndarray
    modified_entropy: np.ndarray  # Song and Mittal 2021
    correct: np.ndarray


def _log_sum_without(logits: np.ndarray, classes: np.ndarray) -> np.ndarray:
    others = logits.copy()
    others[np.arange(len(logits)), classes] = -np.inf
    top = others.max(axis=1)
    return top + np.log(np.exp(others - top[:, None]).sum(axis=1))


def signals(logits: np.ndarray, labels: np.ndarray) -> Signals:
    """By way of margins, since 1 − p rounds to zero for just the confident records that matter."""
    rows, best = np.arange(len(logits)), logits.argmax(axis=1)
    logits = logits - logits[rows, best][:, None]
    rest = _log_sum_without(logits, best)
    logs = logits - np.logaddexp(0, rest)[:, None]
    chances = np.exp(logs)
    log_misses = np.log1p(-np.minimum(chances, 0.5))  # only the best class can have more than a half
    log_misses[rows, best] = -np.logaddexp(0, -rest)
    loss, terms = -logs[rows, labels], -chances * log_misses
    terms[rows, labels] = np.exp(log_misses[rows, labels]) * loss
    return Signals(
        -loss - log_misses[rows, labels], loss, -(chances * logs).sum(axis=1), terms.sum(axis=1), best == labels
    )


def spread_of(logits: np.ndarray) -> float:
    return float(np.sqrt(logits.var(axis=1, dtype=np.float64).mean()))


def rescaled(logits: np.ndarray, spread: float = _SPREAD) -> np.ndarray:
    """At a given spread, which undoes any constant that they were divided by."""
    centred = logits - logits.mean(axis=1, keepdims=True, dtype=np.float64)
    return centred * (spread / own) if (own := centred.std()) > 1e-100 else centred
