"""Items as a table in the bank format."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import polars as pl
from numpy.typing import NDArray

from tempocat.bank.item_times import TIME_COLUMNS
from tempocat.bank.items import Item
from tempocat.errors import DataError

_NUMBERS = (
    *("discrimination", "difficulty", "time_limit", "guessing", "upper", "time_slope", "time_intercept"),
    *("discrimination_se", "difficulty_se"),
)


def bank_table(items: Sequence[Item], extra: Mapping[str, Sequence[Any] | NDArray[Any]] | None = None) -> pl.DataFrame:
    """One row an item, which `read_bank` turns back into equal items.

    `extra` adds columns of figures, a value an item, before the attributes. Rare fields appear only if an item has one.
    """
    columns = {"item": _text(item.id for item in items)}
    columns |= {name: pl.Series([getattr(item, name) for item in items], dtype=pl.Float64) for name in _NUMBERS}
    columns |= {
        "model": _text(item.model.value for item in items),
        "status": _text(item.status.value for item in items),
    }
    rare = {
        "non_decision_time": pl.Series([item.non_decision_time or None for item in items], dtype=pl.Float64),
        "time_assumed": pl.Series([1 if item.time_assumed else None for item in items], dtype=pl.Int8),
        "credits": _text(number_list(item.credits) for item in items),
        "steps": _text(number_list(item.steps) for item in items),
        "reversed": pl.Series([1 if item.reversed else None for item in items], dtype=pl.Int8),
        "note": _text(item.note for item in items),
    }
    for name in TIME_COLUMNS if any(item.times for item in items) else ():
        values = pl.Series([item.times and getattr(item.times, name) for item in items], dtype=pl.Float64)
        rare[name] = values if name == "time_intensity" or (values != 0).any() else values.clear()
    if any(counts := [_open_categories(item) for item in items]):  # otherwise an attribute may have this name
        rare["categories"] = pl.Series(counts, dtype=pl.Int64)
    columns |= {name: values for name, values in rare.items() if values.count()}
    columns |= {name: pl.Series(values, strict=False) for name, values in (extra or {}).items()}
    for name in dict.fromkeys(name for item in items for name in item.attributes):
        if name in columns or (name in rare and name != "reversed"):  # 0.1.0 stored that column as an attribute
            raise DataError(f"the attribute {name!r} has the name of one of the bank's own columns")
        columns[name] = _text(item.attributes.get(name) for item in items)
    return pl.DataFrame(columns)


def _open_categories(item: Item) -> int | None:
    """The number of categories, where no other column implies it."""
    return item.categories if item.is_partial_credit and not item.steps else None


def _text(values: Iterable[str | None]) -> pl.Series:
    return pl.Series([value or None for value in values], dtype=pl.String)


def number_list(numbers: tuple[float, ...]) -> str | None:
    # The brackets keep a spreadsheet from taking a leading minus sign for a formula.
    return f"[{' '.join(str(float(number)) for number in numbers)}]" if numbers else None
