"""Counting what a stretch of the log holds for each item, and picking out its responses to pretest items.

These run in every round of maintenance, which a simulation has for every few examinees, so they are compiled.
"""

import numpy as np

from tempocat.bank.calibration.online.state import OBSERVATION
from tempocat.compiled import Flags, Floats, Ints, Records, compiled, kernel
from tempocat.engine.cat.state import PRETEST, UNANSWERED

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
UNTRIED = np.array((0, 0, -1, -1, np.nan, 0), TALLY)


@compiled
def served_items(revisions: Ints, sides: Ints, entries: Records) -> tuple[Ints, Ints, Ints]:
    """Of the servings of these revisions: the scored items, the pretest items, and the sides of the latter."""
    found = np.empty((3, len(revisions)), np.int64)
    scored = tried = 0
    for position in range(len(revisions)):
        if not 0 <= revisions[position] < len(entries):
            raise IndexError("a revision was served that the bank does not have")
        item = entries[revisions[position]].item
        if sides[position]:
            found[1, tried] = item
            found[2, tried] = sides[position]
            tried += 1
        else:
            found[0, scored] = item
            scored += 1
    return found[0, :scored], found[1, :tried], found[2, :tried]


@kernel
def count_answers(tallies: Records, revisions: Ints, entries: Records, pretesting: bool) -> None:
    """Count an answer to each of these revisions."""
    for revision in revisions:
        if not (0 <= revision < len(entries) and entries[revision].item < len(tallies)):
            raise IndexError("a revision was answered that the bank does not have")
        entry = entries[revision]
        tallies[entry.item].responses += 1
        tallies[entry.item].pretest_responses += pretesting and entry.pretest


@kernel
def copy_progress(tallies: Records, trials: Records, estimates: Records) -> None:
    """Bring up to date the tallies of the items that are being pretested."""
    for slot in range(len(trials)):
        if trials[slot].item >= 0:
            tally = tallies[trials[slot].item]
            tally.used = estimates[slot].count
            tally.criterion = trials[slot].criterion


@compiled
def returned_items(steps: Records, entries: Records) -> tuple[Ints, Ints]:
    """The item and the side of each of these steps that is a pretest."""
    found = np.empty((2, len(steps)), np.int64)
    count = 0
    for step in steps:
        if step.role == PRETEST:
            found[0, count] = entries[step.revision].item
            found[1, count] = step.side
            count += 1
    return found[0, :count], found[1, :count]


def pretest_observations(
    sessions: Records, steps: Records, posteriors: Records, doubts: Floats, trusted: Flags, rapid: Flags
) -> tuple[Ints, Records]:
    """The revisions and `OBSERVATION` rows of the `trusted` sessions' pretest answers, less the `rapid` steps.

    `posteriors` has each session's `POSTERIOR` row, and `doubts` each step's chance of being a click at random.
    """
    revisions = np.empty(len(steps), np.int64)
    observations = np.empty(len(steps), OBSERVATION)
    count = _fill_observations(revisions, observations, sessions, steps, posteriors, doubts, trusted, rapid)
    return revisions[:count], observations[:count]


@kernel
def _fill_observations(
    revisions: Ints,
    observations: Records,
    sessions: Records,
    steps: Records,
    posteriors: Records,
    doubts: Floats,
    trusted: Flags,
    rapid: Flags,
) -> int:
    first = count = 0
    for number in range(len(sessions)):
        session, posterior = sessions[number], posteriors[number]
        for position in range(first, first + session.length):
            step = steps[position]
            if step.role != PRETEST or step.answer == UNANSWERED or rapid[position] or not trusted[number]:
                continue
            revisions[count] = step.revision
            seen = observations[count]
            seen.mean, seen.sd = posterior.mean, posterior.sd
            seen.category, seen.residual = step.category, step.residual
            seen.doubt = doubts[position]
            for point in range(len(posterior.weights)):
                seen.weights[point] = posterior.weights[point]
            count += 1
        first += session.length
    return count
