"""Reading a running test shows all that was acknowledged, and writes nothing."""

import ast
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from exams import bank, blanked, by_id, opened, take
from hosting import hosted

from tempocat import Item, SessionManager
from tempocat.engine.operations import Operations

ROOT = Path(__file__).parents[3]
ITEMS = bank(30) + blanked(bank(4, 1, prefix="new"))


def sit(manager, people):
    """The number of answers that each item has had. Everyone gets two answers in three right."""
    counts = Counter()
    for person in people:
        step = manager.start(f"p{person}")
        while step.item:
            counts[step.item.id] += 1
            turn = person + step.answered
            step = manager.respond(step.session, step.item.id, turn % 3 > 0, 4.0 + turn % 11)
    return counts


def responses(manager):
    return Counter({item.id: item.responses for item in manager.items() if item.responses})


def test_queries_and_exports_write_nothing_and_agree_with_the_round_that_follows(tmp_path):
    with opened(ITEMS, background=False) as manager:
        counts = sit(manager, range(40))
        before = manager._store.dump()
        items, alarms = manager.items(), manager.alarms()
        records = Operations(manager)
        for export in (records.export_bank, records.export_responses, records.export_results):
            export(tmp_path / "out.csv")
        assert responses(manager) == counts
        assert len(manager.latest_results()) == 40
        assert any(item.calibration_responses for item in items)
        assert manager._store.dump() == before
        manager.tend()
        assert manager._store.dump() != before
        assert (manager.items(), manager.alarms()) == (items, alarms)


def test_reading_between_rounds_changes_nothing_that_is_published():
    with opened(ITEMS, background=False) as read, opened(ITEMS, background=False) as unread:
        counts = Counter()
        for person in range(30):
            counts += sit(read, [person])
            sit(unread, [person])
            assert responses(read) == counts
            if person % 10 == 9:
                read.tend(), unread.tend()
        assert read._store.dump().series["snapshots"] == unread._store.dump().series["snapshots"]


def test_a_manager_that_only_reads_publishes_nothing_even_as_it_closes(tmp_path):
    path = tmp_path / "exam.sqlite"
    with opened(ITEMS, path, background=False) as worker:
        counts = sit(worker, range(5))
        before = worker._store.dump().series
        with opened(ITEMS, path, background=False) as reader:
            assert responses(reader) == counts
        assert worker._store.dump().series == before


@pytest.mark.parametrize("path", ["/metrics", "/overview", "/bank/items", "/alarms"])
def test_a_poll_of_the_service_writes_nothing(path):
    with hosted(ITEMS, background=False) as service:
        total = sit(service.manager, range(5)).total()
        before = service.manager._store.dump()
        assert service.admin.get(path).status_code == 200
        assert f"tempocat_responses_total {total}.0" in service.admin.get("/metrics").text
        assert service.admin.get("/overview").json()["responses"] == total
        assert service.manager._store.dump() == before


def test_nothing_reaches_through_the_manager():
    with opened(ITEMS) as manager:
        parts = set(vars(manager))
    assert all(name.startswith("_") for name in parts)
    assert hasattr(SessionManager, "store_access")
    for folder in ("app", "simulations", "engine"):
        for path in (ROOT / folder).rglob("*.py"):
            if path.parent.name == "live":
                continue
            barred = parts if path.parent.name == "operations" else parts | {"store_access"}
            for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
                if isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self":
                    assert node.attr not in barred, f"{path}:{node.lineno}"


def test_a_verdict_is_published_by_its_own_managers_items_and_never_by_a_poll():
    known, new = bank(40), Item("new", 2.0, 0.0, 30.0)
    truth, generator = by_id([*known, new]), np.random.default_rng([0, 1])
    with hosted(
        [*known, *blanked([new])], background=False, stop={"max_items": 10}, pretest={"cutoff": 0.2}
    ) as service:
        for person in range(200):
            take(service.manager, f"p{person}", generator.normal(), truth, generator)
        before = service.manager._store.dump()
        for path in ("/metrics", "/overview", "/bank/items", "/alarms"):
            assert service.admin.get(path).status_code == 200
        assert service.manager._store.dump() == before
        assert service.manager.items("new")[0].status == "production"
