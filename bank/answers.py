"""A file of responses, read against the bank that they answer."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from tempocat.bank.ability.patterns import is_scored
from tempocat.bank.files import ResponseFormat, ResponseSource, read_responses
from tempocat.bank.files.responses.cells import SCORE_HINT
from tempocat.bank.items import Item
from tempocat.bank.mismatch import refuse_mismatch
from tempocat.bank.options import option_count
from tempocat.bank.responses import Responses, without_blanks
from tempocat.compiled import Ints
from tempocat.errors import DataError
from tempocat.tables import Table, read_table
from tempocat.tables.names import value_named


def read_answers(
    source: ResponseSource, items: list[Item], options: ResponseFormat, by_attempt: bool = False, keys: bool = True
) -> tuple[Responses, list[Item]]:
    """Responses to a bank, and the bank's item for each that they name.

    Raises `DataError` if it lacks one, or if the answers are not coded as it expects. tempocat's own export is what
    its test took the answers for, so it is not checked. Without `keys`, a single flipped item only draws a warning.
    """
    by_id = {item.id: item for item in items}
    categories = {item.id: item.categories for item in items}
    batch = read_responses(
        source, categories, matrix_items=list(by_id), known_only=True, by_attempt=by_attempt, **options
    )
    if options.get("blanks") == "wrong":
        batch = without_blanks(batch, {item.id for item in items if not is_scored(item)})
    answered = [by_id[name] for name in batch.items]
    if batch.attempt is None:
        check_against_bank(source, batch, answered, options, keys)
    return batch, answered


def check_against_bank(
    source: ResponseSource, batch: Responses, answered: Sequence[Item], options: ResponseFormat, keys: bool = True
) -> None:
    """Raise `DataError` if the `batch` that was read from `source` contradicts its items, unless the options allow."""
    if options.get("mismatch") != "ignore":
        refuse_mismatch(batch, answered, source_name(source), options.get("lowest") or 0, keys)


def source_name(source: ResponseSource) -> str:
    """What a message calls it."""
    if isinstance(source, Table):
        return source.name
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "the responses"


def rereadable(source: ResponseSource, options: ResponseFormat) -> ResponseSource:
    """The source, or for a pipe, which can be read only once, its table."""
    if isinstance(source, str | os.PathLike) and (path := Path(source)).exists() and not path.is_file():
        return read_table(path, options.get("sheet"))
    return source


def refuse_scores_without_option(responses: Responses, items: Sequence[Item]) -> None:
    """A rating has no more categories than the bank lists options, so a higher score is a code."""
    listed = {item.id: option_count(item) for item in items if not value_named(item.attributes, "key")}
    highest = np.zeros(len(responses.items), np.int8)
    if any(listed.values()):
        np.maximum.at(highest, responses.item, responses.answer)
    for name, score in zip(responses.items, highest.tolist(), strict=True):
        if 0 < (options := listed.get(name, 0)) <= score:
            raise DataError(
                f"item {name!r} has {options} options, and its scores make {score + 1} categories. "
                f"Check --lowest, or give its categories in the bank. {SCORE_HINT}"
            )


def sessions_in(batch: Responses) -> tuple[pl.DataFrame, Ints]:
    """A row for each person, or each attempt of one, and the row of each response."""
    persons = pl.Series("person", batch.persons, pl.String)
    if batch.attempt is None:
        return persons.to_frame(), batch.person.astype(np.int64)
    pairs, owners = np.unique(batch.person.astype(np.int64) << 32 | batch.attempt, return_inverse=True)
    return pl.DataFrame({"person": persons.gather(pairs >> 32), "attempt": pairs & 0xFFFFFFFF}), owners
