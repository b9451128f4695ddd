"""An operator's slips with the files and the bank of a running test, and the way back from them."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from exams import bank, blanked, by_id, opened, take
from servers import eventually

from tempocat import ConfigError, ConflictError, Item, Operations, SessionManager
from tempocat.engine.live import warming

ITEMS = bank(200)
KEYED = [replace(item, attributes={"key": "B", "topic": "sums"}) for item in bank(40)]


def statuses(manager):
    return [item.status for item in manager.items()]


def with_attributes(items, **attributes):
    return [replace(items[0], attributes=items[0].attributes | attributes), *items[1:]]


@pytest.mark.parametrize(
    ("items", "settings", "message"),
    [
        (ITEMS[:3], {}, "retire 197 of the 200"),
        (ITEMS[:180], {}, "retire 20 of the 200"),
        (bank(200, prefix="other"), {}, "retire 200 of the 200"),
        (ITEMS[:100] + blanked(ITEMS[100:]), {}, "retire 100 of the 200"),
        ([replace(item, status="retired") for item in ITEMS[:50]] + ITEMS[50:], {}, "retire 50 of the 200"),
        ([replace(item, status="calibrated") for item in ITEMS[:50]] + ITEMS[50:], {}, "retire 50 of the 200"),
        (ITEMS, {"stop": {"max_items": 300}}, "only 200 items"),
        (ITEMS[:199], {"stop": {"max_items": 200}}, "only 199 items"),
    ],
)
def test_a_worker_that_starts_on_broken_files_changes_nothing(shared_address, items, settings, message):
    with opened(ITEMS, shared_address) as running:
        with pytest.raises(ConfigError, match=f"{message}.*--force"):
            opened(items, shared_address, **settings)
        assert statuses(running) == ["production"] * 200
        assert len(running.version_history.versions) == 1


def test_the_command_retires_in_bulk_and_goes_back(tmp_path, cli):
    (config := tmp_path / "exam.toml").write_text('bank = "items.csv"\n[stop]\nmax_items = 5')
    rows = ["item,discrimination,difficulty", *(f"q{number},1.5,{number / 20 - 1}" for number in range(40))]

    def publish(count, *options):
        (tmp_path / "items.csv").write_text("\n".join(rows[: count + 1]) + "\n")
        return cli("bank", "publish", config, *options).returncode

    def sit(person):
        with SessionManager.open(config, background=False) as exam:
            take(exam, person, 0.123, by_id(exam.items()), np.random.default_rng(0))
            return statuses(exam).count("production")

    assert [publish(40), publish(10), publish(10, "--force"), sit("ann")] == [0, 1, 0, 10]
    assert [publish(40), publish(40, "--force"), publish(40), sit("ben")] == [1, 0, 0, 40]
    all_but_four = [f"q{number}" for number in range(36)]
    for verb in ("reject", "retire", "withdraw"):
        assert "only 4 items" in cli("bank", verb, config, *all_but_four).stderr
    assert (cli("bank", "withdraw", config, *all_but_four, "--force").returncode, sit("cy")) == (0, 4)
    assert cli("export", "responses", config, "--out", tmp_path / "log.csv").returncode == 0
    assert cli("replay", config, tmp_path / "log.csv").returncode == 0


def test_the_last_items_are_not_withdrawn_by_a_slip(shared_address):
    with opened(ITEMS[:8], shared_address, stop={"max_items": 5}) as manager:
        manager.withdraw("i0", "i1", "i2")
        with pytest.raises(ConfigError, match="only 4 items"):
            manager.withdraw("i3")
        operations = Operations(manager)
        with pytest.raises(ConfigError, match="only 4 items"):
            operations.drop("i3")
        assert statuses(manager).count("production") == 5


def test_withdrawing_a_replaced_bank_waits_for_the_sessions_that_are_on_it(store_address):
    with opened(ITEMS[:8], store_address, stop={"max_items": 5}) as manager:
        step, old = manager.start("ann"), [item.id for item in ITEMS[:8]]
        manager.add(ITEMS[8:20])
        manager.start("ben")
        manager.withdraw(*old[:3])
        with pytest.raises(ConfigError, match="earlier bank"):
            manager.withdraw(*old)
        manager.end(step.session)
        manager.withdraw(*old)
        assert statuses(manager).count("production") == 12


def test_a_withdrawal_may_not_break_the_content_rules():
    items = with_attributes(KEYED, topic="graphs")
    manager = opened(items, content={"count": [{"name": "graphs", "where": {"topic": "graphs"}, "min": 1}]})
    with pytest.raises(ConfigError, match=r"graphs.*force"):
        manager.withdraw("i0")
    manager.withdraw("i0", force=True)
    assert manager.item("i0").status == "retired"


@pytest.mark.parametrize(
    "between",
    [[], [Item("new", 0.7, 1.0, 30.0)], [Item("new", time_limit=30.0, status="retired")]],
    ids=["removed", "given parameters", "retired"],
)
def test_going_back_to_earlier_files_keeps_what_was_learnt(shared_address, between):
    files, truth = [*ITEMS[:40], Item("new", time_limit=30.0)], by_id([*ITEMS, Item("new", 1.8, 0.2, 30.0)])
    settings = {"stop": {"max_items": 8}, "pretest": {"cutoff": 0.5}, "time": {"weight": "fixed"}}
    generator = np.random.default_rng(0)
    with opened(files, shared_address, **settings) as manager:
        for person in range(400):
            take(manager, str(person), generator.normal(), truth, generator)
            if person % 10 == 0 and manager.items("new")[0].status != "pretest":
                break
        manager.withdraw("i39")
        learnt = manager.version_history.items()
        assert learnt[-1].status == "production"
    opened(ITEMS[:38] + between, shared_address, **settings).close()
    with opened(files, shared_address, edition="back", **settings) as manager:
        assert manager.version_history.items() == learnt


def test_a_rekeying_outlasts_other_edits_and_a_rollback(shared_address):
    def published(items, **settings):
        with opened(items, shared_address, **settings) as manager:
            return manager.item("i0").attributes

    with opened(KEYED, shared_address) as manager:
        Operations(manager).rekey("i0", "A")
        manager.approve("i0")
    assert published(with_attributes(KEYED, topic="graphs", hint="x")) == {"key": "A", "topic": "graphs", "hint": "x"}
    assert published(KEYED[1:]) == published(with_attributes(KEYED, topic="graphs", hint="x"), edition="1")
    assert published(with_attributes(KEYED, key="A")) == {"key": "A", "topic": "sums"}
    assert published(KEYED, edition="2") == {"key": "A", "topic": "sums"}
    assert published(with_attributes(KEYED, key="C")) == {"key": "C", "topic": "sums"}


def test_a_reversed_items_wrong_key_is_found_under_any_spelling_of_its_column():
    with opened([replace(item, attributes={"Key": "B"}) for item in KEYED]) as manager:
        Operations(manager).reverse("i0")
        with pytest.raises(ConflictError, match="still wrong"):
            manager.approve("i0")


def test_a_reversed_item_does_not_come_back_with_its_wrong_key(sqlite_path):
    with opened(KEYED, sqlite_path) as manager:
        Operations(manager).reverse("i0")
        with pytest.raises(ConflictError, match="still wrong"):
            manager.approve("i0")
    with opened(with_attributes(KEYED, key="A"), sqlite_path) as manager:
        manager.approve("i0")
        assert manager.item("i0").status == "production"


WAIT_FOR_A_COMPILE = """
import sys
from numba.core import event
from exams import bank, opened
from tempocat.engine.versions.history import Version

