"""The pretest items now being calibrated: what each has seen, how far it has come, and its verdict."""

from collections.abc import Sequence
from dataclasses import replace
from math import exp, sqrt

import numpy as np

from tempocat.bank.ability.population import as_the_prior
from tempocat.bank.calibration.engagement import all_engaged
from tempocat.bank.calibration.online.estimation import ESTIMATE, OBSERVATION, criterion, update
from tempocat.bank.calibration.online.item_prior import ItemPrior
from tempocat.bank.calibration.online.verdicts import (
    CALIBRATED,
    FLAT,
    MISKEYED,
    RUNNING,
    UNDECIDED,
    StoppingRule,
    judge,
)
from tempocat.bank.items import MAX_DISCRIMINATION, Item, Status
from tempocat.bank.models import PARAMETERS, has_time_slope, scored_on_time
from tempocat.bank.notes import Cause, Note, cause_of
from tempocat.bank.pool import Pool
from tempocat.compiled import Ints, Records, compiled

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
_PAUSED = -2  # the verdict in a place that is kept, without its item, for that item's return
_FEWEST_TO_FINISH = 9.0  # over the cutoff: about what the best design would need
_FURTHER = 1.2
_FIXED = 1e12  # the prior precision of a parameter that is not estimated
_LOOSENING = 3.0  # of the prior's SDs, for the estimate of an item that has its verdict
_LOOSENING_IF_PRECISE = 10.0
_STOPPING_BIAS = 0.75  # the slope's relative bias, over Var(log a); both are measured by simulation
_ROUTING_BIAS = 0.75  # what routing adds to it, or half of this where it could not reach the design points


def needs_review(item: Item) -> bool:
    """Whether an item waits for a person because its pretest reached the cap without a verdict."""
    return item.status is Status.CALIBRATED and cause_of(item.note) is Cause.NEEDS_REVIEW


