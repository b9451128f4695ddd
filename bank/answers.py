"""A file of responses, read against the bank that they answer."""

import numpy as np
from numpy.typing import NDArray

from tempocat.bank.files import ResponseFormat, ResponseSource, read_responses
from tempocat.bank.items import Item
from tempocat.bank.models import SKIP
from tempocat.bank.responses import Responses
from tempocat.compiled import Floats
from tempocat.errors import DataError


def read_answers(source: ResponseSource, items: list[Item], options: ResponseFormat) -> tuple[Responses, list[Item]]:
    """Responses to a bank, and the bank's item for each that they name. Raises `DataError` if it lacks one."""
    categories = {item.id: item.categories for item in items}
    batch = read_responses(source, categories, matrix_items=list(categories), **options)
    return batch, _answered_items(batch, items)


def on_standard_clock(batch: Responses, limits: Floats) -> tuple[NDArray[np.int8], Floats]:
    """The answers and seconds under the items' own `limits`, each response keeping its share of the limit it had."""
    given, standard = batch.time_limit, limits[batch.item]
    scale = np.divide(standard, given, out=np.ones(len(batch)), where=np.isfinite(given + standard))
    return np.where(batch.seconds >= given, np.int8(SKIP), batch.answer), batch.seconds * scale


def _answered_items(batch: Responses, items: list[Item]) -> list[Item]:
    by_id = {item.id: item for item in items}
    if unknown := [name for name in batch.items if name not in by_id]:
        raise DataError(
            f"the responses name item {unknown[0]!r}, which the bank does not have "
            f"(unknown items: {len(unknown):,}; the bank begins with {items[0].id!r})"
        )
    return [by_id[name] for name in batch.items]
