"""A solution as items on the bank's scale, with standard errors and a verdict on each."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import expit

from tempocat.bank.calibration.batch.families import SLOPE_SPREAD, Family, Solution
from tempocat.bank.calibration.batch.mml.design import loading, widened
from tempocat.bank.calibration.batch.mml.fitting import Covariance
from tempocat.bank.calibration.batch.mml.standard_errors import observed_covariance, standard_errors
from tempocat.bank.calibration.batch.screening.flatness import feedback, flat_chances
from tempocat.bank.calibration.batch.screening.rises import rises
from tempocat.bank.calibration.batch.screening.verdicts import ItemEvidence, shows_one_ability, verdict
from tempocat.bank.items import MAX_DISCRIMINATION, Item, Status
from tempocat.bank.models import parameters
from tempocat.bank.models.coefficients import (
    GUESSING,
    INTERCEPT,
    SLOPE,
    THRESHOLDS,
    TIME_INTERCEPT,
    TIME_SLOPE,
    set_thresholds,
    step_counts,
)
from tempocat.bank.notes import unchosen_options
from tempocat.compiled import Floats, Ints, Records

_LEAST_PRECISION = 0.25  # of a slope on its own responses
_BEYOND_DOUBT = 6.0  # standard errors
_NO_MAXIMUM = "its likelihood has no finite maximum, so it was given a prior"


@dataclass(frozen=True, slots=True, eq=False)
class Estimates:
    """The estimated items, in the order of the solution's inputs."""

    items: list[Item]
    errors: dict[str, Floats]
    """The standard errors that an `Item` has no field for, by column name; NaN where there is none."""
    step_errors: Floats
    """(items, most steps): the standard errors of the steps that were estimated, padded with NaN."""
    evidence: Floats
    """How many standard errors each item's slope lies above 0 on its own responses, without the bank's prior."""


def rows_of(solution: Solution) -> Records:
    """The fitted models as `PARAMETERS` rows on the bank's scale, whatever the sign of their slopes."""
    mean, sd = solution.population
    coefficients = solution.fit.coefficients
    rows = parameters(solution.inputs.items)
    slope = _nonzero(coefficients[:, SLOPE])
    rows["discrimination"] = slope / sd
    rows["difficulty"] = mean - sd * coefficients[:, INTERCEPT] / slope
    rows["time_slope"] = coefficients[:, TIME_SLOPE] / sd
    rows["time_intercept"] = coefficients[:, TIME_INTERCEPT] - rows["time_slope"] * mean
    rows["guessing"] = expit(coefficients[:, GUESSING])
    set_thresholds(rows, coefficients[:, THRESHOLDS:])
    return rows


def estimates(solution: Solution, times: Records | None, priors: bool) -> Estimates:
    """Turn a solution into items, each with its standard errors, status and note.

    `times` has the items' time parameters; without it they are plain SRT, or scored on accuracy alone.
    Anchors come back as they are, except that one with no time parameters of its own takes those of `times`.
    """
    inputs = solution.inputs
    rows = rows_of(solution)
    covariance = observed_covariance(solution.fit)
    errors = _errors(solution, covariance)
    own_slope, own_error = _unshrunk_slopes(solution, covariance)
    slopes = solution.fit.coefficients[:, SLOPE]
    sd = solution.population[1]
    one_ability = bool(inputs.anchored.any()) or shows_one_ability(own_slope, own_error, inputs.sample.counts)
    rise, rise_error = _tested_slopes(solution, own_slope, own_error)
    flat_chance = flat_chances(rise, rise_error)
    usual_slope = float(np.median(slopes))
    items = []
    for index, item in enumerate(inputs.items):
        if times is not None and item.has_time_slope and item.time_slope is None:
            item = with_time(item, times[index])
        if item.discrimination is None:
            evidence = ItemEvidence(
                partial_credit=item.is_partial_credit,
                responses=int(inputs.sample.counts[index]),
                constant=bool(inputs.constant[index]),
                discrimination=float(rows["discrimination"][index]),
                slope=slopes[index],
                slope_error=errors["discrimination_se"][index] * sd,
                own_slope=own_slope[index],
                own_error=own_error[index],
                rise=rise[index],
                rise_error=rise_error[index],
                flat_chance=flat_chance[index],
                usual_slope=usual_slope,
                one_ability=one_ability,
                difficulty_error=errors["difficulty_se"][index] / sd,
            )
            status, note = verdict(evidence, priors)
            item = replace(
                with_curve(item, rows[index]),
                guessing=float(rows["guessing"][index]),
                discrimination_se=float(errors["discrimination_se"][index]),
                difficulty_se=float(errors["difficulty_se"][index]),
                note=note
                or _NO_MAXIMUM * bool(solution.needs_prior[index])
                or _unused(item, inputs.sample.category_counts[index]),
            )
            possible = status is Status.REJECTED or 0 < evidence.discrimination <= MAX_DISCRIMINATION
            item = replace(item if possible else without_estimates(item), status=status)
        items.append(item)
    del errors["discrimination_se"], errors["difficulty_se"]
    return Estimates(items, errors, _step_errors(solution, covariance), own_slope / own_error)


