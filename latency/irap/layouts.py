"""The layouts in which IRAP trials come, each turned into the same few columns."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Literal

import numpy as np
import polars as pl

from tempocat.compiled import Floats
from tempocat.errors import DataError
from tempocat.latency.labels import labels
from tempocat.tables import Table
from tempocat.tables.table import name_key

log = logging.getLogger(__name__)

# Each role's usual names, best first. The two-letter ones are those of the PI-IRAP app.
USUAL_NAMES = {
    "person": ("person", "person_id", "participant", "participant_id", "subject", "subject_id", "unique_id", "id"),
    "session": ("session", "timepoint"),
    "phase": ("phase", "practice", "is_practice"),
    "block_pair": ("block_pair", "test_block_pair", "pair", "pr"),
    "block_type": ("block_type", "consistency", "consistent", "is_consistent", "cr"),
    "trial_type": ("trial_type", "tt"),
    "trial": ("trial", "trial_number", "trial_n", "trial_index", "trial_order", "tn"),
    "rt": (
        *(f"{noun}{unit}" for noun in ("rt", "latency", "response_time", "reaction_time") for unit in ("", "s", "ms")),
        *("rt_sec", "rt_seconds", "seconds", "la"),
    ),
    "correct": ("correct", "accuracy", "acc", "co"),
}
_CONSISTENT = ("consistent", "con", "cons", "c", "congruent", "compatible", "a", "blocka")
_INCONSISTENT = ("inconsistent", "incon", "incons", "inc", "i", "incongruent", "incompatible", "b", "blockb")
_YES_OR_NO_COLUMNS = ("consistent", "isconsistent", "cr", "practice", "ispractice")
_OTHER_PART = "If the column means something else, leave it out with --ignore"
_MISSING_CODES = (999, 9999, 99999, 999999)


@dataclass(frozen=True)
class Format:
    """The user's options for reading a file of trials: its columns, labels and unit of time."""

    columns: Mapping[str, str] = field(default_factory=dict)
    consistent: str | None = None
    time_unit: Literal["s", "ms"] | None = None
    ignore: Sequence[str] = ()
    header: bool | None = None
    needs_accuracy: bool = False
    """Otherwise no score depends on the `correct` column, and one that is not all ones and zeros is passed over."""

    def __post_init__(self) -> None:
        for role in self.columns.keys() - USUAL_NAMES.keys():
            raise DataError(f"no column plays the part {role!r}; the parts are {', '.join(USUAL_NAMES)}")
        if self.time_unit not in ("s", "ms", None):
            raise DataError(f"the time unit is 's' or 'ms', not {self.time_unit!r}")

    def find(self, table: Table, role: str) -> str | None:
        if role in self.columns:
            return table.require(self.columns[role])
        return next(filter(None, map(table.find, USUAL_NAMES[role])), None)

    def require(self, table: Table, role: str) -> str:
        return self.find(table, role) or table.require(role, hint=f"Name it with --column {role}=NAME")


