"""Rescoring learners: a change to one attempt moves the prior of each later one."""

from collections.abc import Callable, Mapping, Sequence

from tempocat.engine.formats.events import is_archived, pack_events, parse_history
from tempocat.engine.live.attempts import Attempts
from tempocat.engine.operations.log import Log, loaded
from tempocat.engine.session.attempts import StoredAttempt, tombstone_of
from tempocat.engine.session.events import History
from tempocat.engine.session.learners import AttemptSummary, summary_of
from tempocat.stores.protocol import Replacement

Rescore = Callable[[Mapping[str, Sequence[AttemptSummary]]], None]
"""Rescores sessions, each given with the summaries of its person's earlier attempts."""


def rescore_in_order(log: Log, attempts: Attempts, persons: Sequence[str], rescore: Rescore) -> None:
    """Rescore every attempt of these people, the earliest first, and bring their records up to date.

    A person whose record changes is gone through again, since an attempt may have closed in the meantime. One that
    closes later is rescored by its own worker, from the record.
    """
    while persons:
        found = _one_pass(log, {person: list(attempts.of_person(person)) for person in persons}, rescore)
        persons = [person for person in persons if attempts.revise(person, found[person])]


def _one_pass(log: Log, sessions: Mapping[str, Sequence[str]], rescore: Rescore) -> dict[str, list[StoredAttempt]]:
    """Everyone's first attempt is rescored in one batch, then everyone's second, and so on."""
    summaries: dict[str, list[AttemptSummary]] = {person: [] for person in sessions}
    found: dict[str, list[StoredAttempt]] = {person: [] for person in sessions}
    for place in range(max(map(len, sessions.values()))):
        owners = {own[place]: person for person, own in sessions.items() if place < len(own)}
        rescore({session: summaries[person] for session, person in owners.items()})
        histories = [parse_history(session, events) for session, events in log.load(list(owners)).items()]
        version_history = log.version_history
        for history in histories:
            person = owners[history.id]
            found[person].append(StoredAttempt.of(history))
            if summary := summary_of(history, len(history.answers), version_history):
                summaries[person].append(summary)
        _renew_tombstones(log, histories)
    return found


def _renew_tombstones(log: Log, histories: Sequence[History]) -> None:
    """An archived attempt's tombstone holds its result, which must be the one in force."""
    stored = loaded(log.store, [history.id for history in histories])
    version_history = log.version_history
    replacements = [
        Replacement(history.id, stored[history.id], pack_events([tombstone_of(history, version_history)]))
        for history in histories
        if history.id in stored and is_archived(stored[history.id])
    ]
    if changed := [each for each in replacements if each.before != each.after]:
        log.store.replace(changed)
