"""Group commit for asyncio hosts: one thread stores all the answers that are waiting, in one write.

A thread for each answer would spend longer contending for the interpreter than the engine spends on the answer. Here
the slower the store, the more answers share one round trip and one sync, and an answer that comes alone is not held up.
"""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from queue import SimpleQueue
from typing import NamedTuple

from tempocat.engine.live.manager import SessionManager
from tempocat.engine.session.transitions import AnswerRequest
from tempocat.engine.session.views import Step
from tempocat.errors import StoreUnavailableError

_BATCH = 64


class _Waiting(NamedTuple):
    manager: SessionManager
    request: AnswerRequest
    future: asyncio.Future[Step]


class GroupCommitter:
    """One thread for any number of tests."""

    def __init__(self) -> None:
        self._queue: SimpleQueue[list[_Waiting] | None] = SimpleQueue()
        """None tells the thread to stop."""
        self._arrived: dict[asyncio.AbstractEventLoop, list[_Waiting]] = {}
        """The answers of each event loop's present iteration, which are queued together."""
        self._open = True
        self._closing = threading.Lock()
        self._thread = threading.Thread(target=self._work, name="tempocat-group-commit", daemon=True)
        self._thread.start()

    def submit(self, manager: SessionManager, request: AnswerRequest) -> asyncio.Future[Step]:
        """The outcome of `SessionManager.respond`, to be awaited."""
        loop = asyncio.get_running_loop()
        if loop not in self._arrived:
            self._arrived[loop] = []
            loop.call_soon(self._enqueue, loop)
        future = loop.create_future()
        self._arrived[loop].append(_Waiting(manager, request, future))
        return future

    def close(self) -> None:
        """Returns once every queued answer has had its outcome."""
        with self._closing:
            self._open = False
            self._queue.put(None)
        self._thread.join()

    def _enqueue(self, loop: asyncio.AbstractEventLoop) -> None:
        arrived = self._arrived.pop(loop)
        with self._closing:
            if self._open:
                self._queue.put(arrived)
            else:
                _fail(arrived, StoreUnavailableError("the manager has been closed"))

    def _work(self) -> None:
        while True:
            taken = [self._queue.get()]
            taken += [self._queue.get() for _ in range(self._queue.qsize())]
            by_manager = defaultdict(list)
            for arrived in taken:
                for waiting in arrived or ():
                    by_manager[waiting.manager].append(waiting)
            for manager, answers in by_manager.items():
                self._commit(manager, answers)
            if taken[-1] is None:
                return

    def _commit(self, manager: SessionManager, taken: list[_Waiting]) -> None:
        for start in range(0, len(taken), _BATCH):
            batch = taken[start : start + _BATCH]
            try:
                _deliver(batch, manager.respond_all([waiting.request for waiting in batch]))
            except Exception as error:  # the later batches would each wait out the same timeout
                _fail(taken[start:], error)
                return


def _fail(batch: Sequence[_Waiting], error: Exception) -> None:
    _deliver(batch, [copy(error) for _ in batch])  # each raises its own, with its own traceback


def _deliver(batch: Sequence[_Waiting], outcomes: Sequence[Step | Exception]) -> None:
    """Wake each event loop once."""
    by_loop = defaultdict(list)
    for waiting, outcome in zip(batch, outcomes, strict=True):
        by_loop[waiting.future.get_loop()].append((waiting.future, outcome))
    for loop, pairs in by_loop.items():
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(_resolve, pairs)


def _resolve(pairs: list[tuple[asyncio.Future[Step], Step | Exception]]) -> None:
    for future, outcome in pairs:
        if future.cancelled():
            continue
        if isinstance(outcome, Exception):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)
