"""Reaching the parts of delible that need an optional package."""

from importlib import import_module
from typing import Any

from delible.errors import InputError


def needing_torch(module: str) -> Any:
    """One of delible's modules, by its name within the package."""
    try:
        return import_module(f"delible.{module}")
    except ImportError as error:
        if error.name != "torch":
            raise
        raise InputError(str(error), "missing_extra") from None
