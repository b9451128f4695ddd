"""Reading a bank: one row an item, in tempocat's columns or another tool's."""

import logging
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from math import isnan
from typing import Any, NamedTuple, Unpack, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tempocat.bank.files.banks.columns import ID_NAMES, BankColumns, Numbers, listed, read_bank_table
from tempocat.bank.files.banks.dialects import TESTDESIGN_CODES, Parameters, read_parameters
from tempocat.bank.files.banks.metric import Metric, read_metric
from tempocat.bank.files.banks.mistakes import check_unread_columns, refuse_footer, slope_advice, warn_of_failed_lookups
from tempocat.bank.files.banks.steps import number_lists
from tempocat.bank.files.formats import BankFormat, check_options
from tempocat.bank.files.usual_names import USUAL_NAMES, time_limits
from tempocat.bank.item_times import TIME_COLUMNS
from tempocat.bank.items import Item, Model, Status
from tempocat.errors import DataError
from tempocat.tables import Source, Table
from tempocat.tables.table import NO_VALUE, is_unnamed, name_key, spelt_alike

log = logging.getLogger(__name__)

FIGURES = (
    "responses",
    "rapid_guesses",
    "exposure_rate",
    "criterion",
    "time_slope_se",
    "time_intercept_se",
    "guessing_se",
    "steps_se",
)
"""Columns that tempocat's exports add. They describe one moment, so they do not come back as attributes."""

_MODELS: dict[str, Model] = {
    **{model.value: model for model in Model},
    **dict.fromkeys(("rasch", "1pl", "2pl", "3pl", "4pl"), Model.LOGISTIC),
    "gpc": Model.GPCM,
    "pc": Model.PCM,
    **dict.fromkeys(("gr", "graded"), Model.GRM),
    "cisrt": Model.WEIGHTED,
}
_UNIT_SLOPE = ("rasch", "1pl", "pcm", "pc")
_STATUSES: dict[str, Status] = {
    **{status.value: status for status in Status},
    **dict.fromkeys(("operational", "scored", "active"), Status.PRODUCTION),
    **dict.fromkeys(("pilot", "fieldtest"), Status.PRETEST),
}
_LIMIT_NAMES = ("time_limit", "time_limit_s", "time_limit_sec", "time_limit_seconds", "time_limit_ms", "limit")


def read_bank(source: Source | Sequence[Item], **options: Unpack[BankFormat]) -> list[Item]:
    """Read a bank as tempocat, catR, mirt, TestDesign or NAEP writes it. Items without ids are numbered from "1".

    Raises `DataError`, naming the line, for an impossible item, a repeated id or a column that could mean two things.
    """
    return _read(source, options, uncalibrated=False).items


class ItemList(NamedTuple):
    """The items that are to be calibrated."""

    items: list[Item]
    field_tested: frozenset[str] = frozenset()
    """The ids of those that were seeded, unscored, among a form's operational items."""


def read_item_list(source: Source | Sequence[Item], **options: Unpack[BankFormat]) -> ItemList:
    """As `read_bank`, but also takes the list of a form's items, which calls some scored and gives no parameters."""
    return _read(source, options, uncalibrated=True)


def _read(source: Source | Sequence[Item], options: BankFormat, uncalibrated: bool) -> ItemList:
    check_options(options, BankFormat)
    if isinstance(source, list | tuple) and source and all(isinstance(item, Item) for item in source):
        if given := [name for name, value in options.items() if value]:
            raise DataError(f"{given[0]} says how to read a bank's file or table, and these items are read already")
        if repeated := [name for name, count in Counter(item.id for item in source).items() if count > 1]:
            raise DataError(f"the bank has item {repeated[0]!r} more than once")
        return ItemList(list(source))
    table = _without_prefix(read_bank_table(cast(Source, source), options))
    fields = _fields(table, options)
    statuses, field_tested = fields["status"], frozenset[str]()
    if uncalibrated and Status.PRODUCTION in statuses and not any(fields["discrimination"]):
        field_tested = frozenset(
            id for id, status in zip(fields["id"], statuses, strict=True) if status is Status.PRETEST
        )
        fields["status"] = [None if status is Status.PRODUCTION else status for status in statuses]
    items = []
    for row, values in enumerate(zip(*fields.values(), strict=True)):
        try:
            items.append(Item(**dict(zip(fields, values, strict=True))))
        except DataError as error:
            raise DataError(f"{table.place(row)}: {error}") from None
    return ItemList(items, field_tested)


