"""Buyske's "Optimal design for item calibration in computerized adaptive testing": its simulations and tables."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

import numpy as np
import polars as pl
from pydantic import Field, model_validator
from scipy.special import logit

from tempocat.bank.ability.estimators import Estimator, estimate
from tempocat.bank.ability.posterior import RESPONSE
from tempocat.bank.calibration.online.state import spread
from tempocat.bank.items import Item
from tempocat.compiled import Floats, Records
from tempocat.engine.cat.state import SessionBatch
from tempocat.engine.config import schema
from tempocat.simulations.examinees import examinees
from tempocat.simulations.papers import buyske_designs as designs
from tempocat.simulations.papers import buyske_report as published
from tempocat.simulations.papers.experiment import Reproduction, Workers
from tempocat.simulations.simulator import Simulator

_ENGINE = schema.Pretest()
_ITEMS_A_TASK = 250


class CalibrationSettings(schema.ConfigSection):
    items: int = Field(ge=2, le=100_000)
    nu: float = Field(_ENGINE.nu, ge=0.1, le=100)
    design_point: float = Field(_ENGINE.design_point, ge=0.55, le=0.99)
    cutoff: schema.Positive = _ENGINE.cutoff
    fixed_responses: int = Field(ge=2, le=10_000)
    max_responses: int = Field(ge=2, le=10_000)
    step: int = Field(ge=1, le=10_000)
    jitter: float = Field(ge=0, le=10)
    jitter_step: int = Field(ge=1, le=10_000)


class Proficiency(schema.ConfigSection):
    bank_items: int = Field(ge=2, le=20_000)
    examinees: int = Field(ge=2, le=20_000)
    length: int = Field(ge=1, le=200)
    selection: Literal["stratified", "information"]


class Settings(schema.ConfigSection):
    """The keys of configs/buyske.toml."""

    experiment: Literal["buyske"]
    seed: int = Field(ge=0)
    nus: list[Annotated[float, Field(ge=0.1, le=100)]] = Field(min_length=1, max_length=50)
    calibration: CalibrationSettings
    proficiency: Proficiency

    @model_validator(mode="after")
    def _nested(self) -> Self:
        if not self.proficiency.length <= self.proficiency.bank_items <= self.calibration.items:
            raise ValueError("proficiency.bank_items should lie between proficiency.length and calibration.items")
        return self


def run(settings: Settings, workers: Workers) -> Reproduction:
    for_items, for_people = np.random.default_rng(settings.seed).spawn(2)
    items = calibrations(settings.calibration, for_items, workers)
    scores = proficiencies(settings.proficiency, items, for_people)
    tables = {"table-1": table_1(settings.nus), "table-2": table_2(items), "table-3": table_3(scores)}
    tables = {name: published.beside(name, table) for name, table in tables.items()}
    figures = published.figures(items.filter(pl.col("item") < settings.proficiency.bank_items), scores)
    summary = {name: table.to_dicts() for name, table in tables.items()}
    report = published.report(tables, figures, settings.calibration.max_responses)
    return Reproduction(settings, report, summary, tables | {"items": items, "examinees": scores}, figures)


def table_1(nus: Sequence[float]) -> pl.DataFrame:
    rows = [(nu, spread(nu), *(designs.optimal_point(spread(nu), timed) for timed in (False, True))) for nu in nus]
    return pl.DataFrame(rows, ["nu", "constant", "design_point", "srt_design_point"], orient="row")


def table_2(items: pl.DataFrame) -> pl.DataFrame:
    responses = pl.col("responses")
    loss = pl.col("criterion").log()
    return items.group_by("design", maintain_order=True).agg(
        log_criterion=loss.mean(),
        log_criterion_sd=loss.std(),
        responses=responses.mean(),
        responses_sd=responses.std(),
        responses_median=responses.median(),
        unfinished=pl.col("unfinished").mean(),
    )


def table_3(scores: pl.DataFrame) -> pl.DataFrame:
    error = pl.col("ability") - pl.col("true_ability")
    return scores.group_by("design", "population", maintain_order=True).agg(
        bias=error.mean(), bias_se=error.std() / pl.len().sqrt(), rmse=error.pow(2).mean().sqrt()
    )


def calibrations(settings: CalibrationSettings, generator: np.random.Generator, workers: Workers) -> pl.DataFrame:
    """A row for each design and item. Its `criterion` is eq. 4 with squared errors in place of variances."""
    timed = designs.draw_items(settings.items, generator, True)
    seeds = generator.integers(2**63, size=settings.items)
    items = [Item(item.id, item.discrimination, item.difficulty) for item in timed]
    plans = _designs(settings)
    parts = [slice(first, first + _ITEMS_A_TASK) for first in range(0, len(items), _ITEMS_A_TASK)]
    calls = [
        ((timed if name == published.SRT else items)[part], seeds[part], design)
        for name, design in plans.items()
        for part in parts
    ]
    found = np.concatenate(workers.map(designs.calibrate, calls, "threads"))
    a, b = np.tile([(item.discrimination, item.difficulty) for item in items], (len(plans), 1)).T
    return pl.DataFrame(
        {
            "design": np.repeat(list(plans), len(items)),
            "item": np.tile(np.arange(len(items)), len(plans)),
            "true_discrimination": a,
            "true_difficulty": b,
            "discrimination": found[:, 0],
            "difficulty": found[:, 1],
            "responses": found[:, 2].astype(int),
            "criterion": (found[:, 0] / a - 1) ** 2 + spread(settings.nu) * (a * (found[:, 1] - b)) ** 2,
        }
    ).with_columns(unfinished=(pl.col("responses") == settings.max_responses) & (pl.col("design") != "Standard"))


def _designs(settings: CalibrationSettings) -> dict[str, designs.PretestDesign]:
    random = designs.PretestDesign(
        0.0, 0.0, settings.step, settings.cutoff, spread(settings.nu), settings.max_responses
    )
    proposed = random._replace(reach=float(logit(settings.design_point)))
    d_optimal = random._replace(reach=float(logit(designs.d_optimal_point())))
    return {
        "Standard": random._replace(step=settings.fixed_responses, max_responses=settings.fixed_responses),
        "Proposed": proposed,
        "D-optimal": d_optimal,
        "Standard with stopping": random,
        "Proposed with jitter": proposed._replace(jitter=settings.jitter, step=settings.jitter_step),
        "D-optimal with jitter": d_optimal._replace(jitter=settings.jitter, step=settings.jitter_step),
        published.SRT: proposed,
    }


def proficiencies(settings: Proficiency, items: pl.DataFrame, generator: np.random.Generator) -> pl.DataFrame:
    """The same examinees take an adaptive test on the bank as each design calibrated it."""
    count = settings.examinees
    people = examinees(np.concatenate([generator.normal(size=count), np.zeros(count), np.full(count, 2.0)]), generator)

    def bank(design: str, prefix: str = "") -> list[Item]:
        rows = items.filter(design=design).head(settings.bank_items)
        columns = rows.select("item", f"{prefix}discrimination", f"{prefix}difficulty")
        return [Item(str(number), a, b) for number, a, b in columns.iter_rows()]

    truth = bank("Standard", "true_")
    banks = {"Perfect": truth} | {design: bank(design) for design in published.TESTED}
    known = pl.DataFrame({"population": np.repeat(published.POPULATIONS, count), "true_ability": people["ability"]})
    return pl.concat(
        known.select(pl.lit(design).alias("design"), pl.all(), ability=_abilities(settings, given, truth, people))
        for design, given in banks.items()
    )


def _abilities(settings: Proficiency, bank: list[Item], truth: list[Item], people: Records) -> Floats:
    """Estimate the examinees' abilities by maximum likelihood, as the paper does."""
    stop = schema.Stop(max_items=settings.length)
    selection = schema.Selection(rule=settings.selection)
    simulator = Simulator(schema.Exam(schema.Config(name="table-3", stop=stop, selection=selection), bank), truth)
    steps = SessionBatch.joined(list(simulator.run(people))).steps.reshape(len(people), settings.length)
    responses = np.zeros(steps.shape, RESPONSE)
    responses["item"] = steps["revision"]
    responses["category"] = steps["category"]
    responses["residual"] = np.nan
    items = simulator.version_history.pool.tables.items
    method = Estimator("ml").code
    return np.array([estimate(items, row, method, 0.0, 1.0, np.nan, np.nan)[0] for row in responses])
