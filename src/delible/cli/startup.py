"""Keeping a quick command quick: a small erasure is almost all imports."""

import atexit
import gc
import sys
import threading
from typing import Any

import delible


def calm_the_collector() -> None:
    """Importing numba makes a great many lasting objects, and searching them for garbage finds none."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


class _Hide:
    """Arrow and numba each look once for large optional libraries that no store needs. This thread finds none."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()

    def find_spec(self, name: str, *_: Any) -> None:
        if name in ("pandas", "coverage", "yaml") and threading.get_ident() == self._thread:
            raise ModuleNotFoundError(name, name=name)

    def __enter__(self) -> None:
        sys.meta_path = [self, *sys.meta_path]  # a new list, since another thread may be going through the old

    def __exit__(self, *_: object) -> None:
        sys.meta_path = [one for one in sys.meta_path if one is not self]


def store_class() -> Any:
    """`delible.Store`."""
    if "pyarrow" not in sys.modules:
        from delible.compute import jit

        jit.importing = _Hide
        with _Hide():
            import pyarrow

            pyarrow.array([])
    return delible.Store
