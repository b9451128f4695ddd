"""Marginal maximum likelihood by the paper's EM, whose M step is in closed form (section 3).

With x = weight·(θ − δ), a score s has the log density s·x + f(x), where f(x) = −log(2 sinh(x)/x) is even. So f lies
above the parabola through x̂ with curvature f′(x̂)/(2x̂), and maximising that in its place cannot lower the likelihood.
(Equation 46 prints the curvature as f′(x̂), which is not a minorizer.) An answer without a time has the same form, with
s = ±½ and f(x) = −log(2 cosh(x/2)).
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from tempocat.bank.models import SKIP
from tempocat.bank.models.times import signed_score_terms
from tempocat.bank.responses import Responses, Timeouts, check_timeouts
from tempocat.compiled import Flags, Floats, Ints, compiled
from tempocat.errors import DataError

_REACH = 8.0  # population SDs that the quadrature covers each way
_WIDEST = 100.0  # population SD, in logits
_MOST_ENTRIES = 2**21  # of a persons × nodes block


@dataclass(frozen=True, slots=True)
class EmEstimates:
    """Difficulties, which average zero, and the normal population on their scale."""

    difficulty: Floats
    mean: float
    variance: float
    log_likelihoods: Floats
    """One for each accepted step. The last is that of these estimates."""
    passes: int
    converged: bool


class _Step(NamedTuple):
    point: Floats
    """The difficulties, then the population's mean and SD."""
    log_likelihood: float
    change: Floats
    """What one EM iteration adds to the point."""


@dataclass(frozen=True, slots=True)
class _Scores:
    """The sufficient statistics. A *cell* is a difficulty, met under one weight, with or without a time."""

    counts: Any  # sparse, persons × cells
    person_total: Floats
    difficulty_total: Floats
    difficulty: Ints
    weight: Floats
    timed: Flags


def maximise(
    responses: Responses,
    difficulty: NDArray[np.integer],
    weight: Floats,
    timeouts: Timeouts,
    *,
    accelerate: bool = True,
    tolerance: float = 1e-7,
    iterations: int = 2000,
) -> EmEstimates:
    """Fit the model in which each response has the numbered `difficulty` with the discrimination `weight`.

    Stops when an EM step moves no parameter by `tolerance`, or after about `iterations` passes over the data.
    """
    scores = _sufficient_statistics(responses, difficulty, weight, timeouts)
    step = _step(scores, np.append(np.zeros(len(scores.difficulty_total)), [0.0, 1.0]))
    history = [step.log_likelihood]
    passes = 1
    reach = 1.0
    while not (converged := bool(np.abs(step.change).max() < tolerance)) and passes < iterations:
        before = step
        step = _step(scores, step.point + step.change)
        history.append(step.log_likelihood)
        passes += 1
        if accelerate and len(history) % 3 == 0:
            leap = _step(scores, _extrapolate(before, step, reach))
            passes += 1
            if leap.log_likelihood >= step.log_likelihood:
                step = leap
                reach = 4 * reach
                history.append(step.log_likelihood)
            else:
                reach = max(reach / 4, 1.0)
    mean, sd = step.point[-2:].tolist()
    return EmEstimates(step.point[:-2], mean, sd**2, np.array(history), passes, converged)


def _extrapolate(first: _Step, second: _Step, reach: float) -> Floats:
    """Where two successive steps are heading, by SQUAREM with a step length of at most `reach`."""
    bend = second.change - first.change
    length = np.clip(np.linalg.norm(first.change) / max(float(np.linalg.norm(bend)), 1e-300), 1.0, reach)
    point: Floats = first.point + 2 * length * first.change + length**2 * bend
    point[-1] = np.clip(point[-1], second.point[-1] / 2, second.point[-1] * 2)
    return point


