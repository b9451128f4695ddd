"""Moodle's export of quiz grades: a row for each attempt, and a column of marks such as `Q. 1 /2.00` a question."""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tempocat.bank.files.formats import ResponseFormat
from tempocat.bank.files.responses import cells
from tempocat.tables import Table

log = logging.getLogger(__name__)

_QUESTION = re.compile(r"[^\W\d]+\.? ?\d+\w? ?/ ?(\d+[.,]\d+)")
_NOT_MARKED = dict.fromkeys(("requires grading", "not yet graded"), np.nan)
_PARTIAL = (
    "is neither 0 nor full marks. Give --partial-marks wrong to count only full marks as right, or"
    " --partial-marks points if whole marks are the categories of a partial-credit item"
)


@dataclass(frozen=True)
class Grades:
    """Turns an export into a plain wide table, with a `person` column and a column of scores a question."""

    full_marks: dict[str, float]
    """By column."""
    names: list[str]
    """The columns that together identify a person."""
    categories: Mapping[str, int]
    options: ResponseFormat

    @classmethod
    def of(cls, table: Table, categories: Mapping[str, int], options: ResponseFormat) -> "Grades | None":
        """The reader for a Moodle export; None if the table is not one."""
        found = filter(None, map(_QUESTION.fullmatch, table.columns))
        full_marks = {match[0]: float(match[1].replace(",", ".")) for match in found}
        if not full_marks:
            return None
        scored = {column: marks for column, marks in full_marks.items() if marks}  # the others cannot be got right
        return cls(scored, _person_columns(table, list(full_marks), options), categories, options)

    def warn_of_unmarked(self, table: Table) -> None:
        """An answer that awaits a teacher's mark is left out, so its person's score is not final."""
        cells_by_column = [table.text(column).str.to_lowercase() for column in self.full_marks]
        unmarked = np.sum([text.is_in(list(_NOT_MARKED)).fill_null(False).to_numpy() for text in cells_by_column], 0)
        if unmarked.any():
            log.warning(
                "%s: an answer still requires grading, and its person is scored without it (such answers: %d)",
                table.place(int(unmarked.nonzero()[0][0])),
                unmarked.sum(),
            )

    def plain(self, table: Table) -> Table:
        """The export as a wide table of scores.

        A dash is an unanswered question, which earns 0. A row of dashes is an attempt that was never submitted.
        """
        codes = cells.spelt_codes(self.options.get("missing")).to_list()
        dashes = {column: (table.text(column) == "-").fill_null(False).to_numpy() for column in self.full_marks}
        unanswered_is_zero = ~np.all(list(dashes.values()), axis=0) & ("-" not in codes)
        frame = {}
        for column, full in self.full_marks.items():
            marks = table.numbers(column, words=_NOT_MARKED | dict.fromkeys(codes, np.nan))
            marks[dashes[column] & unanswered_is_zero] = 0.0
            rule = self.options.get("partial_marks")
            if rule is None and self.categories.get(column, 2) == full + 1 > 2:
                rule = "points"
            if rule is None:
                table.refuse((marks != 0) & (marks != full) & ~np.isnan(marks), column, _PARTIAL)
            scores = marks if rule == "points" else np.where(np.isnan(marks), np.nan, marks >= full)
            frame[column] = pl.Series(scores, nan_to_null=True)
        if self.names:
            parts = [table.text(column) for column in self.names]
            frame["person"] = pl.select(pl.concat_str(parts, separator=", ", ignore_nulls=True)).to_series()
            table.refuse(frame["person"] == "", self.names[0], "names nobody. Choose the ids with --person")
        if order := self.options.get("order"):
            frame[order] = table.frame[table.require(order)]
        return replace(table, frame=pl.DataFrame(frame))


def _person_columns(table: Table, questions: list[str], options: ResponseFormat) -> list[str]:
    """A column of ids that everyone has, or else the names. The email address is found in any language."""
    if named := options.get("person"):
        return [table.require(named)]
    texts = {column: table.text(column) for column in table.columns if column not in questions}
    complete = [column for column, text in texts.items() if not text.has_nulls()]
    ids = [table.find(name) for name in ("person", "ID number", "Username")]
    ids += [column for column in complete if texts[column].str.contains("@").all()]
    if chosen := next((column for column in ids if column in complete), None):
        return [chosen]
    return [column for column in map(table.find, ("Surname", "Last name", "First name")) if column] or [*texts][:1]
