"""Which of a session's answers are rapid guesses, and whether it has too many of them.

Nothing here is stored: it follows from the answers' times and the revisions that were served. A scored answer is judged
from scored answers alone, so pretest items have no bearing on a score.
"""

from math import nan

import numpy as np

from tempocat.bank.ability.closing_run import SHORTEST_RUN, run_start
from tempocat.bank.ability.pace import are_guesses, follow, is_judged, too_many_guesses
from tempocat.bank.ability.posterior import LEFT_OUT, RESPONSE, set_message
from tempocat.bank.ability.time_windows import is_at_once
from tempocat.bank.models.credits import best_category, turned
from tempocat.bank.models.lognormal import PACE, ability_message, guess_chance, has_times, reset
from tempocat.compiled import Flags, Record, Records, inline_kernel, kernel
from tempocat.engine.cat.state import SCORED, UNANSWERED, SessionBatch
from tempocat.engine.cat.validity import RAPID_GUESSING, VALID

_PAUSE = 2  # answers at once, that make up for one that is not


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
    rapid = np.zeros(len(batch.steps), np.bool_)
    scratch = np.zeros(batch.sessions["length"].max(initial=0), RESPONSE)
    _mark_rapid(batch.sessions, batch.steps, items, np.zeros(1, PACE), scratch, rapid)
    return rapid


def have_given_up(batch: SessionBatch, items: Records) -> Flags:
    """For each of these sessions, whether it ends in a `closing_run` of guesses. `items` are by revision."""
    found = np.zeros(len(batch.sessions), np.bool_)
    scratch = np.zeros(batch.sessions["length"].max(initial=0), RESPONSE)
    for number in np.flatnonzero(batch.sessions["validity"] == RAPID_GUESSING):
        session = batch.sessions[number]
        steps = batch.steps[session["first"] : session["first"] + session["length"]]
        found[number] = 0 < _first_srt_guess(session, steps, items, scratch) < len(steps)
    return found


def is_all_guesses(steps: Records, items: Records) -> bool:
    """Whether the `STEP` rows of a flagged session have no quick ending, and most of their first third came at once.

    The ablest and the weakest answer their first items quickly too, so that alone would not tell.
    """
    if _quick_ending(steps, items):
        return False
    answered = steps[(steps["role"] == SCORED) & (steps["answer"] != UNANSWERED)]
    opening = answered[: max(len(answered) // 3, 1)]
    return 2 * sum(is_at_once(items[step["revision"]], step["seconds"]) for step in opening) > len(opening)


@kernel
def _mark_rapid(
    sessions: Records, steps: Records, items: Records, paces: Records, scratch: Records, rapid: Flags
) -> None:
    pace, first = paces[0], 0
    for session in sessions:
        reset(pace)
        mean, sd = session.prior_mean, session.prior_sd
        lender = -1  # the last scored item that has times, which a pretest item without any borrows
        guesses_from = first + _first_srt_guess(session, steps[first : first + session.length], items, scratch)
        for position in range(first, first + session.length):
            step = steps[position]
            item = items[step.revision]
            seconds = nan if step.answer == UNANSWERED else step.seconds
            if step.role == SCORED and is_judged(item, seconds):
                rapid[position] = follow(pace, item, turned(item, step.answer), seconds, mean, sd)
                lender = step.revision
            elif seconds > 0.0 and has_times(item.times):
                rapid[position] = guess_chance(pace, item.times, seconds, mean, sd, False) > 0.5
            elif seconds > 0.0 and step.role != SCORED and lender >= 0:
                rapid[position] = guess_chance(pace, items[lender].times, seconds, mean, sd, True) > 0.5
            elif position >= guesses_from:
                rapid[position] = is_at_once(item, seconds)
        first += session.length


@kernel
def _first_srt_guess(session: Record, steps: Records, items: Records, scratch: Records) -> int:
    """The step from which a session's answers that came at once are guesses. `scratch` has a `RESPONSE` row a step."""
    is_flagged = session.validity == RAPID_GUESSING
    if session.validity == VALID or session.scores_closing_run:
        return _quick_ending(steps, items) if is_flagged else len(steps)
    scored = 0
    for step in steps:
        if step.role == SCORED and step.answer != UNANSWERED:
            response = scratch[scored]
            response.item, response.seconds = step.revision, step.seconds
            response.answer = turned(items[step.revision], step.answer)
            scored += 1
    before_run = run_start(items, scratch[:scored], session.prior_mean, session.prior_sd)
    for position in range(len(steps)):
        before_run -= steps[position].role == SCORED and steps[position].answer != UNANSWERED
        if before_run < 0:
            return position
    return 0 if is_flagged else len(steps)


@kernel
def _quick_ending(steps: Records, items: Records) -> int:
    """The step from which answers mostly came at once, if they are under half of all and the others mostly did not.

    It is 0 otherwise.
    """
    start = answers = quick = lead = best_lead = run = quick_in_run = 0
    for position in range(len(steps) - 1, -1, -1):
        step = steps[position]
        if step.role == SCORED and step.answer != UNANSWERED:
            at_once = is_at_once(items[step.revision], step.seconds)
            answers, quick = answers + 1, quick + at_once
            lead += 1 if at_once else -_PAUSE
            if lead > best_lead:
                start, best_lead, run, quick_in_run = position, lead, answers, quick
    return start if SHORTEST_RUN <= run < answers / 2 and 2 * (quick - quick_in_run) < answers - run else 0
