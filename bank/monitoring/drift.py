"""The state of the watch on a bank: a track for each item, and the population as it is now."""

import mmap
from collections.abc import Iterable, Sequence
from math import hypot
from typing import Any

import numpy as np

from tempocat.bank.ability.population import as_the_prior, reweigh
from tempocat.bank.items import Item
from tempocat.bank.monitoring.detectors import TRACK, observe
from tempocat.compiled import Ints, Records

FALSE_ALARM_RATE = 0.01
_MEMORY = 50  # sessions: the population must be followed sooner than a test could blame it on an item
_ODDS = 20_000.0  # over the false-alarm rate; 2,500 would just keep to it where the model is exactly right


class DriftDetectors:
    """Items are known by their numbers."""

    def __init__(self) -> None:
        self.tracks, self.population, self.sessions = np.zeros(0, TRACK), as_the_prior(), 0
        self.alarmed: list[int] = []
        """In the order of their alarms."""

    def fold(
        self,
        sittings: Records,
        answers: Records,
        parameters: Records,
        revisions: Sequence[Item],
        prior: tuple[float, float],
        false_alarm_rate: float = FALSE_ALARM_RATE,
    ) -> list[int]:
        """Take in `SITTING` rows in order, with their `ANSWER` rows, and return the items that they alarm."""
        numbers = answers["item"]
        self._grow(int(numbers.max(initial=-1)) + 1)
        if (new := self.tracks["step"][numbers] == 0).any():
            for number, revision in dict(answers[["item", "revision"]][new].tolist()).items():
                self.tracks["step"][number], self.tracks["tolerance"][number] = _aim(revisions[revision], prior[1])
        sittings = sittings.copy()
        sittings["weights"] = reweigh(self.population, sittings, np.ones(len(sittings), np.bool_), _MEMORY)
        sittings["number"] = np.arange(len(sittings)) + self.sessions + 1
        self.sessions += len(sittings)
        if not observe(self.tracks, sittings, answers, parameters, prior, _ODDS / false_alarm_rate):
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
        self.sessions, self.alarmed = state["sessions"], list(state["alarmed"])

    def _grow(self, count: int) -> None:
        """Rows that were never written take no memory, so only the others are copied."""
        if count > len(self.tracks):
            # numpy's own zeros ask for huge pages, of which a few scattered rows would fill all.
            pages = mmap.mmap(-1, (count + count // 2) * TRACK.itemsize, access=mmap.ACCESS_COPY)
            numbers, tracks = self.watched(), np.frombuffer(pages, TRACK)
            tracks[numbers] = self.tracks[numbers]
            self.tracks = tracks


def _aim(item: Item, prior_sd: float) -> tuple[float, float]:
    """The step to look for, and the error to put down to calibration. Both are set in logits."""
    slope = item.discrimination or 1.0
    steepness = slope * prior_sd
    error = hypot(slope * (item.difficulty_se or 0.0), (item.discrimination_se or 0.0) * prior_sd / 2)
    step, tolerance = min(max(0.5 * steepness, 0.25), 0.6), max(min(0.12 * steepness, 0.15), min(2.5 * error, 0.5))
    return step / slope, tolerance / slope
