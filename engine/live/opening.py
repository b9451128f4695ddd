"""Opening a test: finding its store, and publishing its config and bank files."""

import logging
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from tempocat.engine.config.schema import ConfigSource, Exam, read_config, read_exam
from tempocat.engine.formats.blobs import ROLE
from tempocat.engine.formats.digests import files_digest
from tempocat.engine.live.file_warnings import file_warnings
from tempocat.engine.live.maintenance import Maintenance
from tempocat.engine.live.origins import KnownOrigin
from tempocat.engine.live.publishing import Publisher
from tempocat.engine.live.superseded_files import completes_bank, confirmation, is_rollback
from tempocat.engine.live.warming import warm_ahead
from tempocat.engine.versions import changes, safeguards, truncation
from tempocat.engine.versions.file_diff import is_superseded, version_from_files
from tempocat.engine.versions.history import Version, VersionHistory
from tempocat.errors import ConfigError, StoreError
from tempocat.stores import is_new_file, open_store
from tempocat.stores.protocol import PLACED_ON_PURPOSE, MaintainableStore


class Files:
    """A config and, if they are to be published, its bank. Raises `ConfigError` or `DataError`."""

    def __init__(self, source: ConfigSource | Exam, address: str | Path | None, publish: bool, force: bool) -> None:
        self._force = force
        exam = read_exam(source) if publish or isinstance(source, Exam) else None
        self._source = source
        self._exam = exam if publish else None
        self._config = exam.config if exam else read_config(source)[0]  # type: ignore[arg-type]
        self._digest = ""
        """As the store knows them, once `join` has asked for their version."""
        self._warnings: list[str] = []
        """About the last version that was made of them."""
        self._address = default_store(source) if address is None else address

    def open_store(self) -> MaintainableStore:
        if is_new_file(self._address):
            _ = self._first  # files that are refused must not leave an empty store behind
        return open_store(
            self._address,
            self._config.name,
            disposable=self._config.store.disposable,
            create=self._exam is not None,
            has_run=self._origin().has_run(),
        )

    def join(self, store: MaintainableStore, publisher: Publisher, maintenance: Maintenance) -> None:
        """Publish them unless they were published before, and catch up with the store."""
        if role := store.get(ROLE):
            raise StoreError(f"no test can run on its {role.decode()}: name the live store, or restore a backup to one")
        origin = self._origin()
        has_run = origin.has_run()
        if not (on_purpose := self._force and origin.is_replaced(store)):
            origin.check(store)
        if publisher.amend(lambda known: self._version(known) if known else self._first):
            for warning in self._warnings:
                logging.getLogger("tempocat").warning("%s: %s", self._config.name, warning)
        if not publisher.snapshots:
            raise StoreError(
                f"the store holds no test called {self._config.name!r}. Check that it is the right store."
                " If the test has run there, restore it from a backup."
                " If it is new, publish it with `tempocat bank publish`"
            )
        if on_purpose and has_run:
            logging.getLogger("tempocat").warning(
                "This store had lost the test %r, which now goes on without its earlier sessions. If that was not"
                " meant, stop the workers, and run `tempocat store delete` and then `tempocat store restore`.",
                self._config.name,
            )
        if on_purpose:
            store.put(PLACED_ON_PURPOSE, b"1")
        origin.remember(store)
        if is_superseded(self._digest, publisher.version_history):
            logging.getLogger("tempocat").warning(
                "Later files of %r have been published than these, and stay in force. To go back to these, change"
                " `edition` in the config, or run `tempocat bank publish --force`.",
                self._config.name,
            )
        snapshot = publisher.view.snapshot
        if snapshot.basis < snapshot.selection_state.versions:
            maintenance.run()

    def _origin(self) -> KnownOrigin:
        return KnownOrigin(self._source, self._config, self._address)

    @cached_property
    def _first(self) -> Version | None:
        """The version with which they would begin a test."""
        return self._version(None)

    def _version(self, known: VersionHistory | None) -> Version | None:
        if self._exam is None:
            return None
        self._digest = files_digest(self._exam, known)
        version = self._edits(self._exam, known) if known else version_from_files(self._exam, self._digest, None)
        if known and version and not self._force:
            safeguards.check_files(known, version)
            if self._exam.path:
                truncation.check_whole(known, self._exam)
        changes.checked(known, version)
        if known and version:
            warm_ahead(known, version)
            self._warnings = file_warnings(known, version)
        return version

    def _edits(self, exam: Exam, known: VersionHistory) -> Version | None:
        again = self._force or completes_bank(exam, self._digest, known)
        rollback = bool(known.corrections) and is_rollback(exam, known)
        version = version_from_files(exam, self._digest, known, again=again, rollback=rollback)
        if version is None and self._force:
            version = confirmation(self._digest, known)
        return version and replace(version, forced=self._force)


def default_store(config: ConfigSource | Exam) -> Path:
    if not isinstance(config, str | Path):
        raise ConfigError('a config that is not a file needs a store: a Redis URL, a file\'s path or "memory"')
    return Path(config).with_suffix(".sqlite")
