"""Estimating a fitted scale again, with each item's prior taken from its features.

The fit gives each item a normal posterior in its slope and intercept. Dividing out the bank's prior leaves what its own
responses say. The features are learnt from that, and it is then combined with the item's own prior. Verdicts stay those
of the fit, since they must rest on an item's responses. An item whose slope defies its features keeps its estimates.

Abilities are the fit's standard normal z throughout. A *point* is an item's log slope and difficulty on that scale.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tempocat.bank.calibration.batch.estimates import rows_of, with_curve, without_estimates
from tempocat.bank.calibration.batch.families import Family, Solution
from tempocat.bank.calibration.batch.inputs import is_usable
from tempocat.bank.calibration.batch.mml.standard_errors import observed_covariance
from tempocat.bank.calibration.batch.result import FittedBank
from tempocat.bank.calibration.features import (
    CalibratedItems,
    FeatureTable,
    feature_priors,
    given_values,
    starting_values,
    tempered_precisions,
)
from tempocat.bank.calibration.mixed_model import Normals
from tempocat.bank.items import MAX_DISCRIMINATION, Item, Status
from tempocat.bank.models import parameters
from tempocat.bank.models.coefficients import INTERCEPT, SLOPE
from tempocat.compiled import Floats, Ints, Record

FORECAST = "it has no responses, so these values are forecast from its features"

_PASSES = 3
_NEWTON_STEPS = 8
_LEAST_SLOPE = 0.1  # where the search for a flat item's log slope starts
_FIXED = 1e8  # the precision of a slope that all items share
_LEAST_VARIANCE = np.array([0.2, 0.5]) ** 2  # of the prior without features
# That an item's log slope, and its difficulty, are unlike what its features say. The first is well above what banks
# show, because a weak item that is held to a steep family gets twice its slope.
_ODDS_OF_DEFYING = np.array([0.28, 0.02])
_LETTING_GO = (1.5, 2.5)  # standard errors between an item's slope and its features', over which their pull fades


class _Likelihoods(NamedTuple):
    """For each item, log L = linear·v − v·precision·v/2, where v is its slope and intercept less their `centre`."""

    centre: Floats
    linear: Floats
    precision: Floats

    def about(self, points: Floats) -> tuple[Floats, Floats]:
        """The gradient and the information in log slope and difficulty, at these points."""
        a, b = np.exp(points[:, 0]), points[:, 1]
        gap = np.column_stack([a, -a * b]) - self.centre
        gradient = self.linear - np.einsum("ijk,ik->ij", self.precision, gap)
        jacobian = np.moveaxis(np.array([[a, 0 * a], [-a * b, -a]]), 2, 0)
        return np.einsum("ijk,ij->ik", jacobian, gradient), jacobian.swapaxes(1, 2) @ self.precision @ jacobian

    def slope_gaps(self, priors: Normals) -> Floats:
        """By how many standard errors each item's own slope, whatever its intercept, lies above that of its prior."""
        covariance = np.linalg.inv(self.precision + 1e-6 * np.eye(2))
        own = self.centre[:, 0] + (covariance[:, 0] * self.linear).sum(axis=1)
        expected = np.exp(priors.mean[:, 0])
        return np.asarray((own - expected) / np.sqrt(covariance[:, 0, 0] + expected**2 * priors.variance[:, 0]))


def refit_on_features(
    bank: Sequence[Item], fits: Mapping[str, FittedBank], names: Sequence[str], listed: Mapping[str, Item]
) -> tuple[list[Item], dict[str, FittedBank]]:
    """The calibrated `bank` and its scales' `fits`, under the priors that the features with these `names` give.

    `listed` has the items as the user gave them, with any starting values.
    """
    answered = {item.id for fit in fits.values() for item in fit.items}
    waiting = [item for item in bank if item.id not in answered and (item.status is Status.PRETEST or is_usable(item))]
    by_id = {item.id: item for item in bank}
    refitted = {}
    for scale, fit in fits.items():
        unanswered = [item for item in waiting if item.scale == scale and item.status is not Status.RETIRED]
        blanked = [without_estimates(item) if item.status is Status.PRETEST else item for item in unanswered]
        refitted[scale], forecasts = _refit_scale(fit, names, blanked, listed)
        for item in (*refitted[scale].items, *forecasts):
            retired = by_id[item.id].status is Status.RETIRED
            by_id[item.id] = replace(item, status=Status.RETIRED, note=by_id[item.id].note) if retired else item
    return list(by_id.values()), refitted