def without_estimates(item: Item) -> Item:
    return replace(item, discrimination=None, difficulty=None, steps=(), discrimination_se=None, difficulty_se=None)


def with_curve(item: Item, row: Records) -> Item:
    """The item with the slope, difficulty and steps of a `PARAMETERS` row. Only as rejected may it have any slope."""
    steps = row["difficulty"] + row["levels"][1 : item.categories]
    return replace(
        item,
        discrimination=float(row["discrimination"]),
        difficulty=float(row["difficulty"]),
        steps=tuple(steps.tolist()) if item.is_partial_credit else (),
        status=Status.REJECTED,
    )


def with_time(item: Item, row: Records) -> Item:
    """The item with the time slope and intercept of a `PARAMETERS` row."""
    return replace(item, time_slope=float(row["time_slope"]) + 0.0, time_intercept=float(row["time_intercept"]))


def _unused(item: Item, counts: Ints) -> str:
    """A note on the categories of a partial-credit item that have no responses, or nothing."""
    return unchosen_options(counts[: item.categories].tolist(), item.reversed) if item.is_partial_credit else ""


def _nonzero(slopes: Floats) -> Floats:
    return np.copysign(np.maximum(abs(slopes), 1e-6), slopes)


def _errors(solution: Solution, covariance: Covariance) -> dict[str, Floats]:
    """Standard errors by column name. With anchors, these include the error of the link to their scale."""
    fit = solution.fit
    mean, sd = solution.population
    ones = np.ones(len(solution.inputs.items))
    slope = _nonzero(fit.coefficients[:, SLOPE])
    intercept = fit.coefficients[:, INTERCEPT]
    time_slope = fit.coefficients[:, TIME_SLOPE]
    guessing = expit(fit.coefficients[:, GUESSING])

    error = partial(_delta_method, solution, covariance)
    by_difficulty = loading(sd * intercept / slope**2, SLOPE) - loading(sd / slope, INTERCEPT)
    borrowed = solution.inputs.constant * SLOPE_SPREAD  # the error of giving an item a usual slope
    errors = {
        "discrimination_se": np.hypot(error(loading(ones / sd, SLOPE), -slope / sd**2), borrowed / sd),
        "difficulty_se": np.hypot(error(by_difficulty, -intercept / slope, 1.0), borrowed * by_difficulty[:, SLOPE]),
    }
    if solution.family is Family.SRT_TIME:
        by_intercept = loading(ones, TIME_INTERCEPT) - loading(ones * mean / sd, TIME_SLOPE)
        errors["time_slope_se"] = error(loading(ones / sd, TIME_SLOPE), -time_slope / sd**2)
        errors["time_intercept_se"] = error(by_intercept, time_slope * mean / sd**2, -time_slope / sd)
    if solution.family is Family.THREE_PL:
        errors["guessing_se"] = error(loading(guessing * (1 - guessing), GUESSING))
    return {name: np.where(values > 1e-9, values, np.nan) for name, values in errors.items()}


