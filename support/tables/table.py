"""A table that knows where each cell came from, so that every error names the file, line, column and value."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tempocat.errors import DataError
from tempocat.tables.names import id_key
from tempocat.tables.names import name_key as name_key

log = logging.getLogger(__name__)

NO_VALUE = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", ".", "-")
"""How R, pandas, SPSS, databases and people write that a number is missing."""

FLAG_WORDS = {
    **dict.fromkeys(("true", "t", "yes", "y", "correct", "right"), 1.0),
    **dict.fromkeys(("false", "f", "no", "n", "incorrect", "wrong"), 0.0),
}
_MAYBE_THOUSANDS = r"^[-+]?[1-9]\d{0,2},\d{3}$"


def unnamed(position: int) -> str:
    """The name given to a column, counted from 0, whose header is blank."""
    return f"(column {position + 1})"


def is_unnamed(column: str) -> bool:
    return re.fullmatch(r"\(column \d+\)", column) is not None


def factorise(ids: pl.Series) -> tuple[list[str], NDArray[np.int32]]:
    """The distinct ids in order of first appearance, or in an enum's own, and each entry's position among them."""
    distinct = (ids.unique().sort() if ids.dtype == pl.Enum else ids.unique(maintain_order=True)).cast(pl.String)
    return distinct.to_list(), ids.cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.int32)


def spelt_alike(ids: pl.Series) -> pl.Series:
    """Ids that differ only by a no-break space or by Unicode form, each as the first of them is spelt."""
    distinct = ids.drop_nulls().unique(maintain_order=True).cast(pl.String)
    if not distinct.str.contains(r"[^\x00-\x7f]").any():
        return ids
    first: dict[str, str] = {}
    respelt = {id: kept for id in distinct if (kept := first.setdefault(id_key(id), id)) != id}
    return ids.cast(pl.String).replace(respelt).cast(ids.dtype) if respelt else ids


def warn_of_case(source: str, persons: pl.Series) -> None:
    """Distinct ids that differ only by case may be two people's, as generated ids are, so they are kept apart."""
    folded = persons.str.to_lowercase()
    if (twins := folded.is_duplicated()).any():
        one, other, *_ = persons.filter(folded == folded.filter(twins)[0])
        log.warning("%s: %r and %r are read as two people. Spell them alike if they are one", source, one, other)


