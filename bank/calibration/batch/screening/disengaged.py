"""Leaving the persons who were not really answering out of a batch calibration, where they would bend it.

Those who click at random go first, in the numbers that a mixture finds. The fit without them then shows the others.
"""

import logging
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tempocat.bank.calibration.batch.estimates import rows_of
from tempocat.bank.calibration.batch.filtering import Quadrature, answer_forecasts
from tempocat.bank.calibration.batch.inputs import CalibrationInputs
from tempocat.bank.calibration.batch.result import FittedBank
from tempocat.bank.calibration.batch.sample import ResponseSample
from tempocat.bank.calibration.batch.screening.clickers import (
    EarnestRises,
    drawn_clickers,
    find_clickers,
    rises_among_the_earnest,
)
from tempocat.bank.calibration.batch.screening.flatness import flat_chances
from tempocat.bank.calibration.batch.screening.tickers import random_tickers
from tempocat.bank.calibration.batch.screening.verdicts import may_be_noise, surely_rises
from tempocat.bank.calibration.batch.timed_selection import times_chose_items
from tempocat.bank.calibration.engagement import (
    DECISIVE,
    disengaged_persons,
    odds_against_forecasts,
    omits_much,
    skipping_log_odds,
)
from tempocat.bank.calibration.straight_lining import straight_lines
from tempocat.bank.items import Status
from tempocat.compiled import Flags, Records

SIGNS_OF_DISENGAGEMENT = "answered or skipped at random, gave up, or ticked one option throughout"
_MAYBE_CLICKERS = "too little evidence that right answers rise with ability: some persons seem to answer at random"
_MANY_PAIRS = 3  # locally dependent ones: such items measure several things, and then honest people pass for clickers
_ROUNDS = 2  # the first fit has bent towards these persons, and so hides some of them
_AS_IN_A_LIVE_TEST = Quadrature.of(points=5, least_chance=1e-9)
_MATTERS = 3.0  # standard errors of a slope
_TOO_FEW = 0.1  # straight-liners, over the root of the sample size: they move a slope by about one standard error
_HARDLY_HONEST = 0.003  # the chance of a straight line; a real floor or ceiling has more, as others come close to it


def without_disengaged(whole: FittedBank, fit: Callable[[CalibrationInputs], FittedBank]) -> FittedBank:
    """The bank as `fit` gives it without clickers, quitters, skippers and straight-liners, if they matter."""
    right_or_wrong = all(item.categories == 2 for item in whole.inputs.items)
    # The mixture sees only answers, and so would be misled where times chose the items.
    clickers = None if times_chose_items(whole.inputs.sample, whole.solution) else find_clickers(whole.solution)
    screened = None
    if clickers and clickers.bend_the_fit:
        screened = _without(drawn_clickers(clickers, whole.inputs), whole, fit)
    if screened is None or len(screened.pairs) >= _MANY_PAIRS:
        screened = _screened(whole, fit, by_chance=True)
    if clickers and right_or_wrong:
        screened = _with_rises_confirmed(screened, rises_among_the_earnest(clickers, whole.solution))
    if not screened.disengaged:
        return screened
    persons = f"{screened.disengaged:,} of {whole.inputs.sample.persons:,} persons"
    return replace(screened, reason=f"{screened.reason} {persons} are left out: they {SIGNS_OF_DISENGAGEMENT}.")


def with_straight_liners_noted(whole: FittedBank, fit: Callable[[CalibrationInputs], FittedBank]) -> FittedBank:
    """The `whole` fit, with a warning if `fit` gives other slopes without its straight-liners."""
    if not (count := _screened(whole, fit, by_chance=False).disengaged):
        return whole
    note = f"{count:,} persons ticked one option throughout, and bend the slopes. The model auto leaves them out."
    logging.getLogger("tempocat").warning("%s", note)
    return replace(whole, reason=f"{whole.reason} {note}")


def _without(clickers: Flags, whole: FittedBank, fit: Callable[[CalibrationInputs], FittedBank]) -> FittedBank:
    """The fit without these `clickers`, and without those among the rest who were disengaged in other ways."""
    sample = whole.inputs.sample
    rest = replace(whole.inputs, sample=sample.where(~sample.by_response(clickers)))
    screened = _screened(fit(rest), fit, by_chance=True)
    others = np.flatnonzero(~clickers)[list(screened.left_out)]
    return replace(screened, left_out=tuple(np.union1d(np.flatnonzero(clickers), others).tolist()))


