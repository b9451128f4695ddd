"""The thread that takes an asyncio host's answers, all that are waiting at a time.

A thread for each answer would spend longer contending for the interpreter than the engine spends on it. Here the
slower the store, the more answers share one round trip and one sync, and an answer that comes alone waits for nothing.
"""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from queue import SimpleQueue

from tempocat.engine.live.manager import SessionManager
from tempocat.engine.session.answering import AnswerRequest, respond_together
from tempocat.engine.session.views import Step
from tempocat.errors import StoreError

_MOST = 64

Outcome = Step | Exception | None
Promise = asyncio.Future[Step | None]


class GroupCommitter:
    def __init__(self, manager: SessionManager) -> None:
        self._manager = manager
        self._waiting: SimpleQueue[list[tuple[AnswerRequest, Promise]] | None] = SimpleQueue()
        self._arrived: dict[asyncio.AbstractEventLoop, list[tuple[AnswerRequest, Promise]]] = {}
        self._open, self._closing = True, threading.Lock()
        self._thread = threading.Thread(target=self._work, name="tempocat-group-commit", daemon=True)
        self._thread.start()

    def take(self, sent: AnswerRequest) -> Promise:
        """The next step, or None if the answer is one for `respond`."""
        loop = asyncio.get_running_loop()
        if loop not in self._arrived:
            self._arrived[loop] = []
            loop.call_soon(self._hand_over, loop)  # the thread is woken once for a turn of the loop
        self._arrived[loop].append((sent, promise := loop.create_future()))
        return promise

    def close(self) -> None:
        """Returns once every answer taken has had its outcome."""
        with self._closing:
            self._open = False
            self._waiting.put(None)
        self._thread.join()

    def _hand_over(self, loop: asyncio.AbstractEventLoop) -> None:
        arrived = self._arrived.pop(loop)
        with self._closing:
            if self._open:
                self._waiting.put(arrived)
            else:
                _keep([(promise, None) for _, promise in arrived])

    def _work(self) -> None:
        while True:
            taken = [self._waiting.get()]
            taken += [self._waiting.get() for _ in range(self._waiting.qsize())]
            self._serve([each for arrived in taken for each in arrived or ()])
            if taken[-1] is None:
                return

    def _serve(self, taken: list[tuple[AnswerRequest, Promise]]) -> None:
        manager = self._manager
        for start in range(0, len(taken), _MOST):
            answers, promises = zip(*taken[start : start + _MOST], strict=True)
            try:
                _hand_back(promises, respond_together(manager.sessions, manager.publisher, answers, manager.clock()))
            except StoreError as error:  # those behind would each wait out the same timeout
                rest = [promise for _, promise in taken[start:]]
                return _hand_back(rest, [type(error)(*error.args) for _ in rest])
            except Exception:  # one answer's fault, such as a plugged rule's, which `respond` raises for it alone
                _hand_back(promises, [None] * len(promises))
        return None


def _hand_back(promises: Sequence[Promise], outcomes: Sequence[Outcome]) -> None:
    by_loop = defaultdict(list)
    for promise, outcome in zip(promises, outcomes, strict=True):
        by_loop[promise.get_loop()].append((promise, outcome))
    for loop, kept in by_loop.items():
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(_keep, kept)


def _keep(kept: list[tuple[Promise, Outcome]]) -> None:
    for promise, outcome in kept:
        if promise.cancelled():
            continue
        if isinstance(outcome, Exception):
            promise.set_exception(outcome)
        else:
            promise.set_result(outcome)
