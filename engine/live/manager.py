"""The session manager: what a delivery server calls. Its read-only methods are in `queries.py`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from tempocat.bank.items import Item, Status
from tempocat.bank.monitoring.alarms import Alarm
from tempocat.engine.config.schema import ConfigSource, Exam
from tempocat.engine.formats.records import FORMAT
from tempocat.engine.live.access import SharedValues, StoreAccess
from tempocat.engine.live.attempts import LoadedPerson
from tempocat.engine.live.background import SHARED_THREAD, BackgroundThread, BackgroundWorker
from tempocat.engine.live.opening import Files
from tempocat.engine.live.queries import Queries
from tempocat.engine.live.sessions import SOLVER_SECONDS
from tempocat.engine.live.warming import Warmer
from tempocat.engine.session import arguments, transitions
from tempocat.engine.session.attempts import StoredAttempt, begin
from tempocat.engine.session.events import History, SessionStarted
from tempocat.engine.session.transitions import AnswerRequest
from tempocat.engine.session.views import ItemState, Result, Step, result_of, step_of
from tempocat.engine.statistics.drift import dismissal
from tempocat.engine.versions import changes, safeguards
from tempocat.engine.versions.history import Version, VersionHistory
from tempocat.errors import ArchivedError, StoreError, UnknownSessionError
from tempocat.forking import Layer, guard_forks
from tempocat.stores.protocol import MaintainableStore

if TYPE_CHECKING:
    from tempocat.tables import Source


class SessionManager(Queries):
    """One test, as any number of threads and processes share it through a store.

    A call that returns has been stored. One that raises has changed nothing, except that after a
    `StoreUnavailableError` it may have been stored: send it again, and it counts once.
    """

    def __init__(
        self, store: MaintainableStore, clock: Callable[[], float] | None = None, solver_seconds: float = SOLVER_SECONDS
    ) -> None:
        super().__init__(store, clock, solver_seconds)
        self._background_worker: BackgroundWorker | None = None
        self._closed = False
        self._commits_shown = 0
        self._sessions.on_learner_close = self._attempts.follow_past

    @classmethod
    def open(
        cls,
        config: ConfigSource | Exam,
        store: str | Path | None = None,
        *,
        publish: bool = True,
        force: bool = False,
        background: bool | Literal["shared"] = True,
        clock: Callable[[], float] | None = None,
        solver_seconds: float = SOLVER_SECONDS,
    ) -> Self:
        """Publish a config and its bank to a store, unless they were published before, and join that test.

        `store` is a Redis URL, a SQLite file or "memory"; left out, it is a file beside the config. Without `publish`
        the test must exist, and the bank file is not read. Without `background` no thread calibrates or expires
        sessions: that then happens only in `tend`, `close` and the calls that change items. `clock` gives Unix seconds,
        in place of the store's time. `solver_seconds` is how long an examinee may wait for a shadow test.
        With `background="shared"`, all such managers of a process take turns on one thread.

        Files that would retire items in bulk, or leave too few for the test, raise `ConfigError`. `force` publishes
        them, and files that later ones have replaced: it is for a deliberate step, never for a worker's start. It also
        begins a test afresh on a Redis that has lost it, which otherwise raises `StoreError`.
        """
        files = Files(config, store, publish, force)
        opened = files.open_store()
        try:
            manager = cls(opened, clock, solver_seconds)
            manager._join(files, background)
        except BaseException:
            opened.close()
            raise
        return manager

    def start(
        self,
        person: str,
        attempt: int | Literal["next"] = 1,
        *,
        prior: tuple[float, float] | None = None,
        extra_time: float = 1.0,
        untimed: bool = False,
        only: Iterable[str] | None = None,
        server_timed: bool = False,
        groups: Mapping[str, str | None] | None = None,
    ) -> Step:
        """Begin a session, or resume it if it has begun. A retake avoids the items of earlier attempts.

        An `attempt` of "next" is the person's latest if that is open, and otherwise a new one. Where learners are
        tracked, a later attempt starts from the earlier ones, unless it has a `prior`.

        `prior` is this examinee's mean and SD. `extra_time` multiplies every limit, and `untimed` lifts them and
        scores on accuracy. `only` names the items that may be served. `server_timed` says that each item is shown as it
        is served: someone who leaves on their last item has then timed out on it, and gets a score.
        `groups`, such as {"language": "other"}, are kept for studies of fairness, and affect neither items nor score.
        """
        is_next = isinstance(attempt, str) and attempt == "next"
        arguments.check_person(person, 1 if is_next else attempt)
        arguments.check_conditions(prior, extra_time)
        group_pairs = arguments.checked_groups(groups)
        names = arguments.listed(only)
        known: LoadedPerson | None
        while True:
            if is_next:
                known, number = self._next_attempt(person)
                arguments.check_person(person, number)
            else:
                number = int(attempt)
                known = self._attempts.load(person, number) if number > 1 else None
            session = self.session_of(person, number)
            allowed = None if names is None else self._item_numbers(names)
            context = self._sessions.context()
            version = context.bank.snapshot.selection_state.versions - 1
            mean, sd = arguments.usable_prior(prior, context.version_history.configs[version].prior)
            opening = SessionStarted(
                format=FORMAT,
                person=person,
                attempt=number,
                version=version,
                at=context.now,
                prior_mean=mean,
                prior_sd=sd,
                extra_time=float(extra_time),
                untimed=bool(untimed),
                seen=(),
                only=allowed,
                server_timed=bool(server_timed),
                groups=group_pairs,
            )
            record = None
            if known and number > 1:
                record, opening = begin(known.record, opening, prior is not None, context.version_history)
            first = transitions.start(History(session, 0, opening), context)
            if known and record and not self._attempts.save(known, record):
                continue
            if history := self._sessions.commit([first], context)[0]:
                return step_of(history, context.version_history, 0)
            if history := self._sessions.find([session])[0]:
                arguments.check_same_conditions(history.opening, opening, prior is not None)
                return self.resume(session)

    def next_attempt(self, person: str) -> int:
        """The attempt that `start(person, "next")` would resume or begin now."""
        arguments.check_person(person, 1)
        return self._next_attempt(person)[1]

    def respond(
        self,
        session: str,
        item: str,
        correct: bool | int | None,
        seconds: float | None = None,
        *,
        choice: str | None = None,
        delay: float = 0.0,
    ) -> Step:
        """Record the answer to the pending item, and return the next step.

        `correct` is a category for an item that has more than two, and None for a skip. `seconds` at or past the limit
        is a timeout; None or 0 scores the answer on accuracy alone. `choice` is the option picked, kept for rekeying.
        `delay` puts on record the seconds lost to an outage. Without `seconds`, they cost the examinee nothing.
        An answer that is sent again gets the reply it got before, and a different one raises `ConflictError`.
        """
        return self._sessions.answer(AnswerRequest(session, item, correct, seconds, choice, delay))

    def respond_all(self, requests: Sequence[AnswerRequest]) -> list[Step | Exception]:
        """As `respond` for each in turn, with one write for all. An answer that is refused gives its error."""
        return self._sessions.answer_all(requests)

    def respond_if_last(self, request: AnswerRequest) -> None:
        """Record an answer only if its item is pending and it finishes the test, so that no item is served unseen."""
        self._sessions.apply(request.session, partial(transitions.last_answer, request=request))

    def resume(self, session: str) -> Step:
        """The present step: the same item with the same deadline, unless that item has been withdrawn."""
        self.refresh()
        history = self._sessions.apply(session, transitions.replace_withdrawn)
        return step_of(history, self.version_history, len(history.answers))

    def end(self, session: str) -> Result:
        """Close a session before its test is over, as when an examinee walks out. It gets no score."""
        history = self._sessions.apply(session, transitions.end)
        return result_of(history, self.version_history, self._maintenance.norms())

    def reopen(self, session: str) -> Step:
        """Let an expired session go on, with the item that was pending and its deadline as it was.

        A session that is open is only resumed, and one that closed in any other way raises `ConflictError`.
        """
        try:
            history = self._sessions.apply(session, transitions.reopen)
        except ArchivedError:
            raise ArchivedError(
                f"session {session} has been archived: if it expired, `tempocat reopen` or `Operations.reopen` brings"
                " it back"
            ) from None
        self._attempts.revise(history.opening.person, [StoredAttempt.of(history)])
        return self.resume(session)

    def result(self, session: str) -> Result:
        """A session's result. While it is open it has an ability so far, and no score."""
        return result_of(self.load_session(session), self.version_history, self._maintenance.norms())

    def load_session(self, session: str) -> History:
        """A session's events. One that has been abandoned expires first. Raises `UnknownSessionError`."""
        return self._sessions.load(session)

    def dismiss(self, *items: str, seen: Status | None = None) -> None:
        """Clear these production items' alarms, and watch them afresh."""
        self.amend(lambda version_history: dismissal(version_history, changes.as_seen(version_history, items, seen)))

    def add(self, items: "Source | Sequence[Item]") -> None:
        """Add `Item`s, or those of a bank file or data frame. One without parameters is pretested."""
        from tempocat.bank.files import read_bank
        from tempocat.tables.forks import unforked

        new = unforked(read_bank, items)
        self.amend(lambda version_history: changes.checked(version_history, changes.addition(version_history, new)))

    def approve(self, *items: str, seen: Status | None = None) -> None:
        """Put calibrated items into production, for the sessions that start from now on.

        In every call that changes items, `seen` is the status that the caller last saw. If someone else has since
        given an item a different one, the call raises `ConflictError`.
        """
        self._set_status(items, Status.PRODUCTION, "approved", seen)

    def reject(self, *items: str, reason: str = "rejected", force: bool = False, seen: Status | None = None) -> None:
        self._set_status(items, Status.REJECTED, reason, seen, force)

    def retire(self, *items: str, reason: str = "retired", force: bool = False, seen: Status | None = None) -> None:
        """Keep items from the sessions that start from now on.

        Raises `ConfigError` if the test cannot do without them. `force` accepts a test that only becomes shorter.
        """
        self._set_status(items, Status.RETIRED, reason, seen, force)

    def withdraw(self, *items: str, reason: str = "withdrawn", force: bool = False, seen: Status | None = None) -> None:
        """Retire items at once, in running sessions too. An answer that is on its way is kept, and not scored.

        Raises `ConfigError` if the test cannot do without them, unless by `force`.
        """

        def change(version_history: VersionHistory) -> Version | None:
            version = changes.withdrawal(
                version_history, changes.as_seen(version_history, items, seen, Status.RETIRED), reason
            )
            if version and not force:
                safeguards.check_withdrawal(version_history, version, self._sessions.open_versions)
            return version

        self.amend(change)

    def reinstate(self, *items: str, seen: Status | None = None) -> None:
        """Give retired or rejected items the status that they had before. A pretest starts afresh."""

        def change(version_history: VersionHistory) -> Version | None:
            return changes.checked(
                version_history, changes.reinstatement(version_history, changes.as_seen(version_history, items, seen))
            )

        self.amend(change)

    def amend(self, change: Callable[[VersionHistory], Version | None]) -> None:
        """Publish the version that `change` makes of the latest version history, if it makes one."""
        self._maintenance.run()
        if self._publisher.amend(lambda _: change(self.version_history)):
            self._maintenance.run()

    def tend(self) -> None:
        """Do now what the background thread does: expire abandoned sessions, calibrate, and publish what follows."""
        self._sessions.expire()
        self._maintenance.run()

    def items(self, *ids: str) -> list[ItemState]:
        """These items or else every one, with every response acknowledged so far taken into account.

        If answers that this manager stored call for a promotion or a withdrawal, that is published first.
        """
        self._publish_own_verdicts()
        return super().items(*ids)

    def alarms(self) -> list[Alarm]:
        """The items whose times or scores have changed, oldest alarm first. It publishes what `items` would."""
        self._publish_own_verdicts()
        return super().alarms()

    def _publish_own_verdicts(self) -> None:
        """So a script that gives tests and then looks at the bank need not wait for maintenance.

        The service's polls call the methods of `Queries`, and never publish.
        """
        if self._sessions.commits != self._commits_shown:
            self._commits_shown = self._sessions.commits
            with self.statistics() as statistics:
                is_due = statistics.may_change_items()
            if is_due:
                self._maintenance.run()

    def check_health(self) -> None:
        """Raise `StoreError` unless this worker could store an answer now."""
        self._store.probe()
        self.refresh()

    def shared_values(self) -> SharedValues:
        return self._store

    def store_access(self) -> StoreAccess:
        """For `engine.operations` only."""
        return StoreAccess(
            self._attempts, self._store, self._publisher, self._maintenance, self._sessions.open_versions
        )

    def close(self) -> None:
        """Let go of the store. Open sessions stay open, for any manager to continue.

        A last round of maintenance is run, unless this manager has no background thread and has only been read from.
        """
        if self._closed:
            return
        self._closed = True
        if self._background_worker:
            self._background_worker.stop()
        with suppress(StoreError):  # the sessions are stored already, and the next manager will take them in
            if self._sessions.commits or self._maintenance.has_published or self._background_worker:
                self._uptime.beat()
                self._maintenance.run()
                self._maintenance.save()
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _join(self, files: Files, background: bool | Literal["shared"]) -> None:
        """Publish the files, load the kernels that they need, and start any background maintenance."""
        files.join(self._store, self._publisher, self._maintenance)
        self._spellings.build(self.config.name)
        warmer = Warmer(self._publisher)
        warmer.warm()
        self._uptime.pulse()
        if background:
            thread = SHARED_THREAD if background == "shared" else BackgroundThread()
            self._background_worker = BackgroundWorker(
                thread, self._store, self._maintenance, self._sessions, self._uptime, warmer.warm
            )
        locks = self._uptime.lock, self._maintenance.lock, self._publisher.lock, self._sessions.lock
        guard_forks(self, Layer.MANAGER, locks)

    def _next_attempt(self, person: str) -> tuple[LoadedPerson, int]:
        """An open attempt that has been abandoned expires first."""
        while (known := self._attempts.load(person)).open_session:
            with suppress(ArchivedError, UnknownSessionError):  # it has closed and gone since
                if not self._sessions.load(known.open_session).closing:
                    return known, known.record.latest
        return known, known.record.latest + 1

    def _item_numbers(self, ids: Sequence[str]) -> list[int]:
        known = [self._publisher.known_item(name).id for name in ids]
        return [self.version_history.pool.numbers[name] for name in known]

    def _set_status(
        self, items: Sequence[str], status: Status, note: str, seen: Status | None, force: bool = False
    ) -> None:
        def change(version_history: VersionHistory) -> Version | None:
            ids = changes.as_seen(version_history, items, seen, status)
            version = changes.checked(version_history, changes.set_status(version_history, ids, status, note))
            if version and not force:
                safeguards.check_retirement(version_history, version)
            return version

        self.amend(change)
