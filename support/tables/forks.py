"""polars does not survive a fork: once a process has used it, its children wait for threads that they lack.

So a child whose parent had imported it reads and writes a live test's tables in a new process. An analysis moves to
one only if polars is seen to have lost its threads. Import this module before polars, or that import is taken for the
host's.
"""

import os
import pickle
import re
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import wraps
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, Concatenate, ParamSpec, TypeVar

from tempocat.errors import TempocatError
from tempocat.forking import Layer, guard_forks
from tempocat.tables.printing import print_utf8

_Arguments = ParamSpec("_Arguments")
_Returned = TypeVar("_Returned")
_Batch = TypeVar("_Batch")
_NEW_PROCESS = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import _run_call; _run_call(sys.argv[1])"
_POOL_THREAD = re.compile(r"polars-\d+")
_FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC, among the flags that proc_pid_stat(5) gives as field 9


class _Polars:
    """What this process knows of its copy of polars."""

    def __init__(self) -> None:
        self.used = False
        self.imported_by_parent = "polars" in sys.modules and _may_be_a_fork()
        self._hangs: bool | None = None
        """None until it has been looked into."""

    def inherit(self) -> None:
        self.imported_by_parent = "polars" in sys.modules
        self._hangs = True if self.used or self._hangs else None

    def hangs(self) -> bool:
        """Whether polars is known to have started its threads in a parent process."""
        if self._hangs is None:
            self._hangs = self.imported_by_parent and _has_lost_its_threads()
        return self._hangs


def claim_polars() -> None:
    """Record that this process is about to use polars. Raises `TempocatError` if that is sure to hang."""
    if _polars.hangs():
        raise TempocatError(
            "this process was forked from one that had used polars, which would hang in it:"
            ' start processes with "spawn", or fork before the first table is read'
        )
    _polars.used = True


def fork_safe(analysis: Callable[_Arguments, _Returned]) -> Callable[_Arguments, _Returned]:
    """Let a function or a method run in a new process where polars would hang. It then reports no `progress`.

    Its arguments and its outcome must pickle, as frames do even then.
    """

    @wraps(analysis)
    def call(*given: _Arguments.args, **named: _Arguments.kwargs) -> _Returned:
        if not _polars.hangs():
            return analysis(*given, **named)
        named.pop("progress", None)
        outcome: _Returned = _in_new_process(call, None, given, named)
        return outcome

    return call


def refused_after_fork(analysis: Callable[_Arguments, _Returned]) -> Callable[_Arguments, _Returned]:
    """Let a function raise `TempocatError` at once where polars would hang."""

    @wraps(analysis)
    def call(*given: _Arguments.args, **named: _Arguments.kwargs) -> _Returned:
        claim_polars()
        return analysis(*given, **named)

    return call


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
            line = [sys.executable, "-c", _NEW_PROCESS, folder, *map(str, sys.path)]
            subprocess.run(line, stdout=printed, check=True)
            printed.seek(0)
            while text := printed.read(2**20):
                print_utf8(text)
        outcome = pickle.loads(Path(folder, "outcome").read_bytes())
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _run_call(folder: str) -> None:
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


def _has_lost_its_threads() -> bool:
    """Whether polars has a pool whose threads this process lacks. Only Linux can tell."""
    import polars

    before = _threads()
    polars.thread_pool_size()  # this starts the pool, unless that has been done
    threads = _threads()
    return bool(threads) and threads.keys() <= before.keys() and not any(map(_POOL_THREAD.match, threads.values()))


def _threads() -> dict[str, str]:
    """The names of this process's threads, by id."""
    names = {}
    for file in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):  # it has ended since
            names[file.parent.name] = file.read_text(errors="replace")
    return names


def _may_be_a_fork() -> bool:
    """Whether this process was forked before this module was imported. Outside Linux, assume that it was."""
    try:
        flags = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]
    except OSError:
        return hasattr(os, "fork")
    return bool(int(flags) & _FORKED_WITHOUT_EXEC)


_polars = _Polars()
guard_forks(_polars, Layer.STORE, in_child=_Polars.inherit)