def _without_prefix(table: Table) -> Table:
    """Saved whole, mirt's `coef(model, simplify = TRUE)` calls its columns items.a1, items.d and so on."""
    names = {column: column.removeprefix("items.") for column in table.columns}
    return replace(table, frame=table.frame.rename(names)) if len(set(names.values())) == len(names) else table


def _fields(whole: Table, options: BankFormat) -> dict[str, list[Any]]:
    """For each field of `Item`, a list with one value for each item."""
    declared = [*map(whole.require, listed(options.get("as_attribute")))]
    declared += BankColumns(whole).without(declared).option_columns()
    bank = BankColumns(whole).without(declared)
    table = bank.table
    metric = read_metric(bank, options)
    scale_columns = [*bank.used - {""}]
    named_models = _models(bank)
    models = _with_default(named_models, options.get("item_model"))
    found = read_parameters(bank.without(scale_columns), models, options)
    steps = list(map(_present, metric.ability(found.steps).tolist()))
    has_steps = np.array(list(map(bool, steps)))
    _fit_default_to_items(found, has_steps, named_models == "")
    _complete(table, found, has_steps)
    credits = zip(number_lists(bank, "credits"), found.model.tolist(), strict=True)
    categories = _categories(bank, found, steps)
    note = bank.take("note")
    time_slope = bank.numbers("time_slope")
    return {
        "id": _ids(bank),
        "discrimination": _optional(found.discrimination * metric.slope),
        "difficulty": _optional(metric.ability(found.difficulty)),
        "time_limit": _optional(_time_limits(bank)),
        "guessing": np.nan_to_num(found.guessing).tolist(),
        "upper": np.nan_to_num(found.upper, nan=1.0).tolist(),
        "time_slope": _optional(time_slope * metric.sd),
        "time_intercept": _optional(bank.numbers("time_intercept") + np.nan_to_num(time_slope) * metric.mean),
        "non_decision_time": np.nan_to_num(bank.numbers("non_decision_time")).tolist(),
        "time_assumed": _flags(bank, "time_assumed"),
        "credits": [given or ((0.0, 1.0) if model == "cisrt" else ()) for given, model in credits],
        "steps": steps,
        "categories": categories,
        "reversed": _flags(bank, "reversed"),
        "model": list(map(_MODELS.get, found.model.tolist())),
        "status": list(map(_STATUSES.get, _words(bank, "status", _STATUSES).tolist())),
        "discrimination_se": _optional(bank.numbers("discrimination_se") * metric.slope),
        "difficulty_se": _optional(bank.numbers("difficulty_se") / metric.sd),
        "note": table.text(note).fill_null("").to_list() if note else [""] * len(table),
        "times": _times(bank, metric),
        # Last, since they are the columns that nothing else took.
        "attributes": _attributes(whole, bank, found, options),
    }


def _fit_default_to_items(found: Parameters, has_steps: NDArray[np.bool_], unnamed: NDArray[np.bool_]) -> None:
    """In a mixed bank, `item_model` names the model of the items with steps, and the others get its counterpart."""
    if has_steps.any():
        right_or_wrong = unnamed & ~has_steps & ~np.isnan(found.difficulty)
        model = np.where(right_or_wrong & np.isin(found.model, ["pcm", "pc"]), "rasch", found.model)
        model = np.where(right_or_wrong & np.isin(model, ["gpcm", "gpc", "grm", "gr", "graded"]), "", model)
        found.model = np.where(unnamed & has_steps & np.isin(model, ["rasch", "1pl"]), "pcm", model)


