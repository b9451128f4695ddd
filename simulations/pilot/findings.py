"""Running a study, and what it came to."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from tempocat.bank.progress import Progress
from tempocat.engine.config.schema import ConfigSource
from tempocat.simulations.pilot import comparison
from tempocat.simulations.pilot.report import wording
from tempocat.simulations.pilot.report.evidence import SAMPLE, Evidence, by_arm
from tempocat.simulations.pilot.runs import run_all
from tempocat.simulations.pilot.study import Study, read_study
from tempocat.simulations.results import claim, write_config, write_results
from tempocat.tables import write_blocks

if TYPE_CHECKING:
    from tempocat.reports import Report

_TABLES = ("measures", "differences", "goals", "times", "replications", "by_ability", "by_behaviour", "by_group")


def pilot(
    study: ConfigSource,
    out: str | Path | None = None,
    *,
    examinees: int | None = None,
    replications: int | None = None,
    seed: int | None = None,
    workers: int | None = None,
    dask: str | None = None,
    progress: Progress | None = None,
) -> "Findings":
    """Run a study, given as a TOML file or a mapping. The keywords replace its keys of the same names.

    With `out`, each run is saved there as it ends, runs saved earlier are not made again, and the tables and the
    report are written. The numbers depend on the study alone, and not on workers or interruptions.
    """
    changes = {"examinees": examinees, "replications": replications, "seed": seed, "workers": workers, "dask": dask}
    read = read_study(study, changes)
    if out is not None:
        write_config(read.resolved(), out := claim(out, _TABLES))
    runs = run_all(read, None if out is None else out / "runs", progress)
    findings = Findings(read, {arm.name: own for arm, own in zip(read.arms, runs, strict=True)})
    if out is not None:
        findings.write(out)
    return findings


@dataclass(frozen=True, repr=False)
class Findings:
    """The results of a study. Each table is a polars data frame, which docs/pilots.md describes."""

    study: Study
    runs: comparison.Runs

    @cached_property
    def measures(self) -> pl.DataFrame:
        return comparison.measured(self.runs)

    @cached_property
    def differences(self) -> pl.DataFrame:
        return comparison.differences(self.runs)

    @cached_property
    def goals(self) -> pl.DataFrame:
        return comparison.verdicts(self.measures, self.study.goals)

    @cached_property
    def times(self) -> pl.DataFrame:
        return comparison.times(self.runs)

    @cached_property
    def replications(self) -> pl.DataFrame:
        return comparison.replications(self.runs)

    @property
    def by_ability(self) -> pl.DataFrame:
        return _stacked([_labelled(arm.by_ability, arm=arm.name) for arm in self.evidence])

    @property
    def by_behaviour(self) -> pl.DataFrame:
        return _stacked([_labelled(arm.by_behaviour, arm=arm.name) for arm in self.evidence])

    @property
    def by_group(self) -> pl.DataFrame:
        return _stacked([_labelled(arm.by_group, arm=arm.name) for arm in self.evidence])

    @property
    def items(self) -> pl.DataFrame:
        return _stacked([part.collect() for part in self._parts("items")])

    @property
    def examinees(self) -> pl.DataFrame:
        return _stacked([part.collect() for part in self._parts("examinees")])

    @cached_property
    def answer(self) -> str:
        """The study in a few sentences."""
        return wording.of_study(self.evidence, by_arm(self.differences), self.goals)

    @property
    def summary(self) -> dict[str, Any]:
        def plain(table: pl.DataFrame) -> dict[str, Any]:
            arms = by_arm(table).items()
            return {arm: {name: estimate._asdict() for name, estimate in own.items()} for arm, own in arms}

        return {
            "name": self.study.name,
            "answer": self.answer,
            "replications": self.study.replications,
            "baseline": self.study.arms[0].name,
            "arms": plain(self.measures),
            "differences": plain(self.differences),
            "times": plain(self.times),
            "goals": self.goals.to_dicts(),
        }

    @cached_property
    def evidence(self) -> list[Evidence]:
        estimates = by_arm(self.measures)
        found = []
        for arm in self.study.arms:
            runs = self.runs[arm.name]
            broken = Counter[str]()
            for run in runs:
                broken.update(run.summary.get("rules_broken", {}))
            samples = [
                run.table("examinees").gather_every(1 + run.summary["examinees"] * len(runs) // SAMPLE).collect()
                for run in runs
            ]
            bands, kinds, groups = (
                comparison.pooled(_stacked([run.table(f"by_{key}").collect() for run in runs]), key)
                for key in ("ability", "behaviour", "group")
            )
            tables = _stacked(samples), [run.table("items").collect() for run in runs], bands, kinds, groups
            found.append(Evidence(arm.name, arm.exam.config, estimates[arm.name], *tables, broken))
        return found

    def report(self) -> "Report":
        from tempocat.simulations.pilot.report.page import StudyResults, study_report

        return study_report(
            StudyResults(self.study, self.evidence, self.answer, self.goals, self.differences, self.times)
        )

    def write(self, out: str | Path) -> None:
        """Write the tables, `summary.json`, `config.json` and `report.html` into a folder."""
        tables = {name: getattr(self, name) for name in _TABLES}
        out = write_results(out, self.study.resolved(), tables, self.summary, self.report())
        for name in ("items", "examinees"):  # a run at a time, since all of them may not fit in memory
            parts = self._parts(name)
            columns = _stacked([pl.DataFrame(schema=part.collect_schema()) for part in parts])
            write_blocks((_stacked([columns, part.collect()]) for part in parts), out / f"{name}.csv")

    def _parts(self, table: str) -> list[pl.LazyFrame]:
        return [
            run.table(table).select(pl.lit(arm).alias("arm"), pl.lit(number).alias("replication"), pl.all())
            for arm, runs in self.runs.items()
            for number, run in enumerate(runs, 1)
        ]


def _labelled(table: pl.DataFrame, arm: str) -> pl.DataFrame:
    return table.with_columns(arm=pl.lit(arm)).select("arm", *table.columns)


def _stacked(tables: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(tables, how="diagonal_relaxed")
