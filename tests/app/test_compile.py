"""After `tempocat compile`, ordinary jobs compile nothing."""

import subprocess
import sys

JOBS = """
import tempocat
from tempocat.simulations.demo import run_demo
run_demo("memory", 1, lambda done, total: None)
tempocat.score([tempocat.Item("a", 1.0, 0.0), tempocat.Item("b", 1.0, 1.0, guessing=0.2)], [[1, 0]], "map")
"""


def test_a_new_process_then_finds_its_kernels_in_the_cache(cli):
    assert cli("compile").returncode == 0
    done = subprocess.run([sys.executable, "-c", JOBS], capture_output=True, text=True)
    assert done.returncode == 0 and "Compiling" not in done.stderr