def _step_errors(solution: Solution, covariance: Covariance) -> Floats:
    """A step lies at mean + sd·(threshold − intercept)/slope."""
    inputs = solution.inputs
    coefficients = solution.fit.coefficients
    sd = solution.population[1]
    slope = _nonzero(coefficients[:, SLOPE])
    counts = step_counts(parameters(inputs.items)) * ~inputs.anchored
    errors = np.full((len(slope), counts.max()), np.nan)
    for step in range(counts.max()):
        z = (coefficients[:, THRESHOLDS + step] - coefficients[:, INTERCEPT]) / slope
        derivatives = widened(loading(-sd * z / slope, SLOPE) - loading(sd / slope, INTERCEPT), coefficients.shape[1])
        derivatives[:, THRESHOLDS + step] = sd / slope
        error = _delta_method(solution, covariance, derivatives, z, 1.0)
        borrowed = inputs.constant * SLOPE_SPREAD * derivatives[:, SLOPE]
        errors[counts > step, step] = np.hypot(error, borrowed)[counts > step]
    return errors


def _delta_method(
    solution: Solution,
    covariance: Covariance,
    by_coefficient: Floats,
    by_sd: Floats | float = 0.0,
    by_mean: Floats | float = 0.0,
) -> Floats:
    """The error of one quantity for each item, from its derivatives in the coefficients and in the population."""
    by_shared = np.zeros((len(by_coefficient), len(solution.fit.design.terms)))
    if solution.inputs.anchored.any():
        by_shared[:, 0], by_shared[:, 1] = by_sd, by_mean
    return standard_errors(solution.fit, covariance, by_coefficient, by_shared)


def _unshrunk_slopes(solution: Solution, covariance: Covariance) -> tuple[Floats, Floats]:
    """Each slope with its prior divided out, and its standard error. In a small sample, the prior hides a miskey."""
    fit = solution.fit
    slopes = fit.coefficients[:, SLOPE]
    terms = np.flatnonzero(fit.design.own[:, SLOPE].any(axis=0))
    if not len(terms):
        return slopes, np.full(len(slopes), np.inf)
    deviation, precision = (fit.design.split(each)[1][:, terms[0]] for each in (fit.vector, fit.prior.precision))
    # Given the shared parameters, the variance of an item's deviation is that of its slope.
    cross = covariance.cross[:, terms[0]]
    through_shared = (cross * np.linalg.solve(covariance.shared, cross.T).T).sum(axis=1)
    own_precision = np.maximum(1 / (covariance.own[:, terms[0], terms[0]] - through_shared) - precision, 1e-3)
    # Where the responses say next to nothing, as of a hard item under the 3PL, the division only magnifies noise.
    informed = own_precision > _LEAST_PRECISION
    return slopes + informed * deviation * precision / own_precision, own_precision**-0.5


def _tested_slopes(solution: Solution, slopes: Floats, errors: Floats) -> tuple[Floats, Floats]:
    """The unshrunk slopes and errors, with those of the score test for each item whose rise is in any doubt.

    That test ignores how the item's own times rise with ability, so a model that uses time keeps its own.
    """
    doubtful = np.isfinite(errors) & (slopes < _BEYOND_DOUBT * errors) & ~solution.inputs.anchored
    if solution.family.uses_time or not doubtful.any():
        return slopes, errors
    rise, rise_error = rises(solution, doubtful)
    slopes, errors = np.where(doubtful, rise, slopes), np.where(doubtful, rise_error, errors)
    evidence = np.where(solution.inputs.anchored, _BEYOND_DOUBT, slopes / errors)
    return slopes, errors * np.where(doubtful, feedback(evidence, solution.inputs.sample.counts), 1.0)
