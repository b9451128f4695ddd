"""The session manager for asyncio. Each call is the ordinary one, made on another thread."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from functools import partial, wraps
from pathlib import Path
from typing import Any, Concatenate, NamedTuple, ParamSpec, Self, TypeVar

from tempocat.engine.config.schema import ConfigSource, Exam
from tempocat.engine.live.group_commit import GroupCommitter
from tempocat.engine.live.manager import SessionManager
from tempocat.engine.session.transitions import AnswerRequest
from tempocat.engine.session.views import Step
from tempocat.forking import Layer, guard_forks

_Arguments = ParamSpec("_Arguments")
_Returned = TypeVar("_Returned")
_THREADS = 16


class _Started(NamedTuple):
    pool: ThreadPoolExecutor
    group_committer: GroupCommitter


class CallThreads:
    """The threads on which awaited calls run. They start at the first call, and again in a forked process."""

    def __init__(self) -> None:
        self._started: _Started | None = None
        guard_forks(self, Layer.MANAGER, in_child=CallThreads._forget)

    def started(self) -> _Started:
        if self._started is None:
            self._started = _Started(ThreadPoolExecutor(_THREADS, "tempocat-call"), GroupCommitter())
        return self._started

    def close(self) -> None:
        """Blocks until the calls under way have finished."""
        pool, group_committer = self.started()
        group_committer.close()
        pool.shutdown()

    def _forget(self) -> None:
        self._started = None


def _awaitable(
    method: Callable[Concatenate[SessionManager, _Arguments], _Returned],
) -> Callable[Concatenate["AsyncSessionManager", _Arguments], Coroutine[Any, Any, _Returned]]:
    @wraps(method)
    async def call(self: "AsyncSessionManager", /, *given: _Arguments.args, **named: _Arguments.kwargs) -> _Returned:
        return await self.run(method, *given, **named)

    return call


class AsyncSessionManager:
    """A `SessionManager` whose calls are awaited. Its threads are its own, so a slow store holds up nothing else.

    A call that is cancelled may still be stored. Send it again, and it counts once.
    """

    def __init__(self, manager: SessionManager, threads: CallThreads | None = None) -> None:
        """Several tests may share their `threads`, which the caller then closes first."""
        self.manager = manager
        self._threads = threads or CallThreads()
        self._owns_threads = threads is None

    @classmethod
    async def open(cls, config: ConfigSource | Exam, store: str | Path | None = None, **options: Any) -> Self:
        """As `SessionManager.open`."""
        return cls(await asyncio.to_thread(SessionManager.open, config, store, **options))

    async def run(
        self,
        function: Callable[Concatenate[SessionManager, _Arguments], _Returned],
        /,
        *given: _Arguments.args,
        **named: _Arguments.kwargs,
    ) -> _Returned:
        """Call `function(manager, ...)` off the loop."""
        call = partial(function, self.manager, *given, **named)
        return await asyncio.get_running_loop().run_in_executor(self._threads.started().pool, call)

    async def respond(
        self,
        session: str,
        item: str,
        correct: bool | int | None,
        seconds: float | None = None,
        *,
        choice: str | None = None,
        delay: float = 0.0,
    ) -> Step:
        """As `SessionManager.respond`. Answers that arrive together are stored together."""
        request = AnswerRequest(session, item, correct, seconds, choice, delay)
        return await self._threads.started().group_committer.submit(self.manager, request)

    session_of = _awaitable(SessionManager.session_of)
    next_attempt = _awaitable(SessionManager.next_attempt)
    history = _awaitable(SessionManager.history)
    now = _awaitable(SessionManager.now)
    refresh = _awaitable(SessionManager.refresh)
    snapshot = _awaitable(SessionManager.snapshot)
    check_health = _awaitable(SessionManager.check_health)
    load_session = _awaitable(SessionManager.load_session)
    find_sessions = _awaitable(SessionManager.find_sessions)
    latest_results = _awaitable(SessionManager.latest_results)
    respond_all = _awaitable(SessionManager.respond_all)
    respond_if_last = _awaitable(SessionManager.respond_if_last)
    start = _awaitable(SessionManager.start)
    resume = _awaitable(SessionManager.resume)
    reopen = _awaitable(SessionManager.reopen)
    end = _awaitable(SessionManager.end)
    result = _awaitable(SessionManager.result)
    item = _awaitable(SessionManager.item)
    items = _awaitable(SessionManager.items)
    alarms = _awaitable(SessionManager.alarms)
    dismiss = _awaitable(SessionManager.dismiss)
    add = _awaitable(SessionManager.add)
    approve = _awaitable(SessionManager.approve)
    reject = _awaitable(SessionManager.reject)
    retire = _awaitable(SessionManager.retire)
    withdraw = _awaitable(SessionManager.withdraw)
    reinstate = _awaitable(SessionManager.reinstate)
    tend = _awaitable(SessionManager.tend)

    async def close(self) -> None:
        """Let the calls under way finish, and close the manager."""
        if self._owns_threads:
            await asyncio.to_thread(self._threads.close)
        await asyncio.to_thread(self.manager.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
