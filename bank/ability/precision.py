"""How precise a group's scores are: reliability, the decisions that rest on them, and the added value of subscores.

Everything follows from each examinee's estimate and standard error, so it holds for adaptive tests as for fixed forms.
An estimate is taken as `origin + weight·(ability − origin) + noise`, where a prior makes the weight less than 1.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr

from tempocat.compiled import Flags, Floats

Z_95 = 1.959963984540054
"""Half the width of a 95% interval, in standard errors."""
_LEAST_WEIGHT = 0.01
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(31)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()


class ScoreSample(NamedTuple):
    """The estimates of two or more examinees, on any one scale."""

    estimates: Floats
    weights: Floats
    """The share of a difference in ability that each estimate shows."""
    noise: Floats
    """Each estimate's variance over repeated tests of the same examinee."""
    origins: Floats
    """Each one's prior mean."""

    @classmethod
    def of(cls, estimates: Floats, errors: Floats, priors: Floats | None) -> Self:
        """`priors` has a mean and an SD for each examinee, or is None for an estimator that uses no prior."""
        if priors is None:
            return cls(estimates, np.ones(len(estimates)), errors**2, np.zeros(len(estimates)))
        weights = np.maximum(1.0 - (errors / priors[:, 1]) ** 2, _LEAST_WEIGHT)
        return cls(estimates, weights, weights * errors**2, priors[:, 0])

    def only(self, kept: Flags) -> Self:
        return type(self)(*(values[kept] for values in self))

    @property
    def reliability(self) -> float:
        """The share of the estimates' variance that is not noise, from 0 to 1."""
        variance = self.estimates.var(ddof=1)
        return float(max(1.0 - self.noise.mean() / variance, 0.0)) if variance else 0.0

    def posteriors(self) -> tuple[Floats, Floats]:
        """Each ability's mean and SD, given its estimate and a normal distribution that is fitted to the group."""
        shown = self.estimates - (1.0 - self.weights) * self.origins
        mean = shown.sum() / self.weights.sum()
        gaps = shown - self.weights * mean
        variance = max((gaps**2 - self.noise).sum() / (self.weights**2).sum(), 1e-3 * self.noise.mean())
        gains = variance * self.weights / (variance * self.weights**2 + self.noise)
        return mean + gains * gaps, np.sqrt(variance * (1.0 - gains * self.weights))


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
    too_high = ndtr((edges[levels] - means) / sds).mean()
    too_low = ndtr((means - edges[levels + 1]) / sds).mean()
    consistency, shares = 0.0, np.zeros(len(edges) - 1)
    for node, weight in zip(_NODES, _WEIGHTS, strict=True):
        expected = sample.origins + sample.weights * (means + sds * node - sample.origins)
        chances = np.diff(ndtr((edges[:, None] - expected) / np.sqrt(sample.noise)), axis=0)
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
    """For subscores that share no item, of the same examinees as the `total`, which they make up between them.

    The total holds each subscore's own noise, by that subscore's weight in it. This is taken out of their covariance.
    """
    parts = np.column_stack([each.estimates - each.estimates.mean() for each in subscores])
    weights = np.linalg.lstsq(parts, total - total.mean())[0]
    found = []
    for subscore, weight in zip(subscores, weights, strict=True):
        (variance, covariance), (_, total_variance) = np.cov(subscore.estimates, total)
        true_variance = variance * subscore.reliability
        if not (true_variance and total_variance):
            found.append(AddedValue(0.0, 0.0))
            continue
        shared = max(covariance - weight * subscore.noise.mean(), 0.0)
        found.append(AddedValue(subscore.reliability, float(min(shared**2 / (true_variance * total_variance), 1.0))))
    return found
