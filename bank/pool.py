"""Every revision of every item that a test has had, laid out for the kernels.

Invariants:
- Revisions are numbered in the order of publication and never change. Items are numbered too, by first appearance.
- Bank version v is the revisions with born ≤ v < died, so one set of tables serves all versions, and a new version
  tabulates only what it adds.
- One thread applies changes while others read. A change writes nothing that a reader of an earlier version can see.
"""

from collections.abc import Collection, Sequence
from math import exp
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tempocat.bank.ability.posterior import LATTICE_SPACING, NODES
from tempocat.bank.items import Item, Status
from tempocat.bank.models import PARAMETERS, curve_count, information_parts, parameters, steepness, tabulate
from tempocat.compiled import Floats, Ints, Records, aligned_zeros, kernel
from tempocat.errors import UnknownItemError

NEVER = np.iinfo(np.int32).max
ENTRY = np.dtype(
    [
        ("item", np.int32),
        ("born", np.int32),
        ("died", np.int32),
        ("withdrawn", np.int32),  # the version from which no session may use it, whatever version that started on
        ("first_curve", np.int32),
        ("scale", np.int16),  # its place in `Pool.scales`; 0 in a one-scale test, and for an item on none of them
        ("production", np.bool_),
        ("pretest", np.bool_),
    ],
    align=True,
)
RANK = np.dtype([("revision", np.int32), ("ceiling", np.float32)])
_MOST_RECENT = 128


class Tables(NamedTuple):
    """Indexed by revision, unless noted."""

    items: Records
    entries: Records
    curves: Floats
    """Likelihood factors on the lattice, from each entry's `first_curve`."""
    information: NDArray[np.float32]
    """(revision, timed, node)."""
    ranks: Records
    """(cell, rank): for each cell of the lattice, production revisions by falling ceiling on their information."""
    recent_ranks: Records
    """The same for the latest revisions, which spares a promotion from sorting the whole bank."""
    start: float
    spacing: float
    item_count: int
    untimed_share: float = 0.0
    """The largest share of its information that a production item keeps without its time. It scales the ceilings."""


class Pool:
    def __init__(self, prior_mean: float, prior_sd: float, scales: Sequence[str] = ()) -> None:
        self.scales = tuple(scales)
        """The names of the test's scales. A one-scale test has none."""
        self.revisions: list[Item] = []
        self.numbers: dict[str, int] = {}
        """Each item's number, by its id."""
        self.latest: list[int] = []
        """Each item's present revision, by its number."""
        self.versions = 0
        self._prior = prior_mean, prior_sd
        self._items, self._entries = np.empty(0, PARAMETERS), np.empty(0, ENTRY)
        self._curves = np.empty((0, NODES))
        self._information = np.empty((0, 2, NODES), np.float32)
        self._curves_used = self._ranked = 0
        spacing = LATTICE_SPACING * prior_sd
        ranks = np.empty((NODES - 1, 0), RANK)
        start = prior_mean - spacing * (NODES - 1) / 2
        self.tables = Tables(
            self._items, self._entries, self._curves, self._information, ranks, ranks, start, spacing, 0
        )

    def __getitem__(self, item: str) -> Item:
        """An item as it stands. Raises `UnknownItemError`."""
        if not isinstance(item, str) or item not in self.numbers:
            raise UnknownItemError(f"the bank has no item {item!r:.80}")
        return self.revisions[self.latest[self.numbers[item]]]

    def first_revision(self, item: str) -> Item:
        return self.revisions[int(np.argmax(self.tables.entries["item"] == self.numbers[item]))]

    def is_withdrawn(self, item: str) -> bool:
        """Whether none of its revisions can be served any more, even in a running session."""
        entries = self.tables.entries[self.tables.entries["item"] == self.numbers[item]]
        return not ((entries["production"] | entries["pretest"]) & (entries["withdrawn"] == NEVER)).any()

    def having(self, role: str, version: int) -> Ints:
        """The "production" or "pretest" revisions of a version."""
        entries = self.tables.entries
        return np.flatnonzero(entries[role] & (entries["born"] <= version) & (version < entries["died"]))

    def apply(self, items: Sequence[Item], withdrawn: Collection[str] = ()) -> None:
        """Make the next version, in which `items` are new or replace their earlier revisions. `rank` must follow."""
        first = len(self.revisions)
        end = len(self.revisions) + len(items)
        self._items, self._entries = _room(self._items, end), _room(self._entries, end)
        self._information = _room(self._information, end)
        self._items[first:end] = parameters(items)
        unknown = first + np.flatnonzero([item.discrimination is None for item in items])
        self._items["difficulty"][unknown] = self._prior[0]
        self._items["discrimination"][unknown] = 1 / self._prior[1]
        if withdrawn:
            earlier = self._entries[:first]
            hit = np.isin(earlier["item"], [self.numbers[item] for item in withdrawn]) & (earlier["withdrawn"] == NEVER)
            earlier["withdrawn"][hit] = self.versions
        for revision, item in enumerate(items, first):
            self._enter(revision, item)
        self._curves = _room(self._curves, self._curves_used)
        tables = self.tables._replace(
            items=self._items[:end],
            entries=self._entries[:end],
            curves=self._curves,
            information=self._information,
            item_count=len(self.latest),
        )
        _tabulate_from(tables, first)
        self.tables = tables._replace(untimed_share=max(tables.untimed_share, _untimed_share(tables, first)))
        self.versions += 1

    def rank(self) -> Tables:
        """The tables, with every version so far in their ranks."""
        tables = self.tables
        if not self._ranked or len(tables.items) - self._ranked > _MOST_RECENT:
            tables, self._ranked = tables._replace(ranks=_ranking(tables, 0)), len(tables.items)
        self.tables = tables._replace(recent_ranks=_ranking(tables, self._ranked))
        return self.tables

    def _enter(self, revision: int, item: Item) -> None:
        """Record a revision, and end the one that it replaces."""
        self.revisions.append(item)
        if item.id in self.numbers:
            number = self.numbers[item.id]
            self._entries["died"][self.latest[number]] = self.versions
            self.latest[number] = revision
        else:
            self.latest.append(revision)
            number = self.numbers[item.id] = len(self.latest) - 1
        roles = item.status is Status.PRODUCTION, item.status is Status.PRETEST
        scale = self.scales.index(item.scale) if self.scales and item.scale in self.scales else 0
        self._entries[revision] = (number, self.versions, NEVER, NEVER, self._curves_used, scale, *roles)
        if item.status is Status.PRODUCTION:
            self._curves_used += curve_count(self._items[revision])


