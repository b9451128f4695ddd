"""`score`: a file of responses, scored and judged by the rules of a live test.

The rules come from the options, or else from a config, or else from the test that exported the file, or else from the
defaults. An export's `trail` column also tells each session's own prior and ending, and holds its official result.
"""

import json
import logging
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np
import polars as pl

from tempocat.bank.ability.estimators import DEFAULT_REACH
from tempocat.bank.ability.metric import PRIOR_OPTIONS, metric_error
from tempocat.bank.ability.patterns import ResponsePatterns, is_scored
from tempocat.bank.answers import read_answers, rereadable, sessions_in
from tempocat.bank.files import FileFormats, ResponseSource, read_bank, split_formats
from tempocat.bank.items import Item, Status, declares_time
from tempocat.bank.progress import Progress
from tempocat.bank.responses import Responses, Stakes, Timeouts, without_declined
from tempocat.bank.scales import read_correlations
from tempocat.compiled import Flags, Records
from tempocat.engine.cat.state import COMPLETE, ENDED, RUNNING, SESSION
from tempocat.engine.cat.validity import PROVISIONAL, RAPID_GUESSING, VALIDITIES
from tempocat.engine.config.scale_checks import scale_errors
from tempocat.engine.config.schema import Config, Exam, read_exam
from tempocat.engine.formats.trails import ScoringRules
from tempocat.engine.operations.scale_columns import scale_table
from tempocat.engine.scoring.endings import refuse_unexplained_blanks, warn_of_unfinished, whole_length
from tempocat.engine.scoring.official_results import logged_sessions, take_official
from tempocat.engine.scoring.options import ScoreOptions
from tempocat.engine.scoring.results import RESULT, Scorer
from tempocat.engine.scoring.several_scales import scales_to_score
from tempocat.engine.scoring.subscores import subscore_table
from tempocat.engine.session.events import History
from tempocat.errors import ConfigError, DataError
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
    on the share of that limit. A bank with log-normal times adds `effort`, and with low `stakes` they leave rapid
    guesses out and may enter the score. A bank with several scales adds columns for each, and they share evidence
    through `correlations`, a square table. Raises `DataError` for an item that the bank does not have.
    """
    table = None if correlations is None else read_correlations(correlations)
    given = ScoreOptions(estimator, prior_mean, prior_sd, lower, upper, timeouts, stakes, table, accuracy_only)
    bank_format, options = split_formats(formats)
    exam = read_exam(bank) if isinstance(bank, Exam) or is_config(bank) else None  # type: ignore[arg-type]
    if exam and bank_format:
        raise DataError(f"a config says how to read its own bank: set {next(iter(bank_format))} under [bank_format]")
    items = exam.items if exam else read_bank(bank, **bank_format)  # type: ignore[arg-type]
    responses = rereadable(responses, options)
    batch, answered = read_answers(responses, items, options, by_attempt=True)
    if exam and exam.config.score.skips == "missing" and batch.attempt is None:  # an export marks its own
        batch = without_declined(batch, answered)
    who, owners = sessions_in(batch)
    logged = logged_sessions(responses, options, who) if batch.attempt is not None else [None] * len(who)
    counted, unknown = _counted(batch, answered)
    lacking = np.bincount(owners[unknown], minlength=len(who)) > 0
    if any(logged[session] is None for session in np.flatnonzero(lacking)) or (given.are_set and lacking.any()):
        raise DataError(
            f"item {answered[batch.item[unknown.argmax()]].id!r} counted in the test, and the bank has no"
            " parameters for it: give the bank that `tempocat bank export` writes"
        )
    if (empty := np.bincount(owners[counted | unknown], minlength=len(who)) == 0).any():
        log.warning(
            "%s people have no scored response, %r among them", f"{empty.sum():,}", who["person"][int(empty.argmax())]
        )

    thrown_out = np.array([item.status is Status.REJECTED for item in answered])[batch.item] & ~counted
    excused = np.bincount(owners[thrown_out], minlength=len(who))
    if options.get("blanks") == "wrong":  # everyone had the whole form, whatever the bank now leaves unscored
        excused[:] = sum(not is_scored(item) for item in answered)
    named = set(batch.items)
    unanswered = [item for item in items if item.status is Status.PRODUCTION and item.id not in named]
    results, groups = np.empty(len(who), RESULT), defaultdict[ScoringRules | None, list[int]](list)
    for session, own in enumerate(logged):
        groups[own and own.scoring].append(session)
    differing = has_cuts = 0
    profiles = []
    for scoring, members in groups.items():
        theirs = Config.model_validate({"name": "test"} | json.loads(scoring.config if scoring else "{}"))
        config = given.applied(exam.config if exam else theirs)
        _check(config, items, by_options=exam is None)
        if stakes == "low" and not any(item.times or item.scored_on_time for item in answered):
            log.warning("the bank has no log-normal times, so low stakes change nothing: calibrate with --stakes low")
        time_counts = scoring.time_counts if scoring else declares_time(items) or config.time.weight == "fixed"
        places = np.full(len(who), -1)
        places[members] = np.arange(len(members))
        official = [logged[member] for member in members]
        histories = [own and own.history for own in official]
        own_priors = (prior_mean, prior_sd) == (None, None) and not (scoring and config.prior != theirs.prior)
        sessions = _conditions(histories, config, own_priors)
        zero = sessions["timed"] & (config.time.timeouts == "zero")
        patterns = ResponsePatterns.of(batch, answered, np.where(counted, places[owners], -1), zero)
        scales = scales_to_score(config, items, histories)
        whole = 0 if any(histories) else whole_length(config, items)
        if whole and batch.blanks_unexplained and not options.get("blanks"):
            refuse_unexplained_blanks(batch, answered, whole)
        rejected = sum(item.status is Status.REJECTED for item in items)
        is_one_form = whole + rejected <= config.stop.max_items  # so everyone had them, whatever the file still holds
        own_excused = np.maximum(excused, rejected * is_one_form)
        scorer = Scorer(
            config,
            given,
            answered + unanswered if whole else answered,
            scales,
            time_counts and not accuracy_only,
            whole,
        )
        starts = histories if own_priors else [None] * len(histories)
        usable = [(item.discrimination or 0) > 0 and (not scales or item.scale in scales) for item in answered]
        restored = thrown_out & np.array(usable)[batch.item]
        if whole and restored.any():  # a test that met a stopping rule as it was taken stays whole, as after a `drop`
            as_taken = sessions.copy()
            all_given = ResponsePatterns.of(batch, answered, np.where(counted | restored, places[owners], -1), zero)
            longer = min(whole + len(np.unique(batch.item[restored])), config.stop.max_items)
            still_excused = own_excused - np.bincount(owners[restored], minlength=len(who))
            replace(scorer, whole=longer).finish(as_taken, all_given, still_excused[members], starts)
            sessions["stop"] = np.where(as_taken["shortfall"] == COMPLETE, as_taken["stop"], RUNNING)
        found, by_scale = scorer.finish(sessions, patterns, own_excused[members], starts, progress)
        if config.score.subscores and not scales:
            evidence = patterns.without_times() if accuracy_only else patterns
            columns = subscore_table(evidence, answered, sessions, config, scorer.time_counts)
            profiles.append(columns.with_columns(row=np.array(members)))
        warn_of_unfinished(sessions, whole)
        if not given.are_set and (scoring is None or _scores_alike(config, theirs)):
            differing += take_official(found, by_scale, sessions, official, lacking[members], config)
        elif lacking[members].any():
            raise DataError(
                "the config's bank lacks items' parameters that the test has learnt: name its exported bank"
            )
        results[members], has_cuts = found, has_cuts + len(config.stop.cut_scores)
        if scales:
            columns = scale_table(config, scales, by_scale, found["validity"] != PROVISIONAL)
            profiles.append(columns.with_columns(row=np.array(members)))
    if differing:
        log.warning(
            "%s sessions were officially scored with other item parameters than this bank has,"
            " so their scores here are not the official ones",
            f"{differing:,}",
        )
    if 2 * (rushed := np.count_nonzero(results["validity"] == RAPID_GUESSING)) > max(len(who), _FEW_SESSIONS):
        log.warning("%s of %s sessions look like rapid guessing: check the unit of the times", rushed, len(who))
    scores = _table(who, results, bool(has_cuts))
    if profiles:
        rows = scores.with_columns(row=np.arange(len(scores)))
        scores = rows.join(pl.concat(profiles, how="diagonal"), "row", "left", maintain_order="left").drop("row")
    return scores


def _counted(batch: Responses, items: Sequence[Item]) -> tuple[Flags, Flags]:
    """The responses to score, and those that counted in their test though the bank has no parameters for them."""
    if batch.scored is not None:
        known = np.array([item.status is not Status.PRETEST and (item.discrimination or 0) > 0 for item in items])
        return batch.scored & known[batch.item], batch.scored & ~known[batch.item]
    counted = np.array([is_scored(item) for item in items])[batch.item]
    if not counted.any():
        raise DataError("none of the responses is to a production item, so there is nothing to score")
    if not counted.all():
        log.warning("%s responses are to items that are not in production, and are not scored", f"{(~counted).sum():,}")
    return counted, np.zeros_like(counted)


def _check(config: Config, items: Sequence[Item], by_options: bool) -> None:
    if not by_options:
        if errors := list(scale_errors(config, items)):
            raise ConfigError(f"{config.name}: {'; '.join(errors)}")
        return
    mean, sd = config.prior.mean, config.prior.sd
    if config.score.estimator in ("ml", "wle") and config.score.bounds:  # the bounds stand in for the prior
        lower, upper = config.score.bounds
        mean, sd = (lower + upper) / 2, (upper - lower) / (2 * DEFAULT_REACH)
    if error := metric_error(list(filter(is_scored, items)), mean, sd, PRIOR_OPTIONS):
        raise DataError(error)


def _conditions(histories: Sequence[History | None], config: Config, own_priors: bool) -> Records:
    """`SESSION` rows with each one's prior and ending. One that no trail describes has a `stop` of `RUNNING`."""
    sessions = np.zeros(len(histories), SESSION)
    sessions["prior_mean"], sessions["prior_sd"], sessions["timed"] = config.prior.mean, config.prior.sd, True
    for number, history in enumerate(histories):
        if history:
            session, opening, closing = sessions[number], history.conditions, history.closing
            session["timed"], session["scores_closing_run"] = not opening.untimed, opening.scores_closing_run
            session["stop"], session["shortfall"] = (closing.stop, closing.shortfall) if closing else (ENDED, 0)
            if own_priors:
                session["prior_mean"], session["prior_sd"] = opening.prior_mean, opening.prior_sd
    return sessions


def _scores_alike(one: Config, other: Config) -> bool:
    return all(getattr(one, name) == getattr(other, name) for name in ("stop", "prior", "time", "score", "scales"))


def _table(who: pl.DataFrame, results: Records, has_cuts: bool) -> pl.DataFrame:
    figures = {name: results[name] for name in ("ability", "standard_error", "score", "score_error", "level")}
    validity = pl.Series([each.value for each in VALIDITIES]).gather(results["validity"])
    table = who.with_columns(pl.DataFrame(figures).fill_nan(None)).with_columns(validity=validity)
    level = table.drop_in_place("level").cast(pl.Int64)
    if has_cuts:
        table = table.with_columns(level, passed=(level > 0).cast(pl.Int64))
    effort = pl.Series("effort", results["effort"], nan_to_null=True)
    return table.with_columns(effort) if effort.count() else table
