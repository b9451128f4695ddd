"""Snapshots as they are stored."""

import zlib

import msgpack
import numpy as np

from tempocat.compiled import Records
from tempocat.engine.cat.state import CANDIDATE, SelectionState
from tempocat.engine.formats.records import FORMAT, check_format
from tempocat.engine.versions.snapshot import Snapshot
from tempocat.errors import StoreError

MOVED = b"moved"
"""Published as a last snapshot and version, it stops every commit, and every worker that then asks why."""
_CANDIDATE_IN_FORMAT_1 = np.dtype(CANDIDATE.descr[:8])  # up to `waiting`: routing knew of no guessing


def pack_snapshot(snapshot: Snapshot) -> bytes:
    versions, eligibility, candidates = snapshot.selection_state
    arrays = zlib.compress(eligibility.tobytes(), 1), candidates.tobytes()
    return msgpack.packb((FORMAT, versions, snapshot.basis, snapshot.cursors, *arrays))


def parse_snapshot(stored: bytes) -> Snapshot:
    if stored == MOVED:
        raise StoreError("this test has been moved to another store: open that one")
    found, *rest = msgpack.unpackb(stored, use_list=False)
    check_format(found)
    versions, basis, cursors, eligibility, candidates = rest
    chances = np.frombuffer(bytearray(zlib.decompress(eligibility)), np.uint8)
    return Snapshot(SelectionState(versions, chances, _parse_candidates(candidates, found)), basis, cursors)


def _parse_candidates(stored: bytes, found: int) -> Records:
    if found > 1:
        return np.frombuffer(bytearray(stored), CANDIDATE)
    earlier = np.frombuffer(stored, _CANDIDATE_IN_FORMAT_1)
    candidates = np.zeros(len(earlier), CANDIDATE)
    candidates[list(earlier.dtype.names or ())] = earlier
    return candidates
