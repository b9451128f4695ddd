"""The thread on which managers take turns at their maintenance."""

from math import inf
from threading import Event

from tempocat.engine.live.background import BackgroundThread


class Worker:
    """Takes one turn, and is then never due again, as a worker that is being stopped."""

    def __init__(self):
        self.due, self.had_turn = 0.0, Event()

    def take_turn(self):
        self.due = inf
        self.had_turn.set()


def test_it_outlives_a_worker_that_is_never_due():
    thread, first, second = BackgroundThread(), Worker(), Worker()
    thread.add(first)
    assert first.had_turn.wait(30)
    thread._thread.join(0.2)  # time to begin its wait
    thread.add(second)
    assert second.had_turn.wait(30)
    thread.remove(first), thread.remove(second)
