"""What one run of one arm came to."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import polars as pl

from tempocat.engine.config import Config
from tempocat.simulations.pilot import measures
from tempocat.tables import write_table

if TYPE_CHECKING:
    from tempocat.reports import Section


@dataclass(frozen=True)
class Outcome:
    """docs/pilots.md describes each column and each entry of `summary`."""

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

    @property
    def by_ability(self) -> pl.DataFrame:
        return measures.by_ability(self.examinees, self.config)

    def write(self, out: str | Path, sections: Sequence["Section"] = ()) -> None:
        """Write the tables, `summary.json`, `config.json` and `report.html` into a folder."""
        (out := Path(out)).mkdir(parents=True, exist_ok=True)
        for name in ("examinees", "items", "by_ability"):
            write_table(getattr(self, name), out / f"{name}.csv")
        write_json(self.summary, out / "summary.json")
        test = self.config.model_dump(mode="json", exclude_none=True)
        write_json({"tempocat": version("tempocat"), "test": test, **self.scenario}, out / "config.json")


def write_json(values: Mapping[str, Any], path: Path) -> None:
    """The file appears complete or not at all."""
    draft = path.with_suffix(".part")
    draft.write_text(json.dumps(values, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
    draft.replace(path)
