"""The status that an estimated item gets: production, rejected for a fault that the data show, or else pretest."""

from dataclasses import dataclass

import numpy as np

from tempocat.bank.items import MAX_DISCRIMINATION, Status
from tempocat.compiled import Floats, Ints

MISKEYED = "likely miskeyed: abler people get it wrong more often"
WRONG_WAY = "likely worded the other way round: its answers fall as the others rise. Check its `reversed` column"
FEWEST_RESPONSES = 20

_CRITICAL_Z = 2.5  # standard errors
_FLAT, _WEAK, _SOUND = 0.1, 0.2, 0.5  # slopes
_STEEP, _RUNAWAY = 6.0, 10.0
_HARDLY_FLAT, _LIKELY_FLAT = 0.01, 0.2  # posterior probabilities
_WIDEST_ERROR = 2.0  # of a difficulty
_USUAL_EVIDENCE = 1.0  # standard errors; fitted to noise, the median slope is nearer than this to 0


@dataclass(frozen=True, slots=True)
class ItemEvidence:
    """What the data say of one item. Slopes are in logits for one SD of ability, and `difficulty_error` is in SDs."""

    partial_credit: bool
    responses: int
    constant: bool
    """Whether everyone gave the same answer."""
    discrimination: float
    """The slope on the bank's scale."""
    slope: float
    slope_error: float
    own_slope: float
    own_error: float
    """The slope and its error without shrinkage towards the other items."""
    rise: float
    rise_error: float
    """The same, by the score test where that is used."""
    flat_chance: float
    """The posterior probability that its slope is 0, given the slopes of the whole bank."""
    usual_slope: float
    """The bank's median slope."""
    difficulty_error: float
    one_ability: bool
    """Whether the bank as a whole shows a common ability."""


def verdict(item: ItemEvidence, priors: bool) -> tuple[Status, str]:
    """The status, and the note that explains it."""
    if item.responses < FEWEST_RESPONSES:
        return Status.PRETEST, f"too little evidence: it has {item.responses} of the {FEWEST_RESPONSES} answers needed"
    if item.constant:
        return Status.PRETEST, "too little evidence: everyone gave the same answer"
    if fault := _fault(item, priors):
        return Status.REJECTED, fault
    if doubt := _doubt(item):
        return Status.PRETEST, doubt
    return Status.PRODUCTION, ""


def shows_one_ability(slopes: Floats, errors: Floats, responses: Ints) -> bool:
    """Whether a bank's unshrunk slopes, as a whole, show a common ability."""
    judged = (slopes / errors)[(responses >= FEWEST_RESPONSES) & np.isfinite(errors)]
    return bool(not len(judged) or np.median(judged) > _USUAL_EVIDENCE)


def surely_rises(evidence: float, flat_chance: float) -> bool:
    """`evidence` is how many standard errors an item's slope lies above 0."""
    return flat_chance < (_LIKELY_FLAT if evidence > _CRITICAL_Z else _HARDLY_FLAT)


def may_be_noise(evidence: float, one_ability: bool) -> bool:
    """Fitted to noise, some slopes are always a few standard errors above 0, since the fit picks what ability means."""
    return not one_ability and evidence < 2 * _CRITICAL_Z


def _fault(item: ItemEvidence, priors: bool) -> str:
    """The reason to reject the item, or nothing."""
    highest = max(item.own_slope + _CRITICAL_Z * item.own_error, item.rise + _CRITICAL_Z * item.rise_error)
    if highest < 0:
        return WRONG_WAY if item.partial_credit else MISKEYED
    if (highest < _WEAK or (item.slope <= _FLAT and highest < _SOUND)) if priors else item.slope <= 0:
        return f"flat: {_rising(item)} do not rise with ability"
    if item.discrimination > MAX_DISCRIMINATION:
        return "its discrimination is too high to be used"
    return ""


def _doubt(item: ItemEvidence) -> str:
    """The reason to leave the item for pretesting, or nothing."""
    if item.slope > min(max(_STEEP, 3 * item.usual_slope), _RUNAWAY):
        return "its slope ran away, and would decide every score. Check whether it follows from other answers"
    if not surely_rises(item.rise / item.rise_error, item.flat_chance) or item.slope <= max(
        2 * item.slope_error, _FLAT
    ):
        return f"too little evidence that {_rising(item)} rise with ability"
    if may_be_noise(item.own_slope / item.own_error, item.one_ability):
        return "too little evidence that the items measure one ability"
    if item.difficulty_error > _WIDEST_ERROR:
        return "too little evidence of its difficulty"
    return ""


def _rising(item: ItemEvidence) -> str:
    return "its scores" if item.partial_credit else "right answers"