def _room(array: NDArray[Any], rows: int) -> NDArray[Any]:
    """The array, or a longer copy if it has fewer than `rows` rows."""
    if rows <= len(array):
        return array
    grown = aligned_zeros((rows + rows // 2, *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown


@kernel
def _tabulate_from(tables: Tables, first: int) -> None:
    for revision in range(first, len(tables.items)):
        item, entry = tables.items[revision], tables.entries[revision]
        if entry.production:
            tabulate(item, tables.start, tables.spacing, tables.curves, entry.first_curve)
            for node in range(NODES):
                accuracy, time = information_parts(item, tables.start + tables.spacing * node)
                tables.information[revision, 0, node] = accuracy * item.discrimination**2
                tables.information[revision, 1, node] = accuracy * item.discrimination**2 + time * item.time_slope**2


def _untimed_share(tables: Tables, first: int) -> float:
    information = tables.information[first + np.flatnonzero(tables.entries["production"][first:])]
    shares = (information[:, 0] + 1e-37) / (information[:, 1] + 1e-37)
    return float(shares.max(initial=0.0)) + 1e-6  # the margin covers rounding to single precision


def _ranking(tables: Tables, first: int) -> Records:
    """`Tables.ranks` for the production revisions from `first` on."""
    revisions = first + np.flatnonzero(tables.entries["production"][first:])
    ranks = np.empty((NODES - 1, len(revisions)), RANK)
    _fill_ceilings(tables, revisions, ranks)
    # Read as one integer, a rank's high half is its ceiling, and positive floats sort as their bits do.
    keys = ranks.view("<i8")
    np.negative(keys, out=keys)
    keys.sort(axis=1)
    np.negative(keys, out=keys)
    return ranks


@kernel
def _fill_ceilings(tables: Tables, revisions: Ints, ranks: Records) -> None:
    for column in range(len(revisions)):
        revision = revisions[column]
        # In every model (log I)″ ≥ −1.5·steepness², which bounds how far I can rise between two nodes.
        rise = exp(min(1.5 * (steepness(tables.items[revision]) * tables.spacing) ** 2 / 8, 60.0)) + 1e-6
        for cell in range(NODES - 1):
            ends = max(tables.information[revision, 1, cell], tables.information[revision, 1, cell + 1])
            ranks[cell, column].revision = revision
            ranks[cell, column].ceiling = (ends + 1e-37) * rise
