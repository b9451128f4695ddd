"""`monitor`: drift detection and examinee speeds for a file of responses, by the same tests as a live exam runs."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Unpack

import numpy as np
import polars as pl

from tempocat.bank.ability.metric import PRIOR_OPTIONS, metric_error
from tempocat.bank.ability.pace import follow_all, guessed, right_rows
from tempocat.bank.ability.patterns import ResponsePatterns, is_scored, on_standard_clock
from tempocat.bank.ability.posterior import HERMITE_WEIGHTS
from tempocat.bank.answers import read_answers
from tempocat.bank.files import FileFormats, ResponseSource, read_bank, split_formats
from tempocat.bank.items import Item, Status, declares_time
from tempocat.bank.models import SKIP
from tempocat.bank.monitoring.alarms import Alarm, alarm_of, alarm_table
from tempocat.bank.monitoring.detectors import ANSWER, MONITORED_SESSION
from tempocat.bank.monitoring.drift import FALSE_ALARM_RATE, DriftDetectors
from tempocat.bank.monitoring.norms import Norms
from tempocat.bank.monitoring.straight_lines import straight_liners
from tempocat.bank.responses import Responses
from tempocat.compiled import Flags, Floats, Ints, Records
from tempocat.engine.cat.validity import VALID
from tempocat.engine.config.schema import Config
from tempocat.engine.scoring.options import ScoreOptions
from tempocat.engine.scoring.results import Scorer, unlogged_sessions
from tempocat.engine.scoring.statuses import none_in_production
from tempocat.errors import DataError
from tempocat.tables import Source

_MANY_LEFT_OUT = 0.1  # of the responses


@dataclass(frozen=True, eq=False)
class MonitoringResult:
    alarms: list[Alarm]
    speeds: pl.DataFrame = field(repr=False)
    """Each `person`'s `speed` index with its interval, and the `items` that it rests on."""
    watched: int
    """How many items were monitored."""

    def table(self) -> pl.DataFrame:
        """A row an alarm, with the persons at whom it began and was raised in place of times."""
        persons = self.speeds["person"]
        table = alarm_table(self.alarms)
        named = {f"{event}_at": persons.gather(table[f"{event}_session"] - 1) for event in ("began", "raised")}
        return table.with_columns(**named).rename({"began_at": "began_person", "raised_at": "raised_person"})


def monitor(
    bank: Source | Sequence[Item],
    responses: ResponseSource,
    *,
    prior_mean: float = 0.0,
    prior_sd: float = 1.0,
    false_alarm_rate: float = FALSE_ALARM_RATE,
    **formats: Unpack[FileFormats],
) -> MonitoringResult:
    """Monitor a bank's production items over the people in a file, in order of first appearance. Raises `DataError`."""
    if not 0 < false_alarm_rate < 1:
        raise DataError(f"false_alarm_rate is {false_alarm_rate}; it must lie between 0 and 1, such as 0.01")
    bank_format, options = split_formats(formats)
    batch, items = read_answers(responses, read_bank(bank, **bank_format), options, keys=False)
    # Each scale of a person is monitored as a session of its own.
    names, scales = np.unique([item.scale for item in items], return_inverse=True)
    owners = batch.person.astype(np.int64) * len(names) + scales[batch.item]
    scored = _without_straight_liners(batch, items, scales, _scored(items, batch, prior_mean, prior_sd))
    count = len(batch.persons) * len(names)
    patterns = ResponsePatterns.of(batch, items, np.where(scored, owners, -1), np.zeros(count, np.bool_))
    is_read, scores = _screened(patterns, items, float(prior_mean), float(prior_sd))
    if (left_out := np.count_nonzero(~is_read) / max(len(is_read), 1)) > _MANY_LEFT_OUT:
        logging.getLogger("tempocat").warning(
            "%.0f%% of the responses are left out, as rapid guesses or in flagged sessions. If people were not scored"
            " on time, give the bank `model = 2pl`.",
            100 * left_out,
        )
    table = patterns.items
    rows = np.empty(len(batch), ANSWER)
    rows["item"] = rows["revision"] = batch.item
    rows["answer"], rows["seconds"] = on_standard_clock(batch, table["time_limit"])
    order = np.flatnonzero(scored)[owners[scored].argsort(kind="stable")][is_read]
    order = order[np.array([item.status is Status.PRODUCTION for item in items])[batch.item[order]]]
    sessions = _sessions(scores, np.bincount(owners[order], minlength=count), prior_mean, prior_sd)
    detectors = DriftDetectors(len(names))
    raised = detectors.update(
        sessions, rows[order], table, items, (float(prior_mean), float(prior_sd)), false_alarm_rate
    )
    alarms = [alarm_of(detectors.tracks[number], items[number]) for number in raised]
    return MonitoringResult(alarms, _speeds(batch, rows), len(detectors.watched()))


