"""Long and wide response tables, each brought to one tidy form.

A tidy table has a row a response, with the columns `person`, `item`, `score` (null for a blank) and `seconds`, and
if the source has them `time_limit`, `timeout` and `order`. Its lines are those of the source.
"""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tempocat.bank.files import cells
from tempocat.bank.files.formats import ResponseFormat
from tempocat.errors import DataError
from tempocat.tables import Table
from tempocat.tables.table import is_unnamed, unnamed

log = logging.getLogger(__name__)


def _with_ids(*nouns: str) -> tuple[str, ...]:
    return tuple(noun + ending for noun in nouns for ending in ("", "_id"))


def _with_units(*nouns: str) -> tuple[str, ...]:
    return tuple(noun + unit for noun in nouns for unit in ("", "_s", "_sec", "_secs", "_seconds", "_ms", "_msec"))


# Each role's usual names, best first. Two columns of one rank are ambiguous, and the user is asked.
USUAL_NAMES: dict[str, Sequence[tuple[str, ...]]] = {
    "person": (
        _with_ids("person"),
        _with_ids("examinee", "candidate", "participant", "respondent", "student", "learner", "test_taker", "user"),
        (*_with_ids("subject", "subj"), "pid"),
        ("id",),
    ),
    "item": (_with_ids("item"), (*_with_ids("question", "problem", "task"), "item_name", "item_code", "qid")),
    "correct": (
        ("correct",),
        ("is_correct", "accuracy", "acc"),
        ("score", "item_score", "points"),
        ("resp", "response", "answer"),
    ),
    "seconds": (
        ("seconds",),
        _with_units("rt"),
        (*_with_units("response_time", "resp_time", "reaction_time", "latency"), "milliseconds", "ms", "secs"),
        _with_units("time", "duration", "elapsed", "elapsed_time", "time_taken", "time_spent"),
    ),
    "time_limit": (_with_units("time_limit"), _with_units("limit")),
    "timeout": (("timeout",), ("timed_out", "is_timeout")),
}
_NAMED_BY_OPTION = ("person", "item", "correct", "seconds", "order")
_TIME_WORD = r"(?:rt|(?:response.?)?time|seconds|secs?|i?dur(?:ation)?|latency|ms)(?:[\W_]+ms\)?)?"
_TIME_COLUMN = re.compile(rf"(?i)(?:{_TIME_WORD}[\W_]*|t[\W_]+)(\w.*)|(.*?[^\W_])[\W_]*{_TIME_WORD}")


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


def layout_of(table: Table, options: ResponseFormat) -> "Long | Wide":
    """How to read every block of a source, judged from the first."""
    table = without_ignored(table, options)
    if not (layout := options.get("layout")):
        starred = "*" in f"{options.get('correct')}{options.get('seconds')}"
        long = not starred and (find_column(table, "item", options) or find_column(table, "correct", options))
        layout = "long" if long else "wide"
    return Long.of(table, options) if layout == "long" else Wide.of(table, options)


@dataclass(frozen=True)
class Long:
    """One row a response."""

    columns: dict[str, str]
    """The source's column for each role that it has."""
    options: ResponseFormat

    @classmethod
    def of(cls, table: Table, options: ResponseFormat) -> "Long":
        columns = {role: column for role in (*USUAL_NAMES, "order") if (column := find_column(table, role, options))}
        for role in ("person", "item", "correct"):
            if role not in columns:
                table.require(role, hint=f"Name it with --{role}, or give --layout wide if a row is a person")
        others = [name for name in table.columns if name not in columns.values() and not is_unnamed(name)]
        if "seconds" not in columns and others:
            log.warning("%s has no column of times. If one of %s is, name it with --seconds", table.name, others[:20])
        return cls(columns, options)

    def tidy(self, table: Table, rows_before: int) -> Table:
        columns = self.columns
        score, not_given = cells.scores(table, columns["correct"], self.options)
        frame = {role: table.text(columns[role], required=True).cast(pl.Categorical) for role in ("person", "item")}
        frame["score"] = pl.Series(score, nan_to_null=True).cast(pl.Int8)
        if "timeout" in columns:
            timeout = table.flags(columns["timeout"]) == 1
            frame["timeout"], not_given = pl.Series(timeout), not_given & ~timeout
        if "seconds" in columns:
            frame["seconds"] = pl.Series(cells.times(table, columns["seconds"], self.options, not_given))
        if "time_limit" in columns:
            frame["time_limit"] = pl.Series(cells.time_limits(table, columns["time_limit"]))
        if "order" in columns:
            frame["order"] = pl.Series(cells.sort_keys(table, columns["order"]))
        return replace(table, frame=pl.DataFrame(frame)).filter(~not_given)


