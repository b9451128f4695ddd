"""What a replay gives back."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from tempocat.engine.operations.scale_columns import scale_cells, scale_schema
from tempocat.engine.session.events import FIGURES, History
from tempocat.engine.session.views import result_of
from tempocat.engine.statistics.rounds import finished
from tempocat.engine.statistics.totals import Statistics
from tempocat.engine.versions.history import VersionHistory
from tempocat.simulations.pilot.outcome import Outcome
from tempocat.simulations.pilot.tally import Tally
from tempocat.simulations.results import REPLAY_TABLES, claim
from tempocat.tables import write_table

_AT_ONCE = 32  # sessions: more would outlive the garbage collector's quick passes
TABLES = REPLAY_TABLES
_SCORES = {
    "person": pl.String,
    "ability": pl.Float64,
    "standard_error": pl.Float64,
    "score": pl.Float64,
    "validity": pl.String,
    "items": pl.Int64,
}


@dataclass(frozen=True)
class Replay:
    """docs/replay.md describes each column and each entry of `summary`."""

    scores: pl.DataFrame
    """By session, in order of arrival: `person, ability, standard_error, score, validity, items`, and scales."""
    outcome: Outcome
    """The closed sessions and the items, as a simulation gives them."""
    findings: Sequence[str]
    """What the replay did and could not do, in sentences. The first is its result."""
    gaps: pl.DataFrame = field(default_factory=pl.DataFrame)
    """Of an outside log: each item that was wanted for someone who never answered it, and what was done."""
    agreement: pl.DataFrame = field(default_factory=pl.DataFrame)
    """With a criterion: its correlation with the ability at each length."""

    @property
    def items(self) -> pl.DataFrame:
        return self.outcome.items

    @property
    def summary(self) -> dict[str, Any]:
        return self.outcome.summary

    def write(self, out: str | Path) -> None:
        """Write the tables, `summary.json`, `config.json` and `report.html` into a folder."""
        from tempocat.simulations.replay.pages import sections  # it loads matplotlib

        self.outcome.write(claim(out, TABLES), sections(self.findings, self.gaps, self.agreement), self.findings[0])
        for name in TABLES:
            table, path = getattr(self, name), Path(out, f"{name}.csv")
            if table.width:
                write_table(table, path)
            else:
                path.unlink(missing_ok=True)  # it would pass for this replay's


def tabulated(
    histories: Iterable[History], version_history: VersionHistory, statistics: Callable[[], Statistics]
) -> tuple[pl.DataFrame, Outcome]:
    """The scores in force of these sessions, and the outcome of those that have closed.

    `statistics` is asked once the sessions have been read, since reading them may be what runs the test.
    """
    schema = _SCORES | scale_schema(version_history.pool.scales)
    histories, tally, parts, persons = iter(histories), Tally(version_history), [pl.DataFrame(schema=schema)], []
    while batch := list(islice(histories, _AT_ONCE)):
        parts.append(pl.DataFrame([_row(history, version_history) for history in batch], schema, orient="row"))
        closed = [_as_rescored(history) for history in batch if history.closing]
        tally.add(finished(closed, version_history), [history.opening.version for history in closed])
        persons += [history.opening.person for history in closed]
    return pl.concat(parts, rechunk=True), tally.outcome(statistics(), {"person": pl.Series(persons, dtype=pl.String)})


def _row(history: History, version_history: VersionHistory) -> tuple[Any, ...]:
    result = result_of(history, version_history, listed=False)
    scored = history.scored_count()
    overall = result.person, result.ability, result.standard_error, result.score, result.validity.value, scored
    return *overall, *scale_cells(result)


def _as_rescored(history: History) -> History:
    assert history.closing is not None
    figures = {name: getattr(history.outcome, name) for name in FIGURES}
    return history._replace(closing=history.closing._replace(**figures))
