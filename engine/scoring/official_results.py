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
    rapid_guesses: int
    """Among its scored answers."""


def logged_sessions(source: ResponseSource, options: ResponseFormat, who: pl.DataFrame) -> list[LoggedSession | None]:
    """For each row of `who`. None without a trail, or where rows of the session were added or removed."""
    found, ignored = {}, options.get("ignore") or ()
    wanted = "trail" not in map(name_key, [ignored] if isinstance(ignored, str) else ignored)
    table: Table | None = None
    if wanted and not isinstance(source, Responses | np.ndarray | list):
        table = read_table(source, options.get("sheet"))
    if table and table.find("trail"):
        rapid = _marked(table, "rapid_guess") & _marked(table, "scored")
        for session, person, rows, trail in exported_sessions(table):
            if trail:
                history = parse_history(session, trail.records[0].events)
                logged = LoggedSession(history, trail.scoring, int(rapid[rows].sum()))
                found[id_key(person), history.opening.attempt] = logged
    return [found.get((id_key(person), attempt)) for person, attempt in who.iter_rows()]


def levels(estimates: Floats, cuts: Sequence[float]) -> Floats:
    return np.where(np.isnan(estimates), nan, np.searchsorted(sorted(cuts), estimates, side="right"))


def take_official(
    results: Records,
    by_scale: Records,
    sessions: Records,
    logged: Sequence[LoggedSession | None],
    lacking: Flags,
    config: Config,
) -> int:
    """Put in the official result of each session whose item parameters the bank does not contradict. Counts the rest.

    The weight on time that a test had learnt by then is in no bank file, so the ability from accuracy is compared.
    Nor are its items' earlier times, by which low stakes left other guesses out. The rest decide for such a session.
    `by_scale` has `SCALE_ROW` rows by session and scale.
    """
    outcomes = [own and own.history.outcome for own in logged]
    gaps = np.abs([outcome.accuracy_ability if outcome else nan for outcome in outcomes] - sessions["accuracy_ability"])
    differs = (gaps > _SAME * config.prior.sd) & ~lacking
    if config.time.stakes == "low":
        same_guesses = sessions["left_out"] == [own.rapid_guesses if own else -1 for own in logged]
        comparable = same_guesses & ~np.isnan(gaps) & ~lacking
        if comparable.any() and not (differs & comparable).any():
            differs[:] = False
    for number, (own, outcome) in enumerate(zip(logged, outcomes, strict=True)):
        if own and not outcome and lacking[number]:  # it is still open, and its next item was chosen on every answer
            last = own.history.servings[-1]
            results["ability"][number], results["standard_error"][number] = last.ability, last.standard_error
        if not outcome or differs[number]:
            continue
        scaled = (nan, nan) if np.isnan(outcome.estimate) else scaled_score(outcome, config)
        level = levels(np.array(outcome.estimate), config.stop.cut_scores) if has_level(outcome, config) else nan
        effort = results["effort"][number]
        results[number] = (outcome.ability, outcome.standard_error, *scaled, level, effort, outcome.validity)
        for scale, figures in enumerate(outcome.scales):
            by_scale[number, scale] = tuple(getattr(figures, name) for name in by_scale.dtype.names or ())
    return int(differs.sum())


def _marked(table: Table, name: str) -> Flags:
    """The rows that have a 1 in this column, which the exports of 0.1.0 may lack."""
    column = table.find(name)
    return np.asarray(table.flags(column) == 1) if column else np.zeros(len(table), np.bool_)
