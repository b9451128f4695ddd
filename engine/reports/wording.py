"""How both reports write scores, shares and verdicts."""

from datetime import UTC, datetime
from math import ceil, floor, isnan, log10

from tempocat.bank.ability.precision import Z_95
from tempocat.engine.cat.validity import Validity
from tempocat.engine.config.schema import Config

_USUAL_REACH = 2.5  # prior SDs
_MOST_PLACES = 12

VERDICTS = {
    Validity.VALID: "Valid",
    Validity.RAPID_GUESSING: "Answered very quickly",
    Validity.STALLING: "Waited on misses: scored on accuracy alone",
    Validity.FEW_ANSWERS: "Few answers: scored on accuracy alone",
    Validity.STRAIGHT_LINING: "Chose one option throughout (straight-lining)",
    Validity.PROVISIONAL: "Provisional: the items were not calibrated yet",
    Validity.CUT_SHORT: "Cut short: no score, or no pass",
    Validity.NO_ANSWERS: "No answers: no score",
    Validity.INCOMPLETE: "Not finished: no score",
}


class Scale:
    """A test's reporting scale."""

    def __init__(self, config: Config) -> None:
        self._score = score = config.score
        self._usual_places = max(2 - floor(log10(score.slope * config.prior.sd)), 0)
        self._places = self._usual_places if score.decimals is None else max(score.decimals, 0)
        self.marks = sorted(score.slope * cut + score.intercept for cut in config.stop.cut_scores)
        """The cut scores."""
        self.is_exam = score.skips == "wrong"
        """Otherwise it is a questionnaire, on which nobody passes or fails."""
        self.mark_name = "pass mark" if self.is_exam else "threshold"
        middle, reach = score.slope * config.prior.mean + score.intercept, _USUAL_REACH * score.slope * config.prior.sd
        self.usual = self._within_range(middle - reach, middle + reach)
        """The scores that most examinees lie between."""

    def text(self, score: float) -> str:
        """With the config's decimals, or else to a hundredth of the prior's SD. It is never rounded across a mark."""
        places = self._places
        while self._score.decimals is None and places < _MOST_PLACES:
            if all((score >= mark) == (round(score, places) >= round(mark, self._places)) for mark in self.marks):
                break
            places += 1
        return number(score, places if places < _MOST_PLACES else self._places)

    def mark_text(self, mark: float) -> str:
        return number(self.whole_units(mark), self._places)

    def whole_units(self, value: float) -> float:
        """The value, rounded up to a score that the scale can report."""
        if self._score.decimals is None:
            return value
        unit = 10.0**-self._score.decimals
        return unit * ceil(round(value / unit, 6))  # the inner rounding undoes that of binary fractions

    def figure(self, value: float) -> str:
        """A mean, an SD or an error, which may need more places than a score has."""
        return number(value, max(self._usual_places, self._places))

    def interval(self, score: float, error: float) -> tuple[float, float]:
        """The 95% interval, within the scale's range."""
        return self._within_range(score - Z_95 * error, score + Z_95 * error)

    def interval_text(self, score: float, error: float) -> str:
        return " to ".join(number(end, self._places) for end in self.interval(score, error))

    def _within_range(self, low: float, high: float) -> tuple[float, float]:
        lowest, highest = self._score.range or (low, high)
        return max(low, lowest), min(high, highest)


def number(value: float | None, places: int) -> str:
    if value is None or isnan(value):
        return "–"
    return f"{round(value, places) + 0.0:,.{places}f}".replace("-", "−")


def percent(share: float | None, places: int = 1) -> str:
    return "–" if share is None or isnan(share) else f"{share:.{places}%}"


def day(moment: float) -> str:
    """The date of a moment in Unix seconds, in UTC."""
    date = datetime.fromtimestamp(moment, UTC)
    return f"{date.day} {date:%B %Y}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
