"""The board's report on a test as it was given: scores, precision, decisions, groups, exposure, blueprint and items."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from tempocat.bank.items import Status
from tempocat.engine.cat.validity import CUT_SHORT, RAPID_GUESSING, STRAIGHT_LINING, VALIDITIES
from tempocat.engine.reports import bank_sections, score_sections
from tempocat.engine.reports.cohort import Cohort
from tempocat.engine.reports.item_analysis import FEWEST_FOR_FIGURES, ItemAnalysis, doubts
from tempocat.engine.reports.score_analysis import ScoreAnalysis
from tempocat.engine.reports.wording import VERDICTS, Scale, counted, day, number, percent
from tempocat.reports import Report, Section, numerals

_MANY_RUSHED = 0.05  # of the sessions
_MANY_CUT_SHORT = 0.05
_LOW_RELIABILITY = 0.8
_MOST_NAMED = 10


@dataclass(frozen=True)
class BoardReport(Report):
    """The page, with its numbers for a program to read."""

    figures: Mapping[str, float] = field(default_factory=dict)
    tables: Mapping[str, pl.DataFrame] = field(default_factory=dict, repr=False)


def board_report(cohort: Cohort) -> BoardReport:
    title, period = f"Board report: {cohort.config.name}", _period(cohort)
    if np.isfinite(cohort.examinees["score"]).sum() < 2:
        lead = "Fewer than two sessions have a score so far, so there is nothing to sum up."
        return BoardReport(title, lead, sections=[_sessions(cohort)], subtitle=period)
    scale, scores, analysis = Scale(cohort.config), ScoreAnalysis(cohort), ItemAnalysis(cohort)
    tables = scores.tables() | {"items": analysis.items(), "options": analysis.options()}
    if attribute := cohort.config.score.subscores:
        tables["subscores"] = analysis.subscores(attribute)
    figures = scores.figures() | bank_sections.exposure_figures(tables["items"])
    doubted = doubts(tables["items"], tables["options"])
    profile = dict(tables["scales"].select("scale", "reliability").iter_rows()) if scores.profile() else {}
    sections = [
        Section("To look at", [list(_findings(cohort, figures, profile, tables, doubted)) or "Nothing stands out."]),
        *score_sections.sections(scores, scale, figures, tables),
        _sessions(cohort),
        *bank_sections.sections(cohort, figures, tables, doubted),
    ]
    key_figures: dict[str, str | float] = {"Examinees": int(figures["examinees"])}
    if "pass_rate" in figures:
        key_figures["Passed"] = percent(figures["pass_rate"])
    if profile:
        key_figures |= {"Scales": len(profile), "Lowest reliability": number(min(profile.values()), 2)}
    else:
        key_figures |= {"Mean score": scale.figure(figures["mean"]), "Reliability": number(figures["reliability"], 2)}
    if "accuracy" in figures:
        key_figures["Decision accuracy"] = percent(figures["accuracy"])
    return BoardReport(title, _lead(figures, profile, scale), key_figures, sections, period, figures, tables)


def _period(cohort: Cohort) -> str:
    moments = cohort.examinees["finished_at"]
    days = list(dict.fromkeys(day(end(moments)) for end in (np.min, np.max))) if np.isfinite(moments).any() else []
    return " to ".join(days) + ". " * bool(days) + "Confidential: it names items, and may show their keys."


def _lead(figures: Mapping[str, float], profile: Mapping[str, float], scale: Scale) -> str:
    """`profile` has the reliability of each of several scales, where no overall score leads."""
    lead = f"{int(figures['examinees']):,} examinees have a score"
    if "pass_rate" in figures:
        lead += f", and {percent(figures['pass_rate'], 0)} passed"
    if profile:
        lead += f". Reliability is {_reliabilities(profile)}."
    else:
        lead += f". A score's typical error is {scale.figure(figures['standard_error'])}"
        lead += f", against a spread of {scale.figure(figures['sd'])} between examinees."
    if "accuracy" in figures:
        lead += f" An estimated {percent(figures['accuracy'], 0)} of the decisions are right."
    return lead


def _findings(
    cohort: Cohort,
    figures: Mapping[str, float],
    profile: Mapping[str, float],
    tables: Mapping[str, pl.DataFrame],
    doubted: Mapping[str, str],
) -> Iterator[str]:
    if cohort.other_scale:
        yield (
            f"{counted(cohort.other_scale, 'session')} had an earlier reporting scale or cut score, "
            "which distorts the figures on scores. Rescoring everyone applies the present ones."
        )
    cut_short = int(np.count_nonzero(cohort.examinees["validity"] == CUT_SHORT))
    if cut_short > _MANY_CUT_SHORT * len(cohort.examinees):
        yield (
            f"{cut_short:,} of {counted(len(cohort.examinees), 'session')} were cut short, and have no score or no "
            "pass for that reason. Check the time allowed, and whether answers are missing."
        )
    rushed = int(np.count_nonzero(cohort.examinees["validity"] == RAPID_GUESSING))
    if rushed > _MANY_RUSHED * len(cohort.examinees):
        yield (
            f"{rushed:,} of {counted(len(cohort.examinees), 'session')} had many rapid guesses. "
            "`tempocat review` names them."
        )
    if straight := int(np.count_nonzero(cohort.examinees["validity"] == STRAIGHT_LINING)):
        yield (
            f"{straight:,} of {counted(len(cohort.examinees), 'session')} had one option throughout, though some items "
            "are reversed. Their scores are in the figures, and `tempocat review` names them."
        )
    if figures["examinees"] < 5 * FEWEST_FOR_FIGURES:
        yield "With so few examinees, every figure here is rough."
    if low := {
        name: each for name, each in (profile or {"": figures["reliability"]}).items() if each < _LOW_RELIABILITY
    }:
        yield f"Reliability is {_reliabilities(low)}, which is low for decisions about single people."
    for row in tables["groups"].filter("clearly_lower").iter_rows(named=True):
        yield (
            f"Where {row['grouping']} is {row['group']}, {percent(row['pass_rate'], 0)} passed, which is under four "
            "fifths of the highest rate. That alone shows no bias: a DIF analysis compares the items at equal ability."
        )
    if "subscores" in tables and len(idle := tables["subscores"].filter(~pl.col("adds_value"))):
        yield f"These subscores tell no more than the total does: {_listed(idle['subscore'].to_list())}."
    cap = cohort.config.exposure.max_rate
    margin = 3 * np.sqrt(cap * (1 - cap) / figures["examinees"])
    in_production = tables["items"].filter(pl.col("status") == Status.PRODUCTION.value)
    if len(over := in_production.filter(pl.col("exposure") > cap + margin)):
        yield f"These items exceeded the exposure cap of {cap:.0%}: {_listed(over['item'].to_list())}."
    if cohort.compliance.faulty:
        yield f"{cohort.compliance.faulty:,} of {counted(cohort.compliance.tests, 'test')} broke a content rule."
    if len(rejected := tables["items"].filter(pl.col("responses") > 0, exposure=0, status=Status.REJECTED.value)):
        yield f"These items were given, but are rejected and count in no score: {_listed(rejected['item'].to_list())}."
    if doubted:
        yield f"Check the keys of {_listed([f'{item} ({why})' for item, why in doubted.items()])}."


def _reliabilities(by_scale: Mapping[str, float]) -> str:
    """An overall score's scale has no name."""
    return _listed([number(value, 2) + f" for {name}" * bool(name) for name, value in by_scale.items()])


def _listed(names: list[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)


def _sessions(cohort: Cohort) -> Section:
    counts = np.bincount(cohort.examinees["validity"], minlength=len(VALIDITIES)).tolist()
    rows = {VERDICTS.get(verdict, verdict.value): count for verdict, count in zip(VALIDITIES, counts, strict=True)}
    rows = {name: count for name, count in (rows | {"Still open": cohort.still_open}).items() if count}
    if not rows:
        return Section("Sessions", ["Nobody has started the test."])
    shares = numerals([percent(count / sum(rows.values())) for count in rows.values()])
    table = pl.DataFrame({"Session": list(rows), "Number": list(rows.values()), "Share": shares})
    return Section(
        "Sessions", ["Each attempt counts as an examinee. Only those with a score are in the figures.", table]
    )
