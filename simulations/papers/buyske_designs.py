"""Buyske's calibration designs, where abilities are known and can be chosen at will (sections 2 and 3).

The estimator and the criterion are the live ones. Only the choice of examinees is the paper's own.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import cos, log, pi, sqrt
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit, logit

from tempocat.bank.calibration.online.estimation import update
from tempocat.bank.calibration.online.item_prior import ItemPrior
from tempocat.bank.calibration.online.pretests import Pretests
from tempocat.bank.calibration.online.state import OBSERVATION, criterion
from tempocat.bank.calibration.online.verdicts import StoppingRule
from tempocat.bank.items import Item
from tempocat.bank.models import draw, evidence, information_parts, parameters
from tempocat.bank.pool import Pool
from tempocat.compiled import Floats, Ints, Record, Records, compiled, kernel
from tempocat.engine.cat.draws import ANSWER, ROUTING, TIME, uniform

_TIME_LIMIT = 30.0  # of an item under SRT; no result depends on it
_PRIOR_SD = 2.0  # of log a and of b: one response's worth, since maximum likelihood has no answer at the start


class PretestDesign(NamedTuple):
    reach: float
    """The logit of the upper design point. 0 draws examinees from N(0, 1) instead."""
    jitter: float
    """The SD of abilities about their design point."""
    step: int
    """Responses between two estimates."""
    cutoff: float
    spread: float
    max_responses: int


def draw_items(count: int, generator: np.random.Generator, timed: bool) -> list[Item]:
    """Draw items with a ~ U(0.5, 2.5) and b ~ N(0, 1), as the paper does."""
    drawn = zip(generator.uniform(0.5, 2.5, count).tolist(), generator.normal(size=count).tolist(), strict=True)
    return [Item(str(number), a, b, _TIME_LIMIT if timed else None) for number, (a, b) in enumerate(drawn)]


def _limiting_criterion(point: float, spread: float, timed: bool) -> float:
    """Eq. 4 times the number of responses, when half are at the chance `point` and half at one minus it."""
    x = float(logit(point))
    return (1 / x**2 + spread) / _information(x, timed)


def optimal_point(spread: float, timed: bool) -> float:
    """The upper design point that minimises eq. 4."""
    return float(minimize_scalar(_limiting_criterion, bounds=(0.5, 0.999), args=(spread, timed)).x)


def d_optimal_point() -> float:
    """The upper design point that maximises the determinant of the 2PL's information."""
    return float(expit(minimize_scalar(lambda x: -x * _information(x, False), bounds=(0, 5)).x))


def _information(x: float, timed: bool) -> float:
    return float(sum(information_parts(parameters([Item("item", 1.0, 0.0, _TIME_LIMIT if timed else None)])[0], x)))


def calibrate(items: Sequence[Item], seeds: Ints, design: PretestDesign) -> Floats:
    """A row for each of the true `items`, which share a model: its estimated a and b, and the responses that it took.

    An item's seed fixes its random numbers, whatever the design.
    """
    pool = Pool(0.0, 1.0)
    trials = Pretests()
    first = np.zeros(1, np.int64)
    pool.apply([Item("new", time_limit=items[0].time_limit)])
    usual = ItemPrior.of(pool.tables.items, first[:0], 0.0, 1.0)
    vague = replace(usual, log_slope_sd=_PRIOR_SD, difficulty_sd=_PRIOR_SD)
    rule = StoppingRule(design.cutoff, design.spread, design.max_responses, 0.0)
    trials.align(pool, 1, first, vague, rule)
    trials.admit(pool, first, 1, vague, rule)
    estimates = trials.estimates[:1].repeat(len(items))
    estimated = trials.items[:1].repeat(len(items))
    held = np.zeros(design.max_responses, OBSERVATION)
    held["weights"][:, 0] = 1.0  # the ability is known, so one point carries its whole posterior
    _calibrate(parameters(items), seeds, design, estimates, estimated, held)
    return np.column_stack([estimated["discrimination"], estimated["difficulty"], estimates["count"]])


@compiled
def _calibrate(
    truth: Records, seeds: Ints, design: PretestDesign, estimates: Records, items: Records, held: Records
) -> None:
    for number in range(len(truth)):
        estimate = estimates[number]
        item = items[number]
        seed = seeds[number]
        finished = False
        while not finished:
            for turn in range(estimate.count, min(estimate.count + design.step, design.max_responses)):
                seen = held[turn]
                seen.mean = _ability(item, design, seed, turn)
                answer, seconds = draw(truth[number], seen.mean, uniform(seed, ANSWER, turn), uniform(seed, TIME, turn))
                seen.category, seen.residual = evidence(item, answer, seconds, False)
                estimate.count += 1
            for refit in (estimate.count == design.max_responses, True):  # a stop must survive a full fit
                update(estimate, item, held, refit)
                finished = (
                    estimate.count == design.max_responses or criterion(estimate, item, design.spread) < design.cutoff
                )
                if refit or not finished:
                    break


@kernel
def _ability(item: Record, design: PretestDesign, seed: int, turn: int) -> float:
    normal = sqrt(-2 * log(uniform(seed, ROUTING, 2 * turn))) * cos(2 * pi * uniform(seed, ROUTING, 2 * turn + 1))
    if design.reach == 0.0:
        return normal
    return float(item.difficulty + (1 - 2 * (turn % 2)) * design.reach / item.discrimination + design.jitter * normal)
