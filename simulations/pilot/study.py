"""Reading a study, with every arm resolved and checked before anything runs. A test's config is a study of one arm."""

import difflib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from tempocat.bank.files import read_bank
from tempocat.bank.items import Item
from tempocat.bank.scales import read_correlations
from tempocat.engine.config.schema import Config, ConfigSource, Exam, find_rule
from tempocat.engine.config.toml import read_toml, validated
from tempocat.engine.versions.changes import bank_errors
from tempocat.errors import ConfigError, DataError
from tempocat.simulations.pilot.arm import Arm
from tempocat.simulations.pilot.measures import MEASURES
from tempocat.simulations.pilot.scales import true_correlations
from tempocat.simulations.pilot.settings import MAX_RUNS, Distribution, Goal, Scenario, StudyFile

_Overrides = list[tuple[str, Any]]
"""Dotted keys and their values."""


@dataclass(frozen=True)
class Study:
    name: str
    arms: list[Arm]
    """The first is the one that the others are compared with."""
    replications: int
    goals: Mapping[str, Goal]
    workers: int | None
    dask: str

    def resolved(self) -> dict[str, Any]:
        """Every setting that bears on the numbers, as plain data."""
        goals = {name: goal.model_dump(exclude_none=True) for name, goal in self.goals.items()}
        arms = {arm.name: arm.resolved() for arm in self.arms}
        return {"name": self.name, "replications": self.replications, "goals": goals, "arms": arms}


def read_study(source: ConfigSource, changes: Mapping[str, Any] | None = None) -> Study:
    """Read and check a study. Raises `ConfigError` or `DataError`.

    `changes` are dotted keys that replace the file's, unless they are None.
    """
    path = None if isinstance(source, Mapping) else Path(source)
    origin, folder = (str(path), path.parent) if path else ("study", Path())
    values = {"name": path.stem} | read_toml(path) if path else dict(source)  # type: ignore[arg-type]
    if "test" not in values:
        if (
            isinstance(values.get("bank"), Mapping)
            or values.keys() & StudyFile.model_fields - Config.model_fields.keys()
        ):
            raise ConfigError(f'{origin}: a study needs its base test: test = "exam.toml", or a [test] table')
        values = {"name": values.get("name", "test"), "test": values}
    given = [(key, value) for key, value in (changes or {}).items() if value is not None]
    file = validated(StudyFile, values := _overridden(values, given), origin)
    for name in file.goals.keys() - MEASURES.keys():
        near = difflib.get_close_matches(name, MEASURES, n=1) or MEASURES
        raise ConfigError(f"{origin}: goals.{name}: no such measure (did you mean {', '.join(near)}?)")
    reader = _ArmReader(file, {key: values[key] for key in values.keys() & Scenario.model_fields}, folder, origin)
    arms = [reader.arm(name, overrides) for name, overrides in _arms(file, origin).items()]
    return Study(file.name, arms, file.replications, file.goals, file.workers, file.dask)


