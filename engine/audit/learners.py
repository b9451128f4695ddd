"""Checking a tracked learner's prior: it must be the forecast from a past that their earlier attempts really gave."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from tempocat.engine.audit.steps import TOLERANCE
from tempocat.engine.formats.events import parse_history
from tempocat.engine.session.events import History, LearnerPast, SessionStarted
from tempocat.engine.session.learners import AttemptSummary, expected_correlation, forecasts, past_of, summary_of
from tempocat.engine.versions.history import VersionHistory
from tempocat.stores.protocol import Store

_ROUNDING = 1  # of a past's whole numbers, between processors


class PastChecks:
    """Compares sessions' pasts with the earlier sessions in a store."""

    def __init__(self, store: Store, version_history: VersionHistory) -> None:
        self._store = store
        self._version_history = version_history
        self._summaries = lru_cache(2**16)(self._read_summaries)

    def differences(self, history: History) -> Iterator[str]:
        """How a session's prior, or the past of one of its rescorings, fails to follow from the log."""
        opening = history.opening
        if opening.past is None:
            return
        forecast = opening.forecast_from(opening.past, forecasts(opening.past, opening.version, self._version_history))
        if len(forecast.scale_priors) != len(opening.scale_priors) or not np.allclose(
            _priors(forecast), _priors(opening), TOLERANCE, TOLERANCE
        ):
            yield "its prior is not the forecast from its earlier attempts"
        for past in dict.fromkeys([opening.past, *(rescoring.past for rescoring in history.rescorings)]):
            if past and (attempt := self._first_misquoted(history, past)):
                yield f"its prior rests on a result that attempt {attempt} never had"
            elif (
                past and abs(past.correlation - expected_correlation(past, opening, self._version_history)) > _ROUNDING
            ):
                yield "the correlation of its scales' forecasts is not the one that its earlier attempts give"

    def _first_misquoted(self, history: History, past: LearnerPast) -> int | None:
        """An attempt that is not in the store, as under another spelling of the person's id, is passed over."""
        person = history.id.partition("-")[0]
        for place, attempt in enumerate(past.attempts):
            summaries = self._summaries(f"{person}-{attempt}")
            if summaries is None:
                continue
            quoted = _row(past, place)
            possible = (past_of([each], history.opening, self._version_history) for each in summaries)
            if not any(own.attempts and np.abs(_row(own, 0) - quoted).max() <= _ROUNDING for own in possible):
                return attempt
        return None

    def _read_summaries(self, session: str) -> list[AttemptSummary] | None:
        """One for each result that the session has had."""
        [stored] = self._store.load([session])
        if not stored:
            return None
        history = parse_history(session, stored)
        states = [history.as_closed(number) for number in range(len(history.lapses))]
        states += [
            history._replace(rescorings=history.rescorings[:count]) for count in range(len(history.rescorings) + 1)
        ]
        return [
            summary for state in states if (summary := summary_of(state, len(state.answers), self._version_history))
        ]


def _priors(opening: SessionStarted) -> list[tuple[float, float]]:
    return [(opening.prior_mean, opening.prior_sd), *opening.scale_priors]


def _row(past: LearnerPast, place: int) -> np.ndarray:
    likelihoods = [number for scale in past.scales for number in (scale.precisions[place], scale.shifts[place])]
    return np.array([past.practice[place], *likelihoods])
