"""A numba pipeline for functions that only other compiled functions call.

numba optimises each function together with all that it calls, makes machine code of it, and then does both again
in each caller. A helper's own machine code is never run, so that work is skipped.
"""

from typing import Any

from llvmlite.binding import Linkage
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Unoptimised(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        self._for_callers = self._final_module.clone()
        for function in self._for_callers.functions:
            if not function.is_declaration and function.linkage == Linkage.external:
                function.linkage = Linkage.linkonce_odr
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = Linkage.available_externally  # for which LLVM makes no code

    def _get_module_for_linking(self) -> Any:
        self._ensure_finalized()
        return self._for_callers


class _LinkOnly(Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *others: Any) -> None:
        super().__init__(typing, target, library or _Unoptimised(target.codegen(), "helper"), *others)


# These methods are numba's own business. Should they go, helpers are compiled in full.
_OVERRIDDEN = ("_optimize_final_module", "_get_module_for_linking")
LINK_ONLY = _LinkOnly if all(hasattr(JITCodeLibrary, name) for name in _OVERRIDDEN) else Compiler
