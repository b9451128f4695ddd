"""Common mistakes that would leave a bank readable and wrong.

Any column can be an attribute and any row a pretest item, so a misnamed parameter raises no error by itself.
"""

import logging
import re
from collections.abc import Sequence
from difflib import get_close_matches

import numpy as np
from numpy.typing import NDArray

from tempocat.bank.files.banks.columns import ID_NAMES, PROMPT_NAMES, listed
from tempocat.bank.files.banks.dialects import Parameters
from tempocat.bank.files.formats import BankFormat
from tempocat.errors import DataError
from tempocat.tables import Table
from tempocat.tables.names import name_key
from tempocat.tables.table import NO_VALUE, is_unnamed

log = logging.getLogger(__name__)

_EASILY_MISSPELT = (
    *("discrimination", "difficulty", "guessing"),
    *("time_limit", "time_slope", "time_intercept", "non_decision_time"),
)
# These patterns match a column's `name_key`.
_LIKE_A_LOCATION = re.compile(r"(item)?(loc|location|measure|delta|beta|diff|logit|xsi)j?")
_LIKE_A_SLOPE = re.compile(r"alpha|lambda|disc|discri?m?|dscr.*|.*discrimination.*|.*slope.*")
_LIKE_A_PARAMETER = re.compile(
    rf"({_LIKE_A_LOCATION.pattern}|{_LIKE_A_SLOPE.pattern}|tau|threshold|est|estimate)j?\d*"
    r"|.*(difficulty|intercept|param).*|(p|par|x|v)\d+|[a-d]j?"
)
_LIKE_A_STEP = re.compile(
    r"(tau|delta|beta|thresh(old)?s?|thr|steps?|cat|category|extrmt|catgr|cb|[bcdk])(j|cat|category)?\d+"
)
_LIKE_REVERSED = re.compile(r"(is)?reversed?(scor(ed?|ing)|cod(ed?|ing)|key(ed)?|item)?")
_LIKE_AN_ASYMPTOTE = {
    "guessing": re.compile(r"gamma|guess|lower|pseudoguessing|chance|asymp(tote)?|.*guessingparam.*"),
    "upper": re.compile(r"slip|slipping|inattention|carelessness|dparam|dpar"),
}
_OF_OTHER_MODELS = re.compile(r"zeroinflation|engagement(intercept|slope)")
"""Parameters of PyPI's mirt, whose other columns are those of a 2PL."""
_STATISTICS = re.compile(r"pval(ue)?|pt?bis(erial)?|pointbiserial|(in|out)(fit)?(msq|mnsq|zstd)|infit|outfit")
_STANDARD_ERROR = re.compile(r"(?i)(^|[\W_])se($|[\W_])")

_QUESTION_NAMES = (*PROMPT_NAMES, "passage", "options", "key", "answer")
_SUMMARY = re.compile(r"(?i)(grand |overall )?(totals?|sum|mean|average|median):?")
_NUMBER = r"^[-−+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*(\*+|\(.*\)|\[.*\]|±.*)?$"
"""A number, perhaps with stars or its standard error after it."""


def check_unread_columns(table: Table, unread: Sequence[str], found: Parameters, options: BankFormat) -> None:
    """Refuse an attribute that is likely a parameter, and warn of any other whose numbers could be one.

    `unread` are the columns that would become attributes, and `found` the parameters that were read.
    """
    calibrated = ~np.isnan(found.discrimination)
    estimates = [name for name in unread if name_key(name) not in _QUESTION_NAMES and _holds_estimates(table, name)]
    _refuse_misnamed(table, unread, estimates, found)
    if nameless := next(filter(is_unnamed, estimates), None):
        raise DataError(f"{table.name}: {nameless} has numbers and no name. Name it in the header, or remove it")
    if not calibrated.all() and not table.find("status"):
        _refuse_false_pretests(table, unread, estimates, calibrated)
    if steps := [column for column in estimates if _LIKE_A_STEP.fullmatch(name_key(column))]:
        raise DataError(
            f"{table.name}: {', '.join(steps[:12])} look like steps, under names that tempocat does not read. Give "
            f"--bank-column 'step1={steps[0]}' and so on, with --item-model; or --as-attribute for each if they are not"
        )
    _refuse_other_models(table, unread, estimates)
    _refuse_siblings(table, estimates, options)
    named = [name for name in unread if _LIKE_A_PARAMETER.fullmatch(name_key(name)) and _holds_numbers(table, name)]
    doubtful = [name for name in unread if name in (*estimates, *named) and not _is_statistic(name)]
    if doubtful:
        log.warning(
            "%s: these columns of numbers are kept as attributes, and play no part in scores: %s. Name a parameter "
            "among them with --bank-column, and the others with --as-attribute",
            table.name,
            ", ".join(doubtful[:20]),
        )


