"""numba as every kernel uses it: no GIL, IEEE division, and a disk cache that cannot go stale.

numba's own cache lies beside the source and misses an edit to a callee in another file. Here a module's kernels are
cached in the user's cache folder, under a digest of its source, and of the kernels and constants that it imports.
"""

import atexit
import hashlib
import inspect
import logging
import math
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast, get_args

import numba
import numpy as np
import platformdirs
from numba.core import event
from numba.extending import register_jitable
from numpy.typing import DTypeLike, NDArray

from tempocat.compiled.linking import Kernel

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Records = NDArray[Any]
"""A structured array."""
Record = Any
"""One row of a structured array, whose fields a kernel reads as attributes."""

_Function = TypeVar("_Function", bound=Callable[..., Any])
_digests: dict[str, str] = {}


def compiled(function: _Function) -> _Function:
    """Compile a function that may allocate arrays."""
    return _compile(function)


def kernel(function: _Function) -> _Function:
    """Compile a function that neither allocates nor returns arrays, so that its calls count no references."""
    return _compile(function, _nrt=False)


def inline_kernel(function: _Function) -> _Function:
    """Compile a `kernel` into each of its callers. A call copies every array's header, so a tuple of many is dear."""
    return _compile(function, _nrt=False, forceinline=True)


def vector_kernel(function: _Function) -> _Function:
    """Compile a `kernel` whose sums may be reordered into vector instructions."""
    return _compile(function, _nrt=False, fastmath={"reassoc", "nsz", "contract"})


def predicate(function: _Function) -> _Function:
    """Let kernels call a small function on one record. It stays a Python function, which also takes a whole array."""
    _digest(function)
    register_jitable(_nrt=False, forceinline=True, error_model="numpy", fastmath=False)(function)
    return function


@contextmanager
def loading_timer() -> Iterator[list[float]]:
    """Yield a list that, after the block, adds up to the seconds that it spent compiling kernels or loading them."""
    seconds: list[float] = []
    with event.install_timer("numba:compiler_lock", seconds.append):
        yield seconds


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Zeros that begin on a cache line, so that no vector instruction straddles two."""
    room = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, room, -room.__array_interface__["data"][0] % 64)


@cache
def cache_folder() -> Path:
    """Where machine code is kept: `NUMBA_CACHE_DIR`, or else the user's cache folder."""
    return Path(numba.config.CACHE_DIR or platformdirs.user_cache_path("tempocat"))


@cache
def _writable_folder(digest: str) -> Path:
    """One module's folder in the cache or, where that is read-only, a temporary folder of links to its files.

    numba reads no cache that it cannot write to, and an image that was built as root has such a cache.
    """
    folder = cache_folder() / digest
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        if all(os.access(each, os.W_OK) for each in (folder, *folder.iterdir())):
            return folder
    overlay = _temporary_folder() / digest
    for file in folder.glob("*/*"):
        link = overlay / file.relative_to(folder)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file.absolute())
    return overlay


@cache
def _temporary_folder() -> Path:
    """A private folder, which the process that made it removes as it exits."""
    folder, maker = tempfile.mkdtemp(prefix="tempocat-"), os.getpid()
    atexit.register(lambda: shutil.rmtree(folder, ignore_errors=True) if os.getpid() == maker else None)
    return Path(folder)


def _compile(function: _Function, **options: Any) -> _Function:
    folder = _writable_folder(_digest(function))
    # numba reads this setting once, while decorating, so the host's own kernels are not affected.
    hosts_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        options = {
            "nopython": True,
            "nogil": True,
            "error_model": "numpy",
            "no_cfunc_wrapper": True,
            "_nrt": True,
            # Left unset, these two are inherited from whichever caller is compiled first, and last bits would vary.
            "forceinline": False,
            "fastmath": False,
        } | options
        dispatcher = Kernel(function, targetoptions=options)
        dispatcher.enable_caching()
        return cast(_Function, dispatcher)
    finally:
        numba.config.CACHE_DIR = hosts_folder


def _digest(function: Callable[..., Any]) -> str:
    if function.__module__ not in _digests:
        imported = {
            value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
            for value in function.__globals__.values()
        }
        callees = "".join(_digests[name] for name in sorted(imported & _digests.keys()))
        constants = [
            (name, np.asarray(value).tolist())
            for name, value in sorted(function.__globals__.items())
            if name.isupper() and isinstance(value, int | float | np.ndarray)
        ]
        files = inspect.getfile(function), inspect.getfile(Kernel), __file__
        sources = b"".join(Path(file).read_bytes() for file in files)
        # numba's index of cached signatures names these classes, and cannot be read once one has gone.
        tuples = "".join(map(_described, function.__globals__.values()))
        described = sources + f"{callees}{constants}{tuples}".encode()
        _digests[function.__module__] = hashlib.blake2b(described, digest_size=8).hexdigest()
    return _digests[function.__module__]


def _described(kind: object) -> str:
    """The home and fields of a named tuple's class, with those of the named tuples in it. Empty for anything else."""
    if not (isinstance(kind, type) and issubclass(kind, tuple)):
        return ""
    fields = inspect.get_annotations(kind)
    inner = (_described(part) for field in fields.values() for part in (field, *get_args(field)))
    return f"{kind.__module__}.{kind.__name__}{list(fields)}{''.join(inner)}"


class _Announcer(event.Listener):  # type: ignore[misc]
    """Says once why the first run is slow. numba sends no event for code that it finds in the cache."""

    announced = False

    def on_start(self, compiling: Any) -> None:
        if not self.announced and compiling.data["dispatcher"].py_func.__module__ in _digests:
            self.announced = True
            logging.getLogger("tempocat").warning("Compiling for this machine. It can take a minute, and is kept.")

    def on_end(self, compiling: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
