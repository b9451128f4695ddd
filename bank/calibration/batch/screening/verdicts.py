"""The status that an estimated item gets: production, rejected for a fault that the data show, or else pretest."""

from dataclasses import dataclass

from tempocat.bank.items import MAX_DISCRIMINATION, Status

MISKEYED = "likely miskeyed: abler people get it wrong more often"
WRONG_WAY = "likely worded the other way round: its answers fall as the others rise. Check its `reversed` column"
FEWEST_RESPONSES = 20

_CRITICAL_Z = 2.5  # standard errors
_FLAT, _WEAK, _SOUND = 0.1, 0.2, 0.5  # slopes
_STEEP, _RUNAWAY = 6.0, 10.0
_HARDLY_FLAT, _LIKELY_FLAT = 0.01, 0.2  # posterior probabilities
_WIDEST_ERROR = 2.0  # of a difficulty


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
    rises = item.flat_chance < (_LIKELY_FLAT if item.rise > _CRITICAL_Z * item.rise_error else _HARDLY_FLAT)
    if not rises or item.slope <= max(2 * item.slope_error, _FLAT):
        return f"too little evidence that {_rising(item)} rise with ability"
    # Fitted to noise, some slopes are always a few standard errors above 0, since the fit picks what ability means.
    if not item.one_ability and item.own_slope < 2 * _CRITICAL_Z * item.own_error:
        return "too little evidence that the items measure one ability"
    if item.difficulty_error > _WIDEST_ERROR:
        return "too little evidence of its difficulty"
    return ""


def _rising(item: ItemEvidence) -> str:
    return "its scores" if item.partial_credit else "right answers"
