"""Long and wide response tables, each brought to one tidy form.

A tidy table has a row a response, with the columns `person`, `item`, `score` (null for a blank) and `seconds`, and
if the source has them `time_limit`, `timeout`, `order`, `scored`, `attempt`, `prior_mean` and `prior_sd`. Its lines are
those of the source.
"""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tempocat.bank.files.formats import ResponseFormat
from tempocat.bank.files.responses import cells
from tempocat.bank.files.responses.keys import keyed_scores, refuse_key_as_scores
from tempocat.bank.files.responses.matching import BankIds
from tempocat.bank.files.responses.moodle import Grades
from tempocat.bank.files.responses.wide import item_id, scores_and_times
from tempocat.bank.files.usual_names import USUAL_NAMES, named_milliseconds, time_limits
from tempocat.errors import DataError
from tempocat.tables import Table
from tempocat.tables.names import name_key
from tempocat.tables.table import is_unnamed, unnamed

log = logging.getLogger(__name__)


_NAMED_BY_OPTION = ("person", "item", "correct", "seconds", "order", "key")
_EXPORTED = ("session", "attempt", "position")
"""With these columns a table is tempocat's own export."""
PRIOR_COLUMNS = ("prior_mean", "prior_sd")
_CLOSING_ROWS = 10
_SUMMARY = re.compile(r"(?i)((overall|group|grand|class|item) (average|mean|total)s?|averages?|totals?|sum):?")
_NOTE = re.compile(r": |^\W+$")
_NO_ITEM = ". If the column is no item, leave it out with --ignore, or name its role with --person or --item"
_COVARIATES = ("sex", "gender", "female", "male", "age", "group", "condition", "cohort", "total", "sum", "passed")


def find_column(table: Table, role: str, options: ResponseFormat) -> str | None:
    """The column that an option names, or else the one with the role's best usual name."""
    if role in _NAMED_BY_OPTION and (named := options.get(role)):
        return table.require(str(named))
    hint = f"Choose one with --{role}" if role in _NAMED_BY_OPTION else "Remove one with --ignore"
    return next(filter(None, (table.find(*names, hint=hint) for names in USUAL_NAMES.get(role, ()))), None)


def without_ignored(table: Table, options: ResponseFormat) -> Table:
    ignored = options.get("ignore") or ()
    return replace(
        table, frame=table.frame.drop(map(table.require, [ignored] if isinstance(ignored, str) else ignored))
    )


class Tidy(NamedTuple):
    """One block of a source, in the tidy form that this module describes."""

    table: Table
    persons: pl.Series
    """Everyone in the block, in order, with or without a response."""
    is_wide: bool = False


class Numbered(NamedTuple):
    """A whole source in the tidy form, but with each row's person and item as positions in lists of ids."""

    table: Table
    persons: list[str]
    person: NDArray[np.int32]
    items: list[str]
    """Those that have responses."""
    item: NDArray[np.int32]
    is_wide: bool = True


def layout_of(table: Table, bank: BankIds, categories: Mapping[str, int], options: ResponseFormat) -> "Long | Wide":
    """How to read every block of a source, judged from the first."""
    table = without_ignored(table, options)
    if options.get("layout") != "long" and (grades := Grades.of(_without_summary(table), categories, options)):
        kept = {key: value for key, value in options.items() if key in ("correct", "order", "match", "other_items")}
        if options.get("match") == "position":
            items = bank.of_columns(list(grades.full_marks), table.name, options)
            counts = [categories.get(item, 2) for item in items]
            grades = replace(grades, categories=dict(zip(grades.full_marks, counts, strict=True)))
        plain = grades.plain(_without_summary(table))
        return replace(Wide.of(plain, bank, cast(ResponseFormat, kept)), grades=grades)
    if not (layout := options.get("layout")):
        starred = "*" in f"{options.get('correct')}{options.get('seconds')}"
        long = not starred and (find_column(table, "item", options) or find_column(table, "correct", options))
        layout = "long" if long else "wide"
    return Long.of(table, bank, options) if layout == "long" else Wide.of(table, bank, options)


