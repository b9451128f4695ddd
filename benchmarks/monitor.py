"""The watch on the bank: false alarms, delays, real data, and what it adds to a live step."""

import logging
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import ndtr

import tempocat
from benchmarks import peer
from benchmarks.measure import FULL, SHARED, command, print_table, seconds
from benchmarks.steps import step_seconds
from tempocat.bank.files import bank_table, read_responses
from tempocat.bank.monitoring.norms import Norms
from tempocat.bank.responses import Responses
from tempocat.engine.cat.state import SessionBatch
from tempocat.latency import compare
from tempocat.tables import write_table
from tests.support.exams import opened
from tests.support.streams import Stage

SCALE = 8 if FULL else 1
TIMES = {"SRT": 30.0, "2PL, log-normal": None}
Change = Callable[[Stage, int, int], SessionBatch]
CHANGES: dict[str, Change] = {
    "30% know it": lambda stage, count, number: stage.leaked(count, number),
    "easier by 0.5": lambda stage, count, number: stage.shifted(count, number, -0.5),
    "harder by 0.5": lambda stage, count, number: stage.shifted(count, number, 0.5),
}


def main() -> None:
    logging.getLogger("tempocat").setLevel(logging.ERROR)
    print_table("Sound items", ["Times", "Case", "Responses / 10,000", "Alarms", "Share"], _sound())
    print_table(
        "Changed items: responses from the change to the alarm",
        [
            "Times",
            "Change",
            "Baseline",
            "Caught",
            "Median",
            "90th percentile",
            "Onset error, median / 90th",
            "Shift",
            "Others",
        ],
        _changed(),
    )
    print_table("Coverage of the speed index's 95% interval", ["Items", "Coverage", "Width"], _coverage())
    if SHARED.is_dir():
        print_table("Real responses in shuffled order", ["Data", "Bank", "Items × orders", "Alarms"], _real())
        print_table("Flagged people in credential", ["Measure", "AUC", "95% interval"], _flagged())
    print_table(
        "A live step, µs", ["Bank", "With its maintenance", "The watch adds", "Share", "Result, off / on"], _live()
    )
    print_table("A file", ["Responses", "Python, CPU s", "Command, CPU s", "Command, MB"], _files())


