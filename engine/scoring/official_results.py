"""What an export's `trail` column tells `score`: each session's conditions and its official result."""

from collections.abc import Sequence
from math import nan
from typing import NamedTuple

import numpy as np
import polars as pl

from tempocat.bank.files import ResponseFormat, ResponseSource
from tempocat.bank.responses import Responses
from tempocat.compiled import Flags, Floats, Records
from tempocat.engine.config.schema import Config
from tempocat.engine.formats.events import parse_history
from tempocat.engine.formats.trails import ScoringRules
from tempocat.engine.operations.trail import exported_sessions
from tempocat.engine.session.events import History
from tempocat.engine.session.views import has_level, scaled_score
from tempocat.tables import Table, read_table
from tempocat.tables.names import id_key, name_key

_SAME = 1e-4  # prior SDs between two abilities that rest on the same parameters, which a file may have rounded


class LoggedSession(NamedTuple):
    """A session as its test exported it."""

    history: History
    scoring: ScoringRules | None


def logged_sessions(source: ResponseSource, options: ResponseFormat, who: pl.DataFrame) -> list[LoggedSession | None]:
    """For each row of `who`. None without a trail, or where rows of the session were added or removed."""
    found, ignored = {}, options.get("ignore") or ()
    wanted = "trail" not in map(name_key, [ignored] if isinstance(ignored, str) else ignored)
    table: Table | None = None
    if wanted and not isinstance(source, Responses | np.ndarray | list):
        table = read_table(source, options.get("sheet"))
    for session, person, _, trail in exported_sessions(table) if table and table.find("trail") else ():
        if trail:
            history = parse_history(session, trail.records[0].events)
            found[id_key(person), history.opening.attempt] = LoggedSession(history, trail.scoring)
    return [found.get((id_key(person), attempt)) for person, attempt in who.iter_rows()]


def levels(estimates: Floats, cuts: Sequence[float]) -> Floats:
    return np.where(np.isnan(estimates), nan, np.searchsorted(sorted(cuts), estimates, side="right"))


def take_official(
    results: Records,
    by_scale: Records,
    sessions: Records,
    histories: Sequence[History | None],
    lacking: Flags,
    config: Config,
) -> int:
    """Put in the official result of each session whose item parameters the bank does not contradict. Counts the rest.

    The weight on time that a test had learnt by then is in no bank file, so the ability from accuracy is compared.
    `by_scale` has `SCALE_ROW` rows by session and scale.
    """
    differing = 0
    for number, history in enumerate(histories):
        if history is None or (outcome := history.outcome) is None:
            continue
        gap = abs(outcome.accuracy_ability - sessions["accuracy_ability"][number])
        if gap > _SAME * config.prior.sd and not lacking[number]:
            differing += 1
            continue
        scaled = (nan, nan) if np.isnan(outcome.estimate) else scaled_score(outcome, config)
        level = levels(np.array(outcome.estimate), config.stop.cut_scores) if has_level(outcome, config) else nan
        effort = results["effort"][number]
        results[number] = (outcome.ability, outcome.standard_error, *scaled, level, effort, outcome.validity)
        for scale, figures in enumerate(outcome.scales):
            by_scale[number, scale] = tuple(getattr(figures, name) for name in by_scale.dtype.names or ())
    return differing
