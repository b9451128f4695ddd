"""A person's log-normal times, answer by answer: which answers are rapid guesses, and what the others say.

Live sessions, files of responses and calibration all go through `follow`, so they judge every answer alike.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tempocat.bank.models import SKIP, scored_on_time
from tempocat.bank.models.credits import best_category
from tempocat.bank.models.lognormal import (
    PACE,
    ability_message,
    add_time,
    add_timeout,
    guess_chance,
    has_times,
    reset,
)
from tempocat.compiled import Flags, Floats, Ints, Record, Records, inline_kernel, kernel, predicate

if TYPE_CHECKING:  # it imports polars, which a live test does without
    from tempocat.bank.ability.patterns import ResponsePatterns

_LEAST_EFFORT = 0.9  # Wise and Kong (2005)


class Paces(NamedTuple):
    """What several people's times show."""

    rapid: Flags
    """By response: whether it is a rapid guess."""
    paces: Records
    """A `PACE` row a person."""


@inline_kernel
def is_judged(item: Record, seconds: float) -> bool:
    """Whether both the item and the answer have a time. `seconds` is NaN or 0 where there is none."""
    return has_times(item.times) and seconds > 0.0


@kernel
def follow(pace: Record, item: Record, answer: int, seconds: float, mean: float, sd: float) -> bool:
    """Take in a person's next answer, and say whether it is a rapid guess. `mean` and `sd` are their prior's.

    A reversed item's `answer` must be turned round already, as in a `RESPONSE` row.
    A skip can be rapid too. Otherwise its time says nothing.
    """
    if not is_judged(item, seconds):
        return False
    is_quick = seconds < min(item.time_limit, item.times.rapid_seconds)
    pace.guessing = guess_chance(pace, item.times, seconds, mean, sd, False) if is_quick else 0.0
    if pace.guessing > 0.5:
        return True
    add_attempt(pace, item, answer, seconds, mean, sd)
    return False


@inline_kernel
def add_attempt(pace: Record, item: Record, answer: int, seconds: float, mean: float, sd: float) -> None:
    """Take in the time of an answer that `is_judged`, and is no rapid guess."""
    if seconds >= item.time_limit:
        add_timeout(pace, item.times, item.time_limit, mean, sd)
    elif answer != SKIP:
        add_time(pace, item.times, answer == best_category(item), seconds, mean, sd)


@predicate
def too_many_guesses(guesses: Any, answers: Any) -> Any:
    """Whether a person is flagged for so many rapid guesses among so many answers. One alone may be a slip."""
    return (guesses > 1) & (answers - guesses < _LEAST_EFFORT * answers)


@predicate
def are_guesses(rapid: Any, right: Any) -> Any:
    """Whether a person's `rapid` answers look like guesses. If nearly all are `right`, they were known beforehand."""
    return 5 * right < 4 * rapid


@inline_kernel
def with_message(pace: Record, mean: float, sd: float) -> tuple[float, float]:
    """The mean and SD of a normal belief about ability, once the times are multiplied into it."""
    precision, shift = ability_message(pace)
    variance = 1.0 / (precision + 1.0 / (sd * sd))
    return variance * (shift + mean / (sd * sd)), variance**0.5


def follow_all(items: Records, rows: Records, starts: Ints, priors: Floats) -> Paces:
    """The first three are as in `ResponsePatterns`, and `priors` has a row a person, of a mean and an SD."""
    found = Paces(np.zeros(len(rows), np.bool_), np.zeros(len(priors), PACE))
    if items["times"]["time_spread"].any():
        _follow_each(items, rows, starts, priors, found.rapid, found.paces)
    return found


def efforts(patterns: "ResponsePatterns", rapid: Flags) -> Floats:
    """Each person's share of answers that are not `rapid`. NaN if none of their answers could be judged."""
    may_judge = (patterns.items["times"]["time_spread"] > 0) | scored_on_time(patterns.items)
    if not may_judge.any():
        return np.full(len(patterns.starts) - 1, np.nan)
    judged = patterns.per_person(may_judge[patterns.rows["item"]] & (patterns.rows["seconds"] > 0)) > 0
    return np.where(judged, 1 - patterns.per_person(rapid) / np.maximum(np.diff(patterns.starts), 1), np.nan)


def is_right(items: Records, item: NDArray[np.integer], answers: NDArray[np.integer]) -> Flags:
    """For each response, whether its answer, as given, to that row of `items` earns full credit."""
    return np.asarray(answers == np.where(items["reversed"], 0, items["categories"] - 1)[item])


def right_rows(items: Records, rows: Records) -> Flags:
    """`is_right` for `RESPONSE` rows, whose answers are turned round already."""
    return np.asarray(rows["answer"] == items["categories"][rows["item"]] - 1)


def guessed(rapid: Flags, right: Flags, owners: Ints) -> Flags:
    """The `rapid` responses of the people whose rapid responses `are_guesses`. The others are evidence of a leak."""
    counts = np.bincount(owners[rapid], minlength=owners.max(initial=-1) + 1)
    rights = np.bincount(owners[rapid & right], minlength=len(counts))
    return np.asarray(rapid & are_guesses(counts, rights)[owners])


def priors_with_times(paces: Records, priors: Floats) -> Floats:
    """Each person's prior, a row of a mean and an SD, times the factor that their times put on ability."""
    combined = np.empty_like(priors)
    _combine_each(paces, priors, combined)
    return combined


@kernel
def _follow_each(items: Records, rows: Records, starts: Ints, priors: Floats, rapid: Flags, paces: Records) -> None:
    for person in range(len(paces)):
        pace, mean, sd = paces[person], priors[person, 0], priors[person, 1]
        reset(pace)
        for position in range(starts[person], starts[person + 1]):
            row = rows[position]
            rapid[position] = follow(pace, items[row.item], row.answer, row.seconds, mean, sd)


@kernel
def _combine_each(paces: Records, priors: Floats, combined: Floats) -> None:
    for person in range(len(paces)):
        combined[person, 0], combined[person, 1] = with_message(paces[person], priors[person, 0], priors[person, 1])
