"""Operations on a test's records: correcting scores, exporting, backing up, moving, archiving and erasing."""

from collections.abc import Iterable, Sequence
from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING

from tempocat.bank.progress import Progress
from tempocat.engine.cat.validity import PROVISIONAL
from tempocat.engine.live.manager import SessionManager
from tempocat.engine.operations import backup
from tempocat.engine.operations.archiving import archive_sessions, bring_back_expired
from tempocat.engine.operations.erasure import erase_person
from tempocat.engine.operations.log import Address, Log
from tempocat.engine.operations.rescoring import Change, Rescorer, check_keys, touching
from tempocat.engine.session.attempts import Attempt
from tempocat.engine.session.events import is_session_id
from tempocat.engine.session.views import Result, Step
from tempocat.engine.versions import changes, safeguards
from tempocat.engine.versions.history import Rule, Version, VersionHistory
from tempocat.errors import ConflictError, DataError, UnknownSessionError

if TYPE_CHECKING:
    from tempocat.engine.session.review import ReviewedSession

__all__ = ["Change", "Log", "Operations"]


class Operations:
    """The records of an open test, which may be running. Each call can be repeated, and should be if it is cut off.

    `archive` is where the test's archive is now, if not where it was made. `progress(done, total)` counts sessions.
    """

    restore, move = staticmethod(backup.restore), staticmethod(backup.move)
    delete = staticmethod(backup.delete)

    def __init__(self, exam: SessionManager, archive: Address | None = None, progress: Progress | None = None) -> None:
        self._exam, self._progress = exam, progress
        self._access = exam.store_access()
        self.log = Log(self._access.store, archive, self._access.publisher)

    def result(self, session: str) -> Result:
        """A session's result, even if it has been archived."""
        return self.log.result(session)

    def reopen(self, who: str, attempt: int = 1) -> Step:
        """As the manager's, but `who` may be a person's id too, and an archived session is brought back."""
        session = who if is_session_id(who) and self.log.load([who]) else self._exam.session_of(who, attempt)
        if not self.log.load([session]):
            raise UnknownSessionError(f"the test has no session {who!r}, and no attempt {attempt} of such a person")
        bring_back_expired(self.log, session)
        return self._exam.reopen(session)

    def history(self, person: str) -> list[Attempt]:
        """As the manager's, with archived attempts read whole from the archive."""
        return self.log.history(person)

    def touched(self, item: str) -> list[str]:
        """The sessions that were served an item, whether or not they answered it."""
        return [history.id for history, _, _ in touching(self.log, item, self._progress)]

    def review(self) -> "list[ReviewedSession]":
        """The finished sessions, ranked by how much they deserve a look, each with its reasons. No score changes."""
        from tempocat.engine.session.review import review_sessions  # it loads the fitting code

        self.log.check_archive()
        return review_sessions(self.log.results(), self.log.version_history)

    def rekey(
        self, item: str, key: str | Sequence[str], *, reason: str = "rekeyed", force: bool = False
    ) -> list[Change]:
        """Withdraw an item, and mark its answers again by their `choice`. Several keys are each right.

        Raises `ConflictError` if an answer has no choice or, without `force`, if nobody chose a key.
        """
        keys = (key,) if isinstance(key, str) else tuple(key) if isinstance(key, list | tuple) else ()
        if not keys or not all(isinstance(each, str) and each for each in keys):
            raise DataError(f"key must be the text of the right choice, or a list of them, not {key!r:.60}")
        check_keys(self.log, item, keys, force)
        return self._correct(item, "key", reason, force, tuple(sorted(set(keys))))

    def reverse(self, item: str, *, reason: str = "reversed", force: bool = False) -> list[Change]:
        """Withdraw an item of two options that was keyed the wrong way round, and swap right with wrong."""
        return self._correct(item, "reverse", reason, force)

    def drop(self, item: str, *, reason: str = "dropped", force: bool = False) -> list[Change]:
        """Withdraw an item, and score its sessions without it.

        Like every correction, it raises `ConfigError` if the test cannot do without the item, unless by `force`.
        """
        return self._correct(item, "drop", reason, force)

    def undo(self, item: str, *, reason: str = "correction undone") -> list[Change]:
        """Count a corrected item's answers as they were sent. It stays withdrawn."""
        return self._correct(item, "undo", reason, force=False)

    def rescore(
        self, sessions: Iterable[str] | None = None, *, everyone: bool = False, reason: str = "a later bank version"
    ) -> list[Change]:
        """Score finished sessions under the bank as it stands: the provisional ones, these, or everyone's."""
        changes.check_reason(reason)
        self._exam.tend()
        version_history = self.log.version_history
        version = len(version_history.versions) - 1
        if not len(version_history.pool.having("production", version)):
            raise ConflictError("the bank has no production item to score with: its first calibration is still to come")
        if sessions is None:
            found = [
                (history.version, history.id)
                for history in self.log.histories(self._progress)
                if history.outcome and (everyone or history.outcome.validity == PROVISIONAL)
            ]
        else:
            results = [
                self.result(session) for session in dict.fromkeys([sessions] if isinstance(sessions, str) else sessions)
            ]
            if running := [result.session for result in results if result.stop_reason is None]:
                raise ConflictError(f"session {running[0]} is still open")
            found = [(result.version, result.session) for result in results]
        self.log.check_archive()
        return Rescorer(self.log, self._access.attempts, self._exam.now, version, reason).run(found, self._progress)

    def export_bank(self, out: Address | None = None) -> None:
        """The bank as it stands, in the bank format, with the present estimates of its pretest items."""
        from tempocat.engine.operations.export import export_bank

        export_bank(self._exam.items(), out)

    def export_responses(self, out: Address | None = None) -> None:
        """One row a response, as CSV on standard output, or in the format of `out`'s suffix."""
        from tempocat.engine.operations.export import export_responses  # polars is slow to import

        export_responses(self.log, out, self._progress)

    def export_results(self, out: Address | None = None) -> None:
        """One row a session, with the score in force."""
        from tempocat.engine.operations.export import export_results

        export_results(self.log, out, self._progress)

    def backup(self, path: Address) -> int:
        """Copy the test to a new file, and any archive to that name with ".archive" added. Counts the sessions."""
        return backup.back_up(self.log, self._exam.config.name, Path(path))

    def archive(self, path: Address | None = None, *, older_than: float = 0.0) -> int:
        """Move the sessions that finished at least `older_than` seconds ago to a file, and count them.

        Left out, `path` is the test's archive so far. Another path takes over all that the earlier one held.
        """
        if not (isinstance(older_than, int | float) and isfinite(older_than) and older_than >= 0):
            raise DataError(f"older_than must be a number of seconds from 0, not {older_than!r:.60}")
        if (target := Path(path).resolve() if path else self.log.archive_path) is None:
            raise DataError("this test has no archive yet: name a file for it")
        count = archive_sessions(
            self.log, self._access.maintenance, target, self._exam.now() - older_than, self._progress
        )
        self.log = Log(self._access.store, None, self._access.publisher)
        return count

    def erase(self, person: str) -> int:
        """Remove every attempt of an examinee from the store and its archive, and count them."""
        return erase_person(self._exam, self.log, person)

    def _correct(self, item: str, rule: Rule, reason: str, force: bool, keys: tuple[str, ...] = ()) -> list[Change]:
        def change(version_history: VersionHistory) -> Version | None:
            version = changes.correction(version_history, item, rule, keys, reason)
            if version and version.withdrawn and not force:
                safeguards.check_withdrawal(version_history, version, self._access.open_versions)
            return version

        self.log.check_archive()
        self._exam.amend(change)
        found = [(history.version, history.id) for history, _, _ in touching(self.log, item, self._progress)]
        return Rescorer(self.log, self._access.attempts, self._exam.now).run(found, self._progress)
