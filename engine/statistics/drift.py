"""Monitoring a live bank for drift: which responses count, when an item's record restarts, and what is withdrawn."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tempocat.bank.ability.pace import guessed, is_right
from tempocat.bank.items import Item, Status
from tempocat.bank.monitoring.alarms import Alarm, Restart, alarm_of
from tempocat.bank.monitoring.detectors import ANSWER, MONITORED_SESSION
from tempocat.bank.monitoring.drift import DriftDetectors
from tempocat.bank.monitoring.norms import Norms
from tempocat.bank.notes import Cause, Note, cause_of
from tempocat.compiled import Floats
from tempocat.engine.cat.state import SCORED, UNANSWERED, SessionBatch
from tempocat.engine.cat.timing.effort import rapid_steps
from tempocat.engine.cat.validity import VALID
from tempocat.engine.config.schema import Config
from tempocat.engine.session.speeds import has_time
from tempocat.engine.versions import changes
from tempocat.engine.versions.history import Version, VersionHistory
from tempocat.errors import ConfigError

_POSTERIOR = ("prior_mean", "prior_sd", "ability", "standard_error", "weights")


class DriftMonitor:
    """Feeds finished sessions to the drift detectors and the speed norms."""

    def __init__(self, version_history: VersionHistory) -> None:
        self._version_history, self._pool = version_history, version_history.pool
        self.detectors = DriftDetectors(max(len(self._pool.scales), 1))
        self.norms = Norms()
        self.raised: list[int] = []
        """The items that the last `update` alarmed."""
        self._needed: set[int] = set()  # alarmed items that the test cannot spare: a memo, since finding out is slow

    def align(self, known: int, versions: int) -> None:
        """Start afresh on the items that versions from `known` on have recalibrated, brought back or cleared."""
        self.raised = []
        if not len(self.detectors.tracks):
            return
        entries, revisions = self._pool.tables.entries, self._pool.revisions
        replaced = np.flatnonzero((known <= entries["died"]) & (entries["died"] < versions)).tolist()
        before = {(entries["item"][old], entries["died"][old]): revisions[old] for old in replaced}
        fresh = []
        for new in np.flatnonzero(entries["production"] & (known <= entries["born"]) & (entries["born"] < versions)):
            number, born = entries["item"][new], entries["born"][new]
            dismissed = self._version_history.versions[born].dismisses_alarms
            if (old := before.get((number, born))) and (dismissed or _model(old) != _model(revisions[new])):
                fresh.append(int(number))
        self.detectors.restart(fresh)
        if any(version.file_diff for version in self._version_history.versions[known:versions]):
            self._needed.clear()

    def update(self, finished: SessionBatch, closed_at: Floats | None, config: Config) -> None:
        """Take in finished sessions, which closed at these Unix seconds.

        Only valid ones reach the detectors, and without their rapid guesses.
        """
        self.norms.sessions += len(finished.sessions)
        scales = len(self.detectors.population)
        finished = finished.by_scale(self._pool.tables.entries)
        sessions, steps, tables = finished.sessions, finished.steps, self._pool.tables
        numbers = tables.entries["item"][steps["revision"]]
        timed = has_time(steps, tables.items)
        self.norms.add(numbers[timed].astype(np.int64), steps["seconds"][timed])
        read = (steps["role"] == SCORED) & (steps["answer"] != UNANSWERED)
        read &= np.repeat(sessions["validity"] == VALID, sessions["length"])
        if (rapid := read & rapid_steps(finished, tables.items)).any():
            right = is_right(tables.items, steps["revision"], steps["answer"])
            read &= ~guessed(rapid, right, finished.owners)
        answers = np.empty(np.count_nonzero(read), ANSWER)
        kept = steps[read]
        answers["item"] = numbers[read]
        for name in ("revision", "answer", "seconds"):
            answers[name] = kept[name]
        sessions_read = np.empty(len(sessions), MONITORED_SESSION)
        sessions_read["length"] = np.bincount(finished.owners[read], minlength=len(sessions))
        sessions_read["first"] = sessions_read["length"].cumsum() - sessions_read["length"]
        sessions_read["at"] = np.nan
        for name in _POSTERIOR:
            sessions_read[name] = sessions[name]
        if closed_at is not None:  # a stretch of the log comes shard by shard
            closed_at = closed_at.repeat(scales)
            sessions_read["at"] = closed_at
            self.norms.until = float(closed_at.max(initial=self.norms.until))
            sessions_read = sessions_read[closed_at.argsort(kind="stable")]
        is_read = sessions_read["length"].reshape(-1, scales).any(axis=1).repeat(scales)
        settings = (config.prior.mean, config.prior.sd), config.monitor.false_alarm_rate
        self.raised = self.detectors.update(
            sessions_read[is_read], answers, tables.items, self._pool.revisions, *settings
        )

    def alarms(self, numbers: Sequence[int]) -> list[Alarm]:
        """The alarms of the items with these numbers."""
        tracks = self.detectors.tracks
        return [alarm_of(tracks[number], self._item(number), self._last_restart(number)) for number in numbers]

    def withdrawal(self, config: Config) -> Version | None:
        """The version that withdraws the longest-alarmed item, within the config's cap, if the test can spare it."""
        for number in self.detectors.alarmed:
            if number in self._needed or (item := self._item(number)).status is not Status.PRODUCTION:
                continue
            gone = sum(cause_of(self._item(other).note) is Cause.WITHDRAWN_ON_ALARM for other in self.detectors.alarmed)
            left = len(self._pool.having("production", self._pool.versions - 1))
            if gone >= config.monitor.max_withdrawn * (gone + left):
                return None
            note = Note.of(Cause.WITHDRAWN_ON_ALARM, f"Withdrawn on an alarm. {self.alarms([number])[0].message}")
            try:
                return changes.checked(
                    self._version_history, changes.withdrawal(self._version_history, [item.id], note)
                )
            except ConfigError:
                self._needed.add(number)
        return None

    def _last_restart(self, number: int) -> Restart | None:
        """Why the watch on this item last began afresh, if it has since the item got its present parameters."""
        entries = self._pool.tables.entries
        item = self._item(number)
        in_production_later = was_out = False
        for revision in np.flatnonzero(entries["item"] == number)[::-1]:
            earlier = self._pool.revisions[revision]
            if (earlier.discrimination, earlier.difficulty) != (item.discrimination, item.difficulty):
                break
            if earlier.status is not Status.PRODUCTION:
                was_out = in_production_later
            elif was_out:
                return "put back"
            elif self._version_history.versions[entries["born"][revision]].dismisses_alarms:
                return "dismissed"
            else:
                in_production_later = True
        return None

    def _item(self, number: int) -> Item:
        return self._pool.revisions[self._pool.latest[number]]


def dismissal(version_history: VersionHistory, ids: Sequence[str]) -> Version | None:
    """The version that clears these items' alarms. An item out of production keeps its alarm, which says why."""
    items = [item for item in changes.named(version_history, ids) if item.status is Status.PRODUCTION]
    return Version("Alarms were dismissed.", items, dismisses_alarms=True) if items else None


def _model(item: Item) -> Item:
    """The item without what the detectors ignore. That includes its weight on time, which a leak itself may move."""
    return replace(item, time_slope=None, time_intercept=None, times=None, note="", attributes={})
