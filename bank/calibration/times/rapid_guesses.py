"""Each item's usual times, and the rapid guesses among a set of responses. It needs no response model.

An answer can be a rapid guess only under its item's `rapid_seconds`, which starts at a third of the usual time. On some
tests fast answers are valid: they are mostly right, or the able get them right and the weak wrong. There the share is
halved until what is left looks like guessing, or is next to nothing.
"""

from math import sqrt
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from tempocat.bank.ability.pace import follow, too_many_guesses
from tempocat.bank.ability.patterns import ResponsePatterns
from tempocat.bank.calibration.times.fitting import LEAST_SPREAD, TimeSample, fit_times
from tempocat.bank.models.lognormal import PACE, reset
from tempocat.compiled import Flags, Floats, Ints, Record, Records, kernel

FEWEST_PERSONS = 20
_FEWEST_TIMES = 100
_ENOUGH_TIMES, _ENOUGH_AN_ITEM = 100_000, 200  # more than both would cost time, and change little
_SHARES = (1 / 3, 1 / 6, 1 / 12, 1 / 24, 0.0)  # of the usual time
_LONGEST_GUESS = 10.0  # seconds (Wise and Ma, 2012)
_FIRST_SHARE = 1 / 8  # of an item's upper quartile: quicker answers are left out of the first fit
_LEAST_KEPT = 0.25  # the share of people that the first fit must rest on
_SRT_SPREAD = 0.85  # of log seconds, where a uniform time has 1 and real tests from 0.4 to 0.7
_EARLY_UNDER_SRT = 0.05  # the least share of times in an early tenth of the limit, where plain SRT puts 0.1 or more
_SURE = 3.0  # standard errors


class Screening(NamedTuple):
    times: Records
    """A `TIMES` row an item, without loadings."""
    rapid: Flags
    """By response."""
    engaged: Flags
    """By response: it is no rapid guess, and its person's other answers do not look like guesses either."""
    like_srt: bool = False
    """The times are spread over their limits as SRT has them, so no answer is too fast to be valid."""


class _Totals(NamedTuple):
    """The sum and the number of each item's scores, or of each person's."""

    sums: Floats
    counts: Ints

    @classmethod
    def of(cls, owners: Ints, scores: Floats, count: int) -> Self:
        return cls(np.asarray(np.bincount(owners, scores, count)), np.bincount(owners, minlength=count))

    def without(self, owners: Ints, scores: Floats) -> Self:
        part = self.of(owners, scores, len(self.sums))
        return type(self)(self.sums - part.sums, self.counts - part.counts)

    @property
    def usual(self) -> float:
        """The overall mean, kept off 0 and 1."""
        return float((self.sums.sum() + 1) / (self.counts.sum() + 2))

    @property
    def means(self) -> Floats:
        """For each owner, as if with two more answers at the overall mean."""
        return (self.sums + 2 * self.usual) / (self.counts + 2)


class _Scores(NamedTuple):
    """Each response's score from 0 to 1, with its item and person; and their totals."""

    score: Floats
    item: Ints
    person: Ints
    by_item: _Totals
    by_person: _Totals

    @classmethod
    def of(cls, patterns: ResponsePatterns) -> Self:
        item, person = patterns.rows["item"].astype(np.int64), patterns.owners
        score = patterns.rows["category"] / (patterns.items["categories"] - 1.0)[item]
        by_item = _Totals.of(item, score, len(patterns.items))
        return cls(score, item, person, by_item, _Totals.of(person, score, len(patterns.starts) - 1))


def screen(patterns: ResponsePatterns, eligible: Flags, difficulties: Floats | None = None) -> Screening | None:
    """Fit the times of the `eligible` items. None if there are too few, or if they are all the same.

    Without `difficulties`, the items' mean scores stand in for them.
    """
    fitted = eligible[patterns.rows["item"]] & thinned(patterns.owners, patterns.rows["item"])
    sample = TimeSample.of(patterns, fitted)
    if len(sample.item) < _FEWEST_TIMES or np.count_nonzero(np.bincount(sample.person)) < FEWEST_PERSONS:
        return None
    quartiles = _upper_quartiles(sample, len(eligible))
    if (sample.log_seconds - quartiles[sample.item]).std() < LEAST_SPREAD:
        return None
    scores = _Scores.of(patterns)
    if difficulties is None:
        difficulties = -logit(scores.by_item.means)
    first = _judged(patterns, scores, fit_times(sample.only(_unhurried(sample, quartiles)), difficulties), eligible)
    sample = TimeSample.of(patterns, fitted & first.engaged)
    times = fit_times(sample, difficulties)
    if _are_like_srt(sample, patterns.items, times):
        times[~eligible] = 0
        rapid = np.zeros(len(patterns.rows), np.bool_)
        return Screening(times, rapid, ~rapid, like_srt=True)
    return _judged(patterns, scores, times, eligible)


def thinned(person: NDArray[np.integer], item: NDArray[np.integer]) -> Flags:
    """The responses of a fixed random choice of enough people for a fit. An item with few responses keeps them all."""
    counts = np.bincount(item)
    stride = len(item) // max(_ENOUGH_TIMES, _ENOUGH_AN_ITEM * len(counts))
    if stride < 2:
        return np.ones(len(item), np.bool_)
    people = np.random.default_rng(0).random(int(person.max()) + 1) < 1 / stride
    return np.asarray(people[person] | (counts < _ENOUGH_AN_ITEM)[item])


def with_times(patterns: ResponsePatterns, times: Records) -> ResponsePatterns:
    """The same responses, to items that have these `TIMES` rows."""
    items = patterns.items.copy()
    items["times"] = times
    return patterns._replace(items=items)


