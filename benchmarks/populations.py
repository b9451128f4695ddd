"""The slopes of new items, where the examinees' spread is not the prior's."""

import numpy as np

from benchmarks.measure import FULL, print_table
from tests.support.misfit_priors import SLOPE, new_slopes

RUNS = 24 if FULL else 6
WEEKS = 16
SPREADS = {"0.4": (0.4, 0.4), "1": (1.0, 1.0), "1.6": (1.6, 1.6), "From 1.7 to 0.4": (1.7, 0.4)}


def main() -> None:
    rows = [[name, _study(*ends, track=False), _study(*ends, track=True)] for name, ends in SPREADS.items()]
    title = f"Mean error of the slope, and coverage of its 95% interval ({RUNS} runs each)"
    print_table(title, ["The examinees' SD", "Untracked", "Tracked"], rows)


def _study(first: float, last: float, track: bool) -> str:
    slopes, errors = np.stack(
        [new_slopes(np.linspace(first, last, WEEKS), 200, track, seed) for seed in range(RUNS)], 1
    )
    biases = slopes.mean(axis=1) / SLOPE - 1
    covered = np.abs(slopes - SLOPE) < 1.96 * errors
    return f"{biases.mean():+.1%} ± {biases.std(ddof=1) / RUNS**0.5:.1%}, {covered.mean():.0%}"


if __name__ == "__main__":
    main()
