"""The audit's arguments, checked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from delible.errors import InputError
from delible.messages import listed, setting

Models = dict[str, list[np.ndarray]]  # the logits of the candidate, original and retrained models
_ZERO = 0.01  # the most that a probability of exactly 0 is taken as


class References(NamedTuple):
    """Models of the audited kind, each trained with a known random part of the audited records.

    Whether a record was in a model's part must not depend on whether it is forgotten or unseen.

    Attributes
    ----------
    logits : array of shape (models, records, classes)
        Probabilities, if the audit's other arrays are.
    trained_on : boolean array of shape (models, records)
    """

    logits: Any
    trained_on: Any


@dataclass(frozen=True)
class Sets:
    labels: np.ndarray
    forgotten: np.ndarray
    unseen: np.ndarray
    retained: np.ndarray | None
    groups: np.ndarray  # a number for each record's person
    names: np.ndarray  # by that number: the person's id, or without groups their row

    def named(self) -> dict[str, np.ndarray]:
        retained = {} if self.retained is None else {"retained": self.retained}
        return retained | {"forgotten": self.forgotten, "unseen": self.unseen}

    def accuracies(self, models: Sequence[np.ndarray]) -> dict[str, float] | None:
        """By set, as the mean over the models."""
        if not models:
            return None
        correct = np.mean([logits.argmax(axis=1) == self.labels for logits in models], axis=0)
        return {name: float(correct[rows].mean()) for name, rows in self.named().items()}


@dataclass(frozen=True)
class Inputs:
    as_given: Models
    models: Models
    probes: dict[str, Models]
    references: References | None
    sets: Sets


def checked_inputs(
    models: Mapping[str, Any], sets: Mapping[str, Any], references: Any, probes: Any, probabilities: bool
) -> Inputs:
    """`models` and `sets` are the arguments of `audit`, by name."""
    if not (candidates := _models_in("candidate", models["candidate"], probabilities)):
        raise InputError("There is no candidate to audit.")
    shape = candidates[0].shape
    given = {"candidate": candidates}
    given |= {role: _models_in(role, models.get(role), probabilities, shape) for role in ("original", "retrained")}
    known, probed = _references(references, probabilities, shape), _probes(probes or {}, given, probabilities)
    if not probabilities:
        return Inputs(given, given, probed, known, _sets(shape, **sets))
    everything = [one for some in (given, *probed.values()) for arrays in some.values() for one in arrays]
    zero = _stand_in_for_zero(everything + (known.logits if known else []))

    def logs(some: Models) -> Models:
        return {role: [np.log(np.maximum(one, zero, dtype=np.float64)) for one in some[role]] for role in some}

    known = known and known._replace(**logs({"logits": known.logits}))
    return Inputs(given, logs(given), {name: logs(one) for name, one in probed.items()}, known, _sets(shape, **sets))


def _stand_in_for_zero(arrays: list[np.ndarray]) -> float:
    """Half of the least other probability: it keeps the order, and a far smaller one would drown every other margin."""
    least = min(float(one[one > 0].min()) for one in arrays)
    return min(_ZERO, least / 2 or least)


def _array(name: str, value: Any) -> np.ndarray:
    if hasattr(value, "detach"):  # a tensor, on any device and of any precision
        value = value.detach().cpu()
        value = value.double() if value.is_floating_point() else value
    try:
        return np.asarray(sorted(value) if isinstance(value, set) else value)
    except ValueError:
        raise InputError(f"{name} has rows of different lengths.") from None


def _models_in(name: str, value: Any, probabilities: bool, shape: tuple[int, ...] | None = None) -> list[np.ndarray]:
    """One model's outputs, or a list of them, as a list."""
    if value is None or (isinstance(value, list | tuple) and not value):
        return []
    several = isinstance(value, list | tuple) and _array(name, value[0]).ndim == 2
    arrays = [_array(name, one) for one in value] if several else [_array(name, value)]
    arrays = list(arrays[0]) if arrays[0].ndim == 3 else arrays
    for outputs in arrays:
        _check_shape(name, outputs, shape or arrays[0].shape, probabilities)
        _check_values(name, outputs, probabilities)
    return arrays


def _check_shape(name: str, outputs: np.ndarray, shape: tuple[int, ...], probabilities: bool) -> None:
    if outputs.ndim != 2 or outputs.shape[1] < 2 or not len(outputs) or outputs.dtype.kind not in "fiu":
        what, one = ("probabilities", "p, give (1 − p, p)") if probabilities else ("logits", "logit z, give (0, z)")
        raise InputError(
            f"{name} must be numeric {what} of shape (records, classes), not {outputs.shape}. For a binary model's "
            f"one {one}."
        )
    if outputs.shape != shape:
        raise InputError(
            f"{name} has shape {outputs.shape}, and the candidate {shape}. Score all on the same records, with a "
            "column for every class."
        )


