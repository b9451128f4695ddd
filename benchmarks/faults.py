"""Kills and restarts on a Redis Cluster, failovers and what guarding against them costs, and 100,000 open sessions.

Everything runs on loopback, in processes that this script starts and stops.
"""

import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import crowd, failovers
from benchmarks.measure import FULL, print_table
from benchmarks.steps import step_seconds
from benchmarks.storm import storm
from tempocat import SessionManager
from tempocat.stores.protocol import CHANGE_LOGS
from tests.support.servers import RedisServer

RESPONSES = 100_000 if FULL else 20_000
OPEN_SESSIONS = (1000, 10_000, 100_000)


def main() -> None:
    with TemporaryDirectory() as name:
        start = time.perf_counter()
        figures = storm(Path(name, "storm"), RESPONSES, clients=16, worker_kills=6, node_kills=3)
        figures["Seconds, with outages and checks"] = round(time.perf_counter() - start)
        print_table("Kills and restarts, under `appendfsync always`", ["Figure", "Count"], figures.items())
        faults = failovers.report(Path(name, "failovers"))
        print_table(
            "Open sessions, each at the last of 35 items: copies of 200 real ones",
            ["Sessions", "Change records", "Bytes each in Redis", "Step, µs", "Worker's CPU, µs", "In Redis, µs"],
            _scale(Path(name)),
        )
    if faults := faults + Counter({name: count for name, count in figures.items() if name.startswith("Fault")}):
        raise SystemExit(f"failed: {dict(faults)}")


def _scale(folder: Path) -> list[list[str]]:
    with ExitStack() as stack:
        exams, servers, rows = [], [], []
        for count in OPEN_SESSIONS:
            redis = stack.enter_context(RedisServer(folder / str(count), "--appendfsync", "everysec"))
            servers.append(redis)
            empty = redis.client.info("memory")["used_memory"]
            crowd.fill(redis.url, count, finished=False)
            exams.append(exam := stack.enter_context(SessionManager.open(crowd.EXAM, redis.url, background=False)))
            exam.tend()
            each = (redis.client.info("memory")["used_memory"] - empty) / count
            rows.append([f"{count:,}", f"{sum(map(exam._store.count, CHANGE_LOGS)):,}", f"{each:,.0f}"])
        # In turns, so that whatever else the machine does falls on all sizes alike.
        turns = [[_step(*pair, number) for pair in zip(exams, servers, strict=True)] for number in range(200)]
    medians = np.median(turns, axis=0) * 1e6
    return [[*row, *(f"{each:.0f}" for each in costs)] for row, costs in zip(rows, medians, strict=True)]


def _step(exam: SessionManager, redis: RedisServer, number: int) -> tuple[float, float, float]:
    """In one test: a step's median seconds, the worker's CPU for each with making up the answer, and its script's."""
    redis.client.config_resetstat()
    start = time.process_time()
    times = step_seconds(exam, crowd.TRUTH, range(number, number + 1))
    worker = (time.process_time() - start) / len(times)
    return np.median(times), worker, redis.client.info("commandstats")["cmdstat_evalsha"]["usec_per_call"] / 1e6


if __name__ == "__main__":
    main()
