"""What compiling adds to a first run: each job with an empty compile cache, and again with the cache that it left."""

import os
from tempfile import TemporaryDirectory
from unittest.mock import patch

from benchmarks.measure import FULL, print_table, python

_SESSION = """
from tests.support.exams import bank, opened

with opened(bank(500)) as exam:
    step = exam.start("ann")
    while step.item:
        step = exam.respond(step.session, step.item.id, step.answered % 2, 9.0)
    exam.result(step.session)
"""
JOBS = {"`open`, and a session": ["-c", _SESSION], "`tempocat demo`": ["-m", "tempocat", "demo"]}
if FULL:
    JOBS["`tempocat compile`"] = ["-m", "tempocat", "compile"]


def main() -> None:
    print_table("CPU-seconds", ["Job", "First run", "Later runs", "Compiling"], map(_row, JOBS))


def _row(job: str) -> list[str]:
    with TemporaryDirectory() as cache, patch.dict(os.environ, NUMBA_CACHE_DIR=cache):
        first, later = (python(*JOBS[job]).cpu_seconds for _ in range(2))
    return [job, f"{first:.1f}", f"{later:.1f}", f"{first - later:.1f}"]


if __name__ == "__main__":
    main()
