"""Slips that would leave a bank readable and wrong, since any column can be an attribute and any row a pretest item."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

from tempocat.errors import DataError
from tempocat.tables import Table
from tempocat.tables.table import name_key

_EASILY_MISSPELT = (
    *("discrimination", "difficulty", "guessing"),
    *("time_limit", "time_slope", "time_intercept", "non_decision_time"),
)
_LIKE_A_PARAMETER = re.compile(
    r"(alpha|beta|delta|lambda|tau|disc|discr|diff|threshold|location|measure|logit)j?\d*"
    r"|.*(discrimination|difficulty|intercept|slope).*"
)
_LIKE_GUESSING = re.compile(r"gamma|guess|lower|pseudoguessing|.*guessingparam.*")
_SUMMARY = re.compile(r"(?i)(grand )?totals?:?|sum:?|mean:?|average:?|median:?")


def refuse_unread_parameters(table: Table, attributes: Sequence[str], calibrated: bool) -> None:
    """Refuse an attribute that is likely a parameter: misspelt, or under a name whose meaning differs by author."""
    absent = {name_key(name): name for name in _EASILY_MISSPELT if not table.find(name)}
    for column in attributes:
        key = name_key(column)
        if meant := get_close_matches(key, absent, cutoff=0.88):
            raise DataError(
                f"{table.name}: is column {column!r} meant to be {absent[meant[0]]!r}? Rename it either way"
            )
        if calibrated and "guessing" in absent and _LIKE_GUESSING.fullmatch(key) and _has_fractions(table, column):
            raise DataError(f"{table.name}: is column {column!r} meant to be 'guessing'? Rename it either way")
        all_new = not calibrated and not table.find("status")
        if all_new and _LIKE_A_PARAMETER.fullmatch(key) and _has_fractions(table, column):
            raise DataError(
                f"{table.name} has no parameters that tempocat knows, but column {column!r} looks like one. Name a and "
                "b of a(θ − b) 'discrimination' and 'difficulty', or add a 'status' column that says pretest"
            )


def refuse_footer(table: Table, id_column: str) -> None:
    """Refuse a last row that sums the others up, or that holds only a remark where the others hold ids."""
    ids, last = table.text(id_column), len(table) - 1
    alone = sum(cell is not None for cell in table.frame.row(last)) == 1
    remarks = ids.str.contains(r"\s|^\W+$")
    others_are_ids = not remarks[0] and len(table.columns) > 1
    if (alone and remarks[last] and others_are_ids) or (last > 1 and _SUMMARY.fullmatch(ids[last])):
        raise table.error(last, id_column, "looks like a total or a note under the table. Remove it, or move it up")


def _has_fractions(table: Table, column: str) -> bool:
    return table.text(column).str.contains(r"^[-−]?\d*[.,]\d+$").any()
