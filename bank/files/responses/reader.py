"""Reading responses, with the checks that only the whole file can answer."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, TypeAlias, Unpack

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tempocat.bank.files.formats import Repeats, ResponseFormat, check_options
from tempocat.bank.files.responses import cells
from tempocat.bank.files.responses.categories import categories_in_use, read_categories
from tempocat.bank.files.responses.layouts import PRIOR_COLUMNS, Numbered, Tidy, Wide, layout_of
from tempocat.bank.files.responses.matching import BankIds
from tempocat.bank.files.responses.matrices import tidy_matrix
from tempocat.bank.responses import Responses
from tempocat.errors import DataError
from tempocat.tables import Source, Table, read_blocks
from tempocat.tables.table import cut_off_message, factorise, spelt_alike, warn_of_case

log = logging.getLogger(__name__)

ResponseSource: TypeAlias = Source | Responses | NDArray[Any]

LONGEST_USUAL_SECONDS = 200
"""A median time above this is taken for milliseconds, unless the caller states the unit."""
_TIME_CODES = (999, 9999, 99999, 999999, 10000)
_TIMESTAMPS = 1e8
"""Seconds: three years, or in milliseconds a day."""
_OF_EXPORTS = ("scored", "attempt")


def read_responses(
    source: ResponseSource,
    categories: Mapping[str, int] | None = None,
    *,
    usual_categories: int | None = 2,
    matrix_items: Sequence[str] | None = None,
    known_only: bool = False,
    by_attempt: bool = False,
    **options: Unpack[ResponseFormat],
) -> Responses:
    """Read a long or wide table, or a persons × items matrix with NaN for an item that was not given.

    An item has `usual_categories` scores, or with None as many as the file uses, unless `categories` says otherwise.
    `matrix_items` are the bank's ids in order, and `known_only` refuses any other. A matrix's persons are numbered from
    "1", and without a bank so are its items. With `by_attempt`, an item that comes again in another attempt of
    tempocat's export is no repeat.
    Raises `DataError` for whatever could be read in two ways; the message names the place and the option to give.
    """
    check_options(options, ResponseFormat)
    _check_blanks(source, options)
    bank = BankIds(matrix_items, known_only)
    if isinstance(source, Responses):
        source = source.of_items(bank.kept(source.items, "the responses", options))
        items = list(map(bank.spelling, source.items))
        return replace(source, items=items, time_limit=_with_default(source.time_limit.copy(), options))
    if isinstance(source, np.ndarray | list):
        table, persons, person, items, item, is_wide = tidy_matrix(source, matrix_items, options)
        _require_responses(table, options)
    else:
        table, persons, person, items, item, is_wide = _read_table(source, bank, categories or {}, by_attempt, options)
    if "attempt" in table.columns and options.get("lowest") is None:
        options = options | {"lowest": 0}  # tempocat wrote it
    items = list(map(bank.spelling, items))
    if usual_categories is None:
        undeclared = np.array([name not in (categories or {}) for name in items])
        usual_categories = categories_in_use(table, undeclared[item], options)
    counts = [(categories or {}).get(name, usual_categories) for name in items]
    answer = read_categories(table, items, item, person, counts, options)
    seconds, limit = (_take(table, column) for column in ("seconds", "time_limit"))
    _check_times(table, seconds, limit, options)
    limit = _with_default(limit, options)
    if (late := np.mean(seconds > 1.1 * limit)) > 0.1:
        log.warning("%s: %.0f%% of the times are well past their limit, and count as timeouts", table.name, 100 * late)
    scored, attempt = (table.frame[name].to_numpy() if name in table.columns else None for name in _OF_EXPORTS)
    priors = table.frame.select(PRIOR_COLUMNS).to_numpy() if "prior_mean" in table.columns else None
    unexplained = is_wide and not (options.get("blanks") or cells.covers_blanks(options.get("missing")))
    return Responses(persons, items, person, item, answer, seconds, limit, scored, attempt, priors, unexplained)


def _check_blanks(source: ResponseSource, options: ResponseFormat) -> None:
    if options.get("blanks") != "wrong":
        return
    if isinstance(source, Responses):
        raise DataError("these responses are read already, so they have no blanks: give blanks to read_responses")
    if cells.covers_blanks(options.get("missing")):
        raise DataError("--missing NA takes a blank as not given, and --blanks wrong as wrong: give one")


def _tidy_table(blocks: Iterator[Table], bank: BankIds, categories: Mapping[str, int], options: ResponseFormat) -> Tidy:
    first = next(blocks)
    layout = layout_of(first, bank, categories, options)
    parts = []
    rows = 0
    for block in chain([first], blocks):
        parts.append(layout.tidy(block, rows))
        rows += len(block)
        if block.unfinished_line:
            log.warning("%s", cut_off_message(block))
    frame = pl.concat([part.table.frame for part in parts], rechunk=False)
    if frame["item"].dtype != pl.Enum:
        frame = frame.with_columns(spelt_alike(frame["item"]))
    table = replace(first, frame=frame, lines=np.concatenate([part.table.lines for part in parts]))
    return Tidy(table, pl.concat([part.persons for part in parts]), isinstance(layout, Wide))


def _require_responses(table: Table, options: ResponseFormat) -> None:
    if not len(table):
        raise DataError(f"{table.name} has no responses" + " to the bank's items" * bool(options.get("other_items")))


def _read_table(
    source: Source, bank: BankIds, categories: Mapping[str, int], by_attempt: bool, options: ResponseFormat
) -> Numbered:
    """A long or wide table's responses in the order in which they were given, without repeats."""
    blocks = read_blocks(source, options.get("sheet"), options.get("header"), keep_empty=True)
    table, everyone, is_wide = _tidy_table(blocks, bank, categories, options)
    _require_responses(table, options)
    if "order" in table.columns:
        order = np.argsort(table.frame.drop_in_place("order").to_numpy(), kind="stable")
        table = replace(table, frame=table.frame[order], lines=table.lines[order])
        everyone = pl.concat([table.frame["person"].unique(maintain_order=True), everyone])
    persons, table = _with_persons_alike(table, everyone)
    table = _without_repeats(table, options.get("repeats") or "refuse", by_attempt and "attempt" in table.columns)
    person = table.frame.drop_in_place("person").to_physical().to_numpy().astype(np.int32)
    return Numbered(table, persons, person, *factorise(table.frame.drop_in_place("item")), is_wide)


