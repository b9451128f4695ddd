"""Scores, times and timestamps from a column of a response table, whatever its layout."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tempocat.bank.files.formats import ResponseFormat
from tempocat.bank.files.usual_names import named_milliseconds
from tempocat.bank.items import MAX_CATEGORIES
from tempocat.tables import Table
from tempocat.tables.table import FLAG_WORDS, NO_VALUE

SCORE_HINT = "If it is a code for an item that was not given, say so with --missing"
TIME_HINT = (
    "A time is a number of seconds. If it is a code for a time that was not recorded, say so with --missing-time"
)


def scores(
    table: Table, column: str, options: ResponseFormat, hint: str = ""
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """The categories from 0, NaN where there is none; and where a code says that the item was not given."""
    lowest = options.get("lowest") or 0
    unscored = f"An option that was chosen needs its key, named by --key. {SCORE_HINT}{hint}"
    words = {word: value + lowest for word, value in FLAG_WORDS.items()}
    values, coded = _decoded(table, column, options.get("missing"), words, unscored)
    if options.get("partial_marks") == "wrong":
        values[(values > lowest) & (values < lowest + 1)] = lowest
    partial = "is not a score, which is a whole number. To count marks under 1 as 0, give --partial-marks wrong"
    table.refuse(np.floor(values) < values, column, partial + hint)
    if lowest:
        table.refuse(values == lowest - 1, column, f"lies below --lowest {lowest}. Check that option. {SCORE_HINT}")
    values -= lowest
    table.refuse((values < 0) | (values >= MAX_CATEGORIES), column, f"is not a score. {SCORE_HINT}{hint}")
    return values, coded


def times(table: Table, column: str, options: ResponseFormat, not_given: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Times in seconds, NaN where there is none. The time of an item that was `not_given` is not read."""
    if not_given.any():
        table = replace(table, frame=table.frame[column].set(pl.Series(not_given), None).to_frame())
    values, _ = _decoded(table, column, options.get("missing_time"), {}, TIME_HINT)
    table.refuse(values < 0, column, f"is a time below zero. {TIME_HINT}")
    unit = options.get("time_unit") or ("ms" if named_milliseconds(column) else "s")
    return values / 1000 if unit == "ms" else values


def is_prose(table: Table, column: str, options: ResponseFormat) -> bool:
    """Whether the column has text, and none of it could be a score or a missing-value code."""
    if table.frame[column].dtype != pl.String:
        return False
    words = table.frame[column].drop_nulls().unique().str.to_lowercase()
    words = words.filter(~words.is_in([*NO_VALUE, *spelt_codes(options.get("missing"))]))
    is_number = words.str.contains(r"^\s*[-+]?[\d.,]+(e[-+]?\d+)?\s*$")
    return len(words) > 0 and not (words.is_in(list(FLAG_WORDS)) | is_number).any()


def sort_keys(table: Table, column: str) -> NDArray[np.float64]:
    """Numbers as they are, and timestamps as microseconds."""
    cells = table.frame[column]
    if cells.dtype == pl.String and cells.str.contains(r"\d[-/:]|\.\d+\.").any():
        moment = pl.first().str.replace(" ", "T").str.replace(r"(?i)\s*(Z|UTC)$", "+00:00")
        formats = [f"%Y-%m-%d{clock}{zone}" for clock in ("T%H:%M:%S%.f", "T%H:%M") for zone in ("%#z", "")]
        parsed = (moment.str.to_datetime(form, strict=False, time_zone="UTC") for form in [*formats, "%Y-%m-%d"])
        cells = cells.to_frame().select(pl.coalesce(parsed)).to_series()
    if not cells.dtype.is_temporal():
        return table.numbers(column, required=True)
    table.refuse(cells.is_null(), column, "is not a timestamp of the form 2024-03-31 14:05:00")
    return cells.to_physical().to_numpy().astype(np.float64)


def numeric_codes(codes: Sequence[str | float] | None) -> NDArray[np.float64]:
    """The missing-value codes that are numbers."""
    return spelt_codes(codes).cast(pl.Float64, strict=False).drop_nulls().to_numpy()


def spelt_codes(codes: Sequence[str | float] | None) -> pl.Series:
    """The codes as lower-case text. A single one need not be in a list."""
    return pl.Series(np.atleast_1d(np.asarray(() if codes is None else codes, dtype=str))).str.to_lowercase()


def covers_blanks(codes: Sequence[str | float] | None) -> bool:
    return bool(spelt_codes(codes).is_in(["", "na", "nan"]).any())


def _decoded(
    table: Table, column: str, codes: Sequence[str | float] | None, words: dict[str, float], hint: str
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """The numbers with NaN for the codes, and where the codes were. Code 9 also matches 9.0, and NA a blank."""
    if codes is None:
        return table.numbers(column, words=words, hint=hint), np.zeros(len(table), bool)
    spelt = spelt_codes(codes)
    values = table.numbers(column, words=words | dict.fromkeys(spelt, np.nan), hint=hint)
    coded = np.isin(values, numeric_codes(codes))
    if not table.frame[column].dtype.is_numeric():
        coded |= table.text(column).str.to_lowercase().is_in(spelt.to_list()).fill_null(False).to_numpy()
    if covers_blanks(codes):
        coded |= np.isnan(values)
    values[coded] = np.nan
    return values, coded