class Pretests:
    """Parallel arrays with a row for each place. Items take places in the bank's order. Items go by their numbers."""

    def __init__(self) -> None:
        self.trials, self.estimates = np.zeros(0, TRIAL), np.zeros(0, ESTIMATE)
        self.items, self.observations = np.zeros(0, PARAMETERS), np.zeros((0, 0), OBSERVATION)
        self.places = np.zeros(0, np.int64)
        """Each item's place, or −1."""
        self.population = as_the_prior()
        """The examinees, each in SDs of their own prior."""
        self.abilities = as_the_prior()
        """The same, in SDs of the test's prior."""
        self.engagement = all_engaged()
        """How many of them do not really answer."""

    def align(
        self,
        pool: Pool,
        item_count: int,
        pretest: Ints,
        expected: ItemPrior,
        standard: StoppingRule,
        away: Sequence[int] = (),
    ) -> None:
        """Follow a new bank version, whose `pretest` revisions these are.

        An edited item keeps what it has learnt, and so does one that is only `away` and may come back.
        """
        revisions = np.full(item_count, -1)
        revisions[pool.tables.entries["item"][pretest]] = pretest
        self.places = np.append(self.places, np.full(len(revisions) - len(self.places), -1))
        self._resume_paused(pool)
        taken = self.taken()
        gone = taken[revisions[self.trials["item"][taken]] < 0]
        pausing = np.isin(self.trials["item"][gone], away) & (self.trials["verdict"][gone] == RUNNING)
        self.trials["verdict"][gone[pausing]] = _PAUSED
        self.places[self.trials["item"][gone]] = -1
        self.trials["item"][gone] = -1
        taken = self.taken()
        edited = revisions[self.trials["item"][taken]] != self.trials["revision"][taken]
        self.trials["revision"][taken] = revisions[self.trials["item"][taken]]
        weight = 1.0 if expected.time_weight is None else expected.time_weight
        reweighed = np.abs(self.estimates["time_weight"][taken] - weight) > 1e-6
        self.refit(taken[edited | (reweighed & has_time_slope(self.items)[taken])], pool, expected, standard)

    def refit(self, places: Ints, pool: Pool, expected: ItemPrior, standard: StoppingRule) -> None:
        """Read these places' responses again, under the model that the bank now calls for."""
        for place in places:
            self._describe(place, pool, expected)
            update(self.estimates[place], self.items[place], self.observations[place], True)
            self.trials["criterion"][place] = criterion(self.estimates[place], standard.spread)

    def admit(self, pool: Pool, pretest: Ints, count: int, expected: ItemPrior, spread: float, now: int) -> Ints:
        """Give places to the first `count` of the `pretest` revisions that have none, and return their items.

        The revisions come in the order of their items.
        """
        pretest = pretest[: np.count_nonzero(self.trials["item"] >= 0) + count]
        items = pool.tables.entries["item"][pretest]
        waiting = np.flatnonzero(self.places[items] < 0)[:count]
        self._make_room(len(self.trials) - len(self._free()) + len(waiting), self.observations.shape[1])
        for place, revision in zip(self._free(), pretest[waiting], strict=False):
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

    def wanting(self, standard: StoppingRule) -> Ints:
        """The places whose items need more responses than are on their way."""
        count = self.estimates["count"]
        projected = np.minimum(count * self.trials["criterion"] / standard.cutoff, 2 * count)
        # One that is precise enough and still running needs more to show that its slope is positive.
        projected = np.where(projected > count, projected, _FURTHER * count)
        needed = np.minimum(np.maximum(projected, _FEWEST_TO_FINISH / standard.cutoff), standard.max_responses)
        running = (self.trials["item"] >= 0) & (self.trials["verdict"] == RUNNING)
        return np.flatnonzero(running & (self.trials["in_flight"] < np.maximum(needed - count, 1)))

    def dispatch(self, items: Ints, sides: Ints, now: int) -> None:
        """Count items as served, each to an examinee above (1) or below (−1) its difficulty."""
        self.trials["last_served"][self._travel(items, sides, 1)] = now

    def recall(self, items: Ints, sides: Ints) -> None:
        """Count items as back from sessions that have closed, whether with a usable response or not."""
        self._travel(items, sides, -1)

    def observe(self, items: Ints, observations: Records, standard: StoppingRule, mean: float, sd: float) -> None:
        """Learn from `OBSERVATION` rows, in order. One for an item that has its verdict is passed over.

        `mean` and `sd` are of the test's prior.
        """
        most = min(self.estimates["count"].max(initial=0) + len(items), standard.max_responses)
        self._make_room(len(self.trials), most)
        places = self.places[items]
        _, shift, variance = self.abilities[0].item()
        examinees = mean + sd * shift, sd * sqrt(variance)
        _observe(self.trials, self.estimates, self.items, self.observations, places, observations, standard, *examinees)

    def estimated(self, place: int, item: Item, standard: StoppingRule, routed: bool) -> Item:
        """The item with its present estimates.

        The bank's prior steadies routing, but pulls steep slopes down and shallow ones up, so a finished item is
        fitted again almost without it. Routing and stopping both end a pretest sooner when the slope has come out
        high, and its slope is corrected for that.
        """
        estimate, row = self.estimates[place : place + 1].copy()[0], self.items[place : place + 1].copy()[0]
        if not estimate["count"]:
            return item
        verdict = self.trials["verdict"][place]
        if verdict != RUNNING:
            estimate["prior_precision"][:2] /= (_LOOSENING_IF_PRECISE if verdict == CALIBRATED else _LOOSENING) ** 2
            update(estimate, row, self.observations[place], True)
        log_a, b, time_shift = estimate["point"].tolist()
        log_a_variance, b_variance, _ = estimate["covariance"].diagonal().tolist()
        reach = 1.0 if criterion(self.estimates[place], standard.spread) <= standard.cutoff else 0.5
        bias = (_STOPPING_BIAS + _ROUTING_BIAS * reach * routed) * log_a_variance if verdict == CALIBRATED else 0.0
        a = exp(log_a) / (1 + bias)
        # Far from its examinees, b is a ratio with the slope below, whose variance has this second-order term.
        b_variance += 8 * float(estimate["covariance"][0, 1]) ** 2
        slope = float(estimate["time_weight"]) * a
        own_time = estimate["prior_precision"][2] != _FIXED
        return replace(
            item if scored_on_time(row) else item.on_accuracy_alone(),
            guessing=float(row["guessing"]),
            upper=float(row["upper"]),
            discrimination=min(a, MAX_DISCRIMINATION),
            difficulty=b,
            time_slope=slope if own_time else None,
            time_intercept=time_shift - slope * b if own_time else None,
            discrimination_se=exp(log_a) * sqrt(log_a_variance),
            difficulty_se=sqrt(b_variance),
        )

    def finished(self, pool: Pool, standard: StoppingRule, passed: Status, routed: bool) -> list[Item]:
        """The next revision of each item that has its verdict. One that met the criterion becomes `passed`.

        One that reached the cap without a verdict either way becomes calibrated, and so waits for approval.
        """
        items = []
        for place in np.flatnonzero((self.trials["item"] >= 0) & (self.trials["verdict"] != RUNNING)):
            verdict, count = self.trials["verdict"][place], self.estimates["count"][place]
            reached = self.trials["criterion"][place]
            doubt = f"its criterion is still {reached:.3f}" if reached > standard.cutoff else "it may be flat"
            status, note = {
                CALIBRATED: (passed, f"calibrated on {count} responses"),
                MISKEYED: (Status.REJECTED, f"likely miskeyed: abler examinees did worse, in {count} responses"),
                FLAT: (Status.REJECTED, f"flat: it hardly told abilities apart, in {count} responses"),
                UNDECIDED: (
                    Status.CALIBRATED,
                    Note.of(Cause.NEEDS_REVIEW, f"needs review: {doubt}, at the cap of {count} responses"),
                ),
            }[verdict]
            item = self.estimated(int(place), pool.revisions[self.trials["revision"][place]], standard, routed)
            items.append(replace(item, status=status, note=note))
        return items

    def _free(self) -> Ints:
        return np.flatnonzero((self.trials["item"] < 0) & (self.trials["verdict"] != _PAUSED))

    def _resume_paused(self, pool: Pool) -> None:
        """Give each paused place its item again. What was in flight has come back unseen meanwhile."""
        for place in np.flatnonzero(self.trials["verdict"] == _PAUSED):
            trial = self.trials[place]
            trial["item"], trial["verdict"] = pool.tables.entries["item"][trial["revision"]], RUNNING
            trial["in_flight"] = trial["lean_in_flight"] = 0
            self.places[trial["item"]] = place

    def _describe(self, place: int, pool: Pool, expected: ItemPrior) -> None:
        revision = self.trials["revision"][place]
        self.items[place] = pool.tables.items[revision]
        expected.adapt(self.items[place], pool.revisions[revision], pool.tables.items, pool.revisions)
        estimate, plain = self.estimates[place], expected.time_weight is None
        estimate["time_weight"] = 1.0 if plain else expected.time_weight
        if not scored_on_time(self.items[place]):
            estimate["time_weight"] = estimate["point"][2] = 0.0
        estimate["prior_precision"][2] = 0.25 if has_time_slope(self.items[place]) and not plain else _FIXED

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
    trials: Records,
    estimates: Records,
    items: Records,
    held: Records,
    places: Ints,
    new: Records,
    standard: StoppingRule,
    mean: float,
    sd: float,
) -> None:
    for position in range(len(places)):
        place = places[position]
        if place < 0 or trials[place].verdict != RUNNING:
            continue
        trial, estimate = trials[place], estimates[place]
        if estimate.count < standard.max_responses:
            held[place, estimate.count] = new[position]
            estimate.count += 1
        trial.verdict, trial.criterion = judge(estimate, items[place], held[place], standard, mean, sd)
