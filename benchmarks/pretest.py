"""What online calibration costs and delivers in a live stream, over the first 3,000 items entered."""

import numpy as np

from benchmarks import peer
from benchmarks.measure import FULL, print_table
from tempocat import Item
from tempocat.bank.online import spread
from tempocat.engine.config import Config, Exam, Pretest
from tempocat.simulations.examinees import examinees
from tempocat.simulations.simulator import Simulator

KNOWN, FOLLOWED = 500, 3000
_BEHIND = 1500  # items that keep the stream full until the last followed one has ended


def main() -> None:
    print_table(
        "SRT, 30 scored items, 5 of 50 pretest items each, cap 800",
        [
            *("Routing", "Seed", "Mean responses", "95th percentile", "Rejected"),
            *("Log criterion, by real error", "Slope error", "Coverage of a", "Coverage of b"),
        ],
        (stream(routing, seed) for routing in ("nearest", "gain", "random") for seed in range(1, 4 if FULL else 2)),
    )


def stream(routing: str, seed: int, promote: str = "auto") -> list[object]:
    generator = np.random.default_rng(seed)
    known, new = peer.bank(KNOWN, 100 + seed), peer.bank(FOLLOWED + _BEHIND, 200 + seed, prefix="new")
    bank = known + [Item(item.id, time_limit=item.time_limit) for item in new]
    pretest = Pretest.model_validate({"routing": routing, "promote": promote})
    simulator = Simulator(Exam(Config(name="stream", seed=seed, pretest=pretest), bank), known + new)
    followed, tested = slice(KNOWN, KNOWN + FOLLOWED), 0
    while (simulator.ledger.tallies["left"][followed] < 0).any():
        batches = simulator.run(examinees(generator.normal(size=2000), generator, tested))
        tested += sum(len(batch.sessions) for batch in batches)
    items, responses = simulator.catalogue.items()[followed], simulator.ledger.tallies["pretest_responses"][followed]
    a, b, a_error, b_error = np.array(
        [(item.discrimination, item.difficulty, item.discrimination_se, item.difficulty_se) for item in items]
    ).T
    true_a, true_b = np.array([(item.discrimination, item.difficulty) for item in new[:FOLLOWED]]).T
    criterion = (a / true_a - 1) ** 2 + spread(pretest.nu) * true_a**2 * (b - true_b) ** 2
    return [
        *(f"`{routing}`", seed, f"{responses.mean():.0f}", f"{np.percentile(responses, 95):.0f}"),
        f"{np.mean([item.status == 'rejected' for item in items]):.1%}",
        *(f"{np.log(criterion).mean():.2f}", f"{np.mean(a / true_a - 1):+.1%}"),
        *(f"{np.mean(abs(a - true_a) < 1.96 * a_error):.1%}", f"{np.mean(abs(b - true_b) < 1.96 * b_error):.1%}"),
    ]


if __name__ == "__main__":
    main()