def tidy(table: Table, form: Format) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The `person` and `session` of every run in the table, and the trials of its test blocks.

    A trial has those two, `pair`, `inconsistent`, `trial_type`, `trial`, `seconds`, `correct` and its `line`.
    What the table does not hold is null.
    """
    table = replace(table, frame=table.frame.drop(map(table.require, form.ignore)))
    is_psychopy = table.find("required_response_A.rt") or table.find("required_response_B.rt")
    runs, test, trials = _open_source(table, form) if is_psychopy else _one_row_a_trial(table, form)
    columns = runs.filter(test).with_columns(**trials)
    numbers = pl.col("trial", "seconds", "correct").cast(pl.Float64).fill_nan(None)
    return runs.unique(maintain_order=True), columns.with_columns(numbers)


_Parts = tuple[pl.DataFrame, pl.Series, dict[str, pl.Series]]


def _one_row_a_trial(table: Table, form: Format) -> _Parts:
    person = table.text(form.require(table, "person"), required=True)
    runs = pl.DataFrame({"person": person, "session": _text(table, form.find(table, "session"), required=False)})
    test = _is_test(table, form)
    table = table.filter(test)
    trial = form.find(table, "trial")
    nothing = np.full(len(table), np.nan)
    trials = {
        "pair": _text(table, form.find(table, "block_pair")),
        "inconsistent": _is_inconsistent(table, form.require(table, "block_type"), form.consistent),
        "trial_type": _text(table, form.find(table, "trial_type")),
        "trial": pl.Series(table.numbers(trial, hint=_OTHER_PART) if trial else nothing),
        "seconds": pl.Series(_seconds(table, form.require(table, "rt"), person.filter(test), form.time_unit)),
        "correct": pl.Series(_accuracy(table, form)),
        "line": pl.Series(table.lines),
    }
    return runs, test, trials


def _accuracy(table: Table, form: Format) -> Floats:
    try:
        if column := form.find(table, "correct"):
            return table.flags(column)
    except DataError as error:
        if form.needs_accuracy:
            raise DataError(f"{error}. Name another with --column correct=NAME, or drop --min-accuracy") from None
        if "correct" in form.columns:
            raise
    return np.full(len(table), np.nan)


def _open_source(table: Table, form: Format) -> _Parts:
    """Read the output of the Open Source IRAP (PsychoPy).

    It has columns for rule A and for rule B, and has those of test blocks only if the person reached one.
    """

    def numbers(name: str) -> pl.Series:
        column = table.find(name)
        return pl.Series(table.numbers(column) if column else np.full(len(table), np.nan), nan_to_null=True)

    rule = name_key(form.consistent or "A")
    if rule not in ("a", "b"):
        raise DataError(f"{table.name}: the Open Source IRAP's blocks are A and B, not {form.consistent!r}")
    table = table.filter(
        numbers("required_response_A.rt").is_not_null() | numbers("required_response_B.rt").is_not_null()
    )
    person = _text(table, form.find(table, "person"), required=False).fill_null(PurePath(table.name).stem)
    session = [_text(table, table.find(name), required=False) for name in ("stimulus_file", "date")]
    runs = pl.select(person=person, session=pl.concat_str(session, separator=" ", ignore_nulls=True))
    test = numbers("test_blocks.thisRepN").is_not_null()
    table = table.filter(test)
    under_a = numbers("required_response_A.rt")
    trials = {
        "pair": (numbers("test_blocks.thisRepN") + 1).cast(pl.Int64).cast(pl.String),
        "inconsistent": under_a.is_null() == (rule == "a"),
        "trial_type": _text(table, form.require(table, "trial_type")),
        "trial": pl.repeat(None, len(table), eager=True),
        "seconds": under_a.fill_null(numbers("required_response_B.rt")),
        # The "feedback response" is the wrong key, so its success is an error.
        "correct": 1 - numbers("feedback_response_A.corr").fill_null(numbers("feedback_response_B.corr")),
        "line": pl.Series(table.lines),
    }
    return runs, test, trials


def _text(table: Table, column: str | None, required: bool = True) -> pl.Series:
    if column is None:
        return pl.repeat(None, len(table), dtype=pl.String, eager=True)
    text = labels(table, column)
    if required:
        table.refuse(text.is_null(), column, f"is not allowed in a test trial. {_OTHER_PART}")
    return text


def _meanings(table: Table, column: str, yes: str, no: str, fault: str) -> pl.Series:
    """Whether each cell matches the pattern `yes`. A cell that matches neither `yes` nor `no` is refused.

    The patterns see only a cell's letters, in lower case, and its digits.
    """
    cells = table.text(column, required=True)
    written = cells.unique()
    keys = pl.Series([name_key(cell) for cell in written], dtype=pl.String)
    is_yes = cells.is_in(written.filter(keys.str.contains(yes)).implode())
    table.refuse(~is_yes & ~cells.is_in(written.filter(keys.str.contains(no)).implode()), column, fault)
    return is_yes


def _is_test(table: Table, form: Format) -> pl.Series:
    column = form.find(table, "phase")
    if column is None:
        _refuse_unmarked_practice(table, form)
        pair = form.find(table, "block_pair")
        if pair and (labels(table, pair) == "0").any():
            log.warning("%s has no phase column, so block pair 0 is scored as a test pair", table.name)
        return pl.repeat(True, len(table), eager=True)
    if name_key(column) in _YES_OR_NO_COLUMNS:
        return pl.Series(table.flags(column, required=True) == 0)
    return _meanings(table, column, "^test", "^(prac|train|warm)", f"is neither 'test' nor 'practice'. {_OTHER_PART}")


def _refuse_unmarked_practice(table: Table, form: Format) -> None:
    """Without a phase column every row is scored, so no other column may say that some are practice."""
    for column in table.frame.select(pl.col(pl.String)).columns:
        practice = table.frame[column].str.contains(r"(?i)^(prac|practice|practise)([\W_\d]|block|$)")
        if column != form.find(table, "person") and practice.any() and not practice.all(ignore_nulls=False):
            advice = f"If it tells practice from test trials, give --column 'phase={column}'; if not, --ignore it"
            table.refuse(practice, column, f"would be scored as a test trial. {advice}")


def _is_inconsistent(table: Table, column: str, consistent: str | None) -> pl.Series:
    if consistent is not None:
        keys = _text(table, column).str.to_lowercase()
        found = keys.unique().sort().to_list()
        if found and (consistent.lower() not in found or len(found) > 2):
            raise DataError(
                f"{table.name}: column {column!r} should hold {consistent!r} and one other label, "
                f"but holds {', '.join(found[:10])}"
            )
        return keys != consistent.lower()
    if name_key(column) in _YES_OR_NO_COLUMNS:
        return pl.Series(table.flags(column, required=True) == 0)
    fault = "is neither 'consistent' nor 'inconsistent'. Give the consistent blocks' label with --consistent"
    return _meanings(table, column, f"^({'|'.join(_INCONSISTENT)})$", f"^({'|'.join(_CONSISTENT)})$", fault)


def _seconds(table: Table, column: str, person: pl.Series, unit: str | None) -> Floats:
    """Latencies in seconds, NaN where none was recorded. Without a `unit`, their size tells ms from s."""
    times = table.numbers(column)
    table.refuse(times < 0, column, "is negative. Leave the cell blank if no latency was recorded")
    times[times == 0] = np.nan
    if unit is None and not np.isnan(times).all():
        usual = float(np.nanmedian(times))
        advice = "Say which unit the whole file has with --time-unit s or --time-unit ms"
        if 20 < usual < 80:
            raise DataError(f"{table.name}: the median latency, {usual:g}, suits no usual unit. {advice}")
        unit = "s" if usual <= 20 else "ms"
        foreign = (times > 100) if unit == "s" else (times < 20) & (times % 1 != 0)
        if foreign.any():
            many = pl.DataFrame({"person": person, "foreign": foreign}).select(pl.mean("foreign").over("person") > 0.1)
            fault = f"and many of this person's latencies are in another unit than the file's median. {advice}"
            table.refuse(foreign & many.to_series().to_numpy(), column, fault)
    seconds = times / 1000 if unit == "ms" else times
    is_code = np.isin(times, _MISSING_CODES) & (seconds > 60)
    table.refuse(is_code, column, "looks like a code for a missing latency. Leave the cell blank")
    return seconds
