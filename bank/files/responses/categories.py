"""From the scores in a file to categories from 0, refusing scores that may not mean what they seem to."""

import logging

import numpy as np
from numpy.typing import NDArray

from tempocat.bank.files.formats import ResponseFormat
from tempocat.bank.files.responses import cells
from tempocat.errors import DataError
from tempocat.tables import Table

log = logging.getLogger(__name__)

_FEW = 4
"""So many partial-credit scores with a 1 among them and no 0 suggest categories from 1."""
_MANY = 20
"""So many without a 0 suggest it whatever they are."""


def read_categories(
    table: Table,
    items: list[str],
    item: NDArray[np.int32],
    person: NDArray[np.int32],
    counts: list[int],
    options: ResponseFormat,
) -> NDArray[np.int8]:
    """Each row's category, or `SKIP`.

    `table` is in the tidy form of `layouts`. `item` and `person` number each row's item and person. `items` and
    `counts` give each item's id and its number of categories.
    """
    from tempocat.bank.models import SKIP  # it loads numba, which reading a bank need not wait for

    timeout = table.frame["timeout"].to_numpy() if "timeout" in table.columns else np.zeros(len(table), bool)
    answer = table.frame["score"].fill_null(SKIP).to_numpy(writable=True)
    allowed = np.array(counts, dtype=np.int8)[item]
    beyond = answer >= allowed
    given = (answer != SKIP) & ~timeout
    in_doubt = options.get("lowest") is None and not (given & (answer == 0)).any()
    if beyond.any():
        row = int(np.where(beyond, answer, 0).argmax())
        lowest = options.get("lowest") or 0
        score, count = int(answer[row]), int(allowed[row])
        raise DataError(
            f"{table.place(row)}: {score + lowest} is not a score of item {items[item[row]]!r}, whose scores run from "
            f"{lowest} to {count - 1 + lowest}. {_advice(score, count, answer, in_doubt, lowest)}"
        )
    if in_doubt:
        _refuse_scores_from_one(table, answer[given], allowed[given], options)
    elif options.get("lowest") is None and max(counts) > 2:
        partial = given & (allowed > 2)
        _refuse_zero_as_missing(table, answer[partial], person[partial])
    are_meant = "attempt" in table.columns or options.get("blanks") == "wrong"  # an export has a column of attempts
    if not are_meant and (blank := (answer == SKIP) & ~timeout).any():
        log.warning(
            "%s: responses without a score: %s (the first on %s %d). They count as skips. "
            "If those items were not given or were declined, say so with --missing NA",
            *(table.name, f"{blank.sum():,}", table.line_word, table.lines[blank.argmax()]),
        )
    answer[timeout] = SKIP
    return answer


def categories_in_use(table: Table, rows: NDArray[np.bool_], options: ResponseFormat) -> int:
    """One more than the highest score in these rows. Raises `DataError` if it stands apart, as a missing code would."""
    scores = table.frame["score"].fill_null(0).to_numpy() * rows
    highest = int(scores.max())
    lowest = options.get("lowest") or 0
    if unused := [score for score in range(1, highest) if not (scores == score).any()]:
        raise DataError(
            f"{table.place(int(scores.argmax()))}: {highest + lowest} is not a score, since no response has a score of "
            f"{unused[-1] + lowest}. {cells.SCORE_HINT}. If it is a score, give the items' number of --categories"
        )
    return max(highest + 1, 2)


def _refuse_scores_from_one(
    table: Table, scores: NDArray[np.int8], allowed: NDArray[np.int8], options: ResponseFormat
) -> None:
    """Refuse `scores`, none of which is 0, if there are too many of them to lack a 0 by chance."""
    partial = scores[allowed > 2]
    if len(partial) >= (_FEW if (partial == 1).any() else _MANY):
        raise DataError(
            f"{table.name}: no score is 0, so the categories seem to be numbered from 1. If they are, give --lowest 1;"
            " if they are numbered from 0, give --lowest 0"
        )
    if len(scores) >= _MANY and len(cells.numeric_codes(options.get("missing"))):
        raise DataError(
            f"{table.name}: without the codes given as --missing no score is 0, so one of them seems to be a score."
            " If the categories are numbered from 1, give --lowest 1 in its place. If none is a score, add --lowest 0"
        )
    if len(partial):
        log.warning("%s: no score is 0. If the categories are numbered from 1, give --lowest 1", table.name)


def _refuse_zero_as_missing(table: Table, scores: NDArray[np.int8], person: NDArray[np.int32]) -> None:
    """Refuse partial-credit scores whose only zeros belong to people with nothing else, while many others use a 1."""
    answers = np.bincount(person)
    zeros, ones = (np.bincount(person[scores == score], minlength=len(answers)) for score in (0, 1))
    only_in_whole_rows = zeros.any() and ((zeros == 0) | ((zeros == answers) & (answers > 1))).all()
    if only_in_whole_rows and ((ones > 0) & (ones < answers)).sum() > _FEW and (scores > 0).sum() >= _MANY:
        raise DataError(
            f"{table.name}: only people whose every score is 0 have a 0, so it seems to mark no answer, with the "
            "categories numbered from 1. If so, give --lowest 1 --missing 0; if 0 is a category, give --lowest 0"
        )


def _advice(score: int, count: int, answer: NDArray[np.int8], no_zero: bool, lowest: int) -> str:
    """What to do about a score that its item cannot have.

    `--missing` is advised only for a score that stands apart from the others, since declaring a real score as a code
    would erase answers. It is also named for one above a rating's options if `lowest` has said where they begin.
    """
    if no_zero and score == count:
        return "No score is 0, so the categories seem to be numbered from 1: give --lowest 1"
    if lowest and score == count > 2:
        return (
            f'If it is a code, as for "not applicable", give --missing {score + lowest}. If it is a real option, check'
            " the item's categories in the bank"
        )
    if not all((answer == lower).any() for lower in range(count, score)) or (score == count and _rare(score, answer)):
        return cells.SCORE_HINT if score > count else f"Check the item's categories in the bank. {cells.SCORE_HINT}"
    from_one = ", and give --lowest 1 if they start at 1" if no_zero or (score == count and not lowest) else ""
    if from_one and not no_zero:
        from_one += ", with --missing 0 if 0 marks no answer"
    return (
        "The scores run up to it without a gap, so it seems to be a real one, which needs a partial-credit item with "
        "that many categories: check the bank or the model" + from_one
    )


def _rare(score: int, answer: NDArray[np.int8]) -> bool:
    return bool((answer == score).mean() < 0.02)
