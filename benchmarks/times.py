"""What log-normal times do: effort, low-stakes scores, duration, review and the cost of a step."""

import logging
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy.stats import rankdata

from benchmarks.measure import SHARED, print_table, seconds
from tempocat import Item, calibrate, review, score, simulate
from tempocat.bank.files import bank_table
from tests.support import gaming
from tests.support.exams import bank, opened
from tests.support.paces import People, errors, people, sit, timed_bank, without_times

ITEMS = timed_bank(300)
FIXED = {"weight": "fixed"}
FOLDS = 5


def main() -> None:
    logging.disable(logging.WARNING)
    for part in (_effort, _guessing_runs, _slow_group, _low_stakes, _scales, _duration, _step):
        part()
    if SHARED.is_dir():
        _real_scores()
        _review()
    else:
        print("The real data in ../shared is absent.")


def _effort() -> None:
    group, rows = people(ITEMS, 1000), []
    kinds = {
        "Honest": (group,),
        "Honest, twice as fast": (people(ITEMS, 1000, pace=1 / 2),),
        "Honest, three times as fast": (people(ITEMS, 1000, pace=1 / 3),),
        "Last third at 0.5 s": (group, 20, (0.5, 0.5)),
        "Last third at 1 to 3 s": (group, 20, (1, 3)),
        "Last third at 2 to 5 s": (group, 20, (2, 5)),
    }
    for name, behaviour in kinds.items():
        figures = []
        for stakes in ("high", "low"):
            with opened(ITEMS, time=FIXED | {"stakes": stakes}) as manager:
                results = sit(manager, "p", *behaviour)
            gaps, covered = errors(results, behaviour[0])
            figures += [f"{gaps.mean():+.2f}", f"{covered.mean():.0%}"]
        rows.append([name, f"{np.mean([result.validity != 'valid' for result in results]):.1%}", *figures])
    header = ["Examinees", "Flagged", "Bias, high stakes", "Coverage", "Bias, low stakes", "Coverage"]
    print_table("Effort on 30 items", header, rows)


def _guessing_runs() -> None:
    items, rows = bank(300, limit=gaming.LIMIT), []
    abilities = np.random.default_rng(2).normal(size=1000)
    minds = list(gaming.knowledge(items, abilities, seed=3))
    kinds = {"Honest": (1, 0), "Honest, twice as fast": (1 / 2, 0), "Last third at 0.4 to 1.5 s": (1, 1 / 3)}
    for name, (pace, share) in kinds.items():
        rows.append([name])
        for length in (9, 15, 30):
            with opened(items, stop={"max_items": length}, time=FIXED | {"stakes": "low"}) as manager:
                earnest = round(length * (1 - share))
                results = [gaming.tire(manager, f"p{n}", mind, earnest, pace) for n, mind in enumerate(minds)]
            gaps, error = np.array([(result.score, result.score_error) for result in results]).T
            gaps -= abilities
            flagged = np.mean([result.validity == "rapid_guessing" for result in results])
            rows[-1].append(f"{flagged:.1%}, {gaps.mean():+.2f}, {np.mean(abs(gaps) <= 1.96 * error):.0%}")
    print_table("Low-stakes SRT tests: flagged, bias, coverage", ["Examinees", "9 items", "15", "30"], rows)


def _slow_group() -> None:
    items, rows = bank(300, limit=gaming.LIMIT), []
    minds = list(gaming.knowledge(items, np.random.default_rng(1).normal(size=500)))
    paces = {
        "Half as much time left": lambda usual: (usual + gaming.LIMIT) / 2,
        "Half as long again": lambda usual: 1.5 * usual,
    }
    for name, pace in paces.items():
        rows.append([name])
        for length in (10, 30):
            with opened(items, stop={"max_items": length}, time=FIXED) as manager:
                results = [gaming.sit(manager, f"p{n}", mind.knows, pace(mind.seconds)) for n, mind in enumerate(minds)]
            rows[-1].append(f"{np.mean([result.validity == 'stalling' for result in results]):.1%}")
    print_table("Honest, slow examinees on an SRT test: share labelled stalling", ["Times", "10 items", "30"], rows)