def _sound() -> Iterator[list[object]]:
    """Every run gives its items 10,000 responses on average. A population changes a quarter of the way in."""
    cases = [
        ("30 of 60 items", 8, {}, {}),
        ("30 of 500 items", 1, {"size": 500}, {}),
        ("bank calibrated with error", 3, {}, {}),
        ("ability rises by 1", 2, {}, {"mean": 1.0}),
        ("ability falls by 1, 8 items", 16, {"size": 16, "length": 8}, {"mean": -1.0}),
        ("ability's SD becomes 1.5", 2, {}, {"sd": 1.5}),
        ("everybody takes half the time", 2, {}, {"slower": 0.5}),
    ]
    for times, limit in TIMES.items():
        for case, runs, test, population in cases:
            if limit and "slower" in population:
                continue
            alarms = responses = 0
            for seed in range(runs * SCALE):
                stage = Stage(seed, limit=limit, **test)
                if "error" in case:
                    stage = _with_error(stage)
                count = 10_000 * min(len(stage.items), 150) // stage.exam.config.stop.max_items
                logs = stage.sessions(count // 4), stage.sessions(count - count // 4, **population)
                alarms += len(stage.watch(*logs)[0])
                responses += sum(len(log.steps) for log in logs) // 10_000
            yield [times, case, responses, alarms, f"{alarms / responses:.2%}"]


def _with_error(stage: Stage) -> Stage:
    """Errors the size that pretesting leaves at its default cutoff, with the standard errors in the bank."""
    items, noise = [], stage.generator.normal(size=(len(stage.items), 2))
    for item, (first, second) in zip(stage.items, noise, strict=True):
        a = item.discrimination * np.exp(0.15 * first)
        errors = {"discrimination_se": 0.15 * a, "difficulty_se": 0.13 / a}
        items.append(replace(item, discrimination=a, difficulty=item.difficulty + 0.13 * second / a, **errors))
    calibrated = Stage(stage.generator, items=items)
    calibrated.truth = stage.items
    return calibrated


def _changed() -> Iterator[list[object]]:
    """One item changes, among those in a tenth or more of the sessions. It is followed for about 1,200 responses."""
    for times, limit in TIMES.items():
        for name, baseline in [(name, 500) for name in CHANGES] + [("30% know it", 100), ("30% know it", 0)]:
            delays, onsets, shifts, others = [], [], [], 0
            for seed in range(15 * SCALE):
                stage = Stage(1000 + seed, size=100, limit=limit)
                rates = np.bincount(stage.sessions(200).steps["revision"]) / 200
                number = int(stage.generator.choice(np.flatnonzero(rates >= 0.1)))
                logs = [stage.sessions(int(baseline / rates[number]))] if baseline else []
                alarms, before = stage.watch(*logs, CHANGES[name](stage, int(1200 / rates[number]), number))
                own = [alarm for alarm in alarms if alarm.item == f"i{number}"]
                others += len(alarms) - len(own)
                delays.append(own[0].raised_response - before[number] if own else np.inf)
                onsets += [abs(alarm.began_response - 1 - before[number]) for alarm in own]
                shifts += [alarm.difficulty_shift for alarm in own]
            middle, late = np.quantile(delays, [0.5, 0.9], method="inverted_cdf")
            figures = (
                f"{middle:.0f}",
                f"{late:.0f}",
                "{:.0f} / {:.0f}".format(*np.quantile(onsets, [0.5, 0.9])),
                f"{np.median(shifts):+.2f}",
            )
            yield [times, name, baseline, f"{len(onsets)} of {len(delays)}", *figures, others]


def _coverage() -> Iterator[list[object]]:
    """Log times are an item's, a person's with SD 0.3, and noise with SD 0.5, so each true index is known."""
    generator, count = np.random.default_rng(0), 5000
    paces = generator.normal(0, 0.3, count)
    truth = ndtr(-paces / np.sqrt(0.3**2 + 2 * 0.5**2))
    for length in (3, 10, 30, 100):
        persons, items = np.divmod(np.arange(count * length), length)
        logs = generator.normal(3, 0.5, length)[items] + paces[persons] + generator.normal(0, 0.5, len(items))
        (norms := Norms()).add(items, np.exp(logs))
        _, low, high, _ = norms.speeds(persons, items, np.exp(logs), count).values()
        yield [length, f"{np.mean((low <= truth) & (truth <= high)):.1%}", f"{np.mean(high - low):.2f}"]


def _people(batch: Responses, chosen: np.ndarray) -> Responses:
    """These people's responses, with the people in this order."""
    ranks = np.full(len(batch.persons), -1, np.int32)
    ranks[chosen] = np.arange(len(chosen))
    kept = ranks[batch.person] >= 0
    columns = (column[kept] for column in (ranks[batch.person], batch.item, batch.answer, batch.seconds))
    return Responses([batch.persons[number] for number in chosen], batch.items, *columns, batch.time_limit[kept])


def _credential() -> Responses:
    return read_responses(SHARED / "data/credential/wide_original.csv")


def _real() -> Iterator[list[object]]:
    generator = np.random.default_rng(0)
    chess, matrices = (read_responses(SHARED / f"data/{name}/responses.csv") for name in ("chess", "mars_calibration"))
    for name, batch, model, held_out, errors in [
        ("credential", _credential(), "2pl", 0, True),
        ("credential", _credential(), "1pl", 0, True),
        ("credential", _credential(), "2pl", 400, True),
        ("credential", _credential(), "2pl", 400, False),
        ("chess", chess, "srt", 0, True),
        ("matrices", matrices, "srt", 0, True),
    ]:
        people = generator.permutation(len(batch.persons))
        items = tempocat.calibrate(_people(batch, people[: held_out or None]), model).items
        if not errors:
            items = [replace(item, discrimination_se=None, difficulty_se=None) for item in items]
        orders = [_people(batch, generator.permutation(people[held_out:])) for _ in range(5 * SCALE)]
        found = [tempocat.monitor(items, order) for order in orders]
        bank = model + f", from {held_out} other people" * bool(held_out) + ", no standard errors" * (not errors)
        yield [name, bank, sum(each.watched for each in found), sum(len(each.alarms) for each in found)]


def _flagged() -> Iterator[list[object]]:
    batch = _credential()
    flags = pl.read_csv(SHARED / "data/credential/persons.csv", schema_overrides={"person": pl.String})
    flagged = np.isin(batch.persons, flags.filter(flagged=1)["person"])
    timed = batch.seconds > 0
    mean_log = np.bincount(batch.person[timed], np.log(batch.seconds[timed])) / np.bincount(batch.person[timed])
    speeds = tempocat.monitor(tempocat.calibrate(batch, "2pl").items, batch).speeds["speed"].to_numpy()
    for name, values in {"speed index": speeds, "mean log time": -mean_log}.items():
        index = compare(values[~flagged], values[flagged])
        yield [name, f"{index.pi:.3f}", f"{index.ci_low:.2f} to {index.ci_high:.2f}"]


def _live() -> Iterator[list[object]]:
    """CPU time on the memory store, whose steps are the cheapest, with a round of maintenance every eight examinees.

    Two managers test the same examinees in turn, one with the watch off. It can only differ in their maintenance.
    """
    for size in (50, 500, 10_000):
        items = peer.bank(size, size)
        steps, maintenance = np.zeros(2), np.zeros(2)
        with opened(items, monitor={"enabled": False}) as plain, opened(items) as watched:
            for first in range(0, 1048, 8):
                for side, exam in enumerate((plain, watched)):
                    steps[side] += bool(first) * seconds(partial(step_seconds, exam, items, range(first, first + 8)), 1)
                    maintenance[side] += bool(first) * seconds(exam.tend, 1)
            results = [seconds(partial(exam.result, exam.start("0").session), 50) for exam in (plain, watched)]
        step, added = (steps.mean() + maintenance[0]) / (1040 * 30), (maintenance[1] - maintenance[0]) / (1040 * 30)
        figures = f"{1e6 * step:.0f}", f"{1e6 * added:.1f}", f"{added / step:.1%}"
        yield [f"{size:,}", *figures, " / ".join(f"{1e6 * each:.0f}" for each in results)]


def _files() -> Iterator[list[object]]:
    stage = Stage(0, size=500)
    with tempfile.TemporaryDirectory() as folder:
        write_table(bank_table(stage.items), bank := Path(folder, "bank.csv"))
        for count in (300, 10_000, 100_000):
            log = stage.sessions(count)
            columns = {"person": log.owners, "item": log.steps["revision"], "correct": log.steps["answer"]}
            table = pl.DataFrame(columns | {"seconds": log.steps["seconds"].round(3)})
            table.with_columns(item=pl.format("i{}", "item")).write_csv(path := Path(folder, "responses.csv"))
            inside, cost = seconds(partial(tempocat.monitor, bank, path), 1), command("monitor", bank, path)
            yield [f"{len(table):,}", f"{inside:.2f}", f"{cost.cpu_seconds:.2f}", f"{cost.megabytes:.0f}"]


if __name__ == "__main__":
    main()
