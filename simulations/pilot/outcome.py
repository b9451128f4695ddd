"""What one run of one arm came to."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import polars as pl

from tempocat.engine.config.schema import Config
from tempocat.simulations.pilot import measures, scales
from tempocat.simulations.pilot.report import wording
from tempocat.simulations.pilot.report.evidence import SAMPLE, Estimate, Evidence
from tempocat.simulations.results import write_results

if TYPE_CHECKING:
    from tempocat.reports import Report, Section

TABLES = ("examinees", "items", "by_ability", "by_behaviour", "by_group")


@dataclass(frozen=True)
class Outcome:
    """The examinees, items and measures of one run. docs/pilots.md describes each column and entry of `summary`."""

    config: Config
    examinees: pl.DataFrame
    items: pl.DataFrame
    summary: dict[str, Any]
    scenario: Mapping[str, Any] = field(default_factory=dict)
    """The resolved settings that generated the examinees, if they were generated."""

    @classmethod
    def measured(
        cls, config: Config, examinees: pl.DataFrame, items: pl.DataFrame, audit: tuple[int, int, Counter[str]] | None
    ) -> Self:
        summary: dict[str, Any] = measures.of_examinees(examinees, config) | measures.of_items(items, len(examinees))
        if audit:
            audited, faulty, broken = audit
            summary |= {"violations": faulty / audited, "tests_audited": audited, "rules_broken": dict(broken)}
        return cls(config, examinees, items, summary)

    @cached_property
    def by_ability(self) -> pl.DataFrame:
        return measures.by_ability(self.examinees, self.config)

    @cached_property
    def by_behaviour(self) -> pl.DataFrame:
        return measures.by_behaviour(self.examinees, self.config)

    @cached_property
    def by_scale(self) -> pl.DataFrame:
        """Empty for a one-scale test."""
        return scales.by_scale(self.examinees.filter(measures.COMPLETED))

    @cached_property
    def by_group(self) -> pl.DataFrame:
        return measures.by_group(self.examinees, self.config)

    def tables(self) -> dict[str, pl.DataFrame]:
        return {name: getattr(self, name) for name in TABLES}

    @property
    def answer(self) -> str:
        """The run in a few sentences."""
        return wording.of_arm(self._evidence())

    def report(self, sections: Sequence["Section"] = (), lead: str = "") -> "Report":
        from tempocat.simulations.pilot.report.page import arm_report

        return arm_report(self._evidence(), self.scenario, sections, lead)

    def write(self, out: str | Path, sections: Sequence["Section"] = (), lead: str = "") -> None:
        """Write the tables, `summary.json`, `config.json` and `report.html` into a folder."""
        settings = {"test": self.config.model_dump(mode="json", exclude_none=True), **self.scenario}
        tables = self.tables() | ({"by_scale": self.by_scale} if len(self.by_scale) else {})
        write_results(out, settings, tables, self.summary, self.report(sections, lead))

    def _evidence(self) -> Evidence:
        estimates = {name: Estimate(self.summary[name]) for name in measures.MEASURES if name in self.summary}
        sample = self.examinees.gather_every(1 + len(self.examinees) // SAMPLE)
        tables = sample, [self.items], self.by_ability, self.by_behaviour, self.by_group
        return Evidence(self.config.name, self.config, estimates, *tables, self.summary.get("rules_broken", {}))
