"""Noticing an examinee who gives up on an SRT test, and clicks through what is left of it.

Under SRT one quick answer is valid, so only a run of them tells. The rival says that from some item on, nearly every
answer falls in an early window. It must clearly beat both the model and the examinee's own earlier pace.
"""

from math import log

from tempocat.bank.ability.pace import are_guesses
from tempocat.bank.models import best_category
from tempocat.compiled import Record, Records, kernel
from tempocat.engine.cat.state import SCORED, UNANSWERED
from tempocat.engine.cat.validity import (
    DECISIVE,
    NEARLY_ALL,
    RAPID_GUESSING,
    VALID,
    WINDOWS,
    early_width,
    is_at_once,
    is_early,
    is_timed,
    residual_density,
)

_SHORTEST = 3  # answers
_PAUSE = 2  # answers at once, that make up for one that is not


@kernel
def ends_in_guesses(items: Records, responses: Records, ability: float) -> bool:
    """Whether these scored `RESPONSE` rows close with a run of rapid guesses."""
    for window in WINDOWS:
        inside = 0
        for response in responses[-(_SHORTEST + 1) :]:
            inside += is_early(items[response.item], response, window)
        if inside < _SHORTEST:  # where most sessions end
            return False
        if _has_run(items, responses, ability, window):
            return True
    return False


@kernel
def is_scored_as_valid(session: Record, validity: int, items: Records, responses: Records) -> bool:
    """Whether the verdict leaves the times in the score. One for a closing run does, or giving up would raise it."""
    return validity == VALID or (validity == RAPID_GUESSING and ends_in_guesses(items, responses, session.ability))


@kernel
def run_start(steps: Records, items: Records) -> int:
    """Where the guesses begin among the `STEP` rows of a session that is flagged for them. `items` are by revision.

    It is 0 unless they are a closing run, of under half the answers, and most of the others did not come at once.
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
    return start if _SHORTEST <= run < answers / 2 and 2 * (quick - quick_in_run) < answers - run else 0


def is_all_guesses(steps: Records, items: Records) -> bool:
    """Whether the `STEP` rows of a flagged session show no closing run, and most of their first third came at once.

    The ablest and the weakest answer their first items quickly too, so that alone would not tell.
    """
    if run_start(steps, items):
        return False
    answered = steps[(steps["role"] == SCORED) & (steps["answer"] != UNANSWERED)]
    opening = answered[: max(len(answered) // 3, 1)]
    return 2 * sum(is_at_once(items[step["revision"]], step["seconds"]) for step in opening) > len(opening)


@kernel
def _has_run(items: Records, responses: Records, ability: float, window: float) -> bool:
    """Each start is tried, from the last answer back. An own pace has Jeffreys's prior for its share in the window."""
    earlier = earlier_inside = 0
    for response in responses:
        earlier += is_timed(items[response.item], response)
        earlier_inside += is_early(items[response.item], response, window)
    guesses = right = 0
    over_model = over_own_pace = 0.0  # log odds
    for position in range(len(responses) - 1, -1, -1):
        response = responses[position]
        item = items[response.item]
        if not is_timed(item, response):
            continue
        earlier -= 1
        if is_early(item, response, window):
            earlier_inside -= 1
            guesses += 1
            right += response.answer == best_category(item)
            over_model += log(NEARLY_ALL / (early_width(item, window) * residual_density(item, response, ability)))
            over_own_pace += log(NEARLY_ALL * (earlier + 1.0) / (earlier_inside + 0.5))
        else:
            over_model += log(1.0 - NEARLY_ALL)
            over_own_pace += log((1.0 - NEARLY_ALL) * (earlier + 1.0) / (earlier - earlier_inside + 0.5))
        if guesses >= _SHORTEST and min(over_model, over_own_pace) > log(DECISIVE) and are_guesses(guesses, right):
            return True
    return False
