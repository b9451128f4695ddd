"""Loading or compiling the kernels that a test's rules need, before any examinee can wait for them."""

from math import inf

from tempocat.engine.cat.state import EXPIRED, RUNNING
from tempocat.engine.config.schema import Config
from tempocat.engine.live.publishing import BLANK, Publisher, View
from tempocat.engine.live.sessions import decide
from tempocat.engine.session.events import FORMAT, History, Opening, session_id
from tempocat.engine.versions.changes import bank_after
from tempocat.engine.versions.history import Catalogue, Version


class Warmer:
    """Keeps one worker ready for the latest config."""

    def __init__(self, publisher: Publisher) -> None:
        self._publisher = publisher
        self._ready_for: Config | None = None

    def warm(self) -> None:
        self._publisher.refresh()
        view, catalogue = self._publisher.view, self._publisher.catalogue
        config = catalogue.configs[view.snapshot.steering.versions - 1]
        if config is not self._ready_for:
            _dry_run(view, catalogue)
            self._ready_for = config


def warm_ahead(catalogue: Catalogue, version: Version) -> None:
    """Compile for new rules before they are published, so that this machine's workers find the kernels cached."""
    old, new = catalogue.configs[-1], version.config
    if new and (new.content, new.selection) != (old.content, old.selection):
        trial = Catalogue(Version("", bank_after(catalogue, version), config=new))
        snapshot = BLANK._replace(steering=BLANK.steering._replace(versions=1))
        _dry_run(View(0, snapshot, trial.pool.rank()), trial)


def _dry_run(view: View, catalogue: Catalogue) -> None:
    """Begin a session and end one, and load what only some sessions meet."""
    version = view.snapshot.steering.versions - 1
    prior = catalogue.configs[version].prior
    opening = Opening(FORMAT, "", 1, version, 0.0, prior.mean, prior.sd, 1.0, False, (), None)
    for stop in (RUNNING, EXPIRED):
        decide(History(session_id("", 1), 0, opening), view, catalogue, stop, 0.0, inf)
    catalogue.guide(version, version + 1).warm(view.tables)
