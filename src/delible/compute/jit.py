"""The one way that this package compiles a function.

Kernels release the GIL and never allocate: callers pass in every array. That lets numba drop reference
counting, which would otherwise cost more than the arithmetic of a deletion. Fast-math stays off, so
floating-point operations happen exactly as written.

numba takes longer to import than many commands take to run, so it is loaded only when a kernel is first called.
"""

import ast
import functools
import hashlib
import logging
import re
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar, cast

import delible

Function = TypeVar("Function", bound=Callable[..., Any])

CHECK_PINNED = False
#: numba is imported within this.
importing: Callable[[], AbstractContextManager[Any]] = nullcontext

_OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_HELPER_OPTIONS = _OPTIONS | {"no_cpython_wrapper": True}
_MAKING, _PINNING = threading.RLock(), threading.Lock()
_PACKAGE = Path(delible.__file__).parent


class Deferred:
    """Stands for what `make` gives from numba, until that is called or a function that uses it is compiled."""

    def __init__(self, make: Callable[[Any], Any]) -> None:
        self._make = make
        self._real: Any = None

    @property
    def real(self) -> Any:
        if self._real is None:
            with _MAKING:
                self._real = self._real or self._make(load())
        return self._real

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return (self._real or self.real)(*arguments, **keywords)


@functools.cache
def load() -> Any:
    """numba."""
    with importing():
        import numba
        from numba.core import event

    event.register("numba:compile", type("Listener", (_BeforeCompiling, event.Listener), {})())
    return numba


def names_from(module: str) -> Callable[[str], Any]:
    """A `__getattr__` by which one module offers the intrinsics of another, which imports numba."""

    def get(name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        function = Deferred(lambda _: getattr(import_module(module), name))
        return function.real if load.cache_info().currsize else function

    return get


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and cache it on disk if any cache folder is writable."""
    return cast(Function, Deferred(functools.partial(_cached, function)))


def _cached(function: Function, numba: Any) -> Any:
    # numba's cache notices edits to the function's own file only. It names its files after the
    # function, so a digest in the name makes it notice edits to imported helpers too.
    function.__qualname__ += "_" + _source_digest(function.__module__)
    try:
        dispatcher = numba.njit(function, cache=True, forceinline=False, **_OPTIONS)
    except RuntimeError:
        return numba.njit(function, forceinline=False, **_OPTIONS)
    dispatcher._cache.load_overload = functools.partial(_loaded, dispatcher._cache)
    return dispatcher


def _loaded(cache: Any, signature: Any, context: Any) -> Any:
    """As numba loads a cached kernel, but without first importing all that it would need to compile one."""
    with cache._guard_against_spurious_io_errors():
        return cache._load_overload(signature, context)


def can_cache() -> bool:
    try:
        load().njit(can_cache, cache=True)
    except RuntimeError:
        return False
    return True


def pinned(function: Function) -> Function:
    """A `kernel` whose arguments have the same types on every call, so that they are inspected only once.

    Inspecting a few bundles of arrays takes longer than a deletion. Other types would be misread, so pass
    only arrays that this package made. The tests set `CHECK_PINNED`, which turns a mismatch into an error.
    """
    dispatcher: Any = kernel(function)
    entry = None

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal entry
        if entry is None:
            with _PINNING:
                entry = entry or dispatcher.real.compile(tuple(map(load().typeof, arguments)))
                dispatcher.real.disable_compile()
        return dispatcher(*arguments) if CHECK_PINNED else entry(*arguments)

    return cast(Function, call)


def helper(function: Function) -> Function:
    """Compile a function that only kernels call. Calling it from Python crashes the process."""
    return cast(Function, Deferred(lambda numba: numba.njit(function, forceinline=False, **_HELPER_OPTIONS)))


def inline(function: Function) -> Function:
    """A `helper` that is merged into its callers."""
    return cast(Function, Deferred(lambda numba: numba.njit(function, forceinline=True, **_HELPER_OPTIONS)))


@functools.cache
def _source_digest(module: str) -> str:
    """A digest of a module's source and of all the package's modules that it imports, however indirectly."""
    reached, waiting = set(), [module]
    while waiting:
        if (name := waiting.pop()) not in reached:
            reached.add(name)
            waiting += _imported(name)
    return hashlib.sha256("".join(map(_source, sorted(reached))).encode()).hexdigest()[:8]


@functools.cache
def _source(module: str) -> str:
    """Empty for a name that is not a module of this package."""
    package, *parts = module.split(".")
    path = _PACKAGE.joinpath(*parts).with_suffix(".py")
    return path.read_text(encoding="utf-8") if package == "delible" and parts and path.is_file() else ""


@functools.cache
def _imported(module: str) -> list[str]:
    """In `from package import name`, the name may be a module too."""
    # Only the lines before the first definition are parsed: whole files would slow every command's start.
    head = re.split(r"^(?:def |class |@)", _source(module), maxsplit=1, flags=re.MULTILINE)[0]
    names = re.findall(r'names_from\("(.+)"\)', head)
    for node in ast.parse(head).body:
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names)]
    return names


class _BeforeCompiling:
    """It gives numba the real functions that one refers to. It also explains the pause, once."""

    shown = False

    def on_start(self, started: Any) -> None:
        names = started.data["dispatcher"].py_func.__globals__
        names |= {name: one.real for name, one in list(names.items()) if isinstance(one, Deferred)}
        if not self.shown and names.get("__name__", "").startswith("delible."):
            self.shown = True
            logging.getLogger("delible").warning(
                "delible is compiling its kernels for this machine. It takes about half a minute, once."
            )

    def on_end(self, ended: Any) -> None:
        pass