def slope_advice(table: Table) -> str:
    """What to do about a bank that has difficulties and no discriminations."""
    rasch = "For Rasch items give --item-model rasch, or add a 'model' column that says so"
    for column in table.columns:
        if _LIKE_A_SLOPE.fullmatch(name_key(column)) and _holds_numbers(table, column):
            return f"If column {column!r} holds them, give --bank-column 'discrimination={column}'. {rasch}"
    return f"If a column holds them, name it with --bank-column discrimination=COLUMN. {rasch}"


def warn_of_failed_lookups(table: Table, read: Sequence[str]) -> None:
    """#N/A is a missing number, but it is also what a spreadsheet saves for a lookup that failed."""
    for column in read:
        if not table.frame[column].dtype.is_nested() and (failed := table.text(column) == "#N/A").any():
            fault = "is read as a blank. If a lookup failed, correct it; otherwise clear the cell"
            log.warning("%s", table.error(failed.arg_true()[0], column, fault))


def _holds_numbers(table: Table, column: str) -> bool:
    """Whether most of the cells that have a value are numbers."""
    cells = table.text(column).drop_nulls()
    cells = cells.filter(~cells.str.to_lowercase().is_in(NO_VALUE))
    return 2 * cells.str.contains(_NUMBER).sum() > len(cells)


def _holds_estimates(table: Table, column: str) -> bool:
    """Whether the column has decimals or negative numbers, as estimates do and as codes and counts do not."""
    signed_or_decimal = table.text(column).str.contains(r"^[-−]|^\+?\d*[.,]\d*[1-9]").any()
    return table.has_fractions(column) or (signed_or_decimal and _holds_numbers(table, column))


def _is_statistic(column: str) -> bool:
    """Whether the name is that of a standard error, a classical statistic or a fit statistic."""
    return bool(_STATISTICS.fullmatch(name_key(column)) or _STANDARD_ERROR.search(column))


def _question(table: Table, column: str, parameter: str) -> DataError:
    return DataError(
        f"{table.name}: is column {column!r} meant to be {parameter!r}? If so, rename it or give "
        f"--bank-column '{parameter}={column}'. If not, give --as-attribute '{column}'"
    )


def _refuse_misnamed(table: Table, unread: Sequence[str], estimates: Sequence[str], found: Parameters) -> None:
    """Refuse a parameter that is misspelt, an asymptote under another name, and a location beside steps."""
    absent = {name_key(name): name for name in _EASILY_MISSPELT if not table.find(name)}
    for column in unread:
        if near := get_close_matches(name_key(column), absent, cutoff=0.88):
            raise _question(table, column, absent[near[0]])
        if _LIKE_REVERSED.fullmatch(name_key(column)) and not table.find("reversed"):
            raise _question(table, column, "reversed")
    calibrated = not np.isnan(found.discrimination).all()
    stepped = ~np.isnan(found.steps).all(axis=1)
    unlocated = stepped.any() and np.isnan(found.difficulty[stepped]).all()
    # Steps that add up to 0 in every item are offsets from a location, whatever its column is called.
    offsets = unlocated and (np.abs(np.nanmean(found.steps[stepped], axis=1)) < 0.011).all()
    for column in estimates:
        key = name_key(column)
        for name, pattern in _LIKE_AN_ASYMPTOTE.items():
            if calibrated and not table.find(name) and pattern.fullmatch(key):
                raise _question(table, column, name)
        signed = table.text(column).str.contains(r"^[-−][\d.,]").any() and not _is_statistic(column)
        if table.find("thresholds_1") and key == "location":
            continue  # an unfolding model, which `_refuse_other_models` names
        if (unlocated and _LIKE_A_LOCATION.fullmatch(key)) or (offsets and signed):
            raise _question(table, column, "difficulty")


