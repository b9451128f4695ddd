"""How a session ended, where a file does not say.

Under cut scores, someone who lacks answers may have stopped when it suited them. So their session is judged as one that
the clock ended, unless a stopping rule was met.
"""

import logging
from collections.abc import Sequence

import numpy as np

from tempocat.bank.ability.patterns import is_scored
from tempocat.bank.items import Item, Status
from tempocat.compiled import Ints, Record, Records, kernel
from tempocat.engine.cat.state import BANK_EXHAUSTED, COMPLETE, MAX_ITEMS, MAX_SECONDS
from tempocat.engine.cat.stopping import shortfall
from tempocat.engine.config.schema import Config

log = logging.getLogger(__name__)


def whole_length(config: Config, bank: Sequence[Item]) -> int:
    """How many answers make a whole test, as they would live. 0 if any number does."""
    if not config.stop.cut_scores or config.score.skips == "missing":
        return 0
    on_offer = sum(item.status is Status.PRODUCTION for item in bank)
    return min(config.stop.max_items, on_offer or sum(map(is_scored, bank)))


def answers_needed(config: Config, whole: int, excused: Ints) -> Ints:
    """How many scored answers each session needs, if `excused` of its items are no longer scored."""
    return (config.stop.max_items - excused).clip(0, whole)


@kernel
def end_unlogged(session: Record, rules: Record, needed: int, early: int) -> None:
    """Fill in `stop` and `shortfall` from `scored`. `early` is the stopping rule that the session meets, if any."""
    if session.scored < needed:
        session.stop = MAX_SECONDS
    else:
        session.stop = MAX_ITEMS if 0 < needed < rules.max_items else BANK_EXHAUSTED
    session.shortfall = shortfall(session, rules, np.bool_(True), early)  # type: ignore[arg-type]


def warn_of_unfinished(sessions: Records, whole: int) -> None:
    if whole and (count := np.count_nonzero((sessions["shortfall"] != COMPLETE) & (sessions["scored"] > 0))):
        log.warning(
            "%s people have fewer than the %d answers of a whole test, and pass only if clearly above a cut. Under"
            " min_items, they get no score. If their form was shorter, set max_items. If they left items out, give"
            " --blanks wrong for a wide table",
            f"{count:,}",
            whole,
        )
