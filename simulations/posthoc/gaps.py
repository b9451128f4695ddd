"""The steps of a replay that would have gone to an item with no logged response."""

from collections import Counter
from math import inf

import polars as pl

from tempocat.engine.cat.state import RUNNING
from tempocat.engine.session.decision import decide
from tempocat.engine.session.events import History, ItemServed
from tempocat.engine.versions.snapshot import BLANK
from tempocat.simulations.posthoc.sittings import Sitting
from tempocat.simulations.posthoc.stream import Replies

_REMEDIES = ("replaced", "ended", "rerouted")


class Gaps:
    """Counts them by the item that was wanted, and by what was done instead."""

    def __init__(self) -> None:
        self.steps = 0
        self._counts = Counter[tuple[str, str]]()
        self.sessions = set[str]()

    def note(self, sitting: Sitting, history: History, replies: Replies) -> None:
        """Decide the step just taken again, with the whole bank to choose from."""
        version_history = sitting.version_history
        view = sitting.bank()
        self.steps += not history.closing
        if len(replies) == view.tables.item_count:
            return
        pretest = bool(history.pending and history.pending.side)
        if not pretest:  # or a pretest item that the person lacks would stay due, and hide every later choice
            selection_state = view.snapshot.selection_state._replace(candidates=BLANK.selection_state.candidates)
            view = view._replace(snapshot=view.snapshot._replace(selection_state=selection_state))
        free = history._replace(
            opening=history.opening._replace(only=None), servings=history.servings[: len(history.answers)], closing=None
        )
        wanted = decide(free, view, version_history, RUNNING, 0.0, inf)
        if isinstance(wanted, ItemServed) and bool(wanted.side) == pretest:
            remedy = "rerouted" if pretest else "ended" if history.closing else "replaced"
            self._count(history.id, version_history.pool.revisions[wanted.revision].id, remedy, replies)

    def note_turn(self, sitting: Sitting, session: str, replies: Replies, wanted: int, side: int) -> None:
        """As `note`, given the revision that the whole bank would have served in the same role, or −1."""
        self.steps += 1
        if wanted >= 0:
            item = sitting.version_history.pool.revisions[wanted].id
            self._count(session, item, "rerouted" if side else "replaced", replies)

    def _count(self, session: str, wanted: str, remedy: str, replies: Replies) -> None:
        if wanted not in replies:
            self._counts[wanted, remedy] += 1
            self.steps += remedy == "ended"
            self.sessions.add(session)

    def table(self) -> pl.DataFrame:
        """The counts by item. The items that were missed most come first."""
        items = dict.fromkeys(item for item, _ in self._counts)
        counts = {remedy: [self._counts[item, remedy] for item in items] for remedy in _REMEDIES}
        table = pl.DataFrame({"item": list(items), **counts}, {"item": pl.String} | dict.fromkeys(_REMEDIES, pl.Int64))
        table = table.select("item", pl.sum_horizontal(_REMEDIES).alias("unlogged"), *_REMEDIES)
        return table.sort("unlogged", descending=True, maintain_order=True)
