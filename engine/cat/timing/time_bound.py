"""A bound on how far response times may raise a reported estimate, whatever the examinee did with the clock.

`validity` knows particular ways of gaming the clock, and there is always another. So the burden of proof lies on the
times: they raise an estimate by more than the `allowance` only if they clearly follow the model, and the rise is one
that the model expects. Times may always lower an estimate.
"""

from math import lgamma, log, pi, sqrt

from tempocat.bank.models import best_category
from tempocat.compiled import Record, Records, kernel
from tempocat.engine.cat.validity import is_timed, residual_density, share_left

_ALLOWANCE = 0.06  # prior SDs
_PLAUSIBLE_RISE = 2.33  # SDs of the difference between the two estimates, under the model
_CLEARLY = 3.0  # the Bayes factor by which the model must beat a pace of the examinee's own
# The normal-inverse-gamma prior of an own pace, in shares of the limit left. Weights are in responses.
_USUAL_LEFT_IF_RIGHT = 0.7
_USUAL_LEFT_IF_MISSED = 0.4
_MEAN_WEIGHT = 0.5
_USUAL_SPREAD = 0.12
_SPREAD_WEIGHT = 3.0


@kernel
def allowance(session: Record) -> float:
    """How far any times may raise the session's estimate above that from accuracy, on the ability scale."""
    return float(_ALLOWANCE * session.prior_sd)


@kernel
def exceeds_bound(session: Record, items: Records, responses: Records) -> bool:
    """Whether time raised the posterior mean by more than the `allowance`, without having earned that trust.

    A session without a miss is exempt. Nobody can choose to have one, and only time tells such sessions apart.
    """
    rise = session.ability - session.accuracy_ability
    if rise <= allowance(session) or _is_faultless(items, responses):
        return False
    timed_variance = session.standard_error**2
    rise_variance = max(session.accuracy_error**2 - timed_variance, timed_variance / 4)
    if rise > _PLAUSIBLE_RISE * sqrt(rise_variance):
        return True
    own_pace = _log_own_pace(items, responses, True) + _log_own_pace(items, responses, False)
    return _log_model(session, items, responses) - own_pace < log(_CLEARLY)


@kernel
def _is_faultless(items: Records, responses: Records) -> bool:
    misses = 0
    for response in responses:
        item = items[response.item]
        misses += response.answer != best_category(item) or response.seconds >= item.time_limit
    return misses == 0


@kernel
def _log_model(session: Record, items: Records, responses: Records) -> float:
    """The log density of the times given the answers, with ability integrated out by Laplace's method."""
    distance = (session.ability - session.accuracy_ability) / session.accuracy_error
    total = log(session.standard_error / session.accuracy_error) - distance**2 / 2
    for response in responses:
        item = items[response.item]
        if is_timed(item, response):
            total += log(residual_density(item, response, session.ability))
    return float(total)


@kernel
def _log_own_pace(items: Records, responses: Records, right: bool) -> float:
    """The log density of the times of the right answers, or of the misses, if they have nothing to do with ability.

    They are then normal, with a mean and a spread of the examinee's own, which are integrated out.
    """
    usual = _USUAL_LEFT_IF_RIGHT if right else _USUAL_LEFT_IF_MISSED
    count = 0
    gaps = squares = 0.0
    for response in responses:
        item = items[response.item]
        if is_timed(item, response) and (response.answer == best_category(item)) == right:
            gap = share_left(item, response) - usual
            count += 1
            gaps += gap
            squares += gap * gap
    prior_shape = _SPREAD_WEIGHT / 2
    prior_rate = prior_shape * _USUAL_SPREAD**2
    shape = prior_shape + count / 2
    rate = prior_rate + (squares - gaps * gaps / (_MEAN_WEIGHT + count)) / 2
    of_spread = lgamma(shape) - lgamma(prior_shape) + prior_shape * log(prior_rate) - shape * log(rate)
    return of_spread + log(_MEAN_WEIGHT / (_MEAN_WEIGHT + count)) / 2 - count * log(2 * pi) / 2