def rapid_responses(patterns: ResponsePatterns, times: Records) -> Flags:
    """By response, whether it is a rapid guess under these `TIMES` rows, which have no loadings."""
    rapid = np.zeros(len(patterns.rows), np.bool_)
    _mark_rapid(*with_times(patterns, times), np.zeros(1, PACE)[0], rapid)
    return rapid


@kernel
def _mark_rapid(items: Records, rows: Records, starts: Ints, pace: Record, rapid: Flags) -> None:
    """Each person is followed only as far as their last answer that is quick enough to be a guess."""
    for person in range(len(starts) - 1):
        end = starts[person + 1]
        while end > starts[person] and not rows[end - 1].seconds < items[rows[end - 1].item].times.rapid_seconds:
            end -= 1
        reset(pace)
        for position in range(starts[person], end):
            row = rows[position]
            # Without loadings, the prior on ability plays no part.
            rapid[position] = follow(pace, items[row.item], row.answer, row.seconds, 0.0, 1.0)


def _unhurried(sample: TimeSample, quartiles: Floats) -> Flags:
    """The times for the first fit: those not far under their item's upper quartile, of people with few that are.

    An adaptive test leads guessers to easy items that few others meet, where theirs are the usual times. They show on
    the items that they share, so they are set aside whole and the `quartiles` taken again, for as long as more show.
    """
    answers = np.bincount(sample.person)
    kept = answers > 0
    fewest = max(FEWEST_PERSONS // 2, _LEAST_KEPT * np.count_nonzero(kept))
    while True:
        quick = sample.log_seconds <= quartiles[sample.item] + np.log(_FIRST_SHARE)
        left = kept & ~too_many_guesses(np.bincount(sample.person, quick), answers)
        if not fewest <= np.count_nonzero(left) < np.count_nonzero(kept):
            return np.asarray(kept[sample.person] & ~quick)
        kept = left
        quartiles = _upper_quartiles(sample.only(kept[sample.person]), len(quartiles))


def _judged(patterns: ResponsePatterns, scores: _Scores, times: Records, eligible: Flags) -> Screening:
    times[~eligible] = 0
    usual = eligible * np.minimum(np.exp(times["time_intensity"]), _LONGEST_GUESS / _SHARES[0])
    for share in _SHARES:
        times["rapid_seconds"] = share * usual
        rapid = rapid_responses(patterns, times)
        if not _are_valid(scores, rapid):
            break
    return Screening(times, rapid, ~rapid & ~_click_throughout(patterns, times, rapid)[scores.person])


def _click_throughout(patterns: ResponsePatterns, times: Records, rapid: Flags) -> Flags:
    """By person: whether even the answers that are not `rapid` are, on the whole, under their items' `rapid_seconds`.

    A guesser's slower clicks escape the judging. They would widen `speed_sd` until all passed for a quick pace.
    """
    sample = TimeSample.of(patterns, ~rapid & (times["rapid_seconds"] > 0)[patterns.rows["item"]])
    gaps = sample.log_seconds - np.log(times["rapid_seconds"][sample.item])
    return np.asarray(np.bincount(sample.person, gaps, len(patterns.starts) - 1) < 0)


def _are_like_srt(sample: TimeSample, items: Records, times: Records) -> bool:
    """Whether most times have a limit, and reach down towards zero as SRT's do.

    They must also be as diffuse as SRT's, or fit a uniform law better than the log-normal.
    """
    spans = (items["time_limit"] - items["non_decision_time"])[sample.item]
    if 2 * np.count_nonzero(limited := np.isfinite(spans)) < len(spans):
        return False
    shares = (np.exp(sample.log_seconds) - items["non_decision_time"][sample.item])[limited] / spans[limited]
    if np.mean((shares > 0.05) & (shares < 0.15)) < _EARLY_UNDER_SRT:
        return False
    spreads = times["time_spread"][sample.item[limited]]
    uniform = (sample.log_seconds[limited] - np.log(spans[limited])).mean()  # each is a mean log density of log seconds
    log_normal = -np.log(spreads * sqrt(2 * np.pi * np.e)).mean()
    return bool(uniform > log_normal or np.median(spreads) > _SRT_SPREAD)


def _are_valid(every: _Scores, fast: Flags) -> bool:
    """Whether the `fast` answers clearly follow the same people's and items' other answers, or are clearly known."""
    if (count := len(chosen := np.flatnonzero(fast))) < 10:
        return False
    scores, item, person = every.score[chosen], every.item[chosen], every.person[chosen]
    by_item = every.by_item.without(item, scores)
    by_person = every.by_person.without(person, scores)
    expected = expit(logit(by_item.means[item]) + logit(by_person.means[person]) - logit(by_item.usual))
    if scores.mean() > max(0.5 + _SURE * 0.5 / sqrt(count), expected.mean() - 0.1):
        return True
    expected -= expected.mean()
    variation = float(expected @ expected) + 1e-12
    return bool(expected @ scores / variation > max(0.5, _SURE * scores.std() / sqrt(variation)))


def _upper_quartiles(sample: TimeSample, item_count: int) -> Floats:
    """Of each item's log seconds. One with few times takes that of all items, so that one guess cannot set it."""
    counts = np.bincount(sample.item, minlength=item_count)
    narrow = sample.item.astype(np.min_scalar_type(item_count))  # which numpy sorts by counting
    by_item = np.split(sample.log_seconds[np.argsort(narrow, kind="stable")], counts.cumsum()[:-1])
    quartiles = np.full(item_count, np.quantile(sample.log_seconds, 0.75) if counts.min() < 4 else np.nan)
    for item in np.flatnonzero(counts >= 4):
        place = 3 * counts[item] // 4
        quartiles[item] = np.partition(by_item[item], place)[place]
    return quartiles
