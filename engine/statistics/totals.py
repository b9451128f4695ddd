"""What a test has learnt from all its sessions together, as a pure fold over the log.

A round is `fold`, then `proposal`, then `selection_state`. Only `fold` changes anything, so anyone who folds the same
stretches of the log under the same versions holds the same statistics: the live maintenance, its successor, or
the simulator.
"""

from typing import Any

import numpy as np

from tempocat.bank.ability.population import reweigh, screen
from tempocat.bank.calibration.online.estimation import OBSERVATION, spread
from tempocat.bank.calibration.online.item_prior import ItemPrior
from tempocat.bank.calibration.online.pretests import Pretests
from tempocat.bank.calibration.online.verdicts import StoppingRule
from tempocat.bank.items import Item, Status
from tempocat.bank.monitoring.alarms import Alarm
from tempocat.compiled import Floats, Ints, Records
from tempocat.engine.cat.rules import scored_revisions
from tempocat.engine.cat.state import CANDIDATE, PRETEST, SCORED, UNANSWERED, SelectionState, SessionBatch, UsageCounts
from tempocat.engine.cat.validity import VALID
from tempocat.engine.statistics.cold_start import first_calibration
from tempocat.engine.statistics.drift import DriftMonitor
from tempocat.engine.statistics.exposure import Exposures
from tempocat.engine.statistics.recalibration import RecalibrationSchedule, reweighing
from tempocat.engine.statistics.shrinkage import Shrinkage
from tempocat.engine.versions.history import REMOVED, Version, VersionHistory

TALLY = np.dtype(
    [
        ("responses", np.int64),  # every answer acknowledged, skips and timeouts included
        ("used", np.int64),  # of them, how many its online calibration rests on
        ("entered", np.int64),  # how many sessions had started when its pretest began; −1 if it has had none
        ("left", np.int64),  # and when that ended
        ("criterion", np.float64),
        ("pretest_responses", np.int64),  # the responses that it had as a pretest item
    ]
)
_UNTRIED = np.array((0, 0, -1, -1, np.nan, 0), TALLY)
_NO_CANDIDATES = np.zeros(0, CANDIDATE)


