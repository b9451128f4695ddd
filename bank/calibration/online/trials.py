"""The progress of each item's pretest, and the kernels that keep it up to date in every round of maintenance.

`trials`, `estimates` and `items` are the parallel arrays of `Pretests`, with a row for each slot.
"""

from typing import Any

import numpy as np

from tempocat.bank.calibration.online.estimation import update
from tempocat.bank.calibration.online.state import GAIN_NODES, LOG_SLOPE, criterion
from tempocat.bank.calibration.online.steps import tabulate_gains
from tempocat.bank.calibration.online.verdicts import CALIBRATED, RUNNING, StoppingRule, judge
from tempocat.bank.models.design import offset_count
from tempocat.compiled import Ints, Record, Records, compiled, inline_kernel, kernel, predicate

TRIAL = np.dtype(
    [
        ("item", np.int64),  # −1 in a free slot
        ("revision", np.int64),
        ("verdict", np.int64),
        ("criterion", np.float64),
        ("in_flight", np.int64),  # times served to sessions that have not closed
        ("imbalance_in_flight", np.int64),  # of those, examinees above its difficulty less those below it
        ("missed_turns", np.float64),  # servings that it has lately been short of an equal share; it may be negative
        ("reach", np.float64),  # as `tabulate_gains` gives this and the next; 0 for an item without offsets
        ("gains", np.float64, (GAIN_NODES,)),
    ]
)
"""The progress of one item's pretest."""
_FEWEST_TO_FINISH = 9.0  # over the cutoff: about what the best design would need
_FEWEST_IF_SLOPE_KNOWN = 6.5
_FURTHER = 1.2
# The share of its missed turns that an item keeps when it is served. With 1 all would get equal shares, and those that
# suit few examinees would spend them on the others. With 0 an item's priority would swing, which spoils the matches.
_KEPT = 0.9
_TABULATE_EVERY = 4  # responses


@predicate
def stands_for(item: Record, entry: Record, later: Record, later_entry: Record) -> Any:
    """Whether an answer to a revision of an item means the same in a `later` one, and was not withdrawn for it.

    Each revision is a `PARAMETERS` row with its `ENTRY` row. It also takes four arrays.
    """
    same_categories = (item["categories"] == later["categories"]) & (item["reversed"] == later["reversed"])
    return same_categories & (entry["withdrawn"] > later_entry["born"])


@compiled
def slots_in_need(trials: Records, estimates: Records, cutoff: float, max_responses: int) -> Ints:
    """The slots whose items need more responses than open sessions will bring."""
    slots = np.empty(len(trials), np.int64)
    found = 0
    for slot in range(len(trials)):
        if _is_in_need(trials[slot], estimates[slot], cutoff, max_responses):
            slots[found] = slot
            found += 1
    return slots[:found]


@compiled
def slots_decided(trials: Records) -> Ints:
    """The slots whose items have their verdicts."""
    slots = np.empty(len(trials), np.int64)
    found = 0
    for slot in range(len(trials)):
        slots[found] = slot
        found += trials[slot].item >= 0 and trials[slot].verdict != RUNNING
    return slots[:found]


@inline_kernel
def _is_in_need(trial: Record, estimate: Record, cutoff: float, max_responses: int) -> bool:
    if trial.item < 0 or trial.verdict != RUNNING:
        return False
    count = estimate.count
    projected = count * trial.criterion / cutoff
    # One that is precise enough and still running needs more to show that its slope is positive.
    projected = min(projected, 2 * count) if projected > count else _FURTHER * count
    fewest = _FEWEST_IF_SLOPE_KNOWN if estimate.feature_precision[LOG_SLOPE] else _FEWEST_TO_FINISH
    needed = min(max(projected, fewest / cutoff), max_responses)
    return bool(trial.in_flight < max(needed - count, 1))


@kernel
def add_servings(
    trials: Records, estimates: Records, slots: Ints, sides: Ints, cutoff: float, max_responses: int
) -> None:
    """Put servings in flight, and charge them against an equal share for each item in need. Slot −1 is none."""
    served = needing = 0
    for slot in slots:
        served += slot >= 0
    for slot in range(len(trials)):
        needing += _is_in_need(trials[slot], estimates[slot], cutoff, max_responses)
    for slot in range(len(trials)):
        if _is_in_need(trials[slot], estimates[slot], cutoff, max_responses):
            trials[slot].missed_turns += served / needing
    for slot in slots:
        if slot >= 0:
            trials[slot].missed_turns = (trials[slot].missed_turns - 1.0) * _KEPT
    add_in_flight(trials, slots, sides, 1)


@kernel
def add_in_flight(trials: Records, slots: Ints, sides: Ints, direction: int) -> None:
    """Add (`direction` 1) servings, or take away (−1) some that are back. Slot −1 is none."""
    for position in range(len(slots)):
        if slots[position] < 0:
            continue
        trial = trials[slots[position]]
        trial.in_flight = max(trial.in_flight + direction, 0)  # it may have been served in an earlier pretest
        trial.imbalance_in_flight += direction * sides[position]


@kernel
def check_slots(
    slots: Ints, revisions: Ints, bank: Records, entries: Records, trials: Records, estimates: Records
) -> int:
    """Set to −1 the slot of each revision that was withdrawn for the one on trial, or has other categories than it.

    `bank` and `entries` have a row for each revision. Returns the most responses that any of the other slots holds.
    """
    most = 0
    for position in range(len(slots)):
        slot, served = slots[position], revisions[position]
        if slot < 0:
            continue
        tried = trials[slot].revision
        if stands_for(bank[served], entries[served], bank[tried], entries[tried]):
            most = max(most, estimates[slot].count)
        else:
            slots[position] = -1
    return most


@compiled
def refit_slots(trials: Records, estimates: Records, items: Records, held: Records, slots: Ints, spread: float) -> None:
    """Read again all the `OBSERVATION` rows that are `held` in these slots. Their verdicts stand."""
    for slot in slots:
        trial, estimate, item = trials[slot], estimates[slot], items[slot]
        update(estimate, item, held[slot], True)
        trial.criterion = criterion(estimate, item, spread)
        trial.reach = tabulate_gains(estimate, item, spread, trial.gains) if offset_count(item) else 0.0


@compiled
def add_observations(
    trials: Records,
    estimates: Records,
    items: Records,
    held: Records,
    slots: Ints,
    new: Records,
    rule: StoppingRule,
    mean: float,
    sd: float,
) -> None:
    """Add the `new` `OBSERVATION` rows to those `held` in their `slots`, and judge each item as it gets one.

    An item that has passed keeps the responses that were on their way, for its final fit.
    """
    for position in range(len(slots)):
        slot = slots[position]
        if slot < 0 or trials[slot].verdict not in (RUNNING, CALIBRATED):
            continue
        trial, estimate = trials[slot], estimates[slot]
        if estimate.count < rule.max_responses:
            held[slot, estimate.count] = new[position]
            estimate.count += 1
        if trial.verdict == CALIBRATED:
            continue
        trial.verdict, trial.criterion = judge(estimate, items[slot], held[slot], rule, mean, sd)
        if trial.reach > 0.0 and estimate.count % _TABULATE_EVERY == 0:
            trial.reach = tabulate_gains(estimate, items[slot], rule.spread, trial.gains)
