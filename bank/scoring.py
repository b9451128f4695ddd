"""Scoring a file of responses against a calibrated bank."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from math import isfinite, nan
from typing import Unpack

import numpy as np
import polars as pl

from tempocat.bank import posterior
from tempocat.bank.answers import on_standard_clock, read_answers
from tempocat.bank.estimators import DEFAULT_REACH, EAP, Estimator, estimate
from tempocat.bank.files import ResponseFormat, ResponseSource, read_bank
from tempocat.bank.items import Item, Status
from tempocat.bank.models import evidence, parameters
from tempocat.bank.progress import Progress
from tempocat.bank.responses import Responses, Timeouts, check_timeouts
from tempocat.compiled import Floats, Ints, Records, compiled, kernel
from tempocat.errors import DataError
from tempocat.tables import Source

log = logging.getLogger(__name__)

_PERSONS_AT_ONCE = 5000
_Pair = tuple[float, float]
_Lattice = tuple[float, float, Floats, Ints]


def score(
    bank: Source | Sequence[Item],
    responses: ResponseSource,
    estimator: str = "eap",
    *,
    prior_mean: float = 0.0,
    prior_sd: float = 1.0,
    lower: float | None = None,
    upper: float | None = None,
    timeouts: Timeouts = "wrong",
    accuracy_only: bool = False,
    progress: Progress | None = None,
    **options: Unpack[ResponseFormat],
) -> pl.DataFrame:
    """Each person's `ability` and `standard_error`, in order of first appearance.

    The columns of a matrix of responses are the bank's items, in order. Only production and retired items are scored.
    A response with its own time limit is scored on the share of that limit. The bounds default to the prior mean
    ± 8 SD. Raises `DataError` for an item that the bank does not have.
    """
    _check(estimator, timeouts, prior_mean, prior_sd, lower, upper)
    batch, answered = read_answers(responses, read_bank(bank), options)
    table = parameters(answered)
    rows, starts = _rows_by_person(batch, answered, table)
    _weigh(table, rows, timeouts == "zero", accuracy_only)

    method = Estimator(estimator).code
    bounds = (nan if lower is None else float(lower), nan if upper is None else float(upper))
    prior, results = (float(prior_mean), float(prior_sd)), np.empty((len(batch.persons), 2))
    lattice = _lattice(table, rows, starts, *prior) if method == EAP and np.isnan(bounds).all() else None

    def score_block(first: int) -> int:
        last = min(first + _PERSONS_AT_ONCE, len(results))
        if lattice:
            _average_each(table, rows, starts[first : last + 1], prior, lattice, results[first:last])
        else:
            _estimate_each(table, rows, starts[first : last + 1], method, prior, bounds, results[first:last])
        return last

    with ThreadPoolExecutor(pl.thread_pool_size()) as threads:
        for done in threads.map(score_block, range(0, len(results), _PERSONS_AT_ONCE)):
            if progress:
                progress(done, len(results))
    scores = pl.DataFrame({"person": batch.persons, "ability": results[:, 0], "standard_error": results[:, 1]})
    return scores.fill_nan(None)


def _check(estimator: str, timeouts: str, mean: float, sd: float, lower: float | None, upper: float | None) -> None:
    if estimator not in list(Estimator):
        raise DataError(f"estimator is {estimator!r}; it must be one of {', '.join(Estimator)}")
    check_timeouts(timeouts)
    if not (isfinite(mean) and 1e-6 <= sd <= 1e6):
        raise DataError(f"the prior has mean {mean} and SD {sd}; the mean must be finite, and the SD from 1e-6 to 1e6")
    lower = mean - DEFAULT_REACH * sd if lower is None else lower
    upper = mean + DEFAULT_REACH * sd if upper is None else upper
    if not (isfinite(upper - lower) and lower < upper):
        raise DataError(f"the bounds are {lower} and {upper}; they must be finite, with the lower below the upper")


def _is_scored(item: Item) -> bool:
    return item.status in (Status.PRODUCTION, Status.RETIRED) and (item.discrimination or 0.0) > 0.0


def _rows_by_person(batch: Responses, items: list[Item], table: Records) -> tuple[Records, Ints]:
    """The scored responses as `RESPONSE` rows, one person after another, and where each person's rows start."""
    scored = np.flatnonzero(np.array([_is_scored(item) for item in items])[batch.item])
    if not len(scored):
        raise DataError("none of the responses is to a production item, so there is nothing to score")
    scored = scored[np.argsort(batch.person[scored], kind="stable")]
    counts = np.bincount(batch.person[scored], minlength=len(batch.persons))
    if unscored := len(batch) - len(scored):
        log.warning("%s responses are to items that are not in production, and are not scored", f"{unscored:,}")
    if empty := np.count_nonzero(counts == 0):
        log.warning("%s people have no scored response, %r among them", f"{empty:,}", batch.persons[counts.argmin()])

    rows = np.empty(len(scored), posterior.RESPONSE)
    answers, seconds = on_standard_clock(batch, table["time_limit"])
    rows["item"], rows["answer"], rows["seconds"] = batch.item[scored], answers[scored], seconds[scored]
    return rows, np.concatenate([[0], np.cumsum(counts)])


