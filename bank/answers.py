"""A file of responses, read against the bank that they answer."""

import numpy as np
from numpy.typing import NDArray

from tempocat.bank.files import ResponseFormat, ResponseSource, read_responses
from tempocat.bank.items import Item
from tempocat.bank.models import SKIP
from tempocat.bank.responses import Responses
from tempocat.compiled import Floats


def read_answers(
    source: ResponseSource, items: list[Item], options: ResponseFormat, by_attempt: bool = False
) -> tuple[Responses, list[Item]]:
    """Responses to a bank, and the bank's item for each that they name. Raises `DataError` if it lacks one."""
    by_id = {item.id: item for item in items}
    categories = {item.id: item.categories for item in items}
    batch = read_responses(
        source, categories, matrix_items=list(by_id), known_only=True, by_attempt=by_attempt, **options
    )
    return batch, [by_id[name] for name in batch.items]


def on_standard_clock(batch: Responses, limits: Floats) -> tuple[NDArray[np.int8], Floats]:
    """The answers and seconds as if every response had had its item's own time limit, which `limits` gives by item.

    A response that was given another limit, as with extra time, keeps the share of it that it used.
    """
    given = batch.time_limit
    standard = limits[batch.item]
    scale = np.divide(standard, given, out=np.ones(len(batch)), where=np.isfinite(given + standard))
    return np.where(batch.seconds >= given, np.int8(SKIP), batch.answer), batch.seconds * scale
