"""Which of a session's answers are rapid guesses, and whether it has too many of them.

Nothing here is stored: it follows from the answers' times and the revisions that were served. A scored answer is judged
from scored answers alone, so pretest items have no bearing on a score.
"""

from math import nan

import numpy as np

from tempocat.bank.ability.pace import are_guesses, follow, is_judged, too_many_guesses
from tempocat.bank.ability.posterior import LEFT_OUT, set_message
from tempocat.bank.models.credits import best_category, turned
from tempocat.bank.models.lognormal import PACE, ability_message, guess_chance, has_times, reset
from tempocat.compiled import Flags, Record, Records, inline_kernel, kernel
from tempocat.engine.cat.state import SCORED, UNANSWERED, SessionBatch
from tempocat.engine.cat.timing.srt_guesses import add_srt_guesses


@kernel
def follow_pace(session: Record, item: Record, response: Record, rules: Record) -> None:
    """Take a scored response's time into the session's pace. Under low stakes, a rapid guess is left out."""
    rapid = follow(session.pace, item, response.answer, response.seconds, session.prior_mean, session.prior_sd)
    if rapid and rules.low_stakes:
        response.category, response.residual = LEFT_OUT, nan
        session.left_out += 1


@inline_kernel
def pass_message(session: Record, grid: Record) -> None:
    """Let the session's log-normal times into its posterior, if they say anything. `update_moments` must follow."""
    precision, shift = ability_message(session.pace)
    if precision > 0.0:
        set_message(grid, precision, shift)
        session.has_message = True


@kernel
def lacks_effort(session: Record, rules: Record, items: Records, responses: Records) -> bool:
    """Whether too many of the scored `RESPONSE` rows are rapid guesses. It may work `session.pace` out again.

    Under low stakes that holds even if they are right, since the score has left them out.
    """
    quick = 0
    for response in responses:
        quick += response.seconds < items[response.item].times.rapid_seconds
    if not too_many_guesses(quick, len(responses)):  # where most sessions end
        return False
    reset(session.pace)
    rapid = right = 0
    for response in responses:
        item = items[response.item]
        if is_judged(item, response.seconds) and follow(
            session.pace, item, response.answer, response.seconds, session.prior_mean, session.prior_sd
        ):
            rapid += 1
            right += response.answer == best_category(item)
    return bool(too_many_guesses(rapid, len(responses)) and (rules.low_stakes or are_guesses(rapid, right)))


def rapid_steps(batch: SessionBatch, items: Records) -> Flags:
    """For each step of these sessions, whether its answer is a rapid guess. `items` are by revision."""
    rapid, judged = np.zeros((2, len(batch.steps)), np.bool_)
    _mark_rapid(batch.sessions, batch.steps, items, np.zeros(1, PACE), rapid, judged)
    add_srt_guesses(batch, items, rapid, judged)
    return rapid


@kernel
def _mark_rapid(sessions: Records, steps: Records, items: Records, paces: Records, rapid: Flags, judged: Flags) -> None:
    """Set `judged` for each step that log-normal times can judge, and `rapid` for the guesses among those."""
    pace, first = paces[0], 0
    for session in sessions:
        reset(pace)
        mean, sd = session.prior_mean, session.prior_sd
        lender = -1  # the last scored item that has times, which a pretest item without any borrows
        for position in range(first, first + session.length):
            step = steps[position]
            item = items[step.revision]
            seconds = nan if step.answer == UNANSWERED else step.seconds
            judged[position] = True
            if step.role == SCORED and is_judged(item, seconds):
                rapid[position] = follow(pace, item, turned(item, step.answer), seconds, mean, sd)
                lender = step.revision
            elif seconds > 0.0 and has_times(item.times):
                rapid[position] = guess_chance(pace, item.times, seconds, mean, sd, False) > 0.5
            elif seconds > 0.0 and step.role != SCORED and lender >= 0:
                rapid[position] = guess_chance(pace, items[lender].times, seconds, mean, sd, True) > 0.5
            else:
                judged[position] = False
        first += session.length