class _ArmReader:
    def __init__(self, file: StudyFile, scenario: dict[str, Any], folder: Path, origin: str) -> None:
        self._file, self._scenario, self._folder, self._origin = file, scenario, folder, origin
        self._read_bank = cache(read_bank)
        self._seed = self._test(file.test)[0]["seed"] if file.seed is None else file.seed

    def arm(self, name: str, overrides: _Overrides) -> Arm:
        origin = f"{self._origin}, arm {name!r}" if overrides else self._origin
        other_test = [value for key, value in overrides if key == "test" and isinstance(value, str)]
        test, test_folder = self._test(other_test[0] if other_test else self._file.test)
        changes = [(_qualified(key), value) for key, value in overrides if not (key == "test" and other_test)]
        values = _overridden(self._scenario | {"test": test}, changes)
        config = validated(Config, values.pop("test"), origin)
        scenario = validated(Scenario, values, origin)
        config = config.resolved(test_folder)
        if isinstance(file := scenario.population.correlations, str):
            population = scenario.population.model_copy(update={"correlations": read_correlations(self._folder / file)})
            scenario = scenario.model_copy(update={"population": population})
        find_rule(config, test_folder)
        layout = config.bank_format.model_dump(exclude_none=True)
        bank: list[Item] = []
        if scenario.bank.file:
            bank = self._read_bank(self._folder / scenario.bank.file, **layout)
        elif scenario.bank.items is None:
            if not config.bank:
                raise ConfigError(f"{origin}: bank: name the file of items")
            bank = self._read_bank(test_folder / config.bank, **layout)
        truth = self._read_bank(self._folder / scenario.truth.file, **layout) if scenario.truth.file else []
        arm = Arm(name, dict(overrides), scenario, Exam(config, bank), truth, self._seed, test_folder.resolve())
        try:
            items = arm.exam_and_truth(0)[0].items
            found = bank_errors(config, items)
            if not found and (scales := config.scales.names(items)):
                true_correlations(scenario.population, config, scales)
        except (ConfigError, DataError) as error:
            found = [str(error)]
        if found:
            raise ConfigError(f"{origin}: {'; '.join(found)}")
        return arm

    def _test(self, test: str | dict[str, Any]) -> tuple[dict[str, Any], Path]:
        """A test's keys, and the folder of its files. They are checked alone, so that an error names the right file."""
        if isinstance(test, str):
            path = self._folder / test
            values = {"name": path.stem} | read_toml(path)
            folder = path.parent
            origin = str(path)
        else:
            values = {"name": self._file.name} | test
            folder = self._folder
            origin = self._origin
        return values | {"seed": validated(Config, values, origin).seed}, folder


def _arms(file: StudyFile, origin: str) -> dict[str, _Overrides]:
    """Each named arm, crossed with each cell of the grid."""
    axes = list(_flattened(file.grid))
    for key, levels in axes:
        if not isinstance(levels, list | tuple) or not levels:
            raise ConfigError(f"{origin}: grid.{key}: should be a list of the values to try")
    runs = max(len(file.arms), 1) * prod(len(levels) for _, levels in axes) * file.replications
    if runs > MAX_RUNS:
        raise ConfigError(f"{origin}: the arms and replications make {runs:,} runs, and the limit is {MAX_RUNS:,}")
    keys = [key for key, _ in axes]
    arms = {}
    short = [key.rpartition(".")[2] for key in keys]
    for (name, overrides), cell in product((file.arms or {"": {}}).items(), product(*(levels for _, levels in axes))):
        labels = [
            f"{label if short.count(label) == 1 else key}={_written(value)}"
            for key, label, value in zip(keys, short, cell, strict=True)
        ]
        label = ", ".join(filter(None, [name, *labels])) or file.name
        if label in arms:
            raise ConfigError(f"{origin}: the grid makes the arm {label!r} twice")
        own = list(_flattened(overrides))
        for key in {_qualified(key) for key, _ in own} & set(map(_qualified, keys)):
            raise ConfigError(f"{origin}: both the grid and arm {name!r} set {key}")
        arms[label] = [*own, *zip(keys, cell, strict=True)]
    return arms


def _written(value: object) -> str:
    if isinstance(value, Mapping):
        return " ".join(f"{key} {_written(part)}" for key, part in value.items())
    return str(value).lower() if isinstance(value, bool) else str(value)


def _qualified(key: str) -> str:
    """The full dotted name of a key. One that is not the study's own belongs to the test."""
    return key if key.partition(".")[0] in ("test", *Scenario.model_fields) else f"test.{key}"


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A section's keys one by one. What a key holds, such as a distribution or a blueprint, stays whole."""
    for key, value in table.items():
        is_section = "." not in f"{prefix}{key}".removeprefix("test.")
        if is_section and isinstance(value, Mapping) and value:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _overridden(values: Mapping[str, Any], overrides: _Overrides) -> dict[str, Any]:
    """A copy with each dotted key set. One source of items replaces another, as does one distribution."""
    result = dict(values)
    if isinstance(result.get("bank"), str):
        result["bank"] = {"file": result["bank"]}
    for key, value in overrides:
        *sections, last = ("bank.file" if key == "bank" and isinstance(value, str) else key).split(".")
        table = result
        for section in sections:
            table[section] = dict(held) if isinstance(held := table.get(section), Mapping) else {}
            table = table[section]
        if sections == ["bank"] and last in ("file", "items"):
            table.pop("items" if last == "file" else "file", None)
        elif sections[:1] != ["test"] and last in Distribution.model_fields:
            table.clear()
        table[last] = value
    return result
