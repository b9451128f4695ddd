"""Noticing an examinee who clicks through a stretch of an SRT test: its end, its middle or all of it.

Under SRT one quick answer is valid, so only a run of them tells. The rival says that in the run nearly every answer
falls in an early window, and is right by chance. It must clearly beat the model, which forecasts the run from the other
answers. It must also beat the model with the examinee's own pace in place of its times, unless no answer shows a pace.

All of it follows from the scored `RESPONSE` rows and the prior, so a run can be found before ability is estimated.
"""

from math import exp, inf, lgamma, log, nan
from typing import NamedTuple

from tempocat.bank.ability.pace import are_guesses
from tempocat.bank.ability.posterior import LEFT_OUT
from tempocat.bank.ability.time_windows import GLANCE, WINDOWS, early_width, has_expired, is_early, is_timed, share_left
from tempocat.bank.models import best_category, log_likelihood
from tempocat.compiled import Flags, Ints, Record, Records, kernel

SHORTEST_RUN, _SHOW_A_PACE = 3, 2  # answers
_LONGEST_GUESS = 10.0  # seconds (Wise and Ma, 2012)
_CLEAR_ODDS = 200.0
_WORTH_WEIGHING = 5.0  # odds from the times alone, under which the answers could hardly make them clear
_RESUMING = 0.01  # the prior odds of a run that ends before the test does, against one that closes it
_THROUGHOUT = 0.01  # and those of a run through the whole test, which has no own pace to beat
_MOST = 0.8  # the share of answers that such a run needs in its window
# Three beta priors. A guess is right about 3 times in 10, and one in 10 comes after a pause. An own pace is twice as
# quick as times that are spread evenly up to the examinee's longest, with the weight of 4 answers.
_LUCKY, _UNLUCKY = 3.0, 7.0
_PROMPT, _PAUSED = 9.0, 1.0
_QUICK_PACE, _PACE_WEIGHT = 2.0, 4.0
_LEAST_SHARE = 0.001  # of the limit
_NODES, _NODES_AN_SD = 41, 4  # of the grid over the prior on which a run is forecast


class Run(NamedTuple):
    """The responses from `start` up to `end`. There is no run if the two are equal."""

    start: int
    end: int
    window: float
    """The one of the `WINDOWS` that its guesses fall in."""


@kernel
def find_run(items: Records, responses: Records, prior_mean: float, prior_sd: float) -> Run:
    """The likeliest run of rapid guesses, if it is clear."""
    best, over_own_pace, whole = likeliest_runs(items, responses)
    if best.window and _is_clear(items, responses, best, over_own_pace, prior_mean, prior_sd):
        return best
    return whole if whole.window and _is_clear(items, responses, whole, inf, prior_mean, prior_sd) else Run(0, 0, 0.0)


@kernel
def likeliest_runs(items: Records, responses: Records) -> tuple[Run, float, Run]:
    """By the times alone: the likeliest change of pace, its log odds, and the likeliest run through the whole test."""
    best = whole = Run(0, 0, 0.0)
    over_own_pace, of_whole, shows_a_pace = log(_WORTH_WEIGHING), 0.0, False
    for window in WINDOWS:
        timed, inside, is_dense = _counts(items, responses, window)
        if not is_dense:  # where most sessions end
            break
        is_widest = window == WINDOWS[0]
        shows_a_pace |= is_widest and timed - inside >= _SHOW_A_PACE
        run, odds = _likeliest_run(items, responses, window, timed, inside)
        if shows_a_pace and odds > over_own_pace:
            best, over_own_pace = run, odds
        if inside >= _MOST * timed and not is_widest:
            throughout = Run(0, len(responses), window)
            _, of_times, _, _, _ = _rival(items, responses, throughout)
            if of_times > of_whole:
                whole, of_whole = throughout, of_times
    return best, over_own_pace, whole


@kernel
def is_guess(item: Record, response: Record) -> bool:
    """Whether a response that lies in a run is one of its guesses."""
    return _is_inside(item, response, WINDOWS[0])


@kernel
def mark_runs(items: Records, rows: Records, starts: Ints, prior_mean: float, prior_sd: float, rapid: Flags) -> None:
    """Set `rapid` for the guesses of each person's run. The first three are as in `ResponsePatterns`."""
    for person in range(len(starts) - 1):
        first = starts[person]
        run = find_run(items, rows[first : starts[person + 1]], prior_mean, prior_sd)
        for position in range(first + run.start, first + run.end):
            rapid[position] |= is_guess(items[rows[position].item], rows[position])


@kernel
def _is_inside(item: Record, response: Record, window: float) -> bool:
    return bool(response.seconds <= _LONGEST_GUESS + item.non_decision_time and is_early(item, response, window))


@kernel
def _counts(items: Records, responses: Records, window: float) -> tuple[int, int, bool]:
    """How many responses are timed, how many lie in the window, and whether those lie close enough for a run.

    That takes three of the last four, or five of six anywhere.
    """
    timed = inside = recent = 0  # `recent` has a bit for each of the latest timed responses
    is_dense = False
    for response in responses:
        if is_timed(items[response.item], response):
            is_inside = _is_inside(items[response.item], response, window)
            timed, inside, recent = timed + 1, inside + is_inside, 2 * recent + is_inside
            is_dense |= _has_all_but_one(recent, 6)
    return timed, inside, is_dense or _has_all_but_one(recent, SHORTEST_RUN + 1)


