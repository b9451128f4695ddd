"""Snapshots: all that other examinees' sessions contribute to the choice of an item, as of one moment.

Every bank version is published together with a snapshot, and only if no other has come first. So all workers see one
sequence of both.
"""

from typing import NamedTuple

import numpy as np

from tempocat.bank.pool import Tables
from tempocat.engine.cat.state import CANDIDATE, SelectionState
from tempocat.stores.protocol import SHARDS


class Snapshot(NamedTuple):
    """The selection state that sessions use, and the part of the log that it was computed from."""

    selection_state: SelectionState
    basis: int
    """How many bank versions the statistics had taken in."""
    cursors: tuple[int, ...]
    """How many records of each shard's change log they had taken in."""


BLANK = Snapshot(SelectionState(0, np.zeros(0, np.uint8), np.zeros(0, CANDIDATE)), 0, (0,) * SHARDS)
"""The state before anything is published."""


class BankSnapshot(NamedTuple):
    """A published snapshot, with the bank's arrays as of it."""

    number: int
    snapshot: Snapshot
    tables: Tables
    mark: bytes = b""
    """Identifies the bytes of its last version, so that a store can refuse a commit that rests on a lost one."""
