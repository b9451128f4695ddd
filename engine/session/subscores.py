"""A closed session's subscores, under the bank version and corrections of the result in force."""

from functools import partial
from math import isnan, nan

import numpy as np

from tempocat.bank.ability.estimators import Estimator, estimate
from tempocat.bank.ability.posterior import LEFT_OUT
from tempocat.compiled import Floats, Record, Records
from tempocat.engine.cat.state import COMPLETE
from tempocat.engine.cat.subscores import subscore_rows, times_stand
from tempocat.engine.cat.timing.giving_up import is_scored_as_valid
from tempocat.engine.cat.validity import RAPID_GUESSING
from tempocat.engine.config.schema import Score
from tempocat.engine.config.subscores import subscore_of
from tempocat.engine.session.corrections import replayed
from tempocat.engine.session.events import History, SessionEnded, SessionRescored
from tempocat.engine.versions.history import VersionHistory

_SAME = 1e-5  # prior SDs between two estimates that differ only by their grids


def subscores_of(history: History, version_history: VersionHistory) -> dict[str, Record]:
    """A `SUBSCORE` row for each value that the session's scored items have, by sorted name. None while it is open."""
    scale = version_history.configs[history.version].score
    if not scale.subscores or history.outcome is None:
        return {}
    pool = version_history.pool
    session, workspace = replayed(history, history.outcome, version_history)
    responses = workspace.responses[: session["scored"]]
    as_valid = is_scored_as_valid(session, history.outcome.validity)
    as_valid |= history.opening.predates_format_4 and history.outcome.validity == RAPID_GUESSING  # by other rules
    time_counts = version_history.time_counts[history.version] and as_valid
    on_time = np.array([time_counts and _rested_on_time(history.outcome, session, pool.tables.items, responses, scale)])
    has_score = np.array([not isnan(history.outcome.estimate)])
    responses = responses[responses["category"] != LEFT_OUT]
    names = [subscore_of(pool.revisions[revision], scale.subscores) for revision in responses["item"].tolist()]
    found = {}
    for name in sorted(set(names) - {""}):
        own = responses[[each == name for each in names]]
        estimator = partial(_estimate, pool.tables.items, own, session)
        found[name] = subscore_rows(estimator, np.array([len(own)]), has_score, on_time, scale)[0]
    return found


def _rested_on_time(
    outcome: SessionEnded | SessionRescored, session: Record, items: Records, responses: Records, scale: Score
) -> bool:
    """Whether the total took its times in full.

    That is so if it equals the estimate with time, whichever release reported it. A total that a guard or log-normal
    times may have moved too cannot show that, so this release's rule decides.
    """
    if session["shortfall"] != COMPLETE or session["left_out"] or session["has_message"]:
        return times_stand(session, items, responses)
    timed = _estimate(items, responses, session, True, Estimator(scale.estimator).code, scale.bounds or (nan, nan))
    return bool(abs(outcome.estimate - timed[0, 0]) < _SAME * session["prior_sd"])


def _estimate(
    items: Records, responses: Records, session: Record, timed: bool, method: int, bounds: tuple[float, float]
) -> Floats:
    if not timed:
        responses = responses.copy()
        responses["residual"] = nan
    return np.array([estimate(items, responses, method, session["prior_mean"], session["prior_sd"], *bounds)])
