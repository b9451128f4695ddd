"""How a session ended, where a file does not say.

Under cut scores, someone who lacks answers may have stopped when it suited them. So their session is judged as one that
the clock ended, unless a stopping rule was met.
"""

import logging

import numpy as np

from tempocat.compiled import Record, Records, kernel
from tempocat.engine.cat.state import BANK_EXHAUSTED, MAX_SECONDS, OUT_OF_TIME
from tempocat.engine.cat.stopping import shortfall
from tempocat.engine.config.schema import Config

log = logging.getLogger(__name__)


def whole_length(config: Config, form_length: int, has_scales: bool) -> int:
    """How many answers make a whole test, in a file with so many scored items. 0 if any number does."""
    may_be_shorter = config.score.skips == "missing" or (has_scales and config.stop.standard_error)
    return min(config.stop.max_items, form_length) if config.stop.cut_scores and not may_be_shorter else 0


@kernel
def end_unlogged(session: Record, rules: Record, whole: int, early: int) -> None:
    """Fill in `stop` and `shortfall` from `scored`. `early` is the stopping rule that the session meets, if any."""
    session.stop = MAX_SECONDS if session.scored < whole else BANK_EXHAUSTED
    session.shortfall = shortfall(session, rules, np.bool_(True), early)  # type: ignore[arg-type]


def warn_of_unfinished(sessions: Records, whole: int) -> None:
    if whole and (count := np.count_nonzero(sessions["shortfall"] == OUT_OF_TIME)):
        log.warning(
            "%s people have fewer than the %d answers of a whole test, and pass only if clearly above a cut."
            " If they left items out, give --blanks wrong",
            f"{count:,}",
            whole,
        )
