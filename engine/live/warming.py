"""Loading or compiling the kernels that a test's rules need, before any examinee can wait for them."""

from math import inf

import numpy as np

from tempocat.bank.ability.growth import PATH, Growth, forecast
from tempocat.engine.cat.state import EXPIRED, RUNNING
from tempocat.engine.config.schema import Config
from tempocat.engine.formats.records import FORMAT
from tempocat.engine.live.publishing import Publisher
from tempocat.engine.session.decision import decide
from tempocat.engine.session.effort import effort_of
from tempocat.engine.session.events import History, SessionStarted, session_id
from tempocat.engine.versions.changes import bank_after
from tempocat.engine.versions.history import Version, VersionHistory
from tempocat.engine.versions.snapshot import BLANK, BankSnapshot


class Warmer:
    """Keeps one worker ready for the latest config."""

    def __init__(self, publisher: Publisher) -> None:
        self._publisher = publisher
        self._ready_for: Config | None = None

    def warm(self) -> None:
        self._publisher.refresh()
        bank, version_history = self._publisher.view, self._publisher.version_history
        config = version_history.configs[bank.snapshot.selection_state.versions - 1]
        if config is not self._ready_for:
            _dry_run(bank, version_history)
            self._ready_for = config


def warm_ahead(version_history: VersionHistory, version: Version) -> None:
    """Compile for new rules before they are published, so that this machine's workers find the kernels cached."""
    old = version_history.configs[-1]
    new = version.config
    if new and (new.content, new.selection) != (old.content, old.selection):
        trial = VersionHistory(Version("", bank_after(version_history, version), config=new))
        snapshot = BLANK._replace(selection_state=BLANK.selection_state._replace(versions=1))
        _dry_run(BankSnapshot(0, snapshot, trial.pool.rank()), trial)


def _dry_run(bank: BankSnapshot, version_history: VersionHistory) -> None:
    """Begin a session and end one, and load what only some sessions meet."""
    version = bank.snapshot.selection_state.versions - 1
    prior = version_history.configs[version].prior
    opening = SessionStarted(FORMAT, "", 1, version, 0.0, prior.mean, prior.sd, 1.0, False, (), None)
    for stop in (RUNNING, EXPIRED):
        decide(History(session_id("", 1), 0, opening), bank, version_history, stop, 0.0, inf)
    effort_of(History(session_id("", 1), 0, opening), bank.tables.items)
    version_history.policy(version, version + 1).warm(bank.tables)
    if version_history.configs[version].learners.track:
        forecast(np.zeros(1, PATH)[0], Growth())
