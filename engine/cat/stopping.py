"""The stopping rules, and whether a test that was forced to stop is long enough to score."""

from tempocat.compiled import Record, Records, kernel
from tempocat.engine.cat.reporting import rests_on_message
from tempocat.engine.cat.state import (
    CLASSIFIED,
    COMPLETE,
    MAX_ITEMS,
    MAX_SECONDS,
    OUT_OF_TIME,
    RUNNING,
    STANDARD_ERROR,
    TOO_SHORT,
)
from tempocat.engine.cat.timing.time_bound import bounded_estimate
from tempocat.engine.cat.validity import VALID, judge


@kernel
def may_end_early(session: Record, rules: Record, content_is_met: bool) -> bool:
    """Whether precision or a classification could end the test here. Both wait for the content rules."""
    has_rule = rules.standard_error > 0.0 or rules.cut_count > 0
    is_long_enough = session.scored - session.left_out >= rules.shortest
    return bool(has_rule and content_is_met and is_long_enough and session.scored < rules.max_items)


@kernel
def early_end(session: Record, rules: Record, items: Records, responses: Records) -> int:
    """`STANDARD_ERROR`, `CLASSIFIED` or `RUNNING`, by the posterior that would be reported if the test ended here."""
    by_accuracy = rule_met(session.accuracy_ability, session.accuracy_error, rules, rules.cut_count)
    with_time = rule_met(session.ability, session.standard_error, rules, rules.cut_count)
    if rests_on_message(session):
        return with_time
    if not rules.time_counts or (with_time == by_accuracy and with_time != CLASSIFIED):
        return by_accuracy
    if judge(items, responses, session.ability, session.accuracy_ability) != VALID:
        return by_accuracy
    estimate, error = bounded_estimate(session, items, responses)
    return rule_met(estimate, error, rules, rules.cut_count)


@kernel
def stop_reason(session: Record, rules: Record, early: int) -> int:
    """`RUNNING`, or why no more scored items are needed. `early` is from `early_end`."""
    if session.scored >= rules.max_items:
        return MAX_ITEMS
    return MAX_SECONDS if session.elapsed >= rules.max_seconds else early


@kernel
def shortfall(session: Record, rules: Record, content_is_met: bool, early: int) -> int:
    """How far a session that has its `stop` is from a whole test: `COMPLETE`, `OUT_OF_TIME` or `TOO_SHORT`."""
    if session.stop == MAX_ITEMS or early != RUNNING:
        return COMPLETE
    out_of_time = session.stop == MAX_SECONDS
    if session.scored < (rules.fewest_out_of_time if out_of_time else rules.fewest_out_of_items):
        return TOO_SHORT
    if rules.cut_count and not content_is_met:
        return TOO_SHORT
    return OUT_OF_TIME if out_of_time else COMPLETE


@kernel
def rule_met(ability: float, error: float, rules: Record, cut_count: int) -> int:
    """`STANDARD_ERROR`, `CLASSIFIED` or `RUNNING`. `cut_count` is the rules' own, or 0 where the cuts do not apply."""
    if error <= rules.standard_error:
        return STANDARD_ERROR
    return CLASSIFIED if is_classified(ability, error, rules, cut_count) else RUNNING


@kernel
def is_classified(ability: float, error: float, rules: Record, cut_count: int) -> bool:
    """Whether there are cut scores, and the ability is on a known side of each with the config's confidence."""
    for cut in range(cut_count):
        if abs(ability - rules.cut_scores[cut]) < rules.critical_value * error:
            return False
    return cut_count > 0
