"""What routing is told about the pretest items that need more responses."""

import numpy as np

from tempocat.bank.calibration.online.pretests import Pretests
from tempocat.bank.calibration.online.state import DIFFICULTY, LOG_SLOPE, slope_knowledge
from tempocat.bank.calibration.online.verdicts import StoppingRule
from tempocat.compiled import Ints, Record, Records, kernel
from tempocat.engine.cat.state import CANDIDATE

# However well an item's features tell its slope, its own answers must still rise with ability before it is promoted,
# and show it if the item defies them. So routing acts on part of that knowledge only.
_MOST_NARROWING = 0.1  # of the design points' logits, for `nearest`
_MOST_SLOPE_PRECISION = 0.8  # over the cutoff: what the features may add to the precision of log a, for `gain`
_BALANCED = 10  # responses that a new item's balance of sides starts from


def routing_candidates(pretests: Pretests, rule: StoppingRule) -> Records:
    """A `CANDIDATE` row for each item that needs more responses."""
    slots = pretests.needing_responses(rule)
    candidates = np.zeros(len(slots), CANDIDATE)
    _fill(candidates, slots, pretests.trials, pretests.estimates, pretests.items, rule.cutoff)
    return candidates


@kernel
def _fill(candidates: Records, slots: Ints, trials: Records, estimates: Records, items: Records, cutoff: float) -> None:
    for position, slot in enumerate(slots):
        candidate, trial, estimate = candidates[position], trials[slot], estimates[slot]
        candidate.revision = trial.revision
        candidate.discrimination = items[slot].discrimination
        candidate.difficulty = items[slot].difficulty
        candidate.guessing = items[slot].guessing
        candidate.time_weight = estimate.time_weight
        seen = estimate.count + trial.in_flight + _BALANCED
        candidate.side_imbalance = (estimate.side_imbalance + trial.imbalance_in_flight) / seen
        candidate.progress = min(cutoff / trial.criterion, 1.0)
        candidate.waiting = trial.missed_turns
        candidate.narrowing = _MOST_NARROWING * slope_knowledge(estimate, cutoff)
        _set_covariance(candidate, estimate, cutoff)
        if trial.reach > 0.0:
            candidate.reach = trial.reach
            for node, gain in enumerate(trial.gains):
                candidate.gains[node] = round(255 * gain)


@kernel
def _set_covariance(candidate: Record, estimate: Record, cutoff: float) -> None:
    """The covariance of log a and b, with the features' excess precision on log a taken out again."""
    excess = 0.0
    if estimate.feature_precision[LOG_SLOPE]:
        gained = estimate.prior_precision[LOG_SLOPE] - estimate.bank_precision[LOG_SLOPE]
        excess = max(gained - _MOST_SLOPE_PRECISION / cutoff, 0.0)
    slope = estimate.covariance[LOG_SLOPE, LOG_SLOPE]
    cross = estimate.covariance[LOG_SLOPE, DIFFICULTY]
    growth = 1.0 / max(1.0 - excess * slope, 1e-3)
    candidate.covariance[0] = slope * growth
    candidate.covariance[1] = cross * growth
    candidate.covariance[2] = estimate.covariance[DIFFICULTY, DIFFICULTY] + excess * cross * cross * growth
