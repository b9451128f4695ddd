"""From IRAP trials to a study's scores, exclusions and report."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal

import polars as pl

from tempocat.errors import DataError
from tempocat.latency.index import Method, critical_value
from tempocat.latency.irap.criteria import Criteria, Scope, screen
from tempocat.latency.irap.effects import Scoring, effects
from tempocat.latency.irap.layouts import Format
from tempocat.latency.irap.results import IrapResults
from tempocat.latency.irap.trials import read_trials
from tempocat.tables import Source

if TYPE_CHECKING:
    from tempocat.reports import Report


class IrapStudy(IrapResults):
    """A scored study, which can also write its report."""

    def report(self) -> "Report":
        """The study's HTML report. Its `write(path)` saves it."""
        from tempocat.latency.irap.report import irap_report

        return irap_report(self)


def score_irap(
    trials: Source | Sequence[Source],
    *,
    pool_pairs: bool = False,
    method: Method = "small-sample",
    level: float = 0.95,
    keep_fast: bool = False,
    keep_short: bool = False,
    min_accuracy: float | None = None,
    max_latency: float | None = None,
    criteria_by: Scope = "person",
    columns: Mapping[str, str] | None = None,
    ignore: str | Sequence[str] = (),
    header: bool | None = None,
    consistent: str | int | None = None,
    time_unit: Literal["s", "ms"] | None = None,
    sheet: str | None = None,
) -> IrapStudy:
    """Score the test blocks in a file, a folder, a data frame, a dict of arrays, or a list of these.

    Trials are compared within their block pair, or across all of a person's with `pool_pairs`. Anyone with 10% or
    more of their latencies under 300 ms is excluded unless `keep_fast`. `min_accuracy` is a share and `max_latency`
    a median in seconds. They judge each "person", or each "block" (one failure excludes the person), or each block
    with only its "pair" left out. `columns` maps parts such as "rt" to column names, and `consistent` is the
    consistent blocks' label. A pair with a block that was cut short is left out unless `keep_short`. `ignore` names
    columns to leave out, and with `header` False the columns are named 1, 2, 3, …

    Raises `DataError` for whatever could be read in two ways; the message names the place and the option to give.
    """
    critical_value(method, level)
    scoring = Scoring(pool_pairs, method, level)
    criteria = Criteria(keep_fast, min_accuracy, max_latency, criteria_by, keep_short)
    label = None if consistent is None else str(consistent)
    ignored = [ignore] if isinstance(ignore, str) else ignore
    form = Format(columns or {}, label, time_unit, ignored, header, needs_accuracy=min_accuracy is not None)
    read = read_trials(trials, form, sheet)
    if read.frame["pair"].has_nulls() and not (pool_pairs and criteria_by == "person"):
        raise DataError(
            "the trials have no block_pair column. Name it with --column block_pair=NAME, "
            "or score with --pool-pairs and with criteria by person"
        )
    kept, exclusions = screen(read, criteria, pool_pairs)
    scores = effects(kept, scoring).drop("point_biserial")
    scores = scores.with_columns(person=pl.Series(kept.persons, dtype=pl.String).gather(scores["person"]))
    return IrapStudy(scores, exclusions, kept, scoring, criteria)
