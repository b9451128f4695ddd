"""Timing a call or a process, and printing the figures as Markdown."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

SHARED = Path(__file__).resolve().parents[2] / "shared"
FULL = "--full" in sys.argv


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    """Peak resident memory."""
    output: str


def seconds(call: Callable[[], object], repeats: int = 3, clock: Callable[[], float] = time.process_time) -> float:
    """The least of several runs, in CPU time unless another clock is given."""
    times = []
    for _ in range(repeats):
        start = clock()
        call()
        times.append(clock() - start)
    return min(times)


def python(*arguments: object) -> Cost:
    """Run Python in a new process. A small one starts it, since a child's peak memory begins at its parent's."""
    parent = (
        "import resource, subprocess, sys; status = subprocess.call(sys.argv[1:]);"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN);"
        "print(f'\\n{used.ru_utime + used.ru_stime} {used.ru_maxrss}', end=''); sys.exit(status)"
    )
    start = time.perf_counter()
    line = [sys.executable, "-S", "-c", parent, sys.executable, *map(str, arguments)]
    done = subprocess.run(line, capture_output=True, text=True, env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""})
    if done.returncode:
        raise RuntimeError(done.stderr)
    output, _, figures = done.stdout.rpartition("\n")
    cpu, peak = map(float, figures.split())
    return Cost(time.perf_counter() - start, cpu, peak / (1e6 if sys.platform == "darwin" else 1e3), output)


def command(*arguments: object) -> Cost:
    """Run `tempocat` in a new process."""
    return python("-m", "tempocat", *arguments)


def print_table(title: str, header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header)):
        print("|", " | ".join(map(str, row)), "|")
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)
