"""How close the simulator comes to the live manager, when exposure control and pretesting link the examinees."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from benchmarks import peer
from benchmarks.measure import FULL, print_table
from tempocat import Item, SessionManager
from tempocat.bank.models import parameters
from tempocat.compiled import Floats, Records
from tempocat.engine.cat.state import SCORED, SessionBatch
from tempocat.engine.config.schema import Config, Exam
from tempocat.engine.session.events import session_id, session_key
from tempocat.simulations.examinees import answer, examinees
from tempocat.simulations.simulator import STEERED_BATCH, Simulator

PEOPLE = 10_000 if FULL else 2000
KNOWN, NEW = 300, 20
SETTINGS = {"stop": {"max_items": 20}, "exposure": {"max_rate": 0.25}, "pretest": {"per_session": 2}}


class Run(NamedTuple):
    abilities: Floats
    tests: list[list[str]]
    """Each examinee's scored items."""
    pretest_responses: Floats
    """For each new item, how many responses its calibration used."""


def main() -> None:
    truth, generator = peer.bank(KNOWN + NEW, 1), np.random.default_rng(0)
    blank = [Item(item.id, time_limit=item.time_limit) for item in truth[KNOWN:]]
    exam = Exam(Config.model_validate({"name": "fidelity"} | SETTINGS), truth[:KNOWN] + blank)
    people = examinees(generator.normal(size=PEOPLE), generator)
    people["key"] = [session_key(session_id(str(number), 1)) for number in range(PEOPLE)]
    live = _live(exam, truth, people)
    runs = {f"Simulator, batch of {batch}": _simulated(exam, truth, people, batch) for batch in (1, STEERED_BATCH)}
    print_table(
        f"The same {PEOPLE:,} examinees, live (with maintenance after each) and simulated",
        ["", "Same items as live", "RMSE", "Highest exposure", "Responses for each new item"],
        ([name, *_figures(run, live, people["ability"])] for name, run in ({"Live": live} | runs).items()),
    )


def _live(exam: Exam, truth: Sequence[Item], people: Records) -> Run:
    numbers, rows = {item.id: number for number, item in enumerate(truth)}, parameters(truth)
    results = []
    with SessionManager.open(exam, "memory", background=False) as manager:
        manager.tend()
        for person, examinee in enumerate(people):
            step = manager.start(str(person))
            while step.item:
                number = numbers[step.item.id]
                step = manager.respond(step.session, step.item.id, *answer(examinee, rows[number], number)[:2])
            results.append(manager.result(step.session))
            manager.tend()
        used = [item.calibration_responses for item in manager.items()[KNOWN:]]
    tests = [[response.item for response in result.responses if response.scored] for result in results]
    return Run(np.array([result.ability for result in results]), tests, np.array(used))


def _simulated(exam: Exam, truth: Sequence[Item], people: Records, batch: int) -> Run:
    simulator = Simulator(exam, truth, batch)
    sessions, steps, _ = SessionBatch.joined(list(simulator.run(people)))
    ids = np.array([item.id for item in simulator.version_history.pool.revisions])
    tests = [ids[own["revision"][own["role"] == SCORED]].tolist() for own in np.split(steps, sessions["first"][1:])]
    return Run(sessions["ability"], tests, simulator.statistics.tallies["used"][KNOWN:])


def _figures(run: Run, live: Run, abilities: Floats) -> list[str]:
    same = np.mean([ours == theirs for ours, theirs in zip(run.tests, live.tests, strict=True)])
    error = np.sqrt(np.mean((run.abilities - abilities) ** 2))
    exposure = np.unique(np.concatenate(run.tests), return_counts=True)[1].max() / len(abilities)
    return [f"{same:.0%}", f"{error:.4f}", f"{exposure:.3f}", f"{run.pretest_responses.mean():.0f}"]


if __name__ == "__main__":
    main()
