"""Which of a batch of closed sessions were answered in earnest, and so may calibrate pretest items."""

from math import sqrt

import numpy as np

from tempocat.bank.calibration.engagement import disengagement_odds, screen_sessions
from tempocat.bank.calibration.online.pretests import Pretests
from tempocat.bank.models import SKIP
from tempocat.compiled import Flags, Records, compiled
from tempocat.engine.cat.state import SCORED, UNANSWERED, SessionBatch


def screen_disengaged(pretests: Pretests, finished: SessionBatch, items: Records, usable: Flags) -> Flags:
    """Mark as not `usable` the sessions of quitters, skippers and random clickers. `items` are by revision.

    Returns those that count towards the population: the usable ones, and those that are only in doubt.
    With several scales, `finished` and `usable` have a row for each scale of a session, and its first row decides.
    """
    return _screen(pretests.engagement, pretests.population, finished.sessions, finished.steps, items, usable)


@compiled
def _screen(
    engagement: Records, populations: Records, sessions: Records, steps: Records, items: Records, usable: Flags
) -> Flags:
    scales = len(populations)
    people = len(sessions) // scales
    revisions = np.empty(len(steps), np.int64)
    categories = np.empty(len(steps), np.int64)
    starts = np.zeros(len(sessions) + 1, np.int64)
    means = np.empty(len(sessions))
    sds = np.empty(len(sessions))
    omissions = np.zeros(people, np.int64)
    lengths = np.zeros(people, np.int64)
    first = end = 0
    for row in range(len(sessions)):
        session, population = sessions[row], populations[row % scales]
        means[row] = session.prior_mean + session.prior_sd * population.mean
        sds[row] = session.prior_sd * sqrt(population.variance)
        for position in range(first, first + session.length):
            step = steps[position]
            if step.role == SCORED and step.answer != UNANSWERED:
                revisions[end] = step.revision
                categories[end] = step.category
                omissions[row // scales] += step.answer == SKIP or step.seconds >= items[step.revision].time_limit
                end += 1
        first += session.length
        starts[row + 1] = end
        lengths[row // scales] += end - starts[row]
    by_scale = disengagement_odds(items, revisions, categories, starts, means, sds)
    odds = np.empty(people)
    for person in range(people):
        product = 1.0
        for scale in range(scales):
            product *= by_scale[person * scales + scale]
        odds[person] = min(product, 1e100)
    engaged = np.empty(people, np.bool_)
    screen_sessions(engagement, odds, omissions, lengths, usable[::scales], engaged)
    counted = np.empty(len(sessions), np.bool_)
    for row in range(len(sessions)):
        counted[row] = engaged[row // scales]
        usable[row] = usable[row - row % scales]
    return counted
