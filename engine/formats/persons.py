"""A person's record as it is stored. It holds no id: its key is the hash that their sessions' ids begin with."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgpack

from tempocat.engine.formats.records import FORMAT, Layout, check_format, pack
from tempocat.engine.session.attempts import PersonRecord, Sighting
from tempocat.engine.session.learners import AttemptEvidence, AttemptSummary


class _StoredPerson(NamedTuple):
    format: int
    runs: Sequence[tuple[int, int]]
    pending: Sequence[int]
    summaries: Sequence[Any]
    sightings: Sequence[tuple[int, int, Sequence[int]]]
    """For each attempt and moment, the items that were last seen then."""


_PERSON = Layout(_StoredPerson, "a person's record", ("format", "runs", "pending", "summaries", "sightings"))
_SUMMARY = Layout(
    AttemptSummary, "an attempt's summary", ("attempt", "started_at", "finished_at", "practice", "evidence")
)
_EVIDENCE = Layout(AttemptEvidence, "an attempt's evidence", ("prior_mean", "prior_sd", "precision", "shift"))


def pack_person(record: PersonRecord) -> bytes:
    items: dict[Sighting, list[int]] = {}
    for item, sighting in record.seen.items():
        items.setdefault(sighting, []).append(item)
    sightings = [(attempt, at, sorted(seen)) for (attempt, at), seen in sorted(items.items())]
    return pack(_StoredPerson(FORMAT, record.runs, record.pending, record.summaries, sightings))


def parse_person(stored: bytes) -> PersonRecord:
    """Raises `StoreError` for what a newer release wrote."""
    row = msgpack.unpackb(stored, use_list=False)
    check_format(row[0])
    person = _PERSON.parse(row)
    seen: dict[int, Sighting] = {}
    for attempt, at, items in person.sightings:
        seen.update(dict.fromkeys(items, Sighting(attempt, at)))
    return PersonRecord(person.runs, person.pending, tuple(map(_parse_summary, person.summaries)), seen)


def _parse_summary(row: Sequence[Any]) -> AttemptSummary:
    summary = _SUMMARY.parse(row)
    return summary._replace(evidence={name: _EVIDENCE.parse(each) for name, each in summary.evidence.items()})
