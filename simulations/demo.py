"""A small live test on generated examinees, run until its new items have their verdicts."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tempocat.bank.items import Item, Model, Status
from tempocat.bank.models import parameters
from tempocat.bank.progress import Progress
from tempocat.engine.config.schema import Config, Exam, Pretest, Stop, StoreOptions
from tempocat.engine.live.manager import SessionManager
from tempocat.engine.session.views import ItemState, Result, Step, step_of
from tempocat.simulations.examinees import examinees
from tempocat.simulations.sandbox import sandbox, take_test

KNOWN_ITEMS, NEW_ITEMS, LENGTH, SECONDS = 200, 10, 15, 30.0
_MOST_EXAMINEES = 3000


@dataclass(frozen=True, slots=True)
class Demo:
    abilities: list[float]
    """The true ability of each examinee in `results`."""
    results: list[Result]
    path: list[Step]
    """The first examinee's step after each answer."""
    items: dict[str, Item]
    """The true parameters."""
    verdicts: list[tuple[int, ItemState]]
    """Each new item as it left its pretest, and how many examinees had been tested by then."""


def run_demo(store: str | Path, seed: int, progress: Progress) -> Demo:
    """Run the demo's test. `progress` counts the new items that are finished, in hundredths."""
    generator = np.random.default_rng(seed)
    truth = _true_bank(generator)
    bank = truth[:KNOWN_ITEMS] + [Item(item.id, time_limit=SECONDS) for item in truth[KNOWN_ITEMS:]]
    config = Config(
        name=f"demo-{seed}",
        seed=seed,
        stop=Stop(max_items=LENGTH),
        pretest=Pretest(per_session=5),
        store=StoreOptions(disposable=True),
    )
    people = examinees(generator.normal(size=_MOST_EXAMINEES), generator)
    rows = parameters(truth)
    results: list[Result] = []
    verdicts: dict[str, tuple[int, ItemState]] = {}
    with sandbox(Exam(config, bank), store, background=False) as exam:
        while len(verdicts) < NEW_ITEMS and len(results) < len(people):
            for person in people[len(results) : len(results) + 5]:
                results.append(take_test(exam, f"examinee-{len(results) + 1}", person, rows))
            exam.tend()
            new = exam.items()[KNOWN_ITEMS:]
            verdicts = {item.id: (len(results), item) for item in new if item.status is not Status.PRETEST} | verdicts
            progress(round(100 * sum(_share_done(item, config) for item in new)), 100 * NEW_ITEMS)
        path = _path(exam, results[0])
    abilities = people["ability"][: len(results)].tolist()
    in_order = sorted(verdicts.values(), key=lambda verdict: verdict[0])
    return Demo(abilities, results, path, {item.id: item for item in truth}, in_order)


def _true_bank(generator: np.random.Generator) -> list[Item]:
    """The items' true parameters. The last item is miskeyed: abler examinees are likelier to be marked wrong on it."""
    names = [f"item-{n + 1}" for n in range(KNOWN_ITEMS)] + [f"new-{n + 1}" for n in range(NEW_ITEMS)]
    *items, last = (
        Item(name, generator.uniform(0.5, 2.5), generator.normal(), SECONDS, model=Model.SRT) for name in names
    )
    return [*items, replace(last, discrimination=-(last.discrimination or 0), status=Status.REJECTED)]


def _share_done(item: ItemState, config: Config) -> float:
    if item.status is not Status.PRETEST:
        return 1.0
    return min(config.pretest.cutoff / item.criterion, 0.99) if item.criterion else 0.0


def _path(exam: SessionManager, result: Result) -> list[Step]:
    history = exam.load_session(result.session)
    return [step_of(history, exam.version_history, answered + 1) for answered in range(len(result.responses))]