@dataclass(frozen=True)
class Long:
    """Reads a table that has one row for each response."""

    columns: dict[str, str]
    """The source's column for each role that it has."""
    bank: BankIds
    options: ResponseFormat

    @classmethod
    def of(cls, table: Table, bank: BankIds, options: ResponseFormat) -> "Long":
        if options.get("match") == "position":
            raise DataError(f"{table.name} has a row for each response, and --match position is for a wide table")
        if options.get("blanks") == "wrong":
            raise DataError(f"{table.name} has a row for each response: give an item that was left out a blank score")
        if options.get("key") and not options.get("correct"):
            raise DataError("--key needs --correct too, to name the column of the options that were chosen")
        roles = (*USUAL_NAMES, "order", "key")
        columns = {role: column for role in roles if (column := find_column(table, role, options))}
        for role in ("person", "item", "correct"):
            if role not in columns:
                table.require(role, hint=f"Name it with --{role}, or give --layout wide if a row is a person")
        if all(map(table.find, _EXPORTED)):
            columns |= {role: column for role in ("attempt", "scored", "declined") if (column := table.find(role))}
        elif not options.get("correct"):
            refuse_key_as_scores(table, columns)
        if table.find("prior_mean"):
            columns |= {role: column for role in PRIOR_COLUMNS if (column := table.find(role))}
        others = [name for name in table.columns if name not in columns.values() and not is_unnamed(name)]
        if "seconds" not in columns and others:
            log.warning("%s has no column of times. If one of %s is, name it with --seconds", table.name, others[:20])
        return cls(columns, bank, options)

    def tidy(self, table: Table, rows_before: int) -> Tidy:
        columns = self.columns
        table = table.without_empty_rows()
        frame = {role: table.text(columns[role], required=True).cast(pl.Categorical) for role in ("person", "item")}
        persons = frame["person"].unique(maintain_order=True)
        named = frame["item"].unique(maintain_order=True).cast(pl.String).to_list()
        if len(kept := self.bank.kept(named, table.name, self.options)) < len(named):
            keep = table.text(columns["item"]).is_in(kept)
            table = table.filter(keep)
            frame = {role: ids.filter(keep) for role, ids in frame.items()}
        if "key" in columns:
            score, not_given = keyed_scores(table, columns["correct"], columns["key"], self.options)
        else:
            score, not_given = cells.scores(table, columns["correct"], self.options)
        frame["score"] = pl.Series(score, nan_to_null=True).cast(pl.Int8)
        if "attempt" in columns:
            attempts = table.numbers(columns["attempt"], required=True)
            table.refuse(attempts < 1, columns["attempt"], "is no attempt: they are numbered from 1")
            frame["attempt"] = pl.Series(attempts).cast(pl.Int32)
        if "scored" in columns:
            frame["scored"] = pl.Series(table.flags(columns["scored"]) != 0)
        if "prior_mean" in columns:
            blank = np.full(len(table), np.nan)
            for role in PRIOR_COLUMNS:
                frame[role] = pl.Series(table.numbers(columns[role]) if role in columns else blank)
        if "timeout" in columns:
            timeout = table.flags(columns["timeout"]) == 1
            frame["timeout"] = pl.Series(timeout)
            not_given = not_given & ~timeout
        if "declined" in columns:
            not_given = not_given | (table.flags(columns["declined"]) == 1)
        if "seconds" in columns:
            frame["seconds"] = pl.Series(cells.times(table, columns["seconds"], self.options, not_given))
        if "time_limit" in columns:
            frame["time_limit"] = pl.Series(time_limits(table, columns["time_limit"]))
        if "order" in columns:
            frame["order"] = pl.Series(cells.sort_keys(table, columns["order"]))
        return Tidy(replace(table, frame=pl.DataFrame(frame)).filter(~not_given), persons)


