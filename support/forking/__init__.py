"""The one way in which objects survive a fork, as under `gunicorn --preload`.

A child gets its parent's memory and sockets, and none of its threads. A lock that one of them held would stay held for
good, over state that was half changed. So a fork first waits for every guarded object's locks, the child then drops
what it cannot use, and both sides let go.
"""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from enum import IntEnum
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

_Owner = TypeVar("_Owner")


class Layer(IntEnum):
    """The kinds of guarded object, in the order in which their locks nest: a manager may use or open a store."""

    MANAGER = 0
    STORE = 1


class _Guard(NamedTuple):
    locks: Sequence[AbstractContextManager[object]]
    before: Callable[[Any], object] | None
    in_child: Callable[[Any], object] | None


_guards = {layer: WeakKeyDictionary[object, _Guard]() for layer in Layer}
_registering = {layer: threading.Lock() for layer in Layer}
_forking = threading.Lock()
_held = ExitStack()


def guard_forks(
    owner: _Owner,
    layer: Layer,
    locks: Sequence[AbstractContextManager[object]] = (),
    *,
    before: Callable[[_Owner], object] | None = None,
    in_child: Callable[[_Owner], object] | None = None,
) -> None:
    """For as long as `owner` lives, hold its `locks` over every fork, and call the hooks with it while they are held.

    Locks are taken by layer, then in the order of these calls, then in the order given: that must be how they nest.
    A hook must not refer to `owner`, or that would live for ever.
    """
    with _registering[layer]:
        _guards[layer][owner] = _Guard(locks, before, in_child)


def _before() -> None:
    _forking.acquire()
    for layer in Layer:
        _held.enter_context(_registering[layer])
        for owner, guard in _guards[layer].items():
            for lock in guard.locks:
                _held.enter_context(lock)
            if guard.before:
                guard.before(owner)


def _release() -> None:
    _held.close()
    _forking.release()


def _in_child() -> None:
    try:
        for layer in Layer:
            for owner, guard in _guards[layer].items():
                if guard.in_child:
                    guard.in_child(owner)
    finally:
        _release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_release, after_in_child=_in_child)
