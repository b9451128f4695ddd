"""Noticing an examinee who gives up on an SRT test, and clicks through what is left of it.

Under SRT one quick answer is valid, so only a run of them tells. The rival says that from some item on, nearly every
answer falls in an early window and is right by chance. It must clearly beat the model, and also the model with the
examinee's own earlier pace in place of its times. Both forecast the run from the answers before it.

All of it follows from the scored `RESPONSE` rows and the prior, so a run can be found before ability is estimated.
"""

from math import exp, inf, lgamma, log, nan

from tempocat.bank.ability.pace import are_guesses
from tempocat.bank.ability.posterior import LEFT_OUT
from tempocat.bank.ability.time_windows import (
    NEARLY_ALL,
    WINDOWS,
    early_width,
    has_expired,
    is_at_once,
    is_early,
    is_timed,
    share_left,
)
from tempocat.bank.models import best_category, log_likelihood
from tempocat.compiled import Flags, Ints, Records, kernel

SHORTEST_RUN, _SHOW_A_PACE = 3, 2  # answers
_QUICK_PACE, _PACE_WEIGHT = 2.0, 4.0  # an own pace's prior: twice as quick as even times, with the weight of 4 answers
_CLEAR_ODDS = 150.0
_WORTH_WEIGHING = 5.0  # odds from the times alone, under which the answers could hardly make them clear
_LUCKY, _UNLUCKY = 3.0, 7.0  # the beta prior of a guess's chance, which is about 1/2 to 1/5
_NODES, _NODES_AN_SD = 41, 4  # of the grid over the prior on which a run is forecast


@kernel
def run_start(items: Records, responses: Records, prior_mean: float, prior_sd: float) -> int:
    """The position of a closing run's first guess, or the number of responses if they end in no run."""
    start, window, over_own_pace = len(responses), 0.0, log(_WORTH_WEIGHING)
    for each_window in WINDOWS:
        inside = 0
        for response in responses[-(SHORTEST_RUN + 1) :]:
            inside += is_early(items[response.item], response, each_window)
        if inside < SHORTEST_RUN:  # where most sessions end
            break
        each_start, odds = _likeliest_start(items, responses, each_window)
        if odds > over_own_pace:
            start, window, over_own_pace = each_start, each_window, odds
    if start == len(responses):
        return start
    guesses = right = 0
    of_times = 0.0  # the rival's log density of the run's times, as `of_answers` is of its answers
    of_answers = lgamma(_LUCKY + _UNLUCKY) - lgamma(_LUCKY) - lgamma(_UNLUCKY)
    for response in responses[start:]:
        item = items[response.item]
        if is_early(item, response, window):
            guesses += 1
            right += response.answer == best_category(item)
            of_times += log(NEARLY_ALL / early_width(item, window))
            of_answers -= 0.0 if response.answer == best_category(item) else log(item.categories - 1)
        elif is_timed(item, response):
            of_times += log(1.0 - NEARLY_ALL)
    of_answers += lgamma(_LUCKY + right) + lgamma(_UNLUCKY + guesses - right) - lgamma(_LUCKY + _UNLUCKY + guesses)
    answers_alone, with_times = _forecasts(items, responses, start, window, prior_mean, prior_sd)
    odds = of_answers + min(of_times - with_times, over_own_pace - answers_alone)
    return start if odds > log(_CLEAR_ODDS) and are_guesses(guesses, right) else len(responses)


@kernel
def mark_runs(items: Records, rows: Records, starts: Ints, prior_mean: float, prior_sd: float, rapid: Flags) -> None:
    """Set `rapid` for the guesses of each person's closing run. The first three are as in `ResponsePatterns`."""
    for person in range(len(starts) - 1):
        first, end = starts[person], starts[person + 1]
        for position in range(first + run_start(items, rows[first:end], prior_mean, prior_sd), end):
            rapid[position] |= is_at_once(items[rows[position].item], rows[position].seconds)


@kernel
def _likeliest_start(items: Records, responses: Records, window: float) -> tuple[int, float]:
    """Where a run in this window would begin by the times alone, and its log odds against the examinee's own pace.

    That pace is their earlier share of answers in the window, under a beta prior for a quick examinee. It takes a few
    slower answers to show that this is not simply how quick they are.
    """
    earlier = earlier_inside = 0
    for response in responses:
        earlier += is_timed(items[response.item], response)
        earlier_inside += is_early(items[response.item], response, window)
    guesses, odds = 0, 0.0
    start, best = len(responses), -inf
    for position in range(len(responses) - 1, -1, -1):
        response = responses[position]
        item = items[response.item]
        if not is_timed(item, response):
            continue
        is_inside = is_early(item, response, window)
        earlier -= 1
        earlier_inside -= is_inside
        guesses += is_inside
        usual = min(_QUICK_PACE * early_width(item, window), 0.5)
        own_share = (earlier_inside + _PACE_WEIGHT * usual) / (earlier + _PACE_WEIGHT)
        odds += log(NEARLY_ALL / own_share if is_inside else (1.0 - NEARLY_ALL) / (1.0 - own_share))
        if guesses >= SHORTEST_RUN and earlier - earlier_inside >= _SHOW_A_PACE and odds > best:
            start, best = position, odds
    return start, best


@kernel
def _forecasts(
    items: Records, responses: Records, start: int, window: float, prior_mean: float, prior_sd: float
) -> tuple[float, float]:
    """The model's log density of the early responses from `start` on, given the others: without times, and with."""
    of_others = with_answers = with_times = -inf
    for node in range(_NODES):
        z = (node - _NODES // 2) / _NODES_AN_SD
        ability = prior_mean + prior_sd * z
        others, answers, times = -z * z / 2, 0.0, 0.0
        for position in range(len(responses)):
            response = responses[position]
            item = items[response.item]
            category = 0 if has_expired(item, response) else response.answer
            residual = share_left(item, response) if is_timed(item, response) else nan
            if position >= start and is_early(item, response, window):
                answers += log_likelihood(item, category, nan, ability)
                times += log_likelihood(item, category, residual, ability)
            elif response.category != LEFT_OUT:
                others += log_likelihood(item, category, residual, ability)
        of_others = _log_sum(of_others, others)
        with_answers = _log_sum(with_answers, others + answers)
        with_times = _log_sum(with_times, others + times)
    return with_answers - of_others, with_times - of_others


@kernel
def _log_sum(first: float, second: float) -> float:
    return max(first, second) + log(1.0 + exp(-abs(first - second)))
