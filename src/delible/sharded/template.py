"""The wrapped estimator: what rules it out, how its copies are made to repeat themselves, and its description."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from sklearn.base import clone

from delible.errors import InputError
from delible.exact.keys import salt


def _is_estimator(value: Any) -> bool:
    return hasattr(value, "get_params") and not isinstance(value, type)


def _estimators_in(value: Any) -> Iterator[Any]:
    if _is_estimator(value):
        yield value
        value = value.get_params(deep=False)
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _estimators_in(item)


def checked_template(estimator: Any) -> Any:
    """A copy. What would keep something of the rows outside the shards is refused."""
    if not _is_estimator(estimator) or not any(hasattr(estimator, name) for name in ("predict", "transform")):
        raise InputError("Sharded needs a scikit-learn estimator or Pipeline that can predict or transform.")
    for part in _estimators_in(estimator):
        name = type(part).__name__
        if any(key.endswith("_") and not key.startswith("_") for key in vars(part)):
            raise InputError(f"The {name} is fitted already, and what it learnt would never be erased. Pass a new one.")
        if part.get_params(deep=False).get("memory") is not None:
            raise InputError(f"The {name} caches rows on disk, where they would never be erased. Set memory=None.")
    return clone(estimator)


def repeatable_copy(template: Any, seed: int, shard: int) -> Any:
    """An unfitted copy with a seed in every `random_state` that has none."""
    copy = clone(template)
    for number, part in enumerate(_estimators_in(copy)):
        parameters = part.get_params(deep=False)
        if parameters.get("random_state", 0) is None:
            part.set_params(random_state=int(salt(seed, f"shard {shard}, part {number}")) >> 33)
        if type(part).__module__.startswith("lightgbm."):  # it would choose its way of summing by a timed trial
            part.set_params(deterministic=True, force_row_wise=not parameters.get("force_col_wise"))
    return copy


def described(value: Any) -> Any:
    """Parameters in JSON's types. Of a function or an unknown object, only the name is known."""
    if _is_estimator(value):
        return [_name(type(value)), described(value.get_params(deep=False))]
    if isinstance(value, Mapping):
        return sorted(([described(key), described(item)] for key, item in value.items()), key=repr)
    if isinstance(value, np.ndarray | np.generic):
        return described(value.tolist())
    if isinstance(value, list | tuple):
        return [described(item) for item in value]
    if value is None or isinstance(value, str | int | float | slice | range):
        return repr(value)
    return _name(value if hasattr(value, "__qualname__") else type(value))


def _name(value: Any) -> str:
    """With its package, but not its module, which a later version may rename."""
    return f"{str(getattr(value, '__module__', '')).partition('.')[0]}.{value.__qualname__}"
