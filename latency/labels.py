"""Columns whose cells are labels: of groups, blocks or trial types."""

import polars as pl

from tempocat.errors import DataError
from tempocat.tables import Table
from tempocat.tables.table import spelt_alike

_NO_LABEL = ["na", "n/a", "#n/a", "<na>", "nan", "null", "."]
"""Fewer than the words for a missing number, since "none" and "-" may well name a group."""


def labels(table: Table, column: str) -> pl.Series:
    """The cells as text, null where missing. 1.0 is the label 1. Labels that differ only in case are refused."""
    text = spelt_alike(table.text(column))
    written = text.drop_nulls().unique(maintain_order=True)
    missing = written.str.to_lowercase().is_in(_NO_LABEL)
    meant = written.str.replace(r"^(-?\d+)[.,]0+$", "${1}").scatter(missing.arg_true(), None)
    distinct = meant.drop_nulls().unique(maintain_order=True)
    folded = distinct.str.to_lowercase()
    if folded.is_duplicated().any():
        one, other, *_ = distinct.filter(folded == folded.filter(folded.is_duplicated())[0])
        raise DataError(
            f"{table.name}: column {column!r} has both {one!r} and {other!r}. "
            "Spell them alike if they are one label, and further apart if they are two"
        )
    return text if meant.equals(written) else text.replace_strict(written, meant, default=None)


def sorted_levels(column: pl.Series) -> list[str]:
    """The distinct labels: by value if all are numbers, so that 2 comes before 10, and otherwise as in a dictionary."""
    levels = column.drop_nulls().unique().cast(pl.String).sort()
    numbers = levels.str.replace_many([",", "−"], [".", "-"]).cast(pl.Float64, strict=False)
    key = levels.str.to_lowercase() if numbers.has_nulls() else numbers
    return levels.gather(key.arg_sort()).to_list()
