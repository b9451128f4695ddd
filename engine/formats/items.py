"""An item as a bank version stores it: a map of the fields that are not at their defaults."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from tempocat.bank.items import Item
from tempocat.bank.notes import Cause, Note, cause_of
from tempocat.engine.formats.records import unknown
from tempocat.errors import DataError

# Each stored field of `Item`, with the value that its absence means. A new field of `Item` is added here.
_FIELDS: dict[str, Any] = {
    "id": None,
    "discrimination": None,
    "difficulty": None,
    "time_limit": None,
    "guessing": 0.0,
    "upper": 1.0,
    "time_slope": None,
    "time_intercept": None,
    "non_decision_time": 0.0,
    "credits": (),
    "steps": (),
    "categories": 2,
    "model": None,
    "status": None,
    "discrimination_se": None,
    "difficulty_se": None,
    "note": "",
    "attributes": {},
    "times": None,  # a map, under the names of the bank file's columns
    "reversed": False,
}
if _differing := _FIELDS.keys() ^ {field.name for field in fields(Item) if field.compare}:
    raise TypeError(f"Item and its stored fields in engine/formats/items.py differ in {sorted(_differing)}")

_CAUSES = {
    1: Cause.REMOVED_FROM_FILE,
    2: Cause.WITHDRAWN_ON_ALARM,
    3: Cause.NEEDS_REVIEW,
    4: Cause.NO_COMMON_ABILITY,
    5: Cause.LARGE_DIF,
}
_CAUSE_CODES = {cause: code for code, cause in _CAUSES.items()}
_NOTES_IN_FORMAT_1 = {  # it stored no cause, and wrote notes that began so
    "removed from the bank file": Cause.REMOVED_FROM_FILE,
    "Withdrawn on an alarm.": Cause.WITHDRAWN_ON_ALARM,
    "answers to different items show no common ability": Cause.NO_COMMON_ABILITY,
}


def item_fields(item: Item) -> dict[str, Any]:
    """The stored fields that are not at their defaults."""
    row = {name: value for name, default in _FIELDS.items() if (value := getattr(item, name)) != default}
    if item.times:
        row["times"] = item.times.columns()
    return row


def pack_item(item: Item) -> dict[str, Any]:
    row = item_fields(item)
    if cause := cause_of(item.note):
        row["cause"] = _CAUSE_CODES[cause]
    return row


def parse_item(row: Mapping[str, Any], stored_format: int) -> Item:
    """Raises `StoreError` for a field that this release does not know."""
    values = dict(row) if "steps" in row or "credits" in row else {"categories": 2, **row}
    if "cause" in values:
        if (code := values.pop("cause")) not in _CAUSES:
            raise unknown("a kind of note on an item")
        values["note"] = Note.of(_CAUSES[code], values["note"])
    elif stored_format == 1 and "note" in values:
        values["note"] = _note_of_format_1(values["note"])
    if not values.keys() <= _FIELDS.keys():
        raise unknown(f"an item with a field {min(values.keys() - _FIELDS.keys())!r}")
    try:
        return Item(**values)
    except DataError as error:  # it was valid when it was published
        raise unknown(f"a kind of item ({error})") from None


def _note_of_format_1(text: str) -> str:
    return next((Note.of(cause, text) for start, cause in _NOTES_IN_FORMAT_1.items() if text.startswith(start)), text)
