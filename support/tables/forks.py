"""polars does not survive a fork: once a process has used it, its children wait for threads that they lack.

Whether a host has used it cannot be known. So a child whose parent had imported it reads and writes its tables in a
new process. Import this module before polars, or that import is taken for the host's.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, Concatenate, ParamSpec, TypeVar

from tempocat.errors import TempocatError
from tempocat.forking import Layer, guard_forks
from tempocat.tables.printing import print_utf8

_Arguments = ParamSpec("_Arguments")
_Returned = TypeVar("_Returned")
_Batch = TypeVar("_Batch")
_HELPER = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import _help; _help(sys.argv[1])"
_FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC, among the flags that proc_pid_stat(5) gives as field 9


class _Polars:
    """What this process knows of its copy of polars."""

    def __init__(self) -> None:
        self.used = False
        self.used_by_parent = False
        self.imported_by_parent = "polars" in sys.modules and _may_be_a_fork()

    def inherit(self) -> None:
        self.used_by_parent = self.used
        self.imported_by_parent = "polars" in sys.modules


def claim_polars() -> None:
    """Record that this process is about to use polars. Raises `TempocatError` if that is sure to hang."""
    if _polars.used_by_parent:
        raise TempocatError(
            "this process was forked from one that had read a table, so polars would hang in it:"
            ' start processes with "spawn", or fork before the first table is read'
        )
    _polars.used = True


def unforked(
    function: Callable[_Arguments, _Returned], *given: _Arguments.args, **named: _Arguments.kwargs
) -> _Returned:
    """Call a function that uses polars and returns no frame: here, or else in a new process."""
    if not _polars.imported_by_parent:
        return function(*given, **named)
    outcome: _Returned = _in_new_process(function, None, given, named)
    return outcome


def unforked_stream(
    function: Callable[Concatenate[Iterable[_Batch], _Arguments], object],
    batches: Iterable[_Batch],
    *given: _Arguments.args,
    **named: _Arguments.kwargs,
) -> None:
    """As `unforked`, for a function of `batches` that are made in this process, and never held in memory together."""
    if _polars.imported_by_parent:
        _in_new_process(function, batches, given, named)
    else:
        function(batches, *given, **named)


def _in_new_process(
    function: Callable[..., object], batches: Iterable[object] | None, given: tuple[object, ...], named: dict[str, Any]
) -> Any:
    """Run the function in a new Python process, and print here what it prints.

    The arguments and the outcome are passed as pickles in a private temporary folder.
    """
    with TemporaryDirectory(prefix="tempocat-") as folder:
        with Path(folder, "call").open("wb") as call:
            pickle.dump((function, batches is not None, given, named), call)
            for batch in batches or ():
                pickle.dump(batch, call)
        with Path(folder, "printed").open("w+", encoding="utf-8", newline="") as printed:
            line = [sys.executable, "-c", _HELPER, folder, *map(str, sys.path)]
            subprocess.run(line, stdout=printed, check=True)
            printed.seek(0)
            while text := printed.read(2**20):
                print_utf8(text)
        outcome = pickle.loads(Path(folder, "outcome").read_bytes())
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _help(folder: str) -> None:
    """The new process's side of `_in_new_process`."""
    with Path(folder, "call").open("rb") as call:
        function, has_batches, given, named = pickle.load(call)
        try:
            outcome = function(_unpickled(call), *given, **named) if has_batches else function(*given, **named)
        except Exception as error:
            outcome = error
    Path(folder, "outcome").write_bytes(pickle.dumps(outcome))


def _unpickled(file: BinaryIO) -> Iterator[object]:
    while True:
        try:
            yield pickle.load(file)
        except EOFError:
            return


def _may_be_a_fork() -> bool:
    """Whether this process was forked before this module was imported. Outside Linux, assume that it was."""
    try:
        flags = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]
    except OSError:
        return hasattr(os, "fork")
    return bool(int(flags) & _FORKED_WITHOUT_EXEC)


_polars = _Polars()
guard_forks(_polars, Layer.STORE, in_child=_Polars.inherit)
