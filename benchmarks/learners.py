"""Tracking learners: against a filter that is told the truth, against Elo, on real data, and over a year."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import tempocat
from benchmarks.measure import FULL, SHARED, print_table
from tempocat import Item, SessionManager
from tempocat.compiled import Floats
from tempocat.engine.config.schema import Config, Exam
from tests.support.exams import reply

WEEK = 7 * 86_400
LEARNERS, WEEKS, LENGTH = 100, 14, 8
RATE, RATE_SD, DRIFT = 0.127, 0.05, 0.1  # a week, so that the mean gain is 1.65
LIMIT = 20.0
SEEDS = range(8 if FULL else 3)
POINTS, WEIGHTS = np.polynomial.hermite_e.hermegauss(15)
ANSWER = np.dtype([(name, float) for name in ("a", "b", "right", "score", "forecast")])
"""`score` is the signed residual time, or NaN without a limit. `forecast` is the engine's chance of a right answer."""


class App:
    """A test in memory, on a clock that the benchmark moves."""

    def __init__(self, items: Sequence[Item], track: bool = True, **settings: Any) -> None:
        self.now = 1.8e9
        rules = {"name": "app", "stop": {"max_items": LENGTH}, "learners": {"track": track}} | settings
        exam = Exam(Config.model_validate(rules), list(items))
        self.exam = SessionManager.open(exam, "memory", background=False, clock=lambda: self.now)


class Stream(NamedTuple):
    answers: np.ndarray
    """`ANSWER` rows by week, learner and position."""
    abilities: Floats
    """By week and learner, as are `errors`."""
    errors: Floats


