"""Bank versions as they are stored: a msgpack map, whose items are in `items.py`'s form.

The config is stored under the keys of its TOML file.
"""

import secrets
from collections.abc import Callable
from typing import Any

import msgpack
import numpy as np

from tempocat.bank.ability.growth import Growth
from tempocat.engine.config.schema import Config
from tempocat.engine.config.toml import validated
from tempocat.engine.formats.items import pack_item, parse_item
from tempocat.engine.formats.records import FORMAT, Layout, check_format, pack, unknown
from tempocat.engine.versions.history import FileDiff, ItemCorrection, Version
from tempocat.errors import ConfigError

# The fields of `Version` that are stored as they are, by stored name. A new one with a default is added here.
_PLAIN_FIELDS = {
    "reason": "reason",
    "at": "at",
    "withdrawn": "withdrawn",
    "time_declared": "time_declared",
    "time_borne_out": "time_borne_out",
    "dismisses_alarms": "dismisses_alarms",
    "forced": "forced",
}
_OTHER_FIELDS = {"format", "nonce", "items", "config", "filing", "corrections", "growth"}
_GROWTH = Layout(
    Growth,
    "a fit of growth",
    (
        "per_week",
        "per_attempt",
        "per_week_sd",
        "per_attempt_sd",
        "weekly_drift",
        "attempt_drift",
        "early_gain",
        "fading",
        "horizon",
        "first_correlation",
        "growth_correlation",
    ),
)
_CORRECTION = Layout(ItemCorrection, "an item's correction", ("item", "rule", "keys", "reason", "version"))


def pack_version(version: Version) -> bytes:
    """Bytes that no other version has, so that a test begun afresh from the same files is told from the first."""
    record = {
        "format": FORMAT,
        "nonce": secrets.token_bytes(8),
        "items": [pack_item(item) for item in version.items],
        "config": version.config and version.config.published(),
        "filing": _pack_file_diff(version),
        "corrections": version.corrections,
        "growth": version.growth,
    }
    record |= {stored: getattr(version, attribute) for stored, attribute in _PLAIN_FIELDS.items()}
    packed: bytes = msgpack.packb(record, default=_builtin)
    return packed


def parse_version(stored: bytes) -> Version:
    """Raises `StoreError` for what a newer release wrote."""
    record = msgpack.unpackb(stored, use_list=False)
    stored_format = record["format"]
    check_format(stored_format)
    if stored_format == 1:
        record = _migrate_format_1(record)
    record.setdefault("forced", True)  # before format 3, no publication was undone by earlier files
    if strange := record.keys() - _PLAIN_FIELDS.keys() - _OTHER_FIELDS:
        raise unknown(f"a bank version with a field {min(strange)!r}")
    items = [parse_item(row, stored_format) for row in record["items"]]
    file_diff = None
    if record["filing"]:
        digest, rows, removed = record["filing"]
        file_items = items if rows is None else [parse_item(row, stored_format) for row in rows]
        file_diff = FileDiff(digest, file_items, removed)
    return Version(
        items=items,
        config=record["config"] and _parse_config(record["config"]),
        file_diff=file_diff,
        corrections=[_CORRECTION.parse(row) for row in record["corrections"]],
        growth=record.get("growth") and {scale: _GROWTH.parse(row) for scale, row in record["growth"].items()},
        **{attribute: record[name] for name, attribute in _PLAIN_FIELDS.items() if name in record},
    )


def format_of_version(stored: bytes) -> int:
    """The format in which a version was written."""
    return int(msgpack.unpackb(stored)["format"])


def redact_version(stored: bytes, is_secret: Callable[[str], bool]) -> bytes:
    """A stored version, in its own format, without the bank file's rows or the attributes whose names are secret."""
    record = msgpack.unpackb(stored)
    for item in record["items"]:
        item["attributes"] = {name: text for name, text in item.get("attributes", {}).items() if not is_secret(name)}
    if record["filing"]:
        record["filing"] = (record["filing"][0], (), ())
    return pack(record)


def _pack_file_diff(version: Version) -> tuple[Any, ...] | None:
    """Rows that are the version's own items, as in a first publication, are not stored twice."""
    if (file_diff := version.file_diff) is None:
        return None
    rows = None if file_diff.rows is version.items else [pack_item(item) for item in file_diff.rows]
    return file_diff.digest, rows, file_diff.removed


def _parse_config(stored: dict[str, Any]) -> Config:
    """It was valid when it was published, so one that is not has a key or a value of a later release."""
    try:
        return validated(Config, stored, "its config")
    except ConfigError as error:
        raise unknown(f"a setting ({error})") from None


def _migrate_format_1(record: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had only the wording of the reason to say what a version did."""
    return record | {
        "time_borne_out": record["reason"].startswith(("First calibration", "The weight on time")),
        "dismisses_alarms": record["reason"] == "Alarms were dismissed.",
    }


def _builtin(value: Any) -> Any:
    """Items that users build may hold numpy's numbers, and any mapping."""
    return value.item() if isinstance(value, np.generic) else dict(value)
