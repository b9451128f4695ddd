"""Which of a batch of closed sessions were answered in earnest, and so may calibrate pretest items."""

import numpy as np

from tempocat.bank.calibration.engagement import disengagement_odds, screen_sessions
from tempocat.bank.calibration.online.pretests import Pretests
from tempocat.bank.models import SKIP
from tempocat.compiled import Flags, Records
from tempocat.engine.cat.state import SCORED, UNANSWERED, SessionBatch


def screen_disengaged(pretests: Pretests, finished: SessionBatch, items: Records, usable: Flags) -> None:
    """Mark as not `usable` the sessions of quitters, skippers and random clickers. `items` are by revision.

    With several scales, `finished` and `usable` have a row for each scale of a session, and its rows go together.
    """
    sessions = finished.sessions
    if not len(sessions):
        return
    scored = (finished.steps["role"] == SCORED) & (finished.steps["answer"] != UNANSWERED)
    steps, owners = finished.steps.compress(scored), finished.owners[scored]
    revisions = steps["revision"].astype(np.int64)
    starts = np.searchsorted(owners, np.arange(len(sessions) + 1))
    scales = len(pretests.population)
    mean, variance = (np.resize(pretests.population[name], len(sessions)) for name in ("mean", "variance"))
    means = sessions["prior_mean"] + sessions["prior_sd"] * mean
    sds = sessions["prior_sd"] * np.sqrt(variance)
    odds = disengagement_odds(items, revisions, steps["category"].astype(np.int64), starts, means, sds)
    omitted = (steps["answer"] == SKIP) | (steps["seconds"] >= items["time_limit"][revisions])
    omissions = np.bincount(owners[omitted], minlength=len(sessions))
    omissions, lengths = (each.reshape(-1, scales).sum(axis=1) for each in (omissions, np.diff(starts)))
    engaged = usable[::scales].copy()
    odds = odds.reshape(-1, scales).prod(axis=1).clip(max=1e100)
    screen_sessions(pretests.engagement, odds, omissions, lengths, engaged)
    usable &= engaged.repeat(scales)