def logistic(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


def practise(app: App, week: Floats, truth: dict[str, Item], generator: np.random.Generator) -> list[Any]:
    """A week's attempts: for each, its answers to the scored items, and its ability and error."""
    attempts = []
    for person, ability in enumerate(week):
        step, answers = app.exam.start(str(person), "next"), []
        while step.item:
            item = truth[step.item.id]
            right, seconds = reply(item, ability, generator)
            score = (2 * right - 1) * (1 - seconds / LIMIT) if item.time_limit else np.nan
            answers.append((item.discrimination, item.difficulty, right, score, chance(item, step)))
            step = app.exam.respond(step.session, item.id, right, seconds)
        attempts.append((answers, step.ability, step.standard_error))
        app.now += WEEK / len(week)
        if person % 10 == 9:
            app.exam.tend()
    return attempts


def chance(item: Item, step: tempocat.Step) -> float:
    abilities = step.ability + step.standard_error * POINTS
    return float(logistic(item.discrimination * (abilities - item.difficulty)) @ WEIGHTS / WEIGHTS.sum())


def stream_of(weeks: Sequence[Sequence[Any]]) -> Stream:
    answers, abilities, errors = ([[attempt[part] for attempt in week] for week in weeks] for part in range(3))
    return Stream(np.array(answers, ANSWER), np.array(abilities), np.array(errors))


def growing(count: int, weeks: int, rate: float, rate_sd: float, generator: np.random.Generator) -> Floats:
    steps = generator.normal(rate, rate_sd, count) + generator.normal(0, DRIFT, (weeks, count))
    steps[0] = generator.normal(size=count)
    return steps.cumsum(axis=0)


def drawn(prefix: str, count: int, mean: float, sd: float, timed: bool, generator: np.random.Generator) -> list[Item]:
    parameters = zip(generator.uniform(0.5, 2.5, count), generator.normal(mean, sd, count), strict=True)
    limit, model = (LIMIT, "srt") if timed else (None, None)
    return [Item(f"{prefix}{n}", float(a), float(b), limit, model=model) for n, (a, b) in enumerate(parameters)]


def told_filter(answers: np.ndarray) -> tuple[Floats, Floats]:
    """Abilities and forecasts of the exact filter on a grid of ability and rate, which knows the true growth."""
    grid = np.linspace(-5, 9, 281)
    rates = RATE + RATE_SD * np.linspace(-3, 3, 13)
    moves = np.exp(-0.5 * ((grid[None, None] - grid[None, :, None] - rates[:, None, None]) / DRIFT) ** 2)
    belief = np.exp(-0.5 * ((rates[:, None, None] - RATE) / RATE_SD) ** 2 - 0.5 * grid**2) * np.ones((LEARNERS, 1))
    abilities, forecasts = np.empty(answers.shape[:2]), np.empty(answers.shape)
    for week, position in np.ndindex(WEEKS, LENGTH):
        row = answers[week, :, position, None]
        x = row["a"] * (grid - row["b"]) + 1e-12
        belief /= belief.sum(axis=(0, 2), keepdims=True)
        forecasts[week, :, position] = (belief.sum(axis=0) * logistic(x)).sum(axis=1)
        on_time = x * np.exp(x * row["score"]) / np.sinh(x)
        belief *= np.where(np.isnan(row["score"]), logistic((2 * row["right"] - 1) * x), on_time)
        if position == LENGTH - 1:
            abilities[week] = belief.sum(axis=0) @ grid / belief.sum(axis=(0, 2))
            belief = belief @ moves
    return abilities, forecasts


def elo(answers: np.ndarray, first: float, fading: float, least: float) -> tuple[Floats, Floats]:
    """Ratings and forecasts with a step of max(first / (1 + fading·n), least), on the SRT score where there is one."""
    rating = np.zeros(answers.shape[1])
    abilities, forecasts = np.empty(answers.shape[:2]), np.empty(answers.shape)
    for count, (week, position) in enumerate(np.ndindex(answers.shape[0], answers.shape[2])):
        row = answers[week, :, position]
        x = row["a"] * (rating - row["b"]) + 1e-9
        forecasts[week, :, position] = logistic(x)
        surprise = np.where(np.isnan(row["score"]), row["right"] - logistic(x), row["score"] - 1 / np.tanh(x) + 1 / x)
        rating = rating + max(first / (1 + fading * count), least) * row["a"] * surprise
        abilities[week] = rating
    return abilities, forecasts


def every_elo(answers: np.ndarray) -> list[tuple[Floats, Floats]]:
    settings = product((0.2, 0.3, 0.45, 0.7, 1.0), (0.05, 0.1, 0.2, 0.4, 0.8), (0.03, 0.06, 0.09, 0.12, 0.16, 0.22))
    return [elo(answers, *each) for each in settings]


def rmse(found: Floats, true: Floats) -> float:
    return float(np.sqrt(np.mean((found - true) ** 2)))


def log_loss(forecasts: Floats, answers: np.ndarray) -> float:
    return float(-np.mean(np.log(np.where(answers["right"], forecasts, 1 - forecasts))))


def simulated(timed: bool, seed: int) -> dict[str, list[float]]:
    """For each method: its gain over the true one, coverage, RMSE and log loss."""
    generator = np.random.default_rng(seed)
    items = drawn("", 400, 1.0, 1.8, timed, generator)
    truth = {item.id: item for item in items}
    true = growing(LEARNERS, WEEKS, RATE, RATE_SD, generator)

    def figures(abilities: Floats, forecasts: Floats, answers: np.ndarray, errors: Any = None) -> list[float]:
        coverage = np.nan if errors is None else np.mean(abs(abilities - true) < 1.96 * errors)
        gain = (abilities[-1] - abilities[0]).mean() / (true[-1] - true[0]).mean()
        return [gain, coverage, rmse(abilities, true), log_loss(forecasts, answers)]

    rows = {}
    for name, track in (("Untracked", False), ("Tracked", True)):
        app = App(items, track, selection={"rule": "success_rate", "randomesque": 4})
        answers, abilities, errors = stream_of([practise(app, week, truth, generator) for week in true])
        rows[name] = figures(abilities, answers["forecast"], answers, errors)
    rows["Untracked"][-1] = np.nan  # it was served other items, so its loss does not compare
    rows["Filter told the truth"] = figures(*told_filter(answers), answers)
    tuned = np.array([figures(*each, answers) for each in every_elo(answers)])
    rows["Elo, tuned"] = [*tuned[tuned[:, 2].argmin(), :3], tuned[:, 3].min()]
    return rows


def spatial_rotation() -> list[list[str]]:
    """Each half of the people takes its five blocks a week apart, on items that were calibrated on the other half."""
    table = pl.read_csv(SHARED / "data" / "spatial_rotation" / "responses.csv").cast({"item": pl.String})
    streams: dict[bool, list[np.ndarray]] = {False: [], True: []}
    for half, track in product((0, 1), streams):
        own = pl.col("person") % 2 == half
        items = tempocat.calibrate(table.filter(~own).select("person", "item", "correct"), model="2pl").items
        bank = {item.id: replace(item, status="production") for item in items if (item.discrimination or 0) > 0}
        app = App(list(bank.values()), track, stop={"max_items": 10})
        blocks = table.filter(own).sort("block", "person").group_by("block", "person", maintain_order=True)
        answers = []
        for number, (block, person, names, rights) in enumerate(blocks.agg("item", "correct").iter_rows()):
            app.now = 1.8e9 + block * WEEK
            step, marks = app.exam.start(str(person), "next", only=names), dict(zip(names, rights, strict=True))
            while step.item:
                item = bank[step.item.id]
                answers.append((item.discrimination, item.difficulty, marks[item.id], np.nan, chance(item, step)))
                step = app.exam.respond(step.session, item.id, marks[item.id])
            if number % 10 == 9:
                app.exam.tend()
        streams[track].append(np.array(answers, ANSWER).reshape(5, -1, 10))
    apart, tracked = (np.concatenate(halves, axis=1) for halves in streams.values())
    ratings = [forecasts for _, forecasts in every_elo(tracked)]
    methods = {
        "Untracked": ([apart["forecast"]], apart),
        "Tracked": ([tracked["forecast"]], tracked),
        "Elo, tuned": (ratings, tracked),
    }
    return [
        [
            name,
            f"{min(rmse(each, answers['right']) for each in forecasts):.4f}",
            f"{min(log_loss(each, answers) for each in forecasts):.4f}",
        ]
        for name, (forecasts, answers) in methods.items()
    ]


def year(timed: bool, seed: int) -> list[float]:
    """300 learners outgrow their first bank, while 20 blank items at their level arrive every four weeks.

    Gives the mean error of abilities in the last four weeks, that of their SD, the items promoted, and their share of
    those weeks' scored answers.
    """
    generator = np.random.default_rng(seed)
    first = drawn("", 150, 0.0, 1.2, timed, generator)
    truth = {item.id: item for item in first}
    true = growing(300, 52, 0.04, 0.01, generator)
    app = App(first, pretest={"per_session": 4}, learners={"track": True, "return_after": 4 * WEEK})
    found = []
    for number, week in enumerate(true):
        if number % 4 == 0:
            new = drawn(f"new{number}-", 20, week.mean() + 0.3, 1.2, timed, generator)
            truth |= {item.id: item for item in new}
            app.exam.add([Item(item.id, time_limit=item.time_limit) for item in new])
        found.append([ability for _, ability, _ in practise(app, week, truth, generator)])
    last = np.array(found[-4:])
    results = [result for person in range(300) for result in app.exam.history(str(person))[-4:]]
    share = np.mean([each.item.startswith("new") for result in results for each in result.responses if each.scored])
    promoted = sum(item.status == "production" for item in app.exam.items()) - len(first)
    spread = np.sqrt(last.var() + np.mean([result.standard_error**2 for result in results])) / true[-4:].std() - 1
    return [(last - true[-4:]).mean(), spread, promoted, share]


def main() -> None:
    models = {"SRT": True, "2PL": False}
    rows = []
    for model, timed in models.items():
        runs = [simulated(timed, seed) for seed in SEEDS]
        for method in runs[0]:
            gain, coverage, error, loss = np.mean([run[method] for run in runs], axis=0)
            covered = "" if np.isnan(coverage) else f"{coverage:.1%}"
            rows.append(
                [model, method, f"{gain:.0%}", covered, f"{error:.3f}", "" if np.isnan(loss) else f"{loss:.3f}"]
            )
    header = ["Items", "Method", "Gain measured", "Coverage", "RMSE", "Log loss"]
    print_table(f"{LEARNERS} learners, {LENGTH} items a week for {WEEKS} weeks, {len(SEEDS)} seeds", header, rows)
    if SHARED.exists():
        print_table("spatial_rotation: the next answer", ["Method", "RMSE", "Log loss"], spatial_rotation())
    years = ((model, seed, year(timed, seed)) for model, timed in models.items() for seed in SEEDS[: 4 if FULL else 1])
    print_table(
        "The scale after a year",
        ["Items", "Seed", "Drift in the mean", "Drift in the SD", "Items promoted", "Their share of answers"],
        (
            [model, seed, f"{drift:+.3f}", f"{spread:+.1%}", promoted, f"{share:.0%}"]
            for model, seed, (drift, spread, promoted, share) in years
        ),
    )


if __name__ == "__main__":
    main()
