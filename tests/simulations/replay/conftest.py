"""Live tests to replay: several workers on one store, each behind the others, with sessions that overlap."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from exams import bank, blanked, by_id, reply

from tempocat import Item, Operations, SessionManager
from tempocat.bank.files import bank_table
from tempocat.engine.live.sessions import SOLVER_SECONDS
from tempocat.tables import write_table

RULES = """
bank = "items.csv"
seed = 3
stop.max_items = 6
selection.randomesque = 2
exposure.max_rate = 0.4
pretest = {per_session = 2, cutoff = 0.6, at_a_time = 3}
sessions.expire_after = 400
"""


@dataclass
class Live:
    config: Path
    results: dict
    """As the workers gave them, by person and attempt."""
    items: list

    @property
    def backup(self):
        return self.config.with_name("backup.sqlite")

    @property
    def export(self):
        return self.config.with_name("responses.csv")


def run_live(folder, people, rules=RULES, scored=None, midway=None, afterwards=None, solver_seconds=SOLVER_SECONDS):
    """Some walk out or never answer, some retake, and a few are still at it when the log is written."""
    generator, now = np.random.default_rng(1), [1.7e9]
    scored, new = scored or bank(40), bank(8, seed=1, prefix="new")
    write_table(bank_table([*scored, *blanked(new)]), folder / "items.csv")
    (config := folder / "exam.toml").write_text(rules)
    truth = by_id([*scored, *new, Item("added", 1.0, 0.0, 30.0)])
    options = {"background": False, "clock": lambda: now[0], "solver_seconds": solver_seconds}
    workers = [SessionManager.open(config, **options) for _ in range(3)]
    running, sessions = [], {}
    while len(sessions) < people or len(running) > 2:
        now[0] += 1
        worker, number, luck = workers[generator.integers(3)], len(sessions), generator.uniform()
        if len(running) < 5 and number < people:
            who = (f"p{number - 9}", 2) if number % 10 == 9 else (f"p{number}", 1)
            special = {1: {"extra_time": 1.5}, 2: {"untimed": True}, 3: {"prior": (1.0, 0.5)}}.get(number % 12, {})
            sessions[who] = worker.start(*who, **special).session
            if number % 17 != 5:
                running.append((sessions[who], generator.normal()))
            if midway and number == people // 2:
                midway(worker)
            continue
        session, ability = running.pop(generator.integers(len(running)))
        # Resuming brings a worker up to date, so one does it for all, unless items may have been withdrawn.
        if luck < 0.01:
            worker.end(session)
        elif luck > 0.02 and (step := (worker if midway else workers[0]).resume(session)).item:
            correct, seconds = reply(truth[step.item.id], ability, generator)
            sent = (None, None) if luck > 0.98 else (correct, 50.0) if luck > 0.95 else (correct, seconds)
            if worker.respond(session, step.item.id, *sent).item:
                running.append((session, ability))
        if generator.uniform() < 0.1:
            workers[generator.integers(3)].tend()
    operations = Operations(workers[0])
    if afterwards:
        afterwards(operations)
    results = {who: operations.result(session) for who, session in sessions.items() if operations.log.load([session])}
    workers[0].tend()  # an export replays to the estimates that were last published
    live = Live(config, results, workers[0].items())
    operations.backup(live.backup)
    operations.export_responses(live.export)
    for worker in workers:
        worker.close()
    return live


@pytest.fixture(scope="session")
def live(tmp_path_factory):
    return run_live(tmp_path_factory.mktemp("live"), 420)


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    return run_live(tmp_path_factory.mktemp("small"), 8)


@pytest.fixture
def another(tmp_path):
    return lambda *arguments, **options: run_live(tmp_path, *arguments, **options)
