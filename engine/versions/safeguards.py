"""Refusing changes to a running test that are probably mistakes. Each check raises `ConfigError`; `force` skips it."""

from collections import Counter
from collections.abc import Callable, Collection

import numpy as np

from tempocat.bank.items import Item, Status
from tempocat.bank.pool import NEVER
from tempocat.compiled import Flags, Ints
from tempocat.engine.config.schema import Stop
from tempocat.engine.versions.changes import OUT_OF_USE, bank_after, bank_errors
from tempocat.engine.versions.history import Version, VersionHistory
from tempocat.errors import ConfigError

_FORCE = "If that is meant, use `force`"
_PUBLISH = "Nothing was published. If the files are whole and that is meant, run `tempocat bank publish --force`"
# An edit to the files may take this share of the items out of use, within these bounds.
_ORDINARY_SHARE, _ALWAYS_ORDINARY, _MOST_ORDINARY = 0.05, 3, 10


def check_files(version_history: VersionHistory, version: Version) -> None:
    """Refuse files that retire items in bulk, as a half-copied bank file does, or that leave too few."""
    pool = version_history.pool
    in_use = sum(item.status not in OUT_OF_USE for item in version_history.items())
    lost = [item.id for item in version.items if item.id in pool.numbers and _is_lost(pool[item.id], item)]
    if len(lost) > min(max(_ORDINARY_SHARE * in_use, _ALWAYS_ORDINARY), _MOST_ORDINARY):
        cause = f"the bank file would retire {len(lost):,} of the {in_use:,} items in use, such as {lost[0]!r}"
        _refuse(version_history, cause, _PUBLISH)
    _refuse(version_history, _sorted_column(version_history, version), _PUBLISH)
    _refuse(version_history, _shortfall(version_history, version), _PUBLISH)
    if version.withdrawn and _scored_status(version_history) is Status.PRETEST:
        size, stop = _supply(version_history, version)[0], version_history.configs[-1].stop
        if size - len(version.withdrawn) < _needed(stop, size, size <= stop.max_items):
            cause = f"{len(version.withdrawn):,} items have another key or scale, so running sessions would lack items"
            _refuse(version_history, cause, _PUBLISH)


def check_retirement(version_history: VersionHistory, version: Version) -> None:
    """Refuse to leave too few items for the test's length."""
    _refuse(version_history, _shortfall(version_history, version), _FORCE)


def check_withdrawal(
    version_history: VersionHistory, version: Version, open_versions: Callable[[], Collection[int]]
) -> None:
    """As `check_retirement`, also for running sessions, and refuse to break content rules or a cap that hold so far.

    `open_versions` gives the versions that open sessions began on. It is slow, and called only if it matters.
    """
    check_retirement(version_history, version)
    if (left_short := _versions_left_short(version_history, version.withdrawn)) and not left_short.isdisjoint(
        open_versions()
    ):
        cause = "sessions that are running on an earlier bank would run out of items. `retire` spares them"
        _refuse(version_history, cause, _FORCE)
    config = version_history.configs[-1]
    scales = version_history.pool.scales
    found = bank_errors(config, bank_after(version_history, version), scales)
    if found and not bank_errors(config, version_history.items(), scales):
        _refuse(version_history, "; ".join(found), _FORCE)


def _refuse(version_history: VersionHistory, cause: str | None, advice: str) -> None:
    if cause:
        raise ConfigError(f"{version_history.configs[-1].name}: {cause}. {advice}")


def _is_lost(before: Item, after: Item) -> bool:
    """Whether it goes out of use or out of production, or loses its parameters."""
    if before.status in OUT_OF_USE:
        return False
    if before.status is Status.PRODUCTION:
        return after.status is not Status.PRODUCTION
    return after.status in OUT_OF_USE or (after.status is Status.PRETEST and before.status is not Status.PRETEST)


def _sorted_column(version_history: VersionHistory, version: Version) -> str | None:
    """Names a parameter whose values have only changed places, as when one column of a spreadsheet is sorted."""
    pool = version_history.pool
    pairs = [(pool[item.id], item) for item in version.items if item.id in pool.numbers]
    for name in ("discrimination", "difficulty"):
        values = [(getattr(before, name), getattr(after, name)) for before, after in pairs]
        changed = [(old, new) for old, new in values if old != new]
        if len(changed) > _ALWAYS_ORDINARY and Counter(old for old, _ in changed) == Counter(new for _, new in changed):
            return f"{len(changed):,} items would take another item's {name}, as if that column alone had been sorted"
    return None


def _scored_status(version_history: VersionHistory) -> Status:
    """Until its first calibration, a cold start is scored on pretest items."""
    return Status.PRODUCTION if version_history.pool.tables.entries["production"].any() else Status.PRETEST


def _supply(version_history: VersionHistory, version: Version) -> tuple[int, int]:
    """How many items there are to score with, before and after the version."""
    before = Counter(item.status for item in version_history.items())
    after = Counter(item.status for item in bank_after(version_history, version))
    scored = _scored_status(version_history)
    return before[scored], after[Status.PRODUCTION] or after[scored]


def _versions_left_short(version_history: VersionHistory, withdrawn: Collection[str]) -> set[int]:
    """The earlier versions that this withdrawal takes items from, and leaves with too few."""
    entries = version_history.pool.tables.entries
    versions = len(version_history.versions)

    def count(chosen: Flags) -> Ints:
        """For each version, how many of the chosen production revisions it has."""
        rows = entries[chosen & entries["production"]]
        born = np.bincount(rows["born"], minlength=versions + 1)
        died = np.bincount(np.minimum(rows["died"], versions), minlength=versions + 1)
        return np.cumsum(born - died)

    usable = entries["withdrawn"] == NEVER
    hit = np.isin(entries["item"], [version_history.pool.numbers[name] for name in withdrawn])
    whole = count(np.ones_like(hit))
    lost = count(usable & hit)
    left = count(usable & ~hit)
    stops = [config.stop for config in version_history.configs[:-1]]
    return {
        number
        for number, stop in enumerate(stops)
        if lost[number] and left[number] < _needed(stop, int(whole[number]), whole[number] <= stop.max_items)
    }


def _needed(stop: Stop, size: int, uses_up_bank: bool) -> int:
    """A test that has always used up its bank of `size` items needs most of them, and any other its full length."""
    return min(max(2 * size // 3, stop.min_items or 1), stop.max_items) if uses_up_bank else stop.max_items


def _shortfall(version_history: VersionHistory, version: Version) -> str | None:
    """Why the version leaves the test further from its length than it is."""
    before, after = _supply(version_history, version)
    old = version_history.configs[-1]
    new = version.config or version_history.configs[-1]
    scored = _scored_status(version_history)
    ever = len({item.id for item in version_history.pool.revisions if item.status is scored})
    uses_up_bank = ever <= old.stop.max_items
    lacking = max(_needed(old.stop, ever, uses_up_bank) - before, 0)
    if _needed(new.stop, ever, uses_up_bank) - after <= lacking:
        return None
    left = f"only {after:,}" if after else "no"
    return f"that would leave {left} items to score with, and stop.max_items is {new.stop.max_items:,}"
