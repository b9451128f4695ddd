"""Every revision of every item that a test has had, laid out for the kernels.

Invariants:
- Revisions are numbered in the order of publication and never change. Items are numbered too, by first appearance.
- Bank version v is the revisions with born ≤ v < died, so one set of tables serves all versions.
- A revision is tabulated at its first use, so the items of a large bank that are never served take little memory.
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
from tempocat.compiled import Floats, Ints, Record, Records, aligned_zeros, inline_kernel, kernel
from tempocat.compiled.lazy_tables import acquire, release, untouched_zeros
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
_MOST_KEPT = 2048  # revisions whose information stays tabulated after they have been ranked together
_CURVES, _INFORMATION = range(2)


class Tables(NamedTuple):
    """Indexed by revision, unless noted."""

    items: Records
    entries: Records
    curves: Floats
    """Likelihood factors on the lattice. Only `tabulated_curves` says where a revision's are, and fills them in."""
    information: NDArray[np.float32]
    """(revision, timed, node). A revision's part is valid only after `tabulate_information`."""
    tabulated: NDArray[np.uint8]
    """(revision, `_CURVES` or `_INFORMATION`): whether that has been filled in."""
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
        self._curves_used = self._ranked = 0
        spacing = LATTICE_SPACING * prior_sd
        ranks = np.empty((NODES - 1, 0), RANK)
        start = prior_mean - spacing * (NODES - 1) / 2
        self.tables = Tables(self._items, self._entries, *_blank_tables(0, 0), ranks, ranks, start, spacing, 0)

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
        tables = self.tables._replace(items=self._items[:end], entries=self._entries[:end], item_count=len(self.latest))
        if end > len(tables.tabulated) or self._curves_used > len(tables.curves):
            curves, information, tabulated = _blank_tables(2 * end, 2 * self._curves_used)
            tables = tables._replace(curves=curves, information=information, tabulated=tabulated)
        self.tables = tables
        self.versions += 1

    def rank(self) -> Tables:
        """The tables, with every version so far in their ranks."""
        tables = self.tables
        if not self._ranked or len(tables.items) - self._ranked > _MOST_RECENT:
            ranks, share = _ranking(tables, 0)
            tables = tables._replace(ranks=ranks, untimed_share=share)
            self._ranked = len(tables.items)
        ranks, share = _ranking(tables, self._ranked)
        self.tables = tables._replace(recent_ranks=ranks, untimed_share=max(tables.untimed_share, share))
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


def _blank_tables(revisions: int, curves: int) -> tuple[Floats, NDArray[np.float32], NDArray[np.uint8]]:
    """`curves`, `information` and `tabulated`, which are only ever replaced together."""
    information = untouched_zeros((revisions, 2, NODES), np.float32)
    return untouched_zeros((curves, NODES), np.float64), information, np.zeros((revisions, 2), np.uint8)


@inline_kernel
def tabulated_curves(tables: Tables, revision: int) -> int:
    """The row of `tables.curves` at which a production revision's begin."""
    entry = tables.entries[revision]
    if entry.production and not tables.tabulated[revision, _CURVES]:
        tabulate(tables.items[revision], tables.start, tables.spacing, tables.curves, entry.first_curve)
        release()
        tables.tabulated[revision, _CURVES] = 1
    acquire()
    return int(entry.first_curve)


@inline_kernel
def tabulate_information(tables: Tables, revision: int) -> None:
    """Make sure that `tables.information` has a production revision's."""
    if not tables.tabulated[revision, _INFORMATION]:
        _fill_information(tables.items[revision], tables.start, tables.spacing, tables.information[revision])
        release()
        tables.tabulated[revision, _INFORMATION] = 1
    acquire()


@kernel
def _fill_information(item: Record, start: float, spacing: float, out: NDArray[np.float32]) -> None:
    for node in range(NODES):
        accuracy, time = information_parts(item, start + spacing * node)
        out[0, node] = accuracy * item.discrimination**2
        out[1, node] = accuracy * item.discrimination**2 + time * item.time_slope**2


def _ranking(tables: Tables, first: int) -> tuple[Records, float]:
    """`Tables.ranks` and `Tables.untimed_share` for the production revisions from `first` on."""
    revisions = first + np.flatnonzero(tables.entries["production"][first:])
    ranks = np.empty((NODES - 1, len(revisions)), RANK)
    share = _fill_ceilings(tables, revisions, ranks, np.empty((2, NODES), np.float32))
    # Read as one integer, a rank's high half is its ceiling, and positive floats sort as their bits do.
    keys = ranks.view("<i8")
    np.negative(keys, out=keys)
    keys.sort(axis=1)
    np.negative(keys, out=keys)
    return ranks, share + 1e-6  # the margin covers rounding to single precision


@kernel
def _fill_ceilings(tables: Tables, revisions: Ints, ranks: Records, scratch: NDArray[np.float32]) -> float:
    """Returns the largest share of its information that any of the revisions keeps without its time."""
    share = 0.0
    for column in range(len(revisions)):
        revision = revisions[column]
        if len(revisions) <= _MOST_KEPT:
            tabulate_information(tables, revision)
            information = tables.information[revision]
        else:
            _fill_information(tables.items[revision], tables.start, tables.spacing, scratch)
            information = scratch
        for node in range(NODES):
            share = max(share, (information[0, node] + 1e-37) / (information[1, node] + 1e-37))
        # In every model (log I)″ ≥ −1.5·steepness², which bounds how far I can rise between two nodes.
        rise = exp(min(1.5 * (steepness(tables.items[revision]) * tables.spacing) ** 2 / 8, 60.0)) + 1e-6
        for cell in range(NODES - 1):
            ranks[cell, column].revision = revision
            ranks[cell, column].ceiling = (max(information[1, cell], information[1, cell + 1]) + 1e-37) * rise
    return share
