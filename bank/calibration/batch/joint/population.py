"""The distribution of people's abilities on all scales, given the priors that their tests began with.

Abilities are jointly normal around a linear function of the prior means (a latent regression). The priors serve only as
predictors, so they may be on any scale, and may be wrong. People on a like attempt, whose priors had a like SD, form a
stratum with a regression and a covariance of its own. Those who come back may have failed or grown, and newcomers vary
far more than known learners do around their forecasts.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

from tempocat.compiled import Floats, Ints

_FEWEST_ON_ATTEMPT, _FEWEST_IN_STRATUM = 50, 100  # persons
_ATTEMPTS_WIDTH = 0.34  # in the logarithm of the attempt's number: 1, 2, 3, 4 to 5, 6 to 7, …
_STRATUM_WIDTH = 0.25  # in that of the prior SD
_MOST_STEPS = 30
_LEAST_UNIQUE = 0.01  # added to each variance, so that no ability follows exactly from the rest
_LARGEST = 5.0  # of a weight or a covariance's root, in SDs; without a bound, a few persons send them to infinity
_ENOUGH_CELLS = 200_000  # persons × scales²: as many are taken at once, and as many fit a stratum
_ENOUGH_PERSONS = 5000


class Messages(NamedTuple):
    """Each person's responses on each scale as a normal likelihood, exp(shift·z − precision·z²/2). 0 without any."""

    precision: Floats
    shift: Floats

    def take(self, persons: Ints) -> Self:
        return type(self)(self.precision[persons], self.shift[persons])


class Beliefs(NamedTuple):
    """(persons, scales): normal distributions of z."""

    mean: Floats
    variance: Floats

    def without(self, messages: Messages) -> Self:
        """On each scale, what is left when that scale's own responses are divided out: the cavity."""
        variance = 1 / (1 / self.variance - messages.precision)
        return type(self)(variance * (self.mean / self.variance - messages.shift), variance)


