"""The store's time as a worker reads it, so that all workers agree on deadlines whatever their own clocks say."""

import time
from contextlib import suppress

from tempocat.errors import StoreError
from tempocat.stores.protocol import Store

_RESOLUTION = 0.002  # seconds: SQLite tells the time in whole milliseconds
_JUMP = 1.0
_STALEST = 600.0


class StoreClock:
    """Call it for Unix seconds. It counts on from the store's last reading, so a call seldom asks the store."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._read_at = time.monotonic()
        self._offset = self._local_offset = time.time() - self._read_at
        """What to add to the monotonic clock for the store's time, and for this machine's."""
        self._read()

    def __call__(self) -> float:
        ticks = time.monotonic()
        # The monotonic clock stops while a machine sleeps, which shows as a jump in the machine's own time.
        if abs(time.time() - ticks - self._local_offset) > _JUMP or ticks - self._read_at > _STALEST:
            self.synchronise()
            ticks = time.monotonic()
        return ticks + self._offset

    def synchronise(self) -> None:
        """Read the store's time. While the store is away, go on from the last reading."""
        with suppress(StoreError):
            self._read()

    def _read(self) -> None:
        """The store answered between two ticks. The offset moves only as far as it must to agree with that."""
        self._read_at = sent = time.monotonic()
        self._local_offset = time.time() - sent
        now = self._store.now()
        earliest = now - time.monotonic() - _RESOLUTION
        latest = now - sent + _RESOLUTION
        self._offset = min(max(self._offset, earliest), latest)
