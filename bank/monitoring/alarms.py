"""A drift alarm as users see it: what changed, when and by how much, in figures and in a sentence."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from datetime import UTC, datetime
from math import isnan, log, sqrt
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from tempocat.bank.items import Item, Status
from tempocat.bank.monitoring.detectors import BINS, EASIER, FASTER, HARDER, KNOWN, RECENT, SLOWER
from tempocat.compiled import Record

if TYPE_CHECKING:
    import polars as pl

_CLEAR = 3.0  # standard errors, for naming a change that the alarm's own test did not look at
_FEWEST_BEFORE = 20  # responses: fewer cannot show that an item ever behaved as the bank says

Restart = Literal["dismissed", "put back"]
"""Why the watch on an item began afresh under the same parameters."""


@dataclass(frozen=True, slots=True)
class Alarm:
    """An item that has changed. The sizes cover the responses since the change began, and sharpen as more come."""

    item: str
    status: Status
    change: str
    """Such as "harder", "slower" or "easier and faster"."""
    began_response: int
    """Counted among the item's monitored responses, from 1, as is `raised_response`."""
    raised_response: int
    began_session: int
    """Counted among the monitored sessions, from 1, as is `raised_session`."""
    raised_session: int
    began_at: float | None
    """Unix seconds, as is `raised_at`. None in a file or a simulation."""
    raised_at: float | None
    responses: int
    observed: float
    """The share of right answers, or of full marks. `expected` is the model's, for these examinees."""
    expected: float
    difficulty_shift: float
    """The change that would explain the gap. Below 0, the item has become easier."""
    speed_index: float | None
    """The chance that a recent answer is faster than an earlier one in its ability band. None without times."""
    speed_ci_low: float | None
    speed_ci_high: float | None
    message: str


class _SpeedChange(NamedTuple):
    """The probabilistic index of recent against earlier times, its 95% interval, and its z against ½."""

    probability: float | None
    ci_low: float | None
    ci_high: float | None
    z: float


def alarm_of(track: Record, item: Item, restart: Restart | None = None) -> Alarm:
    """The alarm of a `TRACK` row that has one. After a `restart`, the track begins there."""
    began, raised, now, test = track["began"], track["raised"], track["now"], track["test"]
    count = int(now["responses"] - began["responses"])
    observed, expected, slope = (float(now[name] - began[name]) / count for name in ("right", "expected", "slope"))
    spread = max(expected * (1 - expected), 1e-9)
    shift = (_logit(expected, count) - _logit(observed, count)) * spread / max(slope, 1e-9)
    speed, low, high, speed_z = _speed(track)
    score_z = (observed - expected) / sqrt(spread / count)
    clear = _CLEAR / 2 if test == KNOWN else _CLEAR
    signs = {
        "easier": test == EASIER or (test != HARDER and score_z > clear) or (test == KNOWN and speed_z <= clear),
        "harder": test == HARDER or (test != EASIER and test != KNOWN and score_z < -clear),
        "faster": test == FASTER or (test != SLOWER and speed_z > clear),
        "slower": test == SLOWER or (test != FASTER and speed_z < -clear),
    }
    change = " and ".join(word for word, shown in signs.items() if shown)
    first = int(began["responses"]) + 1
    began_at, raised_at = (None if isnan(mark["at"]) else float(mark["at"]) for mark in (began, raised))
    date = "" if began_at is None else f" ({datetime.fromtimestamp(began_at, UTC):%Y-%m-%d %H:%M} UTC)"
    misfit = first <= _FEWEST_BEFORE and test in (EASIER, HARDER)
    if restart == "dismissed" and first <= _FEWEST_BEFORE:
        opening = f"is still {change}, although its alarm was dismissed. Of the {count:,} answers since"
    elif restart == "put back" and first <= _FEWEST_BEFORE:
        opening = f"has been {change} since it was put back. Of the {count:,} answers since"
    elif misfit:
        opening = f"misfits: it has been {'easier' if test == EASIER else 'harder'} than the bank says from the start. "
        opening += f"Of {count:,} answers"
    else:
        opening = f"has been {change} since about its response {first:,}{date}. Of the {count:,} answers since"
    message = (
        f"Item {item.id!r} {opening}"
        f", {observed:.0%} {'were right' if item.categories == 2 else 'earned full marks'} where the model "
        f"expects {expected:.0%}, as if its difficulty were {abs(shift):.2f} {'lower' if shift < 0 else 'higher'}."
    )
    if speed is not None:
        message += f" A recent answer is faster than an earlier one at the same ability {speed:.0%} of the time."
    support = {EASIER: score_z, HARDER: -score_z, FASTER: speed_z, SLOWER: -speed_z, KNOWN: max(score_z, speed_z)}
    if now["responses"] - raised["responses"] >= RECENT and support[test] < _CLEAR:
        message += " Later answers do not bear the change out."
    elif test == KNOWN or change == "easier and faster" or (restart and signs["easier"]):
        message += " It may have leaked."
    elif misfit:
        message += " Check its key, and recalibrate it."
    return Alarm(
        item=item.id,
        status=item.status,
        change=change,
        began_response=first,
        raised_response=int(raised["responses"]),
        began_session=int(began["session"]),
        raised_session=int(raised["session"]),
        began_at=began_at,
        raised_at=raised_at,
        responses=count,
        observed=observed,
        expected=expected,
        difficulty_shift=shift,
        speed_index=speed,
        speed_ci_low=low,
        speed_ci_high=high,
        message=message,
    )


def alarm_table(alarms: Sequence[Alarm]) -> "pl.DataFrame":
    """A row an alarm, with times in ISO 8601."""
    import polars as pl

    kinds = {int: pl.Int64, str: pl.String, Status: pl.String}
    schema = {field.name: kinds.get(field.type, pl.Float64) for field in fields(Alarm)}  # type: ignore[arg-type]
    table = pl.DataFrame([asdict(alarm) | {"status": alarm.status.value} for alarm in alarms], schema)
    times = pl.col("began_at", "raised_at").cast(pl.Int64) * 1000
    return table.with_columns(times.cast(pl.Datetime("ms")).dt.to_string("%Y-%m-%dT%H:%M:%SZ"))


def _logit(share: float, count: int) -> float:
    """The empirical logit of a share of `count` responses, which is finite at 0 and 1."""
    return log((share * count + 0.5) / ((1 - share) * count + 0.5))


def _speed(track: Record) -> _SpeedChange:
    """Compare the latest times with the baseline, within strata."""
    from tempocat.latency import compare

    placed = int(track["now"]["placed"])
    recent = track["recent"][np.arange(max(track["began"]["placed"], placed - RECENT), placed) % RECENT].astype(int)
    earlier = np.repeat(np.arange(len(track["baseline"])), track["baseline"])
    paired = np.isin(recent // BINS, earlier // BINS).sum()
    if not paired:
        return _SpeedChange(None, None, None, 0.0)
    index = compare(recent, earlier, within=(recent // BINS, earlier // BINS), method="small-sample")
    error = index.standard_error if index.standard_error > 0 else sqrt((1 / paired + 1 / len(earlier)) / 12)
    return _SpeedChange(index.pi, index.ci_low, index.ci_high, (index.pi - 0.5) / error)
