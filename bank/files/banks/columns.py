"""A bank's table as its options shape it, and the record of which of its columns were read."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tempocat.bank.files.formats import BankFormat
from tempocat.errors import DataError
from tempocat.tables import Source, Table, read_table
from tempocat.tables.names import id_key, name_key
from tempocat.tables.table import cut_off_message, is_unnamed, unnamed

Numbers = NDArray[np.float64]

ID_NAMES = (
    *("item", "item_id", "id", "item_name", "item_code", "item_no", "item_number", "item_label"),
    *("question_id", "naep_id", "question", "name", unnamed(0)),
)
PROMPT_NAMES = ("prompt", "question", "stem", "text")
_SHOWN_AS_TYPED = ("prompt", "text", "passage", "options")


@dataclass
class BankColumns:
    """A bank's table, which remembers the columns that were read: the others are attributes."""

    table: Table
    used: set[str] = field(default_factory=set)

    def without(self, columns: Sequence[str]) -> "BankColumns":
        """A view that lacks these columns, and shares the record of which columns were read."""
        return BankColumns(replace(self.table, frame=self.table.frame.drop(columns)), self.used)

    def option_columns(self) -> list[str]:
        """Columns A, B, C, … where those hold a question's options and not its parameters."""
        table = self.table
        own_names = table.find("discrimination") and table.find("a") and table.find("b")
        question = {"A", "B"} <= set(table.columns) and table.find("key") and any(map(table.find, PROMPT_NAMES))
        return [column for column in table.columns if (own_names or question) and re.fullmatch("[a-hA-H]", column)]

    def take(self, *names: str) -> str | None:
        """The column with the first of these names that the table has, which is then marked as read."""
        column = next(filter(None, map(self.table.find, names)), None)
        self.used.add(column or "")
        return column

    def numbers(self, *names: str) -> Numbers:
        """The numbers in the column that `take` finds; all NaN without such a column."""
        column = self.take(*names)
        return self.table.numbers(column) if column else np.full(len(self.table), np.nan)

    def series(self, prefix: str) -> list[str]:
        """Columns such as b1, b2, … in the order of their numbers."""
        matches = {column: re.fullmatch(rf"{prefix}(\d+)", name_key(column)) for column in self.table.columns}
        numbers = {column: int(match[1]) for column, match in matches.items() if match}
        return sorted(numbers, key=numbers.__getitem__)

    def numbered(self, prefix: str) -> Numbers:
        """The columns of a `series` as an items × columns matrix."""
        return np.column_stack([np.empty((len(self.table), 0)), *map(self.numbers, self.series(prefix))])


def listed(names: str | Sequence[str] | None) -> list[str]:
    """An option that may be one name, several or None, as a list."""
    return [names] if isinstance(names, str) else list(names or ())


def read_bank_table(source: Source, options: BankFormat) -> Table:
    """The bank's rows, after `bank_column`, `attributes_file` and `subset`."""
    table = _read_whole(source, options.get("sheet"))
    if not len(table):
        raise DataError(f"{table.name} has no items")
    for given in listed(options.get("bank_column")):
        table = _renamed(table, *_parts("bank-column", given, "difficulty=xsi"))
    if attributes := options.get("attributes_file"):
        table = _joined(table, _read_whole(attributes))
    if subset := options.get("subset"):
        name, value = _parts("subset", subset, "subtest=algebra")
        cells = table.text(table.require(name))
        if value not in cells:
            values = ", ".join(cells.drop_nulls().unique(maintain_order=True)[:20])
            raise DataError(f"{table.name}: no item has {name} {value!r}; the values are {values}")
        if not any(map(table.find, ID_NAMES)):  # items keep the numbers that they have in the whole bank
            table = replace(table, frame=table.frame.with_row_index("item", 1))
        table = table.filter(cells.eq_missing(value))
    return table


def _read_whole(source: Source, sheet: str | None = None) -> Table:
    """Raises `DataError` for a file that was cut off."""
    table = read_table(source, sheet, indented=_SHOWN_AS_TYPED)
    if table.unfinished_line:
        raise DataError(cut_off_message(table))
    return table


def _parts(option: str, given: str, example: str) -> tuple[str, str]:
    name, _, value = map(str.strip, given.partition("="))
    if not (name and value):
        raise DataError(f"--{option} takes two parts, as in {example}, not {given!r}")
    return name, value


def _renamed(table: Table, name: str, column: str) -> Table:
    column = table.require(column)
    if (taken := table.find(name)) and taken != column:
        raise DataError(f"{table.name} has a column {taken!r} already. First give it another name, as in old={taken}")
    return replace(table, frame=table.frame.rename({column: name}))


def _joined(table: Table, more: Table) -> Table:
    """Add the columns that the bank lacks, by item id. A column that both have must agree."""
    own_id, their_id = (next(filter(None, map(each.find, ID_NAMES)), None) for each in (table, more))
    if not (own_id and their_id):
        raise DataError(f"{(more if own_id else table).name} needs an 'item' column, to match attributes with items")
    theirs = pl.Series(map(id_key, more.text(their_id, required=True)), dtype=pl.String)
    more.refuse(~theirs.is_first_distinct(), their_id, "is listed twice")
    places = {id: row for row, id in enumerate(theirs)}
    rows = pl.Series([places.get(id_key(id)) for id in table.text(own_id, required=True)], dtype=pl.Int64)
    added = {}
    for column in (name for name in more.columns if name != their_id and not is_unnamed(name)):
        cells = more.text(column).gather(rows)
        if shared := table.find(column):
            table.refuse(table.text(shared) != cells, shared, f"is not what {more.name} has. Make them agree")
            added[shared] = table.text(shared).fill_null(cells)
        else:
            table.refuse(rows.is_null(), own_id, f"has no row in {more.name}. Add one")
            added[column] = cells
    return replace(table, frame=table.frame.with_columns(**added))