@dataclass(eq=False)
class _Stratum:
    persons: Ints
    predictors: Floats
    """(persons, 1 + scales): a 1, and the prior means."""
    weights: Floats
    covariance: Floats

    def posteriors(self, messages: Messages, rows: Ints) -> tuple[Floats, Floats]:
        """The posterior means and covariance matrices of the persons at these `rows`."""
        own = messages.take(self.persons[rows])
        precision = np.linalg.inv(self.covariance)
        covariances = np.linalg.inv(precision + own.precision[:, :, None] * np.eye(len(precision)))
        shifts = self.predictors[rows] @ self.weights @ precision + own.shift
        return np.einsum("pst,pt->ps", covariances, shifts), covariances

    def refit(self, messages: Messages) -> None:
        """Maximise the likelihood of the messages. EM would crawl where the correlations are high."""
        enough = max(_ENOUGH_CELLS // self.covariance.size, _ENOUGH_PERSONS)
        rows = np.arange(0, len(self.persons), 1 + len(self.persons) // (2 * enough))
        scales = len(self.covariance)

        def take(vector: Floats) -> Floats:
            """The vector has a square root of the covariance, which is returned, and then the weights."""
            root, self.weights = np.split(vector.reshape(-1, scales), [scales])
            self.covariance = root @ root.T + _LEAST_UNIQUE * np.eye(scales)
            return np.asarray(root)

        def cost(vector: Floats) -> tuple[float, Floats]:
            root = take(vector)
            value, by_covariance, by_weights = self._log_likelihood(messages, rows)
            return -value, -np.append(2 * by_covariance @ root, by_weights)

        start = np.append(np.linalg.cholesky(self.covariance), self.weights).clip(-_LARGEST, _LARGEST)
        bounds = [(-_LARGEST, _LARGEST)] * len(start)
        options = {"maxiter": _MOST_STEPS, "gtol": 1e-4}
        take(minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x)

    def _log_likelihood(self, messages: Messages, rows: Ints) -> tuple[float, Floats, Floats]:
        """For the average person at these `rows`, with its gradients in the covariance and in the weights."""
        means, covariances = self.posteriors(messages, rows)
        expected = self.predictors[rows] @ self.weights
        precision = np.linalg.inv(self.covariance)
        pulls = (means - expected) @ precision
        fit = (means * messages.shift[self.persons[rows]] + expected * pulls).sum(axis=1)
        value = np.mean(fit + np.linalg.slogdet(covariances)[1] - np.linalg.slogdet(self.covariance)[1]) / 2
        by_covariance = pulls.T @ pulls / len(rows) + precision @ covariances.mean(axis=0) @ precision - precision
        return float(value), by_covariance / 2, self.predictors[rows].T @ pulls / len(rows)


class Population:
    """It starts from the priors as given (persons, scales), with uncorrelated scales."""

    def __init__(self, prior_means: Floats, prior_sds: Floats, attempts: Ints) -> None:
        self._shape = prior_means.shape
        unit = np.sqrt(prior_means.var(axis=0) + (prior_sds**2).mean(axis=0))
        means = (prior_means - prior_means.mean(axis=0)) / unit
        predictors = np.column_stack([np.ones(len(means)), means])
        weights = np.eye(1 + len(unit), len(unit), -1)
        self._strata = [
            _Stratum(own, predictors[own], weights, np.diag(((prior_sds[own] / unit) ** 2).mean(axis=0)))
            for own in _strata(np.log(prior_sds).mean(axis=1), attempts)
        ]

    def refit(self, messages: Messages) -> None:
        """Become the distribution under which these messages are likeliest."""
        for stratum in self._strata:
            stratum.refit(messages)

    def rescale(self, origin: Floats, unit: Floats) -> None:
        """Measure each scale's z from this origin, in this unit."""
        for stratum in self._strata:
            stratum.weights = np.vstack([stratum.weights[0] - origin, stratum.weights[1:]]) / unit
            stratum.covariance = stratum.covariance / np.outer(unit, unit)

    def posteriors(self, messages: Messages) -> Beliefs:
        found = Beliefs(np.empty(self._shape), np.empty(self._shape))
        for stratum in self._strata:
            parts = 1 + len(stratum.persons) * stratum.covariance.size // _ENOUGH_CELLS
            for rows in np.array_split(np.arange(len(stratum.persons)), parts):
                means, covariances = stratum.posteriors(messages, rows)
                found.mean[stratum.persons[rows]] = means
                found.variance[stratum.persons[rows]] = covariances.diagonal(axis1=1, axis2=2)
        return found

    def correlations(self, persons: Ints) -> Floats:
        """Between the abilities of these persons."""
        means = []
        covariance = np.zeros((self._shape[1], self._shape[1]))
        for stratum in self._strata:
            means.append(stratum.predictors[np.isin(stratum.persons, persons)] @ stratum.weights)
            covariance += stratum.covariance * len(means[-1]) / len(persons)
        covariance += np.cov(np.vstack(means).T, ddof=0)
        sds = np.sqrt(covariance.diagonal())
        return np.asarray(covariance / np.outer(sds, sds))


def _strata(log_sds: Floats, attempts: Ints) -> list[Ints]:
    """The persons of each band of prior SDs, within each band of attempts."""
    return [
        persons[own]
        for persons in _by_band(np.log(attempts) // _ATTEMPTS_WIDTH, _FEWEST_ON_ATTEMPT)
        for own in _by_band((log_sds[persons].max() - log_sds[persons]) // _STRATUM_WIDTH, _FEWEST_IN_STRATUM)
    ]


def _by_band(bands: Floats, fewest: int) -> list[Ints]:
    """The positions of each band, from the lowest. A band that has too few is joined to its neighbour."""
    strata = [np.empty(0, np.int64)]
    for band in np.unique(bands):
        if len(strata[-1]) >= fewest and np.count_nonzero(bands >= band) >= fewest:
            strata.append(np.empty(0, np.int64))
        strata[-1] = np.append(strata[-1], np.flatnonzero(bands == band))
    return strata
