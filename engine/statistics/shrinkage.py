"""Correcting posteriors before items are calibrated on them (see `bank.calibration.online.shrinkage`)."""

import numpy as np

from tempocat.bank.calibration.online.shrinkage import change, move, slope_ratios
from tempocat.bank.pool import Pool
from tempocat.compiled import Floats, Ints, Records, kernel
from tempocat.engine.cat.state import SCORED, SESSION, UNANSWERED, SessionBatch

# An error in the slope turns an item's curve about the examinees who calibrated it. They lie this share of the way
# from its difficulty to the population's mean. Both figures come from simulation.
_INWARD_IF_ROUTED = 0.15
_INWARD_IF_RANDOM = 0.7


class Shrinkage:
    """Corrects posteriors for the errors in the scored items' slopes. It follows from the bank version alone."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._errors = np.zeros(0)
        self._ratios = np.zeros(0)
        """By revision, as are the slopes' standard errors. Revisions past the end need no correction."""

    def align(self, scored: Ints) -> None:
        """Follow a bank version, whose `scored` revisions these are."""
        end = int(scored.max(initial=-1)) + 1
        new = [item.discrimination_se or 0.0 for item in self._pool.revisions[len(self._errors) : end]]
        self._errors = np.append(self._errors, new)
        errors = self._errors[scored]
        self._ratios = np.ones(end if errors.any() else 0)
        if len(self._ratios):
            self._ratios[scored] = slope_ratios(self._pool.tables.items["discrimination"][scored], errors)

    def corrected(self, finished: SessionBatch, mean: float, routed: bool) -> Records:
        """The sessions, with another `ability` and `standard_error`. The population has this `mean`."""
        if not len(self._ratios):
            return finished.sessions
        sessions = np.frombuffer(bytearray(finished.sessions.tobytes()), SESSION)  # `copy` goes field by field
        inward = _INWARD_IF_ROUTED if routed else _INWARD_IF_RANDOM
        _correct(sessions, finished.steps, self._pool.tables.items, self._ratios, mean, inward)
        return sessions


@kernel
def _correct(sessions: Records, steps: Records, items: Records, ratios: Floats, mean: float, inward: float) -> None:
    first = 0
    for session in sessions:
        score = information = 0.0
        for step in steps[first : first + session.length]:
            counts = step.role == SCORED and step.answer != UNANSWERED
            if counts and step.revision < len(ratios) and ratios[step.revision] != 1.0:
                item, ratio = items[step.revision], ratios[step.revision]
                pivot = item.difficulty + inward * (mean - item.difficulty)
                on_score, on_information = change(item, step.category, step.residual, session.ability, ratio, pivot)
                score += on_score
                information += on_information
        first += session.length
        if information:
            move(session, score, information)
