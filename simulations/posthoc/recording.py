"""What a live manager would have stored of a replay, gathered round by round to be written at once."""

from collections.abc import Sequence

from tempocat.engine.formats.blobs import CHECKPOINT, NORMS, NORMS_SESSIONS, pack_count
from tempocat.engine.formats.checkpoints import pack_checkpoint, pack_norms
from tempocat.engine.formats.events import pack_change, pack_events
from tempocat.engine.formats.snapshots import pack_snapshot, parse_snapshot
from tempocat.engine.formats.versions import pack_version
from tempocat.engine.session.events import ChangeRecord, History
from tempocat.engine.statistics.totals import Statistics
from tempocat.engine.versions.history import Version
from tempocat.engine.versions.snapshot import Snapshot
from tempocat.stores.protocol import CHANGE_LOGS, SNAPSHOTS, VERSIONS, Contents


class Recording:
    def __init__(self, published: Contents) -> None:
        """It adds to the contents of a store in which the test has been published."""
        self._contents = published

    def add_round(
        self,
        records: Sequence[Sequence[ChangeRecord]],
        closed: Sequence[History],
        snapshot: Snapshot,
        version: Version | None,
    ) -> None:
        """What a round took in, with the `records` by shard, and what it published."""
        series = self._contents.series
        for change_log, changes in zip(CHANGE_LOGS, records, strict=True):
            series[change_log].entries.extend(map(pack_change, changes))
        for history in closed:
            self._contents.sessions[history.id] = pack_events(history.events())
        series[SNAPSHOTS].entries.append(pack_snapshot(snapshot))
        if version:
            series[VERSIONS].entries.append(pack_version(version))

    def finished(self, statistics: Statistics) -> Contents:
        """The whole store, given the statistics as of the last round. Every session must have closed."""
        snapshots = self._contents.series[SNAPSHOTS].entries
        norms = statistics.drift_monitor.norms
        self._contents.blobs[CHECKPOINT] = pack_checkpoint(len(snapshots), parse_snapshot(snapshots[-1]), statistics)
        if norms.sessions:
            self._contents.blobs.update({NORMS: pack_norms(norms), NORMS_SESSIONS: pack_count(norms.sessions)})
        return self._contents