def _complete(table: Table, found: Parameters, has_steps: NDArray[np.bool_]) -> None:
    """Give Rasch items their slope, and hold each item to the asymptotes that its model's name allows."""
    located = has_steps | ~np.isnan(found.difficulty)
    found.discrimination[np.isin(found.model, _UNIT_SLOPE) & located & np.isnan(found.discrimination)] = 1.0
    if located.any() and np.isnan(found.discrimination).all():
        raise DataError(f"{table.name} has difficulties and no discriminations. {slope_advice(table)}")
    two_parameters = np.isin(found.model, ["rasch", "1pl", "2pl"])
    spare = {
        "guessing parameter": two_parameters & (found.guessing > 0),
        "upper asymptote": (two_parameters | (found.model == "3pl")) & (found.upper < 1),
    }
    for parameter, faulty in spare.items():
        if faulty.any():
            row = int(faulty.argmax())
            raise DataError(
                f"{table.place(row)}: the {found.model[row]} model has no {parameter}, and this item has one. "
                "Name another model, or give --as-attribute for the column if it is no parameter"
            )


def _categories(bank: BankColumns, found: Parameters, steps: Sequence[tuple[float, ...]]) -> list[float | None]:
    """Each row's number of categories. A blank row with more than two and no model gets the bank's usual one.

    A column of that name that holds no number is an attribute.
    """
    column = bank.table.find("categories")
    if not column or not bank.table.text(column).str.contains(r"^\d").any():
        return [None] * len(steps)
    counts = bank.numbers("categories")
    implied = np.array([len(own) + 1 if own else np.nan for own in steps])
    fault = "is not one more than the item's number of steps. If the column means something else, give --as-attribute"
    bank.table.refuse(np.abs(counts - implied) > 0, column, fault)
    if usual := Counter(found.model[~np.isnan(implied)].tolist()).most_common(1):
        blank = np.isnan(found.discrimination) & (found.model == "")
        found.model = np.where(blank & (counts > 2), usual[0][0], found.model)
    return _optional(counts)


def _has_people(table: Table) -> bool:
    return not {name_key(name) for names in USUAL_NAMES["person"][:-1] for name in names}.isdisjoint(
        map(name_key, table.columns)
    )


def _ids(bank: BankColumns) -> list[str]:
    table = bank.table
    column = bank.take(*ID_NAMES)
    if column is None:
        log.warning("%s has no 'item' column, so its items are numbered from 1", table.name)
        return [str(row + 1) for row in range(len(table))]
    ids = table.text(column, required=True)
    swapped = ". These look like responses, and a bank belongs in this place" * _has_people(table)
    table.refuse(~spelt_alike(ids).is_first_distinct(), column, f"is the id of an earlier item too{swapped}")
    table.refuse(ids.str.contains(r"^[-–—.]+$"), column, "is no id. Remove the row, or name its item")
    refuse_footer(table, column)
    return ids.to_list()


def _time_limits(bank: BankColumns) -> Numbers:
    column = bank.take(*_LIMIT_NAMES)
    limits = time_limits(bank.table, column) if column else np.full(len(bank.table), np.nan)
    timed = limits[~np.isnan(limits)]
    in_milliseconds = len(timed) and ((timed >= 5000) & (timed <= 600_000) & (timed % 500 == 0)).all()
    if column and in_milliseconds and name_key(column) in ("timelimit", "limit"):
        raise DataError(
            f"{bank.table.name}: time limits such as {timed[0]:g} look like milliseconds. Say which they are with "
            f"--bank-column 'time_limit_ms={column}' or --bank-column 'time_limit_s={column}'"
        )
    if (limits > 3600).any():
        log.warning("%s: time limits are in seconds, and %g is over an hour", bank.table.name, np.nanmax(limits))
    return limits