@dataclass(frozen=True)
class Wide:
    """One row a person. A blank is an item that was not given, unless it has a time: then it is a skip."""

    person: str | None
    order: str | None
    time_limit: str | None
    items: list[str]
    scores: list[str]
    times: list[str | None]
    options: ResponseFormat

    @classmethod
    def of(cls, table: Table, options: ResponseFormat) -> "Wide":
        person = find_column(table, "person", options) or (unnamed(0) if unnamed(0) in table.columns else None)
        order, limit = (find_column(table, role, options) for role in ("order", "time_limit"))
        columns = [name for name in table.columns if name not in (person, order, limit) and not is_unnamed(name)]
        scores, times = _scores_and_times(table, columns, options)
        if person:  # or else a column of text may be the ids, under a name that we do not know
            remarks = {stem for stem in scores.keys() - times.keys() if cells.is_prose(table, scores[stem], options)}
            scores = {stem: name for stem, name in scores.items() if stem not in remarks}
        if not scores or (options.get("seconds") and not times.keys() & scores.keys()):
            raise DataError(
                f"{table.name} has no columns of scores, or none that pair with its times. With a row for each person, "
                "name them by patterns such as --correct 'Y*' --seconds 'RT*', where the star stands for the item"
            )
        if unread := sorted(set(columns) - {*scores.values(), *map(times.get, scores)}):
            log.warning("%s: left out %s, which belong to no item", table.name, ", ".join(unread[:20]))
        items = [_item_id(stem, column) for stem, column in scores.items()]
        return cls(person, order, limit, items, list(scores.values()), list(map(times.get, scores)), options)

    def tidy(self, table: Table, rows_before: int) -> Table:
        score, seconds = np.full((2, len(self.items), len(table)), np.nan)
        hint = ". If the column is no item, leave it out with --ignore, or name its role with --person or --item"
        not_given = np.zeros(score.shape, bool)
        for items, stack in _stacks(table, self.scores):
            read = cells.scores(stack, stack.columns[0], self.options, hint)
            score[items], not_given[items] = (values.reshape(len(items), len(table)) for values in read)
        for items, stack in _stacks(table, self.times):
            times = cells.times(stack, stack.columns[0], self.options, not_given[items].ravel())
            seconds[items] = times.reshape(len(items), len(table))
        row, item = np.nonzero((~np.isnan(score) | (seconds > 0)).T)
        numbers = pl.int_range(rows_before + 1, rows_before + 1 + len(table), eager=True).cast(pl.String)
        persons = table.text(self.person, required=True) if self.person else numbers
        frame = {
            "person": persons.cast(pl.Categorical).gather(row),
            "item": pl.Series(self.items, dtype=pl.Enum(self.items)).gather(item),
            "score": pl.Series(score[item, row], nan_to_null=True).cast(pl.Int8),
            "seconds": pl.Series(seconds[item, row]),
        }
        if self.time_limit:
            frame["time_limit"] = pl.Series(cells.time_limits(table, self.time_limit)[row])
        if self.order:
            frame["order"] = pl.Series(cells.sort_keys(table, self.order)[row])
        return replace(table, frame=pl.DataFrame(frame), lines=table.lines[row])


def _stacks(table: Table, columns: Sequence[str | None]) -> Iterator[tuple[list[int], Table]]:
    """The columns joined by type and unit, with their positions: one long column is read faster than many short."""
    types, groups = table.frame.schema, defaultdict(list)
    for position, column in enumerate(columns):
        if column:
            groups[types[column], cells.named_milliseconds(column)].append(position)
    for positions in groups.values():
        yield positions, table.stacked([str(columns[position]) for position in positions])


def _scores_and_times(
    table: Table, columns: Sequence[str], options: ResponseFormat
) -> tuple[dict[str, str], dict[str, str]]:
    """The columns of scores and of times, each by the stem that names its item."""
    time_pattern = options.get("seconds") or _time_pattern(columns)
    times = _matches(time_pattern, columns) if time_pattern else {}
    timed = set(times.values())
    others = [name for name in columns if name not in timed]
    scores = _matches(options.get("correct") or _score_pattern(table, others, times), others)
    stems = {stem.casefold(): stem for stem in scores}
    paired = {stem if stem in scores else stems.get(stem.casefold(), stem): name for stem, name in times.items()}
    if options.get("seconds") or paired.keys() & scores.keys():
        return scores, paired
    return _matches(options.get("correct") or "*", columns), {}  # an item called "heart" only looks like a time


def _item_id(stem: str, column: str) -> str:
    """A bare number makes a poor id: the item of Y1 and RT1 is Y1, and that of Q1_score and Q1_rt is Q1."""
    return column if stem.isdigit() and column.endswith(stem) else stem


def _matches(pattern: str, columns: Sequence[str]) -> dict[str, str]:
    """The columns that fit a pattern, by what its star stands for."""
    before, _, after = pattern.partition("*")
    expression = re.compile(f"{re.escape(before)}(.+){re.escape(after)}", re.IGNORECASE)
    return {match[1]: column for column in columns if (match := expression.fullmatch(column))}


def _time_pattern(columns: Sequence[str]) -> str | None:
    """The commonest way in which columns are marked as times, such as `RT*` or `*_time`."""
    patterns = Counter(
        f"{column[: match.start(match.lastindex)]}*{column[match.end(match.lastindex) :]}"
        for column in columns
        if (match := _TIME_COLUMN.fullmatch(column)) and match.lastindex
    )
    return patterns.most_common(1)[0][0] if patterns else None


def _score_pattern(table: Table, columns: Sequence[str], times: dict[str, str]) -> str:
    """The pattern whose columns pair up with the most time columns."""
    if not times:
        return "*"
    stem = next(iter(times))
    candidates = {
        f"{column[: at.start()]}*{column[at.end() :]}"
        for column in columns
        for at in re.finditer(re.escape(stem), column, re.IGNORECASE)
    }
    timed = set(map(str.casefold, times))
    pairs = {pattern: len(timed & set(map(str.casefold, _matches(pattern, columns)))) for pattern in sorted(candidates)}
    best = [pattern for pattern, count in pairs.items() if count == max(pairs.values())]
    if len(best) > 1:
        raise DataError(f"{table.name}: the scores could be in {best[0]} or {best[1]}. Choose one with --correct")
    return best[0] if best else "*"
