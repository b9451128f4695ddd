"""How a learner's ability moves between attempts: a Kalman filter, and the fit of its parameters.

All abilities here are in SDs of the test's prior, from its mean. Over a gap of `weeks`, after an attempt that gave so
much `practice` (1 for a whole one),

    ability' = ability + weekly rate·weeks + attempt rate·practice + early gain·practice + drift

Each learner has their own two rates, normal around the population's. The early gain is the same for all, and fades
from one attempt to the next, as a learning curve flattens. Drift is normal, with a variance that is linear in weeks and
in practice. Now and then ability jumps instead, and the filter weighs that by the next answers.

An attempt enters as a normal likelihood, exp(shift·ability − precision·ability²/2). That is its posterior divided by
its prior, so it holds the attempt's own answers and nothing of the earlier ones.
"""

from math import exp, log, sqrt
from typing import NamedTuple

import numpy as np

from tempocat.compiled import Floats, Record, Records, kernel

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


def forecast(path: Record, growth: Growth) -> tuple[float, float]:
    """The mean and SD of ability at the attempt that follows those of one `PATH` row."""
    mean, variance = _forecast(path, int(path["length"]), np.array(growth))
    return mean, sqrt(variance)


def fit_growth(paths: Records) -> Growth:
    """The parameters under which the last attempt of each `PATH` is likeliest, given its forecast from the others.

    Weak priors around the defaults settle what the log cannot, such as whether weekly learners grow by the week or by
    the attempt. The result is rounded, so that another processor gives the same one.
    """
    from scipy.optimize import minimize  # it is slow to import

    gaps = paths["weeks"][np.arange(len(paths)), paths["length"] - 2]
    horizon = max(2 * float(np.quantile(gaps, 0.9)), _SHORTEST_HORIZON)
    defaults = np.array(Growth()[:-1])
    spread = np.where(defaults > 0, _LOG_SD, _RATE_SD)

    def parameters(point: Floats) -> Floats:
        """`point` is in prior SDs: of the logarithm for a parameter that must be positive."""
        return np.append(np.where(defaults > 0, defaults * np.exp(spread * point), spread * point), horizon)

    def cost(point: Floats) -> float:
        return float(point @ point / 2 - _log_likelihood(paths, parameters(point)))

    bounds = [(-3, 3) if default else (-20, 20) for default in defaults]
    found = minimize(cost, np.zeros(len(defaults)), method="SLSQP", bounds=bounds, options={"ftol": 1e-3})
    growth = Growth(*parameters(found.x).tolist())
    # The fit's own error in the mean step is, to a learner, one more doubt about their rate.
    growth = growth._replace(per_attempt_sd=sqrt(growth.per_attempt_sd**2 + _STEP_VARIANCE / len(paths)))
    return Growth(*(round(value, _DIGITS) for value in growth))


@kernel
def _log_likelihood(paths: Records, growth: Floats) -> float:
    total = 0.0
    for path in paths:
        last = path.length - 1
        mean, variance = _forecast(path, last, growth)
        usual = _log_evidence(mean, variance, path.precision[last], path.shift[last])
        jumped = _log_evidence(mean, variance + _JUMP_VARIANCE, path.precision[last], path.shift[last])
        top = max(usual, jumped)
        total += top + log((1 - _JUMP_CHANCE) * exp(usual - top) + _JUMP_CHANCE * exp(jumped - top))
    return total


@kernel
def _log_evidence(mean: float, variance: float, precision: float, shift: float) -> float:
    """The logarithm of an attempt's likelihood, averaged over a normal ability."""
    slope = shift - precision * mean
    widening = 1 + precision * variance
    return (shift - precision * mean / 2) * mean + (slope * slope * variance / widening - log(widening)) / 2


@kernel
def _forecast(path: Record, count: int, growth: Floats) -> tuple[float, float]:
    """The mean and variance of ability after the first `count` attempts, and the gap that follows them.

    The state is ability (a) and the learner's weekly (w) and attempt (p) rates, whose covariances are `aa` to `pp`.
    """
    w, p, w_sd, p_sd, weekly_drift, attempt_drift, early_gain, fading, horizon = growth
    a, aa, ww, pp = float(path.mean), float(path.sd) ** 2, w_sd**2, p_sd**2
    early_gain *= exp(-fading * path.earlier)
    fade = exp(-fading)
    aw = ap = wp = 0.0
    for attempt in range(count):
        precision, shift = float(path.precision[attempt]), float(path.shift[attempt])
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
