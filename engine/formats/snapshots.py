"""Snapshots as they are stored."""

import zlib
from typing import Any, NamedTuple

import msgpack
import numpy as np

from tempocat.compiled import Records
from tempocat.engine.cat.state import CANDIDATE, SelectionState
from tempocat.engine.formats.records import FORMAT, Layout, check_format, pack
from tempocat.engine.versions.snapshot import Snapshot
from tempocat.errors import StoreError

MOVED = b"moved"
"""Published as the last snapshot and version of a test that has moved. It stops every commit and every worker."""

# `CANDIDATE`'s fields in its order, by the format that added them. They are zero in snapshots of an earlier format.
_CANDIDATE_FIELDS: dict[int, list[Any]] = {
    1: [
        ("revision", "<i4"),
        ("discrimination", "<f4"),
        ("difficulty", "<f4"),
        ("time_weight", "<f4"),
        ("covariance", "<f4", (3,)),
        ("side_imbalance", "<f4"),
        ("progress", "<f4"),
        ("waiting", "<f4"),
    ],
    2: [("guessing", "<f4"), ("narrowing", "<f4"), ("reach", "<f4"), ("gains", "u1", (16,))],
}
_CANDIDATE_BY_FORMAT = {
    number: np.dtype([field for since, fields in _CANDIDATE_FIELDS.items() if since <= number for field in fields])
    for number in range(1, FORMAT + 1)
}
if _CANDIDATE_BY_FORMAT[FORMAT] != CANDIDATE:
    raise TypeError("CANDIDATE differs from its stored layout in engine/formats/snapshots.py")


class StoredSnapshot(NamedTuple):
    format: int
    versions: int
    basis: int
    cursors: tuple[int, ...]
    eligibility: bytes
    """Compressed."""
    candidates: bytes


_SNAPSHOT = Layout(
    StoredSnapshot, "a snapshot", ("format", "versions", "basis", "cursors", "eligibility", "candidates")
)


def pack_snapshot(snapshot: Snapshot) -> bytes:
    state = snapshot.selection_state
    eligibility = zlib.compress(state.eligibility.tobytes(), 1)
    candidates = state.candidates.tobytes()
    return pack(StoredSnapshot(FORMAT, state.versions, snapshot.basis, snapshot.cursors, eligibility, candidates))


def parse_header(stored: bytes) -> StoredSnapshot:
    """A snapshot with its arrays still packed. Raises `StoreError` as `parse_snapshot` does."""
    if stored == MOVED:
        raise StoreError("this test has been moved to another store: open that one")
    row = msgpack.unpackb(stored, use_list=False)
    check_format(row[0])
    return _SNAPSHOT.parse(row)


def parse_snapshot(stored: bytes) -> Snapshot:
    """Raises `StoreError` if the test has moved, or a newer release wrote the snapshot."""
    record = parse_header(stored)
    eligibility = np.frombuffer(bytearray(zlib.decompress(record.eligibility)), np.uint8)
    candidates = _parse_candidates(record.candidates, record.format)
    return Snapshot(SelectionState(record.versions, eligibility, candidates), record.basis, record.cursors)


def _parse_candidates(stored: bytes, stored_format: int) -> Records:
    if stored_format == FORMAT:
        return np.frombuffer(bytearray(stored), CANDIDATE)
    earlier = np.frombuffer(stored, _CANDIDATE_BY_FORMAT[stored_format])
    candidates = np.zeros(len(earlier), CANDIDATE)
    candidates[list(earlier.dtype.names or ())] = earlier
    return candidates
