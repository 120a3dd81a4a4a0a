"""Where the pickles of released versions look for `Store`."""

from importlib import import_module


def __getattr__(name: str) -> object:
    if name != "Store":
        raise AttributeError(name)
    return import_module("delible").Store
