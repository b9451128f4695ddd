"""Item attributes that a long table of responses repeats on each row."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain

import polars as pl

from tempocat.bank.files.banks.reader import read_bank
from tempocat.bank.files.banks.writer import bank_table
from tempocat.bank.files.formats import ResponseFormat
from tempocat.bank.files.responses.layouts import find_column, without_ignored
from tempocat.bank.items import Item
from tempocat.errors import DataError
from tempocat.tables import Source, read_blocks


def read_attributes(source: Source, wanted: Sequence[str], options: ResponseFormat) -> dict[str, dict[str, str]]:
    """Each item's values in the `wanted` columns, given as `COLUMN` or `NAME=COLUMN`. Blank cells are passed over.

    Raises `DataError` if an item has two values in one of them.
    """
    columns = {_checked(each.partition("=")[0].strip()): each.split("=", 1)[-1] for each in wanted}
    blocks = read_blocks(source, options.get("sheet"), options.get("header"))
    ids = find_column(without_ignored(first := next(blocks), options), "item", options)
    if not ids or options.get("layout") == "wide":
        raise DataError(f"{first.name} has a row for each person, so it has no item attributes: give them in a --bank")
    found: dict[str, dict[str, str]] = {}
    for block in chain([first], blocks):
        for name, column in columns.items():
            cells = {"item": block.text(ids), "value": block.text(column := block.require(column))}
            pairs = pl.DataFrame(cells).with_row_index().drop_nulls()
            for row, item, value in pairs.unique(["item", "value"], keep="first", maintain_order=True).iter_rows():
                if (earlier := found.setdefault(item, {}).setdefault(name, value)) != value:
                    raise block.error(row, column, f"is no attribute of item {item!r}, which also has {earlier!r}")
    return found


def _checked(name: str) -> str:
    """An attribute must come back from a bank file as one, and not as an id or a parameter."""
    probe = [Item("probe", 1.0, 0.0, attributes={name: "text"})]
    with suppress(DataError):
        if read_bank(bank_table(probe)) == probe:
            return name
    raise DataError(f"a bank cannot have an attribute called {name!r}. Give it another name, as in family={name}")
