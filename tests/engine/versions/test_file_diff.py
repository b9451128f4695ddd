"""Publishing a config and its bank, again and with edits, while sessions run."""

from dataclasses import replace

import pytest
from exams import bank, by_id, opened

from tempocat import ConfigError, ConflictError, DataError, Item, SessionManager

ITEMS = bank(12)


def edited(items, name, **fields):
    return [replace(item, **fields) if item.id == name else item for item in items]


def test_files_give_a_store_beside_the_config(tmp_path):
    (tmp_path / "items.csv").write_text("item,discrimination,difficulty,time_limit\n007,1.2,0.1,20\n8,1,0,20\n")
    (tmp_path / "exam.toml").write_text('name = "algebra"\nbank = "items.csv"\n')
    with SessionManager.open(tmp_path / "exam.toml") as manager:
        step = manager.start("p")
    assert (step.item.id, (tmp_path / "exam.sqlite").exists()) == ("007", True)
    with SessionManager.open(str(tmp_path / "exam.toml")) as manager:
        assert manager.resume(step.session) == step


@pytest.mark.parametrize(
    ("config", "rows", "error", "message"),
    [
        ("[stop]\nmax_item = 3", "a,1,0", ConfigError, "stop.max_item: unknown key .did you mean max_items"),
        ("[stop]\nmax_items = 0", "a,1,0", ConfigError, "exam.toml: stop.max_items"),
        ("[stop", "a,1,0", ConfigError, "not valid TOML"),
        ("", "a,1,0\nb,-1,0", DataError, "items.csv.*discrimination"),
        ("", "a,1,0\na,1,0", DataError, "items.csv.*'a'"),
    ],
)
def test_bad_files_are_refused_before_a_store_exists(tmp_path, config, rows, error, message):
    (tmp_path / "items.csv").write_text(f"item,discrimination,difficulty\n{rows}\n")
    (tmp_path / "exam.toml").write_text(f'bank = "items.csv"\n{config}\n')
    with pytest.raises(error, match=message):
        SessionManager.open(tmp_path / "exam.toml")
    assert not (tmp_path / "exam.sqlite").exists()


def test_a_session_keeps_the_parameters_it_began_under(shared_address):
    def finish(manager, step):
        while step.item:
            step = manager.respond(step.session, step.item.id, True, 10.0)
        return step.ability

    reference = opened(ITEMS)
    harder = [replace(item, difficulty=item.difficulty + 1) for item in ITEMS]
    with opened(ITEMS, shared_address) as running:
        step = running.start("early")
        step = running.respond(step.session, step.item.id, True, 10.0)
        opened(harder, shared_address).close()
        early, late = finish(running, step), finish(running, running.start("late"))
    assert early == finish(reference, reference.start("early"))
    reference = opened(harder)
    assert late == pytest.approx(finish(reference, reference.start("late")))


def test_a_worker_that_restarts_with_old_files_undoes_nothing(sqlite_path):
    opened(ITEMS, sqlite_path).close()
    opened(edited(ITEMS, "i0", difficulty=2.0), sqlite_path, stop={"max_items": 3}).close()
    with opened(ITEMS[::-1], sqlite_path) as manager:
        assert (manager.item("i0").difficulty, manager.config.stop.max_items) == (2.0, 3)
        assert len(manager.version_history.versions) == 2


def test_an_edit_leaves_live_changes_alone(sqlite_path):
    with opened(ITEMS, sqlite_path) as manager:
        manager.retire("i1")
        manager.add([Item("added", 1.0, 0.0)])
    files = edited(edited(ITEMS[:-1], "i1", difficulty=0.5), "i2", time_limit=45.0)
    with opened(files, sqlite_path) as manager:
        items = by_id(manager.items())
    assert (items["i1"].status, items["i1"].difficulty, items["i2"].time_limit) == ("retired", 0.5, 45.0)
    assert (items["added"].status, items["i11"].status) == ("production", "retired")


def test_tests_of_different_names_share_a_store(shared_address):
    with (
        opened(ITEMS, shared_address, name="a") as first,
        opened(bank(3, prefix="x"), shared_address, name="b") as other,
    ):
        step = first.start("p")
        first.respond(step.session, step.item.id, True, 3.0)
        assert (other.start("p").answered, len(other.items())) == (0, 3)
        assert first._store.tests() == {"a", "b"}


def test_live_changes_that_make_no_sense_are_refused():
    manager = opened([*ITEMS[:1], Item("new", time_limit=30.0)])
    with pytest.raises(ConflictError, match="not been calibrated"):
        manager.approve("new")
    with pytest.raises(ConflictError, match="different item 'i0'"):
        manager.add([Item("i0", 2.0, 2.0)])
    with pytest.raises(ConfigError, match="no production or pretest item"):
        manager.retire("i0", "new")
    assert len(manager.version_history.versions) == 1


def test_going_back_to_earlier_files_is_not_taken_for_a_publication(tmp_path, cli, caplog):
    (tmp_path / "items.csv").write_text("item,discrimination,difficulty\na,1,0\n")

    def publish(keys):
        (tmp_path / "exam.toml").write_text(f'bank = "items.csv"\n{keys}')
        return cli("bank", "publish", tmp_path / "exam.toml").returncode

    assert [publish("seed = 1"), publish("seed = 2"), publish("seed = 2"), caplog.text] == [0, 0, 0, ""]
    assert publish("seed = 1") == 1
    assert "change `edition`" in caplog.text
    assert publish('seed = 1\nedition = "again"') == 0


def test_parameters_from_the_file_do_not_bring_back_a_rejected_item(sqlite_path):
    with opened([*ITEMS, Item("new")], sqlite_path) as manager:
        manager.reject("new", reason="offensive")
    with opened([*ITEMS, Item("new", 1.2, 0.3)], sqlite_path) as manager:
        assert manager.item("new") == Item("new", 1.2, 0.3, status="rejected", note="offensive")
