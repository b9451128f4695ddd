"""The session manager: what a delivery server calls."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import fields
from itertools import compress
from math import isnan
from pathlib import Path
from typing import TYPE_CHECKING, Self

from tempocat.bank.items import Item, Status
from tempocat.bank.monitoring.alarms import Alarm
from tempocat.engine.cat.state import ENDED, EXPIRED, STOP_REASONS, UNANSWERED
from tempocat.engine.config.schema import Config, ConfigSource, Exam
from tempocat.engine.formats.records import FORMAT
from tempocat.engine.live.background import BackgroundWorker
from tempocat.engine.live.clock import StoreClock
from tempocat.engine.live.maintenance import Maintenance
from tempocat.engine.live.opening import Files
from tempocat.engine.live.persons import new_session_id, possible_session_ids
from tempocat.engine.live.publishing import Publisher
from tempocat.engine.live.sessions import Sessions, is_withdrawn
from tempocat.engine.live.uptime import Uptime
from tempocat.engine.live.warming import Warmer
from tempocat.engine.session import arguments
from tempocat.engine.session.answering import answer_to, awaits, reply_again
from tempocat.engine.session.events import AnswerRecorded, History, SessionStarted
from tempocat.engine.session.views import ItemState, Result, Step, result_of, step_of
from tempocat.engine.statistics.drift import dismissal
from tempocat.engine.versions import changes, safeguards
from tempocat.engine.versions.history import Version, VersionHistory
from tempocat.errors import ConflictError, StoreError
from tempocat.forking import Layer, guard_forks
from tempocat.stores.protocol import MaintainableStore

if TYPE_CHECKING:
    from tempocat.tables import Source

_ATTEMPTS_REMEMBERED = 100


class SessionManager:
    """One test, as any number of threads and processes share it through a store.

    A call that returns has been stored. One that raises has changed nothing, except that after a
    `StoreUnavailableError` it may have been stored: send it again, and it counts once.
    """

    def __init__(self, store: MaintainableStore, clock: Callable[[], float] | None = None) -> None:
        self.store, self.clock = store, clock or StoreClock(store)
        self.publisher = publisher = Publisher(store, self.clock)
        self.uptime = Uptime(store, self.clock, lambda: publisher.version_history.configs[-1].sessions.expire_after)
        self.sessions = Sessions(store, publisher, self.clock, self.uptime)
        self.maintenance = Maintenance(store, self.publisher)
        self._background_worker: BackgroundWorker | None = None
        self._closed = False

    @classmethod
    def open(
        cls,
        config: ConfigSource | Exam,
        store: str | Path | None = None,
        *,
        publish: bool = True,
        force: bool = False,
        background: bool = True,
        clock: Callable[[], float] | None = None,
    ) -> Self:
        """Publish a config and its bank to a store, unless they were published before, and join that test.

        `store` is a Redis URL, a SQLite file or "memory"; left out, it is a file beside the config. Without `publish`
        the test must exist, and the bank file is not read. Without `background` no thread calibrates or expires
        sessions: that then happens only in `tend`, `items` and `close`. `clock` gives Unix seconds, in place of the
        store's time.

        Files that would retire items in bulk, or leave too few for the test, raise `ConfigError`. `force` publishes
        them, and files that later ones have replaced: it is for a deliberate step, never for a worker's start.
        """
        files = Files(config, publish, force)
        opened = files.open_store(store)
        try:
            manager = cls(opened, clock)
            files.join(opened, manager.publisher, manager.maintenance)
            warmer = Warmer(manager.publisher)
            warmer.warm()
            manager.uptime.pulse()
        except BaseException:
            opened.close()
            raise
        if background:
            background_worker = BackgroundWorker(
                opened, manager.maintenance, manager.uptime, manager.sessions.expire, warmer.warm
            )
            manager._background_worker = background_worker
            manager.sessions.on_commit = background_worker.count_commit
            guard_forks(
                background_worker, Layer.MANAGER, [background_worker.lock], in_child=BackgroundWorker.forget_thread
            )
        locks = manager.uptime.lock, manager.maintenance.lock, manager.publisher.lock, manager.sessions.lock
        guard_forks(manager, Layer.MANAGER, locks)
        return manager

    def start(
        self,
        person: str,
        attempt: int = 1,
        *,
        prior: tuple[float, float] | None = None,
        extra_time: float = 1.0,
        untimed: bool = False,
        only: Iterable[str] | None = None,
        server_timed: bool = False,
    ) -> Step:
        """Begin a session, or resume it if it has begun. A retake avoids the items of earlier attempts.

        `prior` is this examinee's mean and SD. `extra_time` multiplies every limit, and `untimed` lifts them and
        scores on accuracy. `only` names the items that may be served. `server_timed` says that each item is shown as it
        is served: someone who leaves on their last item has then timed out on it, and gets a score.
        """
        arguments.check_person(person, attempt)
        arguments.check_conditions(prior, extra_time)
        session, only = self.session_of(person, int(attempt)), arguments.listed(only)
        seen = self._seen_before(person, int(attempt))
        while True:
            view = self.sessions.view()
            version, pool = view.snapshot.selection_state.versions - 1, self.version_history.pool
            mean, sd = arguments.usable_prior(prior, self.version_history.configs[version].prior)
            allowed = None if only is None else [pool.numbers[self._known(name).id] for name in only]
            conditions = (mean, sd, float(extra_time), bool(untimed), seen, allowed, bool(server_timed))
            opening = SessionStarted(FORMAT, person, int(attempt), version, self.clock(), *conditions)
            if history := self.sessions.advance(History(session, 0, opening), view):
                return step_of(history, self.version_history, 0)
            if history := self.sessions.find([session])[0]:
                arguments.check_same_conditions(history.opening, opening, prior is not None)
                return self.resume(session)

    def session_of(self, person: str, attempt: int = 1) -> str:
        """The id that this attempt's session has, or will have. Ids that look the same are one person's."""
        arguments.check_person(person, attempt)
        if len(possible := possible_session_ids(person, attempt)) == 1:
            return possible[0]
        return next(compress(possible, self.store.load(possible)), new_session_id(person, attempt))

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
        arguments.check_choice(choice)
        delay = arguments.delay_seconds(delay)
        sent, history = (session, item, correct, seconds, choice), self.sessions.recent(session)
        if history is None or not awaits(history, item, self.version_history) or self.sessions.is_overdue(history):
            history = self.sessions.load(session)
        while awaits(history, item, self.version_history):
            view = self.sessions.view()
            answer = answer_to(history, sent, view, self.version_history, self.clock(), delay)
            if after := self.sessions.advance(history, view, answer):
                return step_of(after, self.version_history, len(after.answers))
            history = self.sessions.load(session)
        self._known(item)
        return reply_again(history, sent, self.version_history)

    def resume(self, session: str) -> Step:
        """The present step: the same item with the same deadline, unless that item has been withdrawn."""
        while True:
            history = self.sessions.load(session)
            self.publisher.refresh()
            view = self.sessions.view()
            if not (history.pending and is_withdrawn(history.pending.revision, view)):
                return step_of(history, self.version_history, len(history.answers))
            self.sessions.advance(history, view, AnswerRecorded(self.clock(), UNANSWERED, None, void=True))

    def end(self, session: str) -> Result:
        """Close a session before its test is over, as when an examinee walks out. It gets no score."""
        while (history := self.sessions.load(session)).closing is None:
            self.sessions.advance(history, self.sessions.view(), stop=ENDED)
        return result_of(history, self.version_history, self.maintenance.norms())

    def reopen(self, session: str) -> Step:
        """Let an expired session go on, with the item that was pending and its deadline as it was.

        A session that is open is only resumed, and one that closed in any other way raises `ConflictError`.
        """
        while closing := (history := self.sessions.load(session)).closing:
            if closing.stop != EXPIRED:
                raise ConflictError(f"session {session} did not expire: it is over ({STOP_REASONS[closing.stop]})")
            if self.sessions.reopen(history, self.sessions.view()):
                break
        return self.resume(session)

    def result(self, session: str) -> Result:
        """A session's result. While it is open it has an ability so far, and no score."""
        return result_of(self.sessions.load(session), self.version_history, self.maintenance.norms())

    def item(self, item: str) -> Item:
        """One item as it was last published, with its attributes. Raises `UnknownItemError`."""
        self.publisher.refresh()  # a host may mark an answer by a key that another worker has just mended
        return self.version_history.pool[item]

    def items(self, *ids: str) -> list[ItemState]:
        """These items or else every one, with all the responses acknowledged so far taken into account."""
        with self.maintenance.current() as statistics:
            states, tallies, rates = [], statistics.tallies.tolist(), statistics.exposures.rates().tolist()
            items, numbers = self.version_history.items(), self.version_history.pool.numbers
            for number in [numbers[self._known(name).id] for name in ids] or range(len(items)):
                described = statistics.estimated(number, items[number])
                figures = {}
                if number < len(tallies):
                    responses, used, _, _, criterion, _ = tallies[number]
                    figures = {"responses": responses, "exposure_rate": rates[number], "calibration_responses": used}
                    figures["criterion"] = None if isnan(criterion) else criterion
                values = {field.name: getattr(described, field.name) for field in fields(Item)}
                values["time_assumed"] = not self.version_history.time_counts[-1]
                states.append(ItemState(**values, **figures))
            return states

    def alarms(self) -> list[Alarm]:
        """The items whose times or scores have changed, oldest alarm first, from all the sessions finished so far."""
        with self.maintenance.current() as statistics:
            return statistics.alarms()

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
        self._restate(items, Status.PRODUCTION, "approved", seen)

    def reject(self, *items: str, reason: str = "rejected", force: bool = False, seen: Status | None = None) -> None:
        self._restate(items, Status.REJECTED, reason, seen, force)

    def retire(self, *items: str, reason: str = "retired", force: bool = False, seen: Status | None = None) -> None:
        """Keep items from the sessions that start from now on.

        Raises `ConfigError` if the test cannot do without them. `force` accepts a test that only becomes shorter.
        """
        self._restate(items, Status.RETIRED, reason, seen, force)

    def withdraw(self, *items: str, reason: str = "withdrawn", force: bool = False, seen: Status | None = None) -> None:
        """Retire items at once, in running sessions too. An answer that is on its way is kept, and not scored.

        Raises `ConfigError` if the test cannot do without them, unless by `force`.
        """

        def change(version_history: VersionHistory) -> Version | None:
            version = changes.withdrawal(
                version_history, changes.as_seen(version_history, items, seen, Status.RETIRED), reason
            )
            if version and not force:
                safeguards.check_withdrawal(version_history, version, self.sessions.open_versions)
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
        self.maintenance.run()
        if self.publisher.amend(lambda _: change(self.version_history)):
            self.maintenance.run()

    def tend(self) -> None:
        """Do now what the background thread does: expire abandoned sessions, calibrate, and publish what follows."""
        self.sessions.expire()
        self.maintenance.run()

    @property
    def version_history(self) -> VersionHistory:
        return self.publisher.version_history

    @property
    def config(self) -> Config:
        """The rules that new sessions get."""
        return self.version_history.configs[-1]

    def close(self) -> None:
        """Let go of the store. Open sessions stay open, for any manager to continue."""
        if self._closed:
            return
        self._closed = True
        if self._background_worker:
            self._background_worker.stop()
        with suppress(StoreError):  # the log is stored already, and the next manager will fold it
            self.uptime.beat()
            self.maintenance.run()
            self.maintenance.save()
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _known(self, item: str) -> Item:
        """As `item`, but it asks the store only about an id that is new to this worker."""
        pool = self.version_history.pool
        return pool[item] if isinstance(item, str) and item in pool.numbers else self.item(item)

    def _restate(
        self, items: Sequence[str], status: Status, note: str, seen: Status | None, force: bool = False
    ) -> None:
        def change(version_history: VersionHistory) -> Version | None:
            ids = changes.as_seen(version_history, items, seen, status)
            version = changes.checked(version_history, changes.set_status(version_history, ids, status, note))
            if version and not force:
                safeguards.check_retirement(version_history, version)
            return version

        self.amend(change)

    def _seen_before(self, person: str, attempt: int) -> list[int]:
        attempts = range(max(attempt - _ATTEMPTS_REMEMBERED, 1), attempt)
        earlier = [session for number in attempts for session in possible_session_ids(person, number)]
        revisions = self.sessions.served(earlier) if earlier else []
        return sorted(set(self.version_history.pool.tables.entries["item"][revisions].tolist())) if revisions else []
