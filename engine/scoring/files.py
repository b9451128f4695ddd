"""`score`: a file of responses, scored and judged by the rules of a live test.

The rules come from the options, or else from a config, or else from the test that exported the file, or else from the
defaults. An export's `trail` column also tells each session's own prior and ending, and holds its official result.
"""

import logging
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Unpack

import numpy as np
import polars as pl

from tempocat.bank.answers import check_against_bank
from tempocat.bank.files import FileFormats, ResponseSource, read_bank, split_formats
from tempocat.bank.items import Item
from tempocat.bank.progress import Progress
from tempocat.bank.responses import Stakes, Timeouts
from tempocat.bank.scales import read_correlations
from tempocat.compiled import Records
from tempocat.engine.cat.validity import RAPID_GUESSING, VALIDITIES
from tempocat.engine.config.schema import Config, Exam, read_exam
from tempocat.engine.formats.trails import ScoringRules
from tempocat.engine.scoring.answer_file import AnswerFile
from tempocat.engine.scoring.groups import score_group
from tempocat.engine.scoring.options import ScoreOptions
from tempocat.engine.scoring.results import RESULT
from tempocat.errors import DataError
from tempocat.tables import Source

log = logging.getLogger(__name__)

_FEW_SESSIONS = 20


def is_config(source: object) -> bool:
    """Whether it is a TOML file, or a dict that names its bank, as a dict of columns does not."""
    if isinstance(source, Mapping):
        return isinstance(source.get("bank"), str | os.PathLike)
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".toml"


def score(
    bank: Source | Sequence[Item] | Exam,
    responses: ResponseSource,
    estimator: str | None = None,
    *,
    prior_mean: float | None = None,
    prior_sd: float | None = None,
    lower: float | None = None,
    upper: float | None = None,
    timeouts: Timeouts | None = None,
    stakes: Stakes | None = None,
    correlations: Source | None = None,
    accuracy_only: bool = False,
    progress: Progress | None = None,
    **formats: Unpack[FileFormats],
) -> pl.DataFrame:
    """Each person's `ability`, `standard_error`, `score`, `score_error` and `validity`, in order of first appearance.

    `bank` may be a test's config. Cut scores add `level` and `passed`, and the engine's own export adds `attempt`.
    The columns of a matrix of responses are the bank's items, in order. A response with its own time limit is scored
    on the share of that limit. Timed answers add `effort`. Low `stakes` leave rapid guesses out, and let log-normal
    times enter the score. A bank with several scales adds columns for each, and they share evidence
    through `correlations`, a square table. Raises `DataError` for an item that the bank does not have, and for answers
    that contradict the bank, as under a flipped key.
    """
    table = None if correlations is None else read_correlations(correlations)
    given = ScoreOptions(estimator, prior_mean, prior_sd, lower, upper, timeouts, stakes, table, accuracy_only)
    bank_format, options = split_formats(formats)
    exam = read_exam(bank) if isinstance(bank, Exam) or is_config(bank) else None  # type: ignore[arg-type]
    if exam and bank_format:
        raise DataError(f"a config says how to read its own bank: set {next(iter(bank_format))} under [bank_format]")
    items = exam.items if exam else read_bank(bank, **bank_format)  # type: ignore[arg-type]
    config = exam.config if exam else None
    file = AnswerFile.read(responses, options, items, config)
    file.refuse_unknown_items(scoring_afresh=given.are_set)
    return _scores(file, config, given, progress)


def _scores(file: AnswerFile, config: Config | None, given: ScoreOptions, progress: Progress | None) -> pl.DataFrame:
    by_rules = defaultdict[ScoringRules | None, list[int]](list)
    for session, logged in enumerate(file.logged):
        by_rules[logged and logged.scoring].append(session)
    results, groups, profiles = np.empty(len(file.who), RESULT), [], []
    for scoring, members in by_rules.items():
        groups.append(group := score_group(file, np.array(members), scoring, config, given, progress))
        results[members] = group.results
        if group.profile is not None:
            profiles.append(group.profile.with_columns(row=np.array(members)))
    if differing := sum(group.differing for group in groups):
        check_against_bank(file.source, file.batch.only(file.counted), file.answered, file.options)
        log.warning(
            "%s sessions were officially scored with other item parameters than this bank has,"
            " so their scores here are not the official ones",
            f"{differing:,}",
        )
    if 2 * (rushed := np.count_nonzero(results["validity"] == RAPID_GUESSING)) > max(len(results), _FEW_SESSIONS):
        log.warning("%s of %s sessions look like rapid guessing: check the unit of the times", rushed, len(results))
    scores = _table(file.who, results, any(group.has_cuts for group in groups))
    if profiles:
        rows = scores.with_columns(row=np.arange(len(scores)))
        scores = rows.join(pl.concat(profiles, how="diagonal"), "row", "left", maintain_order="left").drop("row")
    return scores


def _table(who: pl.DataFrame, results: Records, has_cuts: bool) -> pl.DataFrame:
    figures = {name: results[name] for name in ("ability", "standard_error", "score", "score_error", "level")}
    validity = pl.Series([each.value for each in VALIDITIES]).gather(results["validity"])
    table = who.with_columns(pl.DataFrame(figures).fill_nan(None)).with_columns(validity=validity)
    level = table.drop_in_place("level").cast(pl.Int64)
    if has_cuts:
        table = table.with_columns(level, passed=(level > 0).cast(pl.Int64))
    effort = pl.Series("effort", results["effort"], nan_to_null=True)
    return table.with_columns(effort) if effort.count() else table
