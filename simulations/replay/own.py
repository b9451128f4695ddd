"""Telling the engine's own log from an outside one, and replaying it."""

import logging
import os
import time
from pathlib import Path

import numpy as np

from tempocat.bank.files import ResponseFormat, ResponseSource
from tempocat.bank.progress import Progress
from tempocat.bank.responses import Responses
from tempocat.engine.audit.backup import verify_backup
from tempocat.engine.audit.export import verify_export
from tempocat.engine.audit.log import histories_of
from tempocat.engine.config.schema import ConfigSource, Exam, read_exam
from tempocat.engine.live.maintenance import Maintenance
from tempocat.engine.live.publishing import Publisher
from tempocat.engine.operations.log import settings_of
from tempocat.errors import DataError
from tempocat.errors.paths import is_database
from tempocat.simulations.replay.result import Replay, tabulated
from tempocat.simulations.sandbox import keep
from tempocat.stores.protocol import Store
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
        verified = verify_export(read_exam(config), source, progress)
    else:
        verified = verify_backup(config, source, archive, progress)
    if store is not None:
        if not verified.is_complete:
            raise DataError("an export of a test that began under an earlier release cannot fill a store: use a backup")
        _save_statistics(verified.store)
        keep(verified.store.dump(), settings_of(config), store)
    histories = histories_of(verified.store, verified.sessions)
    scores, outcome = tabulated(histories, verified.version_history, lambda: verified.statistics)
    outcome.summary.update(verified.counts)
    return Replay(scores, outcome, verified.findings)


def _save_statistics(store: Store) -> None:
    """Add what maintenance stores beside the log: its checkpoint, and the norms for speed."""
    maintenance = Maintenance(store, Publisher(store, time.time))
    with maintenance.current():
        maintenance.save()