with opened(bank(9), sys.argv[1], stop={"max_items": 2}) as manager:
    config = manager.config
    edited = config.model_copy(update={"score": config.score.model_copy(update={"estimator": "wle"})})
    manager.amend(lambda _: Version("As another worker's files would.", config=edited))
    with event.install_recorder("numba:compiler_lock") as loads:
        step = manager.start("ann")
        while step.item:
            step = manager.respond(step.session, step.item.id, step.answered == 0, 9.0)
    print(len(loads.buffer))
"""


def test_no_examinee_waits_for_a_new_estimator_to_compile(sqlite_path):
    command = [sys.executable, "-c", WAIT_FOR_A_COMPILE, sqlite_path]
    assert (
        subprocess.run(command, cwd=Path(__file__).parents[2] / "support", capture_output=True, text=True).stdout
        == "0\n"
    )


def test_new_rules_are_run_once_before_they_are_published_and_by_every_idle_worker(sqlite_path, monkeypatch):
    dry_run, runs = warming._dry_run, []
    with opened(KEYED, sqlite_path, background=True) as idle:

        def recorded(view, version_history):
            runs.append((version_history is idle.version_history, idle._store.count("versions")))
            dry_run(view, version_history)

        monkeypatch.setattr(warming, "_dry_run", recorded)
        opened(KEYED, sqlite_path, selection={"rule": "stratified"}).close()
        eventually(lambda: (True, 2) in runs)
    assert runs[0] == (False, 1)


@pytest.mark.parametrize("withdrawn_meanwhile", [False, True])
def test_a_pretest_goes_on_where_it_was_when_its_row_returns(shared_address, withdrawn_meanwhile):
    new, other = Item("new", time_limit=30.0), Item("other", time_limit=30.0)
    truth = by_id([*ITEMS, Item("new", 1.8, 0.2, 30.0), Item("other", 1.0, 0.0, 30.0)])
    settings, generator = {"stop": {"max_items": 8}, "time": {"weight": "fixed"}}, np.random.default_rng(0)

    def sit(manager, people):
        for person in people:
            manager.tend()
            take(manager, person, generator.normal(), truth, generator)
        return manager.items("new")[0]

    with opened([*ITEMS[:40], new], shared_address, **settings) as manager:
        before = sit(manager, "abcdefghij")
    with opened([*ITEMS[:40], other], shared_address, **settings) as manager:
        sit(manager, "klm")
        if withdrawn_meanwhile:
            manager.withdraw("new")
    with opened([*ITEMS[:40], new], shared_address, edition="back", **settings) as manager:
        if withdrawn_meanwhile:
            manager.reinstate("new")
        after = sit(manager, "")
        kept = 0 if withdrawn_meanwhile else before.calibration_responses
        assert after.difficulty == (None if withdrawn_meanwhile else pytest.approx(before.difficulty, abs=1e-3))
        assert sit(manager, "nop").calibration_responses == kept + 3
    assert before.calibration_responses > 5


@pytest.mark.parametrize(("edit", "key"), [({"topic": "graphs"}, "B"), ({}, "A")], ids=["edit", "rollback"])
def test_a_key_that_is_changed_back_follows_the_file_except_in_a_rollback(shared_address, caplog, edit, key):
    with opened(KEYED, shared_address) as manager:
        Operations(manager).rekey("i0", "A")
    opened(with_attributes(KEYED, key="A"), shared_address).close()
    assert not caplog.text
    with opened(with_attributes(KEYED, **edit), shared_address, edition="2") as manager:
        assert manager.item("i0").attributes["key"] == key
    assert f"rekeyed to 'A', and the bank file says 'B'. Its key is now '{key}'" in caplog.text
    assert "bank undo" in caplog.text


def test_a_column_that_was_sorted_alone_is_refused_and_a_recalibration_is_not(tmp_path, cli):
    (config := tmp_path / "exam.toml").write_text('bank = "items.csv"\n[stop]\nmax_items = 5')

    def publish(difficulties):
        rows = (f"q{number},1.5,{value:.1f}\n" for number, value in enumerate(difficulties))
        (tmp_path / "items.csv").write_text("item,discrimination,difficulty\n" + "".join(rows))
        return cli("bank", "publish", config)

    first, change = np.random.default_rng(0).normal(size=(2, 500))
    assert publish(first).returncode == 0
    assert "another item's difficulty" in publish(np.sort(first)).stderr
    assert publish(first + 0.1 * change).returncode == 0
