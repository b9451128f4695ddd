"""Scoring those sessions of a file that share their rules. An export has a group for each config that its test had."""

import json
import logging
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from tempocat.bank.ability.estimators import DEFAULT_REACH
from tempocat.bank.ability.metric import PRIOR_OPTIONS, metric_error
from tempocat.bank.ability.patterns import ResponsePatterns, is_scored
from tempocat.bank.items import Item, Status, declares_time
from tempocat.bank.progress import Progress
from tempocat.compiled import Ints, Records
from tempocat.engine.cat.state import ENDED
from tempocat.engine.cat.validity import PROVISIONAL
from tempocat.engine.config.scale_checks import scale_errors
from tempocat.engine.config.schema import Config
from tempocat.engine.formats.trails import ScoringRules
from tempocat.engine.operations.scale_columns import scale_table
from tempocat.engine.scoring.answer_file import AnswerFile
from tempocat.engine.scoring.endings import refuse_unexplained_blanks, warn_of_unfinished, whole_length
from tempocat.engine.scoring.lengths import excused_answers, keep_whole_as_taken, refuse_unclear_endings
from tempocat.engine.scoring.official_results import take_official
from tempocat.engine.scoring.options import ScoreOptions
from tempocat.engine.scoring.results import Scorer, unlogged_sessions
from tempocat.engine.scoring.several_scales import scales_to_score
from tempocat.engine.scoring.subscores import subscore_table
from tempocat.engine.session.events import History
from tempocat.errors import ConfigError, DataError

log = logging.getLogger(__name__)


class GroupScores(NamedTuple):
    results: Records
    """A `RESULT` row for each member."""
    profile: pl.DataFrame | None
    """The columns of their scales or subscores."""
    has_cuts: bool
    differing: int
    """How many were officially scored with other item parameters."""


def score_group(
    file: AnswerFile,
    members: Ints,
    scoring: ScoringRules | None,
    named: Config | None,
    given: ScoreOptions,
    progress: Progress | None,
) -> GroupScores:
    """Score the `members`, by the `given` options, or else a `named` config, or else their own `scoring`."""
    theirs = Config.model_validate({"name": "test"} | json.loads(scoring.config if scoring else "{}"))
    config = given.applied(named or theirs)
    _check(config, file.bank, by_options=named is None)
    official = [file.logged[member] for member in members.tolist()]
    histories = [own and own.history for own in official]
    own_priors = (given.prior_mean, given.prior_sd) == (None, None) and not (scoring and config.prior != theirs.prior)
    sessions = _conditions(histories, config, own_priors)
    patterns = file.patterns(members, file.counted, sessions["timed"] & (config.time.timeouts == "zero"))
    scorer = _scorer(file, config, given, scoring, histories)
    starts = histories if own_priors else [None] * len(members)
    results, by_scale = _finished(file, members, scorer, sessions, patterns, starts, progress)

    profile, differing = None, 0
    if config.score.subscores and not scorer.scales:
        evidence = patterns.without_times() if given.accuracy_only else patterns
        profile = subscore_table(evidence, file.answered, sessions, config, scorer.time_counts)
    lacking = file.per_session(file.unknown)[members] > 0
    if not given.are_set and (scoring is None or _scores_alike(config, theirs)):
        differing = take_official(results, by_scale, sessions, official, lacking, config)
    elif lacking.any():
        raise DataError("the config's bank lacks items' parameters that the test has learnt: name its exported bank")
    if scorer.scales:
        profile = scale_table(config, scorer.scales, by_scale, results["validity"] != PROVISIONAL)
    return GroupScores(results, profile, bool(config.stop.cut_scores), differing)


def _scorer(
    file: AnswerFile,
    config: Config,
    given: ScoreOptions,
    scoring: ScoringRules | None,
    histories: Sequence[History | None],
) -> Scorer:
    if given.stakes == "low" and not any(item.times or item.scored_on_time for item in file.answered):
        log.warning("the bank has no log-normal times, so low stakes change nothing: calibrate with --stakes low")
    time_counts = scoring.time_counts if scoring else declares_time(file.bank) or config.time.weight == "fixed"
    scales = scales_to_score(config, file.bank, histories)
    whole = 0 if any(histories) else whole_length(config, file.bank)
    if whole and file.batch.blanks_unexplained and not file.options.get("blanks"):
        refuse_unexplained_blanks(file.batch, file.answered, whole)
    if file.options.get("endings") == "rule":
        whole = 0
    named = set(file.batch.items)
    on_offer = [item for item in file.bank if whole and item.status is Status.PRODUCTION and item.id not in named]
    return Scorer(config, given, file.answered + on_offer, scales, time_counts and not given.accuracy_only, whole)


def _finished(
    file: AnswerFile,
    members: Ints,
    scorer: Scorer,
    sessions: Records,
    patterns: ResponsePatterns,
    starts: Sequence[History | None],
    progress: Progress | None,
) -> tuple[Records, Records]:
    """`Scorer.finish`, with what the file and its options say of how the sessions ended."""
    excused = excused_answers(file, scorer.config, scorer.whole)[members]
    if scorer.whole:
        keep_whole_as_taken(file, members, scorer, sessions, excused)
    finished = scorer.finish(sessions, patterns, excused, starts, progress)
    if scorer.whole and not file.options.get("endings"):
        refuse_unclear_endings(file, members, scorer, sessions, patterns, excused)
    warn_of_unfinished(sessions, scorer.whole)
    return finished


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
    sessions = unlogged_sessions(len(histories), config.prior.mean, config.prior.sd)
    for number, history in enumerate(histories):
        if history:
            session, opening, closing = sessions[number], history.conditions, history.closing
            session["timed"], session["predates_format_4"] = not opening.untimed, opening.predates_format_4
            session["stop"], session["shortfall"] = (closing.stop, closing.shortfall) if closing else (ENDED, 0)
            if own_priors:
                session["prior_mean"], session["prior_sd"] = opening.prior_mean, opening.prior_sd
    return sessions


def _scores_alike(one: Config, other: Config) -> bool:
    return all(getattr(one, name) == getattr(other, name) for name in ("stop", "prior", "time", "score", "scales"))
