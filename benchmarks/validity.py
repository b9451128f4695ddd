"""What the clock can do to a result: false flags, each cheat's gain, running out of time, and intervals' coverage."""

from collections import Counter

import numpy as np

from benchmarks.measure import SHARED, print_table
from tempocat.bank.calibration.batch.calibrate import calibrate
from tempocat.bank.files import read_bank
from tempocat.engine.cat.validity import VALID, VALIDITIES
from tests.support import cheating, gaming
from tests.support.exams import bank, opened

LENGTHS = (5, 10, 20, 30, 60)
ABILITIES = (-3, -2, -1, 0, 1, 2, 3)
ITEMS = bank(300, limit=gaming.LIMIT)
QUIET = {"time": {"weight": "fixed"}, "monitor": {"enabled": False}}


def main() -> None:
    population = np.random.default_rng(1).normal(size=10_000)
    groups = [population, *(np.full(5000, float(ability)) for ability in ABILITIES)]
    print_table(
        "Examinees who follow the model: share flagged",
        ["Items", "N(0, 1)", *(f"θ = {ability}" for ability in ABILITIES)],
        ([n, *(f"{_flagged(cheating.take(cheating.honest, group, n)):.2%}" for group in groups)] for n in LENGTHS),
    )
    _cheats(10, 1000)
    _cheats(30, 150)
    _honest_cost()
    _quitting()
    _coverage()
    if SHARED.is_dir():
        _chess()
    else:
        print("The chess data in ../shared is absent.")


def _cheats(length: int, count: int) -> None:
    rows = []
    for name, cheat in ({"Honest": gaming.honest} | gaming.CHEATS).items():
        abilities = ABILITIES[:1] if "Guesses all" in name else ABILITIES  # such an examinee's ability plays no part
        with opened(ITEMS, stop={"max_items": length}, **QUIET) as manager:
            gains = [gaming.gain(manager, str(a), cheat, gaming.knowledge(ITEMS, [a] * count)) for a in abilities]
        rows.append([name, *(f"{gain:+.2f}" for gain in gains), *[""] * (len(ABILITIES) - len(gains))])
    header = ["Examinee", *(f"θ = {ability}" for ability in ABILITIES)]
    print_table(f"{length} items: mean score less the same examinee's on an untimed adaptive test", header, rows)


def _honest_cost() -> None:
    rows = []
    for length in (10, 30):
        with opened(ITEMS, stop={"max_items": length}, **QUIET) as manager:
            rows.append([length, f"{gaming.rmse_ratio(manager, ITEMS, 30_000) - 1:+.1%}"])
    print_table("Honest examinees: RMSE against a plain SRT test", ["Items", "Change"], rows)


def _quitting() -> None:
    items, rows = bank(300, limit=None), []
    for cut, fewest, most in ((0.0, 20, 20), (0.0, 10, 20), (0.0, None, 10), (-1.5, None, 20)):
        stop = {"max_items": most, "min_items": fewest, "cut_scores": [cut], "max_seconds": 1000}
        with opened(items, stop=stop, **QUIET) as manager:
            passes = gaming.passes_by_quitting(manager, "p", items, gaming.knowledge(items, [cut - 0.5] * 600))
        shares = passes[:, 0].mean(), passes[:, 1:].mean(axis=0).max(), passes.any(axis=1).mean()
        rows.append([cut, f"{fewest or 5} to {most}", *(f"{share:.1%}" for share in shares)])
    header = ["Cut", "Items", "Finishing", "Best fixed moment", "Best moment with hindsight"]
    print_table("Candidates 0.5 below the cut who run out the clock: share that pass", header, rows)


def _coverage() -> None:
    rows, items = [], bank(300, limit=gaming.LIMIT, declared=False)
    for median in (4.0, 7.0, 10.0, 14.0, None):
        early, whole, firsts = [], [], []
        for study in range(60):  # the first five go on to 250 sessions
            with opened(items, stop={"max_items": 20}) as manager:
                results, abilities = gaming.study(manager, items, 250 if study < 5 else 50, median, 2 * study + 1)
            early.extend(gaming.covers(results, abilities)[:50])
            if study < 5:
                whole.extend(gaming.covers(results, abilities))
                firsts.append(sum(result.version == 0 for result in results))
        times = f"Log-normal, median {median:g} s" if median else "SRT"
        rows.append([times, f"{np.mean(early):.1%}", f"{np.mean(whole):.1%}", ", ".join(map(str, firsts))])
    header = ["Times", "First 50 sessions of 60 studies", "First 250 of five", "Sessions before the first new version"]
    print_table("A bank that does not name its model: coverage of 95% intervals", header, rows)


def _chess() -> None:
    path, rows = SHARED / "data/chess/responses.csv", []
    banks = {"calibrated": calibrate(path).items, "plain SRT": read_bank(SHARED / "reference/chess_bank.csv")}
    for name, items in banks.items():
        sessions = cheating.recorded(items, path)
        counts = Counter(VALIDITIES[code] for code in sessions.verdicts())
        rows.append([name, f"{_flagged(sessions):.1%}", ", ".join(f"{n} {kind}" for kind, n in counts.most_common())])
    print_table("Chess", ["Bank", "Flagged", "Verdicts"], rows)


def _flagged(sessions: cheating.Sessions) -> float:
    return float(np.mean(sessions.verdicts() != VALID))


if __name__ == "__main__":
    main()
