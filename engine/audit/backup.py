"""Verifying a backup file: its digest, its log, and whether its rules are those of the config."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from tempocat.bank.progress import Progress
from tempocat.engine.audit.log import VerifiedLog, refuse, verify_store
from tempocat.engine.config.schema import ConfigSource, Exam, read_config
from tempocat.engine.formats.blobs import ARCHIVE_CHECKPOINT, CHECKPOINT
from tempocat.engine.operations.backup import is_damaged
from tempocat.engine.operations.log import Log
from tempocat.errors import DataError
from tempocat.stores.memory import MemoryStore


def verify_backup(
    config: ConfigSource | Exam, path: Path, archive: str | Path | None, progress: Progress
) -> VerifiedLog:
    """The file is only read. `archive` is where its archive is, if that has moved. Raises `MismatchError`."""
    with Log.open(config, path.absolute(), archive) as opened:
        contents, damaged = opened.contents(), is_damaged(opened.store)
        published_configs = [each.published() for each in opened.version_history.configs]
    copy = MemoryStore()
    copy.restore(
        contents._replace(
            blobs={name: contents.blobs[name] for name in {CHECKPOINT, ARCHIVE_CHECKPOINT} & {*contents.blobs}}
        )
    )
    verified = verify_store(copy, progress)
    refuse(["the backup does not match its digest: it has been changed since it was made"] * damaged)
    if _rules_of(config) not in published_configs:
        note = "The log was replayed under its own rules, which are not those of the config."
        verified = replace(verified, findings=[*verified.findings, note])
    return verified


def _rules_of(config: ConfigSource | Exam) -> dict[str, Any]:
    """The config as it would be published, with its constraint, passage and correlation files read in."""
    if isinstance(config, Exam):
        return config.config.published()
    settings, folder = read_config(config)
    with suppress(DataError):  # a backup is replayed without those files too
        settings = settings.resolved(folder)
    return settings.published()
