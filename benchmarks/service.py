"""A response over HTTP against a trivial validated FastAPI POST, and what that means for sizing. All on loopback.

The servers take turns in short rounds, so that whatever else the machine does falls on all alike.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

import numpy as np
import psutil
from fastapi import FastAPI
from pydantic import BaseModel

from benchmarks.measure import FULL, print_table
from benchmarks.service_load import TOKEN, Client, drive, examinees, trivial
from tempocat import Item
from tempocat.bank.files import bank_table
from tempocat.tables import write_table
from tests.support.exams import bank, blanked, by_id
from tests.support.servers import RedisServer, eventually, free_port

ROUNDS = 12 if FULL else 4
CASES = [
    (100, "everysec"),
    (1000, "everysec"),
    (10_000, "everysec"),
    (1000, "always"),
    (1000, None),
    (1000, "everysec", 1, True),
    (1000, "everysec", 2),
]
CLIENTS = 16
PACE = 20  # seconds from one of an examinee's answers to the next
LOAD = 0.5  # of a core, which leaves room for bursts
SESSION_BYTES = 3000
CONFIG = 'name = "service"\nbank = "items.csv"\n[stop]\nmax_items = 30\n[pretest]\nper_session = 5\n'

baseline = FastAPI()


class Echo(BaseModel):
    item: str
    correct: bool | None
    seconds: float


@baseline.post("/echo")
async def echo(message: Echo) -> Echo:
    return message


@dataclass
class Subject:
    name: str
    client: Client
    servers: dict[int, psutil.Process]
    """By port."""
    redis: psutil.Process | None = None
    alone: list[float] = field(default_factory=list)
    loaded: list[float] = field(default_factory=list)
    spent: np.ndarray = field(default_factory=lambda: np.zeros(3))
    """Under load: wall, server CPU and Redis CPU, in seconds."""

    spent_alone: float = 0.0
    """With one client: server and Redis CPU, in seconds."""

    def take_turn(self) -> None:
        before = self._cpu()
        self.alone += drive([*self.servers], self.client, 1, 350)[0]
        self.spent_alone += (self._cpu() - before).sum()
        before = self._cpu()
        times, seconds = drive([*self.servers], self.client, CLIENTS, 3000)
        self.loaded += times
        self.spent += [seconds, *(self._cpu() - before)]

    def each(self) -> np.ndarray:
        """`spent` for one response, with its share of starting sessions and of maintenance."""
        return self.spent / len(self.loaded)

    def _cpu(self) -> np.ndarray:
        groups = self.servers.values(), [self.redis] if self.redis else []
        return np.array([sum(sum(process.cpu_times()[:2]) for process in group) for group in groups])


@contextmanager
def running(folder: Path, *arguments: object) -> Iterator[tuple[int, psutil.Process]]:
    port, tokens = free_port(), {"TEMPOCAT_DELIVERY_TOKEN": TOKEN, "TEMPOCAT_ADMIN_TOKEN": TOKEN[::-1]}
    line = [sys.executable, "-m", *map(str, arguments), "--port", str(port)]
    with (folder / "log").open("a") as log, subprocess.Popen(line, env=os.environ | tokens, stderr=log) as process:
        try:
            eventually(lambda: urlopen(f"http://127.0.0.1:{port}/openapi.json").read(), 300, (OSError,))
            yield port, psutil.Process(process.pid)
        finally:
            process.terminate()


@contextmanager
def served(folder: Path, items: int, fsync: str | None, workers: int = 1, routed: bool = False) -> Iterator[Subject]:
    """`tempocat serve` with its defaults and a request log, on Redis or else SQLite. Calibration runs throughout.

    Several workers get a session's answers in turn, so each has to load the session, as it would at scale.
    With `routed`, every answer goes through FastAPI's own routing.
    """
    folder.mkdir()
    known: list[Item] = bank(items)
    new: list[Item] = bank(100, 1, prefix="new")
    write_table(bank_table(known + blanked(new)), folder / "items.csv")
    (folder / "exam.toml").write_text(CONFIG)
    with ExitStack() as stack:
        redis = stack.enter_context(RedisServer(folder / "redis", "--appendfsync", fsync)) if fsync else None
        store = redis.url if redis else folder / "exam.sqlite"
        line = "benchmarks.routed" if routed else "tempocat", "serve", folder / "exam.toml", "--store", store
        servers = dict(stack.enter_context(running(folder, *line)) for _ in range(workers))
        name = f"{f'Redis, fsync {fsync}' if redis else 'SQLite'}, {items:,} items" + f", {workers} workers" * (
            workers > 1
        )
        name += ", without the fast path" * routed
        yield Subject(name, examinees(by_id(known + new)), servers, redis and psutil.Process(redis.process.pid))


def print_costs(subjects: list[Subject]) -> None:
    def row(subject: Subject) -> list[str]:
        (wall, server, redis), base = subject.each(), subjects[0]
        alone, (median, tail) = np.median(subject.alone), np.quantile(subject.loaded, [0.5, 0.99])
        return [
            subject.name,
            f"{server * 1e6:.0f} + {redis * 1e6:.0f} ({(server + redis) / base.each()[1]:.2f}×)",
            f"{subject.spent_alone / len(subject.alone) * 1e6:.0f} ({subject.spent_alone / base.spent_alone:.2f}×)",
            f"{alone * 1e3:.2f} ({alone / np.median(base.alone):.2f}×)",
            f"{1 / wall:,.0f} ({wall / base.each()[0]:.2f}×)",
            f"{median * 1e3:.1f}",
            f"{tail * 1e3:.1f}",
            f"{max(server.memory_info().rss for server in subject.servers.values()) / 1e6:.0f}",
        ]

    header = ["", "CPU µs, worker + Redis", "One client: CPU µs", "median ms", f"{CLIENTS} clients: per second"]
    title = "A response over HTTP (in brackets, its cost against the first row)"
    print_table(title, [*header, "median ms", "99th percentile ms", "Worker's MB"], map(row, subjects))


def print_sizing(subject: Subject) -> None:
    _, server, redis = subject.each()
    rows = [
        [
            f"{people:,}",
            f"{people / PACE:,.0f}",
            ceil(people / PACE * server / LOAD),
            ceil(people / PACE * redis / LOAD),
            f"{people * SESSION_BYTES / 1e6:,.0f}",
        ]
        for people in (1000, 10_000, 100_000, 1_000_000)
    ]
    title = (
        f"Sizing: a projection, not a measurement (from the last row: an answer every {PACE} s, cores {LOAD:.0%} busy)"
    )
    print_table(title, ["Examinees at once", "Responses a second", "Workers", "Redis primaries", "Redis MB"], rows)


def main() -> None:
    with TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        line, servers, subjects = ("uvicorn", "benchmarks.service:baseline", "--no-access-log"), [], []
        for title in ("FastAPI: a validated async POST, no log", "The same, 2 workers"):
            servers.append(stack.enter_context(running(folder, *line)))
            subjects.append(Subject(title, trivial, dict(servers)))
        for number, case in enumerate(CASES):
            subjects.append(stack.enter_context(served(folder / str(number), *case)))
        for subject in subjects:
            drive([*subject.servers], subject.client, CLIENTS, 1000)
        for _ in range(ROUNDS):
            for subject in subjects:
                subject.take_turn()
        print_costs(subjects)
        print_sizing(subjects[-1])


if __name__ == "__main__":
    main()
