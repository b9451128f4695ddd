"""A persons × items matrix of scores, and one of times, in the tidy form of `layouts`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tempocat.bank.files.formats import ResponseFormat
from tempocat.bank.files.responses import cells
from tempocat.bank.files.responses.layouts import Numbered
from tempocat.errors import DataError
from tempocat.tables import Table

_NAME = "the matrix"


def numbered(count: int) -> list[str]:
    """The ids of a matrix's rows or columns."""
    return list(map(str, range(1, count + 1)))


def tidy_matrix(source: Any, ids: Sequence[str] | None, options: ResponseFormat) -> Numbered:
    """The matrix as a tidy table. Only cells with a response are copied, so a sparse matrix costs little."""
    scores, *times = _as_numbers(source, options.get("seconds"))
    if ids is not None and len(ids) != scores.shape[1]:
        raise DataError(f"{_NAME} has {scores.shape[1]} columns, and the bank has {len(ids)} items")
    if twice := [name for name, count in Counter(ids or ()).items() if count > 1]:
        raise DataError(f"{_NAME} has more than one column for item {twice[0]!r}")
    given = ~np.isnan(scores) | (times[0] > 0 if times else False)
    coded = np.isin(scores, cells.numeric_codes(options.get("missing")))
    if options.get("blanks") == "wrong":
        given[(given & ~coded).any(axis=1)] = True
    given &= ~coded
    row = np.repeat(np.arange(len(given), dtype=np.int32), np.count_nonzero(given, axis=1))
    column = np.broadcast_to(np.arange(given.shape[1], dtype=np.int32), given.shape)[given]
    values = {name: matrix[given] for name, matrix in zip(("score", "seconds"), (scores, *times), strict=False)}
    table = _Cells(_NAME, pl.DataFrame(values), row + 1, column=column)
    score, not_given = cells.scores(table, "score", options)
    frame = {"score": pl.Series(score, nan_to_null=True).cast(pl.Int8)}
    if times:
        frame["seconds"] = pl.Series(cells.times(table, "seconds", options, not_given))
    tidy = Table(_NAME, pl.DataFrame(frame), table.lines)
    if not_given.any():
        tidy, row, column = tidy.filter(~not_given), row[~not_given], column[~not_given]
    used = np.zeros(scores.shape[1], bool)
    used[column] = True
    items = list(compress(ids or numbered(scores.shape[1]), used))
    return Numbered(tidy, numbered(len(scores)), row, items, (np.cumsum(used, dtype=np.int32) - 1).take(column))


def _as_numbers(scores: Any, seconds: Any) -> list[NDArray[Any]]:
    try:
        matrices = [np.ma.asarray(matrix) for matrix in (scores, seconds) if matrix is not None]
        ((_, _),) = {matrix.shape for matrix in matrices}
        filled = (
            np.ma.filled(each.astype(float), np.nan) if np.ma.is_masked(each) or each.dtype.kind in "OU" else each.data
            for each in matrices
        )
        return list(map(np.asarray, filled))  # an `np.matrix` would stay two-dimensional when indexed
    except (TypeError, ValueError):
        raise DataError("scores and times must be persons × items matrices of numbers, of one shape") from None


@dataclass(frozen=True, eq=False)
class _Cells(Table):
    """A table with a row for each cell of the matrix. Its errors name the cell's row and column in the matrix."""

    column: NDArray[np.int32] = field(kw_only=True)

    def error(self, row: int, column: str, fault: str) -> DataError:
        return DataError(f"{self.place(row)}, column {self.column[row] + 1}: {self.frame[column][row]:g} {fault}")
