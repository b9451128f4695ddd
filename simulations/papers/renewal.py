"""A bank that renews itself: each generation of items is pretested beside the last alone, and then replaces it.

Without anchors nothing links generations that are not neighbours, so every error in the scale is handed on, and
only the examinees can show it.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, Self

import numpy as np
import polars as pl
from pydantic import Field, model_validator

from tempocat.bank.calibration.online.published import needs_review
from tempocat.bank.items import Item, Status
from tempocat.bank.models import parameters
from tempocat.compiled import Floats, Records
from tempocat.engine.config import schema
from tempocat.engine.versions.history import Version
from tempocat.errors import ConfigError
from tempocat.reports import COLOURS, GREY, Plot, Report, Section, draw
from tempocat.simulations.examinees import examinees
from tempocat.simulations.papers.buyske_designs import draw_items
from tempocat.simulations.papers.experiment import Reproduction, Workers
from tempocat.simulations.simulator import Simulator

_AIM = 0.05  # for the mean, in SDs of the first population, and for the spread as a share
_WAVE = 200  # examinees between two looks at whether the generation is finished
_FIXED_WEIGHT = schema.Time(weight="fixed")


class Case(schema.ConfigSection):
    model: Literal["srt", "2pl"]
    population_step: float = Field(0.0, ge=-1, le=1)
    spread_step: float = Field(0.0, ge=-0.5, le=0.5)
    anchors: int = Field(0, ge=0)


class Settings(schema.ConfigSection):
    """The keys of configs/renewal.toml."""

    experiment: Literal["renewal"]
    seed: int = Field(ge=0)
    replications: int = Field(ge=2, le=1000)
    generations: int = Field(ge=1, le=100)
    items: int = Field(ge=2, le=10_000)
    length: int = Field(ge=1, le=200)
    panel: int = Field(ge=10, le=100_000)
    pretest: schema.Pretest = schema.Pretest()
    cases: dict[str, Case] = Field(min_length=1, max_length=len(COLOURS))

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if max(self.length, *(case.anchors for case in self.cases.values())) > self.items:
            raise ValueError(f"length and anchors should be at most items, which is {self.items}")
        if not self.pretest.per_session:
            raise ValueError("pretest.per_session should be at least 1, or no item is ever calibrated")
        if "promote" in self.pretest.model_fields_set:
            raise ValueError("pretest.promote has no place here: a generation is promoted all at once")
        return self


def run(settings: Settings, workers: Workers) -> Reproduction:
    calls = [(settings, name, number) for name in settings.cases for number in range(1, settings.replications + 1)]
    generations = pl.concat(workers.map(lineage, calls, "processes"))
    last = generations.filter(generation=settings.generations)
    drift = _over_replications(last)
    plot = _plot(generations)
    tables = {"drift": drift, "generations": generations}
    return Reproduction(settings, _report(settings, last, drift, plot), {"drift": drift.to_dicts()}, tables, [plot])


def lineage(settings: Settings, name: str, replication: int) -> pl.DataFrame:
    """A row for each generation of one running test, whose first bank is known exactly."""
    case = settings.cases[name]
    generator = np.random.default_rng([settings.seed, replication])
    pretest = settings.pretest.model_copy(update={"promote": "manual"})
    stop = schema.Stop(max_items=settings.length)
    seed = int(generator.integers(2**63))
    rules = schema.Config(name="renewal", seed=seed, stop=stop, pretest=pretest)
    panel = examinees(generator.normal(size=settings.panel), generator)
    rows = []
    bank = draw_items(settings.items, generator, case.model == "srt")
    simulator = Simulator(schema.Exam(rules, bank), bank)
    replaced = bank[case.anchors :]
    for generation in range(1, settings.generations + 1):
        for_items, for_people = generator.spawn(2)
        drawn = draw_items(settings.items, for_items, case.model == "srt")
        new = [replace(item, id=f"{generation}-{item.id}") for item in drawn]
        before = simulator.statistics.finished
        population = generation * case.population_step, (1 + case.spread_step) ** generation
        bank, truth = _pretest(simulator, new, _waves(*population, for_people, before))
        if len(bank) < settings.length:
            raise ConfigError(
                f"generation {generation} has {len(bank)} calibrated items, too few for a length of {settings.length}: "
                "raise items, pretest.max_responses or pretest.cutoff"
            )
        retired = [replace(item, status=Status.RETIRED) for item in replaced]
        simulator.publish(Version("A generation took the place of the last.", retired + bank))
        replaced = bank
        row = {"case": name, "replication": replication, "generation": generation, "items": len(bank)}
        row["examinees"] = simulator.statistics.finished - before
        rows.append(row | measure_drift(rules, bank, truth, panel))
    return pl.DataFrame(rows)


def _waves(mean: float, sd: float, generator: np.random.Generator, first: int) -> Iterator[Records]:
    while True:
        yield examinees(generator.normal(mean, sd, _WAVE), generator, first)
        first += _WAVE


def _pretest(simulator: Simulator, new: list[Item], waves: Iterator[Records]) -> tuple[list[Item], list[Item]]:
    """Add the `new` items as blank rows. Returns those that pass, as production items, and their true selves."""
    tried = [Item(item.id, time_limit=item.time_limit) for item in new]
    simulator.publish(Version("Items were added.", tried), new)
    while any(item.status is Status.PRETEST for item in tried):
        for _ in simulator.run(next(waves)):
            pass
        tried = [simulator.version_history.pool[item.id] for item in new]
    passed = [
        number for number, item in enumerate(tried) if item.status is Status.CALIBRATED and not needs_review(item)
    ]
    return [replace(tried[number], status=Status.PRODUCTION) for number in passed], [new[number] for number in passed]


def measure_drift(rules: schema.Config, bank: list[Item], truth: list[Item], panel: Records) -> dict[str, float]:
    """How a panel's abilities on `bank` differ from those on the same items' true parameters, and how the items do."""

    def abilities(items: list[Item]) -> Floats:
        simulator = Simulator(schema.Exam(rules.model_copy(update={"time": _FIXED_WEIGHT}), items), truth)
        return np.concatenate([finished.sessions["ability"] for finished in simulator.run(panel)])

    found, right = abilities(bank), abilities(truth)
    estimated, true = parameters(bank), parameters(truth)
    return {
        "mean_drift": float(found.mean() - right.mean()),
        "spread_drift": float(found.std() / right.std() - 1),
        "difficulty_bias": float(np.mean(estimated["difficulty"] - true["difficulty"])),
        "discrimination_bias": float(estimated["discrimination"].mean() / true["discrimination"].mean() - 1),
    }


def _over_replications(last: pl.DataFrame) -> pl.DataFrame:
    """The mean drift, its standard error, and the largest in size."""
    return last.group_by("case", maintain_order=True).agg(
        figure
        for drift in (pl.col("mean_drift"), pl.col("spread_drift"))
        for figure in (
            drift.mean(),
            (drift.std() / pl.len().sqrt()).name.suffix("_se"),
            drift.abs().max().name.suffix("_largest"),
        )
    )


def _plot(generations: pl.DataFrame) -> Plot:
    caption = "Drift by generation, a line for each replication. The dashed lines are the aim."
    colours = dict(zip(generations["case"].unique(maintain_order=True), COLOURS, strict=False))
    with draw(caption, columns=2) as plot:
        panels = (("mean_drift", "Drift in the mean of abilities", 1), ("spread_drift", "Drift in their SD, %", 100))
        for axes, (column, title, scale) in zip(plot.axes, panels, strict=True):
            for (name, replication), line in generations.group_by("case", "replication", maintain_order=True):
                label = name if replication == 1 else None
                axes.plot([0, *(scale * line[column])], color=colours[name], linewidth=1, label=label)
            for side in (-1, 1):
                axes.axhline(side * scale * _AIM, color=GREY, linestyle="--", linewidth=0.8)
            axes.set(title=title, xlabel="Generation")
            axes.locator_params("x", integer=True)
        plot.axes[1].legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return plot


def _report(settings: Settings, last: pl.DataFrame, drift: pl.DataFrame, plot: Plot) -> Report:
    mean, spread = drift.select(pl.max("mean_drift_largest", "spread_drift_largest")).row(0)
    table = drift.select(
        pl.col("case").alias("Case"),
        pl.col("mean_drift").alias("Drift in the mean"),
        pl.col("mean_drift_se").alias("Its standard error"),
        pl.col("mean_drift_largest").alias("Its largest"),
        (100 * pl.col("spread_drift")).alias("Drift in the SD, %"),
        (100 * pl.col("spread_drift_se")).alias("Its standard error, %"),
        (100 * pl.col("spread_drift_largest")).alias("Its largest, %"),
    )
    method = (
        f"A generation is {settings.items:,} new items. They are pretested in tests of {settings.length} items from "
        "the generation before, and those that pass replace it. The first bank is known exactly. To measure drift, "
        f"{settings.panel:,} examinees take a test on each generation twice: with its estimates and with the truth."
    )
    within = last.filter(pl.all_horizontal(pl.col("mean_drift", "spread_drift").abs() < _AIM)).height
    return Report(
        "A bank that renews itself",
        f"After {settings.generations} generations, {within} of {last.height} runs are within the aim: a drift under "
        f"{_AIM:g} in the scale's mean and {_AIM:.0%} in its spread. The largest are {mean:.3f} and {spread:.1%}.",
        {"Largest drift in the mean": mean, "Largest drift in the spread": f"{spread:.1%}"},
        [Section("Drift", [method, plot]), Section("The last generation, over the replications", [table])],
    )
