"""How precise a group's scores are: reliability, the decisions that rest on them, and the added value of subscores.

Everything follows from each examinee's estimate and standard error, so it holds for adaptive tests as for fixed forms.
An estimate is taken as `origin + weight·(ability − origin) + noise`, where a prior makes the weight less than 1.

A prior may be the examinee's own, such as a learner's forecast. It then knows something of their ability, and errs too.
Neither is taken on trust: both are fitted, among those whose priors are about as wide.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import scipy  # loads `special` at its first use, which spares a worker

from tempocat.compiled import Flags, Floats, Ints

Z_95 = 1.959963984540054
"""Half the width of a 95% interval, in standard errors."""
_LEAST_WEIGHT = 0.01
_FEWEST_IN_BAND = 30
_BAND_RATIO = 2.0  # of the variances of a band's widest and narrowest priors, where it has enough examinees
_SLOPE_VARIANCE = 0.25  # of ability's slope on the priors' means, before any examinee
_LEAST_DOUBT = 1e-6
_NO_VARIANCE = 1e-20
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(31)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()


class _Population(NamedTuple):
    """For each examinee, the normal distribution of the abilities of those with a prior like theirs."""

    means: Floats
    variances: Floats
    slopes: Floats
    """Of ability on the prior's mean."""


class ScoreSample(NamedTuple):
    """The estimates of two or more examinees, on any one scale."""

    estimates: Floats
    weights: Floats
    """The share of a difference in ability that each estimate shows."""
    noise: Floats
    """Each estimate's variance over repeated tests of the same examinee, from the same prior."""
    origins: Floats
    """Each one's prior mean."""
    prior_variances: Floats

    @classmethod
    def of(cls, estimates: Floats, errors: Floats, priors: Floats | None) -> Self:
        """`priors` has a mean and an SD for each examinee, or is None for an estimator that uses no prior."""
        if priors is None:
            ones = np.ones(len(estimates))
            return cls(estimates, ones, errors**2, np.zeros(len(estimates)), ones)
        weights = np.maximum(1.0 - (errors / priors[:, 1]) ** 2, _LEAST_WEIGHT)
        return cls(estimates, weights, weights * errors**2, priors[:, 0], priors[:, 1] ** 2)

    @classmethod
    def mean_of(cls, samples: Sequence[Self]) -> Self:
        """The mean of several estimates of each examinee, no two of which rest on the same answer."""
        mean = cls(*np.mean(samples, axis=0))
        return mean._replace(noise=mean.noise / len(samples), prior_variances=mean.prior_variances / len(samples))

    def only(self, kept: Flags | Ints) -> Self:
        return type(self)(*(values[kept] for values in self))

    @property
    def reliability(self) -> float:
        """The share of the estimates' variance that is not noise, from 0 to 1. A prior's own error is noise too."""
        variance = self.estimates.var(ddof=1)
        return float(max(1.0 - self.repeated().noise.mean() / variance, 0.0)) if variance else 0.0

    def posteriors(self) -> tuple[Floats, Floats]:
        """Each ability's mean and SD, given its estimate, its prior, and distributions that are fitted to the group."""
        means, variances, _ = self._population()
        gains = variances * self.weights / (variances * self.weights**2 + self.noise)
        return means + gains * self.surprises(means), np.sqrt(variances * (1.0 - gains * self.weights))

    def repeated(self) -> Self:
        """The same estimates, with the weights and noise that they have if each prior is arrived at anew as well.

        A prior that follows ability is one more measurement of it. One that all share is left as it is.
        """
        population = self._population()
        weights, noise, origins = self.weights.copy(), self.noise.copy(), self.origins.copy()
        for band in self.bands():
            centre, spread = self.origins[band].mean(), self.origins[band].var()
            slope, unknown = population.slopes[band[0]], population.variances[band].mean()
            total = slope**2 * spread + unknown
            # Given ability, the prior's mean is centre + follows·(ability − the band's mean), plus an error.
            follows = min(slope * spread / total, 1.0 - _LEAST_WEIGHT)
            pull = 1.0 - self.weights[band]
            weights[band] += pull * follows
            noise[band] += pull**2 * spread * unknown / total
            origins[band] = (centre - follows * population.means[band].mean()) / (1.0 - follows)
        return self._replace(weights=weights, noise=noise, origins=origins)

    def surprises(self, abilities: Floats | float) -> Floats:
        """How far each estimate is above that expected at these abilities."""
        return self.estimates - self.origins - self.weights * (abilities - self.origins)

    def bands(self) -> list[Ints]:
        """The examinees, in bands whose priors are of much the same width. Equal widths are never parted."""
        order = np.argsort(self.prior_variances, kind="stable")
        widths, starts = self.prior_variances[order], [0]
        while starts[-1] + 2 * _FEWEST_IN_BAND <= len(order):
            widest = max(_BAND_RATIO * widths[starts[-1]], widths[starts[-1] + _FEWEST_IN_BAND - 1])
            end = int(np.searchsorted(widths, widest, side="right"))
            if len(order) - end < _FEWEST_IN_BAND:
                break
            starts.append(end)
        return np.split(order, starts[1:])

    def _population(self) -> _Population:
        fitted = np.empty((len(_Population._fields), len(self.estimates)))
        for band in self.bands():
            fitted[:, band] = self.only(band)._fitted()
        return _Population(*fitted)

    def _fitted(self) -> _Population:
        """By the method of moments: ability's mean is linear in the prior's, and its variance a multiple of that's."""
        offsets = self.origins - np.average(self.origins, weights=self.weights)
        shown = self.surprises(0.0)
        # Priors that hardly differ say nothing of the slope, which then stays near 1.
        caution = self.prior_variances.mean() / _SLOPE_VARIANCE
        slope = (shown @ offsets + caution) / (self.weights @ offsets**2 + caution)
        means = shown.sum() / self.weights.sum() + slope * offsets
        excess = (self.surprises(means) ** 2 - self.noise).sum()
        variances = self.prior_variances * excess / (self.weights**2 @ self.prior_variances)
        return _Population(means, np.maximum(variances, 1e-3 * self.noise.mean()), np.full(len(means), slope))


