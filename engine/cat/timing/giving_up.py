"""What a run of rapid guesses on SRT items does to a session. `guessing_runs` finds it.

Under any stakes it gives the verdict `rapid_guessing`. Low stakes also leave the guesses out of the score.
"""

from math import nan

from tempocat.bank.ability.guessing_runs import find_run, is_guess
from tempocat.bank.ability.posterior import LEFT_OUT
from tempocat.bank.ability.time_windows import WINDOWS, is_early
from tempocat.compiled import Record, Records, kernel
from tempocat.engine.cat.timing.excuses import has_own_times
from tempocat.engine.cat.validity import RAPID_GUESSING, VALID


@kernel
def note_guessing_run(session: Record, rules: Record, items: Records, responses: Records) -> bool:
    """Set `session.gave_up`. Under low stakes also leave the run's guesses out, and say whether that was done.

    Items that have log-normal times have had their rapid guesses left out one by one. A run throughout rests on the
    SRT model alone, so it stays in until the bank or its log says that times follow that model.
    """
    run = find_run(items, responses, session.prior_mean, session.prior_sd)
    session.gave_up = run.start < run.end
    if not (session.gave_up and rules.low_stakes) or session.predates_format_4 or has_own_times(items, responses):
        return False
    if run.end - run.start == len(responses) and not rules.time_counts:
        return False
    for response in responses[run.start : run.end]:
        if is_guess(items[response.item], response):
            response.category, response.residual = LEFT_OUT, nan
            session.left_out += 1
    return True


@kernel
def may_be_giving_up(items: Records, responses: Records) -> bool:
    """Whether the last two answers fell in an early window, and most of the others did not. More answers would tell."""
    for window in WINDOWS:
        inside = last = 0
        for response in responses:
            early = is_early(items[response.item], response, window)
            inside, last = inside + early, early * (last + 1)
        if last < 2:
            return False
        if 2 * (inside - last) < len(responses) - last:
            return True
    return False


@kernel
def is_scored_as_valid(session: Record, validity: int) -> bool:
    """Whether the verdict leaves the times in the score. One for a run of guesses does, or giving up would raise it."""
    return bool(validity == VALID or (validity == RAPID_GUESSING and session.gave_up))
