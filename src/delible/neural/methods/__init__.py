"""The unlearning methods. Each is a file here with a function of the same name: `name(job, *, options)`."""

import inspect
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any

from delible.checks import check_amount, check_count
from delible.errors import InputError
from delible.messages import listed

NAMES = sorted(module.name for module in pkgutil.iter_modules(__path__))
#: These count their epochs over the forgotten records.
PUSHING = ["graddiff", "npo", "simnpo"]
#: What `compare` tries unless it is told. The other methods' default rates would ruin a language model.
FOR_TEXT, FOR_CLASSES = [*PUSHING, "rewind"], [name for name in NAMES if name not in PUSHING]


def find(name: str) -> Callable[..., None]:
    if name not in NAMES:
        raise InputError(f"There is no method {name!r}. The methods are {', '.join(NAMES)}.")
    return getattr(import_module(f"{__name__}.{name}"), name)


def all_options(method: Callable[..., None], given: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults, overridden. A value must be of its default's type, and no number may be negative."""
    parameters = inspect.signature(method).parameters.values()
    defaults = {one.name: one.default for one in parameters if one.kind == one.KEYWORD_ONLY}
    if unknown := [name for name in given if name not in defaults]:
        known = f"Its options are {', '.join(defaults)}." if defaults else "It has none."
        raise InputError(f"The method {method.__name__} has no option {listed(unknown)}. {known}")
    options = dict(defaults)
    for name, value in given.items():
        if type(defaults[name]) is int:
            check_count(name, value, 0)
        elif type(defaults[name]) is float:
            check_amount(name, value)
        options[name] = type(defaults[name])(value) if type(defaults[name]) in (int, float) else value
    return options


def shared_out(names: Sequence[str], given: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Each method's options. `METHOD.NAME` is for that method, and a bare name for all that have it."""
    chosen, used = {}, set()
    for name in names:
        defaults = all_options(find(name), {})
        own = {key: key for key in given if key in defaults}
        own |= {key.removeprefix(f"{name}."): key for key in given if key.startswith(f"{name}.")}
        chosen[name] = all_options(find(name), {option: given[key] for option, key in own.items()})
        used |= {*own, *own.values()}
    if unused := [key for key in given if key not in used]:
        raise InputError(f"None of the methods {', '.join(names)} has the option {listed(unused)}.")
    return chosen
