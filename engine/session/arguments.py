"""Checking what a host sends about an examinee, before anything is stored."""

import logging
from collections.abc import Iterable, Mapping
from math import isfinite
from numbers import Integral, Real
from typing import Any, cast

import numpy as np

from tempocat.bank.ability.estimators import DEFAULT_REACH
from tempocat.bank.items import Item
from tempocat.bank.models import SKIP
from tempocat.engine.config.schema import PriorSettings
from tempocat.engine.session.events import Groups, SessionStarted
from tempocat.errors import ConflictError, DataError, InvalidResponseError
from tempocat.tables.names import id_key

_FLOATS = (float, np.floating)
_BOOLS = (bool, np.bool_)
MAX_TEXT = 256
MAX_ATTEMPT = 1_000_000
MAX_EXTRA_TIME = 100.0
MAX_GROUPS = 8
MAX_GROUP_TEXT = 64


def check_person(person: Any, attempt: Any) -> None:
    if not _is_text(person) or not person.strip():
        raise DataError(f"person must be text of 1 to {MAX_TEXT} characters, not {person!r:.60}")
    if not isinstance(attempt, Integral) or isinstance(attempt, bool) or not 1 <= int(attempt) <= MAX_ATTEMPT:
        raise DataError(f"attempt must be a whole number from 1 to {MAX_ATTEMPT:,}, not {attempt!r:.60}")


def check_conditions(prior: Any, extra_time: Any) -> None:
    if prior is not None:
        pair = isinstance(prior, tuple | list) and len(prior) == 2 and all(map(_is_number, prior))
        if not (pair and abs(prior[0]) <= 1e6 and 1e-3 <= prior[1] <= 1e6):
            raise DataError(f"prior must be a mean and an SD of at least 0.001, both within 1e6, not {prior!r:.60}")
    if not (_is_number(extra_time) and 1 <= extra_time <= MAX_EXTRA_TIME):
        raise DataError(f"extra_time is a factor from 1 to {MAX_EXTRA_TIME:g}, such as 1.5, not {extra_time!r:.60}")


def checked_groups(groups: Any) -> Groups:
    """A host's `groups` as they are stored: names in lower case, and values stripped. A blank value is left out."""
    if groups is None:
        return ()
    if not isinstance(groups, Mapping) or len(groups) > MAX_GROUPS:
        raise DataError(f"groups must map up to {MAX_GROUPS} names to values, as in {{'language': 'other'}}")
    pairs: dict[str, str] = {}
    for name, value in groups.items():
        if not (_is_text(name) and 0 < len(id_key(name)) <= MAX_GROUP_TEXT):
            raise DataError(f"a group's name must be text of 1 to {MAX_GROUP_TEXT} characters, not {name!r:.70}")
        if value is not None and not (_is_text(value) and len(value) <= MAX_GROUP_TEXT):
            raise DataError(f"group {name!r} must be text of at most {MAX_GROUP_TEXT} characters, not {value!r:.70}")
        if (key := id_key(name).lower()) in pairs:
            raise DataError(f"groups names {key!r} twice")
        pairs[key] = id_key(value or "")
    return tuple(sorted((name, value) for name, value in pairs.items() if value))


def usable_prior(own: tuple[float, float] | None, usual: PriorSettings) -> tuple[float, float]:
    """The mean and SD that a session starts from: the examinee's own, unless it lies where the test has no abilities.

    Such a prior is in other units, as a reported score is, and would decide the result whatever the answers were.
    """
    if own and abs(own[0] - usual.mean) <= DEFAULT_REACH * usual.sd + own[1]:
        return float(own[0]), float(own[1])
    if own:
        logging.getLogger("tempocat").warning(
            "A prior mean of %g is no ability under the test's prior of %g ± %g, so the session starts from that."
            " Give an ability, not a score.",
            *(own[0], usual.mean, usual.sd),
        )
    return usual.mean, usual.sd


def check_same_conditions(began: SessionStarted, asked: SessionStarted, own_prior: bool) -> None:
    """A `start` that asks for nothing special resumes any session. Other conditions raise `ConflictError`."""
    names = ["prior_mean", "prior_sd"] if own_prior else []
    if asked.extra_time != 1:
        names.append("extra_time")
    if asked.untimed:
        names.append("untimed")
    for name in names:
        if getattr(began, name) != getattr(asked, name):
            raise ConflictError(f"attempt {began.attempt} has already begun, with {name} = {getattr(began, name)}")
    if not set(asked.groups) <= set(began.groups):
        raise ConflictError(f"attempt {began.attempt} has already begun, with other groups")
    if asked.only is not None and (began.only is None or set(began.only) != set(asked.only)):
        raise ConflictError(f"attempt {began.attempt} has already begun, with other items in `only`")


def listed(only: Any) -> list[str] | None:
    """The `only` of `start` as a list of item ids."""
    if only is not None and (isinstance(only, str) or not isinstance(only, Iterable)):
        raise DataError(f"only must be a list of item ids, not {only!r:.60}")
    names = None if only is None else list(only)
    if names == []:
        raise DataError("only names no item, so there would be no test: leave it out to allow every item")
    return names


def category(item: Item, correct: Any) -> int:
    """The answer as a category or `SKIP`."""
    if correct is None:
        return SKIP
    if isinstance(correct, _BOOLS):
        if item.categories == 2:
            return int(correct)
    elif _is_number(correct) and correct in range(item.categories):
        return int(correct)
    expected = "True, False" if item.categories == 2 else f"a category from 0 to {item.categories - 1}"
    raise InvalidResponseError(f"item {item.id!r}: correct must be {expected} or None for a skip, not {correct!r:.60}")


def standard_seconds(item: Item, opening: SessionStarted, seconds: Any) -> float | None:
    """The time as it would be without extra time, or None if it says nothing."""
    if seconds is not None and not (_is_number(seconds) and seconds >= 0):
        raise InvalidResponseError(
            f"item {item.id!r}: seconds must be a finite number from 0, or None, not {seconds!r:.60}"
        )
    if not seconds or opening.untimed:
        return None
    standard = float(seconds) / opening.extra_time
    late = item.time_limit is not None and seconds >= item.time_limit * opening.extra_time
    return max(standard, item.time_limit or 0.0) if late else standard  # rounding must not undo a timeout


def check_choice_and_delay(choice: Any, delay: Any) -> None:
    if choice is not None and not _is_text(choice):
        raise InvalidResponseError(f"choice must be text of at most {MAX_TEXT} characters, not {choice!r:.60}")
    if not (_is_number(delay) and delay >= 0):
        raise InvalidResponseError(f"delay must be a finite number of seconds from 0, not {delay!r:.60}")


def _is_number(value: Any) -> bool:
    if isinstance(value, _FLOATS):
        return isfinite(value)
    if type(value) is int:  # quicker than the check against `Real`
        return abs(value) < 1e300
    return isinstance(value, Real) and not isinstance(value, bool) and abs(cast(float, value)) < 1e300


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and len(value) <= MAX_TEXT and value == value.encode(errors="replace").decode()
