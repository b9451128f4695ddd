"""How a learner's ability moves between attempts: a Kalman filter, and the fit of its parameters.

All abilities here are in SDs of the test's prior, from its mean. Over a gap of `weeks`, after an attempt that gave so
much `practice` (1 for a whole one),

    ability' = ability + weekly rate·weeks + attempt rate·practice + early gain·practice + drift

Each learner has their own two rates, normal around the population's. The early gain is the same for all, and fades
from one attempt to the next, as a learning curve flattens. Drift is normal, with a variance that is linear in weeks and
in practice. Now and then ability jumps instead, and the filter weighs that by the next answers.

An attempt enters as a normal likelihood, exp(shift·ability − precision·ability²/2). That is its posterior divided by
its prior, so it holds the attempt's own answers and nothing of the earlier ones.

Several scales have a filter each, but their forecasts' errors correlate. An error has three sources: what the first
attempt left unknown, growth since then, and the noise of the later answers. Scales may share the first two.
"""

from collections.abc import Sequence
from math import exp, log, sqrt
from typing import NamedTuple

import numpy as np

from tempocat.compiled import Floats, Ints, Record, Records, kernel

WINDOW = 24
"""How many earlier attempts a forecast reads. Older ones reach it through the prior that the first of these had."""

PATH = np.dtype(
    [
        ("length", np.int32),  # how many attempts it holds, oldest first
        ("earlier", np.int32),  # how many the learner made before those
        ("mean", np.float32),  # with `sd`, the prior of the first
        ("sd", np.float32),
        ("precision", np.float32, (WINDOW + 1,)),
        ("shift", np.float32, (WINDOW + 1,)),
        ("practice", np.float32, (WINDOW + 1,)),
        ("weeks", np.float32, (WINDOW + 1,)),  # until the next attempt
    ]
)
"""One learner's attempts on one scale."""

_JUMP_CHANCE = 0.02  # between two attempts
_JUMP_VARIANCE = 1.0
_BREAK_SD = 0.06  # for each week by which a gap exceeds the horizon: a learner may go on learning, or forget
_SHORTEST_HORIZON = 2.0  # weeks
_WIDEST = 1.5  # the largest SD of a forecast
_RATE_SD = 0.15  # of the prior on the population's rates and early gain
_LOG_SD = 1.2  # of the prior on the logarithms of the SDs and the fading
_STEP_VARIANCE = 0.75  # of a short attempt around its forecast, about 0.5², times the three parameters of the mean step
_CORRELATION_SD = 0.35  # of the prior on the two correlations between scales
_STRETCH = 1.01  # of one source's variance, to find its share of a forecast's
_DIGITS = 3


class Growth(NamedTuple):
    """The population's parameters on one scale. The defaults hold until the log has shown better ones."""

    per_week: float = 0.0
    per_attempt: float = 0.0
    per_week_sd: float = 0.04
    """With `per_attempt_sd`, how much learners' rates differ."""
    per_attempt_sd: float = 0.04
    weekly_drift: float = 0.1
    """The SD of a week's drift, as `attempt_drift` is that of an attempt's."""
    attempt_drift: float = 0.1
    early_gain: float = 0.0
    """What the first attempt adds beyond the rates. For each later one it is less by the factor exp(−`fading`)."""
    fading: float = 0.3
    horizon: float = _SHORTEST_HORIZON
    """The longest gap, in weeks, that the log can speak for. Beyond it no growth is assumed, and doubt grows."""
    first_correlation: float = 0.6
    """Between two scales, of the errors that a first attempt leaves. It is the same on all scales, as is the next."""
    growth_correlation: float = 0.8
    """Between two scales, of how a learner's growth departs from the population's."""


_HORIZON = Growth._fields.index("horizon")
_CORRELATIONS = slice(_HORIZON + 1, None)


def forecast(path: Record, growth: Growth) -> tuple[float, float]:
    """The mean and SD of ability at the attempt that follows those of one `PATH` row."""
    mean, variance = _forecast(path, int(path["length"]), np.array(growth), 1.0, 1.0)
    return mean, sqrt(variance)


