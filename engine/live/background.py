"""The background thread that runs maintenance while its manager holds the lease."""

import logging
import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from tempocat.engine.live.maintenance import Maintenance
from tempocat.engine.live.uptime import Uptime
from tempocat.engine.session.events import ChangeRecord
from tempocat.errors import StoreError, StoreUnavailableError
from tempocat.stores.protocol import Store

_LEASE = 5.0  # seconds, as are the next four
_RENEW = 1.0
_POLL = 0.05
_IDLE_POLL = 0.25
_STALEST = 30.0
_ROUND = 256  # commits, or about eight examinees


class BackgroundWorker:
    """Every second it calls `expire` if it holds the lease, and `prepare` in any case. It also keeps the heartbeat."""

    def __init__(
        self,
        store: Store,
        maintenance: Maintenance,
        uptime: Uptime,
        expire: Callable[[], object],
        prepare: Callable[[], object],
    ) -> None:
        self._store, self._maintenance, self._uptime = store, maintenance, uptime
        self._expire, self._prepare = expire, prepare
        uptime.has_thread = True
        self.lock = threading.Lock()
        """Held while the thread works."""
        self._commits, self._stopping = 0, False
        self.forget_thread()
        self._start()

    def forget_thread(self) -> None:
        """A forked process has neither the thread nor its lease. Its own thread starts at its first commit."""
        self._holder, self._wake = secrets.token_hex(8), threading.Event()
        self._leased, self._renewed, self._folded, self._waiting, self._busy = False, -_RENEW, monotonic(), 0, False
        self._thread: threading.Thread | None = None

    def count_commits(self, count: int) -> None:
        if self._thread is None:
            self._start()
        self._commits += count
        if self._commits >= _ROUND:
            self._commits = 0
            self._wake.set()

    def stop(self) -> None:
        with self.lock:
            self._stopping = True
        self._wake.set()
        if self._thread:
            self._thread.join()
        with suppress(StoreError):
            self._store.lease(self._holder, 0.0)

    def _start(self) -> None:
        with self.lock:
            if self._thread is None and not self._stopping:
                self._thread = threading.Thread(target=self._work, name="tempocat-maintenance", daemon=True)
                self._thread.start()

    def _work(self) -> None:
        while True:
            self._wake.wait(_POLL if self._busy else _IDLE_POLL)
            self._wake.clear()
            if self._stopping:
                return
            try:
                with self.lock:
                    self._tend()
            except Exception as error:  # sessions go on without maintenance, and the log keeps what it will need
                logging.getLogger("tempocat").warning(
                    "Maintenance failed and will be tried again: %s",
                    error,
                    exc_info=not isinstance(error, StoreUnavailableError),
                )
                self._leased = self._busy = False
                self._renewed = monotonic()

    def _tend(self) -> None:
        self._uptime.pulse()
        if monotonic() - self._renewed >= _RENEW:
            self._leased, self._renewed = self._store.lease(self._holder, _LEASE), monotonic()
            if self._leased:
                self._expire()
            self._prepare()
        self._busy = False
        if self._leased:
            self._maintenance.run(self._worthwhile)

    def _worthwhile(self, notes: list[ChangeRecord]) -> bool:
        """Each round stores a snapshot, so a trickle of responses does not get one each."""
        age, self._busy, self._waiting = monotonic() - self._folded, len(notes) != self._waiting, len(notes)
        if len(notes) >= _ROUND or age >= _STALEST or (age >= _RENEW and any(note.closed for note in notes)):
            self._folded, self._waiting = monotonic(), 0
            return True
        return False
