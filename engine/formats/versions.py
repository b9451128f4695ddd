"""Bank versions as they are stored."""

import secrets
from dataclasses import MISSING, fields
from typing import Any

import msgpack
import numpy as np

from tempocat.bank.items import Item
from tempocat.engine.config.schema import Config
from tempocat.engine.config.toml import validated
from tempocat.engine.formats.records import FORMAT, check_format
from tempocat.engine.versions.history import FileDiff, ItemCorrection, Version

_REVIEWS_IN_FORMAT_1 = ("First calibration", "The weight on time")
_DEFAULTS: dict[str, Any] = {
    field.name: {} if field.default is MISSING else field.default for field in fields(Item) if field.compare
}


def item_fields(item: Item) -> dict[str, Any]:
    """The fields that are not at their defaults."""
    return {name: value for name, default in _DEFAULTS.items() if (value := getattr(item, name)) != default}


def pack_version(version: Version) -> bytes:
    file_diff = version.file_diff
    rows = (
        None if file_diff is None or file_diff.rows is version.items else [item_fields(item) for item in file_diff.rows]
    )
    return msgpack.packb(
        {
            "format": FORMAT,
            "at": version.at,
            "nonce": secrets.token_bytes(8),  # a test begun afresh from the same files must have other marks
            "reason": version.reason,
            "items": [item_fields(item) for item in version.items],
            "withdrawn": version.withdrawn,
            "config": version.config and version.config.published(),
            "filing": file_diff and (file_diff.digest, rows, file_diff.removed),
            "corrections": version.corrections,
            "time": (version.time_declared, version.time_borne_out),
        },
        default=_builtin,
    )


def parse_version(stored: bytes) -> Version:
    record = msgpack.unpackb(stored, use_list=False)
    check_format(record["format"])
    items, file_diff = [Item(**row) for row in record["items"]], None
    if record["filing"]:
        digest, rows, removed = record["filing"]
        file_diff = FileDiff(digest, items if rows is None else [Item(**row) for row in rows], removed)
    config = record["config"] and validated(Config, record["config"], "the store's config")
    corrections = [ItemCorrection(*row) for row in record["corrections"]]
    time = record.get("time") or (None, record["reason"].startswith(_REVIEWS_IN_FORMAT_1))
    return Version(record["reason"], items, record["withdrawn"], config, file_diff, record["at"], corrections, *time)


def _builtin(value: Any) -> Any:
    """Items that users build may hold numpy's numbers, and any mapping."""
    return value.item() if isinstance(value, np.generic) else dict(value)