class Decisions(NamedTuple):
    """How far the decisions at one or more cut scores can be trusted. All but `kappa` are shares of the examinees."""

    too_high: float
    """Placed above the level of their true ability."""
    too_low: float
    consistency: float
    """Would get the same decision on two independent tests."""
    kappa: float
    """Cohen's: the consistency beyond chance. NaN if everyone would be at one level."""

    @property
    def accuracy(self) -> float:
        return 1.0 - self.too_high - self.too_low


def decisions(sample: ScoreSample, cuts: Sequence[float]) -> Decisions:
    """Rudner's (2005) expected accuracy and Lee's (2010) consistency, over each examinee's posterior."""
    edges = np.array([-np.inf, *sorted(cuts), np.inf])
    means, sds = sample.posteriors()
    levels = np.searchsorted(edges, sample.estimates, side="right") - 1
    too_high = scipy.special.ndtr((edges[levels] - means) / sds).mean()
    too_low = scipy.special.ndtr((means - edges[levels + 1]) / sds).mean()
    consistency, shares = 0.0, np.zeros(len(edges) - 1)
    retest = sample.repeated()
    for node, weight in zip(_NODES, _WEIGHTS, strict=True):
        expected = retest.origins + retest.weights * (means + sds * node - retest.origins)
        chances = np.diff(scipy.special.ndtr((edges[:, None] - expected) / np.sqrt(retest.noise)), axis=0)
        consistency += weight * (chances**2).sum(axis=0).mean()
        shares += weight * chances.mean(axis=1)
    by_chance = shares @ shares
    kappa = (consistency - by_chance) / (1.0 - by_chance) if by_chance < 0.999 else np.nan
    return Decisions(float(too_high), float(too_low), float(consistency), float(kappa))


class AddedValue(NamedTuple):
    """Haberman's (2008) criterion: the share of the variance of a domain's true score that each score explains."""

    by_subscore: float
    by_total: float

    @property
    def adds_value(self) -> bool:
        return self.by_subscore > self.by_total


def added_values(total: Floats, subscores: Sequence[ScoreSample]) -> list[AddedValue]:
    """For subscores that share no item, of the same examinees and priors as the `total`, which they make up.

    The total holds each subscore's own noise, by that subscore's precision over its own. This is allowed for.
    """
    precisions = 1.0 / np.maximum([1.0 - each.weights for each in subscores], _LEAST_DOUBT)  # in units of the prior's
    shares = precisions / (1.0 + (precisions - 1.0).sum(axis=0))
    return [_added_value(total, each, share) for each, share in zip(subscores, shares, strict=True)]


def _added_value(total: Floats, subscore: ScoreSample, shares: Floats) -> AddedValue:
    parts = np.empty((3, len(total)))
    for band in subscore.bands():
        parts[:, band] = _domain_ability(total[band], subscore.only(band), shares[band])
    expected, rest, with_rest = parts
    variance = expected.var() + max(rest.mean(), 0.0)

    def explained(scores: Floats, more: float) -> float:
        covariance = max(np.mean((scores - scores.mean()) * expected) + more, 0.0)
        both = variance * scores.var()
        return float(min(covariance**2 / both, 1.0)) if both > _NO_VARIANCE else 0.0

    by_subscore = min(explained(subscore.estimates, with_rest.mean()), subscore.reliability)  # noise explains nothing
    return AddedValue(by_subscore, explained(total, 0.0))


def _domain_ability(total: Floats, subscore: ScoreSample, shares: Floats) -> tuple[Floats, Floats, Floats]:
    """A domain's true ability, regressed on the total and the prior's mean.

    For each examinee: its expected value, the variance of the rest, and the rest's covariance with the subscore.
    A regression holds even where an adaptive test gives the domain's items to some levels of ability and not others.
    """
    weights, shown, shared = subscore.weights, subscore.surprises(0.0), shares * subscore.noise
    known = np.column_stack([np.ones(len(total)), total - total.mean(), subscore.origins - subscore.origins.mean()])
    coefficients = np.linalg.lstsq(known.T * weights @ known, known.T @ shown - (0.0, shared.sum(), 0.0))[0]
    expected, noise_in_it = known @ coefficients, coefficients[1] * shared
    excess = (subscore.surprises(expected) ** 2 - subscore.noise + 2 * weights * noise_in_it).sum()
    rest = subscore.prior_variances * excess / (weights**2 @ subscore.prior_variances)
    return expected, rest, weights * rest - noise_in_it
