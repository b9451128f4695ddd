"""The drift tests of a whole bank: each item's state, and the current population of examinees."""

from collections.abc import Iterable, Sequence
from math import hypot
from typing import Any

import numpy as np

from tempocat.bank.ability.population import as_the_prior, reweigh
from tempocat.bank.items import Item
from tempocat.bank.monitoring.detectors import TRACK, observe
from tempocat.compiled import Ints, Records
from tempocat.compiled.lazy_tables import untouched_zeros

FALSE_ALARM_RATE = 0.01
_MEMORY = 50  # sessions: the population must be followed sooner than a test could blame it on an item
_ODDS = 20_000.0  # over the false-alarm rate; 2,500 would just keep to it where the model is exactly right


class DriftDetectors:
    """`tracks` has a `TRACK` row for each item, indexed by the item's number."""

    def __init__(self, scales: int = 1) -> None:
        self.tracks = np.zeros(0, TRACK)
        self.population = as_the_prior(scales)
        self.sessions = 0
        self.alarmed: list[int] = []
        """The items that have an alarm, oldest alarm first."""

    def update(
        self,
        sessions: Records,
        answers: Records,
        parameters: Records,
        revisions: Sequence[Item],
        prior: tuple[float, float],
        false_alarm_rate: float = FALSE_ALARM_RATE,
    ) -> list[int]:
        """Take in `MONITORED_SESSION` rows in order, with their `ANSWER` rows, and return the items that they alarm.

        With several scales, a session has a row for each.
        """
        numbers = answers["item"]
        self._grow(int(numbers.max(initial=-1)) + 1)
        if (new := self.tracks["step"][numbers] == 0).any():
            for number, revision in dict(answers[["item", "revision"]][new].tolist()).items():
                self.tracks["step"][number], self.tracks["tolerance"][number] = _step_and_tolerance(
                    revisions[revision], prior[1]
                )
        sessions = sessions.copy()
        sessions["weights"] = reweigh(self.population, sessions, np.ones(len(sessions), np.bool_), _MEMORY)
        sessions["number"] = np.arange(len(sessions)) // len(self.population) + self.sessions + 1
        self.sessions += len(sessions) // len(self.population)
        if not observe(self.tracks, sessions, answers, parameters, prior, _ODDS / false_alarm_rate):
            return []
        fresh = np.setdiff1d(numbers[self.tracks["alarmed"][numbers]], self.alarmed)
        raised: list[int] = fresh[self.tracks["raised"]["session"][fresh].argsort(kind="stable")].tolist()
        self.alarmed += raised
        return raised

    def restart(self, numbers: Iterable[int]) -> None:
        """Forget these items' alarms and baselines."""
        known = {number for number in numbers if number < len(self.tracks)}
        self.tracks[list(known)] = np.zeros(1, TRACK)
        self.alarmed = [number for number in self.alarmed if number not in known]

    def watched(self) -> Ints:
        """The items that have had a response."""
        return np.flatnonzero(self.tracks["step"])

    def state(self) -> dict[str, Any]:
        numbers = self.watched()
        return {
            "numbers": numbers,
            "tracks": self.tracks[numbers],
            "population": self.population,
            "sessions": self.sessions,
            "alarmed": self.alarmed,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._grow(int(state["numbers"].max(initial=-1)) + 1)
        self.tracks[state["numbers"]], self.population[:] = state["tracks"], state["population"]
        self.sessions = state["sessions"]
        self.alarmed = list(state["alarmed"])

    def _grow(self, count: int) -> None:
        """Make room for `count` items. Rows that were never written take no memory, so only the others are copied."""
        if count > len(self.tracks):
            numbers = self.watched()
            tracks = untouched_zeros((count + count // 2,), TRACK)
            tracks[numbers] = self.tracks[numbers]
            self.tracks = tracks


def _step_and_tolerance(item: Item, prior_sd: float) -> tuple[float, float]:
    """The change in difficulty to look for, and the error to put down to calibration, on the ability scale."""
    slope = item.discrimination or 1.0
    steepness = slope * prior_sd
    error = hypot(slope * (item.difficulty_se or 0.0), (item.discrimination_se or 0.0) * prior_sd / 2)
    step = min(max(0.5 * steepness, 0.25), 0.6)
    tolerance = max(min(0.12 * steepness, 0.15), min(2.5 * error, 0.5))
    return step / slope, tolerance / slope