def _refit_scale(
    fit: FittedBank, names: Sequence[str], unanswered: Sequence[Item], listed: Mapping[str, Item]
) -> tuple[FittedBank, list[Item]]:
    """The fit with its items estimated under their features' priors, and a forecast for each blank `unanswered` item.

    Those of the `unanswered` that have parameters are anchors. `listed` has the bank's rows, for starting values.
    """
    mean, sd = fit.population
    origin, unit = np.array([-np.log(sd), mean]), np.array([1.0, sd])
    items = [*fit.items, *unanswered]
    given = np.array([item.discrimination is not None for item in (*fit.inputs.items, *unanswered)])
    anchors = np.flatnonzero(given)
    free = np.flatnonzero(~fit.inputs.anchored & [item.status is not Status.REJECTED for item in fit.items])
    if not len(free) + len(anchors):
        return fit, []
    table = FeatureTable(names)
    # An anchor's own file need not have the attributes that the bank gives it.
    table.extend([{**listed.get(item.id, item).attributes, **item.attributes} for item in items])
    starts = (np.array([starting_values(listed.get(item.id) or Item(item.id)) for item in items]) - origin) / unit
    fixed = given_values([items[index] for index in anchors])
    fixed = Normals((fixed.mean - origin) / unit, fixed.variance / unit**2)

    likelihoods = _likelihoods(fit.solution, free)
    slopes = np.maximum(fit.solution.fit.coefficients[free, SLOPE], _LEAST_SLOPE)
    points = np.column_stack([np.log(slopes), -fit.solution.fit.coefficients[free, INTERCEPT] / slopes])
    plain = points
    usual = np.vstack([points, fixed.mean])
    low, middle, high = np.quantile(usual, [0.16, 0.5, 0.84], axis=0)
    bank = Normals(middle, np.maximum(((high - low) / 2) ** 2, _LEAST_VARIANCE))
    priors = Normals(np.tile(bank.mean, (len(items), 1)), np.tile(bank.variance, (len(items), 1)))
    points, covariance, own = _combine(likelihoods, points, Normals(priors.mean[free], priors.variance[free]), bank)
    wide = covariance
    # The estimates were shrunk, so their spread falls short of the bank's by their posterior variance.
    bank = bank._replace(variance=bank.variance + covariance.diagonal(0, 1, 2).sum(axis=0) / len(usual))
    has_slopes = np.asarray(fit.solution.fit.design.own[free, SLOPE].any(axis=1))
    for _ in range(_PASSES):
        own.variance[~has_slopes, 0] = np.inf
        # A log slope's precision grows with the square of the slope, so those that came out high weigh more.
        own.mean[:, 0] -= 2 * covariance[:, 0, 0]
        known = CalibratedItems(
            np.append(free, anchors),
            Normals(np.vstack([own.mean, fixed.mean]), np.vstack([own.variance, fixed.variance])),
            np.vstack([starts[free], np.full((len(anchors), 2), np.nan)]),
            fixed.variance.sum(axis=0) / len(usual),
        )
        priors = feature_priors(table, known, starts, bank, 1.0)
        points, covariance, own = _combine(likelihoods, points, Normals(priors.mean[free], priors.variance[free]), bank)

    # Even a wide prior on the log slope lifts a weak item, so one that defies its features goes back to the fit.
    gaps = likelihoods.slope_gaps(Normals(priors.mean[free], priors.variance[free]))
    kept = np.interp(abs(gaps) * has_slopes, _LETTING_GO, (1.0, 0.0))
    points = plain + kept[:, None] * (points - plain)
    covariance = wide + kept[:, None, None] * (covariance - wide)

    # The fit's mean slope is unbiased, and sets the unit of the scale where anchors do not. Features must leave it.
    if has_slopes.any() and (priors.mean[:, 0] != bank.mean[0]).any():
        drift = np.log(np.exp(points[:, 0]).mean() / slopes.mean()) * len(free) / len(usual)
        points[:, 0] -= drift * kept
        priors.mean[:, 0] -= drift
    revised = list(fit.items)
    rows = rows_of(fit.solution)
    informed = (priors.mean[free] != bank.mean).any(axis=1) & (kept > 0)
    for position, index in zip(np.flatnonzero(informed), free[informed], strict=True):
        posterior = Normals(origin + unit * points[position], unit**2 * covariance[position].diagonal())
        item = _with_values(fit.items[index], rows[index], posterior)
        if not has_slopes[position]:
            slope, error = fit.items[index].discrimination, fit.items[index].discrimination_se
            item = replace(item, discrimination=slope or item.discrimination, discrimination_se=error)
        revised[index] = item
    forecasts = []
    for index in len(fit.items) + np.flatnonzero(~given[len(fit.items) :]):
        prior = Normals(origin + unit * priors.mean[index], unit**2 * priors.variance[index])
        forecasts.append(_forecast(items[index], prior, fit))
    return replace(fit, items=revised, estimates=replace(fit.estimates, items=revised)), forecasts


