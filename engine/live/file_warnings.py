"""What publishing edited files does that whoever edited them may not expect."""

from collections.abc import Iterator

from tempocat.bank.items import Status
from tempocat.engine.versions.changes import OUT_OF_USE
from tempocat.engine.versions.history import Version, VersionHistory
from tempocat.tables.names import value_named

_NAMED = 10


def file_warnings(version_history: VersionHistory, version: Version) -> list[str]:
    """For a version that is about to follow this history."""
    return [*_changes_of_use(version_history, version), *_rekeyings(version_history, version)]


def _changes_of_use(version_history: VersionHistory, version: Version) -> Iterator[str]:
    in_use = {item.id for item in version_history.items() if item.status not in OUT_OF_USE}
    if retired := [item.id for item in version.items if item.id in in_use and item.status is Status.RETIRED]:
        yield f"The bank file retires {len(retired):,} of the {len(in_use):,} items in use: {_named(retired)}."
    out_of_use = version_history.pool.numbers.keys() - in_use
    if back := [item.id for item in version.items if item.id in out_of_use and item.status not in OUT_OF_USE]:
        yield f"The bank file brings back {_named(back)}."


def _named(ids: list[str]) -> str:
    return ", ".join(map(repr, ids[:_NAMED])) + " and more" * (len(ids) > _NAMED)


def _rekeyings(version_history: VersionHistory, version: Version) -> Iterator[str]:
    """Of the rekeyed items whose edited rows give another key."""
    revised = {item.id: item for item in version.items}
    for row in version.file_diff.rows if version.file_diff else ():
        made = version_history.corrections.get(row.id)
        if not made or made[-1].rule != "key":
            continue
        [rekeyed] = version_history.versions[made[-1].version].items
        live = revised.get(row.id) or version_history.pool[row.id]
        corrected, filed, standing = (value_named(item.attributes, "key") for item in (rekeyed, row, live))
        if filed != corrected:
            yield (
                f"Item {row.id!r} was rekeyed to {corrected!r}, and the bank file says {filed!r}. Its key is now"
                f" {standing!r}, and its earlier answers count as rekeyed. `tempocat bank undo` takes a rekeying back."
            )
