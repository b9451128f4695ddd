"""Running maintenance in the background, on a thread that several tests may share.

While a test is in use, its workers renew or ask for the lease every second, and the holder runs the rounds. Once it is
idle they let the lease lapse, and only ask the store once a second whether anything has happened.
"""

import logging
import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from math import inf
from time import monotonic

from tempocat.engine.live.maintenance import Maintenance
from tempocat.engine.live.sessions import Sessions
from tempocat.engine.live.uptime import Uptime
from tempocat.engine.session.events import ChangeRecord
from tempocat.errors import StoreError
from tempocat.forking import Layer, guard_forks
from tempocat.stores.protocol import Store

# In seconds:
_LEASE = 5.0
_RENEW = 1.0
_BUSY_POLL = 0.05
_POLL = 0.25
_IDLE_POLL = 1.0
_IDLE_AFTER = _LEASE + 2 * _RENEW  # long enough to take over from a holder that died with work undone
_STALEST = 30.0
"""The longest that a change record waits for a round, or an idle test's abandoned session for its expiry."""
_ROUND = 256  # commits, or about eight examinees


class BackgroundThread:
    """Gives each of its workers a turn when that is due. It runs only while it has any."""

    def __init__(self) -> None:
        self._workers: list[BackgroundWorker] = []
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._woken = threading.Event()
        guard_forks(self, Layer.MANAGER, [self._lock], in_child=BackgroundThread._forget_thread)

    def add(self, worker: "BackgroundWorker") -> None:
        with self._lock:
            self._workers.append(worker)
            if self._thread is None:
                self._thread = threading.Thread(target=self._work, name="tempocat-maintenance", daemon=True)
                self._thread.start()
        self.wake()

    def remove(self, worker: "BackgroundWorker") -> None:
        with self._lock:
            self._workers = [other for other in self._workers if other is not worker]
            ending = None
            if not self._workers:
                ending, self._thread = self._thread, None
        if ending:
            self.wake()
            ending.join()

    def wake(self) -> None:
        """After a worker's turn has been brought forward."""
        self._woken.set()

    def _forget_thread(self) -> None:
        self._thread = None
        self._woken = threading.Event()
        self._workers = []

    def _work(self) -> None:
        while True:
            with self._lock:
                if self._thread is not threading.current_thread():
                    return
                self._woken.clear()
                worker = min(self._workers, key=lambda each: each.due)
            if (seconds := worker.due - monotonic()) > 0:
                self._woken.wait(min(seconds, _IDLE_POLL))  # a stopped worker is never due
            else:
                worker.take_turn()


SHARED_THREAD = BackgroundThread()


class BackgroundWorker:
    """One manager's background work: its heartbeat, `prepare` for each new config and, with the lease, maintenance."""

    def __init__(
        self,
        thread: BackgroundThread,
        store: Store,
        maintenance: Maintenance,
        sessions: Sessions,
        uptime: Uptime,
        prepare: Callable[[], object],
    ) -> None:
        self._thread = thread
        self._store = store
        self._maintenance = maintenance
        self._sessions = sessions
        self._uptime = uptime
        self._prepare = prepare
        self._lock = threading.Lock()
        """Held during a turn."""
        self._stopped = False
        self._reset()
        uptime.has_thread = True
        sessions.on_commit = self._count_commits
        guard_forks(self, Layer.MANAGER, [self._lock], in_child=BackgroundWorker._reset)
        self._enrol()

    def take_turn(self) -> None:
        with self._lock:
            self.due = inf
            if self._stopped:
                return
            try:
                pause = self._tend()
            except Exception as error:  # sessions go on without maintenance, and the logs keep what it will need
                logging.getLogger("tempocat").warning(
                    "Maintenance failed and will be tried again: %s",
                    error,
                    exc_info=not isinstance(error, StoreError),
                )
                self._leased = False
                self._renewed_at = self._active_at = monotonic()
                pause = self._idle_pause()
            self.due = min(self.due, monotonic() + pause)

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
        self._thread.remove(self)
        with suppress(StoreError):
            self._store.lease(self._holder, 0.0)

    def _reset(self) -> None:
        """Also in a forked process, which has neither the thread nor the lease. Its first commit starts its own."""
        self.due = monotonic() + _POLL
        """When it should next have a turn, by the monotonic clock."""
        self._enrolled = False
        self._holder = secrets.token_hex(8)
        self._leased = False
        self._renewed_at = -inf
        self._expired_at = self._sessions.now()
        self._active_at = self._round_at = monotonic()
        self._activity: int | None = None
        """What the store last said."""
        self._maintained: int | None = None
        """What it had said when this worker last read the change logs."""
        self._waiting = 0
        """How many change records were then left for a later round."""
        self._commits = 0

    def _enrol(self) -> None:
        with self._lock:
            enrolling = not (self._enrolled or self._stopped)
            self._enrolled = True
        if enrolling:
            self._thread.add(self)

    def _count_commits(self, count: int) -> None:
        if not self._enrolled:
            self._enrol()
        self._commits += count
        if self._commits >= _ROUND:
            self._commits = 0
            self.due = 0.0
            self._thread.wake()

    def _tend(self) -> float:
        """One turn. Returns the seconds until the next."""
        self._uptime.pulse()
        activity = self._store.activity()
        now = monotonic()
        if changed := activity != self._activity:
            self._activity = activity
            self._active_at = now
        idle = now - self._active_at > _IDLE_AFTER
        if idle and not self._is_overdue(now):
            return self._idle_pause()
        if renewing := idle or now - self._renewed_at >= _RENEW:
            self._renewed_at = now
            self._expired_at = self._sessions.now()
            self._leased = self._store.lease(self._holder, _LEASE)
            if self._leased:
                self._sessions.expire()
            if not idle:
                self._prepare()
        if self._leased and (activity != self._maintained or (renewing and self._waiting)):
            self._waiting = 0
            self._maintenance.run(self._is_worthwhile)
            self._maintained = activity
        return _BUSY_POLL if changed and self._leased else _POLL

    def _idle_pause(self) -> float:
        return min(max(self._uptime.interval(), _POLL), _IDLE_POLL)

    def _is_overdue(self, now: float) -> bool:
        """Whether an idle test needs a look for abandoned sessions and waiting change records."""
        seconds = max(now - self._renewed_at, self._sessions.now() - self._expired_at)
        return seconds >= min(max(self._uptime.expire_after() / 10, _RENEW), _STALEST)

    def _is_worthwhile(self, records: list[ChangeRecord]) -> bool:
        """Each round stores a snapshot, so a trickle of responses does not get one each."""
        age = monotonic() - self._round_at
        if len(records) >= _ROUND or age >= _STALEST or (age >= _RENEW and any(record.closed for record in records)):
            self._round_at = monotonic()
            return True
        self._waiting = len(records)
        return False
