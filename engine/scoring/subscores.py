"""The subscore columns of a scored file."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from tempocat.bank.ability.patterns import ResponsePatterns
from tempocat.bank.ability.posterior import LEFT_OUT
from tempocat.bank.items import Item
from tempocat.compiled import Flags, Floats, Ints, Records, kernel
from tempocat.engine.cat.subscores import SUBSCORE, subscore_column, subscore_rows, times_stand
from tempocat.engine.cat.timing.giving_up import is_scored_as_valid
from tempocat.engine.config.schema import Config
from tempocat.engine.config.subscores import subscore_names, subscore_of


def subscore_table(
    patterns: ResponsePatterns, items: Sequence[Item], sessions: Records, config: Config, time_counts: bool
) -> pl.DataFrame:
    """A row for each of the finished `SESSION` rows. A subscore is blank for someone who had none of its `items`."""
    attribute = config.score.subscores or ""
    priors = np.column_stack([sessions["prior_mean"], sessions["prior_sd"]])
    on_time = np.full(len(sessions), time_counts)
    _keep_standing_times(sessions, *patterns, on_time)
    patterns = patterns.only(patterns.rows["category"] != LEFT_OUT)
    labels = np.array([subscore_of(item, attribute) for item in items])
    columns = {}
    for name in subscore_names(items, attribute):
        own = patterns.only((labels == name)[patterns.rows["item"]])
        estimate, counts = partial(_estimates, own, priors), np.diff(own.starts)
        rows = subscore_rows(estimate, counts, ~np.isnan(sessions["estimate"]), on_time, config.score)
        for figure in SUBSCORE.names or ():
            columns[subscore_column(name, figure)] = pl.Series(rows[figure]).scatter(np.flatnonzero(counts == 0), None)
    return pl.DataFrame(columns).fill_nan(None)


def _estimates(
    patterns: ResponsePatterns, priors: Floats, timed: bool, method: int, bounds: tuple[float, float]
) -> Floats:
    return (patterns if timed else patterns.without_times()).estimates(priors, method, bounds)


@kernel
def _keep_standing_times(sessions: Records, items: Records, rows: Records, starts: Ints, on_time: Flags) -> None:
    for number in range(len(sessions)):
        session, own = sessions[number], rows[starts[number] : starts[number + 1]]
        if on_time[number]:
            on_time[number] = is_scored_as_valid(session, session.validity) and times_stand(session, items, own)
