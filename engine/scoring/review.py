"""`review`: the sessions of a live test, or the people in a file, ranked by how much they deserve a look."""

from collections.abc import Sequence
from dataclasses import astuple
from typing import Unpack, cast

import numpy as np
import polars as pl

from tempocat.bank.ability.metric import PRIOR_OPTIONS, metric_error
from tempocat.bank.ability.patterns import ResponsePatterns, is_scored
from tempocat.bank.answers import read_answers, sessions_in
from tempocat.bank.files import FileFormats, ResponseSource, read_bank, split_formats
from tempocat.bank.items import Item
from tempocat.bank.monitoring.review import Signs, signs_of
from tempocat.bank.monitoring.straight_lines import straight_liners
from tempocat.bank.responses import without_declined
from tempocat.engine.config.schema import ConfigSource, Exam, read_exam
from tempocat.engine.operations.log import Address, Log
from tempocat.engine.scoring.files import is_config
from tempocat.engine.scoring.statuses import none_in_production
from tempocat.engine.session.review import review_sessions
from tempocat.errors import DataError
from tempocat.tables import Source

_SIGNS = {
    "priority": pl.Float64,
    "reasons": pl.String,
    "speed": pl.Float64,
    "time_ratio": pl.Float64,
    "fast_right": pl.Int64,
    "person_fit": pl.Float64,
    "effort": pl.Float64,
}


def review(
    test: Source | Sequence[Item] | Exam | ResponseSource,
    responses: ResponseSource | None = None,
    *,
    store: Address | None = None,
    top: int | None = None,
    prior_mean: float | None = None,
    prior_sd: float | None = None,
    **formats: Unpack[FileFormats],
) -> pl.DataFrame:
    """A row for each session or person, the most notable first, with its `reasons` in plain words. No score changes.

    Give a config, for its live test in `store`; or a bank or a config, and `responses`; or responses alone, which are
    then calibrated first. `top` keeps so many rows. Raises `DataError`.
    """
    if top is not None and (not isinstance(top, int) or top < 1):
        raise DataError(f"top is {top!r}; it must be a whole number from 1")
    has_config = isinstance(test, Exam) or is_config(test)
    if has_config and responses is None:
        if formats or (prior_mean, prior_sd) != (None, None):
            raise DataError("a live test takes no options for files or for the prior: give a file of responses too")
        table = _live(cast(ConfigSource, test), store)
    elif store is not None:
        raise DataError("a store belongs to a live test: give its config, and no file of responses")
    else:
        table = _recorded(test, responses, prior_mean, prior_sd, formats)
    return table.with_columns(rank=pl.int_range(1, pl.len() + 1)).select("rank", pl.exclude("rank"))[:top]


def _live(config: ConfigSource | Exam, store: Address | None) -> pl.DataFrame:
    with Log.open(config, store) as log:
        log.check_archive()
        reviewed = review_sessions(log.results(), log.version_history)
    rows = [(each.session, each.person, each.attempt) for each in reviewed]
    who = pl.DataFrame(rows, {"session": pl.String, "person": pl.String, "attempt": pl.Int64}, orient="row")
    return _with_signs(who, [each.signs for each in reviewed])


def _recorded(
    test: object, responses: ResponseSource | None, mean: float | None, sd: float | None, formats: FileFormats
) -> pl.DataFrame:
    bank_format, options = split_formats(formats)
    usual_mean, usual_sd, skips = 0.0, 1.0, "wrong"
    if responses is None:
        from tempocat.bank.calibration.batch.calibrate import calibrate

        responses = cast(ResponseSource, test)
        items = calibrate(responses, **formats).items
    elif isinstance(test, Exam) or is_config(test):
        exam = read_exam(cast(ConfigSource, test))
        items, usual_mean, usual_sd = exam.items, exam.config.prior.mean, exam.config.prior.sd
        skips = exam.config.score.skips
    else:
        items = read_bank(cast(Source, test), **bank_format)
    mean = usual_mean if mean is None else float(mean)
    sd = usual_sd if sd is None else float(sd)
    batch, answered = read_answers(responses, items, options, by_attempt=True)
    if skips == "missing" and batch.attempt is None:  # an export marks its own
        batch = without_declined(batch, answered)
    scored = np.array([is_scored(item) for item in answered])
    if not scored.any():
        raise none_in_production(answered, "review")
    if error := metric_error(list(filter(is_scored, items)), mean, sd, PRIOR_OPTIONS):
        raise DataError(error)
    who, owners = sessions_in(batch)
    if batch.scored is not None:
        owners = np.where(batch.scored, owners, -1)
    patterns = ResponsePatterns.of(batch, answered, owners, np.zeros(len(who), np.bool_))
    on_accuracy = patterns.only(scored[patterns.rows["item"]]).without_times()
    abilities = on_accuracy.estimates(np.full((len(who), 2), (mean, sd)))[:, 0]
    names, scales = np.unique([item.scale for item in answered], return_inverse=True)
    straight = straight_liners(on_accuracy, scales)
    scored &= len(names) == 1  # person fit needs one ability
    table = _with_signs(who, signs_of(patterns, scored, abilities.copy(), straight, mean, sd))
    return table.sort("priority", descending=True, maintain_order=True)


def _with_signs(who: pl.DataFrame, signs: Sequence[Signs]) -> pl.DataFrame:
    return who.hstack(pl.DataFrame([astuple(each) for each in signs], _SIGNS, orient="row"))
