"""Whether the responses show guessing: a floor under the chance of a right answer, as in the 3PL.

Fitting the 3PL costs more than the 2PL did, so a score test at the 2PL's estimates decides whether to try it.

A population with few weak persons, as when ability is skewed to the right, looks like a floor too. The 3PL then wins
though nobody guesses, and its slopes are far too steep. So when the 3PL has won, the two are compared again with
the population's shape estimated.
"""

from dataclasses import replace

import numpy as np

from tempocat.bank.calibration.batch.families import Family, Solution, Solver
from tempocat.bank.calibration.batch.inputs import CalibrationInputs
from tempocat.bank.calibration.batch.mml.free_shape import fit_with_free_shape
from tempocat.bank.models.coefficients import two_pl_probability

_TESTED_FLOOR = 0.15
_WORTH_TRYING = 0.8  # the statistic treats abilities as known, so without guessing its SD is well under 1
_CLEARLY_LOWER = 4.0  # AIC
_CHOICE_FLOOR = 0.12  # mean guessing from which items look like multiple choice; a free shape lowers a true 0.2
_OVERRULES_CHOICE_FLOOR = 10.0  # AIC
_FEWEST_FOR_SHAPE = 300  # responses to the median item; with fewer, a fit with a free shape loses real guessing


def try_guessing(solver: Solver, two_pl: Solution) -> Solution | None:
    """The 3PL's fit, or None if the items cannot have guessing or nothing suggests that they do."""
    inputs = solver.inputs
    timed_anchors = (item.has_time_slope and item.discrimination and item.time_slope != 0 for item in inputs.items)
    if not inputs.may_guess.any() or inputs.has_credits.any() or any(timed_anchors):
        return None  # no model has both guessing and time
    if anchors_guess(inputs) or score_statistic(two_pl) > _WORTH_TRYING:
        return solver.solve(Family.THREE_PL)
    return None


def case_for_guessing(three_pl: Solution, two_pl: Solution) -> str:
    """Why the 3PL is to be preferred, or nothing if it is not. New items are taken to be like their anchors."""
    gain = two_pl.aic - three_pl.aic
    if gain > _CLEARLY_LOWER:
        return f"The answers show guessing, of {three_pl.guessing:.2f} on average: the 3PL lowers AIC by {gain:,.0f}."
    if anchors_guess(three_pl.inputs) and gain > -_CLEARLY_LOWER:
        return "The anchors have guessing, and the new items' answers agree with that."
    return ""


def case_against_guessing(three_pl: Solution, two_pl: Solution) -> str:
    """Why the 3PL's lower AIC is owed to the population's shape and not to guessing, or nothing if it is not.

    Both models get a population of their own shape, since people may be skewed and guess too. On a short test they then
    fit almost alike, but only real guessing tends to stay at the level of multiple choice. If it stays there, the 2PL
    must win by a wide margin. Anchors that have guessing settle the matter without a fit.
    """
    inputs = three_pl.inputs
    if anchors_guess(inputs) or np.median(inputs.sample.counts[inputs.may_guess]) < _FEWEST_FOR_SHAPE:
        return ""
    shaped = fit_with_free_shape(two_pl.fit)
    without_floor = replace(two_pl, fit=shaped.mode)
    with_floor = replace(three_pl, fit=fit_with_free_shape(three_pl.fit).mode)
    margin = _OVERRULES_CHOICE_FLOOR if with_floor.guessing >= _CHOICE_FLOOR else 0.0
    if with_floor.aic - without_floor.aic <= margin:  # neither counts the shape's parameters, which both have
        return ""
    return (
        f"The 3PL lowers AIC by {two_pl.aic - three_pl.aic:,.0f}, but abilities that are not normal "
        f"(skewness {shaped.skewness:+.1f}) explain the answers better than guessing does."
    )


def anchors_guess(inputs: CalibrationInputs) -> bool:
    """Whether most of the right-or-wrong anchors have a guessing parameter."""
    return bool(
        2 * sum(item.guessing > 0 for item in inputs.items) > (inputs.anchored & ~inputs.is_partial_credit).sum()
    )


def score_statistic(two_pl: Solution) -> float:
    """The excess of right answers where they are least expected, in standard errors, over all estimated items.

    Each item's own slope and intercept are projected out, since the 2PL has already bent them towards any floor.
    """
    inputs, evaluation = two_pl.inputs, two_pl.fit.evaluation
    tested = inputs.may_guess & ~inputs.constant
    line = np.vander(evaluation.curves.nodes, 2)
    counts = evaluation.expected.counts.reshape(len(tested), -1, 2, len(line))[tested].sum(axis=2)
    answers = counts.sum(axis=1)
    right = counts[:, 1]
    chance = two_pl_probability(two_pl.fit.coefficients[tested, None], evaluation.curves.nodes)
    variance = answers * chance * (1 - chance)
    weight = 1 / (_TESTED_FLOOR + (1 - _TESTED_FLOOR) * chance)
    information = np.einsum("iq,qj,qk->ijk", variance, line, line) + 1e-9 * np.eye(2)
    weight -= np.linalg.solve(information, ((variance * weight) @ line)[:, :, None])[:, :, 0] @ line.T
    return float(((right - answers * chance) * weight).sum() / np.sqrt((variance * weight**2).sum() + 1e-9))