@kernel
def _weigh(items: Records, rows: Records, timeouts_zero: bool, accuracy_only: bool) -> None:
    for row in rows:
        row.category, residual = evidence(items[row.item], row.answer, row.seconds, timeouts_zero)
        row.residual = nan if accuracy_only else residual


def _lattice(items: Records, rows: Records, starts: Ints, mean: float, sd: float) -> _Lattice:
    """A grid's start and spacing, every item's curves on it, and the first curve of each item.

    It is made fine enough for most people here, since anyone it does not suit takes a hundred times as long.
    """
    most_information = np.concatenate([[0.0], np.cumsum(items["discrimination"][rows["item"]] ** 2 / 3)])
    narrow = 1.0 / np.sqrt(np.quantile(np.diff(most_information[starts]), 0.9) + sd**-2)
    spacing = min(posterior.LATTICE_SPACING * sd, 0.7 * float(narrow))
    start = mean - spacing * (posterior.NODES - 1) / 2
    return start, spacing, *_tabulate(items, start, spacing)


@compiled
def _tabulate(items: Records, start: float, spacing: float) -> tuple[Floats, Ints]:
    firsts = np.zeros(len(items) + 1, np.int64)
    for index, item in enumerate(items):
        firsts[index + 1] = firsts[index] + posterior.curve_count(item)
    curves = np.empty((firsts[-1], posterior.NODES))
    for index, item in enumerate(items):
        posterior.tabulate(item, start, spacing, curves, firsts[index])
    return curves, firsts


@compiled
def _average_each(
    items: Records, rows: Records, starts: Ints, prior: _Pair, lattice: _Lattice, results: Floats
) -> None:
    start, spacing, curves, firsts = lattice
    grids = np.zeros(1, posterior.GRID)
    for person in range(len(results)):
        own = rows[starts[person] : starts[person + 1]]
        posterior.begin(grids[0], prior[0], prior[1], start, spacing)
        for row in own:
            posterior.absorb(grids[0], items[row.item], curves, firsts[row.item], row.category, row.residual)
        posterior.settle(grids[0], items, own, len(own), True)
        results[person, 0], results[person, 1] = grids[0].mean, grids[0].sd


@compiled
def _estimate_each(
    items: Records, rows: Records, starts: Ints, method: int, prior: _Pair, bounds: _Pair, results: Floats
) -> None:
    (prior_mean, prior_sd), (lower, upper) = prior, bounds
    for person in range(len(results)):
        own = rows[starts[person] : starts[person + 1]]
        results[person, 0], results[person, 1] = estimate(items, own, method, prior_mean, prior_sd, lower, upper)
