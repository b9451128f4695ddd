"""A file of responses as `score` reads it: whose they are, which of them count, and what an export logged."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from tempocat.bank.ability.patterns import ResponsePatterns, is_scored
from tempocat.bank.answers import read_answers, rereadable, sessions_in, source_name
from tempocat.bank.files import ResponseFormat, ResponseSource
from tempocat.bank.items import Item, Status
from tempocat.bank.models import SKIP
from tempocat.bank.responses import Responses, without_declined
from tempocat.compiled import Flags, Ints
from tempocat.engine.config.schema import Config
from tempocat.engine.scoring.official_results import LoggedSession, logged_sessions
from tempocat.engine.scoring.statuses import none_in_production
from tempocat.errors import DataError

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True, eq=False)
class AnswerFile:
    source: ResponseSource
    options: ResponseFormat
    bank: list[Item]
    batch: Responses
    answered: list[Item]
    """The bank's item for each that `batch` names."""
    who: pl.DataFrame
    """A row for each session."""
    logged: Sequence[LoggedSession | None]
    """For each session."""
    owners: Ints
    """The session of each response."""
    counted: Flags
    """The responses to score."""
    unknown: Flags
    """Those that counted in their test, though the bank has no parameters for them."""

    @classmethod
    def read(cls, source: ResponseSource, options: ResponseFormat, bank: list[Item], config: Config | None) -> Self:
        """Raises `DataError`."""
        source = rereadable(source, options)
        batch, answered = read_answers(source, bank, options, by_attempt=True)
        if batch.attempt is None:  # an export marks its own skips
            if config and config.score.skips == "missing":
                batch = without_declined(batch, answered)
            elif options.get("blanks") != "wrong" and not (config and "skips" in config.score.model_fields_set):
                _refuse_blank_ratings(source, batch, answered)
        who, owners = sessions_in(batch)
        logged = logged_sessions(source, options, who) if batch.attempt is not None else [None] * len(who)
        file = cls(source, options, bank, batch, answered, who, logged, owners, *_counted(batch, answered))
        if (empty := file.per_session(file.counted | file.unknown) == 0).any():
            first = who["person"][int(empty.argmax())]
            log.warning("%s people have no scored response, %r among them", f"{empty.sum():,}", first)
        return file

    def per_session(self, responses: Flags) -> Ints:
        """How many of these responses each session has."""
        return np.bincount(self.owners[responses], minlength=len(self.who))

    def patterns(self, members: Ints, responses: Flags, timeouts_zero: Flags) -> ResponsePatterns:
        """These `responses` of the sessions that `members` numbers. `timeouts_zero` is by member."""
        places = np.full(len(self.who), -1)
        places[members] = np.arange(len(members))
        owners = np.where(responses, places[self.owners], -1)
        return ResponsePatterns.of(self.batch, self.answered, owners, timeouts_zero)

    def refuse_unknown_items(self, scoring_afresh: bool) -> None:
        """Raise `DataError` if a session needs parameters that the bank lacks. An official result needs none."""
        lacking = np.flatnonzero(self.per_session(self.unknown))
        if any(scoring_afresh or self.logged[session] is None for session in lacking.tolist()):
            raise DataError(
                f"item {self.answered[self.batch.item[self.unknown.argmax()]].id!r} counted in the test, and the bank"
                " has no parameters for it: give the bank that `tempocat bank export` writes"
            )


def _refuse_blank_ratings(source: ResponseSource, batch: Responses, items: Sequence[Item]) -> None:
    """A skip is the lowest score, which suits an exam, but would make "never" of a declined question."""
    is_rating = [
        is_scored(item) and not item.time_limit and (item.has_ordered_steps or item.reversed) for item in items
    ]
    if (blank := np.array(is_rating)[batch.item] & (batch.answer == SKIP) & np.isinf(batch.time_limit)).any():
        row = int(blank.argmax())
        raise DataError(
            f"{source_name(source)}: person {batch.persons[batch.person[row]]!r} has no answer to the rating"
            f" {batch.items[batch.item[row]]!r} (blank ratings: {blank.sum():,}), which would count as its lowest"
            ' category. If it was declined, give --missing NA. If that is meant, give a config with skips = "wrong"'
            " under [score]"
        )


def _counted(batch: Responses, items: Sequence[Item]) -> tuple[Flags, Flags]:
    """`AnswerFile.counted` and `unknown`."""
    if batch.scored is not None:
        known = np.array([item.status is not Status.PRETEST and (item.discrimination or 0) > 0 for item in items])
        return batch.scored & known[batch.item], batch.scored & ~known[batch.item]
    counted = np.array([is_scored(item) for item in items])[batch.item]
    if not counted.any():
        raise none_in_production(items, "score")
    if not counted.all():
        log.warning("%s responses are to items that are not in production, and are not scored", f"{(~counted).sum():,}")
    return counted, np.zeros_like(counted)
