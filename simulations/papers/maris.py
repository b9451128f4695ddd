"""The results of Maris and van der Maas (2012) as one report: Figures 1 to 8, and Table 1 on simulated responses."""

from typing import Annotated, Literal

import numpy as np
import polars as pl
from pydantic import Field

from tempocat.bank import srt
from tempocat.bank.items import Item
from tempocat.engine.config import schema
from tempocat.reports import Plot, Report, Section
from tempocat.simulations.papers import maris_figures as figures
from tempocat.simulations.papers.experiment import Reproduction, Workers

Limit = Annotated[float, Field(ge=0.01, le=100)]
Ability = Annotated[float, Field(ge=-100, le=100)]

_PUBLISHED_AIC = {"H0": 342.70, "H1": 541.42, "H2": 581.84}


class RuleComparison(schema.ConfigSection):
    persons: int = Field(ge=50, le=5000)
    items: int = Field(ge=2, le=200)
    time_limits: list[Annotated[float, Field(ge=1, le=200)]] = Field(min_length=2, max_length=5)
    seed: int = Field(ge=0)


class Settings(schema.ConfigSection):
    """The keys of configs/maris.toml."""

    experiment: Literal["maris"]
    time_limit: Limit
    information_time_limit: Limit
    time_limits: list[Limit] = Field(min_length=1, max_length=12)
    abilities: list[Ability] = Field(min_length=1, max_length=12)
    ability: Ability
    comparison: RuleComparison


def run(settings: Settings, _: Workers) -> Reproduction:
    plots = draw_figures(settings)
    comparison = srt.compare_time_limits(_simulate(settings.comparison), time_unit="s")
    report = _report(settings, plots, comparison)
    return Reproduction(settings, report, {"table-1": comparison.to_dicts()}, {"table-1": comparison}, plots)


def draw_figures(settings: Settings) -> list[Plot]:
    """Figures 1 to 8, in order."""
    longest = max(settings.time_limits)
    return [
        figures.scoring_rule(settings.time_limit),
        figures.expected_time(settings.time_limit),
        figures.trade_off_by_limit(settings.time_limits),
        figures.trade_off_by_ability(settings.abilities, longest),
        figures.conditional_accuracy(settings.abilities, settings.time_limit),
        figures.information_by_ability(settings.information_time_limit),
        figures.information_by_limit(settings.ability, longest),
        figures.information_by_source(settings.information_time_limit),
    ]


def _simulate(design: RuleComparison) -> pl.DataFrame:
    """Responses under H0, with standard normal abilities and difficulties. The longest limit discriminates by 2."""
    rng = np.random.default_rng(design.seed)
    parts = []
    abilities = rng.normal(size=design.persons)
    for number, difficulty in enumerate(rng.normal(size=design.items)):
        item = Item(str(number), 2.0, difficulty, max(design.time_limits))
        limits = rng.choice(design.time_limits, design.persons)
        for limit in np.unique(limits).tolist():
            persons = np.flatnonzero(limits == limit)
            answer, seconds = srt.sample(srt.with_time_limit(item, limit), abilities[persons], rng)
            columns = {"person": persons, "item": number, "correct": answer, "seconds": seconds, "time_limit": limit}
            parts.append(pl.DataFrame(columns))
    return pl.concat(parts)


def _report(settings: Settings, plots: list[Plot], comparison: pl.DataFrame) -> Report:
    accuracy, pseudo_time = srt.information(figures.paper_item(settings.information_time_limit), 0.0)
    at_zero = srt.expected_time(figures.paper_item(settings.time_limit), 0.0) / settings.time_limit
    scale = "The paper's scale applies: an item's difficulty is 0, and its discrimination is its time limit."
    return Report(
        "The signed residual time model",
        "Figures 1 to 8 of Maris and van der Maas (2012) follow from the model alone, and are drawn here from its "
        "equations. Figure 9 and Table 1 need the Amsterdam Chess Test II, which tempocat does not have: Figure 9 is "
        "left out, and Table 1 is run on simulated responses.",
        {
            "Mean time at ability 0, as a share of the limit (paper: 1/2)": float(at_zero),
            "Information that time adds at ability 0 (paper: 1/3)": float(pseudo_time / accuracy),
            "By AIC, the limit changes (paper: discrimination)": comparison["changes"][0],
        },
        [
            Section("Scores and times", [scale, *plots[:2]]),
            Section("Speed and accuracy", plots[2:5]),
            Section("Information", plots[5:]),
            _comparison_section(settings.comparison, comparison),
        ],
    )


def _comparison_section(design: RuleComparison, comparison: pl.DataFrame) -> Section:
    published = pl.col("hypothesis").replace_strict(_PUBLISHED_AIC, default=None)
    table = comparison.select(
        pl.col("changes").alias("The limit changes"),
        pl.col("hypothesis").alias("Hypothesis"),
        pl.col("parameters").alias("Parameters"),
        (pl.col("aic") - pl.col("aic").min()).alias("AIC above the best, simulated"),
        (published - published.min()).alias("AIC above the best, published"),
    )
    limits = " or ".join(f"{limit:g}" for limit in design.time_limits)
    text = (
        f"{design.persons:,} simulated people answer {design.items:,} items, each under a limit of {limits} seconds. "
        "The responses are generated under H0, so this shows that the comparison finds the true hypothesis, and says "
        "nothing about chess players. The two AIC columns come from different data, and their sizes do not compare."
    )
    return Section("Table 1, on simulated responses", [text, table])
