"""A test's finished sessions, ranked by how much they deserve a look."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import nan

import numpy as np

from tempocat.bank.ability.patterns import ResponsePatterns, is_scored
from tempocat.bank.models import SKIP
from tempocat.bank.monitoring.review import Signs, signs_of
from tempocat.bank.responses import Responses
from tempocat.engine.cat.validity import Validity
from tempocat.engine.session.views import Result
from tempocat.engine.versions.history import VersionHistory

_RAPID_PRIORITY = 3.5  # of a session that its verdict alone marks as rapid guessing


@dataclass(frozen=True, slots=True)
class ReviewedSession:
    session: str
    person: str
    attempt: int
    signs: Signs


def review_sessions(results: Iterable[Result], version_history: VersionHistory) -> list[ReviewedSession]:
    """Those that have finished, the most notable first. Items count with their latest parameters."""
    pool = version_history.pool
    finished: list[Result] = []
    abilities, rows = [], []
    for result in results:
        if result.stop_reason is None:
            continue
        for each in result.responses:
            if each.scored:
                answer = SKIP if each.answer is None else each.answer
                rows.append((len(finished), pool.numbers[each.item], answer, each.seconds or nan))
        finished.append(replace(result, responses=(), earlier=()))
        abilities.append(result.ability if result.accuracy_ability is None else result.accuracy_ability)
    if not rows:
        return []
    owner, item, answers, seconds = np.array(rows).T
    items, limits = version_history.items(), np.full(len(rows), np.inf)
    batch = Responses([], [], owner.astype(np.int32), item.astype(np.int32), answers.astype(np.int8), seconds, limits)
    categories = np.array([each.categories for each in items])[batch.item]
    owners = np.where(batch.answer < categories, batch.person, -1)  # an item may have lost a category since
    patterns = ResponsePatterns.of(batch, items, owners, np.zeros(len(finished), np.bool_))
    prior = version_history.configs[-1].prior
    scored = np.array([is_scored(each) and len(pool.scales) < 2 for each in items])  # person fit needs one ability
    straight = np.array([result.validity is Validity.STRAIGHT_LINING for result in finished])
    found = signs_of(patterns, scored, np.array(abilities), straight, prior.mean, prior.sd)
    reviewed = [
        ReviewedSession(result.session, result.person, result.attempt, _with_verdict(signs, result))
        for result, signs in zip(finished, found, strict=True)
    ]
    return sorted(reviewed, key=lambda each: (-each.signs.priority, each.session))


def _with_verdict(signs: Signs, result: Result) -> Signs:
    """Under SRT no single answer is too fast, and it is the session's verdict that tells of guessing."""
    if result.validity is not Validity.RAPID_GUESSING or (signs.effort is not None and signs.effort < 1):
        return signs
    reasons = "; ".join(filter(None, (signs.reasons, "was flagged for rapid guessing")))
    return replace(signs, priority=max(signs.priority, _RAPID_PRIORITY), reasons=reasons, effort=result.effort)
