"""Simulation with pretest routing and online calibration beside mirt's plain batch, and a study on one worker and two.

`--full` adds a million examinees, and runs the study long enough for start-up not to count.
"""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import peer
from benchmarks.measure import FULL, command, print_table, python

_PLAIN = "examinees = {}\ntest.stop.max_items = 30\nbank = {{ items = 500, pretest = {}, time_limit = 30 }}\n"
_EXAMINEES_FOR_AN_ITEM = 40  # fewer than one needs, so that pretesting never runs dry
_FROM_PYTHON = "import json, sys, tempocat; print(json.dumps(tempocat.simulate(sys.argv[1]).summary))"


def write_study(folder: Path, examinees: int) -> Path:
    """The headline job: so many examinees on 500 SRT items, with more pretest items than they can finish."""
    (study := folder / "study.toml").write_text(_PLAIN.format(examinees, examinees // _EXAMINEES_FOR_AN_ITEM))
    return study


def _simulations(folder: Path) -> Iterator[list[object]]:
    mirt = peer.mirt_batch_rate(peer.bank(500, 0, None))
    yield ["mirt, no pretesting", "", "", f"{mirt:,.0f}", "1", "", ""]
    cases = [(count, count // _EXAMINEES_FOR_AN_ITEM, "Python") for count in (1000, 10_000, 100_000)]
    cases += [(count, items, "command, with report") for count, items, _ in cases]
    cases += [
        (1_000_000, items, "command, with report") for items in (500, 1_000_000 // _EXAMINEES_FOR_AN_ITEM) if FULL
    ]
    for count, items, interface in cases:
        (study := folder / "simulate.toml").write_text(_PLAIN.format(count, items))
        if interface == "Python":
            cost = python("-c", _FROM_PYTHON, study)
            summary = json.loads(cost.output)
        else:
            cost = command("simulate", study, "--out", folder / "simulated")
            summary = json.loads((folder / "simulated" / "summary.json").read_text())
        rate, finished = count / summary["simulation_seconds"], round(summary["pretest_finished"] * items)
        speed = [f"{rate:,.0f}", f"{rate / mirt:.1f}", f"{cost.seconds:.1f}", f"{cost.megabytes:.0f}"]
        yield [interface, f"{count:,}", f"{finished:,} of {items:,}", *speed]


def _workers(folder: Path) -> Iterator[list[object]]:
    count, alone = 100_000 if FULL else 25_000, None
    arms = 'replications = 4\ngrid.pretest.routing = ["nearest", "gain"]\n'
    study = write_study(folder, count)
    study.write_text(study.read_text() + arms)
    for workers in (1, 2):
        cost = command("pilot", study, "--out", folder / f"study-{workers}", "--workers", workers)
        alone = alone or cost.seconds
        yield [workers, f"8 of {count:,}", f"{cost.seconds:.1f}", f"{alone / cost.seconds:.2f}"]


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        (warm := Path(name) / "warm.toml").write_text(_PLAIN.format(100, 5))
        command("simulate", warm)  # compiles
        print_table(
            "Simulation with pretesting: 500 SRT items, 30 scored and 5 pretest items each",
            ["Interface", "Examinees", "Items finished", "Examinees/s", "× mirt", "Whole process, s", "Peak MB"],
            _simulations(Path(name)),
        )
        print_table("`tempocat pilot`, start to finish", ["Workers", "Runs", "Seconds", "× one"], _workers(Path(name)))


if __name__ == "__main__":
    main()
