"""Streams of adaptive sessions in which an item or the population changes, for the watch on the bank."""

from dataclasses import replace

import numpy as np

from tempocat import Item
from tempocat.engine.cat.state import SessionBatch
from tempocat.engine.config.schema import Config, Exam
from tempocat.engine.statistics.drift import DriftMonitor
from tempocat.engine.versions.history import Version, VersionHistory
from tempocat.simulations.examinees import examinees
from tempocat.simulations.simulator import Simulator


class Stage:
    """A bank and a test. With a `limit` times follow SRT; without one they are log-normal around a person's pace."""

    def __init__(self, seed, size=60, length=30, limit=30.0, items=None, **settings):
        self.generator = generator = np.random.default_rng(seed)
        drawn = [Item(f"i{n}", generator.uniform(0.5, 2.5), generator.normal(), limit) for n in range(size)]
        self.items = items or drawn
        settings = {"name": "exam", "stop": {"max_items": length}, "time": {"weight": "fixed"}} | settings
        self.exam = Exam(Config.model_validate(settings), self.items)
        self.truth = list(self.items)
        self._log_seconds = generator.normal(3.5, 0.4, len(self.items))

    def sessions(self, count, mean=0.0, sd=1.0, slower=1.0, changed=None):
        """`changed` has true items by number. `slower` multiplies everybody's log-normal times."""
        truth = [(changed or {}).get(number, item) for number, item in enumerate(self.truth)]
        abilities = self.generator.normal(mean, sd, count)
        people = examinees(abilities, self.generator, int(self.generator.integers(2**40)))
        log = SessionBatch.joined(list(Simulator(self.exam, truth).run(people)))
        if self.items[0].time_limit is None:
            pace = np.log(slower) - 0.15 * abilities + self.generator.normal(0, 0.25, count)
            noise = self.generator.normal(0, 0.5, len(log.steps))
            log.steps["seconds"] = np.exp(self._log_seconds[log.steps["revision"]] + pace[log.owners] + noise)
        return log

    def leaked(self, count, number, share=0.3):
        """A `share` of examinees answer this item right, in a third of the time."""
        item, knowing = self.truth[number], self.generator.binomial(count, share)
        known = replace(item, difficulty=-40.0)
        if item.time_limit:
            time = {"time_slope": item.discrimination, "time_intercept": -item.discrimination * item.difficulty}
            known = replace(known, time_limit=item.time_limit / 3, **time)
        knowers = self.sessions(knowing, changed={number: known})
        if not item.time_limit:
            knowers.steps["seconds"][knowers.steps["revision"] == number] /= 3
        return SessionBatch.joined([knowers, self.sessions(count - knowing)])

    def shifted(self, count, number, shift):
        item = self.truth[number]
        return self.sessions(count, changed={number: replace(item, difficulty=item.difficulty + shift)})

    def watch(self, *logs):
        """The alarms after these stretches, each shuffled, and how many responses each item had before the last."""
        drift_monitor = DriftMonitor(VersionHistory(Version("", self.items, config=self.exam.config)))
        for log in logs:
            before = np.zeros(len(self.items), int)
            seen = drift_monitor.detectors.tracks["now"]["responses"][: len(before)]
            before[: len(seen)] = seen
            drift_monitor.update(log, self.generator.random(len(log.sessions)), self.exam.config)
        return drift_monitor.alarms(drift_monitor.detectors.alarmed), before
