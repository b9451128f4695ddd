"""How a session ended, where a file does not say.

Under cut scores, someone who lacks answers may have stopped when it suited them. So their session is judged as one that
the clock ended, unless a stopping rule was met.
"""

import logging
from collections.abc import Sequence

import numpy as np

from tempocat.bank.ability.patterns import is_scored
from tempocat.bank.items import Item, Status
from tempocat.bank.responses import Responses
from tempocat.compiled import Ints, Record, Records, kernel
from tempocat.engine.cat.state import BANK_EXHAUSTED, COMPLETE, MAX_SECONDS
from tempocat.engine.cat.stopping import shortfall
from tempocat.engine.config.schema import Config
from tempocat.errors import ConfigError, DataError

log = logging.getLogger(__name__)

_MOSTLY_ANSWERED = 0.6  # the share of the cells; two forms fill about half
LENGTH = np.dtype(
    [
        ("needed", np.int64),  # the scored answers that make the session whole
        ("excused", np.int64),  # its answers that no longer count in a score, but do towards `min_items`
    ]
)


def whole_length(config: Config, bank: Sequence[Item]) -> int:
    """How many answers make a whole test, as they would live. 0 if any number does.

    Raises `ConfigError` if no session could reach `min_items`.
    """
    if not config.stop.cut_scores or config.score.skips == "missing":
        return 0
    scored = sum(map(is_scored, bank))
    if scored + sum(item.status is Status.REJECTED for item in bank) < (config.stop.min_items or 0):
        raise ConfigError(
            f"{config.name}: stop.min_items is {config.stop.min_items}, but the bank scores only {scored} items, so"
            " nobody could get a score. Lower it, or give the items that no longer count the status rejected"
        )
    return min(config.stop.max_items, sum(item.status is Status.PRODUCTION for item in bank) or scored)


def refuse_unexplained_blanks(batch: Responses, answered: Sequence[Item], whole: int) -> None:
    """Raise `DataError` if someone left a blank before a later answer, on what seems to be one form for everyone.

    Taken as not given, the blanks of the items that they could not do would raise their score.
    """
    on_form = np.array([item.status is Status.PRODUCTION for item in answered])
    own = on_form[batch.item]
    counts, reached = np.bincount(batch.person[own], minlength=len(batch.persons)), np.zeros(len(batch.persons), int)
    np.maximum.at(reached, batch.person[own], np.cumsum(on_form)[batch.item[own]])
    is_one_form = on_form.sum() <= max(whole, counts.max(), counts.mean() / _MOSTLY_ANSWERED)
    if is_one_form and (gaps := reached - counts).any():
        raise DataError(
            f"person {batch.persons[gaps.argmax()]!r} has blanks or codes between their answers, which could decide"
            " a pass. Give --blanks wrong if a blank was left out, or --blanks missing if it was not given"
        )


def lengths(config: Config, whole: int, excused: Ints) -> Records:
    """A `LENGTH` row for each session, from its number of `excused` answers."""
    rows = np.empty(len(excused), LENGTH)
    rows["needed"], rows["excused"] = (config.stop.max_items - excused).clip(0, whole), excused
    return rows


@kernel
def end_unlogged(session: Record, rules: Record, length: Record, early: int) -> None:
    """Fill in `stop` and `shortfall` from `scored`. `early` is the stopping rule that the session meets, if any."""
    session.stop = MAX_SECONDS if session.scored < length.needed else BANK_EXHAUSTED
    session.scored += length.excused
    session.shortfall = shortfall(session, rules, np.bool_(True), early)  # type: ignore[arg-type]
    session.scored -= length.excused


def warn_of_unfinished(sessions: Records, whole: int) -> None:
    if whole and (count := np.count_nonzero((sessions["shortfall"] != COMPLETE) & (sessions["scored"] > 0))):
        log.warning(
            "%s people have fewer than the %d answers of a whole test, and pass only if clearly above a cut. Under"
            " min_items, they get no score. If their form was shorter, set max_items. If they left items out, give"
            " --blanks wrong for a wide table. If a stopping rule ended their tests, give --endings rule",
            f"{count:,}",
            whole,
        )
