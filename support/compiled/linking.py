"""Compiling a kernel together with those that it calls, as a C compiler does one file.

Left to itself, numba gives every function a Python wrapper, optimises it and makes machine code of it, and then does
the last two again inside each of its callers, all the way up. That more than doubles a first run's wait. Here a kernel
that another calls is only translated to LLVM's code, and the one that Python calls is optimised once, as a whole.

A kernel may therefore not call itself.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import compiler, config
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.types.misc import unliteral
from numba.core.typing import make_concrete_template

from tempocat.compiled.loading import KernelCache

_YOUNG_OBJECTS = 50_000  # between two collections of garbage, where Python's own 700 takes a tenth of the time


@contextmanager
def _compiler_settings() -> Iterator[None]:
    """Collect garbage seldom, and overrule `NUMBA_DISABLE_JIT`: kernels read records in a way that Python cannot."""
    with global_compiler_lock:
        thresholds, disabled = gc.get_threshold(), config.DISABLE_JIT
        gc.set_threshold(thresholds[0] and max(thresholds[0], _YOUNG_OBJECTS))  # 0 is a host's "never"
        config.DISABLE_JIT = False
        try:
            yield
        finally:
            gc.set_threshold(*thresholds)
            config.DISABLE_JIT = disabled


class _CalleeLibrary(JITCodeLibrary):  # type: ignore[misc]
    """A function's LLVM code with that of its callees, fit only to be linked into a caller's."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class Kernel(CPUDispatcher):  # type: ignore[misc]
    """numba's dispatcher, with separate code for the calls that other kernels make."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._as_callee: dict[tuple[Any, ...], Any] = {}

    def enable_caching(self) -> None:
        self._cache = KernelCache(self.py_func)

    def compile(self, sig: Any) -> Any:
        with _compiler_settings():
            return super().compile(sig)

    def get_call_template(self, args: Any, kws: Any) -> tuple[Any, ...]:
        """numba asks for this as it types a call from another kernel."""
        parameters, args = self._compiler.fold_argument_types(args, kws)
        args = tuple(map(unliteral, args))  # or each constant argument would have a version of its own
        if args not in self._as_callee:
            self._as_callee[args] = self._translate(args)
        name = self.py_func.__name__
        return make_concrete_template(name, name, [self._as_callee[args].signature]), parameters, args, {}

    def get_overload(self, sig: Any) -> Any:
        """And for this as it translates that call: the key under which the callee was registered."""
        return self._as_callee[tuple(sig)].fndesc

    def _translate(self, args: tuple[Any, ...]) -> Any:
        flags = compiler.Flags()
        self.targetdescr.options.parse_as_flags(flags, self.targetoptions)
        flags.no_cpython_wrapper = flags.no_compile = True
        library = _CalleeLibrary(self.targetctx.codegen(), self.py_func.__qualname__)
        result = compiler.compile_extra(self.typingctx, self.targetctx, self.py_func, args, None, flags, {}, library)
        self.targetctx.insert_user_function(result.fndesc, result.fndesc, [library])
        return result
