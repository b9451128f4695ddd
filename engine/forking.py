"""Managers that are opened before a fork, as under `gunicorn --preload`.

A child gets its parent's memory and none of its threads. A lock that one of them held would stay held for good, over
state that was half changed. So a fork first waits for every lock, and both sides then let go.
"""

import os
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from weakref import WeakKeyDictionary

from tempocat.engine.caretaker import Caretaker

Locks = Sequence[AbstractContextManager[object]]

_guarded: WeakKeyDictionary[object, tuple[Locks, Caretaker | None]] = WeakKeyDictionary()
_forking, _held = threading.Lock(), ExitStack()


def guard_forks(manager: object, locks: Locks, caretaker: Caretaker | None) -> None:
    """For as long as the manager lives. `locks` are in the order in which they nest."""
    with _forking:
        _guarded[manager] = [caretaker.lock, *locks] if caretaker else locks, caretaker


def _before() -> None:
    _forking.acquire()
    for locks, _ in _guarded.values():
        for lock in locks:
            _held.enter_context(lock)


def _in_parent() -> None:
    _held.close()
    _forking.release()


def _in_child() -> None:
    for _, caretaker in _guarded.values():
        if caretaker:
            caretaker.forget_thread()
    _in_parent()


# Hooks run before a fork in reverse order, so that of the stores, which are imported by now, takes its locks last.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)
