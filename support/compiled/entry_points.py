"""Calling a kernel without numba's dispatch, which for tuples of many arrays costs more than a live step's work."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

import numba
import numpy as np

_Kernel = TypeVar("_Kernel", bound=Callable[..., Any])
_found: dict[Hashable, Any] = {}


def entry_point(kernel: _Kernel, *arguments: Any) -> _Kernel:
    """The kernel's machine code for arguments like these.

    It does not check what it is given: every array must keep its dtype, its number of axes and its contiguity.
    """
    key = kernel, _type_key(arguments)
    if key not in _found:
        _found[key] = cast(Any, kernel).compile(tuple(map(numba.typeof, arguments)))
    return cast(_Kernel, _found[key])


def _type_key(value: Any) -> tuple[Any, ...]:
    """All that `numba.typeof` depends on, in a fraction of its time."""
    if isinstance(value, np.ndarray):
        flags = value.flags
        return value.dtype, value.ndim, flags.c_contiguous, flags.f_contiguous, flags.writeable
    parts = value if isinstance(value, tuple) else ()
    return type(value), *map(_type_key, parts)