@dataclass(frozen=True)
class Wide:
    """Reads a table that has one row for each person.

    A blank is an item that was not given, unless it has a time: then it is a skip.
    """

    person: str | None
    order: str | None
    time_limit: str | None
    items: list[str]
    scores: list[str]
    times: list[str | None]
    options: ResponseFormat
    grades: Grades | None = None

    @classmethod
    def of(cls, table: Table, bank: BankIds, options: ResponseFormat) -> "Wide":
        if options.get("key"):
            raise DataError(f"{table.name} has a row for each person, and --key names a column of a long table")
        person = find_column(table, "person", options) or (unnamed(0) if unnamed(0) in table.columns else None)
        order, limit = (find_column(table, role, options) for role in ("order", "time_limit"))
        columns = [name for name in table.columns if name not in (person, order, limit) and not is_unnamed(name)]
        scores, times = scores_and_times(table, columns, options)
        if person:  # or else a column of text may be the ids, under a name that we do not know
            remarks = {stem for stem in scores.keys() - times.keys() if cells.is_prose(table, scores[stem], options)}
            scores = {stem: name for stem, name in scores.items() if stem not in remarks}
        elif (first := next(iter(scores.values()), None)) and cells.is_prose(table, first, options):
            cells.scores(table, first, options, _NO_ITEM)  # refuses it, before it could be left out as an item
        if not scores or (options.get("seconds") and not times.keys() & scores.keys()):
            raise DataError(
                f"{table.name} has no columns of scores, or none that pair with its times. With a row for each person, "
                "name them by patterns such as --correct 'Y*' --seconds 'RT*', where the star stands for the item. "
                "Scores must be numbers, not words such as 'Never'"
            )
        if unread := sorted(set(columns) - {*scores.values(), *map(times.get, scores)}):
            log.warning("%s: left out %s, which belong to no item", table.name, ", ".join(unread[:20]))
        items = bank.of_columns([item_id(*pair, bank.ids) for pair in scores.items()], table.name, options)
        kept = set(bank.kept(items, table.name, options))
        stems = {item: stem for item, stem in zip(items, scores, strict=True) if item in kept}
        if len(set(items)) < len(items):
            raise DataError(f"{table.name}: two columns are of one item. Leave one out with --ignore")
        covariates = [item for item in stems if name_key(item) in _COVARIATES and item not in bank.ids]
        if covariates and not options.get("correct"):
            raise DataError(
                f"{table.name}: column {covariates[0]!r} seems to describe the people. Leave it out with "
                f"--ignore {covariates[0]}, or give --correct '*' if it is an item"
            )
        read = [scores[stem] for stem in stems.values()]
        return cls(person, order, limit, list(stems), read, list(map(times.get, stems.values())), options)

    def tidy(self, table: Table, rows_before: int) -> Tidy:
        if self.person or self.grades:  # or else the rows are numbered, and an empty one is a person too
            table = _without_summary(table, None if self.grades else self.person, warn=True)
        else:
            _warn_of_empty_lines(table)
        if self.grades:
            self.grades.warn_of_unmarked(table)
            table = self.grades.plain(table)
        score, seconds = np.full((2, len(self.items), len(table)), np.nan)
        not_given = np.zeros(score.shape, bool)
        for items, stack in _stacks(table, self.scores):
            read = cells.scores(stack, stack.columns[0], self.options, _NO_ITEM)
            score[items], not_given[items] = (values.reshape(len(items), len(table)) for values in read)
        for items, stack in _stacks(table, self.times):
            times = cells.times(stack, stack.columns[0], self.options, not_given[items].ravel())
            seconds[items] = times.reshape(len(items), len(table))
        given = ~np.isnan(score) | (seconds > 0)
        if self.options.get("blanks") == "wrong":
            given |= ~not_given & given.any(axis=0)  # someone without any answer was absent
        row, item = np.nonzero(given.T)
        numbers = pl.int_range(rows_before + 1, rows_before + 1 + len(table), eager=True).cast(pl.String)
        persons = (table.text(self.person, required=True) if self.person else numbers).cast(pl.Categorical)
        frame = {
            "person": persons.gather(row),
            "item": pl.Series(self.items, dtype=pl.Enum(self.items)).gather(item),
            "score": pl.Series(score[item, row], nan_to_null=True).cast(pl.Int8),
            "seconds": pl.Series(seconds[item, row]),
        }
        if self.time_limit:
            frame["time_limit"] = pl.Series(time_limits(table, self.time_limit)[row])
        if self.order:
            frame["order"] = pl.Series(cells.sort_keys(table, self.order)[row])
        return Tidy(replace(table, frame=pl.DataFrame(frame), lines=table.lines[row]), persons)


def _warn_of_empty_lines(table: Table) -> None:
    """People without ids are numbered by row, so it matters whether an empty line stood for someone."""
    breaks = table.frame.select(pl.sum_horizontal(pl.lit(0), pl.col(pl.String).str.count_matches("\n"))).to_series()
    next_lines = table.lines + 1 + breaks.to_numpy()
    if (gaps := table.lines[1:] > next_lines[:-1]).any():
        log.warning(
            "%s: line %d is empty and is not counted as a person. If it is one, fill it with separators or NA",
            table.name,
            next_lines[gaps.argmax()],
        )


def _without_summary(table: Table, person: str | None = None, warn: bool = False) -> Table:
    """The table without empty rows, and without closing rows that hold a total or a note.

    `person` is the column of ids. Without one, the table is taken to be a Moodle export.
    """
    table = table.without_empty_rows()
    rows = table.frame.tail(_CLOSING_ROWS).rows(named=True)
    usual = len(_words(table.frame.row(0))) if rows else 0
    kept = len(table)
    for row in reversed(rows):
        words = _words(row.values())
        filled = sum(cell is not None for cell in row.values())
        labels = [row[table.columns[0]] if row[person] is None else row[person]] if person else words
        is_total = any(_SUMMARY.fullmatch(str(label)) for label in labels)
        is_note = filled == 1 and bool(_NOTE.search(str(row[person or table.columns[0]] or "")))
        is_moodles_average = not person and len(words) == 1 < usual - 1  # in any language
        if not (is_total or is_note or is_moodles_average):
            break
        kept -= 1
        if warn:
            log.warning("%s is a total or a note, and is passed over", table.place(kept))
    return table.filter(np.arange(len(table)) < kept)


def _words(row: Iterable[object]) -> list[str]:
    return [cell for cell in row if isinstance(cell, str) and any(map(str.isalpha, cell))]


def _stacks(table: Table, columns: Sequence[str | None]) -> Iterator[tuple[list[int], Table]]:
    """The columns joined by type and unit, with their positions: one long column is read faster than many short."""
    types = table.frame.schema
    groups = defaultdict(list)
    for position, column in enumerate(columns):
        if column:
            groups[types[column], named_milliseconds(column)].append(position)
    for positions in groups.values():
        yield positions, table.stacked([str(columns[position]) for position in positions])
