"""The wrapped estimator: what rules it out, how its copies are made to repeat themselves, and its description."""

import dis
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from delible.errors import InputError
from delible.exact.keys import salt


def _is_estimator(value: Any) -> bool:
    return hasattr(value, "get_params") and not isinstance(value, type)


def _parts_of(value: Any) -> Iterator[Any]:
    """Itself, and all that is among its parameters."""
    yield value
    value = value.get_params(deep=False) if _is_estimator(value) else value
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _parts_of(item)


def _reached_from(estimator: Any) -> Iterator[Any]:
    """Its parts, and what the functions among them carry with them or name."""
    waiting, seen = [estimator], dict[int, Any]()
    while waiting:
        if id(value := waiting.pop()) not in seen and not isinstance(value, type | ModuleType | str | int | float):
            yield seen.setdefault(id(value), value)
            waiting += _held_by(value)


def _held_by(value: Any) -> Iterable[Any]:
    if _is_estimator(value):
        return [*value.get_params(deep=False).values(), *vars(value).values()]
    if isinstance(value, Mapping | list | tuple):
        return value.values() if isinstance(value, Mapping) else value
    if isinstance(value, MethodType):
        return [value.__self__, value.__func__]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if not isinstance(value, FunctionType):  # Python's own objects, such as loggers, lead to everything else
        is_pythons = type(value).__module__.partition(".")[0] in sys.stdlib_module_names
        return () if is_pythons and not isinstance(value, SimpleNamespace) else getattr(value, "__dict__", {}).values()
    named = [value.__globals__.get(name) for name in _global_names(value.__code__)]
    # A library's functions are not followed into the rest of that library.
    held = [one for one in named if not isinstance(one, FunctionType) or one.__globals__ is value.__globals__]
    for cell in value.__closure__ or ():
        with suppress(ValueError):  # it may be empty
            held.append(cell.cell_contents)
    return [*held, value.__defaults__, value.__kwdefaults__]


def _global_names(code: CodeType) -> list[str]:
    inner = [name for one in code.co_consts if isinstance(one, CodeType) for name in _global_names(one)]
    return [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"] + inner


def _is_fitted(part: Any) -> bool:
    if not _is_estimator(part):
        return hasattr(part, "predict")  # such as a library's bare booster
    if isinstance(part, FrozenEstimator) or any(key.endswith("_") and not key.startswith("_") for key in vars(part)):
        return True
    # What has nothing to learn calls itself fitted from the start, as does a Pipeline that ends in such a step.
    says_so = getattr(part, "__sklearn_is_fitted__", bool)()
    return says_so and not clone(part).__sklearn_is_fitted__()


def checked_template(estimator: Any) -> Any:
    """A copy. What would keep something of the rows outside the shards is refused."""
    if not _is_estimator(estimator) or not any(hasattr(estimator, name) for name in ("predict", "transform")):
        raise InputError("Sharded needs a scikit-learn estimator or Pipeline that can predict or transform.")
    for part in _reached_from(estimator):
        name = type(part.estimator if isinstance(part, FrozenEstimator) else part).__name__
        if _is_fitted(part):
            raise InputError(f"The {name} is fitted already, and what it learnt would never be erased. Pass a new one.")
        if _is_estimator(part) and part.get_params(deep=False).get("memory") is not None:
            raise InputError(f"The {name} caches rows on disk, where they would never be erased. Set memory=None.")
    return clone(estimator)


def repeatable_copy(template: Any, seed: int, shard: int) -> Any:
    """An unfitted copy with a seed in every `random_state` that has none."""
    copy = clone(template)
    for number, splitter in enumerate(part for part in _parts_of(copy) if hasattr(part, "get_n_splits")):
        if getattr(splitter, "random_state", 0) is None and getattr(splitter, "shuffle", True):
            splitter.random_state = int(salt(seed, f"shard {shard}, splitter {number}")) >> 33
    for number, part in enumerate(filter(_is_estimator, _parts_of(copy))):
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
