"""One replication of one arm, in the simulator or through a live manager."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from time import perf_counter, time
from typing import Any

import numpy as np

from tempocat.bank.items import Item
from tempocat.bank.models import parameters
from tempocat.bank.progress import Progress
from tempocat.compiled import Flags, Floats, Records, loading_timer
from tempocat.engine.config.schema import ConfigSource, find_rule
from tempocat.engine.statistics.rounds import finished
from tempocat.engine.statistics.totals import Statistics
from tempocat.engine.versions.history import VersionHistory
from tempocat.errors import ConfigError, StoreError
from tempocat.simulations.examinees import BEHAVIOURS, has_dif
from tempocat.simulations.pilot.arm import Arm
from tempocat.simulations.pilot.learners import Visits, visits
from tempocat.simulations.pilot.outcome import Outcome
from tempocat.simulations.pilot.population import DAY
from tempocat.simulations.pilot.scales import true_columns
from tempocat.simulations.pilot.streams import Streams
from tempocat.simulations.pilot.study import read_study
from tempocat.simulations.pilot.tally import Tally, named
from tempocat.simulations.sandbox import sandbox, take_test
from tempocat.simulations.simulator import LARGEST_STEERED_BATCH, STEERED_BATCH, Simulator

_ROUNDS = 20_000
"""A very long run has more examinees between two rounds of maintenance, as a very busy test has."""


def simulate(
    config: ConfigSource,
    examinees: int | None = None,
    *,
    seed: int | None = None,
    truth: str | Path | None = None,
    store: str | Path | None = None,
    progress: Progress | None = None,
) -> Outcome:
    """Give a test to generated examinees: by default 1,000, drawn from its prior with its seed.

    `config` is a test's config, or a study, whose first arm is then run once. `truth` is a bank file that says how
    items really behave; a blank item that it leaves out gets generated parameters. With a `store`, which must hold
    no live test, every response goes through a `SessionManager`.
    """
    changes = {"examinees": examinees, "seed": seed, "truth.file": truth and str(Path(truth).absolute())}
    arm = read_study(config, changes).arms[0]
    if examinees is not None:  # exactly so many, whatever the arm says
        arm = replace(arm, scenario=arm.scenario.model_copy(update={"examinees": examinees, "until_calibrated": False}))
    return run(arm, 0, progress) if store is None else _run_live(arm, 0, store, progress)


def run(arm: Arm, replication: int, progress: Progress | None = None) -> Outcome:
    find_rule(arm.exam.config, arm.folder)
    if arm.scenario.population.attempts > 1:  # only a manager keeps a record of each person
        return _run_live(arm, replication, "memory", progress)
    exam, truth = arm.exam_and_truth(replication)
    batch_size = min(max(arm.scenario.examinees // _ROUNDS, STEERED_BATCH), LARGEST_STEERED_BATCH)
    simulator = Simulator(exam, truth, batch_size, groups=arm.scenario.population.session_groups)
    tally = Tally(simulator.version_history, simulator.finished_after)
    crowd = _ExamineeSource(arm, replication, progress, simulator.version_history.pool.scales)
    with loading_timer() as loading:
        start = perf_counter()
        for rows in crowd:
            for batch in simulator.run(rows):
                tally.add(batch, simulator.version)
                if crowd.is_enough(len(tally), simulator.version_history):
                    break
        simulator.drain()
        seconds = perf_counter() - start
    return crowd.outcome(tally, simulator.statistics, truth, seconds - sum(loading))


def _run_live(arm: Arm, replication: int, store: str | Path, progress: Progress | None) -> Outcome:
    population = arm.scenario.population
    if population.dropout or (population.per_day and population.attempts == 1):
        raise ConfigError("a run through a store takes one examinee at a time: leave out dropout and per_day")
    exam, truth = arm.exam_and_truth(replication)
    clock = _Clock(population.attempts > 1)
    with sandbox(exam, store, background=False, clock=clock) as manager:
        with manager.statistics() as statistics:
            started = statistics.started
        if started or manager.version_history.items() != exam.items:
            raise StoreError(f"the store holds an earlier run of {exam.config.name!r}: name an empty store")
        tally = Tally(manager.version_history)
        crowd = _ExamineeSource(arm, replication, progress, manager.version_history.pool.scales)
        true = parameters(truth)
        start = perf_counter()
        for rows in crowd:
            for first in range(0, len(rows), STEERED_BATCH):
                results = []
                for place, row in enumerate(rows[first : first + STEERED_BATCH], len(tally)):
                    clock.arrival = float(row["arrival"])
                    person, attempt = crowd.who(place)
                    results.append(take_test(manager, str(person), row, true, attempt, population.session_groups))
                histories = [manager.load_session(result.session) for result in results]
                tally.add(finished(histories, manager.version_history), [result.version for result in results])
                manager.tend()
                if crowd.is_enough(len(tally), manager.version_history):
                    break
        with manager.statistics() as statistics:
            return crowd.outcome(tally, statistics, truth, perf_counter() - start)


class _Clock:
    """Unix seconds: the real ones or, if it is `simulated`, those of the latest arrival since it was made."""

    def __init__(self, simulated: bool) -> None:
        self._start = float(int(time())) if simulated else None
        self.arrival = 0.0

    def __call__(self) -> float:
        return time() if self._start is None else self._start + self.arrival


class _ExamineeSource:
    """Hands out an arm's examinees until there have been enough, and keeps what their table needs of them."""

    def __init__(self, arm: Arm, replication: int, progress: Progress | None, scales: Sequence[str]) -> None:
        self._scales = scales
        self._offsets: list[Floats] = []
        self._arm, self._replication, self._progress, self._over = arm, replication, progress, False
        self._kept: dict[str, list[Records]] = {"ability": [], "behaviour": [], "arrival": [], "group": []}
        self._visits: Visits | None = None
        population = arm.scenario.population
        if population.attempts > 1:
            firsts = np.concatenate(list(arm.examinees(replication, scales)))
            self._visits = visits(firsts, population, Streams(arm.seed, replication))

    def who(self, place: int) -> tuple[int, int]:
        """The person and attempt of the session at this place in the stream."""
        return (int(self._visits.persons[place]), int(self._visits.attempts[place])) if self._visits else (place + 1, 1)

    def __iter__(self) -> Iterator[Records]:
        for rows in [self._visits.examinees] if self._visits else self._arm.examinees(self._replication, self._scales):
            for name, parts in self._kept.items():
                parts.append(rows[name].copy())
            self._offsets.append(rows["offsets"][:, : len(self._scales)].copy())
            yield rows
            if self._over:
                return

    def is_enough(self, tested: int, version_history: VersionHistory) -> bool:
        scenario = self._arm.scenario
        self._over = scenario.until_calibrated and _has_calibrated_all(version_history)
        if self._progress:
            self._progress(tested, tested if self._over else scenario.examinees * scenario.population.attempts)
        return self._over

    def outcome(self, tally: Tally, statistics: Statistics, truth: list[Item], seconds: float) -> Outcome:
        population = self._arm.scenario.population
        kept = {name: np.concatenate(self._kept.pop(name))[: len(tally)] for name in list(self._kept)}
        columns: dict[str, Any] = {"person": np.arange(1, len(tally) + 1, dtype=np.int32)}
        if self._visits:
            columns = {"person": self._visits.persons[: len(tally)], "attempt": self._visits.attempts[: len(tally)]}
        if population.per_day or self._visits:
            columns["day"] = kept["arrival"] / DAY
        if any(population.misbehaving):
            columns["behaviour"] = named(kept["behaviour"], BEHAVIOURS)
        columns["true_ability"] = kept["ability"]
        abilities = kept["ability"][:, None] + np.concatenate(self._offsets)[: len(tally)]
        columns |= true_columns(abilities, self._arm.exam.config, self._scales)
        if population.groups:
            columns["group"] = named(kept["group"], population.group_names)
        outcome = tally.outcome(statistics, columns, truth)
        if any(group.dif for group in population.groups.values()):
            outcome = replace(outcome, items=outcome.items.with_columns(true_dif=self._true_dif(len(outcome.items))))
        outcome.summary["simulation_seconds"] = seconds
        return replace(outcome, scenario=self._arm.resolved())

    def _true_dif(self, items: int) -> Flags:
        """For each item, whether it is harder or easier for some group."""
        examinee = next(self._arm.examinees(self._replication, self._scales))[0]
        examinee["dif_share"] = max(
            group.dif_items for group in self._arm.scenario.population.groups.values() if group.dif
        )
        return np.array([has_dif(examinee, number) for number in range(items)])


def _has_calibrated_all(version_history: VersionHistory) -> bool:
    pool = version_history.pool
    return bool(pool.tables.entries["pretest"].any()) and not len(pool.having("pretest", pool.versions - 1))
