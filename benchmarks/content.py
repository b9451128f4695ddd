"""Content rules and exposure control: that they hold, what they cost in precision, and their speed beside mirt."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks import peer
from benchmarks.measure import FULL, SHARED, command, print_table, seconds
from benchmarks.steps import step_seconds
from tempocat import Item, SessionManager
from tempocat.engine.config.schema import Config, Exam, read_exam
from tempocat.simulations.simulator import Simulator
from tests.support import blueprints, sittings
from tests.support.servers import RedisServer

CAP, BANDS = {"max_rate": 0.2}, [-1.0, 0.0, 1.0]
BANKS = ("science", "reading")


def main() -> None:
    with TemporaryDirectory() as name, RedisServer(Path(name, "redis"), "--appendfsync", "everysec") as redis:
        print_table(
            "Shares, enemies and a cap of 0.2, and times faster than mirt without any",
            ["Items", "mirt's step, µs", "Step through Redis", "mirt's examinees per CPU-second", "Simulation"],
            (_quotas(size, redis.url) for size in (200, 500, 5000)),
        )
        print_table(
            "10,000 examinees, 500 SRT items and 250 to pretest, some of which have an enemy among the 500",
            ["Enemy rules", "Examinees per CPU-second", "× mirt"],
            map(_pretest_enemies, (0, 25, 250)),
        )
        print_table(
            "5,000 examinees, 30 of 500 2PL items",
            ["Selection", "RMSE", "Highest exposure", "Highest in a band", "Items used"],
            _exposure(redis.url),
        )
        if not SHARED.is_dir():
            print("\nThe science and reading banks in ../shared are absent.")
            return
        paths = {bank: blueprints.config(SHARED, bank, Path(name)) for bank in BANKS}
        print_table(
            "Shadow tests: a live step through Redis, in ms",
            ["Blueprint", "Median", "99th percentile", "mirt's median"],
            _shadow_steps(paths, redis.url),
        )
        print_table(
            "Tests that break a constraint, counted from the original files",
            ["Blueprint", "Through", "Examinees", "Broken", "RMSE"],
            (row for bank, path in paths.items() for row in _violations(bank, path, redis)),
        )
        costs = {bank: command("check", path) for bank, path in paths.items()}
        print_table(
            "`tempocat check`",
            ["Blueprint", "CPU-seconds", "Peak MB"],
            ([bank, f"{cost.cpu_seconds:.1f}", f"{cost.megabytes:.0f}"] for bank, cost in costs.items()),
        )


def _exam(name: str, items: list[Item], **settings: Any) -> Exam:
    return Exam(Config.model_validate({"name": name} | settings), items)


def _steps(exam: Exam, store: str, people: int) -> list[float]:
    with SessionManager.open(exam, store) as manager:
        return step_seconds(manager, exam.items, range(people))


def _quotas(size: int, store: str) -> list[str]:
    items = peer.bank(size, size, None)
    items = [replace(item, attributes={"topic": "abcd"[n % 4]}) for n, item in enumerate(items)]
    pairs = np.random.default_rng(0).permutation([item.id for item in items])[: size // 5].reshape(-1, 2)
    content = {"shares": {"topic": {"a": 30, "b": 30, "c": 20, "d": 20}}, "enemies": pairs.tolist()}
    exam, people = _exam(f"quotas-{size}", items, content=content, exposure=CAP), sittings.people(5000)
    rate = len(people) / seconds(lambda: list(Simulator(exam, items).run(people)), 2)
    step = np.median(_steps(exam, store, 100))
    their_step, their_rate = peer.mirt_step_seconds(items), peer.mirt_batch_rate(items)
    return [
        f"{size:,}",
        f"{their_step * 1e6:,.0f}",
        f"{step * 1e6:.0f} ({their_step / step:.1f} ×)",
        f"{their_rate:,.0f}",
        f"{rate:,.0f} ({rate / their_rate:.1f} ×)",
    ]


def _pretest_enemies(rules: int) -> list[str]:
    scored, new, people = peer.bank(500, 0), peer.bank(250, 1, prefix="new"), sittings.people(10_000)
    pairs = [[first.id, second.id] for first, second in zip(new[:rules], scored, strict=False)]
    exam = _exam("enemies", [*scored, *(Item(item.id, time_limit=30.0) for item in new)], content={"enemies": pairs})
    rate = len(people) / seconds(lambda: list(Simulator(exam, [*scored, *new]).run(people)), 2)
    return [str(rules), f"{rate:,.0f}", f"{rate / peer.mirt_batch_rate(peer.bank(500, 0, None)):.1f}"]


def _exposure(store: str) -> Iterator[list[object]]:
    items, people, banded = peer.bank(500, 500, None), sittings.people(5000), CAP | {"bands": BANDS}
    workers = partial(sittings.in_workers, store=store)
    arms = [
        ("Maximum information", {}, sittings.simulated),
        ("Randomesque, best 5", {"selection": {"randomesque": 5}}, sittings.simulated),
        ("Stratified", {"selection": {"rule": "stratified"}}, sittings.simulated),
        ("Cap 0.2", {"exposure": CAP}, sittings.simulated),
        ("Cap 0.2 in four bands", {"exposure": banded}, sittings.simulated),
        ("Cap 0.2, four workers on Redis", {"exposure": CAP}, workers),
    ]
    if FULL:
        arms += [
            ("The same, 1,000 examinees at a time", {"exposure": CAP}, partial(workers, at_once=250)),
            ("Cap 0.2 in four bands, four workers", {"exposure": banded}, workers),
        ]
    for name, settings, run in arms:
        sitting = run(_exam(name, items, **settings), people)
        figures = sitting.rmse, sitting.highest_rate(), sitting.highest_rate(BANDS)
        yield [name, *(f"{figure:.3f}" for figure in figures), len(set().union(*sitting.tests))]


def _shadow_steps(paths: dict[str, Path], store: str) -> Iterator[list[str]]:
    def row(name: str, exam: Exam, **changes: Any) -> tuple[list[str], float]:
        exam = _exam(name, exam.items, **{"content": exam.config.content} | changes)
        median, tail = np.percentile(_steps(exam, store, 40), [50, 99])
        return [name, f"{median * 1e3:.2f}", f"{tail * 1e3:.1f}"], median

    science, reading = (read_exam(paths[bank]) for bank in BANKS)
    content = science.config.published()["content"]
    forced = content | {"include": [*content["include"], ["SC00421"]]}  # the counts put it in every test
    yield [*row("Science", science)[0], ""]
    yield [*row("Science, cap 0.2", science, content=forced, exposure=CAP)[0], ""]
    yield [*row("Reading", reading)[0], ""]
    yield [*row("Reading, cap 0.2", reading, exposure=CAP)[0], ""]
    items = [Item(item.id, item.discrimination, item.difficulty, attributes=item.attributes) for item in science.items]
    common = {key: content[key] for key in ("enemies", "all_or_none")}
    common["count"] = [rule for rule in content["count"] if rule["where"].startswith("OBJECTIVE")]
    cells, ours = row("Science, as far as mirt can express it", Exam(science.config, items), content=common)
    theirs = peer.mirt_step_seconds(items, 3, item_selection=_mirt_shadow(items), min_items=peer.LENGTH)
    yield [*cells, f"{theirs * 1e3:.1f} ({theirs / ours:.0f} ×)"]


def _mirt_shadow(items: list[Item]) -> Any:
    """mirt's content areas cannot overlap, which leaves the 13 counts by objective, the enemies and the all-or-none."""
    from mirt.cat import ContentArea, ContentBlueprint, ShadowTestSelection

    rules, numbers = blueprints.Rules(SHARED, "science"), {item.id: number for number, item in enumerate(items)}
    areas, groups = [], {"Enemy": [], "AllOrNone": []}
    for row in rules.rows:
        if row["TYPE"] in groups or row["CONDITION"].startswith("OBJECTIVE"):
            members = [numbers[id] for id in rules.members(row["CONDITION"])]
            if row["TYPE"] in groups:
                groups[row["TYPE"]].append(tuple(members))
            else:
                areas.append(ContentArea(row["CONSTRAINT_ID"], set(members), int(row["LB"]), int(row["UB"])))
    return ShadowTestSelection(
        blueprint=ContentBlueprint(areas), enemy_pairs=groups["Enemy"], item_bundles=groups["AllOrNone"]
    )


def _violations(bank: str, path: Path, redis: RedisServer) -> Iterator[list[object]]:
    rules, people = blueprints.Rules(SHARED, bank), sittings.people(1000 if FULL else 100)
    runs = {"Simulation": sittings.simulated, "Four workers on Redis": partial(sittings.in_workers, store=redis.url)}
    for name, run in runs.items():
        sitting = run(path, people)
        broken = sum(bool(rules.broken(test)) for test in sitting.tests)
        yield [bank, name, f"{len(sitting.tests):,}", broken, f"{sitting.rmse:.3f}"]


if __name__ == "__main__":
    main()
