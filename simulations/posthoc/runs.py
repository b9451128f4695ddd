"""Several of one person's turns in a row, decided in one call of a kernel.

It calls the live step's own kernel for each, and makes the events that `transitions.answer` would. The answer that
ends a test is left to that function, as is every answer under rules that record more than a category and a time.
"""

from collections.abc import Callable, Iterable
from math import isnan, nan
from typing import NamedTuple

import numpy as np

from tempocat.bank.models import SKIP
from tempocat.bank.pool import Tables
from tempocat.compiled import Records, kernel
from tempocat.compiled.entry_points import entry_point
from tempocat.engine.cat.policy import Policy, replay_and_advance
from tempocat.engine.cat.rules import CompiledRules
from tempocat.engine.cat.state import RUNNING, SelectionState, Workspace
from tempocat.engine.session.decision import to_arrays
from tempocat.engine.session.events import AnswerRecorded, ChangeRecord, Event, History, ItemServed
from tempocat.engine.session.transitions import Context

_REPLY = np.dtype([("answer", np.int8), ("seconds", np.float64)], align=True)
_TURN = np.dtype(
    [
        ("answer", np.int8),
        ("seconds", np.float64),
        # The item that followed the answer, as in `ItemServed`.
        ("revision", np.int32),
        ("side", np.int8),
        ("ability", np.float64),
        ("standard_error", np.float64),
        ("wanted", np.int32),  # the revision of the same role that the whole bank would have given, or −1
    ],
    align=True,
)


class Run(NamedTuple):
    """What some turns in a row did to a session, which is still open."""

    after: History
    records: list[ChangeRecord]
    wanted: list[int]
    """For each item served, the revision that the whole bank would have given in its role. −1 if none, or not asked."""


def run_turns(
    history: History, context: Context, replies: Iterable[tuple[int | None, float | None]], most: int, with_gaps: bool
) -> Run:
    """Take up to `most` turns. `replies` has the answer and seconds for each of the items in the session's `only`."""
    bank, opening = context.bank, history.opening
    state = bank.snapshot.selection_state
    policy = context.version_history.policy(opening.version, state.versions)
    if opening.only is None or context.version_history.pool.scales or not _records_answers_as_sent(policy):
        return Run(history, [], [])
    by_item = np.zeros(bank.tables.item_count, _REPLY)
    by_item[list(opening.only)] = [
        (SKIP if answer is None else answer, seconds if seconds and not opening.untimed else nan)
        for answer, seconds in replies
    ]
    workspace, _, first_row = to_arrays(history, policy, bank.tables)
    unrestricted = workspace._replace(availability=np.zeros(bank.tables.item_count * with_gaps, np.int8))
    state = policy.known_candidates(state, bank.tables)
    states = state, state._replace(candidates=state.candidates[:0])
    turns = np.zeros(most, _TURN)
    arguments = turns, by_item, history.steps(spare=most), first_row, first_row.copy(), workspace, unrestricted
    rules = policy.compiled_rules, bank.tables, *states
    taken = turns[: _compiled(*arguments, *rules)]
    events: list[Event] = []
    records = []
    pending = history.servings[-1].revision
    for answer, seconds, revision, side, ability, error, _ in taken.tolist():
        events.append(AnswerRecorded(context.now, answer, None if isnan(seconds) else seconds))
        events.append(ItemServed(revision, side, bank.number, ability, error))
        records.append(ChangeRecord(False, pending, revision, side, None))
        pending = revision
    return Run(history.extended(events), records, taken["wanted"].tolist())


def _records_answers_as_sent(policy: Policy) -> bool:
    """Whether the kernels choose alone, no answer can be void or declined, and no total time is kept."""
    config = policy.config
    return policy.compiled and not (
        config.stop.max_seconds or config.score.skips == "missing" or config.monitor.withdraw
    )


def _compiled(*arguments: object) -> int:
    """`_take_turns`, whose arguments always have the same types."""
    if not _entry:
        _entry.append(entry_point(_take_turns, *arguments))
    return _entry[0](*arguments)


_entry: list[Callable[..., int]] = []


@kernel
def _take_turns(
    turns: Records,
    replies: Records,
    steps: Records,
    first_row: Records,
    sessions: Records,
    workspace: Workspace,
    unrestricted: Workspace,
    compiled_rules: CompiledRules,
    tables: Tables,
    selection_state: SelectionState,
    without_pretests: SelectionState,
) -> int:
    """Fill in `turns` until the next would end the test, and count them. `steps` ends with a blank for each.

    `unrestricted` has every item available, or else an empty `availability`, and then nothing is `wanted`.
    """
    for number in range(len(turns)):
        turn = turns[number]
        place = len(steps) - len(turns) + number
        answered, following = steps[place - 1], steps[place]
        reply = replies[tables.entries[answered.revision].item]
        answered.answer = turn.answer = reply.answer
        answered.seconds = turn.seconds = reply.seconds
        sessions[0] = first_row[0]
        replay_and_advance(sessions, steps[: place + 1], workspace, compiled_rules, tables, selection_state)
        if sessions[0].stop != RUNNING:
            return number
        turn.revision, turn.side, role = following.revision, following.side, following.role
        turn.ability, turn.standard_error = sessions[0].ability, sessions[0].standard_error
        turn.wanted = -1
        if len(unrestricted.availability):
            sessions[0] = first_row[0]
            state = selection_state if turn.side else without_pretests
            replay_and_advance(sessions, steps[: place + 1], unrestricted, compiled_rules, tables, state)
            if sessions[0].stop == RUNNING and following.role == role:
                turn.wanted = following.revision
            following.revision, following.side, following.role = turn.revision, turn.side, role
    return len(turns)
