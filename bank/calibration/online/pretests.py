"""The pretest items now being calibrated: each one's responses, estimates and verdict."""

from collections.abc import Sequence
from math import log, sqrt

import numpy as np

from tempocat.bank.ability.population import as_the_prior
from tempocat.bank.calibration.engagement import all_engaged
from tempocat.bank.calibration.features import starting_values
from tempocat.bank.calibration.online.estimation import likelihood_of, update
from tempocat.bank.calibration.online.examinees import unseen_population
from tempocat.bank.calibration.online.feature_priors import MEASUREMENT
from tempocat.bank.calibration.online.item_prior import ItemPrior
from tempocat.bank.calibration.online.published import fit_finally, slope_bias, with_estimates, with_verdict
from tempocat.bank.calibration.online.state import DIFFICULTY, ESTIMATE, LOG_SLOPE, OBSERVATION
from tempocat.bank.calibration.online.trials import (
    TRIAL,
    add_in_flight,
    add_observations,
    add_servings,
    check_slots,
    refit_slots,
    slots_decided,
    slots_in_need,
    stands_for,
)
from tempocat.bank.calibration.online.verdicts import CALIBRATED, RUNNING, StoppingRule
from tempocat.bank.items import Item, Status
from tempocat.bank.models import PARAMETERS, has_time_slope
from tempocat.bank.pool import Pool
from tempocat.compiled import Ints, Record, Records, kernel

_PAUSED = -2  # the verdict in a slot that is kept, without its item, for that item's return
_WHOLE_ROW = np.dtype((np.void, OBSERVATION.itemsize))  # numpy would copy field by field
_VAGUEST = 0.1  # the largest variance of a log slope whose bias is in proportion to it


