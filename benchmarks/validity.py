"""How often sessions are flagged: examinees who follow the model, each way of gaming the clock, and chess players."""

from collections import Counter

import numpy as np

from benchmarks.measure import SHARED, print_table
from tempocat.bank.calibration import calibrate
from tempocat.bank.files import read_bank
from tempocat.engine.validity import VALID, VALIDITIES
from tests import cheating

LENGTHS = (5, 10, 20, 30, 60)
ABILITIES = (-3, -2, -1, 0, 1, 2, 3)


def main() -> None:
    population = np.random.default_rng(1).normal(size=10_000)
    groups = [population, *(np.full(5000, float(ability)) for ability in ABILITIES)]
    print_table(
        "Examinees who follow the model: share flagged",
        ["Items", "N(0, 1)", *(f"θ = {ability}" for ability in ABILITIES)],
        ([n, *(f"{_flagged(cheating.take(cheating.honest, group, n)):.2%}" for group in groups)] for n in LENGTHS),
    )
    print_table(
        "Cheats from N(0, 1): share flagged / share with a miss and a score above accuracy alone",
        ["Cheat", *(f"{length} items" for length in LENGTHS)],
        (
            [cheat.__name__.replace("_", " "), *(_outcome(cheating.take(cheat, population[:2000], n)) for n in LENGTHS)]
            for cheat in cheating.CHEATS
        ),
    )
    print_table(
        "Stalling on misses: share flagged / share with a miss and a score above accuracy alone",
        ["Items", *(f"θ = {ability}" for ability in ABILITIES)],
        (
            [n, *(_outcome(cheating.take(cheating.stalls_on_misses, group[:1000], n)) for group in groups[1:])]
            for n in LENGTHS
        ),
    )
    print_table(
        "Stallers from N(0, 1): mean score less accuracy alone",
        ["Cheat", *(f"{length} items" for length in (3, *LENGTHS))],
        (
            [cheat.__name__, *(f"{cheating.take(cheat, population, n).gains().mean():+.3f}" for n in (3, *LENGTHS))]
            for cheat in (cheating.stalls_on_misses, cheating.stalls_then_guesses, cheating.lets_misses_expire)
        ),
    )
    if SHARED.is_dir():
        _chess()
    else:
        print("The chess data in ../shared is absent.")


def _chess() -> None:
    path, rows = SHARED / "data/chess/responses.csv", []
    banks = {"calibrated": calibrate(path).items, "plain SRT": read_bank(SHARED / "reference/chess_bank.csv")}
    for name, bank in banks.items():
        sessions = cheating.recorded(bank, path)
        counts = Counter(VALIDITIES[code] for code in sessions.verdicts())
        rows.append([name, f"{_flagged(sessions):.1%}", ", ".join(f"{n} {kind}" for kind, n in counts.most_common())])
    print_table("Chess", ["Bank", "Flagged", "Verdicts"], rows)


def _flagged(sessions: cheating.Sessions) -> float:
    return float(np.mean(sessions.verdicts() != VALID))


def _outcome(sessions: cheating.Sessions) -> str:
    return f"{_flagged(sessions):.1%} / {np.mean((sessions.gains() > 0) & sessions.with_a_miss()):.1%}"


if __name__ == "__main__":
    main()
