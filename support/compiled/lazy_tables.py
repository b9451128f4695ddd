"""Large tables whose rows kernels fill in at their first use, from any thread.

A thread fills a row, calls `release`, and sets the row's flag. One that finds the flag set calls `acquire`, and may
then read the row. Two threads that fill one row at once write the same values.
"""

import math
import mmap
from contextlib import suppress
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic, overload
from numpy.typing import DTypeLike, NDArray


def untouched_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Zeros that take memory only as they are written, a small page at a time. A forked process gets its own copy."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    pages = mmap.mmap(-1, max(size, 1), access=mmap.ACCESS_COPY)
    if hasattr(mmap, "MADV_NOHUGEPAGE"):
        with suppress(OSError):  # a kernel without huge pages
            pages.madvise(mmap.MADV_NOHUGEPAGE)
    return np.ndarray(shape, dtype, pages)


def _fence(ordering: str) -> Any:
    @intrinsic  # type: ignore[untyped-decorator]
    def instruction(typing_context: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            builder.fence(ordering)
            return context.get_dummy_value()

        return types.none(), generate

    return instruction


_release = _fence("release")
_acquire = _fence("acquire")


def release() -> None:
    """In a kernel: no earlier write may be seen after a later one."""


def acquire() -> None:
    """In a kernel: no later read may be made before an earlier one."""


overload(release, inline="always")(lambda: lambda: _release())
overload(acquire, inline="always")(lambda: lambda: _acquire())
