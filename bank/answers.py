"""A file of responses, read against the bank that they answer."""

import numpy as np
import polars as pl

from tempocat.bank.ability.patterns import is_scored
from tempocat.bank.files import ResponseFormat, ResponseSource, read_responses
from tempocat.bank.items import Item
from tempocat.bank.responses import Responses, without_blanks
from tempocat.compiled import Ints


def read_answers(
    source: ResponseSource, items: list[Item], options: ResponseFormat, by_attempt: bool = False
) -> tuple[Responses, list[Item]]:
    """Responses to a bank, and the bank's item for each that they name. Raises `DataError` if it lacks one."""
    by_id = {item.id: item for item in items}
    categories = {item.id: item.categories for item in items}
    batch = read_responses(
        source, categories, matrix_items=list(by_id), known_only=True, by_attempt=by_attempt, **options
    )
    if options.get("blanks") == "wrong":
        batch = without_blanks(batch, {item.id for item in items if not is_scored(item)})
    return batch, [by_id[name] for name in batch.items]


def sessions_in(batch: Responses) -> tuple[pl.DataFrame, Ints]:
    """A row for each person, or each attempt of one, and the row of each response."""
    persons = pl.Series("person", batch.persons, pl.String)
    if batch.attempt is None:
        return persons.to_frame(), batch.person.astype(np.int64)
    pairs, owners = np.unique(batch.person.astype(np.int64) << 32 | batch.attempt, return_inverse=True)
    return pl.DataFrame({"person": persons.gather(pairs >> 32), "attempt": pairs & 0xFFFFFFFF}), owners
