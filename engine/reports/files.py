"""A file of responses as a cohort, scored under a test's config, with each person's groups from another file."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf, nan
from typing import NamedTuple

import numpy as np
import polars as pl

from tempocat.bank.ability.patterns import is_scored, on_standard_clock
from tempocat.bank.answers import read_answers, rereadable, sessions_in
from tempocat.bank.fairness.groups import read_groups
from tempocat.bank.files import ResponseFormat, ResponseSource
from tempocat.bank.files.responses.layouts import find_column
from tempocat.bank.models import SKIP
from tempocat.bank.progress import Progress
from tempocat.bank.responses import Responses
from tempocat.compiled import Ints
from tempocat.engine.cat.validity import VALIDITIES
from tempocat.engine.config.schema import Exam
from tempocat.engine.content.audit import ContentAudit
from tempocat.engine.content.rules import Content
from tempocat.engine.operations.scale_columns import scale_column, scales_of
from tempocat.engine.reports.blueprint import Compliance
from tempocat.engine.reports.cohort import EXAMINEE, NO_CHOICE, Cohort
from tempocat.engine.scoring.files import score
from tempocat.errors import DataError
from tempocat.tables import Source, read_table
from tempocat.tables.names import id_key


class ScoredFile(NamedTuple):
    scores: pl.DataFrame
    """As `score` gives them."""
    responses: Responses


def scored_file(
    exam: Exam, source: ResponseSource, options: ResponseFormat, progress: Progress | None, keys: bool = True
) -> ScoredFile:
    """Without `keys`, a flipped key is not refused: the board's report names it."""
    source = rereadable(source, options)
    batch, _ = read_answers(source, exam.items, options, by_attempt=True, keys=keys)
    # Scoring needs the source itself for an export's official results, and under cut scores for how each test ended.
    if batch.attempt is None and not (options.get("blanks") or exam.config.stop.cut_scores):
        return ScoredFile(score(exam, batch, progress=progress, mismatch="ignore"), batch)  # it has just been checked
    if batch.attempt is None:
        options = {**options, "mismatch": "ignore"}
    return ScoredFile(score(exam, source, progress=progress, **options), batch)


def file_cohort(exam: Exam, source: ResponseSource, options: ResponseFormat, progress: Progress | None) -> Cohort:
    source = rereadable(source, options)
    scores, batch = scored_file(exam, source, options, progress, keys=False)
    examinees = np.zeros(len(scores), EXAMINEE)
    for name, absent in (("score", nan), ("score_error", nan), ("level", nan), ("attempt", 1)):
        examinees[name] = scores[name].to_numpy() if name in scores.columns else absent
    examinees["validity"] = [VALIDITIES.index(validity) for validity in scores["validity"]]
    examinees["prior_mean"], examinees["prior_sd"] = exam.config.prior.mean, exam.config.prior.sd
    examinees["finished_at"] = nan
    responses = _against_bank(batch, exam, scores)
    choices, picked = _choices(source, options, batch)
    scales = {
        name: scores.select(scale_column(name, "score"), scale_column(name, "score_error")).to_numpy()
        for name in scales_of(scores)
    }
    compliance = _compliance(exam, responses)
    declined: Ints | None = np.zeros(len(exam.items), np.int64)
    if exam.config.score.skips == "missing":
        answered = responses.answer != SKIP
        counted = ~answered & ~np.isnan(examinees["score"])[responses.person]
        # An export's declined questions are passed over as it is read.
        declined = np.bincount(responses.item[counted], minlength=len(exam.items)) if batch.attempt is None else None
        responses, choices = responses.only(answered), choices[answered]
    return Cohort(
        exam.config, exam.items, examinees, responses, choices, picked, compliance, scales=scales, declined=declined
    )


def with_groups(cohort: Cohort, persons: Source, names: Sequence[str], options: ResponseFormat) -> Cohort:
    """The cohort, with groups from these columns of a table of persons. Raises `DataError` if it has none of them."""
    table, everyone, groups = read_table(persons), cohort.responses.persons, dict(cohort.groups)
    for name in names:
        found = read_groups(table, name, options, everyone)
        groups[name] = [found.get(id_key(person), "") for person in everyone]
        if everyone and not any(groups[name]):
            raise DataError(f"{table.name} gives no {name} for any examinee, such as {everyone[0]!r}. Check the ids")
    return replace(cohort, groups=groups)


def _against_bank(batch: Responses, exam: Exam, scores: pl.DataFrame) -> Responses:
    """The responses as a `Cohort` holds them: by the rows of `scores`, and by the items' places in the bank."""
    places = {item.id: place for place, item in enumerate(exam.items)}
    item = np.array([places[name] for name in batch.items], np.int32)[batch.item]
    person = sessions_in(batch)[1].astype(np.int32)
    scored = np.array([is_scored(each) for each in exam.items])[item]
    limits = np.array([exam.items[places[name]].time_limit or inf for name in batch.items])
    answer, seconds = on_standard_clock(batch, limits)
    scored = scored if batch.scored is None else batch.scored
    ids = list(places)
    return Responses(scores["person"].to_list(), ids, person, item, answer, seconds, np.full(len(item), inf), scored)


def _choices(source: ResponseSource, options: ResponseFormat, batch: Responses) -> tuple[Ints, list[str]]:
    """The option picked in each response, from a long table that is scored by a key or has a `choice` column."""
    nothing: tuple[Ints, list[str]] = np.full(len(batch), NO_CHOICE), []
    if isinstance(source, Responses | np.ndarray | list):
        return nothing
    table = read_table(source, options.get("sheet"))
    chosen = find_column(table, "correct", options) if options.get("key") else table.find("choice")
    if not (
        chosen and (person := find_column(table, "person", options)) and (item := find_column(table, "item", options))
    ):
        return nothing
    attempts = table.numbers("attempt") if batch.attempt is not None else np.ones(len(table))
    rows = zip(table.text(person), table.text(item), attempts.tolist(), table.text(chosen), strict=True)
    picked = {(id_key(who), id_key(what), attempt): choice for who, what, attempt, choice in rows if who and what}
    persons, items = list(map(id_key, batch.persons)), list(map(id_key, batch.items))
    own_attempts = [1] * len(batch) if batch.attempt is None else batch.attempt.tolist()
    places: dict[str, int] = {}
    choices = (
        picked.get((persons[who], items[what], attempt))
        for who, what, attempt in zip(batch.person.tolist(), batch.item.tolist(), own_attempts, strict=True)
    )
    codes = [places.setdefault(choice, len(places)) if choice else NO_CHOICE for choice in choices]
    return np.array(codes, np.int64), list(places)


def _compliance(exam: Exam, responses: Responses) -> Compliance:
    compliance = Compliance()
    if exam.config.content != Content():
        audit = ContentAudit(exam.config.content, exam.items)
        order = np.argsort(responses.person, kind="stable")
        order = order if responses.scored is None else order[responses.scored[order]]
        for test in np.split(responses.item[order], np.flatnonzero(np.diff(responses.person[order])) + 1):
            compliance.add(audit, [responses.items[item] for item in test.tolist()])
    return compliance
