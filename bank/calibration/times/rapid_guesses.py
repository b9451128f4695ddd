"""Each item's usual times, and the rapid guesses among a set of responses. It needs no response model.

An answer can be a rapid guess only under its item's `rapid_seconds`, which starts at a third of the usual time. On some
tests fast answers are valid: they are mostly right, or the able get them right and the weak wrong. There the share is
halved until what is left looks like guessing, or is next to nothing.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from tempocat.bank.ability.pace import follow_all, too_many_guesses
from tempocat.bank.ability.patterns import ResponsePatterns
from tempocat.bank.calibration.times.fitting import LEAST_SPREAD, TimeSample, fit_times
from tempocat.compiled import Flags, Floats, Records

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
    if difficulties is None:
        difficulties = -logit(_mean_scores(patterns.rows["item"], _scores(patterns), len(eligible)))
    first = _judged(patterns, fit_times(sample.only(_unhurried(sample, quartiles)), difficulties), eligible)
    sample = TimeSample.of(patterns, fitted & first.engaged)
    times = fit_times(sample, difficulties)
    if _are_like_srt(sample, patterns.items, times):
        times[~eligible] = 0
        rapid = np.zeros(len(patterns.rows), np.bool_)
        return Screening(times, rapid, ~rapid, like_srt=True)
    return _judged(patterns, times, eligible)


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


def _judged(patterns: ResponsePatterns, times: Records, eligible: Flags) -> Screening:
    times[~eligible] = 0
    priors = np.full((len(patterns.starts) - 1, 2), (0.0, 1.0))  # without loadings, they play no part
    usual = eligible * np.minimum(np.exp(times["time_intensity"]), _LONGEST_GUESS / _SHARES[0])
    for share in _SHARES:
        times["rapid_seconds"] = share * usual
        rapid = follow_all(*with_times(patterns, times), priors).rapid
        if not _are_valid(patterns, rapid):
            break
    return Screening(times, rapid, ~rapid & ~_click_throughout(patterns, times, rapid)[patterns.owners])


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


def _are_valid(patterns: ResponsePatterns, fast: Flags) -> bool:
    """Whether the `fast` answers clearly follow the same people's and items' other answers, or are clearly known."""
    if (count := np.count_nonzero(fast)) < 10:
        return False
    scores, item, person = _scores(patterns), patterns.rows["item"], patterns.owners
    others = scores[~fast]
    by_item = _mean_scores(item[~fast], others, len(patterns.items))[item[fast]]
    by_person = _mean_scores(person[~fast], others, len(patterns.starts) - 1)[person[fast]]
    usual = (others.sum() + 1) / (len(others) + 2)
    expected, scores = expit(logit(by_item) + logit(by_person) - logit(usual)), scores[fast]
    if scores.mean() > max(0.5 + _SURE * 0.5 / sqrt(count), expected.mean() - 0.1):
        return True
    expected -= expected.mean()
    variation = float(expected @ expected) + 1e-12
    return bool(expected @ scores / variation > max(0.5, _SURE * scores.std() / sqrt(variation)))


def _scores(patterns: ResponsePatterns) -> Floats:
    """From 0 to 1."""
    return np.asarray(patterns.rows["category"] / (patterns.items["categories"] - 1.0)[patterns.rows["item"]])


def _mean_scores(owners: Records, scores: Floats, count: int) -> Floats:
    """For each owner, as if with two more answers at the overall mean."""
    usual = (scores.sum() + 1) / (len(scores) + 2)
    return np.asarray((np.bincount(owners, scores, count) + 2 * usual) / (np.bincount(owners, minlength=count) + 2))


def _upper_quartiles(sample: TimeSample, item_count: int) -> Floats:
    """Of each item's log seconds. One with few times takes that of all items, so that one guess cannot set it."""
    counts = np.bincount(sample.item, minlength=item_count)
    ordered = sample.log_seconds[np.lexsort((sample.log_seconds, sample.item))]
    places = np.minimum(counts.cumsum() - counts + 3 * counts // 4, len(ordered) - 1)
    return np.where(counts >= 4, ordered[places], np.quantile(ordered, 0.75))