def _check_values(name: str, outputs: np.ndarray, probabilities: bool) -> None:
    if len(wrong := np.flatnonzero(~(abs(outputs) < np.float64(1e100)).all(axis=1))):
        raise InputError(f"{name} has NaN or infinite values, in row {listed(wrong[:5], total=len(wrong))}.")
    wrong = np.flatnonzero((outputs.min(axis=1) < 0) | (abs(outputs.sum(axis=1, dtype=np.float64) - 1) >= 0.02))
    if probabilities and len(wrong):
        raise InputError(
            f"{name} must be probabilities, from 0 and summing to 1, and row {listed(wrong[:5], total=len(wrong))} is "
            "not. For logits, leave out probabilities=True."
        )
    if not probabilities and not len(wrong):
        raise InputError(
            f"{name} holds probabilities, not logits: each row sums to 1. Say {setting('probabilities', True)}."
        )


def _indices(name: str, value: Any, count: int) -> np.ndarray:
    indices = _array(name, value)
    if indices.dtype == bool and indices.shape == (count,):
        indices = indices.nonzero()[0]
    if not indices.size:
        raise InputError(f"The {name} set is empty.")
    if indices.ndim != 1 or indices.dtype.kind not in "iu" or indices.min() < 0 or indices.max() >= count:
        raise InputError(f"{name} must be row numbers from 0 to {count - 1}, or a mask of all {count:,} rows.")
    if len(np.unique(indices)) < len(indices):
        raise InputError(f"{name} lists a row more than once.")
    return indices.astype(np.intp)


def _sets(
    shape: tuple[int, ...], labels: Any, forgotten: Any, unseen: Any, retained: Any = None, groups: Any = None
) -> Sets:
    count, classes = shape
    labels = _array("labels", labels)
    if labels.shape != (count,) or labels.dtype.kind not in "biuf" or not np.isin(labels, np.arange(classes)).all():
        raise InputError(
            f"labels must be {count:,} class numbers from 0 to {classes - 1}, the column of each row's class."
        )
    given = {"forgotten": forgotten, "unseen": unseen} | ({} if retained is None else {"retained": retained})
    sets = {name: _indices(name, value, count) for name, value in given.items()}
    for first, second in (("forgotten", "unseen"), ("forgotten", "retained"), ("unseen", "retained")):
        if second in sets and len(both := np.intersect1d(sets[first], sets[second])):
            raise InputError(f"The {first} and {second} sets overlap, in row {listed(both[:6], total=len(both))}.")
    names = people = np.arange(count)
    if groups is not None:
        if (groups := _array("groups", groups)).shape != (count,):
            raise InputError(f"groups must name a person for each of the {count:,} rows.")
        names, people = np.unique(groups.astype(str) if groups.dtype == object else groups, return_inverse=True)
        if len(np.intersect1d(people[sets["forgotten"]], people[sets["unseen"]])):
            raise InputError(
                "A group has both forgotten and unseen records. Each person must be wholly one or the other."
            )
    return Sets(labels.astype(np.intp), sets["forgotten"], sets["unseen"], sets.get("retained"), people, names)


def _references(references: Any, probabilities: bool, shape: tuple[int, ...]) -> References | None:
    if references is None:
        return None
    logits = _models_in("references", references[0], probabilities, shape)
    trained_on = _array("trained_on", references[1])
    if not logits or trained_on.shape != (len(logits), shape[0]) or not np.isin(trained_on, (0, 1)).all():
        raise InputError(f"The references' trained_on must be a mask of shape ({len(logits)}, {shape[0]}).")
    return References(logits, trained_on.astype(bool))


def _probes(probes: Any, models: Models, probabilities: bool) -> dict[str, Models]:
    """The controls must be probed as the candidate is, or they would vouch for attacks that they never met."""
    advice = (
        "probes must give, for each probe's name, a dict of its outputs on every candidate, original and retrained."
    )
    if not isinstance(probes, Mapping) or not all(isinstance(one, Mapping) for one in probes.values()):
        raise InputError(advice)
    checked, shape = {}, models["candidate"][0].shape
    for name, given in probes.items():
        own = {role: _models_in(f"The probe {name!r}", given.get(role), probabilities, shape) for role in models}
        if given.keys() - models.keys() or any(len(own[role]) != len(models[role]) for role in models):
            raise InputError(advice)
        checked[str(name)] = own
    return checked
