"""What all of a test's sessions add up to: pretest estimates, exposure counts, drift alarms and the weight on time.

Only `update` changes anything. So whoever takes in the same stretches of the log under the same bank versions holds the
same statistics, whether that is live maintenance, the worker that takes over from it, the simulator or an audit.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tempocat.bank.ability.population import screen
from tempocat.bank.calibration.online.examinees import log_sd_variances, posteriors_under
from tempocat.bank.calibration.online.feature_priors import FeaturePriors
from tempocat.bank.calibration.online.item_prior import ItemPrior
from tempocat.bank.calibration.online.pretests import Pretests
from tempocat.bank.calibration.online.state import spread
from tempocat.bank.calibration.online.verdicts import StoppingRule
from tempocat.bank.items import Item, Status
from tempocat.bank.monitoring.alarms import Alarm
from tempocat.bank.notes import Cause, cause_of
from tempocat.compiled import Floats
from tempocat.engine.cat.rules import scored_revisions
from tempocat.engine.cat.state import CANDIDATE, PRETEST, SCORED, SelectionState, SessionBatch, UsageCounts
from tempocat.engine.cat.timing.effort import rapid_steps
from tempocat.engine.cat.validity import VALID
from tempocat.engine.session.events import Groups, History
from tempocat.engine.statistics.candidates import routing_candidates
from tempocat.engine.statistics.cold_start import first_calibration
from tempocat.engine.statistics.drift import DriftMonitor
from tempocat.engine.statistics.engagement import clicking_chances, screen_disengaged
from tempocat.engine.statistics.exposure import Exposures
from tempocat.engine.statistics.fairness import PretestFairness
from tempocat.engine.statistics.growth import GrowthFit
from tempocat.engine.statistics.item_times import with_learnt_times, with_usual_times
from tempocat.engine.statistics.linking import Linking
from tempocat.engine.statistics.recalibration import RecalibrationSchedule, time_weight_version
from tempocat.engine.statistics.shrinkage import Shrinkage
from tempocat.engine.statistics.tallies import (
    TALLY,
    UNTRIED,
    copy_progress,
    count_answers,
    pretest_observations,
    returned_items,
    served_items,
)
from tempocat.engine.versions.history import Version, VersionHistory

_NO_CANDIDATES = np.zeros(0, CANDIDATE)


class Statistics:
    """Without `monitoring`, the drift monitor runs only if the config lets its alarms withdraw items."""

    def __init__(self, version_history: VersionHistory, monitoring: bool = False) -> None:
        self._version_history, self._pool = version_history, version_history.pool
        self.drift_monitor = DriftMonitor(version_history)
        self._monitoring = monitoring
        self.learns_times = True
        """Whether a review gives items log-normal times. A simulation in which they would do nothing saves the work."""
        scales = max(len(self._pool.scales), 1)
        self.pretests = Pretests(scales)
        self._features = FeaturePriors(self._pool)
        self.exposures = Exposures()
        self.fairness = PretestFairness()
        self.growth = GrowthFit()
        self.schedule = RecalibrationSchedule(scales)
        self._shrinkage = Shrinkage(self._pool)
        self.linking = Linking(self._pool, scales)
        self.tallies = np.zeros(0, TALLY)
        """By item."""
        self.versions = 0
        """How many bank versions have been taken in."""
        self.finished = 0
        """How many sessions have closed."""

    @property
    def started(self) -> int:
        return int(self.exposures.sessions[0])

    def update(
        self,
        versions: int,
        usage: UsageCounts,
        finished: SessionBatch,
        closed_at: Floats | None = None,
        returns: Sequence[History] = (),
        groups: Sequence[Groups] = (),
    ) -> None:
        """Take in the first `versions` of the bank, and then the next stretch of the log. Times are Unix seconds."""
        self.growth.update(self._version_history.versions[self.versions : versions], returns, self._version_history)
        if versions != self.versions:
            self._align(versions)
        entries = self._pool.tables.entries
        pretesting = len(self._pretest) > 0 and not self._is_cold_start
        served, tried, sides = served_items(usage.served, usage.sides, entries)
        self.exposures.count(usage.started, len(finished.sessions), served)
        count_answers(self.tallies, usage.answered, entries, pretesting)
        self.finished += len(finished.sessions)
        if len(self.exposures.bands):
            scored = finished.steps["role"] == SCORED
            items = entries["item"][finished.steps["revision"][scored]]
            self.exposures.count_in_bands(finished.sessions["ability"], finished.owners[scored], items)
        by_scale = finished.by_scale(entries)
        if pretesting:
            self.pretests.count_served(tried, sides, self._stopping_rule)
            self._calibrate(by_scale)
            self._admit()
        if any(groups) and (self._is_cold_start or (finished.steps["role"] == PRETEST).any()):
            self.fairness.update(finished, groups, self._pool, self._config.prior, self._pretest, self._is_cold_start)
        if self._config.monitor.withdraw or (self._monitoring and self._config.monitor.enabled):
            self.drift_monitor.update(finished, closed_at, self._config)
        self.schedule.due = None
        if self._is_cold_start or self._learns_weight:
            self.schedule.add(by_scale, self._is_cold_start)

    def may_change_items(self) -> bool:
        """Whether a `proposal` could give items another status or other parameters. Unlike that, it costs nothing."""
        alarmed = self._config.monitor.withdraw and len(self.drift_monitor.detectors.alarmed) > 0
        return alarmed or self.schedule.due is not None or len(self.pretests.decided_slots()) > 0

    def proposal(self) -> Version | None:
        """The bank version that the last `update` calls for, if any."""
        if (log := self.schedule.due) is not None:
            if self._is_cold_start:
                return first_calibration(log, self._version_history, self._scored, self._config, self.fairness.screened)
            time_counts = self._version_history.time_counts[self.versions - 1]
            version = time_weight_version(log, self._pool, self._config, time_counts)
            if self.learns_times:
                version = with_learnt_times(version, log, self._pool, self._config)
            if version:
                counting = " Each scale of a session counts as a session here." * bool(self._pool.scales)
                return replace(version, reason=version.reason + counting)
        if version := self.growth.proposal():
            return version
        if self._config.monitor.withdraw and (version := self.drift_monitor.withdrawal(self._config)):
            return version
        passed = Status.PRODUCTION if self._config.pretest.promote == "auto" else Status.CALIBRATED
        items = self.pretests.finished(self._pool, self._stopping_rule, passed)
        items = [self.fairness.screened(self._linked(item)) for item in items]
        return Version("Pretest items finished.", with_usual_times(items, self._pool)) if items else None

    def selection_state(self, versions: int) -> SelectionState:
        """What sessions need to choose items, once so many bank versions are published."""
        candidates = _NO_CANDIDATES
        if len(self._pretest):
            candidates = routing_candidates(self.pretests, self._stopping_rule)
        return SelectionState(versions, self.exposures.eligibility(self._config.exposure), candidates)

    def estimated(self, number: int, item: Item) -> Item:
        """An item with its present estimates, if it is being pretested, or with its features' forecast if it waits."""
        if item.status is not Status.PRETEST or number >= len(self.pretests.slots):
            return item
        slot = int(self.pretests.slots[number])
        if slot >= 0 and self.pretests.estimates["count"][slot]:
            return self._linked(self.pretests.estimated(slot, item, self._stopping_rule))
        if self._features.has_features and not self._is_cold_start:
            return self.pretests.forecast(self._pool, self._pool.latest[number], self._item_prior)
        return item

    def alarms(self) -> list[Alarm]:
        """The drift alarms that stand, oldest first."""
        return self.drift_monitor.alarms(self.drift_monitor.detectors.alarmed)

    def resume(self, refit_pretests: bool = False) -> None:
        """Make ready to go on, once the stored attributes have been set from a checkpoint."""
        self._derive_from_version()
        self.pretests.cover(len(self.pretests.slots))
        if refit_pretests:
            self.pretests.refit(self.pretests.taken(), self._pool, self._item_prior, self._stopping_rule)

    def _derive_from_version(self) -> None:
        """Work out what follows from the bank version alone."""
        version = self.versions - 1
        items = self._pool.tables.items
        self._config = config = self._version_history.configs[version]
        self._scored, self._is_cold_start = scored_revisions(config, self._pool, version)
        waiting = self._pool.having("pretest", version)
        self._pretest = waiting[np.argsort(self._pool.tables.entries["item"][waiting], kind="stable")]
        self._learns_weight = config.time.weight == "learn"
        pretest = config.pretest
        self._stopping_rule = StoppingRule(
            pretest.cutoff,
            spread(pretest.nu),
            pretest.max_responses,
            pretest.min_discrimination / config.prior.sd,
            weak=config.prior.mean - config.prior.sd / 2,
            able=config.prior.mean + config.prior.sd / 2,
            routed=pretest.routing != "random",
        )
        known = self._scored[:0] if self._is_cold_start or not len(self._pretest) else self._scored
        self._shrinkage.align(known)
        prior = ItemPrior.of(items, known, config.prior.mean, config.prior.sd, not self._learns_weight)
        self._features.align(version, pretest.features, prior.normals, config.prior.sd)
        self._item_prior = replace(prior, features=self._features)

    def _align(self, versions: int) -> None:
        """Follow the bank versions that are new since the last update."""
        news = self._version_history.versions[self.versions : versions]
        self.drift_monitor.align(self.versions, versions)
        self.fairness.keep_pretested(self._pool, versions - 1, [name for each in news for name in each.withdrawn])
        was_cold = self.versions and self._is_cold_start
        self.versions = versions
        self._derive_from_version()
        if was_cold != self._is_cold_start:
            self.fairness.counts = {}  # their strata mean something else now
        if was_cold != self._is_cold_start or (not self._is_cold_start and any(version.file_diff for version in news)):
            self.schedule.restart()
        entries = self._pool.tables.entries
        item_count = int(entries["item"][entries["born"] < versions].max()) + 1
        if item_count > len(self.tallies):
            self.tallies = np.append(self.tallies, np.full(item_count - len(self.tallies), UNTRIED))
        self.exposures.align(self._config.exposure, item_count, entries["item"][self._scored])
        tried = self.pretests.trials["revision"][self.pretests.taken()]
        self.pretests.align(
            self._pool, item_count, self._pretest, self._item_prior, self._stopping_rule, self._removed()
        )
        self.tallies["left"][self.pretests.trials["item"][self.pretests.taken()]] = -1
        left = tried[self.pretests.slots[entries["item"][tried]] < 0]
        self.tallies["left"][entries["item"][left]] = self.started
        self.linking.align(item_count, left)

    def _removed(self) -> list[int]:
        """The items that are retired only because their rows have left the bank file."""
        entries, revisions = self._pool.tables.entries, self._pool.revisions
        present = (entries["born"] < self.versions) & (self.versions <= entries["died"])
        unused = np.flatnonzero(present & ~entries["production"] & ~entries["pretest"])
        return [
            entries["item"][revision]
            for revision in unused
            if cause_of(revisions[revision].note) is Cause.REMOVED_FROM_FILE
        ]

    def _calibrate(self, finished: SessionBatch) -> None:
        """Add these sessions' pretest answers to their items' estimates. Several scales come split by scale."""
        pretests, tables, prior = self.pretests, self._pool.tables, self._config.prior
        pretests.count_returned(*returned_items(finished.steps, tables.entries))
        mean, _ = pretests.examinees(prior.mean, prior.sd)
        corrected = self._shrinkage.corrected(finished, mean, self._stopping_rule.routed)
        trusted = finished.sessions["validity"] == VALID
        is_questionnaire = self._config.score.skips == "missing"
        doubts, clicking = screen_disengaged(
            pretests, finished, tables.items, trusted, prior.mean, prior.sd, is_questionnaire
        )
        engaged = doubts < 0.5  # many in some doubt are only weak, and the population would be too high without them
        screen(pretests.abilities, corrected, engaged, prior.mean, prior.sd)
        populations = pretests.population, pretests.own_prior_population
        posteriors = posteriors_under(*populations, corrected, engaged, prior.mean, prior.sd)
        trusted &= engaged
        rapid = rapid_steps(finished, tables.items)
        clicks = clicking_chances(pretests, finished, tables.entries, clicking)
        revisions, observations = pretest_observations(corrected, finished.steps, posteriors, clicks, trusted, rapid)
        pretests.observe(self._pool, revisions, observations, self._stopping_rule, prior.mean, prior.sd)
        copy_progress(self.tallies, pretests.trials, pretests.estimates)
        self._measure_spread()

    def _measure_spread(self) -> None:
        """With several scales each row's prior is its own, so the spread is that of the abilities themselves."""
        population = self.pretests.abilities if self._pool.scales else self.pretests.population
        if population["sessions"][0] >= self.linking.next_at:
            noise = 0.0 if self._pool.scales else float(log_sd_variances(population)[0])
            # Learners who are tracked draw apart as they grow.
            holding = self._config.pretest.hold_spread and not self._config.learners.track
            self.linking.update(population, self._scored, self.tallies, holding, noise)

    def _linked(self, item: Item) -> Item:
        return self.linking.linked(item, self.pretests.abilities, self._config.prior.mean, self._config.prior.sd)

    def _admit(self) -> None:
        """Begin pretesting waiting items while there is room. One that only awaits open sessions takes up none."""
        free = self._config.pretest.at_a_time - len(self.pretests.needing_responses(self._stopping_rule))
        if free > 0 and len(self._pretest) > len(self.pretests.taken()):
            new = self.pretests.admit(self._pool, self._pretest, free, self._item_prior, self._stopping_rule)
            self.tallies["entered"][new] = self.started
            self.tallies["left"][new] = -1
