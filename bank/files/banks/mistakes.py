"""Slips that would leave a bank readable and wrong, since any column can be an attribute and any row a pretest item."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

import numpy as np
from numpy.typing import NDArray

from tempocat.bank.files.banks.columns import ID_NAMES, PROMPT_NAMES
from tempocat.errors import DataError
from tempocat.tables import Table
from tempocat.tables.names import name_key
from tempocat.tables.table import is_unnamed

_EASILY_MISSPELT = (
    *("discrimination", "difficulty", "guessing"),
    *("time_limit", "time_slope", "time_intercept", "non_decision_time"),
)
_LIKE_A_PARAMETER = re.compile(
    r"(alpha|beta|delta|lambda|tau|disc|discr|diff|threshold|location|loc|measure|logit|xsi|est|estimate)j?\d*"
    r"|.*(discrimination|difficulty|intercept|slope|param).*|(p|par|x|v)\d+|[a-d]j?"
)
_LIKE_A_STEP = re.compile(r"(tau|delta|beta|thresh(old)?s?|thr|steps?|cat|category|extrmt|catgr|cb|[bcdk])j?\d+")
_LIKE_AN_ASYMPTOTE = {
    "guessing": re.compile(r"gamma|guess|lower|pseudoguessing|chance|.*guessingparam.*"),
    "upper": re.compile(r"slip|slipping|inattention|carelessness|dparam|dpar"),
}
_QUESTION_NAMES = (*PROMPT_NAMES, "options", "key", "answer")
_SUMMARY = re.compile(r"(?i)(grand |overall )?(totals?|sum|mean|average|median):?")


def refuse_unread_parameters(table: Table, unread: Sequence[str], calibrated: NDArray[np.bool_]) -> None:
    """Refuse an attribute that is likely a parameter: misspelt, or under a name whose meaning differs by author.

    `calibrated` marks the items whose parameters were read.
    """
    absent = {name_key(name): name for name in _EASILY_MISSPELT if not table.find(name)}
    for column in unread:
        key = name_key(column)
        meant = [absent[near] for near in get_close_matches(key, absent, cutoff=0.88)]
        for name, pattern in _LIKE_AN_ASYMPTOTE.items():
            if calibrated.any() and not table.find(name) and pattern.fullmatch(key) and table.has_fractions(column):
                meant.append(name)
        if meant:
            raise DataError(
                f"{table.name}: is column {column!r} meant to be {meant[0]!r}? If so, rename it or give "
                f"--bank-column '{meant[0]}={column}'. If not, give --as-attribute '{column}'"
            )
    estimates = [name for name in unread if name_key(name) not in _QUESTION_NAMES and table.has_fractions(name)]
    for column in estimates:
        if is_unnamed(column):
            raise DataError(f"{table.name}: {column} has numbers and no name. Name it in the header, or remove it")
    if not calibrated.all() and not table.find("status"):
        _refuse_false_pretests(table, unread, estimates, calibrated)
    if steps := [column for column in estimates if _LIKE_A_STEP.fullmatch(name_key(column))]:
        raise DataError(
            f"{table.name}: {', '.join(steps[:12])} look like steps, under names that tempocat does not read. Give "
            f"--bank-column 'step1={steps[0]}' and so on, with --item-model; or --as-attribute for each if they are not"
        )


def _refuse_false_pretests(
    table: Table, unread: Sequence[str], estimates: list[str], calibrated: NDArray[np.bool_]
) -> None:
    """Items without parameters are pretested, so what looks like estimates for them alone is suspect."""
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
    ids, last = table.text(id_column), len(table) - 1
    alone = sum(cell is not None for cell in table.frame.row(last)) == 1
    remarks = ids.str.contains(r"\s|^\W+$")
    others_are_ids = not remarks[0] and len(table.columns) > 1
    if (alone and remarks[last] and others_are_ids) or (last > 1 and _SUMMARY.fullmatch(ids[last])):
        raise table.error(last, id_column, "looks like a total or a note under the table. Remove it, or move it up")