def _sufficient_statistics(
    responses: Responses, difficulty: NDArray[np.integer], weight: Floats, timeouts: Timeouts
) -> _Scores:
    check_timeouts(timeouts)
    expired = (responses.answer == SKIP) | (responses.seconds >= responses.time_limit)
    timed = np.where(expired, timeouts == "zero", responses.seconds > 0)
    residual = np.where(expired, 0.0, 1.0 - responses.seconds / responses.time_limit)
    score = np.where(~expired & (responses.answer == 1), 1.0, -1.0) * np.where(timed, residual, 0.5)

    extreme = np.abs(np.bincount(difficulty, score)) >= np.bincount(difficulty, np.where(timed, 1.0, 0.5))
    if extreme.any():
        item = responses.items[responses.item[extreme[difficulty].argmax()]]
        raise DataError(f"item {item!r} has no finite difficulty: its answers are all alike, and none has a time")
    cells, cell = np.unique(np.column_stack([difficulty, weight, timed]), axis=0, return_inverse=True)
    return _Scores(
        counts=sparse.csr_array((np.ones(len(cell)), (responses.person, cell))),
        person_total=np.bincount(responses.person, weight * score).astype(float),
        difficulty_total=np.bincount(difficulty, weight * score).astype(float),
        difficulty=cells[:, 0].astype(np.int64),
        weight=cells[:, 1].copy(),
        timed=cells[:, 2].astype(bool),
    )


def _step(scores: _Scores, point: Floats) -> _Step:
    """One EM iteration from `point`."""
    difficulty = point[:-2]
    (nodes, log_prior) = _quadrature(scores, *point[-2:])
    logits = scores.weight[:, None] * (nodes - difficulty[scores.difficulty, None])
    heights, curvatures = _minorize(logits, scores.timed)
    log_likelihood, people, expected_counts = _expect(scores, nodes, log_prior, heights)
    log_likelihood -= float(scores.difficulty_total @ difficulty)

    precision = 2 * scores.weight[:, None] ** 2 * curvatures * expected_counts
    moment, mass = (np.bincount(scores.difficulty, by_cell) for by_cell in (precision @ nodes, precision.sum(axis=1)))
    difficulty = (scores.difficulty_total + moment) / mass  # eq. 51
    mean = np.average(nodes, weights=people)
    sd = np.sqrt(np.average((nodes - mean) ** 2, weights=people))
    # Shifting people and items together changes nothing, so the origin is put at the mean difficulty.
    return _Step(point, log_likelihood, np.append(np.append(difficulty, mean) - difficulty.mean(), sd) - point)


def _quadrature(scores: _Scores, mean: float, sd: float) -> tuple[Floats, Floats]:
    """Even nodes closer than the narrowest posterior's SD, where the trapezoid rule is exact to rounding."""
    if sd > _WIDEST:
        raise DataError("the population's variance has no finite estimate: people are all right or all wrong")
    most_information = (scores.counts @ scores.weight**2).max() / 3
    each_way = int(1.3 * _REACH * np.sqrt(1.0 + sd**2 * most_information)) + 20
    z, spacing = np.linspace(-_REACH, _REACH, 2 * each_way + 1, retstep=True)
    return mean + sd * z, np.log(spacing / np.sqrt(2 * np.pi)) - z**2 / 2


def _expect(scores: _Scores, nodes: Floats, log_prior: Floats, heights: Floats) -> tuple[float, Floats, Floats]:
    """The part of the log likelihood that involves ability, and the people expected at each node: all, and by cell."""
    log_likelihood = 0.0
    people = np.zeros(len(nodes))
    expected_counts = np.zeros(heights.shape)
    block = _MOST_ENTRIES // len(nodes) + 1
    for first in range(0, len(scores.person_total), block):
        counts = scores.counts[first : first + block]
        joint = counts @ heights + np.outer(scores.person_total[first : first + block], nodes) + log_prior
        peak = joint.max(axis=1, keepdims=True)
        posterior = np.exp(joint - peak)
        marginal = posterior.sum(axis=1, keepdims=True)
        posterior /= marginal
        log_likelihood += float(np.sum(peak + np.log(marginal)))
        people += posterior.sum(axis=0)
        expected_counts += counts.T @ posterior
    return log_likelihood, people, expected_counts


@compiled
def _minorize(logits: Floats, timed: Flags) -> tuple[Floats, Floats]:
    """f(x) and f′(x)/(2x), for each cell and node. The derivative is minus the expected score."""
    heights, curvatures = np.empty(logits.shape), np.empty(logits.shape)
    for cell in range(logits.shape[0]):
        for node in range(logits.shape[1]):
            x = max(abs(logits[cell, node]), 1e-7)
            height, expected = signed_score_terms(x, timed[cell])
            heights[cell, node] = height
            curvatures[cell, node] = -expected / (2 * x)
    return heights, curvatures
