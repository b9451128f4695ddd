"""A log's turns in bulk: open sessions are held in arrays, and one call of a kernel takes the turns up to the next end.

It calls the live step's own kernel for each, and gives the events that `transitions.answer` would. The answer that
ends a test is left to that function, as is every answer under rules that record more than a category and a time.
"""

from collections.abc import Callable
from math import isnan
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tempocat.bank.pool import Tables
from tempocat.compiled import Flags, Records, kernel
from tempocat.compiled.entry_points import entry_point
from tempocat.engine.cat.policy import Policy, replay_and_advance
from tempocat.engine.cat.rules import CompiledRules
from tempocat.engine.cat.state import BARRED, FREE, RUNNING, SESSION, STEP, SelectionState, Workspace
from tempocat.engine.session.decision import to_arrays
from tempocat.engine.session.events import AnswerRecorded, Event, History, ItemServed
from tempocat.engine.session.transitions import Context

REPLY = np.dtype([("item", np.int32), ("answer", np.int8), ("seconds", np.float64)], align=True)
"""A logged response, with the item's number in the pool. `seconds` is NaN if it says nothing."""
TURN = np.dtype(
    [
        ("person", np.int32),
        ("answered", np.int32),  # a revision, as are the next two
        ("served", np.int32),
        ("wanted", np.int32),  # what the whole bank would have given in the same role; −1 if none, or not asked
        ("side", np.int8),
    ],
    align=True,
)
_PERSON = np.dtype(
    [
        ("first_reply", np.int64),
        ("replies", np.int64),
        ("first_step", np.int64),  # there is room for a step for each reply, and a blank one
        ("served", np.int64),
        ("version", np.int64),  # the bank's, as the session began; or `_NOT_HELD`
    ]
)
_SERVING = np.dtype([("snapshot", np.int64), ("ability", np.float64), ("standard_error", np.float64)])
_NOT_HELD = -1


class _Held(NamedTuple):
    turns: NDArray[np.int32]
    """For each row of the log, its person."""
    closed: Flags
    """By person, as are `people` and `first_rows`."""
    people: Records
    first_rows: Records
    """The `SESSION` rows as they are before any step."""
    replies: Records
    steps: Records
    servings: Records
    """For each step, the rest of its `ItemServed`."""
    session: Records
    """The one row that is being worked on."""


class Runs:
    """The sessions of a log's people, from their start until the answer that ends them."""

    def __init__(self, turns: NDArray[np.int32], replies: Records, closed: Flags, with_gaps: bool) -> None:
        """`replies` are `REPLY` rows, sorted by person. The caller sets `closed`, and their turns are passed over."""
        people = np.zeros(len(closed), _PERSON)
        people["replies"] = np.bincount(turns)
        people["first_reply"] = np.cumsum(people["replies"]) - people["replies"]
        people["first_step"] = people["first_reply"] + np.arange(len(people))
        people["version"] = _NOT_HELD
        room = len(replies) + len(people)
        first_rows, steps, servings = np.zeros(len(people), SESSION), np.zeros(room, STEP), np.zeros(room, _SERVING)
        self._held = _Held(turns, closed, people, first_rows, replies, steps, servings, np.zeros(1, SESSION))
        self._versions = people["version"]
        self._with_gaps = with_gaps
        self._workspaces: dict[int, Workspace] = {}
        """By bank version."""
        self._take_turns: Callable[..., tuple[int, int]] | None = None

    def hold(self, person: int, history: History, context: Context) -> None:
        """Take over a session that has just started, unless its rules need more than the kernel does."""
        version = history.opening.version
        policy = context.version_history.policy(version, context.bank.snapshot.selection_state.versions)
        if context.version_history.pool.scales or not _records_answers_as_sent(policy):
            return
        self._workspaces[version], steps, first_row = to_arrays(history, policy, context.bank.tables)
        row = self._held.people[person]
        row["served"], row["version"] = 1, version
        self._held.steps[row["first_step"]] = steps[0]
        self._held.first_rows[person] = first_row[0]

    def holds(self, person: int) -> bool:
        return bool(self._versions[person] != _NOT_HELD)

    def run(self, position: int, most: int, context: Context) -> tuple[int, Records]:
        """Take up to `most` turns from this row of the log, which is of a person who is held.

        Returns the next row, and a `TURN` for each. There are none if the first would end its session.
        """
        bank = context.bank
        version = int(self._versions[self._held.turns[position]])
        policy = context.version_history.policy(version, bank.snapshot.selection_state.versions)
        state = policy.known_candidates(bank.snapshot.selection_state, bank.tables)
        without_pretests = SelectionState(state.versions, state.eligibility, state.candidates[:0])
        taken = np.empty(most, TURN)
        arguments = (
            *(self._held, position, taken, version, bank.number, self._with_gaps),
            *(self._workspaces[version], policy.compiled_rules, bank.tables, state, without_pretests),
        )
        self._take_turns = self._take_turns or entry_point(_take_turns, *arguments)
        position, count = self._take_turns(*arguments)
        return position, taken[:count]

    def release(self, person: int, history: History, context: Context) -> History:
        """Give back a session: `history` as it was held, with the events of its turns since."""
        _, _, first, served, _ = self._held.people.item(person)
        self._versions[person] = _NOT_HELD
        answered = self._held.steps[first : first + served - 1]
        following = self._held.steps[first + 1 : first + served]
        answers = zip(answered["answer"].tolist(), answered["seconds"].tolist(), strict=True)
        items = zip(following["revision"].tolist(), following["side"].tolist(), strict=True)
        servings = self._held.servings[first + 1 : first + served].tolist()
        events: list[Event] = []
        for (answer, seconds), item, serving in zip(answers, items, servings, strict=True):
            events.append(AnswerRecorded(context.now, answer, None if isnan(seconds) else seconds))
            events.append(ItemServed(*item, *serving))
        return history.extended(events)