def forecast_correlation(paths: Records, growth: Sequence[Growth]) -> float:
    """How the errors of any two of one learner's forecasts correlate. Both arguments are by scale."""
    parameters = np.array(growth)
    shares = [_explained(path, int(path["length"]), own)[2:] for path, own in zip(paths, parameters, strict=True)]
    return float(np.multiply(shares, parameters[:, _CORRELATIONS]).sum(axis=1).mean())


def fit_growth(paths: Records, weights: Floats) -> Growth:
    """The parameters under which the last attempt of each `PATH` is likeliest, given its forecast from the others.

    Each path counts by its weight, up to 1. Weak priors around the defaults settle what the log cannot, such as whether
    weekly learners grow by the week or by the attempt. The result is rounded, so that another processor gives the same.
    """
    from scipy.optimize import minimize  # it is slow to import

    gaps = paths["weeks"][np.arange(len(paths)), paths["length"] - 2]
    horizon = max(2 * float(np.quantile(gaps, 0.9)), _SHORTEST_HORIZON)
    defaults = np.array(Growth()[:_HORIZON])
    spread = np.where(defaults > 0, _LOG_SD, _RATE_SD)

    def parameters(point: Floats) -> Floats:
        """`point` is in prior SDs: of the logarithm for a parameter that must be positive."""
        return np.append(np.where(defaults > 0, defaults * np.exp(spread * point), spread * point), horizon)

    def cost(point: Floats) -> float:
        return float(point @ point / 2 - _log_likelihood(paths, weights, parameters(point)))

    bounds = [(-3, 3) if default else (-20, 20) for default in defaults]
    found = minimize(cost, np.zeros(len(defaults)), method="SLSQP", bounds=bounds, options={"ftol": 1e-3})
    growth = Growth(*parameters(found.x).tolist())
    # The fit's own error in the mean step is, to a learner, one more doubt about their rate.
    fit_error = _STEP_VARIANCE * float(weights @ weights / weights.sum() ** 2)
    growth = growth._replace(per_attempt_sd=sqrt(growth.per_attempt_sd**2 + fit_error))
    return Growth(*(round(value, _DIGITS) for value in growth))


def fit_correlations(paths: Records, attempts: Ints, growth: Sequence[Growth]) -> tuple[float, float]:
    """The two correlations of a `Growth`, from how far an attempt surprises on several scales in the same direction.

    For each `PATH`, `attempts` numbers its last attempt, and `growth` is that of its scale. The products of two
    scales' surprises are regressed on the sources of their forecasts' errors, with a weak prior around the defaults.
    """
    from scipy.optimize import lsq_linear  # it is slow to import

    def over_pairs(values: Floats) -> Floats:
        """For each attempt, the sum of the products of any two scales' values."""
        return (np.bincount(attempts, values) ** 2 - np.bincount(attempts, values**2)) / 2

    last = paths["length"] - 1
    explained = [_explained(*row) for row in zip(paths, last.tolist(), np.array(growth), strict=True)]
    mean, variance, *shares = np.transpose(explained)
    precision, shift = (paths[name][np.arange(len(paths)), last] for name in ("precision", "shift"))
    widening = 1 + precision * variance
    # Each surprise has the variance `weights`. Two have the covariance r·weight·weight, if the errors correlate by r.
    products = over_pairs((shift - precision * mean) * np.sqrt(variance) / widening)
    weights = over_pairs(precision * variance / widening)
    sources = np.array([np.bincount(attempts, share) / np.bincount(attempts).clip(1) for share in shares])
    information = sources * weights @ sources.T + np.eye(2) / _CORRELATION_SD**2
    score = sources @ products + np.array(Growth()[_CORRELATIONS]) / _CORRELATION_SD**2
    root = np.linalg.cholesky(information)
    first, later = lsq_linear(root.T, np.linalg.solve(root, score), (0.0, 1.0), "bvls").x.tolist()
    return round(first, _DIGITS), round(later, _DIGITS)


def _explained(path: Record, count: int, growth: Floats) -> tuple[float, float, float, float]:
    """A forecast's mean and variance, and the shares of that variance that the first attempt and growth account for.

    In a Kalman filter, a source's share is the elasticity of the forecast's variance in its own.
    """
    mean, variance = _forecast(path, count, growth, 1.0, 1.0)
    first, noise = (
        min(max((_forecast(path, count, growth, *stretches)[1] / variance - 1) / (_STRETCH - 1), 0.0), 1.0)
        for stretches in ((_STRETCH, 1.0), (1.0, _STRETCH))
    )
    return mean, variance, first, max(1 - first - noise, 0.0)