class Pretests:
    """Parallel arrays with a row for each *slot*. Items take slots in the bank's order, and go by their numbers."""

    def __init__(self, scales: int = 1) -> None:
        self.trials = np.zeros(0, TRIAL)
        self.estimates = np.zeros(0, ESTIMATE)
        self.items = np.zeros(0, PARAMETERS)
        self.observations = np.zeros((0, 0), OBSERVATION)
        self.slots = np.zeros(0, np.int64)
        """Each item's slot, or −1."""
        self.measurements = np.zeros(0, MEASUREMENT)
        """By item."""
        self.population = unseen_population(scales)
        """The examinees who start from the test's prior."""
        self.own_prior_population = unseen_population(scales)
        """Those who start from another, such as a learner's forecast."""
        self.abilities = as_the_prior(scales)
        """The posteriors of them all, as they were scored, in SDs of the test's prior."""
        self.engagement = all_engaged()
        """How many of them do not really answer."""

    def align(
        self, pool: Pool, item_count: int, pretest: Ints, prior: ItemPrior, rule: StoppingRule, away: Sequence[int] = ()
    ) -> None:
        """Follow a new bank version, whose `pretest` revisions these are.

        An edited item keeps its responses, unless its categories have changed or its earlier revision was withdrawn.
        So does one that is only `away`, and may come back.
        """
        revisions = np.full(item_count, -1)
        revisions[pool.tables.entries["item"][pretest]] = pretest
        self.slots = np.append(self.slots, np.full(item_count - len(self.slots), -1))
        self.cover(item_count)
        self._resume_paused(pool)
        taken = self.taken()
        gone = taken[revisions[self.trials["item"][taken]] < 0]
        for slot in gone[self.trials["verdict"][gone] == CALIBRATED]:
            self._measure(slot, pool, rule)
        if len(away):
            pausing = np.isin(self.trials["item"][gone], away) & (self.trials["verdict"][gone] == RUNNING)
            self.trials["verdict"][gone[pausing]] = _PAUSED
        self.slots[self.trials["item"][gone]] = -1
        self.trials["item"][gone] = -1
        taken = self.taken()
        current = revisions[self.trials["item"][taken]]
        edited = current != self.trials["revision"][taken]
        items, entries, tried = pool.tables.items, pool.tables.entries, self.trials["revision"][taken]
        recoded = taken[~stands_for(items[tried], entries[tried], items[current], entries[current])]
        self.estimates[recoded] = np.zeros((), ESTIMATE)
        self.trials["verdict"][recoded] = RUNNING
        self.trials["revision"][taken] = current
        for slot in taken[edited]:
            prior.assign(self.estimates[slot], pool, self.trials["revision"][slot], self.measurements)
        weight = 1.0 if prior.time_weight is None else prior.time_weight
        reweighed = (np.abs(self.estimates["time_weight"][taken] - weight) > 1e-6) & has_time_slope(self.items)[taken]
        self.refit(taken[edited | reweighed], pool, prior, rule)

    def cover(self, item_count: int) -> None:
        """Give so many items a measurement, which is empty for those that had none."""
        if item_count > len(self.measurements):
            self.measurements = np.append(self.measurements, np.zeros(item_count - len(self.measurements), MEASUREMENT))

    def refit(self, slots: Ints, pool: Pool, prior: ItemPrior, rule: StoppingRule) -> None:
        """Read these slots' responses again, under the model that the bank now calls for."""
        for slot in slots.tolist():
            self.items[slot] = prior.model_for(self.estimates[slot], pool, self.trials["revision"][slot])
        if len(slots):  # a test without pretest items need not compile this
            refit_slots(self.trials, self.estimates, self.items, self.observations, slots, rule.spread)

    def admit(self, pool: Pool, pretest: Ints, count: int, prior: ItemPrior, rule: StoppingRule) -> Ints:
        """Give slots to the first `count` of the `pretest` revisions that have none, and return their items.

        The revisions come in the order of their items.
        """
        pretest = pretest[: np.count_nonzero(self.trials["item"] >= 0) + count]
        items = pool.tables.entries["item"][pretest]
        waiting = np.flatnonzero(self.slots[items] < 0)[:count]
        slots = self._free()
        if len(slots) < len(waiting):
            self._make_room(len(self.trials) - len(slots) + len(waiting), self.observations.shape[1])
            slots = self._free()
        slots = slots[: len(waiting)]
        for slot, revision, number in zip(slots, pretest[waiting], items[waiting], strict=True):
            self.slots[number] = slot
            self.trials[slot] = (number, revision, RUNNING, 0.0, 0, 0, 0.0, 0.0, 0.0)
            self.estimates[slot] = np.zeros((), ESTIMATE)
            prior.assign(self.estimates[slot], pool, revision, self.measurements)
        self.refit(slots, pool, prior, rule)
        return items[waiting].astype(np.int64)

    def taken(self) -> Ints:
        """The slots that hold an item."""
        return (self.trials["item"] >= 0).nonzero()[0]

    def needing_responses(self, rule: StoppingRule) -> Ints:
        """The slots whose items need more responses than open sessions will bring."""
        return slots_in_need(self.trials, self.estimates, rule.cutoff, rule.max_responses)

    def count_served(self, items: Ints, sides: Ints, rule: StoppingRule) -> None:
        """Count items as in flight, each to an examinee above (1) or below (−1) its difficulty."""
        add_servings(self.trials, self.estimates, self.slots[items], sides, rule.cutoff, rule.max_responses)

    def count_returned(self, items: Ints, sides: Ints) -> None:
        """Count items as back from sessions that have closed, whether with a usable response or not."""
        add_in_flight(self.trials, self.slots[items], sides, -1)

    def examinees(self, mean: float, sd: float) -> tuple[float, float]:
        """The mean and SD of the examinees' abilities, given those of the test's prior."""
        return _mixture(self.abilities, mean, sd)

    def observe(self, pool: Pool, revisions: Ints, new: Records, rule: StoppingRule, mean: float, sd: float) -> None:
        """Learn from `new` `OBSERVATION` rows in order, which are of these `revisions`.

        One is passed over if its item has failed, or has begun its pretest again. `mean` and `sd` are the test's prior.
        """
        if not len(self.trials):
            return
        slots = self.slots[pool.tables.entries["item"][revisions]]
        most = check_slots(slots, revisions, pool.tables.items, pool.tables.entries, self.trials, self.estimates)
        self._make_room(len(self.trials), min(most + len(new), rule.max_responses))
        examinees = self.examinees(mean, sd)
        add_observations(self.trials, self.estimates, self.items, self.observations, slots, new, rule, *examinees)

    def estimated(self, slot: int, item: Item, rule: StoppingRule) -> Item:
        """The item with its present estimates, which are its final ones once it has a verdict."""
        return self._fitted(slot, item, rule)[0]

    def _fitted(self, slot: int, item: Item, rule: StoppingRule) -> tuple[Item, Record]:
        """The `estimated` item, and the refitted copy of its `ESTIMATE`."""
        estimate = self.estimates.take([slot])[0]
        row = self.items.take([slot])[0]
        verdict = self.trials["verdict"][slot]
        if verdict == RUNNING:
            update(estimate, row, self.observations[slot], True)  # the running estimate is only close enough to route
            return with_estimates(item, estimate, row), estimate
        corrections = fit_finally(estimate, row, self.observations[slot], verdict, rule)
        return with_estimates(item, estimate, row, corrections), estimate

    def forecast(self, pool: Pool, revision: int, prior: ItemPrior) -> Item:
        """A pretest revision with the estimates that it would have before any response."""
        estimate = np.zeros(1, ESTIMATE)[0]
        prior.assign(estimate, pool, revision, self.measurements)
        row = prior.model_for(estimate, pool, revision)
        update(estimate, row, np.zeros(0, OBSERVATION), True)
        return with_estimates(pool.revisions[revision], estimate, row)

    def decided_slots(self) -> Ints:
        """The slots of the items that have their verdicts."""
        return slots_decided(self.trials)

    def finished(self, pool: Pool, rule: StoppingRule, passed: Status) -> list[Item]:
        """The next revision of each item that has its verdict. One that met the criterion becomes `passed`."""
        items = []
        for slot in self.decided_slots().tolist():
            trial = self.trials[slot]
            item, estimate = self._fitted(slot, pool.revisions[trial["revision"]], rule)
            categories = self.observations["category"][slot, : self.estimates["count"][slot]]
            verdict, reached = trial["verdict"], trial["criterion"]
            items.append(with_verdict(item, estimate, verdict, categories, reached, rule.cutoff, passed))
        return items

    def _measure(self, slot: int, pool: Pool, rule: StoppingRule) -> None:
        """Keep what the responses said of an item that has passed."""
        estimate = self.estimates[slot]
        item = pool.revisions[self.trials["revision"][slot]]
        log_slope, slope_precision = likelihood_of(estimate, LOG_SLOPE)
        difficulty, difficulty_precision = likelihood_of(estimate, DIFFICULTY)
        log_slope -= log(1 + slope_bias(rule) * min(1 / slope_precision, _VAGUEST))
        precisions = 0.0 if item.has_fixed_slope else slope_precision, difficulty_precision
        means = 0.0 if item.has_fixed_slope else log_slope, difficulty
        self.measurements[self.trials["item"][slot]] = means, precisions, starting_values(item)

    def _free(self) -> Ints:
        return np.flatnonzero((self.trials["item"] < 0) & (self.trials["verdict"] != _PAUSED))

    def _resume_paused(self, pool: Pool) -> None:
        """Give each paused slot its item again. Whatever was in flight has come back meanwhile, and was not counted."""
        for slot in np.flatnonzero(self.trials["verdict"] == _PAUSED):
            trial = self.trials[slot]
            trial["item"] = pool.tables.entries["item"][trial["revision"]]
            trial["verdict"] = RUNNING
            trial["in_flight"] = trial["imbalance_in_flight"] = 0
            self.slots[trial["item"]] = slot

    def _make_room(self, slots: int, observations: int) -> None:
        held, width = self.observations.shape
        if slots <= held and observations <= width:
            return
        more = max(slots - held, 0)
        self.trials = np.append(self.trials, np.full(more, -1, TRIAL))
        self.estimates = np.append(self.estimates, np.zeros(more, ESTIMATE))
        self.items = np.append(self.items, np.zeros(more, PARAMETERS))
        grown = np.zeros((held + more, max(width, 3 * observations // 2 * (observations > width))), OBSERVATION)
        used = self.estimates["count"].max(initial=0)
        grown.view(_WHOLE_ROW)[:held, :used] = self.observations.view(_WHOLE_ROW)[:, :used]
        self.observations = grown


@kernel
def _mixture(populations: Records, mean: float, sd: float) -> tuple[float, float]:
    """The mean and SD over all scales, of `populations` that are in SDs of a prior with this `mean` and `sd`."""
    shift = within = between = 0.0
    for population in populations:
        shift += population.mean
        within += population.variance
    shift /= len(populations)
    for population in populations:
        between += (population.mean - shift) ** 2
    return mean + sd * shift, sd * sqrt((within + between) / len(populations))
