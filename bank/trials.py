"""The pretest items now being calibrated: what each has seen, how far it has come, and its verdict."""

from dataclasses import replace
from math import exp
from typing import NamedTuple

import numpy as np

from tempocat.bank.expectation import Expectation
from tempocat.bank.items import MAX_DISCRIMINATION, Item, Model, Status
from tempocat.bank.models import PARAMETERS, SRT
from tempocat.bank.online import ESTIMATE, OBSERVATION, criterion, update
from tempocat.bank.pool import Pool
from tempocat.bank.population import as_the_prior
from tempocat.compiled import Ints, Records, compiled

RUNNING, CALIBRATED, MISKEYED, FLAT, UNCONVERGED = range(5)
TRIAL = np.dtype(
    [
        ("item", np.int64),  # −1 in a free place
        ("revision", np.int64),
        ("verdict", np.int64),
        ("criterion", np.float64),
        ("in_flight", np.int64),  # served to sessions that have not closed
        ("lean_in_flight", np.int64),
        ("last_served", np.int64),  # how many sessions had started by then
    ]
)
_FEWEST_TO_REJECT = 30
_SURE = 3.3  # standard errors; the slope is looked at a dozen times on the way
_FEWEST_TO_FINISH = 9.0  # over the cutoff: about what the best design would need
_FIXED = 1e12  # the prior precision of a parameter that is not estimated


class Standard(NamedTuple):
    """When an item is finished."""

    cutoff: float
    spread: float
    """The constant c of the criterion."""
    max_responses: int
    min_discrimination: float


