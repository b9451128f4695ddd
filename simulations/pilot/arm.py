"""One arm of a study, and the bank, true parameters and examinees of each of its replications.

Every draw comes from a stream named by the study's seed, the replication and a purpose, and never by the arm. So arms
share whatever their settings let them, and a larger bank or crowd begins with the smaller one.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tempocat.bank.items import Item
from tempocat.compiled import Records
from tempocat.engine.config.schema import Exam
from tempocat.simulations.pilot.banks import generated, on_accuracy, true_items
from tempocat.simulations.pilot.population import stream
from tempocat.simulations.pilot.settings import Scenario
from tempocat.simulations.pilot.streams import Streams


@dataclass(frozen=True)
class Arm:
    """One arm's settings, with its files already read, so that a worker process needs nothing else."""

    name: str
    overrides: Mapping[str, Any]
    scenario: Scenario
    exam: Exam
    """The config, and the items that were read from a file. Generated items are not among them."""
    known_truth: Sequence[Item]
    seed: int
    folder: Path
    """Where a plugged-in selection rule is looked for."""

    def exam_and_truth(self, replication: int) -> tuple[Exam, list[Item]]:
        """The test as the engine sees it, and how each of its items really behaves."""
        streams = Streams(self.seed, replication)
        config = self.exam.config
        settings = self.scenario.bank
        items = [*self.exam.items, *generated(settings, config, self.exam.items, streams)]
        truth = true_items(items, self.known_truth, self.scenario, config, streams)
        return Exam(config, items if settings.use_time else on_accuracy(items)), truth

    def examinees(self, replication: int, scales: Sequence[str] = ()) -> Iterator[Records]:
        scenario = self.scenario
        return stream(
            scenario.population, scenario.examinees, self.exam.config, Streams(self.seed, replication), scales
        )

    def resolved(self) -> dict[str, Any]:
        """Every setting, defaults included, as plain data."""
        scenario = self.scenario.model_dump(mode="json", exclude_none=True)
        return {"seed": self.seed, "test": self.exam.config.model_dump(mode="json", exclude_none=True)} | scenario

    def digest(self) -> str:
        """A hash of the settings, which is the same only for arms that give the same numbers."""
        module, plugged, _ = self.exam.config.selection.rule.partition(":")
        rule = self.folder / f"{module.replace('.', '/')}.py"
        source = rule.read_bytes() if plugged and rule.is_file() else b""
        described = version("tempocat"), self.resolved(), self.exam.items, self.known_truth, source
        return blake2b(repr(described).encode(), digest_size=8).hexdigest()
