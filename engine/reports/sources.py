"""`report`: an examinee's or the board's report, from a test's log or from a file of responses."""

import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np
import polars as pl

from tempocat.bank.files import ResponseFormat, ResponseSource
from tempocat.bank.progress import Progress
from tempocat.bank.responses import Responses
from tempocat.engine.config.schema import ConfigSource, Exam, read_exam
from tempocat.engine.config.subscores import subscore_errors
from tempocat.engine.live.manager import SessionManager
from tempocat.engine.operations import Operations
from tempocat.engine.operations.log import Address, Log
from tempocat.engine.reports.board import board_report
from tempocat.engine.reports.cohort import Cohort, logged_cohort
from tempocat.engine.reports.examinee import ScoreCard, card_of, card_of_row, examinee_report
from tempocat.engine.reports.files import file_cohort, scored_file, with_groups
from tempocat.engine.session.events import is_session_id
from tempocat.errors import ConfigError, DataError, UnknownSessionError
from tempocat.forking import Layer, guard_forks
from tempocat.reports import Report
from tempocat.tables import Source
from tempocat.tables.forks import unforked
from tempocat.tables.names import column_named, id_key

_DRAWING = threading.Lock()
"""A server's threads take turns, since matplotlib's settings belong to the whole process."""
guard_forks(Cohort, Layer.MANAGER, [_DRAWING])  # any owner that lives as long as the process


def report(
    config: ConfigSource | Exam | SessionManager,
    session: str | None = None,
    *,
    out: str | Path | None = None,
    store: Address | None = None,
    archive: Address | None = None,
    responses: ResponseSource | None = None,
    persons: Source | None = None,
    group: str | Sequence[str] = (),
    subscores: str | None = None,
    progress: Progress | None = None,
    **options: Unpack[ResponseFormat],
) -> Report:
    """The board's report, or with `session` that of one examinee, written to `out` if that is given.

    `session` is a session's id, or a person's for their latest attempt. The sessions are those of the test's store, or
    else of the file `responses`, scored under the config. `group` names columns of `persons`, or of `responses`.
    `subscores` is an attribute to judge in place of the config's. The board's report has `figures` and `tables` too.
    """
    groups = [group] if isinstance(group, str) else list(group)
    if session is not None and (groups or persons is not None or subscores):
        raise DataError("groups and another attribute's subscores are for the board's report: leave out --session")
    if persons is not None and not groups:
        raise DataError("name the column of --persons that has the groups, with --group")
    found: Cohort | ScoreCard
    if responses is None:
        if options:
            raise DataError(f"{next(iter(options))} is for reading a file of responses: name one with --responses")
        with _log_of(config, store, archive) as log:
            found = logged_cohort(log, progress) if session is None else _logged_card(log, session)
    else:
        exam = Exam(config.config, list(config.items())) if isinstance(config, SessionManager) else read_exam(config)
        if session is None:
            found = file_cohort(exam, responses, options, progress)
        else:
            found = _file_card(exam, scored_file(exam, responses, options, progress).scores, session)
    if isinstance(found, Cohort):
        found = _with_subscores(_grouped(found, responses if persons is None else persons, groups, options), subscores)
    page = _page(found)
    if out is not None:
        page.write(out, private=True)
    return page


def report_html(exam: SessionManager, session: str | None = None) -> str:
    """The page on a running test. Unlike `report`, this works in a forked worker too."""
    log = Operations(exam).log
    return unforked(_html, logged_cohort(log) if session is None else _session_card(log, session))


def _page(found: Cohort | ScoreCard) -> Report:
    return board_report(found) if isinstance(found, Cohort) else examinee_report(found)


def _html(found: Cohort | ScoreCard) -> str:
    with _DRAWING:
        return _page(found).html()


def _log_of(
    config: ConfigSource | Exam | SessionManager, store: Address | None, archive: Address | None
) -> AbstractContextManager[Log]:
    if isinstance(config, SessionManager):
        return nullcontext(Operations(config, archive).log)
    return Log.open(config, store, archive)


def _logged_card(log: Log, wanted: str) -> ScoreCard:
    if is_session_id(wanted):
        return _session_card(log, wanted)
    if not (attempts := log.history(wanted)):
        raise UnknownSessionError(f"there is no session {wanted!r:.80}, and no such person has finished the test")
    return _session_card(log, attempts[-1].session)


def _session_card(log: Log, session: str) -> ScoreCard:
    result = log.result(session)
    config = log.version_history.configs[result.version]
    return card_of(result, config, log.history(result.person) if config.learners.track else ())


def _file_card(exam: Exam, scores: pl.DataFrame, person: str) -> ScoreCard:
    rows = [row for row in scores.iter_rows(named=True) if id_key(row["person"]) == id_key(person)]
    if not rows:
        raise DataError(f"the responses have no person {person!r:.80}; the first is {scores['person'][0]!r}")
    return card_of_row(rows[-1], exam.config)


def _grouped(cohort: Cohort, table: ResponseSource | None, names: Sequence[str], options: ResponseFormat) -> Cohort:
    """With the named groups, from the table if there is one and otherwise from those that sessions started with."""
    if not names:
        return cohort
    if isinstance(table, Responses | np.ndarray | list):
        raise DataError("a matrix of responses has no groups: give a table of them as `persons`")
    if table is not None:
        return with_groups(cohort, table, names, options)
    if absent := [name for name in names if not column_named(cohort.groups, name)]:
        known = f"Sessions have {', '.join(cohort.groups)}" if cohort.groups else "Give a table of them with --persons"
        raise DataError(f"no session was started with the group {absent[0]!r}. {known}")
    return replace(cohort, groups={name: cohort.groups[column_named(cohort.groups, name) or name] for name in names})


def _with_subscores(cohort: Cohort, attribute: str | None) -> Cohort:
    if not attribute:
        return cohort
    config = cohort.config.model_copy(update={"score": cohort.config.score.model_copy(update={"subscores": attribute})})
    if errors := list(subscore_errors(config, cohort.items)):
        raise ConfigError(errors[0].removeprefix("score."))
    return replace(cohort, config=config)