def _scored(items: Sequence[Item], batch: Responses, mean: float, sd: float) -> Flags:
    """The responses that count in a score. Raises `DataError`."""
    scored = np.array([is_scored(item) for item in items])
    if not scored.any():
        raise none_in_production(items, "watch")
    if error := metric_error(list(filter(is_scored, items)), mean, sd, PRIOR_OPTIONS):
        raise DataError(error)
    return np.asarray(scored[batch.item])


def _without_straight_liners(batch: Responses, items: Sequence[Item], scales: Ints, scored: Flags) -> Flags:
    """The `scored` responses of everyone else. A straight line is judged on all of a person's scales together."""
    if not any(item.reversed for item in items):
        return scored
    owners = np.where(scored, batch.person, -1)
    patterns = ResponsePatterns.of(batch, items, owners, np.zeros(len(batch.persons), np.bool_))
    return np.asarray(scored & ~straight_liners(patterns, scales)[batch.person])


def _screened(patterns: ResponsePatterns, items: Sequence[Item], mean: float, sd: float) -> tuple[Flags, Floats]:
    """The rows to read, and each session's posterior mean and SD from those alone.

    Rapid guesses are not read, and nor are sessions that a live test would flag.
    """
    sessions = unlogged_sessions(len(patterns.starts) - 1, mean, sd)
    priors = np.full((len(sessions), 2), (mean, sd), np.float64)
    rapid = follow_all(*patterns, priors).rapid
    is_read = ~guessed(rapid, right_rows(patterns.items, patterns.rows), patterns.owners)
    config = Config.model_validate({"name": "test", "prior": {"mean": mean, "sd": sd}})
    scorer = Scorer(config, ScoreOptions(), items, scales=(), time_counts=declares_time(items), whole=0)
    results, _ = scorer.finish(sessions, patterns.only(is_read), np.zeros(len(sessions), np.int64), ())
    valid = results["validity"] == VALID
    scores = np.column_stack([results["ability"], results["standard_error"]])
    return is_read & valid[patterns.owners], np.where(valid[:, None], scores, priors)


def _sessions(scores: Floats, lengths: Ints, mean: float, sd: float) -> Records:
    sessions = np.empty(len(scores), MONITORED_SESSION)
    sessions["first"] = lengths.cumsum() - lengths
    sessions["length"] = lengths
    sessions["at"] = np.nan
    sessions["prior_mean"], sessions["prior_sd"], sessions["weights"] = mean, sd, HERMITE_WEIGHTS
    sessions["ability"], sessions["standard_error"] = scores.T
    return sessions


def _speeds(batch: Responses, rows: Records) -> pl.DataFrame:
    timed = (rows["seconds"] > 0) & ((batch.answer != SKIP) | (batch.seconds >= batch.time_limit))
    norms = Norms()
    items = batch.item[timed].astype(np.int64)
    seconds = rows["seconds"][timed]
    norms.add(items, seconds)
    columns = norms.speeds(batch.person[timed].astype(np.int64), items, seconds, len(batch.persons))
    return pl.DataFrame({"person": batch.persons, **columns}).fill_nan(None)