def _refuse_other_models(table: Table, unread: Sequence[str], estimates: Sequence[str]) -> None:
    for column in unread:
        key = name_key(column)
        unfolding = key == "location" and table.find("thresholds_1")
        asymmetry = key == "e" and column in estimates and table.find("c")
        if (unfolding or asymmetry or _OF_OTHER_MODELS.fullmatch(key)) and _holds_numbers(table, column):
            raise DataError(
                f"{table.name}: column {column!r} seems to be a parameter of a model that tempocat cannot score "
                "(five-parameter, unfolding, zero-inflated or hurdle). Fit a logistic, graded or partial-credit model, "
                f"or give --as-attribute '{column}' if it is no parameter"
            )


def _refuse_siblings(table: Table, estimates: Sequence[str], options: BankFormat) -> None:
    """Once `bank_column` has named est_a and est_b, est_c is a parameter too."""
    renamed = [name_key(given.partition("=")[2]) for given in listed(options.get("bank_column"))]
    for column in estimates:
        key = name_key(column)
        if sum(key[:-1] == other[:-1] or key[1:] == other[1:] for other in renamed) > 1:
            raise DataError(
                f"{table.name}: column {column!r} is named like the parameters beside it. Say which it is, as in "
                f"--bank-column 'guessing={column}', or give --as-attribute '{column}'"
            )


def _refuse_false_pretests(
    table: Table, unread: Sequence[str], estimates: list[str], calibrated: NDArray[np.bool_]
) -> None:
    """Refuse items that would pass as pretest items although an unread column seems to hold their parameters."""
    if calibrated.any():
        known = table.filter(calibrated)
        estimates = [column for column in estimates if known.text(column).str.contains(r"\d").not_().all()]
    new = table.filter(~calibrated)
    named = [name for name in unread if not calibrated.any() and _LIKE_A_PARAMETER.fullmatch(name_key(name))]
    signed = [name for name in (*named, *estimates) if new.text(name).str.contains(r"^[-−]\d|[.,]\d{3,}$").any()]
    suspects = [name for name in estimates if len(estimates) > 1 or name in named] or signed
    if suspects:
        raise DataError(
            f"{table.place(int(calibrated.argmin()))}: the item has no parameters that tempocat knows, but column "
            f"{suspects[0]!r} looks like one (not read: {', '.join(unread[:20])}). Name a and b of a(θ − b), as in "
            "--bank-column discrimination=COLUMN --bank-column difficulty=COLUMN, "
            "with --item-model rasch if there is no a. For items that are to be pretested, give --as-attribute for "
            "each such column, or add a 'status' column that says pretest"
        )
    if not calibrated.any() and not any(map(table.find, (*ID_NAMES, *PROMPT_NAMES, "time_limit", "limit"))):
        raise DataError(
            f"{table.name} has neither ids nor parameters that tempocat knows (not read: {', '.join(unread[:20])}). "
            "Name its columns with --bank-column, as in item=Code. If spaces or fixed widths part its cells, as in "
            "a .PAR file, import it into a spreadsheet and save it as CSV with the header item,a,b"
        )


def refuse_footer(table: Table, id_column: str) -> None:
    """Refuse a last row that sums the others up, or that holds only a remark where the others hold ids."""
    ids = table.text(id_column)
    last = len(table) - 1
    alone = sum(cell is not None for cell in table.frame.row(last)) == 1
    remarks = ids.str.contains(r"\s|^\W+$")
    others_are_ids = not remarks[0] and len(table.columns) > 1
    if (alone and remarks[last] and others_are_ids) or (last > 1 and _SUMMARY.fullmatch(ids[last])):
        raise table.error(last, id_column, "looks like a total or a note under the table. Remove it, or move it up")
