"""Joining a test: finding its store, publishing its files, and getting ready for the first examinee."""

import logging
from functools import cache
from math import inf
from pathlib import Path

from tempocat.bank.stores import is_new_file, open_store
from tempocat.bank.stores.protocol import MaintainableStore
from tempocat.engine import changes
from tempocat.engine.catalogue import Catalogue, Version
from tempocat.engine.config import ConfigSource, Exam, read_config, read_exam
from tempocat.engine.events import FORMAT, History, Opening, session_id
from tempocat.engine.filing import digest, is_superseded, version_from_files
from tempocat.engine.publishing import ROLE, Publisher
from tempocat.engine.sessions import decide
from tempocat.engine.state import EXPIRED, RUNNING
from tempocat.engine.upkeep import Upkeep
from tempocat.errors import ConfigError, StoreError


class Files:
    """A config and, if they are to be published, its bank. Raises `ConfigError` or `DataError`."""

    def __init__(self, source: ConfigSource | Exam, publish: bool) -> None:
        exam = read_exam(source) if publish or isinstance(source, Exam) else None
        self._source, self._exam = source, exam if publish else None
        self._config = exam.config if exam else read_config(source)[0]  # type: ignore[arg-type]
        self._digest = digest(self._exam) if self._exam else ""
        self._first = cache(lambda: self._version(None))

    def open_store(self, address: str | Path | None) -> MaintainableStore:
        address = default_store(self._source) if address is None else address
        if is_new_file(address):
            self._first()  # files that are refused must not leave an empty store behind
        config = self._config
        return open_store(address, config.name, disposable=config.store.disposable, create=self._exam is not None)

    def join(self, store: MaintainableStore, publisher: Publisher, upkeep: Upkeep) -> None:
        """Publish them unless they were published before, and catch up with the store."""
        if role := store.get(ROLE):
            raise StoreError(f"no test can run on its {role.decode()}: name the live store, or restore a backup to one")
        publisher.amend(lambda known: self._version(known) if known else self._first())
        if not publisher.snapshots:
            raise StoreError(f"the store holds no test called {self._config.name!r}")
        if is_superseded(self._digest, publisher.catalogue):
            logging.getLogger("tempocat").warning(
                "Later files of %r have been published than these, and stay in force. To go back to these, change"
                " `edition` in the config.",
                self._config.name,
            )
        snapshot = publisher.view.snapshot
        if snapshot.basis < snapshot.steering.versions:
            upkeep.run()
        _warm(publisher)

    def _version(self, known: Catalogue | None) -> Version | None:
        return changes.checked(known, version_from_files(self._exam, self._digest, known)) if self._exam else None


def default_store(config: ConfigSource | Exam) -> Path:
    if not isinstance(config, str | Path):
        raise ConfigError('a config that is not a file needs a store: a Redis URL, a file\'s path or "memory"')
    return Path(config).with_suffix(".sqlite")


def _warm(publisher: Publisher) -> None:
    """Two dry runs load or compile the kernels, so that no examinee waits for them."""
    view, catalogue = publisher.view, publisher.catalogue
    version, prior = view.snapshot.steering.versions - 1, catalogue.configs[-1].prior
    opening = Opening(FORMAT, "", 1, version, 0.0, prior.mean, prior.sd, 1.0, False, (), None)
    for stop in (RUNNING, EXPIRED):
        decide(History(session_id("", 1), 0, opening), view, catalogue, stop, 0.0, inf)
    catalogue.guide(version, version + 1).warm(view.tables)
