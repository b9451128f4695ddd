"""What a config and a bank file publish: their differences from the last files that were published.

So an edit changes just what was edited. Whatever has happened to other items, fields and attributes in the live test
stays, and an edit that is taken back returns the item to what the live test had made of it.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any, NamedTuple

from tempocat.bank.items import Item, Status, declares_time
from tempocat.bank.notes import Cause, Note, cause_of
from tempocat.engine.config.schema import Exam
from tempocat.engine.versions.changes import OUT_OF_USE
from tempocat.engine.versions.history import FileDiff, Version, VersionHistory
from tempocat.errors import DataError
from tempocat.tables.names import value_named

_REMOVED = Note.of(Cause.REMOVED_FROM_FILE, "removed from the bank file")
# Fields that only make sense together, and so are taken from the file together.
_CURVE = ("discrimination", "difficulty", "steps", "credits", "guessing", "upper", "discrimination_se", "difficulty_se")
_TIME = ("time_slope", "time_intercept")
_GROUPS = (
    _CURVE,
    _TIME,
    *((field.name,) for field in fields(Item) if field.compare and field.name not in (*_CURVE, *_TIME, "attributes")),
)


class _FormerRow(NamedTuple):
    """A row that later files edited or removed, and its item as it stood in the live test just before."""

    row: Item
    item: Item


def version_from_files(
    exam: Exam,
    files_digest: str,
    version_history: VersionHistory | None,
    *,
    again: bool = False,
    rollback: bool = False,
) -> Version | None:
    """The version that publishes a config and bank, whose digest is `files_digest`.

    None if they say nothing new, or if later files have replaced them and they are not to be published `again`.
    A `rollback` returns to earlier files. It keeps a rekeying, which any other change to the file's key ends.
    """
    declared = declares_time(exam.items)
    if version_history is None:
        file_diff = FileDiff(files_digest, exam.items)
        return Version("First publication.", exam.items, (), exam.config, file_diff, time_declared=declared)
    digests = _digests(version_history)
    if files_digest == digests[-1]:
        return version_history.redeclaration(declared)
    if files_digest in digests and not again:
        return None
    pool = version_history.pool
    in_force, former = _rows_so_far(version_history)
    rows = [item for item in exam.items if item != in_force.get(item.id)]
    removed = sorted(in_force.keys() - {item.id for item in exam.items})
    items = []
    for row in rows:
        if row.id not in pool.numbers:
            items.append(row)
        elif row.id in in_force:
            items.append(_merged(pool[row.id], in_force[row.id], row, former[row.id], rollback))
        elif former[row.id]:
            items.append(_returned(pool[row.id], row, former[row.id], rollback))
        else:  # it was added live, so the row changes only what it gives anew
            added = pool.first_revision(row.id).attributes
            before = Item(row.id, attributes={name: added[name] for name in added.keys() & row.attributes.keys()})
            items.append(_merged(pool[row.id], before, row, (), rollback))
    items += [replace(pool[name], status=Status.RETIRED, note=_REMOVED) for name in removed if _in_use(pool[name])]
    items = [item for item in items if item.id not in pool.numbers or item != pool[item.id]]
    file_diff = FileDiff(files_digest, rows, removed)
    mended = [item.id for item in items if item.id in pool.numbers and _voids_pretest(pool[item.id], item, pool.scales)]
    return Version("The files were edited.", items, mended, exam.config, file_diff, time_declared=declared)


def is_superseded(files_digest: str, version_history: VersionHistory) -> bool:
    """Whether these files were published, and others have taken their place."""
    digests = _digests(version_history)
    return files_digest in digests and files_digest != digests[-1]


def row_count(version_history: VersionHistory) -> int:
    """Of the bank file in force."""
    return len(_rows_so_far(version_history)[0])


def _digests(version_history: VersionHistory) -> list[str]:
    return [version.file_diff.digest for version in version_history.versions if version.file_diff]


def _rows_so_far(version_history: VersionHistory) -> tuple[dict[str, Item], defaultdict[str, list[_FormerRow]]]:
    """By item: its row in the files in force, and its former rows, oldest first."""
    in_force: dict[str, Item] = {}
    live: dict[str, Item] = {}
    former = defaultdict[str, list[_FormerRow]](list)
    for version in version_history.versions:
        if file_diff := version.file_diff:
            for name in (*(row.id for row in file_diff.rows), *file_diff.removed):
                if name in in_force:
                    former[name].append(_FormerRow(in_force.pop(name), live[name]))
            in_force.update((row.id, row) for row in file_diff.rows)
        live.update((item.id, item) for item in version.items)
    return in_force, former


def _in_use(item: Item) -> bool:
    return item.status not in OUT_OF_USE


def _voids_pretest(before: Item, after: Item, scales: Sequence[str]) -> bool:
    """Whether a pretest item's answers so far were marked by another key, or set against another scale's ability.

    Its earlier revisions are then withdrawn, which starts its pretest again.
    """
    if after.status is not Status.PRETEST or before.status is Status.PRODUCTION:
        return False
    keys = [value_named(item.attributes, "key").strip().casefold() for item in (before, after)]
    return (all(keys) and keys[0] != keys[1]) or (bool(scales) and before.scale != after.scale)


def _values(item: Item, group: Sequence[str]) -> dict[str, Any]:
    return {name: getattr(item, name) for name in group}


def _returned(live: Item, row: Item, former: Sequence[_FormerRow], rollback: bool) -> Item:
    """An item whose row is back in the file. If only its absence retired it, it has its earlier status again."""
    last = former[-1]
    if cause_of(live.note) is Cause.REMOVED_FROM_FILE:
        live = replace(live, status=last.item.status, note=last.item.note)
    return _merged(live, last.row, row, former, rollback)


def _merged(live: Item, before: Item, row: Item, former: Sequence[_FormerRow], rollback: bool) -> Item:
    """The live item, with the fields in which `row` differs from the row `before` it."""
    edits: dict[str, Any] = {}
    for group in _GROUPS:
        if (values := _values(row, group)) != _values(before, group):
            earlier = next((each.item for each in reversed(former) if _values(each.row, group) == values), None)
            edits |= _values(earlier or row, group)
            if earlier and group is _CURVE:  # a weight on time that was learnt belongs to the curve of its day
                edits |= _values(earlier, _TIME)
    kept: dict[str, Any] = {"attributes": _merged_attributes(live, before, row, former if rollback else ())}
    if _in_use(before) and not _in_use(live):
        kept |= {"status": live.status, "note": live.note}  # new parameters alone do not bring an item back
    for fallback in ({}, _values(row, _TIME)):
        with suppress(DataError):  # the edit does not go with what the item has become
            return replace(live, **(edits | fallback | kept))
    return replace(row, **kept)


def _merged_attributes(live: Item, before: Item, row: Item, former: Sequence[_FormerRow]) -> dict[str, str]:
    """Each attribute by itself, so that a rekeying outlasts an edit to another column, or a rollback."""
    merged: dict[str, str | None] = dict(live.attributes)
    for name in {**before.attributes, **row.attributes}:
        was = before.attributes.get(name)
        value = row.attributes.get(name)
        if value == was:
            continue
        earlier = next((each.item for each in reversed(former) if each.row.attributes.get(name) == value), None)
        if earlier is None:
            merged[name] = value
        elif live.attributes.get(name) == was:  # or else it has been corrected since
            merged[name] = earlier.attributes.get(name)
    return {name: value for name, value in merged.items() if value is not None}
