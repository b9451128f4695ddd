"""Finding the sessions that a change bears on, and putting their new scores on record."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tempocat.bank.items import Item
from tempocat.bank.progress import Progress
from tempocat.engine.config.schema import Learners
from tempocat.engine.formats.events import is_archived, pack_events, parse_history
from tempocat.engine.live.attempts import Attempts
from tempocat.engine.operations.archiving import catch_up, forget_erased
from tempocat.engine.operations.learners import rescore_in_order
from tempocat.engine.operations.log import Log, in_batches, loaded
from tempocat.engine.session.corrections import needs_choice, rescoring
from tempocat.engine.session.events import AnswerRecorded, History
from tempocat.engine.session.learners import AttemptSummary, revised_past
from tempocat.engine.session.views import result_of
from tempocat.engine.versions.history import VersionHistory
from tempocat.errors import ConflictError
from tempocat.stores.protocol import MaintainableStore, Replacement


@dataclass(frozen=True, slots=True)
class Change:
    """A session's result before and after a rescoring."""

    session: str
    person: str
    attempt: int
    earlier_score: float | None
    score: float | None
    earlier_ability: float
    ability: float
    earlier_level: int | None
    level: int | None


def touching(
    log: Log, item: str, progress: Progress | None = None
) -> Iterator[tuple[History, AnswerRecorded | None, Item]]:
    """Each session that was served the item, with its answer, if any, and the item as it was served."""
    log.version_history.pool[item]
    for batch in log.batches(progress=progress):
        pool = log.version_history.pool
        revisions = set(np.flatnonzero(pool.tables.entries["item"] == pool.numbers[item]).tolist())
        for history in batch:
            for position, serving in enumerate(history.servings):
                if serving.revision in revisions:
                    answer = history.answers[position] if position < len(history.answers) else None
                    yield history, answer, pool.revisions[serving.revision]


def check_keys(log: Log, item: str, keys: Sequence[str], force: bool) -> None:
    """Refuse a key that the answers on record cannot be marked by, or that looks like a mistake."""
    choices = [answer.choice for _, answer, shown in touching(log, item) if answer and needs_choice(answer, shown)]
    if unknown := choices.count(None):
        raise ConflictError(
            f"item {item!r} cannot be rekeyed: {unknown:,} of its {len(choices):,} answers came without `choice`."
            " Drop it, or reverse it if it has two options"
        )
    if choices and not force and (unused := [key for key in keys if key not in choices]):
        picked = ", ".join(repr(choice) for choice in sorted(set(map(str, choices)))[:12])
        raise ConflictError(f"nobody chose {unused[0]!r} on item {item!r}, only {picked}. If it is right, use `force`")


class Rescorer:
    """Rescores under all the corrections so far, and under bank `version`, or else each session's own."""

    def __init__(
        self,
        log: Log,
        attempts: Attempts,
        clock: Callable[[], float],
        version: int | None = None,
        reason: str | None = None,
    ) -> None:
        self._log = log
        self._attempts = attempts
        self._clock = clock
        self._version = version
        self._reason = reason
        self._changes: list[Change] = []
        self._chosen: set[str] = set()
        self._in_order: set[str] = set()
        """The sessions that have been rescored together with their person's other attempts."""
        self._earlier: Mapping[str, Sequence[AttemptSummary]] = {}
        """For the learners' sessions at hand, the summaries of their earlier attempts."""

    def run(self, found: list[tuple[int, str]], progress: Progress | None) -> list[Change]:
        """Rescore the sessions in `found`, given as (version, id), and the later attempts that started from them."""
        self._chosen = {session for _, session in found}
        for_learners = any(config.learners != Learners() for config in self._log.version_history.configs)
        done = set[str]()
        # In order of version, so that each version's rules are compiled once.
        for batch in in_batches([session for _, session in sorted(found)], progress):
            if for_learners:
                persons = {history.opening.person for read in self._log.batches(batch) for history in read} - done
                rescore_in_order(self._log, self._attempts, sorted(persons), self._rescore_learners)
                done |= persons
                self._earlier = {}
            # A person's attempts are found through their record, which may lack one that format 1 stored.
            self._rescore_anywhere([session for session in batch if session not in self._in_order])
        return sorted(self._changes, key=lambda change: (change.person, change.attempt))

    def _rescore_learners(self, earlier: Mapping[str, Sequence[AttemptSummary]]) -> None:
        self._earlier = earlier
        self._in_order.update(earlier)
        self._rescore_anywhere(list(earlier))

    def _rescore_anywhere(self, sessions: Sequence[str]) -> None:
        if archived := self._rescore(self._log.store, sessions):
            with self._log.writing_archive() as (archive, _):
                forget_erased(self._log, archive, catch_up(self._log, archive))
                self._rescore(archive, archived)

    def _rescore(self, store: MaintainableStore, sessions: Sequence[str]) -> list[str]:
        """Rescore the sessions that `store` holds whole, and return those that it has only as tombstones."""
        archived = []
        while sessions:
            stored = loaded(store, sessions)
            version_history = self._log.version_history
            replacements = []
            for session, events in stored.items():
                if is_archived(events):
                    archived.append(session)
                elif added := self._added(parse_history(session, events), version_history):
                    replacements.append(Replacement(session, events, events + added))
            sessions = []
            for (session, _, events), applied in zip(replacements, store.replace(replacements), strict=True):
                if applied:
                    self._changes.append(_change(parse_history(session, events), version_history))
                else:
                    sessions.append(session)
        return archived

    def _added(self, history: History, version_history: VersionHistory) -> bytes:
        """The event to append to a session, which is empty if the session is open or nothing changes."""
        if history.closing is None:
            return b""
        is_chosen = history.id in self._chosen
        version = max(self._version or 0, history.version) if is_chosen else history.version
        reason = self._reason if is_chosen else None
        past = revised_past(history, self._earlier[history.id], version_history) if self._earlier else None
        versions = len(version_history.versions)
        found = rescoring(history, version_history, version, versions, self._clock(), reason, past)
        return pack_events([found]) if found else b""


def _change(history: History, version_history: VersionHistory) -> Change:
    new = result_of(history, version_history)
    old = new.earlier[-1]
    return Change(
        new.session, new.person, new.attempt, old.score, new.score, old.ability, new.ability, old.level, new.level
    )