@kernel
def _has_all_but_one(bits: int, lowest: int) -> bool:
    lacking = ~bits & ((1 << lowest) - 1)
    return lacking & (lacking - 1) == 0


@kernel
def _likeliest_run(items: Records, responses: Records, window: float, timed: int, inside: int) -> tuple[Run, float]:
    """Where a run in this window would lie by the times alone, and its log odds against the examinee's own pace.

    That pace is their share of other answers in the window. It takes a few slower ones to show it.
    """
    run, best, longest = Run(0, 0, 0.0), -inf, _LEAST_SHARE
    for response in responses:
        if is_timed(items[response.item], response):
            longest = max(longest, 1.0 - share_left(items[response.item], response))
    for end in range(len(responses), 0, -1):
        closes = end == len(responses)
        if not (closes or _is_inside(items[responses[end - 1].item], responses[end - 1], window)):
            continue
        guesses = pauses = 0
        odds = 1.0 if closes else _RESUMING
        for start in range(end - 1, -1, -1):
            item = items[responses[start].item]
            if not is_timed(item, responses[start]):
                continue
            is_inside = _is_inside(item, responses[start], window)
            in_run = (_PROMPT + guesses) / (_PROMPT + _PAUSED + guesses + pauses)
            guesses, pauses = guesses + is_inside, pauses + (not is_inside)
            usual = min(_QUICK_PACE * early_width(item, window) / longest, _MOST)
            own = (inside - guesses + _PACE_WEIGHT * usual) / (timed - guesses - pauses + _PACE_WEIGHT)
            odds *= in_run / own if is_inside else (1.0 - in_run) / (1.0 - own)
            if pauses > 1 + guesses // 4:
                break
            if guesses >= SHORTEST_RUN and timed - inside - pauses >= _SHOW_A_PACE and odds > best:
                run, best = Run(start, end, window), odds
    return run, log(best) if run.window else -inf


@kernel
def _is_clear(
    items: Records, responses: Records, run: Run, over_own_pace: float, prior_mean: float, prior_sd: float
) -> bool:
    """`over_own_pace` is the log odds of the run's times against that pace, or infinite for a run throughout.

    Such a run might be a speeded task under too long a limit. So it must come at a glance, and be mostly wrong.
    """
    of_answers, of_times, guesses, right, slowest = _rival(items, responses, run)
    prior_odds = 1.0 if run.end == len(responses) else _RESUMING
    if over_own_pace == inf:
        prior_odds = _THROUGHOUT * (slowest <= GLANCE and 2 * right < guesses)
    if not (prior_odds and are_guesses(guesses, right)):
        return False
    answers_alone, with_times = _forecasts(items, responses, run, prior_mean, prior_sd)
    return of_answers + min(log(prior_odds) + of_times - with_times, over_own_pace - answers_alone) > log(_CLEAR_ODDS)


@kernel
def _rival(items: Records, responses: Records, run: Run) -> tuple[float, float, int, int, float]:
    """The log densities of a run's answers and of its times; its guesses, the right ones, and the slowest's seconds."""
    guesses = right = pauses = 0
    of_answers = of_times = slowest = 0.0
    for response in responses[run.start : run.end]:
        item = items[response.item]
        if _is_inside(item, response, run.window):
            guesses += 1
            right += response.answer == best_category(item)
            slowest = max(slowest, response.seconds - item.non_decision_time)
            of_times -= log(early_width(item, run.window))
            of_answers -= 0.0 if response.answer == best_category(item) else log(item.categories - 1)
        else:
            pauses += is_timed(item, response)
    of_answers += _log_beta(_LUCKY + right, _UNLUCKY + guesses - right) - _log_beta(_LUCKY, _UNLUCKY)
    of_times += _log_beta(_PROMPT + guesses, _PAUSED + pauses) - _log_beta(_PROMPT, _PAUSED)
    return of_answers, of_times, guesses, right, slowest


@kernel
def _forecasts(items: Records, responses: Records, run: Run, prior_mean: float, prior_sd: float) -> tuple[float, float]:
    """The model's log density of a run's guesses, given the other responses: without their times, and with."""
    of_others = with_answers = with_times = -inf
    for node in range(_NODES):
        z = (node - _NODES // 2) / _NODES_AN_SD
        others, answers, times = -z * z / 2, 0.0, 0.0
        for position in range(len(responses)):
            response = responses[position]
            item = items[response.item]
            ability = prior_mean + prior_sd * z + response.offset
            category = 0 if has_expired(item, response) else response.answer
            residual = share_left(item, response) if is_timed(item, response) else nan
            if run.start <= position < run.end and _is_inside(item, response, run.window):
                answers += log_likelihood(item, category, nan, ability)
                times += log_likelihood(item, category, residual, ability)
            elif response.category != LEFT_OUT:
                others += log_likelihood(item, category, residual, ability)
        of_others = _log_sum(of_others, others)
        with_answers = _log_sum(with_answers, others + answers)
        with_times = _log_sum(with_times, others + times)
    return with_answers - of_others, with_times - of_others


@kernel
def _log_beta(first: float, second: float) -> float:
    return lgamma(first) + lgamma(second) - lgamma(first + second)


@kernel
def _log_sum(first: float, second: float) -> float:
    return max(first, second) + log(1.0 + exp(-abs(first - second)))
