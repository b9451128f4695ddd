"""A batch of responses, as the parallel arrays that calibration, scoring and replay work on."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields, replace
from itertools import compress
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tempocat.bank.items import Item
from tempocat.errors import DataError

log = logging.getLogger(__name__)

_FARTHEST_PRIOR = 10  # median absolute deviations, or about 7 SDs
_CODES = (-99, -999, -9999)
_STRAY_BLANKS = 0.02  # of an item's responses: too few to matter
_SELDOM_ANSWERED = 0.4  # the share of blanks; an item on one of two forms has about half

Timeouts = Literal["wrong", "zero"]
"""A timeout or skip is a wrong answer without a time, or a score of zero as in Maris and van der Maas."""
Stakes = Literal["high", "low"]
"""Under low stakes, rapid guesses are left out of a score, and log-normal times may enter it."""


@dataclass(frozen=True, slots=True, eq=False)
class Responses:
    """Each array has one entry for each response, in the order the responses were given.

    `persons` and `items` hold the ids in order of first appearance, or of a wide table's columns. `person` and `item`
    index into them. A person may have no response.
    """

    persons: list[str]
    items: list[str]
    person: NDArray[np.int32]
    item: NDArray[np.int32]
    answer: NDArray[np.int8]
    """The category from 0, or `models.SKIP` for a skip and for a response flagged as a timeout."""
    seconds: NDArray[np.float64]
    """NaN without a time."""
    time_limit: NDArray[np.float64]
    """Seconds; infinite without a limit."""
    scored: NDArray[np.bool_] | None = None
    """Whether the response counted in its live test. Only tempocat's own export has this and `attempt`."""
    attempt: NDArray[np.int32] | None = None
    priors: NDArray[np.float64] | None = None
    """(responses, 2): the mean and SD that an adaptive test began with, if the table has them. A blank is NaN."""
    blanks_unexplained: bool = False
    """Whether the source had a column for each item, and no option said what a blank in it means."""

    def __len__(self) -> int:
        return len(self.answer)

    def only(self, kept: NDArray[np.bool_]) -> "Responses":
        """The same persons and items, with these of the responses."""
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        taken: dict[str, Any] = {name: rows[kept] for name, rows in arrays.items() if isinstance(rows, np.ndarray)}
        return replace(self, **taken)

    def of_items(self, items: list[str]) -> "Responses":
        """The responses to `items`, which must be among their own."""
        if items == self.items:
            return self
        places = {name: place for place, name in enumerate(items)}
        item = np.array([places.get(name, -1) for name in self.items], np.int32)[self.item]
        return replace(self, items=items, item=item).only(item >= 0)

    def of_answered_items(self) -> "Responses":
        """The same responses, naming no item that has none."""
        return self.of_items(list(compress(self.items, np.bincount(self.item, minlength=len(self.items)))))


def without_declined(responses: Responses, items: Sequence[Item]) -> Responses:
    """The responses less the skips and timeouts, for a test in which those are missing. `items` match their own."""
    usual = np.array([item.time_limit or np.inf for item in items])[responses.item]
    limits = np.where(np.isfinite(responses.time_limit), responses.time_limit, usual)
    return responses.only((responses.answer >= 0) & ~(responses.seconds >= limits))


def without_blanks(responses: Responses, unscored: Collection[str], doubtful: Collection[str] = ()) -> Responses:
    """For blanks that count as wrong: leave out those of the `unscored` items, since not everyone is given those.

    Warns of any other item that is blank so often that it may not have been given either. The `doubtful` among
    the unscored may have been given to everyone: raises `DataError` for one whose few blanks could be misses.
    """
    listed = np.array([name in unscored for name in responses.items])
    blank = (responses.answer < 0) & ~(responses.seconds > 0)
    counts = np.bincount(responses.item, minlength=len(listed))
    shares = np.bincount(responses.item, blank, len(listed)) / np.maximum(counts, 20)
    in_doubt = np.array([name in doubtful for name in responses.items])
    if (unclear := in_doubt & (shares > _STRAY_BLANKS) & (shares <= _SELDOM_ANSWERED)).any():
        raise DataError(
            f"the unscored item {responses.items[unclear.argmax()]!r} is blank for {shares[unclear][0]:.0%} of people,"
            " who may have left it out or not been given it. Write 0 for the first, and a --missing code for the second"
        )
    shares[listed] = 0
    if seldom := np.count_nonzero(shares > _SELDOM_ANSWERED):
        log.warning(
            "%d items are often blank, %r for %.0f%% of people, and count as wrong. If they were not given to everyone,"
            " give them the status pretest in a bank that scores the others, or code their blanks and give --missing",
            *(seldom, responses.items[shares.argmax()], 100 * shares.max()),
        )
    return responses.only(~(blank & listed[responses.item])).of_answered_items()


def usable_priors(responses: Responses) -> NDArray[np.float64] | None:
    """Their `priors`, with the usual SD where one lacks, and without means so far out that they are codes, like −99."""
    if responses.priors is None or np.isnan(responses.priors[:, 0]).all():
        return None
    means, sds = responses.priors.T
    distinct = np.unique(means[~np.isnan(means)])  # so that a code counts once, however many have it
    if len(distinct) == 2 and distinct[0] in _CODES:  # of two values, neither is the outlier
        distinct = distinct[1:]
    centre = np.median(distinct)
    spread = np.median(abs(distinct - centre))
    usual_sd = np.median(sds[sds > 0]) if (sds > 0).any() else spread or 1.0
    if (coded := abs(means - centre) > _FARTHEST_PRIOR * max(spread, usual_sd)).any():
        log.warning("a prior_mean of %g is far from the others, and is taken as unknown", means[coded][0])
    return np.column_stack([np.where(coded, np.nan, means), np.where(sds > 0, sds, usual_sd)])


def check_stakes(stakes: str) -> None:
    if stakes not in ("high", "low"):
        raise DataError(f"stakes is {stakes!r}; it must be high or low")


def check_timeouts(timeouts: str) -> None:
    if timeouts not in ("wrong", "zero"):
        raise DataError(f"timeouts is {timeouts!r}; it must be wrong or zero")