class Statistics:
    """Unless it is `watching`, it watches the bank only where the config lets alarms withdraw items."""

    def __init__(self, version_history: VersionHistory, watching: bool = False) -> None:
        self._version_history, self._pool = version_history, version_history.pool
        self.drift_monitor, self._watching = DriftMonitor(version_history), watching
        self.trials, self.exposures, self.review = Pretests(), Exposures(), RecalibrationSchedule()
        self._shrinkage = Shrinkage(self._pool)
        self.tallies = np.zeros(0, TALLY)
        """By item."""
        self.versions = self.finished = 0
        """How many bank versions it has taken in, and how many sessions have closed."""

    @property
    def started(self) -> int:
        return int(self.exposures.sessions[0])

    def fold(
        self, versions: int, traffic: UsageCounts, finished: SessionBatch, closed_at: Floats | None = None
    ) -> None:
        """Take in the first `versions` of the bank, and then the next stretch of the log. Times are Unix seconds."""
        if versions != self.versions:
            self._align(versions)
        numbers = self._pool.tables.entries["item"]
        served, pretest = numbers[traffic.served], traffic.sides != 0
        self.exposures.count(traffic.started, len(finished.sessions), served[~pretest])
        np.add.at(self.tallies["responses"], numbers[traffic.answered], 1)
        self.finished += len(finished.sessions)
        if len(self.exposures.bands):
            scored = finished.steps["role"] == SCORED
            items = numbers[finished.steps["revision"][scored]]
            self.exposures.count_in_bands(finished.sessions["ability"], finished.owners[scored], items)
        if len(self._pretest) and not self._cold:
            self.trials.dispatch(served[pretest], traffic.sides[pretest], self.started)
            tried = traffic.answered[self._pool.tables.entries["pretest"][traffic.answered]]
            np.add.at(self.tallies["pretest_responses"], numbers[tried], 1)
            self._calibrate(finished)
            self._admit()
        if self._config.monitor.withdraw or (self._watching and self._config.monitor.enabled):
            self.drift_monitor.fold(finished, closed_at, self._config)
        self.review.due = None
        if self._cold or self._learns_weight:
            self.review.add(finished, self._cold)

    def proposal(self) -> Version | None:
        """The bank version that the last `fold` calls for, if any."""
        if (log := self.review.due) is not None:
            if self._cold:
                return first_calibration(log, self._version_history, self._scored, self._config)
            if version := reweighing(
                log, self._pool, self._config, self._version_history.time_counts[self.versions - 1]
            ):
                return version
        if self._config.monitor.withdraw and (version := self.drift_monitor.withdrawal(self._config)):
            return version
        passed = Status.PRODUCTION if self._config.pretest.promote == "auto" else Status.CALIBRATED
        items = self.trials.finished(self._pool, self._standard, passed, self._routed)
        return Version("Pretest items finished.", items) if items else None

    def selection_state(self, versions: int) -> SelectionState:
        candidates = self._candidates() if len(self._pretest) else _NO_CANDIDATES
        return SelectionState(versions, self.exposures.eligibility(self._config.exposure), candidates)

    def estimated(self, number: int, item: Item) -> Item:
        """An item with its present estimates, if it is being pretested."""
        place = self.trials.places[number] if number < len(self.trials.places) else -1
        tried = place >= 0 and item.status is Status.PRETEST
        return self.trials.estimated(int(place), item, self._standard, self._routed) if tried else item

    def alarms(self) -> list[Alarm]:
        """Oldest first."""
        return self.drift_monitor.alarms(self.drift_monitor.watch.alarmed)

    def state(self) -> dict[str, Any]:
        """Numbers, arrays and dicts of them, from which `restore` makes an equal statistics."""
        log = SessionBatch.joined(self.review.parts)
        log.sessions["seed"] = 0  # it derives from the person's id
        return {
            "counts": [self.versions, self.finished, self.review.closed, self.review.next_at],
            "tallies": self.tallies,
            "trials": vars(self.trials),
            "exposures": vars(self.exposures),
            "review": list(log),
            "watcher": self.drift_monitor.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.versions, self.finished, self.review.closed, self.review.next_at = state["counts"]
        # A stored record array has lost its dtype's alignment, for which numba would compile its kernels again.
        self.tallies, self.review.parts = state["tallies"], [SessionBatch.joined([SessionBatch(*state["review"])])]
        for part, saved in ((vars(self.trials), state["trials"]), (vars(self.exposures), state["exposures"])):
            for name, value in saved.items():
                part[name] = value.astype(part[name].dtype) if isinstance(value, np.ndarray) else value
        self.drift_monitor.restore(state["watcher"])
        self._survey()
        if "abilities" not in state["trials"]:  # format 1, whose items did not take their bank's model either
            self.trials.abilities = self.trials.population.copy()
            self.trials.refit(self.trials.taken(), self._pool, self._expected, self._standard)

    def _survey(self) -> None:
        """Work out what follows from the bank version alone."""
        version, items = self.versions - 1, self._pool.tables.items
        self._config = config = self._version_history.configs[version]
        self._scored, self._cold = scored_revisions(config, self._pool, version)
        waiting = self._pool.having("pretest", version)
        self._pretest = waiting[np.argsort(self._pool.tables.entries["item"][waiting], kind="stable")]
        self._learns_weight = config.time.weight == "learn"
        pretest = config.pretest
        self._routed = pretest.routing != "random"
        self._standard = StoppingRule(
            pretest.cutoff,
            spread(pretest.nu),
            pretest.max_responses,
            pretest.min_discrimination / config.prior.sd,
            weak=config.prior.mean - config.prior.sd / 2,
            able=config.prior.mean + config.prior.sd / 2,
        )
        known = self._scored[:0] if self._cold or not len(self._pretest) else self._scored
        self._shrinkage.align(known)
        self._expected = ItemPrior.of(items, known, config.prior.mean, config.prior.sd, not self._learns_weight)

    def _align(self, versions: int) -> None:
        news = self._version_history.versions[self.versions : versions]
        self.drift_monitor.align(self.versions, versions)
        was_cold, self.versions = self.versions and self._cold, versions
        self._survey()
        if was_cold != self._cold or (not self._cold and any(version.file_diff for version in news)):
            self.review.restart()
        entries = self._pool.tables.entries
        item_count = int(entries["item"][entries["born"] < versions].max()) + 1
        if item_count > len(self.tallies):
            self.tallies = np.append(self.tallies, np.full(item_count - len(self.tallies), _UNTRIED))
        self.exposures.align(self._config.exposure, item_count, entries["item"][self._scored])
        tried = self.trials.trials["item"][self.trials.taken()]
        self.trials.align(self._pool, item_count, self._pretest, self._expected, self._standard, self._removed())
        self.tallies["left"][self.trials.trials["item"][self.trials.taken()]] = -1
        self.tallies["left"][tried[self.trials.places[tried] < 0]] = self.started

    def _removed(self) -> list[int]:
        """The items that are retired only because their rows have left the bank file."""
        entries, revisions = self._pool.tables.entries, self._pool.revisions
        present = (entries["born"] < self.versions) & (self.versions <= entries["died"])
        unused = np.flatnonzero(present & ~entries["production"] & ~entries["pretest"])
        return [entries["item"][revision] for revision in unused if revisions[revision].note == REMOVED]

    def _calibrate(self, finished: SessionBatch) -> None:
        pretest = finished.steps["role"] == PRETEST
        steps, owners = finished.steps.compress(pretest), finished.owners[pretest]
        prior = self._config.prior
        mean = prior.mean + prior.sd * float(self.trials.abilities["mean"][0])
        corrected = self._shrinkage.corrected(finished, mean, self._routed)
        sessions = corrected.take(owners)
        items: Ints = self._pool.tables.entries["item"][steps["revision"]].astype(np.int64)
        self.trials.recall(items, steps["side"])
        observations = np.empty(len(steps), OBSERVATION)
        observations["mean"], observations["sd"] = sessions["ability"], sessions["standard_error"]
        trusted = finished.sessions["validity"] == VALID
        screen(self.trials.abilities, corrected, trusted, prior.mean, prior.sd)
        weights = reweigh(self.trials.population, corrected, trusted)
        observations["weights"] = weights[owners]
        observations["category"], observations["residual"] = steps["category"], steps["residual"]
        usable = trusted[owners] & (steps["answer"] != UNANSWERED)
        self.trials.observe(items[usable], observations.compress(usable), self._standard, prior.mean, prior.sd)
        taken = self.trials.taken()
        tried = self.trials.trials["item"][taken]
        self.tallies["used"][tried] = self.trials.estimates["count"][taken]
        self.tallies["criterion"][tried] = self.trials.trials["criterion"][taken]

    def _admit(self) -> None:
        """An item that only awaits responses in flight leaves its turn to another."""
        free = self._config.pretest.at_a_time - len(self.trials.wanting(self._standard))
        if free > 0 and len(self._pretest) > len(self.trials.taken()):
            new = self.trials.admit(
                self._pool, self._pretest, free, self._expected, self._standard.spread, self.started
            )
            self.tallies["entered"][new], self.tallies["left"][new] = self.started, -1

    def _candidates(self) -> Records:
        places = self.trials.wanting(self._standard)
        trials, estimates = self.trials.trials.take(places), self.trials.estimates.take(places)
        candidates = np.empty(len(places), CANDIDATE)
        candidates["revision"], candidates["time_weight"] = trials["revision"], estimates["time_weight"]
        candidates["discrimination"], candidates["difficulty"] = (
            np.exp(estimates["point"][:, 0]),
            estimates["point"][:, 1],
        )
        candidates["covariance"] = estimates["covariance"][:, (0, 0, 1), (0, 1, 1)]
        seen = estimates["count"] + trials["in_flight"]
        candidates["side_imbalance"] = (estimates["lean"] + trials["lean_in_flight"]) / (seen + 10)
        candidates["progress"] = np.minimum(self._standard.cutoff / trials["criterion"], 1)
        candidates["guessing"] = self.trials.items["guessing"][places]
        turn = max(len(places) / max(self._config.pretest.per_session, 1), 1)
        candidates["waiting"] = (self.started - trials["last_served"]) / turn
        return candidates
