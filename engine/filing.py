"""What a config and a bank file publish: their differences from the last files that were published.

So an edit changes just what was edited. Whatever has happened to other items and fields in the live test stays.
"""

from dataclasses import fields, replace
from hashlib import blake2b

from tempocat.bank.items import Item, Status
from tempocat.engine.catalogue import Catalogue, Filing, Version
from tempocat.engine.config import Exam
from tempocat.engine.publishing import plain
from tempocat.errors import DataError

_REMOVED = "removed from the bank file"
# Fields that only make sense together, and so are taken from the file together.
_TOGETHER = (
    ("discrimination", "difficulty", "steps", "credits", "guessing", "upper", "discrimination_se", "difficulty_se"),
    ("time_slope", "time_intercept"),
)
_GROUPS = (
    *_TOGETHER,
    *((field.name,) for field in fields(Item) if not any(field.name in group for group in _TOGETHER)),
)


def digest(exam: Exam) -> str:
    """The same for files that say the same, however they are laid out. Defaults are left out, as releases add keys."""
    rows = sorted(
        repr(sorted((plain(item) | {"attributes": sorted(item.attributes.items())}).items())) for item in exam.items
    )
    return blake2b(repr((exam.config.published(whole=False), rows)).encode(), digest_size=16).hexdigest()


def version_from_files(exam: Exam, files_digest: str, catalogue: Catalogue | None) -> Version | None:
    """None for files that were published before."""
    if catalogue is None:
        return Version("First publication.", exam.items, (), exam.config, Filing(files_digest, exam.items))
    filed: dict[str, Item] = {}
    for filing in _filings(catalogue):
        if filing.digest == files_digest:
            return None
        filed |= {item.id: item for item in filing.rows}
        for name in filing.removed:
            del filed[name]
    pool, rows = catalogue.pool, [item for item in exam.items if item != filed.get(item.id)]
    removed = sorted(filed.keys() - {item.id for item in exam.items})
    items = [_merged(pool[row.id], filed.get(row.id), row) if row.id in pool.numbers else row for row in rows]
    items += [replace(pool[name], status=Status.RETIRED, note=_REMOVED) for name in removed if _in_use(pool[name])]
    items = [item for item in items if item.id not in pool.numbers or item != pool[item.id]]
    return Version("The files were edited.", items, (), exam.config, Filing(files_digest, rows, removed))


def is_superseded(files_digest: str, catalogue: Catalogue) -> bool:
    """Whether these files were published, and others after them."""
    return any(filing.digest == files_digest for filing in _filings(catalogue)[:-1])


def _filings(catalogue: Catalogue) -> list[Filing]:
    return [version.filing for version in catalogue.versions if version.filing]


def _in_use(item: Item) -> bool:
    return item.status not in (Status.RETIRED, Status.REJECTED)


def _merged(live: Item, before: Item | None, row: Item) -> Item:
    """The live item, with the fields that the file has changed."""
    if before is None:  # it was added live, or is back in the file
        if live.note == _REMOVED:
            return row
        before = Item(row.id)
    edits = {
        name: getattr(row, name)
        for group in _GROUPS
        if any(getattr(row, name) != getattr(before, name) for name in group)
        for name in group
    }
    if _in_use(before) and not _in_use(live):
        edits |= {"status": live.status, "note": live.note}  # new parameters alone do not bring an item back
    try:
        return replace(live, **edits)
    except DataError:  # the edit does not go with what the item has become
        return row
