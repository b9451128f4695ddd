"""Which of a batch of closed sessions were answered in earnest, and so may calibrate pretest items."""

from math import isnan, log, sqrt

import numpy as np

from tempocat.bank.calibration.engagement import (
    clicking_odds,
    clicking_ratio,
    earnest_forecasts,
    odds_against_forecasts,
    screen_sessions,
)
from tempocat.bank.calibration.online.clickers import answers_of, cautious_odds, log_marginal
from tempocat.bank.calibration.online.examinees import expected_z, has_own_prior
from tempocat.bank.calibration.online.pretests import Pretests
from tempocat.bank.calibration.straight_lining import honest_chance, same_option
from tempocat.bank.models import SKIP
from tempocat.compiled import Flags, Floats, Ints, Record, Records, compiled, kernel
from tempocat.engine.cat.state import PRETEST, SCORED, UNANSWERED, SessionBatch

_HARDLY_HONEST = 0.001  # the chance of a straight line, under which it is left out of the population too
_FEWEST_RESPONSES = 30  # before a pretest item's estimates say what to expect on it


def screen_disengaged(
    pretests: Pretests, finished: SessionBatch, items: Records, usable: Flags, mean: float, sd: float, yes_no: bool
) -> tuple[Floats, Floats]:
    """Mark as not `usable` the sessions of quitters, skippers, random clickers and possible straight-liners.

    `items` are by revision, and those with two categories are `yes_no` questions, or else right or wrong.
    Returns each one's chance of not having been in earnest, and cautious odds that it was clicked at random throughout.
    The chance is 1 if it omitted much or was not usable before. A straight line adds nothing to it if honest people
    give that too, as at the floor of a questionnaire.
    With several scales, `finished` and `usable` have a row for each scale of a session, and its first row decides.
    `mean` and `sd` are the test's prior.
    """
    populations = pretests.population, pretests.own_prior_population
    return _screen(
        pretests.engagement, *populations, finished.sessions, finished.steps, items, usable, mean, sd, yes_no
    )


@compiled
def _screen(
    engagement: Records,
    usual: Records,
    own: Records,
    sessions: Records,
    steps: Records,
    items: Records,
    usable: Flags,
    mean: float,
    sd: float,
    yes_no: bool,
) -> tuple[Floats, Floats]:
    scales = len(usual)
    people = len(sessions) // scales
    revisions = np.empty(len(steps), np.int64)
    categories = np.empty(len(steps), np.int64)
    skipped = np.empty(len(steps), np.bool_)
    starts = np.zeros(len(sessions) + 1, np.int64)
    means = np.empty(len(sessions))
    sds = np.empty(len(sessions))
    omissions = np.zeros(people, np.int64)
    lengths = np.zeros(people, np.int64)
    first = end = 0
    for row in range(len(sessions)):
        session = sessions[row]
        population = (own if has_own_prior(session, mean, sd) else usual)[row % scales]
        means[row] = session.prior_mean + session.prior_sd * expected_z(population, session)
        sds[row] = session.prior_sd * sqrt(population.variance)
        for position in range(first, first + session.length):
            step = steps[position]
            if step.role == SCORED and step.answer != UNANSWERED:
                revisions[end] = step.revision
                categories[end] = step.category
                skipped[end] = step.answer == SKIP or step.seconds >= items[step.revision].time_limit
                omissions[row // scales] += skipped[end]
                end += 1
        first += session.length
        starts[row + 1] = end
        lengths[row // scales] += end - starts[row]
    forecasts = earnest_forecasts(items, revisions, categories, starts, means, sds)
    by_scale = odds_against_forecasts(items, revisions, categories, starts, forecasts)
    odds = np.empty(people)
    for person in range(people):
        product = 1.0
        for scale in range(scales):
            product *= by_scale[person * scales + scale]
        odds[person] = min(product, 1e100)
    doubts = np.empty(people)
    screen_sessions(engagement, odds, omissions, lengths, usable[::scales], doubts)
    for person in range(people):
        given = slice(starts[person * scales], starts[(person + 1) * scales])
        if isnan(same_option(items, revisions[given], categories[given], skipped[given], yes_no)):
            continue
        usable[person * scales] = False
        for row in range(person * scales, (person + 1) * scales):  # the scales correlate, so each is judged alone
            given = slice(starts[row], starts[row + 1])
            if (
                honest_chance(items, revisions[given], categories[given], skipped[given], means[row], sds[row])
                < _HARDLY_HONEST
            ):
                doubts[person] = 1.0
    clicking = np.zeros(len(sessions))
    for person in range(people):
        first, end = person * scales, (person + 1) * scales
        if doubts[person] < 1.0:
            given = slice(starts[first], starts[end])
            ratio = clicking_odds(items, revisions[given], categories[given], forecasts[given])
            rows = slice(first, end)
            clicking[rows] = _cautious(engagement[0], sessions[rows], means[rows], sds[rows], ratio)
    by_row = np.empty(len(sessions))
    for row in range(len(sessions)):
        by_row[row] = doubts[row // scales]
        usable[row] = usable[row - row % scales]
    return by_row, clicking


@kernel
def _cautious(engagement: Record, rows: Records, means: Floats, sds: Floats, ratio: float) -> float:
    """The odds of clicking for a session with these `rows`, one for each scale.

    Its answers are `ratio` times as likely as clicks as from an earnest population of these `means` and `sds`.
    """
    clicking = log(max(ratio, 1e-100))
    for scale, row in enumerate(rows):
        mean, sd = (means[scale] - row.prior_mean) / row.prior_sd, sds[scale] / row.prior_sd
        clicking += log_marginal(answers_of(row), mean, sd * sd)
    return cautious_odds(engagement.clickers, rows, clicking)


def clicking_chances(pretests: Pretests, finished: SessionBatch, entries: Records, odds: Floats) -> Floats:
    """By step, a cautious chance that a pretest answer was a click at random. The `odds` come from `screen_disengaged`.

    An adaptive test gives a weak examinee and a clicker much the same scored answers. The session's other pretest
    answers can tell them apart. An answer's own is left out, so that its chance says nothing about its item.
    """
    running = pretests.slots, pretests.items, pretests.estimates
    return _chances(finished.sessions, finished.steps, entries, *running, odds)


@compiled
def _chances(
    sessions: Records,
    steps: Records,
    entries: Records,
    slots: Ints,
    items: Records,
    estimates: Records,
    scored_odds: Floats,
) -> Floats:
    chances = np.ones(len(steps))
    first = 0
    for number, session in enumerate(sessions):
        odds = scored_odds[number]
        scored = False
        for position in range(first, first + session.length):
            step = steps[position]
            scored |= step.role == SCORED
            if step.role != PRETEST or step.answer == UNANSWERED:
                continue
            slot = slots[entries[step.revision].item]
            if slot >= 0 and estimates[slot].count >= _FEWEST_RESPONSES and step.category < items[slot].categories:
                chances[position] = clicking_ratio(items[slot], step.category, session.ability)
                odds = min(odds * chances[position], 1e100)
        for position in range(first, first + session.length):
            chances[position] = odds / (odds + chances[position]) if scored else 0.0
        first += session.length
    return chances
