"""The `trail` column of exported responses: compressed msgpack in base 64, cut evenly over a session's rows."""

import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import msgpack

from tempocat.engine.formats.records import FORMAT, Layout, check_format, pack

_CELL_PREFIX = "t"  # keeps a spreadsheet from taking a short cell for a number
_MOST_BYTES = 2**28  # uncompressed


class ExportHeader(NamedTuple):
    """The same in every trail of one export."""

    files: str
    """The `fingerprint` of the config and bank as they were first published."""
    snapshots: int
    """How many there were when the export began."""
    commits: int
    """How many the last of them had counted."""
    whole: bool
    """False if sessions have been erased."""
    began: int = 1
    """The format in which the test was first published."""


class ScoringRules(NamedTuple):
    """How the test reported a session, which `tempocat score` follows."""

    config: str
    """As JSON: the sections of the config that bear on a score."""
    time_counts: bool


class SessionRecord(NamedTuple):
    """A session's events, without the person's id, and when the statistics took them in."""

    session: str
    events: bytes
    counted: Sequence[int]
    """For each commit, the first snapshot that had it, or −1."""
    place: int
    """Its end's position in the change log, which is the order of calibration; or −1."""


class Trail(NamedTuple):
    """What the cells of one exported session hold."""

    origin: ExportHeader
    owner: str
    """The session's id as it would be for the person's id without the spaces around it, which readers drop."""
    records: Sequence[SessionRecord]
    """The session's own, and then those without a response that it carries."""
    amendments: Sequence[tuple[int, bytes]]
    """The versions that were published by hand, as stored, each with its snapshot."""
    promotions: Sequence[tuple[int, bytes]] | None = None
    """Likewise those that maintenance published. Format 1 has neither these nor `scoring`."""
    scoring: ScoringRules | None = None


_HEADER = Layout(ExportHeader, "an export's header", ("files", "snapshots", "commits", "whole", "began"))
_SCORING = Layout(ScoringRules, "an export's scoring rules", ("config", "time_counts"))
_RECORD = Layout(SessionRecord, "an exported session", ("session", "events", "counted", "place"))
_TRAIL = Layout(Trail, "a trail", ("origin", "owner", "records", "amendments", "promotions", "scoring"))


def pack_trail(trail: Trail, rows: int) -> list[str]:
    """A cell for each of a session's `rows`."""
    text = b64encode(zlib.compress(pack((FORMAT, *trail)), level=1)).decode().rstrip("=")
    return [_CELL_PREFIX + text[cut] for cut in _cuts(len(text), rows)]


@lru_cache(maxsize=512)
def _cuts(length: int, rows: int) -> list[slice]:
    return [slice(row * length // rows, (row + 1) * length // rows) for row in range(rows)]


def parse_trail(cells: Iterable[str]) -> Trail | None:
    """None if a cell has been changed, moved or lost. Raises `StoreError` if a newer release wrote the trail."""
    text = "".join(cell.removeprefix(_CELL_PREFIX) for cell in cells)
    inflater = zlib.decompressobj()
    try:
        packed = inflater.decompress(b64decode(text + "=" * (-len(text) % 4), validate=True), _MOST_BYTES)
        stored_format, *row = msgpack.unpackb(packed, use_list=False)
    except (ValueError, TypeError, zlib.error):
        return None
    if not inflater.eof or inflater.unused_data:
        return None
    check_format(stored_format)
    trail = _TRAIL.parse(row)
    return trail._replace(
        origin=_HEADER.parse(trail.origin),
        records=[_RECORD.parse(record) for record in trail.records],
        scoring=trail.scoring and _SCORING.parse(trail.scoring),
    )