@kernel
def _log_likelihood(paths: Records, weights: Floats, growth: Floats) -> float:
    total = 0.0
    for row, path in enumerate(paths):
        last = path.length - 1
        mean, variance = _forecast(path, last, growth, 1.0, 1.0)
        usual = _log_evidence(mean, variance, path.precision[last], path.shift[last])
        jumped = _log_evidence(mean, variance + _JUMP_VARIANCE, path.precision[last], path.shift[last])
        top = max(usual, jumped)
        total += weights[row] * (top + log((1 - _JUMP_CHANCE) * exp(usual - top) + _JUMP_CHANCE * exp(jumped - top)))
    return total


@kernel
def _log_evidence(mean: float, variance: float, precision: float, shift: float) -> float:
    """The logarithm of an attempt's likelihood, averaged over a normal ability."""
    slope = shift - precision * mean
    widening = 1 + precision * variance
    return (shift - precision * mean / 2) * mean + (slope * slope * variance / widening - log(widening)) / 2


@kernel
def _forecast(path: Record, count: int, growth: Floats, first: float, later: float) -> tuple[float, float]:
    """The mean and variance of ability after the first `count` attempts, and the gap that follows them.

    `first` multiplies the variance that the first attempt leaves, and `later` that of each later one's likelihood.
    The state is ability (a) and the learner's weekly (w) and attempt (p) rates, whose covariances are `aa` to `pp`.
    """
    w, p, w_sd, p_sd, weekly_drift, attempt_drift, early_gain, fading, horizon = growth[: _HORIZON + 1]
    a, aa, ww, pp = float(path.mean), first * float(path.sd) ** 2, w_sd**2, p_sd**2
    early_gain *= exp(-fading * path.earlier)
    fade = exp(-fading)
    aw = ap = wp = 0.0
    for attempt in range(count):
        stretch = later if attempt else first
        precision, shift = float(path.precision[attempt]) / stretch, float(path.shift[attempt]) / stretch
        # Update with and without a jump just before this attempt, and match the moments of their mixture.
        wide = aa + _JUMP_VARIANCE
        slope = shift - precision * a
        usual, jumped = 1 / (1 + precision * aa), 1 / (1 + precision * wide)
        odds = sqrt(jumped / usual) * exp(min(slope * slope * (wide * jumped - aa * usual) / 2, 200.0))
        chance = _JUMP_CHANCE * odds / (1 - _JUMP_CHANCE + _JUMP_CHANCE * odds) if attempt else 0.0
        gain = usual + chance * (jumped - usual)
        on_ability = aa * usual + chance * (wide * jumped - aa * usual)
        between = chance * (1 - chance) * slope * slope
        ability_gap, rate_gap = wide * jumped - aa * usual, jumped - usual
        a += on_ability * slope
        w += aw * gain * slope
        p += ap * gain * slope
        on_rates = between * rate_gap * rate_gap - precision * gain
        ww += aw * aw * on_rates
        wp += aw * ap * on_rates
        pp += ap * ap * on_rates
        aa = on_ability + between * ability_gap * ability_gap
        aw *= gain + between * ability_gap * rate_gap
        ap *= gain + between * ability_gap * rate_gap
        # Move on to the next attempt.
        practice, weeks = float(path.practice[attempt]), min(float(path.weeks[attempt]), horizon)
        beyond = path.weeks[attempt] - weeks
        a += w * weeks + (p + early_gain) * practice
        early_gain *= fade
        new_aw, new_ap = aw + ww * weeks + wp * practice, ap + wp * weeks + pp * practice
        aa += (aw + new_aw) * weeks + (ap + new_ap) * practice
        aa += weekly_drift**2 * path.weeks[attempt] + attempt_drift**2 * practice + (_BREAK_SD * beyond) ** 2
        shrink = min(_WIDEST / sqrt(aa), 1.0)
        aa, aw, ap = aa * shrink * shrink, new_aw * shrink, new_ap * shrink
    return a, aa
