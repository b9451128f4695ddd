"""The progress of each item's pretest, and the kernels that keep it up to date in every round of maintenance.

`trials`, `estimates` and `items` are the parallel arrays of `Pretests`, with a row for each slot.
"""

from typing import Any

import numpy as np

from tempocat.bank.calibration.online.state import GAIN_NODES, LOG_SLOPE
from tempocat.bank.calibration.online.steps import tabulate_gains
from tempocat.bank.calibration.online.verdicts import RUNNING, StoppingRule, judge
from tempocat.compiled import Ints, Record, Records, compiled, kernel, predicate

TRIAL = np.dtype(
    [
        ("item", np.int64),  # −1 in a free slot
        ("revision", np.int64),
        ("verdict", np.int64),
        ("criterion", np.float64),
        ("in_flight", np.int64),  # times served to sessions that have not closed
        ("imbalance_in_flight", np.int64),  # of those, examinees above its difficulty less those below it
        ("last_served", np.int64),  # how many sessions had started by then
        ("reach", np.float64),  # as `tabulate_gains` gives this and the next; 0 for an item without offsets
        ("gains", np.float64, (GAIN_NODES,)),
    ]
)
"""The progress of one item's pretest."""
_FEWEST_TO_FINISH = 9.0  # over the cutoff: about what the best design would need
_FEWEST_IF_SLOPE_KNOWN = 6.5
_FURTHER = 1.2
_TABULATE_EVERY = 4  # responses


@predicate
def same_categories(item: Record, other: Record) -> Any:
    """Whether a category of one `PARAMETERS` row means the same in the other. It also takes two arrays."""
    return (item["categories"] == other["categories"]) & (item["reversed"] == other["reversed"])


@compiled
def slots_in_need(trials: Records, estimates: Records, cutoff: float, max_responses: int) -> Ints:
    """The slots whose items need more responses than open sessions will bring."""
    slots = np.empty(len(trials), np.int64)
    found = 0
    for slot in range(len(trials)):
        trial, estimate = trials[slot], estimates[slot]
        if trial.item < 0 or trial.verdict != RUNNING:
            continue
        count = estimate.count
        projected = count * trial.criterion / cutoff
        # One that is precise enough and still running needs more to show that its slope is positive.
        projected = min(projected, 2 * count) if projected > count else _FURTHER * count
        fewest = _FEWEST_IF_SLOPE_KNOWN if estimate.feature_precision[LOG_SLOPE] else _FEWEST_TO_FINISH
        needed = min(max(projected, fewest / cutoff), max_responses)
        if trial.in_flight < max(needed - count, 1):
            slots[found] = slot
            found += 1
    return slots[:found]


@kernel
def add_in_flight(trials: Records, slots: Ints, sides: Ints, direction: int, now: int) -> None:
    """Add (`direction` 1) servings that were made `now`, or take away (−1) some that are back. Slot −1 is none."""
    for position in range(len(slots)):
        if slots[position] < 0:
            continue
        trial = trials[slots[position]]
        trial.in_flight = max(trial.in_flight + direction, 0)  # it may have been served in an earlier pretest
        trial.imbalance_in_flight += direction * sides[position]
        if direction > 0:
            trial.last_served = now


@kernel
def check_slots(slots: Ints, revisions: Ints, bank: Records, items: Records, estimates: Records) -> int:
    """Set to −1 the slot of each revision whose item has other categories by now. `bank` has a row for each revision.

    Returns the most responses that any of the other slots holds.
    """
    most = 0
    for position in range(len(slots)):
        slot = slots[position]
        if slot >= 0 and same_categories(bank[revisions[position]], items[slot]):
            most = max(most, estimates[slot].count)
        else:
            slots[position] = -1
    return most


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
    """Add the `new` `OBSERVATION` rows to those `held` in their `slots`, and judge each item as it gets one."""
    for position in range(len(slots)):
        slot = slots[position]
        if slot < 0 or trials[slot].verdict != RUNNING:
            continue
        trial, estimate = trials[slot], estimates[slot]
        if estimate.count < rule.max_responses:
            held[slot, estimate.count] = new[position]
            estimate.count += 1
        trial.verdict, trial.criterion = judge(estimate, items[slot], held[slot], rule, mean, sd)
        if trial.reach > 0.0 and estimate.count % _TABULATE_EVERY == 0:
            trial.reach = tabulate_gains(estimate, items[slot], rule.spread, trial.gains)
