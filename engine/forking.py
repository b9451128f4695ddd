"""What a manager holds over a fork."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

from tempocat.engine.caretaker import Caretaker
from tempocat.errors import forking


def guard_forks(manager: object, locks: Sequence[AbstractContextManager[object]], caretaker: Caretaker | None) -> None:
    """For as long as the manager lives. `locks` are in the order in which they nest."""
    if caretaker:
        locks = [caretaker.lock, *locks]
    forking.guard_forks(
        manager, forking.Layer.MANAGER, locks, in_child=lambda _: caretaker and caretaker.forget_thread()
    )
