"""Whether one group takes longer than equally able members of the other, and what the time limits cost each."""

from dataclasses import replace
from math import exp, nan
from typing import NamedTuple

import numpy as np

from tempocat.bank.ability.patterns import ResponsePatterns
from tempocat.bank.fairness.sample import FOCAL, REFERENCE, GroupedResponses
from tempocat.bank.items import Item
from tempocat.compiled import Flags, Floats, Ints, Records
from tempocat.latency.index import compare, compare_sorted


class TimeComparison(NamedTuple):
    """The groups' times on the same item at the same ability, over all items. NaN without times to compare."""

    pi: float = nan
    """The probabilistic index: the chance that the focal examinee is the slower, with half the chance of a tie."""
    p_value: float = nan
    """For no difference. It compares people, since one person's times are not independent."""
    ratio: float = nan
    """The focal group's times over the reference group's. A timeout counts as the limit, which draws this to 1."""


class ClockCost(NamedTuple):
    """How much lower a group's mean ability is than from its answers alone, with timeouts left out."""

    timeouts: float = nan
    """From counting timeouts as wrong."""
    speed: float = nan
    """What scoring the times adds to that, or would add if time counted."""
    total: float = nan
    """As the test is scored."""
    total_se: float = nan


def compare_times(sample: GroupedResponses, stratum: Ints) -> tuple[Records, TimeComparison]:
    """A `latency.tally.TALLY` record for each item, and the comparison over all of them."""
    timed = np.flatnonzero(~np.isnan(sample.seconds))
    timed = timed[sample.seconds[timed].argsort()]
    strata = int(stratum.max()) + 1
    item = sample.item[timed]
    cell = item * strata + stratum[timed]
    focal = sample.group[timed] == FOCAL
    owner = np.arange(len(sample.items) * strata) // strata
    by_item = compare_sorted(sample.seconds[timed], focal, cell, owner, len(sample.items), "small-sample")
    compared = ~np.isnan(by_item["pi"])
    if not compared.any():
        return by_item, TimeComparison()
    pi = np.average(by_item["pi"][compared], weights=np.bincount(item, minlength=len(compared))[compared])
    log_seconds = _centred(np.log(sample.seconds[timed]), cell)
    membership = _centred(focal.astype(np.float64), cell)
    ratio = exp(membership @ log_seconds / (membership @ membership))
    _, first, person = np.unique(sample.responses.person[timed], return_index=True, return_inverse=True)
    slowness = np.bincount(person, log_seconds) / np.bincount(person)
    test = compare(slowness[~focal[first]], slowness[focal[first]], method="small-sample")
    return by_item, TimeComparison(float(pi), test.p_value, ratio)


def clock_costs(
    sample: GroupedResponses, scored: Flags, prior: tuple[float, float], time_counts: bool, timeouts_zero: bool
) -> list[ClockCost]:
    """The cost to the reference group and to the focal group, in units of ability.

    `scored` marks the responses that count, whose items must have parameters. The rest says how the test is scored.
    """
    profiles = len(sample.profile_group)
    priors = np.tile(np.array(prior, np.float64), (profiles, 1))
    # An item without parameters is never scored, but it needs a row.
    items = [item if item.discrimination else Item(item.id, 1.0, 0.0) for item in sample.items]
    answer = np.where(sample.timeout, sample.category, sample.responses.answer)
    responses = replace(sample.responses, answer=answer.astype(np.int8))

    def patterns(counted: Flags) -> ResponsePatterns:
        owners = np.where(counted, sample.profile, -1)
        return ResponsePatterns.of(responses, items, owners, np.full(profiles, timeouts_zero))

    whole = patterns(scored)
    unhurried = patterns(scored & ~sample.timeout).without_times().estimates(priors)[:, 0]
    on_accuracy = whole.without_times().estimates(priors)[:, 0]
    with_times = whole.estimates(priors)[:, 0] if whole.has_times else on_accuracy
    costs = []
    for group in REFERENCE, FOCAL:
        members = sample.profile_group == group
        timeouts = (unhurried - on_accuracy)[members]
        speed = (on_accuracy - with_times)[members]
        total = timeouts + speed * time_counts
        error = total.std() / np.sqrt(max(len(total) - 1, 1))
        costs.append(ClockCost(float(timeouts.mean()), float(speed.mean()), float(total.mean()), float(error)))
    return costs


def _centred(values: Floats, cell: Ints) -> Floats:
    """Each value less the mean of its cell."""
    return values - np.bincount(cell, values)[cell] / np.bincount(cell)[cell]
