"""When a test has gone on long enough."""

from tempocat.compiled import Record, kernel
from tempocat.engine.state import CLASSIFIED, MAX_ITEMS, MAX_SECONDS, RUNNING, STANDARD_ERROR


@kernel
def stop_reason(session: Record, rules: Record, content_is_met: bool) -> int:
    """`RUNNING`, or why no more scored items are needed. Precision and classification wait for the content rules."""
    if session.scored >= rules.max_items:
        return MAX_ITEMS
    if session.elapsed >= rules.max_seconds:
        return MAX_SECONDS
    if session.scored < rules.shortest or not content_is_met:
        return RUNNING
    if session.standard_error <= rules.standard_error:
        return STANDARD_ERROR
    for cut in range(rules.cut_count):
        if abs(session.ability - rules.cut_scores[cut]) < rules.sureness * session.standard_error:
            return RUNNING
    return CLASSIFIED if rules.cut_count else RUNNING
