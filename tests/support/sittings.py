"""Generated examinees through the simulator, a manager or several worker processes, with one form of outcome."""

import multiprocessing
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from math import isnan
from typing import NamedTuple

import numpy as np

from tempocat import SessionManager
from tempocat.bank.models import parameters
from tempocat.engine.cat.state import SCORED, STOP_REASONS
from tempocat.engine.config.schema import read_exam
from tempocat.simulations.examinees import answer, examinees
from tempocat.simulations.simulator import Simulator


class Sitting(NamedTuple):
    true_abilities: np.ndarray
    abilities: np.ndarray
    tests: list
    """Each examinee's scored items, as ids in the order of delivery."""
    stops: list

    @property
    def rmse(self):
        return float(np.sqrt(np.mean((self.abilities - self.true_abilities) ** 2)))

    def highest_rate(self, bands=(), aside=()):
        """Of any item, among those who finished in any one band."""
        rows = np.searchsorted(bands, self.abilities)
        groups = [[self.tests[n] for n in np.flatnonzero(rows == row)] for row in np.unique(rows)]
        counts = [Counter(id for test in group for id in test if id not in aside) for group in groups]
        return max(max(count.values()) / len(group) for count, group in zip(counts, groups, strict=True))


def people(count, seed=1):
    generator = np.random.default_rng(seed)
    return examinees(generator.normal(size=count), generator)


def simulated(config, rows):
    exam = read_exam(config)
    simulator, abilities, tests, stops = Simulator(exam, exam.items), [], [], []
    for sessions, steps, _ in simulator.run(rows):
        abilities += sessions["ability"].tolist()
        stops += [STOP_REASONS[code] for code in sessions["stop"]]
        for own in np.split(steps, sessions["first"][1:]):
            tests.append(
                [simulator.version_history.pool.revisions[n].id for n in own["revision"][own["role"] == SCORED]]
            )
    return Sitting(rows["ability"], np.array(abilities), tests, stops)


def live(config, rows, store="memory", at_once=1, background=False):
    """`at_once` examinees answer in turn. Without `background`, maintenance runs as often as the background
    worker's would."""
    exam, waiting, seats, results, calls = read_exam(config), list(range(len(rows)))[::-1], {}, {}, 0
    truth, numbers = parameters(exam.items), {item.id: number for number, item in enumerate(exam.items)}
    with SessionManager.open(exam, store, background=background) as manager:
        while waiting or seats:
            if waiting and len(seats) < at_once:
                step = manager.start(str(rows["key"][who := waiting.pop()]))
            else:
                step = seats.pop(who := next(iter(seats)))
                category, seconds, _ = answer(rows[who], truth[numbers[step.item.id]], numbers[step.item.id])
                step = manager.respond(step.session, step.item.id, category, None if isnan(seconds) else seconds)
            if step.item:
                seats[who] = step
            else:
                results[who] = manager.result(step.session)
            if (calls := calls + 1) % 256 == 0 and not background:
                manager.tend()
    results = [results[who] for who in range(len(rows))]
    tests = [[response.item for response in result.responses if response.scored] for result in results]
    abilities, stops = zip(*((result.ability, result.stop_reason) for result in results), strict=True)
    return Sitting(rows["ability"], np.array(abilities), tests, list(stops))


def in_workers(config, rows, store, workers=4, at_once=1):
    """Each process opens the test as a host would, and maintenance is left to the background threads."""
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        jobs = [pool.submit(live, config, part, store, at_once, True) for part in np.array_split(rows, workers)]
        parts = [job.result() for job in jobs]
    tests, stops = [test for part in parts for test in part.tests], [stop for part in parts for stop in part.stops]
    return Sitting(rows["ability"], np.concatenate([part.abilities for part in parts]), tests, stops)
