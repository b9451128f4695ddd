"""From the response patterns of a file to results, by the kernels that finish a live session."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import nan

import numpy as np

from tempocat.bank.ability.estimators import EAP, Estimator
from tempocat.bank.ability.pace import efforts, follow_all, priors_with_times
from tempocat.bank.ability.patterns import ResponsePatterns
from tempocat.bank.ability.posterior import LEFT_OUT
from tempocat.bank.items import Item, Status
from tempocat.bank.models import scored_on_time
from tempocat.bank.pool import Pool
from tempocat.bank.progress import Progress
from tempocat.compiled import Flags, Floats, Ints, Records, kernel
from tempocat.engine.cat.reporting import guard_session, replace_estimate, report, reported, rests_on_time
from tempocat.engine.cat.rules import compile_rules
from tempocat.engine.cat.state import RUNNING, SESSION, SessionBatch
from tempocat.engine.cat.stopping import early_end, may_end_early
from tempocat.engine.cat.timing.giving_up import note_guessing_run
from tempocat.engine.cat.timing.srt_guesses import add_srt_guesses
from tempocat.engine.cat.validity import VALID
from tempocat.engine.config.schema import Config
from tempocat.engine.operations.scale_columns import SCALE_ROW
from tempocat.engine.scoring.endings import end_unlogged, lengths
from tempocat.engine.scoring.official_results import levels
from tempocat.engine.scoring.options import ScoreOptions
from tempocat.engine.scoring.several_scales import finish_on_scales, scoring_policy, steps_of
from tempocat.engine.session.events import History

RESULT = np.dtype(
    [
        *((name, np.float64) for name in ("ability", "standard_error", "score", "score_error", "level")),
        ("effort", np.float64),
        ("validity", np.int64),
    ]
)


@dataclass(frozen=True, slots=True)
class Scorer:
    """Scores sessions that share their rules."""

    config: Config
    given: ScoreOptions
    items: Sequence[Item]
    """Those that the patterns number, and then any others that the test had on offer."""
    scales: Sequence[str]
    time_counts: bool
    whole: int
    """How many answers make a whole test. 0 if any number does."""

    def finish(
        self,
        sessions: Records,
        patterns: ResponsePatterns,
        excused: Ints,
        starts: Sequence[History | None],
        progress: Progress | None = None,
    ) -> tuple[Records, Records]:
        """Finish the `SESSION` rows. Returns their `RESULT` rows, and `SCALE_ROW` rows by session and scale.

        One without a `stop` is whole if it meets a stopping rule, or is long enough with its `excused` answers, which
        no longer count. `starts` has the logged session, if any, whose priors for each scale are to be used.
        On one scale, the rapid guesses that low stakes leave out are marked `LEFT_OUT` in the `patterns`.
        """
        config, given = self.config, self.given
        length = lengths(config, self.whole, excused)
        if not self.scales:
            rules = _rules(config, self.items, self.time_counts)
            rules["max_items"] = self.whole or config.stop.max_items
            found = _results(patterns, sessions, rules, length, config, given, progress)
            return found, np.empty((len(sessions), 0), SCALE_ROW)
        policy, pool = scoring_policy(config, self.items, self.scales, patterns, self.time_counts)
        policy.compiled_rules.rules["passes_message"] &= not given.accuracy_only
        policy.compiled_rules.rules["max_items"] = self.whole or config.stop.max_items
        shown = _shown_fields(given)
        servable = np.array([item.status is Status.PRODUCTION for item in self.items])
        by_scale = finish_on_scales(sessions, patterns, starts, policy, pool, servable, length, shown, progress)
        rapid, _ = follow_all(*patterns, _priors(sessions))
        found = _result_rows(sessions, np.column_stack([sessions[name] for name in shown]), config)
        found["effort"] = _efforts(patterns, sessions, rapid)
        return found, by_scale


def unlogged_sessions(count: int, prior_mean: float, prior_sd: float) -> Records:
    """`SESSION` rows for a `Scorer` to finish, of which nothing is known but the prior."""
    sessions = np.zeros(count, SESSION)
    sessions["prior_mean"], sessions["prior_sd"], sessions["timed"] = prior_mean, prior_sd, True
    return sessions


def _rules(config: Config, items: Sequence[Item], time_counts: bool) -> Records:
    """The one `RULES` row of a test whose bank is these items."""
    pool = Pool(config.prior.mean, config.prior.sd)
    usable = [item for item in items if (item.discrimination or 0) > 0][: config.stop.max_items]
    pool.apply([replace(item, status=Status.PRODUCTION) for item in usable])
    return compile_rules(config, pool, 0, time_counts).rules


def _results(
    patterns: ResponsePatterns,
    sessions: Records,
    rules: Records,
    length: Records,
    config: Config,
    given: ScoreOptions,
    progress: Progress | None,
) -> Records:
    """Finish the `sessions`, and give a `RESULT` row for each. Its `ability` is by the estimator of the options."""
    priors = _priors(sessions)

    rapid, paces = follow_all(*patterns, priors)
    if rules["low_stakes"][0]:
        patterns.rows["category"][rapid] = LEFT_OUT
        sessions["left_out"] = patterns.per_person(rapid)
    _note_guessing_runs(sessions, rules, *patterns)
    evidence, timed_priors = patterns.without_times() if given.accuracy_only else patterns, priors
    if rules["low_stakes"][0]:
        evidence = evidence.only(patterns.rows["category"] != LEFT_OUT)
        if not given.accuracy_only:
            timed_priors = priors_with_times(paces, priors)
            sessions["has_message"] = paces["ability_precision"] > 0
    sessions["has_times"] = evidence.per_person(~np.isnan(evidence.rows["residual"])) > 0

    def with_and_without_time(method: int, bounds: tuple[float, float]) -> tuple[Floats, Floats]:
        found = evidence.estimates(timed_priors, method, bounds, progress)
        if not (sessions["has_times"] | sessions["has_message"]).any():
            return found, found
        return found, evidence.without_times().estimates(priors, method, bounds)

    means = estimates = with_and_without_time(EAP, (nan, nan))
    sessions["ability"], sessions["standard_error"] = means[0].T
    sessions["accuracy_ability"], sessions["accuracy_error"] = means[1].T
    if rules["reestimates"][0]:
        estimates = with_and_without_time(Estimator(config.score.estimator).code, config.score.bounds or (nan, nan))
    to_report = [each.copy() for each in estimates]
    if config.score.estimator == "map":  # as live: the curvature at the mode understates a skewed posterior's spread
        for mode, mean in zip(to_report, means, strict=True):
            mode[:, 1] = np.hypot(mean[:, 1], mode[:, 0] - mean[:, 0])
    _report_each(sessions, rules, length, *patterns, *to_report)
    results = _result_rows(sessions, (estimates if given.choose_estimator else means)[0], config)
    results["effort"] = _efforts(patterns, sessions, rapid)
    return results


def _efforts(patterns: ResponsePatterns, sessions: Records, rapid: Flags) -> Floats:
    """Of finished sessions. `rapid` marks the guesses by log-normal times, and gains those by the SRT model."""
    if scored_on_time(patterns.items).any() and (sessions["validity"] != VALID).any():
        sessions["length"] = np.diff(patterns.starts)
        judged = (patterns.items["times"]["time_spread"] > 0)[patterns.rows["item"]]
        add_srt_guesses(SessionBatch(sessions, steps_of(patterns)[:-1]), patterns.items, rapid, judged)
    return efforts(patterns, rapid)


def _priors(sessions: Records) -> Floats:
    return np.column_stack([sessions["prior_mean"], sessions["prior_sd"]])


def _shown_fields(given: ScoreOptions) -> tuple[str, str]:
    """With several scales, the fields of a `SESSION` row that are shown as `ability` and `standard_error`."""
    if given.choose_estimator:
        return "estimate", "estimate_error"
    return ("accuracy_ability", "accuracy_error") if given.accuracy_only else ("ability", "standard_error")


def _result_rows(sessions: Records, shown: Floats, config: Config) -> Records:
    """`RESULT` rows for finished sessions, without `effort`. `shown` has each one's ability and standard error."""
    results, cuts = np.empty(len(sessions), RESULT), config.stop.cut_scores
    results["ability"], results["standard_error"] = shown.T
    results["score"] = reported(config.score, sessions["estimate"], cuts)
    results["score_error"] = config.score.slope * sessions["estimate_error"]
    results["level"], results["validity"] = levels(sessions["estimate"], cuts), sessions["validity"]
    return results


@kernel
def _note_guessing_runs(sessions: Records, rules: Records, items: Records, rows: Records, starts: Ints) -> None:
    for number in range(len(sessions)):
        note_guessing_run(sessions[number], rules[0], items, rows[starts[number] : starts[number + 1]])


@kernel
def _report_each(
    sessions: Records,
    rules: Records,
    length: Records,
    items: Records,
    rows: Records,
    starts: Ints,
    timed: Floats,
    untimed: Floats,
) -> None:
    for number in range(len(sessions)):
        session, own = sessions[number], rows[starts[number] : starts[number + 1]]
        session.scored = len(own)
        if session.stop == RUNNING:
            early = RUNNING
            if session.scored < length[number].needed and may_end_early(session, rules[0], np.bool_(True)):  # type: ignore[arg-type]
                early = early_end(session, rules[0], items, own)
            end_unlogged(session, rules[0], length[number], early)
        report(session, rules[0], items, own)
        if not np.isnan(session.estimate):
            estimates = timed if rests_on_time(session, rules[0]) else untimed
            replace_estimate(session, rules[0], estimates[number, 0], estimates[number, 1])
            guard_session(session, rules[0], rules[0].cut_count)
