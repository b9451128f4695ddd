"""The columns that tables of results have for each of several scales: `scale_NAME_ability` and so on."""

from collections.abc import Iterator, Sequence
from math import nan
from typing import Any

import numpy as np
import polars as pl

from tempocat.compiled import Flags, Records
from tempocat.engine.cat.reporting import reported
from tempocat.engine.config.schema import Config
from tempocat.engine.session.views import Result

SCALE_ROW = np.dtype(
    [
        *((name, np.float64) for name in ("ability", "standard_error", "estimate", "estimate_error")),
        ("scored", np.int64),
    ]
)
"""The fields of a scale's `SESSION` row that its columns are made from."""

_TYPES = dict.fromkeys(("ability", "standard_error", "score", "score_error"), pl.Float64) | dict.fromkeys(
    ("items", "level"), pl.Int64
)


def scale_column(scale: str, field: str) -> str:
    return f"scale_{scale}_{field}"


def scales_of(table: pl.DataFrame) -> list[str]:
    """The scales that a table has columns for."""
    prefix, suffix = scale_column("\n", "standard_error").split("\n")
    columns = [column for column in table.columns if column.startswith(prefix) and column.endswith(suffix)]
    return [column[len(prefix) : -len(suffix)] for column in columns]


def scale_schema(scales: Sequence[str]) -> dict[str, Any]:
    return {scale_column(scale, field): kind for scale in scales for field, kind in _TYPES.items()}


def scale_cells(result: Result) -> Iterator[Any]:
    """One result's cells, in the order of `scale_schema`."""
    return (getattr(found, field) for found in result.scales.values() for field in _TYPES)


def scale_rows(rows: Records) -> Records:
    """`SCALE_ROW` rows, from `SESSION` rows of any shape."""
    return rows[list(SCALE_ROW.names or ())].astype(SCALE_ROW)


def scale_table(config: Config, scales: Sequence[str], rows: Records, decided: Flags) -> pl.DataFrame:
    """The columns for `SCALE_ROW` rows by session and scale. Only the `decided` sessions get a level."""
    columns: dict[str, Any] = {}
    for scale, own in zip(scales, rows.T, strict=True):
        cuts = config.stop.cut_scores if config.decides_on(scale) else ()
        has_level = decided & ~np.isnan(own["estimate"]) & bool(cuts)
        values = {
            "ability": own["ability"],
            "standard_error": own["standard_error"],
            "score": reported(config.score, own["estimate"], cuts),
            "score_error": config.score.slope * own["estimate_error"],
            "items": own["scored"],
            "level": np.where(has_level, np.searchsorted(sorted(cuts), own["estimate"], side="right"), nan),
        }
        columns |= {scale_column(scale, field): values[field] for field in _TYPES}
    return pl.DataFrame(columns).fill_nan(None).cast(scale_schema(scales))  # type: ignore[arg-type]