@dataclass(frozen=True, eq=False)
class Table:
    """Rows of cells under a header. Text is stripped and a blank cell is null. Every error is a `DataError`."""

    name: str
    frame: pl.DataFrame
    lines: NDArray[np.int32]
    """Each row's number in its source, from 1."""
    line_word: str = "row"
    decimal_comma: bool = False
    """The source is of a kind in which 1,234 is surely a fraction."""
    unfinished_line: int | None = None
    """The number of a text file's last line, if it lacks both cells and a line end, as in a half-copied file."""

    def __len__(self) -> int:
        return self.frame.height

    @property
    def columns(self) -> list[str]:
        return self.frame.columns

    @cached_property
    def _keys(self) -> dict[str, str]:
        return {column: name_key(column) for column in self.columns}

    def find(self, *names: str, hint: str = "Rename or remove one") -> str | None:
        """The column that has one of these names in any case or spacing. Two such columns are refused."""
        wanted = set(map(name_key, names))
        found = [column for column, key in self._keys.items() if key in wanted]
        if len(found) > 1:
            if len(names) == 1 and names[0] in found:
                return names[0]
            counts = " and ".join(f"{self.frame[column].n_unique():,}" for column in found[:2])
            raise DataError(
                f"{self.name}: {found[0]!r} and {found[1]!r} could each be the {names[0]} column, with {counts} "
                f"different values in the first {len(self):,} rows. {hint}"
            )
        return found[0] if found else None

    def require(self, *names: str, hint: str = "") -> str:
        """As `find`, but the column must be there."""
        if column := self.find(*names, hint=hint or "Rename or remove one"):
            return column
        present = ", ".join(self.columns[:20]) + ", …" * (len(self.columns) > 20)
        raise DataError(f"{self.name} has no {names[0]!r} column; its columns are {present}. {hint}".rstrip())

    def filter(self, keep: NDArray[np.bool_] | pl.Series) -> Self:
        return replace(self, frame=self.frame.filter(pl.Series(keep)), lines=self.lines[np.asarray(keep)])

    def without_empty_rows(self) -> Self:
        return self.filter(self.frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series())

    def has_fractions(self, column: str) -> bool:
        """Whether some cell is a number with decimals, as estimates are and as codes and counts are not."""
        return self.text(column).str.contains(r"^[-−+]?\d*[.,]\d*[1-9]\d*([eE][-+]?\d+)?$").any()

    def stacked(self, columns: Sequence[str]) -> "Table":
        """These columns, of one type, end to end under the first one's name. An error still names the true cell."""
        cells = pl.concat([self.frame[column] for column in columns], rechunk=True).to_frame()
        lines = np.tile(self.lines, len(columns))
        return _Stack(self.name, cells, lines, self.line_word, self.decimal_comma, source=self, parts=columns)

    def place(self, row: int) -> str:
        return f"{self.name}, {self.line_word} {self.lines[row]}"

    def error(self, row: int, column: str, fault: str) -> DataError:
        """The error about one cell. `fault` completes a sentence that starts with the cell's value."""
        cell = self.frame[column][int(row)]
        value = "a blank" if cell is None else repr(str(cell)[:60])
        return DataError(f"{self.place(row)}, column {column!r}: {value} {fault}")

    def refuse(self, faulty: NDArray[np.bool_] | pl.Series, column: str, fault: str) -> None:
        """Raise the error about the first faulty row, if there is one."""
        if faulty.any():
            marks = faulty.fill_null(False).to_numpy() if isinstance(faulty, pl.Series) else faulty
            raise self.error(int(marks.argmax()), column, fault)

    def text(self, column: str, required: bool = False) -> pl.Series:
        """The cells as they were written, so 007 stays 007. A whole number that a frame holds as 7.0 reads 7."""
        cells = self.frame[column]
        if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary):
            raise DataError(f"{self.name}: column {column!r} holds {cells.dtype}, not text or numbers")
        text = cells.cast(pl.String).str.strip_suffix(".0") if cells.dtype.is_float() else cells.cast(pl.String)
        if required:
            self.refuse(text.is_null(), column, "is not allowed here")
        return text

    def ids(self, column: str) -> tuple[list[str], NDArray[np.int32]]:
        """The distinct ids in order of first appearance, and each row's position among them."""
        return factorise(spelt_alike(self.text(column, required=True)))

    def numbers(
        self, column: str, required: bool = False, words: Mapping[str, float] | None = None, hint: str = ""
    ) -> NDArray[np.float64]:
        """Finite numbers, and NaN for a cell without a value. `words` gives the values of lower-case words."""
        cells = self.frame[column]
        if not (cells.dtype.is_numeric() or cells.dtype == pl.Boolean):
            cells = self.text(column)
        parsed = cells.cast(pl.Float64, strict=False)
        if words and "inf" in words:
            parsed = parsed.replace(np.inf, words["inf"])
        if parsed.null_count() > cells.null_count():
            known = dict.fromkeys(NO_VALUE, np.nan) | dict(words or {})
            unparsed = cells.filter(parsed.is_null()).unique().drop_nulls()
            spelt = {cell: known[cell.lower()] for cell in unparsed if cell.lower() in known}
            parsed = parsed.fill_null(cells.replace_strict(spelt, default=None, return_dtype=pl.Float64))
            if parsed.null_count() > cells.null_count():
                parsed = parsed.fill_null(self._local_numbers(column, cells))
            self.refuse(parsed.is_null() & cells.is_not_null(), column, f"is not a number. {hint}".rstrip(". "))
        values: NDArray[np.float64] = parsed.to_numpy(writable=True)
        self.refuse(np.isinf(values), column, "is not a finite number")
        if required:
            self.refuse(np.isnan(values), column, "is not allowed here; a number is needed")
        return values

    def flags(self, column: str, required: bool = False) -> NDArray[np.float64]:
        """1 and 0, also from words such as TRUE and no; NaN for a cell without a value."""
        values = self.numbers(column, required, FLAG_WORDS, "Write 1 or 0, true or false, yes or no")
        self.refuse(~np.isnan(values) & (values != 0) & (values != 1), column, "is neither 1 nor 0")
        return values

    def _local_numbers(self, column: str, cells: pl.Series) -> pl.Series:
        """Numbers with a decimal comma or a true minus sign. A comma that may mark thousands is refused."""
        parsed = cells.str.replace_many([",", "−"], [".", "-"]).cast(pl.Float64, strict=False)
        commas = cells.str.contains(",", literal=True) & parsed.is_not_null()
        if commas.any():
            advice = "Write numbers with a decimal point, and without separators of thousands"
            if cells.str.contains(r"\d\.\d").any():
                self.refuse(commas, column, f"has a comma, and other numbers in the column have a point. {advice}")
            if not self.decimal_comma and cells.filter(commas).str.contains(_MAYBE_THOUSANDS).all():
                self.refuse(commas, column, f"has a comma that may mark decimals or thousands. {advice}")
        return parsed


def cut_off_message(table: Table) -> str:
    """What to say of a table that has an `unfinished_line`."""
    return (
        f"{table.name}, line {table.unfinished_line}: the file ends in a row with fewer cells than the header, as if it"
        " were half copied. If the file is whole, end that row with a line break, or remove a total or a note"
    )


@dataclass(frozen=True, eq=False)
class _Stack(Table):
    source: Table = field(kw_only=True)
    parts: Sequence[str] = field(kw_only=True)

    def error(self, row: int, column: str, fault: str) -> DataError:
        part, row = divmod(row, len(self.source))
        return self.source.error(row, self.parts[part], fault)
