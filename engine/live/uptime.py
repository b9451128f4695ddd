"""When the test was out of service. That time does not count towards a session's expiry.

Workers keep a heartbeat in the store. A gap in it is an outage, unless the worker that finds the gap was in service
all through it. So it makes no difference whether the store was down, every worker was stopped, the test was restored
from an old backup, or the store's clock jumped ahead. Any doubt only delays an expiry.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from math import inf
from time import monotonic
from typing import NamedTuple

from tempocat.engine.formats.blobs import UPTIME, pack_uptime, parse_uptime
from tempocat.engine.live.clock import StoreClock
from tempocat.errors import StoreError
from tempocat.stores.protocol import SNAPSHOTS, Store

_SLOWEST_BEAT = 5.0  # seconds
_SHORTEST_OUTAGE = 1.0
_OUTAGES_KEPT = 256


class Outage(NamedTuple):
    """Unix seconds."""

    start: float
    end: float


class Uptime:
    """`expire_after` gives the config's seconds, which set the pace. Safe from any thread."""

    def __init__(self, store: Store, clock: Callable[[], float], expire_after: Callable[[], float]) -> None:
        self._store, self._clock, self.expire_after = store, clock, expire_after
        self.lock = threading.Lock()
        self.has_thread = False
        """Whether a thread calls `pulse` all the time, so that a pause between calls is itself an outage."""
        self._outages: list[Outage] = []
        self._in_service_at: float | None = None
        """This worker's last heartbeat, unless the store has failed it since."""
        self._ticks = -inf

    def interrupt(self) -> None:
        """Record that the store has just failed this worker."""
        self._in_service_at = None

    def pulse(self) -> None:
        """Beat if it is time to. A failure is recorded, and not raised."""
        if monotonic() - self._ticks >= self.interval():
            with suppress(StoreError):
                self.beat()

    def beat(self) -> float:
        """Record that the test is in service, and any outage that this ends. Returns the time."""
        with self.lock:
            try:
                return self._beat()
            except StoreError:
                self.interrupt()
                raise
            finally:
                self._ticks = monotonic()

    def interval(self) -> float:
        """The seconds between heartbeats."""
        return min(self.expire_after() / 10, _SLOWEST_BEAT)

    def downtime(self, start: float, end: float) -> float:
        """The seconds of outage between two moments, as of the last beat."""
        return sum(max(min(outage.end, end) - max(outage.start, start), 0.0) for outage in self._outages)

    def moment_before(self, now: float, seconds: float) -> float:
        """The moment since which the test has been in service for so many seconds."""
        moment = now - seconds
        for outage in reversed(self._outages):
            if outage.end > moment:
                moment -= outage.end - outage.start
        return moment

    def _beat(self) -> float:
        if isinstance(self._clock, StoreClock):
            self._clock.synchronise()
        stored, now = self._store.get(UPTIME), self._clock()
        if stored is None and not self._store.count(SNAPSHOTS):
            return now  # a store that has lost the test must stay empty, for a restore
        last, rows = parse_uptime(stored)
        outages = [Outage(start, min(end, now)) for start, end in rows if start < now]
        slack = max(3 * self.interval(), _SHORTEST_OUTAGE)
        if is_outage := now - last > slack and not self._has_served_since(last, now, slack):
            outages.append(Outage(last, now))
        if len(outages) > _OUTAGES_KEPT:
            outages[:2] = [Outage(outages[0].start, outages[1].end)]
        if is_outage or abs(now - last) >= self.interval():  # or else another worker has just done so
            self._store.put(UPTIME, pack_uptime(now, outages))
        self._outages, self._in_service_at = outages, now
        return now

    def _has_served_since(self, last: float, now: float, slack: float) -> bool:
        """Whether this worker has been in service from the store's `last` heartbeat until now."""
        own = self._in_service_at
        if own is None or last < own - slack:  # the store has gone back, or another clock is behind this one
            return False
        ticked = monotonic() - self._ticks
        if isinstance(self._clock, StoreClock) and now - own > 1.001 * ticked + slack:  # a jump, or the machine slept
            return False
        return not self.has_thread or ticked <= slack
