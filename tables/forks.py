"""polars does not survive a fork: once a process has used it, its children wait for threads that they lack."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar, cast

from tempocat.errors import TempocatError

_Arguments = ParamSpec("_Arguments")
_Returned = TypeVar("_Returned")
_HELPER = f"import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); from {__name__} import _help; _help()"
_users: set[int] = set()


def claim_polars() -> None:
    """Call it before polars works. Raises `TempocatError` where that would hang."""
    if _would_hang():
        raise TempocatError(
            "this process was forked from one that had read a table, so polars would hang in it:"
            " use the command line, or fork before the first `open`"
        )
    _users.add(os.getpid())


def unforked(
    function: Callable[_Arguments, _Returned], *given: _Arguments.args, **named: _Arguments.kwargs
) -> _Returned:
    """Call a function that reads tables and returns no frame: here, or else in a new process."""
    if not _would_hang():
        return function(*given, **named)
    request = pickle.dumps(sys.path) + pickle.dumps((function, given, named))
    helper = subprocess.run([sys.executable, "-c", _HELPER], input=request, stdout=subprocess.PIPE, check=True)
    if isinstance(outcome := pickle.loads(helper.stdout), TempocatError):
        raise outcome
    return cast(_Returned, outcome)


def _would_hang() -> bool:
    return bool(_users - {os.getpid()})


def _help() -> None:
    function, given, named = pickle.load(sys.stdin.buffer)
    try:
        outcome = function(*given, **named)
    except TempocatError as error:
        outcome = error
    pickle.dump(outcome, sys.stdout.buffer)
