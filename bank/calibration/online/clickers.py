"""How many of a live test's examinees may be clicking at random, and the odds that one of them was.

On a short test clickers pass for weak examinees, so their share cannot be learnt from one distribution of ability,
which widens to take them in. Several shares are therefore tried side by side. Each learns its own normal
distribution of the earnest, by Fisher scoring, and is judged by how well it forecast the sessions. Pretests allow for
the largest share that has not been refuted, so they are cautious until the answers show that they need not be.

Abilities are in z, the SDs of a session's prior from its mean.
"""

from math import exp, log, sqrt
from typing import NamedTuple

import numpy as np

from tempocat.compiled import Record, Records, inline_kernel, kernel

_SHARES = np.array([0.0, 0.02, 0.08, 0.18, 0.32, 0.5])
CLICKER_SHARE = np.dtype(
    [
        ("evidence", np.float64),  # the log likelihood of recent sessions, less that under the best share
        ("mean", np.float64),  # of the earnest, as is the next
        ("log_variance", np.float64),
        ("information", np.float64, (2,)),  # recent sessions', on those two
    ]
)
"""What has been learnt under one share of clickers. It is all zeros before any session."""
SHARE_COUNT = len(_SHARES)

_REFUTED = 3.0  # log likelihood short of the best share's
_FURTHEST_BEHIND = 10.0  # so that a share comes back soon when other examinees arrive
_MARGIN = 2.5  # on the odds: the true share may lie between two that are tried, and a short test underrates it
_PRIOR_WORTH = 10.0  # exactly measured examinees that the prior counts for
_MEMORY = 1000  # sessions
_LONGEST_STEP = 0.3
_LOG_VARIANCES = (-4.0, 4.0)


class Answers(NamedTuple):
    """A session's scored answers on one scale, as the likelihood exp(`linear`·z − `precision`·z²/2)."""

    linear: float
    precision: float


@inline_kernel
def answers_of(session: Record) -> Answers:
    """From a session's prior and posterior."""
    precision = max((session.prior_sd / session.standard_error) ** 2 - 1, 0.0)
    return Answers((precision + 1) * (session.ability - session.prior_mean) / session.prior_sd, precision)


@inline_kernel
def log_marginal(answers: Answers, mean: float, variance: float) -> float:
    """The log of that likelihood's mean over a normal distribution of z."""
    linear, precision = answers
    widening = 1 + precision * variance
    return ((2 * linear * mean + linear * linear * variance - precision * mean * mean) / widening - log(widening)) / 2


@kernel
def cautious_odds(shares: Records, scales: Records, clicking: float) -> float:
    """The odds that a session was clicked at random, under the largest of the `CLICKER_SHARE` rows not refuted.

    They then learn from it. `scales` has the session's row for each scale, and `clicking` is the log likelihood of its
    scored answers as clicks, on the footing of `log_marginal`.
    """
    odds, best = 0.0, -np.inf
    for number, share in enumerate(shares):
        variance = exp(share.log_variance)
        earnest = 0.0
        for session in scales:
            earnest += log_marginal(answers_of(session), share.mean, variance)
        ratio = exp(min(clicking - earnest, 200.0))
        clickers = _SHARES[number]
        if number == 1 or share.evidence > -_REFUTED:
            odds = ratio * min(_MARGIN * clickers / (1 - clickers), 1.0)
        mixture = 1 - clickers + clickers * ratio
        share.evidence += earnest + log(mixture)
        best = max(best, share.evidence)
        for session in scales:
            _learn(share, answers_of(session), variance, (1 - clickers) / mixture)
    for share in shares:
        share.evidence = max(share.evidence - best, -_FURTHEST_BEHIND)
    return odds


@inline_kernel
def _learn(share: Record, answers: Answers, variance: float, earnest: float) -> None:
    """One step of Fisher scoring, from answers that have this chance of being `earnest`."""
    widening = 1 + answers.precision * variance
    on_mean = answers.precision / widening
    score = (answers.linear - answers.precision * share.mean) / widening
    information = share.information
    information[0] += earnest * on_mean - information[0] / _MEMORY
    information[1] += earnest * (variance * on_mean) ** 2 / 2 - information[1] / _MEMORY
    mean_step = earnest * score / (information[0] + _PRIOR_WORTH)
    variance_step = earnest * variance * (score * score - on_mean) / (2 * information[1] + _PRIOR_WORTH)
    longest = _LONGEST_STEP * sqrt(variance)
    share.mean += min(max(mean_step, -longest), longest)
    share.log_variance += min(max(variance_step, -_LONGEST_STEP), _LONGEST_STEP)
    share.log_variance = min(max(share.log_variance, _LOG_VARIANCES[0]), _LOG_VARIANCES[1])
