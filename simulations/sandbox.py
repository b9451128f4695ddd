"""Generated or replayed examinees in a live manager, kept away from real ones."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from math import inf, isnan
from pathlib import Path
from typing import Any

from tempocat.compiled import Record, Records
from tempocat.engine.config.schema import Config, Exam
from tempocat.engine.formats.blobs import SANDBOX, pack_count
from tempocat.engine.live.manager import SessionManager
from tempocat.engine.session.events import Groups
from tempocat.engine.session.views import Result
from tempocat.errors import StoreError
from tempocat.simulations.examinees import answer
from tempocat.stores import open_store
from tempocat.stores.protocol import CHANGE_LOGS, Contents, MaintainableStore, Store


@contextmanager
def sandbox(exam: Exam, store: str | Path | None = None, **options: Any) -> Iterator[SessionManager]:
    """Open a manager in memory, or on a `store` that only sandboxes have used. `options` are those of `open`.

    Raises `StoreError`, having written nothing, if the store holds a live test of any name. A sandbox that is still
    running, or was killed, cannot be told from one.
    """
    address = store or "memory"
    config = exam.config
    with closing(open_store(address, config.name, disposable=config.store.disposable)) as marked:
        refuse_live_tests(address, marked)
        try:
            # Nobody is waiting, and a busy machine must not change a choice.
            with SessionManager.open(Exam(config, exam.items), address, solver_seconds=inf, **options) as manager:
                yield manager
        finally:
            marked.put(SANDBOX, _commits(marked))


def keep(contents: Contents, config: Config, address: str | Path, as_sandbox: bool = False) -> None:
    """Write a whole test to a store at once. Raises `StoreError` if that has a live test, or one of this name."""
    if as_sandbox:
        logs = (contents.series[name] for name in CHANGE_LOGS)
        contents.blobs[SANDBOX] = pack_count(sum(first + len(entries) for first, entries in logs))
    with closing(open_store(address, config.name, disposable=config.store.disposable)) as target:
        refuse_live_tests(address, target)
        if not target.restore(contents):
            raise StoreError(f"the store already holds a test called {config.name!r}: name an empty store, or none")


def refuse_live_tests(address: str | Path, store: MaintainableStore) -> None:
    for name in sorted(store.tests()):
        with closing(open_store(address, name, disposable=True)) as other:
            if other.get(SANDBOX) != _commits(other):
                raise StoreError(
                    f"the store holds the live test {name!r}, which generated or replayed examinees must stay"
                    " out of: name an empty store, or none"
                )


def take_test(
    manager: SessionManager,
    person: str,
    examinee: Record,
    truth: Records,
    attempt: int = 1,
    groups: Sequence[Groups] = (),
) -> Result:
    """Take an `EXAMINEE` row through one whole test.

    `truth` has the true `parameters` of the bank's items, in order. `groups` is by the examinee's `group` number.
    """
    step = manager.start(person, attempt, groups=dict(groups[examinee["group"]]) if groups else None)
    while step.item:
        pool = manager.version_history.pool
        number = pool.numbers[step.item.id]
        scale = pool.tables.entries["scale"][pool.latest[number]]
        category, seconds, _ = answer(examinee, truth[number], number, scale)
        step = manager.respond(
            step.session, step.item.id, None if category < 0 else category, None if isnan(seconds) else seconds
        )
    return manager.result(step.session)


def _commits(store: Store) -> bytes:
    return pack_count(sum(map(store.count, CHANGE_LOGS)))