def _screened(whole: FittedBank, fit: Callable[[CalibrationInputs], FittedBank], by_chance: bool) -> FittedBank:
    """The fit without straight-liners and, if asked, those who answer `by_chance`. Or `whole`, if it is as good."""
    sample, screened = whole.inputs.sample, whole
    right_or_wrong = all(item.categories == 2 for item in whole.inputs.items)
    disengaged = np.zeros(sample.persons, bool)
    for _ in range(_ROUNDS):
        found = _straight_liners(screened, sample, sure=screened is not whole)
        if by_chance:
            found |= _by_chance(screened, sample) if right_or_wrong else random_tickers(screened, sample, found)
        if not found.any():
            return whole
        if (found == disengaged).all():
            break
        disengaged = found
        screened = fit(replace(whole.inputs, sample=sample.where(~sample.by_response(disengaged))))
    return replace(screened, left_out=tuple(np.flatnonzero(disengaged).tolist())) if _differ(whole, screened) else whole


def _with_rises_confirmed(fitted: FittedBank, earnest: EarnestRises) -> FittedBank:
    """The bank with each new production item left for pretesting, unless it also rises among the `earnest`."""
    evidence = earnest.slope / earnest.error
    flat_chance = flat_chances(earnest.slope, earnest.error)
    items = list(fitted.items)
    for index, item in enumerate(items):
        if item.status is not Status.PRODUCTION or fitted.inputs.anchored[index]:
            continue
        if not surely_rises(evidence[index], flat_chance[index]) or may_be_noise(evidence[index], earnest.one_ability):
            items[index] = replace(item, status=Status.PRETEST, note=_MAYBE_CLICKERS)
    return replace(fitted, items=items, estimates=replace(fitted.estimates, items=items))


def _straight_liners(fitted: FittedBank, sample: ResponseSample, sure: bool) -> Flags:
    """Those who ticked one option throughout, where far more did so than the fit expects.

    A fit that they are in has bent towards them, so any such excess is suspect. But losing honest people at a floor or
    ceiling would bias the slopes, so to be `sure`, the fit must also find their answers most unlikely.
    """
    items = rows_of(fitted.solution)
    yes_no = bool(items["reversed"][items["categories"] == 2].any())
    if not yes_no and (items["categories"] == 2).all():
        return np.zeros(sample.persons, bool)  # there are no ratings
    responses = sample.item.astype(np.int64), sample.category.astype(np.int64), sample.skipped, sample.starts
    options, chances = straight_lines(items, *responses, yes_no, *fitted.population)
    found = np.zeros(sample.persons, bool)
    for option in np.unique(options[~np.isnan(options)]):
        ticked = options == option
        excess = disengaged_persons(ticked / np.maximum(chances, 1e-100))
        found |= excess & (chances < _HARDLY_HONEST) if sure else excess
    return np.asarray(found & (found.sum() > _TOO_FEW * sample.persons**0.5))


def _by_chance(fitted: FittedBank, sample: ResponseSample) -> Flags:
    """Clickers, quitters and skippers, on a scale of right-or-wrong items."""
    items = rows_of(fitted.solution)
    forecasts = answer_forecasts(sample, items, *fitted.population, _AS_IN_A_LIVE_TEST, timed=False)
    by_luck = disengaged_persons(odds_against_forecasts(items, sample.item, sample.category, sample.starts, forecasts))
    return by_luck | _random_skippers(items, sample, *fitted.population)


def _random_skippers(items: Records, sample: ResponseSample, mean: float, sd: float) -> Flags:
    """Those who skip far more than is usual, if as a group they skip items that they could have solved.

    One such person can seldom be told from a weak one who skips what they do not know, and whose answers are sound.
    """
    skips = np.add.reduceat(sample.skipped, sample.starts[:-1], dtype=np.int64)
    frequent = omits_much(skips, np.diff(sample.starts), sample.skipped.mean())
    log_odds = 0.0
    for person in np.flatnonzero(frequent):
        own = slice(*sample.starts[person : person + 2])
        responses = sample.item[own].astype(np.int64), sample.category[own].astype(np.int64), sample.skipped[own]
        log_odds += skipping_log_odds(items, *responses, mean, sd)
    return np.asarray(frequent & (log_odds > DECISIVE))


def _differ(whole: FittedBank, screened: FittedBank) -> bool:
    """Whether some item's slope moves by far more than its error. One that loses its estimate has fallen to 0."""
    return any(
        abs((after.discrimination or 0.0) - before.discrimination) > _MATTERS * before.discrimination_se
        for before, after in zip(whole.items, screened.items, strict=True)
        if before.discrimination and before.discrimination_se
    )
