"""What `open` refuses leaves nothing behind, and what it does not publish is said."""

import pytest
import redis
from exams import bank, opened

from tempocat import ConfigError, ConflictError, DataError, Item, StoreError, UnknownItemError

ITEMS = bank(40)


@pytest.mark.parametrize(
    ("items", "settings"), [(ITEMS, {"exposure": {"max_rate": 0.1}}), ([Item("q", 1, 0, status="retired")], {})]
)
def test_refused_files_create_no_store(tmp_path, items, settings):
    with pytest.raises(ConfigError):
        opened(items, tmp_path / "exam.sqlite", **settings)
    assert not list(tmp_path.iterdir())


def test_an_unfit_token_creates_no_store(tmp_path, cli, monkeypatch):
    (tmp_path / "items.csv").write_text("item,discrimination,difficulty\nq1,1,0\n")
    (tmp_path / "exam.toml").write_text('bank = "items.csv"')
    monkeypatch.setenv("TEMPOCAT_ADMIN_TOKEN", "short")
    assert "16 to 512" in cli("serve", tmp_path / "exam.toml", "--port", 0).stderr
    assert not (tmp_path / "exam.sqlite").exists()


def test_commands_take_the_store_from_the_environment(tmp_path, cli, monkeypatch):
    (tmp_path / "items.csv").write_text("item,discrimination,difficulty\nq1,1,0\n")
    (config := tmp_path / "exam.toml").write_text('bank = "items.csv"')
    monkeypatch.setenv("TEMPOCAT_STORE", str(tmp_path / "elsewhere.sqlite"))
    for command in (
        ("bank", "publish", config),
        ("bank", "withdraw", config, "q1", "--force"),
        ("export", "results", config),
    ):
        assert cli(*command).returncode == 0
    assert not (tmp_path / "exam.sqlite").exists()


def test_a_worker_with_old_files_is_told_that_they_are_not_in_force(sqlite_path, caplog):
    for length in (5, 7, 7):
        opened(ITEMS, sqlite_path, stop={"max_items": length}).close()
    assert not caplog.text
    with opened(ITEMS, sqlite_path, stop={"max_items": 5}) as manager:
        assert manager.config.stop.max_items == 7
    assert "`edition`" in caplog.text


def test_a_client_is_no_address():
    with pytest.raises(StoreError, match=r"not as Redis$"):
        opened(ITEMS, redis.Redis(unix_socket_path="unused"))


def test_one_id_for_a_list_and_a_list_for_one_id():
    manager = opened(ITEMS)
    with pytest.raises(DataError, match="list of item ids"):
        manager.start("ada", only="i1")
    for change in (manager.withdraw, manager.retire):
        with pytest.raises(UnknownItemError, match=r"\['i1'\]"):
            change(["i1"])


def test_a_later_start_cannot_change_the_items_allowed():
    manager = opened(ITEMS)
    step = manager.start("ada", only=["i1", "i2"])
    assert manager.start("ada", only=["i2", "i1"]) == manager.start("ada") == step
    with pytest.raises(ConflictError, match="only"):
        manager.start("ada", only=["i3"])