def _times(bank: BankColumns, metric: Metric) -> list[dict[str, float] | None]:
    """Each item's log-normal times, as the cells that are not blank. Only a bank with a `time_spread` has any."""
    if not bank.table.find("time_spread"):
        return [None] * len(bank.table)
    columns = {name: bank.numbers(name) for name in TIME_COLUMNS}
    for intensity, loading in ("time_intensity", "time_loading"), ("wrong_intensity", "wrong_loading"):
        columns[intensity] = columns[intensity] + np.nan_to_num(columns[loading]) * metric.mean
        columns[loading] = columns[loading] * metric.sd
    columns["time_disturbance"] = columns["time_disturbance"] / metric.sd
    rows = np.column_stack(list(columns.values())).tolist()
    return [
        {name: value for name, value in zip(TIME_COLUMNS, row, strict=True) if not isnan(value)} or None for row in rows
    ]


def _models(bank: BankColumns) -> NDArray[np.str_]:
    """Each item's model as its row names it, in lower case; empty where it names none."""
    codes = TESTDESIGN_CODES if bank.table.find("par1") else {}
    return np.array([codes.get(word, word) for word in _words(bank, "model", [*_MODELS, *codes]).tolist()])


def _with_default(models: NDArray[np.str_], default: str | None) -> NDArray[np.str_]:
    if default is not None and name_key(default) not in _MODELS:
        raise DataError(f"item_model is {default!r}; it must be one of {', '.join(_MODELS)}")
    return np.where(models == "", name_key(default or ""), models)


def _words(bank: BankColumns, name: str, known: Collection[str]) -> NDArray[np.str_]:
    """A column of known words in any case and spacing; empty where there is none."""
    if not (column := bank.take(name)):
        return np.full(len(bank.table), "")
    cells = bank.table.text(column).fill_null("").str.replace(r"^(\d)[.,]0+$", "${1}")
    keys = {cell: "" if cell.lower() in NO_VALUE else name_key(cell) for cell in cells.unique()}
    words = np.array([keys[cell] for cell in cells])
    fault = f"is not a {name}; write one of {', '.join(known)}. If the column means something else, give --as-attribute"
    bank.table.refuse(~np.isin(words, ["", *known]), column, fault)
    return words


def _attributes(table: Table, bank: BankColumns, found: Parameters, options: BankFormat) -> list[dict[str, str]]:
    """Each item's values in the columns of `table` that `bank` has not read."""
    warn_of_failed_lookups(table, [column for column in table.columns if column in bank.used])
    for name in FIGURES:
        bank.take(name)
    unread = [column for column in table.columns if column not in bank.used]
    check_unread_columns(bank.table, [column for column in unread if column in bank.table.columns], found, options)
    columns = [column for column in unread if not is_unnamed(column)]
    # A blank is kept where it would otherwise be looked up in a column whose name differs only by case.
    keys = Counter(map(name_key, columns))
    attributes: list[dict[str, str]] = [{} for _ in range(len(table))]
    for column in columns:
        cells = table.text(column).fill_null("") if keys[name_key(column)] > 1 else table.text(column)
        for known, value in zip(attributes, cells.to_list(), strict=True):
            if value is not None:
                known[column] = value
    return attributes


def _flags(bank: BankColumns, name: str) -> list[bool]:
    column = bank.take(name)
    return list(map(bool, bank.table.flags(column) == 1)) if column else [False] * len(bank.table)


def _optional(values: Numbers) -> list[float | None]:
    return pl.Series(values, nan_to_null=True).to_list()


def _present(values: list[float]) -> tuple[float, ...]:
    """The values up to the last that is there. A gap before it stays NaN, for `Item` to refuse."""
    while values and isnan(values[-1]):
        values.pop()
    return tuple(values)