def _low_stakes() -> None:
    rows = []
    for loading in (0.0, -0.2):
        truth = timed_bank(100, loading=loading)
        items, group = calibrate(people(truth, 1000).table(truth), "2pl", stakes="low").items, people(truth, 2000, 2)
        for length in (5, 20):
            rows.append([loading, length])
            for stakes in ("high", "low"):
                with opened(items, stop={"max_items": length}, time=FIXED | {"stakes": stakes}) as manager:
                    gaps, covered = errors(sit(manager, "p", group), group)
                rows[-1] += [f"{np.sqrt(np.mean(gaps**2)):.3f}", f"{covered.mean():.1%}"]
    header = ["Mean loading", "Items", "RMSE, high stakes", "Coverage", "RMSE, low stakes", "Coverage"]
    print_table("Adaptive tests on a bank calibrated on 1,000 people", header, rows)


def _scales() -> None:
    """Examinees have one speed on all scales, which the product does not assume."""
    count, scale, generator = 2500, np.arange(120) % 3, np.random.default_rng(3)
    truth = timed_bank(120, loading=-0.2)
    abilities = generator.multivariate_normal(np.zeros(3), 0.3 * np.eye(3) + 0.7, count)
    parts = [people(truth, count, ability=own) for own in abilities.T]
    right, times = (np.choose(scale, [part[field] for part in parts]) for field in (1, 2))
    blank = [Item(item.id, attributes={"scale": "abc"[own]}) for item, own in zip(truth, scale, strict=True)]
    items, rows = calibrate(right[:1000], "2pl", seconds=times[:1000], bank=blank, stakes="low").items, []
    for length in (9, 30):
        rows.append([length])
        for stakes in ("high", "low"):
            settings = {"stop": {"max_items": length}, "time": FIXED | {"stakes": stakes}}
            with opened(items, scales={"correlations": 0.7}, **settings) as manager:
                results = sit(manager, "p", People(abilities[1000:], right[1000:], times[1000:]))
            found = np.array([[(own.score, own.score_error) for own in each.scales.values()] for each in results])
            gaps = found[..., 0] - abilities[1000:]
            rows[-1] += [f"{np.sqrt(np.mean(gaps**2)):.3f}", f"{np.mean(abs(gaps) <= 1.96 * found[..., 1]):.1%}"]
    header = ["Items", "RMSE, high stakes", "Coverage", "RMSE, low stakes", "Coverage"]
    print_table("Three scales that correlate 0.7", header, rows)


def _duration() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        bank_table(ITEMS).write_csv(truth := Path(folder, "truth.csv"))
        bank_table(without_times(ITEMS)).write_csv(plain := Path(folder, "plain.csv"))
        for limit in (750, 900, 1050):
            rows.append([limit])
            for path in (plain, truth):
                config = {"name": "pace", "bank": str(path), "stop": {"max_seconds": limit}, "time": FIXED}
                summary = simulate(config, 4000, truth=truth).summary
                rows[-1] += [f"{summary['out_of_time']:.1%}", f"{summary['rmse']:.3f}"]
    print_table("30 items in a total time", ["Seconds", "Out of time, without times", "RMSE", "With", "RMSE"], rows)


def _step() -> None:
    items = timed_bank(500, loading=-0.2)
    group = people(items, 60)
    arms = {
        "No times": (without_times(items), {}),
        "High stakes": (items, {}),
        "With a total time": (items, {"stop": {"max_seconds": 1500}}),
        "Low stakes": (items, {"time": {"stakes": "low"}}),
    }
    spent = {name: [] for name in arms}
    for _ in range(41):  # in turn, so that the machine's load falls on all alike
        for name, (own, settings) in arms.items():
            with opened(own, **settings) as manager:
                spent[name].append(seconds(partial(sit, manager, "p", group), repeats=1))
    rows = [[name, f"{np.median(np.divide(each, spent['No times'])) - 1:+.1%}"] for name, each in spent.items()]
    print_table("A live session in memory, with its result: CPU time", ["Test", "Change"], rows)


