"""A bound on how far response times may raise a reported estimate, whatever the examinee did with the clock.

`validity` knows particular ways of gaming the clock, and there is always another. So the burden of proof lies on the
times. Two broad rivals to the model stand for all such ways: a pace of the examinee's own, and the times of someone
abler than the answers show. The higher the odds on the rivals, the less time may add. It may always lower an estimate.
"""

from math import exp, lgamma, log, pi, sqrt

from tempocat.bank.ability.time_windows import is_timed, share_left
from tempocat.bank.models import best_category
from tempocat.compiled import Record, Records, kernel
from tempocat.engine.cat.validity import residual_density

# The rivals' prior odds against the model. Higher ones take more from cheats, and more precision from honest examinees.
_OWN_PACE, _ABLER = 3.0, 0.4
_RISE_AT_EVEN_ODDS, _RISE_AT_ANY_ODDS = 0.3, 0.03  # prior SDs
_SHOW_A_PACE = 4  # answers
# The normal-inverse-gamma prior of an own pace, in shares of the limit left. Weights are in responses.
_USUAL_LEFT_IF_RIGHT = 0.7
_USUAL_LEFT_IF_MISSED = 0.4
_MEAN_WEIGHT = 0.5
_USUAL_SPREAD = 0.12
_SPREAD_WEIGHT = 3.0


@kernel
def trusted_share(session: Record, items: Records, responses: Records) -> float:
    """The share that stands of what time added to the posterior mean. It is exactly 1 where the bound does not bind.

    A very short session without a miss is exempt. Only time tells such sessions apart, and they show no pace.
    """
    rise = session.ability - session.accuracy_ability
    if rise <= _RISE_AT_ANY_ODDS * session.prior_sd:
        return 1.0
    if len(responses) < _SHOW_A_PACE and _is_faultless(items, responses):
        return 1.0
    timed_variance = session.standard_error**2
    z = rise / sqrt(max(session.accuracy_error**2 - timed_variance, timed_variance / 4))
    own_pace = _log_own_pace(items, responses, True) + _log_own_pace(items, responses, False)
    odds = _OWN_PACE * exp(own_pace - _log_model(session, items, responses))
    odds += _ABLER * exp(z - 0.5)  # under the model z is standard normal, and under this rival its mean is 1
    return float(min(max(_RISE_AT_EVEN_ODDS / odds, _RISE_AT_ANY_ODDS) * session.prior_sd / rise, 1.0))


@kernel
def bounded_estimate(session: Record, items: Records, responses: Records) -> tuple[float, float]:
    """The posterior mean and SD with time; or, where the bound binds, a lower estimate with the SD from accuracy."""
    share = trusted_share(session, items, responses)
    if share == 1.0:
        return session.ability, session.standard_error
    return session.accuracy_ability + share * (session.ability - session.accuracy_ability), session.accuracy_error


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
