"""Checkpoints of the statistics, and the speed norms that maintenance shares with other workers.

The statistics are stored as compressed msgpack: a map for each of their parts, with numpy arrays as `.npy` bytes. To
store another attribute of a part, add it to the part's `Fields`. A checkpoint that lacks it leaves it as the part's
constructor set it.
"""

import io
import zlib
from collections.abc import Mapping
from operator import attrgetter
from types import SimpleNamespace
from typing import Any, NamedTuple

import msgpack
import numpy as np

from tempocat.bank.fairness.group_priors import GROUP_PRIOR, with_known_means
from tempocat.bank.monitoring.norms import Norms
from tempocat.engine.cat.state import SessionBatch
from tempocat.engine.formats import rows
from tempocat.engine.formats.records import FORMAT, Layout, check_format, pack, unknown
from tempocat.engine.formats.snapshots import pack_snapshot, parse_snapshot
from tempocat.engine.statistics.totals import Statistics
from tempocat.engine.versions.history import VersionHistory
from tempocat.engine.versions.snapshot import Snapshot


class Fields:
    """The stored attributes of an object: `stored_name="attribute"`, or `("attribute", layout)` for structured rows."""

    def __init__(self, **fields: str | tuple[str, rows.RowLayout]) -> None:
        self._attributes = {name: field if isinstance(field, str) else field[0] for name, field in fields.items()}
        self._layouts = {name: field[1] for name, field in fields.items() if not isinstance(field, str)}

    def pack(self, source: object) -> dict[str, Any]:
        values = {name: getattr(source, attribute) for name, attribute in self._attributes.items()}
        return values | {name: layout.pack(values[name]) for name, layout in self._layouts.items()}

    def parse(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        """The values by attribute. Raises `StoreError` for a field that this release does not know."""
        if strange := stored.keys() - self._attributes.keys():
            raise unknown(f"a checkpoint with a field {min(strange)!r}")
        return {
            self._attributes[name]: self._layouts[name].parse(value) if name in self._layouts else value
            for name, value in stored.items()
        }

    def restore(self, target: object, stored: Mapping[str, Any]) -> None:
        for attribute, value in self.parse(stored).items():
            setattr(target, attribute, value)


_TOTALS = Fields(versions="versions", finished="finished", tallies=("tallies", rows.TALLY_ROWS))
_PRETESTS = Fields(
    trials=("trials", rows.PRETEST_ROWS),
    estimates=("estimates", rows.ESTIMATE_ROWS),
    items=("items", rows.PARAMETER_ROWS),
    observations=("observations", rows.OBSERVATION_ROWS),
    places="slots",
    measurements=("measurements", rows.MEASUREMENT_ROWS),
    population=("population", rows.EXAMINEE_ROWS),
    own_prior_population=("own_prior_population", rows.EXAMINEE_ROWS),
    abilities=("abilities", rows.POPULATION_ROWS),
    engagement=("engagement", rows.ENGAGEMENT_ROWS),
)
_EXPOSURES = Fields(sessions="sessions", served="served", before="before", bands="bands", open="open", crowd="crowd")
_SCHEDULE = Fields(closed="closed", next_at="next_at")
_GROWTH = Fields(
    paths=("paths", rows.PATH_ROWS), scales="scales", names="names", attempts="attempts", next_at="next_at"
)
_GROUP_PRIOR_ROWS = rows.RowLayout(GROUP_PRIOR, "coefficients covariance squares weight")
_FAIRNESS = Fields(
    keys="keys", labels="labels", sessions="sessions", priors=("priors", _GROUP_PRIOR_ROWS), counts="counts"
)
_LINKING = Fields(
    filters=("filters", rows.FILTER_ROWS),
    items=("items", rows.LINK_ROWS),
    undone="undone",
    excess="excess",
    next_at="next_at",
)
_PARTS = {
    "linking": (attrgetter("linking"), _LINKING),
    "fairness": (attrgetter("fairness"), _FAIRNESS),
    "growth": (attrgetter("growth"), _GROWTH),
    "pretests": (attrgetter("pretests"), _PRETESTS),
    "exposures": (attrgetter("exposures"), _EXPOSURES),
    "schedule": (attrgetter("schedule"), _SCHEDULE),
}
"""By stored name: where the statistics keep a part, and its fields."""

# These three are not stored attribute by attribute: the log is joined first, and the others leave out unused items.
_RECENT_LOG = Fields(sessions=("sessions", rows.SESSION_ROWS), steps=("steps", rows.STEP_ROWS))
_DETECTORS = Fields(
    numbers="numbers",
    tracks=("tracks", rows.TRACK_ROWS),
    population=("population", rows.POPULATION_ROWS),
    sessions="sessions",
    alarmed="alarmed",
)
_NORMS = Fields(numbers="numbers", counts="counts", sessions="sessions", until="until")


class Checkpoint(NamedTuple):
    """A stored checkpoint, whose statistics are parsed only if they are needed."""

    format: int
    position: int
    """How many snapshots it covers."""
    last: bytes
    """The last of them."""
    state: bytes

    def snapshot(self) -> Snapshot:
        return parse_snapshot(self.last)

    def statistics(self, version_history: VersionHistory) -> Statistics:
        """The statistics as they were saved, with the drift monitor on."""
        state = _parse_state(self.state)
        if self.format == 1:
            state = _migrate_format_1(state)
        statistics = Statistics(version_history, monitoring=True)
        if "evidence" in state.get("fairness", ()):
            _migrate_group_means(state["fairness"], version_history.configs[state["totals"]["versions"] - 1].prior.sd)
        _TOTALS.restore(statistics, state.pop("totals"))
        statistics.schedule.parts = [SessionBatch(**_RECENT_LOG.parse(state.pop("recent_log")))]
        statistics.drift_monitor.detectors.restore(_DETECTORS.parse(state.pop("detectors")))
        statistics.drift_monitor.norms.restore(_NORMS.parse(state.pop("norms")))
        for name, stored in state.items():
            if name not in _PARTS:
                raise unknown(f"a checkpoint with a part {name!r}")
            part_of, fields = _PARTS[name]
            fields.restore(part_of(statistics), stored)
        if self.format < 3:  # it did not keep how well the population is known, so that is learnt again
            statistics.pretests.population["sessions"] = 0
        # Format 1 calibrated every timed pretest item as SRT, whatever its bank's model.
        statistics.resume(refit_pretests=self.format == 1)
        return statistics


_CHECKPOINT = Layout(Checkpoint, "a checkpoint", ("format", "position", "last", "state"))


def pack_checkpoint(position: int, last: Snapshot, statistics: Statistics) -> bytes:
    """The statistics as of the first `position` snapshots, of which `last` is the last."""
    monitor = statistics.drift_monitor
    state = {name: fields.pack(part_of(statistics)) for name, (part_of, fields) in _PARTS.items()}
    state["totals"] = _TOTALS.pack(statistics)
    state["recent_log"] = _RECENT_LOG.pack(SessionBatch.joined(statistics.schedule.parts))
    state["detectors"] = _DETECTORS.pack(SimpleNamespace(**monitor.detectors.state()))
    state["norms"] = _NORMS.pack(SimpleNamespace(**monitor.norms.state()))
    return pack(Checkpoint(FORMAT, position, pack_snapshot(last), _pack_state(state)))


def parse_checkpoint(stored: bytes | None) -> Checkpoint:
    """With nothing stored, one that covers no snapshot."""
    if not stored:
        return Checkpoint(FORMAT, 0, b"", b"")
    row = msgpack.unpackb(stored)
    check_format(row[0])
    return _CHECKPOINT.parse(row)


def pack_norms(norms: Norms) -> bytes:
    return _pack_state(_NORMS.pack(SimpleNamespace(**norms.state())))


def parse_norms(stored: bytes | None) -> Norms:
    """With nothing stored, empty norms."""
    norms = Norms()
    if stored:
        norms.restore(_NORMS.parse(_parse_state(stored)))
    return norms


def _migrate_format_1(state: dict[str, Any]) -> dict[str, Any]:
    versions, finished, closed, next_at = state["counts"]
    sessions, steps = state["review"]
    return {
        "totals": {"versions": versions, "finished": finished, "tallies": state["tallies"]},
        "pretests": state["trials"] | {"abilities": state["trials"]["population"]},
        "exposures": state["exposures"],
        "schedule": {"closed": closed, "next_at": next_at},
        "recent_log": {"sessions": sessions, "steps": steps},
        "detectors": state["watcher"]["watch"],
        "norms": state["watcher"]["norms"],
    }


def _migrate_group_means(fairness: dict[str, Any], prior_sd: float) -> None:
    """Format 2 has two sums for each group, whose ratio is its mean ability."""
    sums, weights = fairness.pop("evidence").T
    fairness["priors"] = _GROUP_PRIOR_ROWS.pack(with_known_means(sums / weights / prior_sd, 1 / weights))


def _pack_state(state: dict[str, Any]) -> bytes:
    packer = msgpack.Packer(default=_pack_array, autoreset=False)
    packer.pack(state)
    return zlib.compress(packer.getbuffer(), 1)  # without a copy: a large bank's state takes many MB


def _parse_state(stored: bytes) -> Any:
    return msgpack.unpackb(zlib.decompress(stored), ext_hook=_parse_array)


def _pack_array(array: Any) -> msgpack.ExtType:
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return msgpack.ExtType(0, file.getvalue())


def _parse_array(code: int, stored: bytes) -> Any:
    return np.load(io.BytesIO(stored), allow_pickle=False)
