"""Which answers of finished sessions were rapid guesses by the SRT model alone.

They are those of a run (`guessing_runs`) or, in a session that is flagged without one, all that came at once.
Items are `PARAMETERS` rows by revision.
"""

import numpy as np

from tempocat.bank.ability.guessing_runs import SHORTEST_RUN, find_run, is_guess, likeliest_runs
from tempocat.bank.ability.posterior import LEFT_OUT, RESPONSE
from tempocat.bank.ability.time_windows import is_at_once
from tempocat.bank.models import turned
from tempocat.compiled import Flags, Ints, Record, Records, kernel
from tempocat.engine.cat.state import SCORED, UNANSWERED, SessionBatch
from tempocat.engine.cat.timing.excuses import has_own_times
from tempocat.engine.cat.validity import RAPID_GUESSING, VALID

_THROUGHOUT = 0.8  # the least share of answers at once in a session that is flagged as a whole
_PAUSE = 2  # answers at once, that make up for one that is not


def add_srt_guesses(batch: SessionBatch, items: Records, rapid: Flags, judged: Flags) -> Flags:
    """Add them to `rapid`, which marks the guesses among the steps that log-normal times have `judged`.

    Returns `have_changed_pace`.
    """
    changed = np.zeros(len(batch.sessions), np.bool_)
    if (batch.sessions["validity"] != VALID).any():
        longest = batch.sessions["length"].max()
        scratch = np.zeros(longest, RESPONSE), np.zeros(longest + 1, np.int64)
        _mark_sessions(batch.sessions, batch.steps, items, *scratch, judged, rapid, changed)
    return changed


def have_changed_pace(batch: SessionBatch, items: Records) -> Flags:
    """For each of these sessions, whether it has a run of guesses that is not the whole of it."""
    return add_srt_guesses(batch, items, *np.zeros((2, len(batch.steps)), np.bool_))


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
def _mark_sessions(
    sessions: Records,
    steps: Records,
    items: Records,
    rows: Records,
    places: Ints,
    judged: Flags,
    rapid: Flags,
    changed: Flags,
) -> None:
    """`rows` and `places` are scratch, for a session's scored responses and their steps."""
    end = 0
    for number in range(len(sessions)):
        session, first = sessions[number], end
        end += session.length
        if session.validity == VALID:
            continue
        scored = 0
        for position in range(first, end):
            step = steps[position]
            if step.role == SCORED and step.answer != UNANSWERED:
                _fill(rows[scored], step, items)
                if rapid[position]:
                    rows[scored].category = LEFT_OUT
                places[scored] = position
                scored += 1
        places[scored] = end
        run = find_run(items, rows[:scored], session.prior_mean, session.prior_sd)
        if run.start == run.end and _was_flagged_for_a_run(session, items, rows[:scored]):
            run, _, _ = likeliest_runs(items, rows[:scored])
        if run.start < run.end and not session.predates_format_4:
            changed[number] = run.end - run.start < scored
            if has_own_times(items, rows[:scored]):
                continue
            for position in range(places[run.start] if run.start else first, places[run.end]):
                _fill(rows[0], steps[position], items)
                rapid[position] |= rows[0].answer != UNANSWERED and is_guess(items[rows[0].item], rows[0])
        elif session.validity == RAPID_GUESSING:
            start = _quick_ending(steps[first:end], items) if session.predates_format_4 else 0
            for position in range(first + start, end):
                step = steps[position]
                if step.answer != UNANSWERED and not judged[position]:
                    rapid[position] = is_at_once(items[step.revision], step.seconds)


@kernel
def _was_flagged_for_a_run(session: Record, items: Records, responses: Records) -> bool:
    """Whether nothing else accounts for its verdict. A run may be clear only by the abilities on several scales."""
    at_once = 0
    for response in responses:
        at_once += is_guess(items[response.item], response)
    is_flagged = session.validity == RAPID_GUESSING
    return bool(is_flagged and at_once < _THROUGHOUT * len(responses) and not has_own_times(items, responses))


@kernel
def _fill(response: Record, step: Record, items: Records) -> None:
    response.item, response.seconds, response.category = step.revision, step.seconds, 0
    response.answer = turned(items[step.revision], step.answer)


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