def _real_scores() -> None:
    rows, data = [], SHARED / "data"
    chess = pl.read_csv(data / "chess/responses.csv")
    elo = pl.read_csv(data / "chess/persons.csv")
    for length in (5, 10, 15, 40):
        rows.append([f"Chess, {length} items", "Elo", *_agreement(chess, elo, length)])
    short = pl.read_csv(data / "mars_shortform/responses.csv").drop("form")
    raven = pl.read_csv(data / "mars_shortform/persons.csv").select("person", "raven_correct")
    items = calibrate(data / "mars_calibration/responses.csv", stakes="low").items
    rows.append(["MaRs short forms, 12 items", "Raven", *_formatted([_correlations([(items, short)], raven)])])
    for name, responses in (("Credential", _credential()), ("Spatial rotation", _spatial())):
        names = responses["item"].unique(maintain_order=True).to_list()
        others = responses.filter(pl.col("item").is_in(names[1::2])).group_by("person").agg(pl.col("correct").mean())
        half = responses.filter(pl.col("item").is_in(names[::2]))
        for length in (10, len(names[::2])):
            rows.append(
                [f"{name}, {length} items", f"{len(names[1::2])} other items", *_agreement(half, others, length)]
            )
    header = ["Data", "Criterion", "Accuracy alone", "Low stakes"]
    print_table("Correlation with a criterion, for people left out of the calibration", header, rows)


def _agreement(responses: pl.DataFrame, criterion: pl.DataFrame, length: int) -> list[str]:
    """The mean over 20 random choices of so many items."""
    fold, generator = pl.col("person") % FOLDS, np.random.default_rng(0)
    banks = [calibrate(responses.filter(fold != number), stakes="low").items for number in range(FOLDS)]
    names, found = responses["item"].unique(maintain_order=True).to_list(), []
    for _ in range(20 if length < len(names) else 1):
        chosen = responses.filter(pl.col("item").is_in(generator.choice(names, length, replace=False).tolist()))
        parts = [(items, chosen.filter(fold == number)) for number, items in enumerate(banks)]
        found.append(_correlations(parts, criterion))
    return _formatted(found)


def _correlations(parts: list[tuple[list[Item], pl.DataFrame]], criterion: pl.DataFrame) -> list[float]:
    found = []
    for options in ({"accuracy_only": True}, {"stakes": "low"}):
        scores = pl.concat(score(*part, **options).select(pl.col("person").cast(int), "ability") for part in parts)
        found.append(np.corrcoef(scores.join(criterion, on="person").drop_nulls().drop("person").to_numpy().T)[0, 1])
    return found


def _formatted(correlations: list[list[float]]) -> list[str]:
    return [f"{mean:.3f}" for mean in np.mean(correlations, axis=0)]


def _credential() -> pl.DataFrame:
    """The 170 scored items."""
    wide = pl.read_csv(SHARED / "data/credential/wide_original.csv", infer_schema_length=None)
    parts = [
        wide.select("person", item=pl.lit(f"i{n}"), correct=f"iraw.{n}", seconds=f"idur.{n}") for n in range(1, 171)
    ]
    return pl.concat(parts, how="vertical_relaxed").sort("person", maintain_order=True)


def _spatial() -> pl.DataFrame:
    table = pl.read_csv(SHARED / "data/spatial_rotation/responses.csv")
    return table.sort("person", "block", maintain_order=True).drop("block").with_columns(pl.col("item").cast(str))


def _review() -> None:
    flags = pl.read_csv(SHARED / "data/credential/persons.csv").select("person", "flagged")
    by_time = _credential().filter(pl.col("seconds") > 0).group_by("person").agg(key=pl.col("seconds").log().mean())
    rankings = {"Mean log time": by_time}
    for name, source in (
        ("170 scored items", _credential()),
        ("whole file", SHARED / "data/credential/wide_original.csv"),
    ):
        rankings[f"`review`, {name}"] = review(source).select(pl.col("person").cast(int), key="rank")
    rows = []
    for name, ranking in rankings.items():
        ranked = ranking.join(flags, on="person").sort("key")
        flagged, count = ranked["flagged"].to_numpy() == 1, int(ranked["flagged"].sum())
        wins = rankdata(-ranked["key"].cast(float).to_numpy())[flagged].sum() - count * (count + 1) / 2
        rows.append([name, f"{wins / (count * (len(flagged) - count)):.3f}", int(flagged[:count].sum())])
    print_table("Credential: the 46 people whom the vendor flagged", ["Ranking", "AUC", "In the top 46"], rows)


if __name__ == "__main__":
    main()