def _likelihoods(solution: Solution, items: Ints) -> _Likelihoods:
    """What these items' own responses say, given the parameters that all items share."""
    fit = solution.fit
    covariance = observed_covariance(fit)
    through_shared = covariance.cross @ np.linalg.solve(covariance.shared, covariance.cross.swapaxes(1, 2))
    own = fit.design.own[items][:, [SLOPE, INTERCEPT]]
    deviations, precisions = (fit.design.split(each)[1][items] for each in (fit.vector, fit.prior.precision))
    shared_slope = np.asarray(~own[:, 0].any(axis=1))
    tiny = shared_slope[:, None, None] * np.diag([1 / _FIXED, 0.0])
    posterior = np.linalg.inv(own @ (covariance.own - through_shared)[items] @ own.swapaxes(1, 2) + tiny)
    prior = np.linalg.inv(own / precisions[:, None] @ own.swapaxes(1, 2) + 2 * tiny)
    deviation = np.einsum("ick,ik->ic", own, deviations)
    values, vectors = np.linalg.eigh(posterior - prior)
    precision = vectors * np.maximum(values, 0.0)[:, None] @ vectors.swapaxes(1, 2)
    # At the mode, the likelihood's gradient balances the prior's.
    return _Likelihoods(
        fit.coefficients[items][:, [SLOPE, INTERCEPT]], (prior @ deviation[..., None])[..., 0], precision
    )


def _combine(
    likelihoods: _Likelihoods, points: Floats, priors: Normals, bank: Normals
) -> tuple[Floats, Floats, Normals]:
    """Each item's posterior mode and covariance, found from these `points`, and what its responses alone say."""
    precision = 1 / priors.variance
    narrow = precision * (priors.variance < bank.variance)
    for _ in range(_NEWTON_STEPS):
        gradient, information = likelihoods.about(points)
        covariance = np.linalg.inv(information + precision[:, :, None] * np.eye(2))
        step = np.einsum("ijk,ik->ij", covariance, gradient - precision * (points - priors.mean))
        points = points + step / np.maximum(abs(step).max(axis=1, keepdims=True, initial=0), 1.0)
        own_precision = np.maximum(1 / covariance.diagonal(0, 1, 2) - precision, 1e-6)
        gaps = (points - priors.mean) * (1 + precision / own_precision)
        for index in np.flatnonzero(narrow.any(axis=1)):
            tempered_precisions(
                narrow[index], 1 / bank.variance, gaps[index], own_precision[index], _ODDS_OF_DEFYING, precision[index]
            )
    return points, np.asarray(covariance, float), Normals(priors.mean + gaps, 1 / own_precision)


def _with_values(item: Item, row: Record, values: Normals) -> Item:
    """The item with this log slope and difficulty. Its steps keep the thresholds that its `row` has."""
    slope = min(float(np.exp(values.mean[0])), MAX_DISCRIMINATION)
    row["levels"] *= abs(row["discrimination"]) / slope
    row["discrimination"] = slope
    row["difficulty"] = values.mean[1]
    slope_error, difficulty_error = np.sqrt(values.variance).tolist()
    errors = {"discrimination_se": slope * slope_error, "difficulty_se": difficulty_error}
    return replace(with_curve(item, row), status=item.status, **errors)


def _forecast(item: Item, prior: Normals, fit: FittedBank) -> Item:
    """A blank item as a pretest item with its prior's means and SDs, and the guessing of the fitted ones."""
    if not any(other.scored_on_time for other in fit.items):
        item = item.on_accuracy_alone()
    if fit.solution.family is Family.THREE_PL and item.allows_guessing and fit.inputs.may_guess.any():
        item = replace(item, guessing=fit.solution.guessing)
    return replace(_with_values(item, parameters([item])[0], prior), note=FORECAST)
