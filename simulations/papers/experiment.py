"""What the experiments share: how their work is spread over cores, and what they hand back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

import polars as pl
from joblib import Parallel, delayed

from tempocat.bank.progress import Progress
from tempocat.engine.config import schema
from tempocat.reports import Plot, Report
from tempocat.simulations.results import write_results

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Workers:
    """`count` of None is one for each core. `progress(done, total)` is called after each task."""

    count: int | None = None
    progress: Progress | None = None

    def map(
        self, task: Callable[..., _Result], calls: Sequence[tuple[Any, ...]], kind: Literal["threads", "processes"]
    ) -> list[_Result]:
        """The result of `task` for each tuple of arguments, in order."""
        results = []
        for result in Parallel(self.count or -1, prefer=kind, return_as="generator")(delayed(task)(*c) for c in calls):
            results.append(result)
            if self.progress:
                self.progress(len(results), len(calls))
        return results


@dataclass(frozen=True)
class Reproduction:
    settings: schema.ConfigSection
    report: Report
    summary: Mapping[str, Any]
    tables: Mapping[str, pl.DataFrame]
    figures: Sequence[Plot]
    """In the paper's order."""

    def write(self, out: str | Path) -> None:
        """Write `report.html`, `summary.json`, `config.json`, a CSV for each table and an SVG for each figure."""
        out = write_results(out, self.settings.model_dump(mode="json"), self.tables, self.summary, self.report)
        for number, plot in enumerate(self.figures, 1):
            plot.save(out / f"figure-{number}.svg")