class Trials:
    """Parallel arrays with a row for each place. Items take places in the bank's order. Items go by their numbers."""

    def __init__(self) -> None:
        self.trials, self.estimates = np.zeros(0, TRIAL), np.zeros(0, ESTIMATE)
        self.items, self.observations = np.zeros(0, PARAMETERS), np.zeros((0, 0), OBSERVATION)
        self.places = np.zeros(0, np.int64)
        """Each item's place, or −1."""
        self.population = as_the_prior()

    def align(self, pool: Pool, item_count: int, pretest: Ints, expected: Expectation, standard: Standard) -> None:
        """Follow a new bank version, whose `pretest` revisions these are. An edited item keeps what it has learnt."""
        revisions = np.full(item_count, -1)
        revisions[pool.tables.entries["item"][pretest]] = pretest
        self.places = np.append(self.places, np.full(len(revisions) - len(self.places), -1))
        taken = self.taken()
        gone = taken[revisions[self.trials["item"][taken]] < 0]
        self.places[self.trials["item"][gone]] = -1
        self.trials["item"][gone] = -1
        taken = self.taken()
        edited = revisions[self.trials["item"][taken]] != self.trials["revision"][taken]
        self.trials["revision"][taken] = revisions[self.trials["item"][taken]]
        weight = 1.0 if expected.time_weight is None else expected.time_weight
        for place in taken[edited | (np.abs(self.estimates["time_weight"][taken] - weight) > 1e-6)]:
            self._describe(place, pool, expected)
            update(self.estimates[place], self.items[place], self.observations[place], True)
            self.trials["criterion"][place] = criterion(self.estimates[place], standard.spread)

    def admit(self, pool: Pool, pretest: Ints, count: int, expected: Expectation, spread: float, now: int) -> Ints:
        """Give places to the first `count` of the `pretest` revisions that have none, and return their items.

        The revisions come in the order of their items.
        """
        pretest = pretest[: np.count_nonzero(self.trials["item"] >= 0) + count]
        items = pool.tables.entries["item"][pretest]
        waiting = np.flatnonzero(self.places[items] < 0)[:count]
        self._make_room(len(self.taken()) + len(waiting), self.observations.shape[1])
        for place, revision in zip(np.flatnonzero(self.trials["item"] < 0), pretest[waiting], strict=False):
            item, number = pool.revisions[revision], pool.tables.entries["item"][revision]
            self.places[number], self.estimates[place] = place, np.zeros((), ESTIMATE)
            estimate = self.estimates[place]
            guess = expected.difficulty if item.difficulty is None else item.difficulty
            estimate["prior_mean"][:2] = estimate["point"][:2] = expected.log_slope, guess
            estimate["prior_precision"][:2] = expected.log_slope_sd**-2, expected.difficulty_sd**-2
            self.trials[place] = (number, revision, RUNNING, 0.0, 0, 0, now)
            self._describe(int(place), pool, expected)
            update(estimate, self.items[place], self.observations[place], True)
            self.trials["criterion"][place] = criterion(estimate, spread)
        return items[waiting].astype(np.int64)

    def taken(self) -> Ints:
        return np.flatnonzero(self.trials["item"] >= 0)

    def wanting(self, standard: Standard) -> Ints:
        """The places whose items need more responses than are on their way."""
        count = self.estimates["count"]
        projected = np.minimum(count * self.trials["criterion"] / standard.cutoff, 2 * count)
        needed = np.minimum(np.maximum(projected, _FEWEST_TO_FINISH / standard.cutoff), standard.max_responses)
        running = (self.trials["item"] >= 0) & (self.trials["verdict"] == RUNNING)
        return np.flatnonzero(running & (self.trials["in_flight"] < np.maximum(needed - count, 1)))

    def dispatch(self, items: Ints, sides: Ints, now: int) -> None:
        """Count items as served, each to an examinee above (1) or below (−1) its difficulty."""
        self.trials["last_served"][self._travel(items, sides, 1)] = now

    def recall(self, items: Ints, sides: Ints) -> None:
        """Count items as back from sessions that have closed, whether with a usable response or not."""
        self._travel(items, sides, -1)

    def observe(self, items: Ints, observations: Records, standard: Standard) -> None:
        """Learn from `OBSERVATION` rows, in order. One for an item that has its verdict is passed over."""
        most = min(self.estimates["count"].max(initial=0) + len(items), standard.max_responses)
        self._make_room(len(self.trials), most)
        places = self.places[items]
        _observe(self.trials, self.estimates, self.items, self.observations, places, observations, standard)

    def estimated(self, place: int, item: Item, expected: Expectation) -> Item:
        """The item with its present estimates."""
        estimate = self.estimates[place]
        if not estimate["count"]:
            return item
        a, b, time_shift, a_error, b_error = expected.belief(estimate)
        slope = float(estimate["time_weight"]) * a
        own_time = item.model is Model.SRT and estimate["prior_precision"][2] != _FIXED
        return replace(
            item,
            discrimination=min(a, MAX_DISCRIMINATION),
            difficulty=b,
            time_slope=slope if own_time else None,
            time_intercept=time_shift - slope * b if own_time else None,
            discrimination_se=a_error,
            difficulty_se=b_error,
        )

    def finished(self, pool: Pool, expected: Expectation, passed: Status) -> list[Item]:
        """The next revision of each item that has its verdict. One that met the criterion becomes `passed`."""
        items = []
        for place in np.flatnonzero((self.trials["item"] >= 0) & (self.trials["verdict"] != RUNNING)):
            verdict, count = self.trials["verdict"][place], self.estimates["count"][place]
            note = {
                CALIBRATED: f"calibrated on {count} responses",
                MISKEYED: f"likely miskeyed: abler examinees did worse, in {count} responses",
                FLAT: f"flat: it hardly told abilities apart, in {count} responses",
                UNCONVERGED: f"not converging: criterion {self.trials['criterion'][place]:.3f} at {count} responses",
            }[verdict]
            item = self.estimated(int(place), pool.revisions[self.trials["revision"][place]], expected)
            items.append(replace(item, status=passed if verdict == CALIBRATED else Status.REJECTED, note=note))
        return items

    def _describe(self, place: int, pool: Pool, expected: Expectation) -> None:
        self.items[place] = pool.tables.items[self.trials["revision"][place]]
        estimate, plain = self.estimates[place], expected.time_weight is None
        estimate["time_weight"] = 1.0 if plain else expected.time_weight
        estimate["prior_precision"][2] = 0.25 if self.items["model"][place] == SRT and not plain else _FIXED

    def _travel(self, items: Ints, sides: Ints, direction: int) -> Ints:
        places = self.places[items]
        places, sides = places[places >= 0], sides[places >= 0]
        np.add.at(self.trials["in_flight"], places, direction)
        np.maximum(
            self.trials["in_flight"], 0, out=self.trials["in_flight"]
        )  # some may have left under an earlier trial
        np.add.at(self.trials["lean_in_flight"], places, direction * sides)
        return places

    def _make_room(self, places: int, observations: int) -> None:
        held, width = self.observations.shape
        if places <= held and observations <= width:
            return
        more = max(places - held, 0)
        self.trials = np.append(self.trials, np.full(more, -1, TRIAL))
        self.estimates = np.append(self.estimates, np.zeros(more, ESTIMATE))
        self.items = np.append(self.items, np.zeros(more, PARAMETERS))
        grown = np.zeros((held + more, max(width, 3 * observations // 2 * (observations > width))), OBSERVATION)
        grown[:held, :width] = self.observations
        self.observations = grown


@compiled
def _observe(
    trials: Records, estimates: Records, items: Records, held: Records, places: Ints, new: Records, standard: Standard
) -> None:
    for position in range(len(places)):
        place = places[position]
        if place < 0 or trials[place].verdict != RUNNING:
            continue
        trial, estimate = trials[place], estimates[place]
        if estimate.count < standard.max_responses:
            held[place, estimate.count] = new[position]
            estimate.count += 1
        for refit in (False, True):  # a verdict must survive a full fit
            update(estimate, items[place], held[place], refit)
            trial.criterion = criterion(estimate, standard.spread)
            highest_slope = estimate.free_slope + _SURE * estimate.free_slope_se
            if estimate.count >= _FEWEST_TO_REJECT and highest_slope < standard.min_discrimination:
                trial.verdict = MISKEYED if estimate.free_slope + 2 * estimate.free_slope_se < 0 else FLAT
            elif trial.criterion < standard.cutoff:
                trial.verdict = CALIBRATED if exp(estimate.point[0]) >= standard.min_discrimination else FLAT
            else:
                trial.verdict = UNCONVERGED if estimate.count >= standard.max_responses else RUNNING
            if trial.verdict == RUNNING:
                break
