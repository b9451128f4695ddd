"""The scales that a bank's items measure, and the table of their correlations."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from tempocat.bank.items import Item, Status
from tempocat.errors import DataError
from tempocat.tables.names import id_key

if TYPE_CHECKING:
    from tempocat.tables import Source

MAX_SCALES = 32
Correlations = dict[str, dict[str, float]]
"""By the names of two scales."""

_ROUNDING = 0.006  # between the two cells of one pair
_SMALLEST_EIGENVALUE = 1e-4


def is_in_use(item: Item) -> bool:
    return item.status not in (Status.RETIRED, Status.REJECTED)


def scales_in_use(items: Iterable[Item]) -> tuple[str, ...]:
    """The names of the scales of the items that are not retired or rejected, sorted."""
    return tuple(sorted({item.scale for item in items if item.attributes and is_in_use(item)} - {""}))


def read_correlations(source: "Source") -> Correlations:
    """Read a square table whose first column is `scale`. A triangle may be blank, and other columns are ignored.

    Raises `DataError`.
    """
    from tempocat.tables import read_table

    table = read_table(source).without_empty_rows()
    first = table.find("scale") or table.columns[0]  # R and pandas leave the corner blank
    names = [id_key(name) for name in table.text(first, required=True)]
    headings = {id_key(column).casefold(): column for column in table.columns if column != first}
    exact = {id_key(column): column for column in table.columns if column != first}
    columns = {name: exact.get(name, headings[name.casefold()]) for name in names if name.casefold() in headings}
    if not names or len(set(columns.values())) < len(names):
        rows, headers = (", ".join(found[:MAX_SCALES]) for found in (names, list(headings.values())))
        raise DataError(
            f"{table.name} needs one row and one column for each scale, after a first column `scale`. Its rows are"
            f" {rows}, and its columns {headers}"
        )
    cells = {name: zip(names, table.numbers(column).tolist(), strict=True) for name, column in columns.items()}
    given = {name: {row: r for row, r in own if not np.isnan(r)} for name, own in cells.items()}
    if len(names) > 1 and [name for name in names if name not in given[name]] == names[-1:]:
        raise DataError(f"{table.name}: its last row alone lacks its 1, as if the file were half copied")
    try:
        return completed(given)
    except ValueError as error:
        raise DataError(f"{table.name}: {error}") from None


def completed(given: Mapping[str, Mapping[str, float]]) -> Correlations:
    """The whole symmetric table, from at least one cell of each pair. Raises `ValueError` if it is impossible."""
    names = sorted({*given, *(name for row in given.values() for name in row)})
    if len(names) > MAX_SCALES:
        raise ValueError(f"there are {len(names):,} scales, and the limit is {MAX_SCALES}")
    table = {one: {other: _correlation(given, one, other) for other in names} for one in names}
    if names and not is_possible(np.array([list(row.values()) for row in table.values()])):
        raise ValueError("no abilities can have all these correlations at once: the matrix is not positive definite")
    return table


def is_possible(correlations: np.ndarray) -> bool:
    """Whether a symmetric matrix is clearly positive definite."""
    return bool(np.linalg.eigvalsh(correlations)[0] > _SMALLEST_EIGENVALUE)


def _correlation(given: Mapping[str, Mapping[str, float]], one: str, other: str) -> float:
    cells = [given[row][column] for row, column in ((one, other), (other, one)) if column in given.get(row, {})]
    if one == other:
        if cells and abs(cells[0] - 1) > _ROUNDING:
            raise ValueError(f"{one!r} has {cells[0]:g} with itself, not 1: give correlations, not covariances")
        return 1.0
    if not cells:
        raise ValueError(f"the correlation of {one!r} and {other!r} is missing")
    if not abs(cells[0]) < 1:
        raise ValueError(f"the correlation of {one!r} and {other!r} is {cells[0]:g}; it must lie between −1 and 1")
    if abs(cells[0] - cells[-1]) > _ROUNDING:
        raise ValueError(f"the correlation of {one!r} and {other!r} is given as both {cells[0]:g} and {cells[-1]:g}")
    return sum(cells) / len(cells)
