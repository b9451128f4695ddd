"""`/healthz` agrees with what happens to an answer."""

import sqlite3
from contextlib import closing
from pathlib import Path

from exams import exam
from hosting import hosted, shown_bank

from tempocat import Operations
from tempocat.stores.sqlite import database


def checker(service):
    """Gives the statuses of `/healthz`, and of an answer sent after it."""
    step = service.delivery.post("/sessions", json={"person": "ada"}).json()
    answer = {"item": step["item"]["id"], "correct": True, "seconds": 5}
    assert service.nobody.get("/healthz").status_code == 200

    def statuses():
        health = service.nobody.get("/healthz")
        assert not any(sign in health.text for sign in ("/", "127.0.0.1"))  # it names no path or host
        answered = service.delivery.post(f"/sessions/{step['session']}/responses", json=answer)
        return health.status_code, answered.status_code

    return statuses


def test_redis_out_of_memory(redis_server, caplog):
    with hosted(shown_bank(), redis_server.url) as service:
        statuses = checker(service)
        redis_server.client.config_set("maxmemory", 1)
        assert statuses() == (503, 503)
        assert "memory" in caplog.text
        redis_server.client.config_set("maxmemory", 0)
        assert statuses() == (200, 200)


def test_redis_empty(redis_server):
    with hosted(shown_bank(), redis_server.url) as service:
        statuses = checker(service)
        redis_server.client.flushall()
        assert statuses() == (503, 503)


def test_sqlite_locked_by_another_writer(sqlite_path, monkeypatch):
    monkeypatch.setattr(database, "PATIENCE", 0.05)
    with hosted(shown_bank(), sqlite_path) as service, closing(sqlite3.connect(sqlite_path)) as other:
        statuses = checker(service)
        other.execute("BEGIN IMMEDIATE")
        assert statuses() == (503, 503)
        other.rollback()
        assert statuses() == (200, 200)


def test_sqlite_deleted(sqlite_path):
    with hosted(shown_bank(), sqlite_path) as service:
        statuses = checker(service)
        Path(sqlite_path).unlink()
        assert statuses() == (503, 503)


def test_a_test_that_has_moved(sqlite_path, tmp_path):
    with hosted(shown_bank(), sqlite_path) as service:
        statuses = checker(service)
        Operations.move(exam([]), sqlite_path, tmp_path / "new.sqlite")
        assert statuses() == (503, 503)
