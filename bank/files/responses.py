"""Reading responses, with the checks that only the whole file can answer."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, TypeAlias, Unpack

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tempocat.bank.files import cells
from tempocat.bank.files.formats import Repeats, ResponseFormat, check_options
from tempocat.bank.files.layouts import layout_of
from tempocat.bank.files.matrices import tidy_matrix
from tempocat.bank.responses import Responses
from tempocat.errors import DataError
from tempocat.tables import Source, Table, read_blocks
from tempocat.tables.table import factorise

log = logging.getLogger(__name__)

ResponseSource: TypeAlias = Source | Responses | NDArray[Any]

LONGEST_USUAL_SECONDS = 200
"""A median time above this is taken for milliseconds, unless the caller states the unit."""
_TIME_CODES = (999, 9999, 99999, 999999, 10000)


def read_responses(
    source: ResponseSource,
    categories: Mapping[str, int] | None = None,
    *,
    usual_categories: int = 2,
    matrix_items: Sequence[str] | None = None,
    **options: Unpack[ResponseFormat],
) -> Responses:
    """Read a long or wide table, or a persons × items matrix with NaN for an item that was not given.

    An item has `usual_categories` scores unless `categories` says otherwise. A matrix's persons are numbered from "1",
    and so are its items unless `matrix_items` names them.
    Raises `DataError` for whatever could be read in two ways; the message names the place and the option to give.
    """
    check_options(options, ResponseFormat)
    if isinstance(source, Responses):
        return replace(source, time_limit=_with_default(source.time_limit.copy(), options))
    if isinstance(source, np.ndarray | list):
        table = tidy_matrix(source, matrix_items, options)
    else:
        table = _tidy_table(read_blocks(source, options.get("sheet")), options)
    if not len(table):
        raise DataError(f"{table.name} has no responses")
    if "order" in table.columns:
        order = np.argsort(table.frame.drop_in_place("order").to_numpy(), kind="stable")
        table = replace(table, frame=table.frame[order], lines=table.lines[order])
    table = _without_repeats(table, options.get("repeats") or "refuse")
    persons, person = factorise(table.frame.drop_in_place("person"))
    items, item = factorise(table.frame.drop_in_place("item"))
    answer = _answers(table, items, item, [(categories or {}).get(name, usual_categories) for name in items])
    seconds, limit = (_take(table, column) for column in ("seconds", "time_limit"))
    _check_times(table, seconds, limit, options)
    limit = _with_default(limit, options)
    if (late := np.mean(seconds > 1.1 * limit)) > 0.1:
        log.warning("%s: %.0f%% of the times are well past their limit, and count as timeouts", table.name, 100 * late)
    return Responses(persons, items, person, item, answer, seconds, limit)


def _tidy_table(blocks: Iterator[Table], options: ResponseFormat) -> Table:
    first = next(blocks)
    layout, parts, rows = layout_of(first, options), [], 0
    for block in chain([first], blocks):
        parts.append(layout.tidy(block, rows))
        rows += len(block)
    frame = pl.concat([part.frame for part in parts], rechunk=False)
    return replace(first, frame=frame, lines=np.concatenate([part.lines for part in parts]))


def _without_repeats(table: Table, repeats: Repeats) -> Table:
    if repeats == "all":
        return table
    pair = pl.col("person").to_physical().cast(pl.Int64) * 2**32 + pl.col("item").to_physical()
    ordered = table.frame.select(pair).to_series().to_numpy(writable=True)
    ordered.sort()
    if (ordered[1:] != ordered[:-1]).all():
        return table
    pairs = table.frame.select(pair).to_series()
    keep = pairs.is_last_distinct() if repeats == "last" else pairs.is_first_distinct()
    if repeats != "refuse":
        return table.filter(keep)
    again = int(keep.to_numpy().argmin())
    first = int((pairs == pairs[again]).to_numpy().argmax())
    raise DataError(
        f"{table.place(again)}: person {table.frame['person'][again]!r} answers item {table.frame['item'][again]!r} "
        f"again, after {table.line_word} {table.lines[first]} (repeated responses: {(~keep).sum():,}). "
        "Say which to keep with --repeats first, last or all"
    )


def _answers(table: Table, items: list[str], item: NDArray[np.int32], categories: list[int]) -> NDArray[np.int8]:
    from tempocat.bank.models import SKIP  # it loads numba, which reading a bank need not wait for

    answer = table.frame["score"].fill_null(SKIP).to_numpy(writable=True)
    allowed = np.array(categories, dtype=np.int8)[item]
    if (beyond := answer >= allowed).any():
        row = int(beyond.argmax())
        raise DataError(
            f"{table.place(row)}: {answer[row]} is not a score of item {items[item[row]]!r}, whose scores run from 0 "
            f"to {allowed[row] - 1}. {cells.SCORE_HINT}"
        )
    timeout = table.frame["timeout"].to_numpy() if "timeout" in table.columns else np.zeros(len(table), bool)
    if (blank := (answer == SKIP) & ~timeout).any():
        log.warning(
            "%s: responses without a score: %s (the first on %s %d). They count as skips. "
            "If those items were not given, say so with --missing NA",
            *(table.name, f"{blank.sum():,}", table.line_word, table.lines[blank.argmax()]),
        )
    answer[timeout] = SKIP
    return answer


def _take(table: Table, column: str) -> NDArray[np.float64]:
    """Move a column out of the table, so that it is not held twice. An absent one is all NaN."""
    if column not in table.columns:
        return np.full(len(table.lines), np.nan)
    return table.frame.drop_in_place(column).to_numpy(writable=True)


def _check_times(
    table: Table, seconds: NDArray[np.float64], limit: NDArray[np.float64], options: ResponseFormat
) -> None:
    """Refuse times that are likely milliseconds or codes, and bring limits in milliseconds to seconds."""
    usual, usual_limit = _median(seconds), _median(limit)
    if usual_limit >= 1000 and usual_limit > 200 * usual:
        log.warning("%s: time limits near %g are taken as milliseconds", table.name, usual_limit)
        limit /= 1000
    if options.get("time_unit"):
        return
    if usual > LONGEST_USUAL_SECONDS or usual > 5 * np.fmin(usual_limit, options.get("time_limit") or np.inf):
        raise DataError(
            f"{table.name}: the median time is {usual:g}, which looks like milliseconds. "
            "Say which they are with --time-unit ms or --time-unit s"
        )
    longest = np.fmax.reduce(seconds)
    if longest in _TIME_CODES and longest > 2 * seconds.max(where=seconds < longest, initial=0):
        raise DataError(
            f"{table.place(int((seconds == longest).argmax()))}: the time {longest:g} is far above all others. "
            f"{cells.TIME_HINT}; if it is real, give --time-unit s"
        )


def _median(values: NDArray[np.float64]) -> float:
    """The median of the values above zero, or NaN without any."""
    positive = values[values > 0]
    return float(np.median(positive, overwrite_input=True)) if len(positive) else np.nan


def _with_default(limit: NDArray[np.float64], options: ResponseFormat) -> NDArray[np.float64]:
    limit[~np.isfinite(limit)] = options.get("time_limit") or np.inf
    return limit
