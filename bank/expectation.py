"""What a new item is expected to be like, going by the bank, and its estimate in that light.

Selection favours the items whose slopes came out highest, and a stopping rule stops on a lucky run. A posterior mean
under the right prior is proof against both, where the mode under a vague one overstates slopes by 4%. Promoted items
then overstate precision, and the scale that later items are calibrated on shrinks.
"""

from dataclasses import dataclass
from math import exp, log, sqrt
from typing import NamedTuple

import numpy as np

from tempocat.bank.models import SRT
from tempocat.compiled import Floats, Ints, Record, Records

_LEAST_SLOPE_SD = 0.4  # of log a: a bank with one common slope says little about a new item's own
_LEAST_SMOOTHING = 0.05
_UNLIKE_THE_BANK = 0.03  # the prior chance that an item is not of the bank's kind
_BINS = 160
_NODES = np.linspace(-6, 5, 56)  # in SDs of log a


class Belief(NamedTuple):
    """Posterior means and SDs."""

    discrimination: float
    difficulty: float
    time_shift: float
    discrimination_se: float
    difficulty_se: float


@dataclass(frozen=True, slots=True)
class Expectation:
    log_slope: float
    log_slope_sd: float
    difficulty: float
    difficulty_sd: float
    time_weight: float | None
    """The pseudo-time's slope over the accuracy's. None is plain SRT."""
    log_slopes: Floats
    density: Floats
    """Of the bank's slopes, smoothed, at `log_slopes`. It integrates to how far the bank is trusted."""

    @classmethod
    def of(cls, items: Records, known: Ints, prior_mean: float, prior_sd: float) -> "Expectation":
        """From the `known` rows of a `PARAMETERS` array. A small bank is eked out by ten items typical of the scale."""
        a, b = (items[name][known] if len(known) else np.ones(1) for name in ("discrimination", "difficulty"))
        share, slopes = len(known) / (len(known) + 10), np.log(a)
        spread = max(slopes.std(), _LEAST_SLOPE_SD)
        counts, edges = np.histogram(slopes, _BINS, (slopes.mean() - 5 * spread, slopes.mean() + 5 * spread))
        smoothing = max(_LEAST_SMOOTHING, 0.6 * spread / len(a) ** 0.33, sqrt(max(spread**2 - slopes.var(), 0.0)))
        bump = _normal((edges[1] - edges[0]) * np.arange(1 - _BINS // 2, _BINS // 2), smoothing**2)
        return cls(
            share * slopes.mean() - (1 - share) * log(prior_sd),
            spread,
            share * b.mean() + (1 - share) * prior_mean,
            max(b.std(), prior_sd),
            _time_weight(items, known[items["model"][known] == SRT]),
            (edges[1:] + edges[:-1]) / 2,
            np.convolve(counts / len(a), bump, "same") * (1 - _UNLIKE_THE_BANK) * share**2,
        )

    def belief(self, estimate: Record) -> Belief:
        """Integrate an `ESTIMATE`'s likelihood, taken as normal in slope and intercept, against this prior."""
        (log_a, b, shift), covariance = estimate["point"], estimate["covariance"]
        a, centre, full = exp(log_a), estimate["prior_mean"][1], estimate["information"]
        on_shift = full[2, :2] / (full[2, 2] + estimate["prior_precision"][2])
        (aa, ac), (_, cc) = full[:2, :2] - np.outer(full[2, :2], on_shift)
        if not (cc > 0 and aa * cc > ac * ac):
            return Belief(a, float(b), float(shift), a * sqrt(covariance[0, 0]), sqrt(covariance[1, 1]))

        # With x = a(θ − centre) + c. At the mode, the likelihood's gradient balances the prior's.
        c, pull = -a * (b - centre), estimate["prior_precision"] * (estimate["point"] - estimate["prior_mean"])
        by_c = -pull[1] / a
        by_a = (pull[0] - c * by_c) / a
        logs = log_a + sqrt(covariance[0, 0]) * _NODES
        slopes = np.exp(logs)
        moved, room = slopes - a, slopes**2 / estimate["prior_precision"][1]
        likeliest = c + (by_c - ac * moved) / cc
        height = by_a * moved - aa * moved**2 / 2 + cc * (likeliest - c) ** 2 / 2
        weights = np.exp(height - height.max()) * (_normal(likeliest, 1 / cc + room) * self._prior(logs) + 1e-300)
        weights /= weights.sum()
        variances = 1 / (cc + 1 / room)
        difficulties = centre - likeliest * cc * variances / slopes
        new_a, new_b = float(weights @ slopes), float(weights @ difficulties)
        return Belief(
            new_a,
            new_b,
            float(shift - on_shift @ (new_a - a, -new_a * (new_b - centre) - c)),
            sqrt(weights @ (slopes - new_a) ** 2),
            sqrt(weights @ ((difficulties - new_b) ** 2 + variances / slopes**2)),
        )

    def _prior(self, logs: Floats) -> Floats:
        trust = self.density.sum() * (self.log_slopes[1] - self.log_slopes[0])
        vague = _normal(logs - self.log_slope, (1.5 * self.log_slope_sd) ** 2)
        return np.asarray(np.interp(logs, self.log_slopes, self.density, 0, 0) + (1 - trust) * vague)


def _normal(x: Floats, variance: Floats | float) -> Floats:
    return np.asarray(np.exp(-x * x / (2 * variance)) / np.sqrt(2 * np.pi * variance))


def _time_weight(items: Records, timed: Ints) -> float | None:
    a, b, slope, intercept = (
        items[name][timed] for name in ("discrimination", "difficulty", "time_slope", "time_intercept")
    )
    return None if np.array_equal(a, slope) and np.array_equal(-a * b, intercept) else float(slope @ a / (a @ a))
