"""Telling the engine's own log from an outside one, and replaying it."""

import logging
import os
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tempocat.bank.files import ResponseFormat, ResponseSource
from tempocat.bank.progress import Progress
from tempocat.bank.responses import Responses
from tempocat.engine.audit.log import refuse, replay_backup
from tempocat.engine.config.schema import Config, ConfigSource, Exam, read_config, read_exam
from tempocat.engine.live.maintenance import ARCHIVE_CHECKPOINT, CHECKPOINT
from tempocat.engine.operations.backup import is_damaged
from tempocat.engine.operations.log import Log, settings_of
from tempocat.errors import DataError, StoreError
from tempocat.simulations.replay.exported import replay_export
from tempocat.simulations.replay.result import Replay
from tempocat.simulations.sandbox import refuse_live_tests
from tempocat.stores import open_store
from tempocat.stores.memory import MemoryStore
from tempocat.stores.sqlite.files import is_database
from tempocat.tables import Table, read_blocks, read_table
from tempocat.tables.table import name_key

log = logging.getLogger(__name__)

_EXPORTED = {"session", "attempt", "position"}


def own_log(source: ResponseSource, options: ResponseFormat) -> Path | Table | None:
    """A backup's path, or an export's table. None for any other log."""
    if isinstance(source, Responses | np.ndarray | list):
        return None
    if isinstance(source, str | os.PathLike) and os.access(source, os.R_OK) and is_database(Path(source)):
        return Path(source)
    ignored, head = options.get("ignore") or (), next(read_blocks(source, options.get("sheet"), options.get("header")))
    columns = set(map(name_key, head.columns))
    if "trail" in map(name_key, [ignored] if isinstance(ignored, str) else ignored) or not columns >= _EXPORTED:
        return None
    if "trail" not in columns:
        log.warning("%s has no trail column, so it is replayed as an outside log, and not checked", head.name)
        return None
    if not len(table := read_table(source, options.get("sheet"))):
        raise DataError(f"{table.name} has no responses")
    return table


def replay_own(
    config: ConfigSource | Exam,
    source: Path | Table,
    store: str | Path | None,
    archive: str | Path | None,
    progress: Progress,
) -> Replay:
    """`source` is a backup, or an export. `store` gets the test as it was replayed."""
    if isinstance(source, Table):
        result, copy = replay_export(read_exam(config), source, progress)
    else:
        with Log.open(config, source.absolute(), archive) as opened:
            contents, damaged = opened.contents(), is_damaged(opened.store)
            ruled = [each.published() for each in opened.version_history.configs]
        copy = MemoryStore()
        copy.restore(
            contents._replace(
                blobs={name: contents.blobs[name] for name in {CHECKPOINT, ARCHIVE_CHECKPOINT} & {*contents.blobs}}
            )
        )
        result = replay_backup(copy, progress)
        refuse(["the backup does not match its digest: it has been changed since it was made"] * damaged)
        if _rules_of(config) not in ruled:
            note = "The log was replayed under its own rules, which are not those of the config."
            result = replace(result, findings=[*result.findings, note])
    if store is not None:
        if copy is None:
            raise DataError("an export of a test that began under an earlier release cannot fill a store: use a backup")
        _keep(copy, settings_of(config), store)
    return result


def _rules_of(config: ConfigSource | Exam) -> dict[str, Any]:
    """The config as it would be published, with the rules of its constraint and passage files read in."""
    if isinstance(config, Exam):
        return config.config.published()
    settings, folder = read_config(config)
    with suppress(DataError):  # a backup is replayed without those files too
        settings = settings.model_copy(update={"content": settings.content.resolved(folder)})
    return settings.published()


def _keep(copy: MemoryStore, config: Config, address: str | Path) -> None:
    with closing(open_store(address, config.name, disposable=config.store.disposable)) as target:
        refuse_live_tests(address, target)
        if not target.restore(copy.dump()):
            raise StoreError(f"the store already holds a test called {config.name!r}: name an empty store, or none")