def _with_persons_alike(table: Table, everyone: pl.Series) -> tuple[list[str], Table]:
    """Each person's id as it was first spelt, and the table with its persons as an enum of those."""
    written = everyone.unique(maintain_order=True).cast(pl.String)
    meant = spelt_alike(written)
    column = table.frame["person"]
    if not meant.equals(written):
        column = column.cast(pl.String).replace(written, meant)
    persons = meant.unique(maintain_order=True)
    warn_of_case(table.name, persons)
    return persons.to_list(), replace(table, frame=table.frame.with_columns(column.cast(pl.Enum(persons))))


def _without_repeats(table: Table, repeats: Repeats, by_attempt: bool) -> Table:
    if repeats == "all":
        return table
    pair = pl.col("person").to_physical().cast(pl.Int64) * 2**32 + pl.col("item").to_physical()
    if by_attempt:
        pair = pl.struct(pair, "attempt").rank("dense")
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
        "If two people share the id, name other ids with --person. Otherwise say which responses to keep with "
        "--repeats first, last or all"
    )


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
    if usual > _TIMESTAMPS:
        raise DataError(
            f"{table.name}: the median time is {usual:g}, which looks like a timestamp and not a duration. Name the "
            "response times with --seconds, or leave this column out with --ignore"
        )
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
    if not len(positive):
        return np.nan
    middle = len(positive) // 2
    positive.partition(middle)  # several times faster than np.median, which partitions at three places
    return float(positive[middle] if len(positive) % 2 else (positive[:middle].max() + positive[middle]) / 2)


def _with_default(limit: NDArray[np.float64], options: ResponseFormat) -> NDArray[np.float64]:
    limit[~np.isfinite(limit)] = options.get("time_limit") or np.inf
    return limit
