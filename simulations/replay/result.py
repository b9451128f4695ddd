"""What a replay gives back."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import polars as pl

from tempocat.engine.catalogue import Catalogue
from tempocat.engine.events import History
from tempocat.engine.ledger import Ledger
from tempocat.engine.views import result_of

_SCORES = {
    "person": pl.String,
    "ability": pl.Float64,
    "standard_error": pl.Float64,
    "score": pl.Float64,
    "validity": pl.String,
    "items": pl.Int64,
}


@dataclass(frozen=True)
class Replay:
    scores: pl.DataFrame
    """A row a session: `person, ability, standard_error, score, validity, items`. `items` counts the scored ones."""


class Tally:
    """Collects sessions as they end, to be given back in the order of their `place`."""

    def __init__(self) -> None:
        self._rows: dict[int, tuple[Any, ...]] = {}

    def add(self, place: int, history: History, catalogue: Catalogue) -> None:
        result = result_of(history, catalogue)
        figures = result.ability, result.standard_error, result.score, result.validity.value
        self._rows[place] = result.person, *figures, sum(response.scored for response in result.responses)

    def replay(self, catalogue: Catalogue, ledger: Ledger, gaps: Counter[tuple[str, str]]) -> Replay:
        return Replay(pl.DataFrame([self._rows[place] for place in sorted(self._rows)], _SCORES, orient="row"))