def _records_answers_as_sent(policy: Policy) -> bool:
    """Whether the kernels choose alone, no answer can be void or declined, and no total time is kept."""
    config = policy.config
    return policy.compiled and not (
        config.stop.max_seconds or config.score.skips == "missing" or config.monitor.withdraw
    )


@kernel
def _take_turns(
    held: _Held,
    position: int,
    taken: Records,
    version: int,
    snapshot: int,
    with_gaps: bool,
    workspace: Workspace,
    compiled_rules: CompiledRules,
    tables: Tables,
    selection_state: SelectionState,
    without_pretests: SelectionState,
) -> tuple[int, int]:
    """Fill in `taken`, until a turn would end its session or is not of one that is held under this bank `version`.

    Returns the next row of the log, and how many turns were taken.
    """
    count = 0
    while position < len(held.turns) and count < len(taken):
        number = held.turns[position]
        if held.closed[number]:
            position += 1
            continue
        person = held.people[number]
        if person.version != version:
            break
        place = person.first_step + person.served
        steps, answered, following = held.steps[person.first_step : place + 1], held.steps[place - 1], held.steps[place]
        workspace.availability.fill(BARRED)
        for reply in held.replies[person.first_reply : person.first_reply + person.replies]:
            workspace.availability[reply.item] = FREE
            if reply.item == tables.entries[answered.revision].item:
                answered.answer, answered.seconds = reply.answer, reply.seconds
        held.session[0] = held.first_rows[number]
        session = held.session[0]
        replay_and_advance(held.session, steps, workspace, compiled_rules, tables, selection_state)
        if session.stop != RUNNING:
            break
        serving, turn, role = held.servings[place], taken[count], following.role
        serving.snapshot, serving.ability, serving.standard_error = snapshot, session.ability, session.standard_error
        turn.person, turn.answered = number, answered.revision
        turn.served, turn.side, turn.wanted = following.revision, following.side, -1
        if with_gaps and person.replies < tables.item_count:
            workspace.availability.fill(FREE)
            held.session[0] = held.first_rows[number]
            state = selection_state if turn.side else without_pretests
            replay_and_advance(held.session, steps, workspace, compiled_rules, tables, state)
            if session.stop == RUNNING and following.role == role:
                turn.wanted = following.revision
            following.revision, following.side, following.role = turn.served, turn.side, role
        person.served += 1
        position += 1
        count += 1
    return position, count
