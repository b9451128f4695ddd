"""Addresses, and the files and servers that are refused."""

import sqlite3
import traceback
from contextlib import closing
from pathlib import Path

import pytest
from servers import RedisServer, free_port

from tempocat.errors import StoreError, StoreUnavailableError
from tempocat.stores import open_store
from tempocat.stores.protocol import Commit
from tempocat.stores.redis.address import parse_address
from tempocat.stores.redis.keys import keys_of
from tempocat.stores.sqlite import database

PASSWORD = "hunter2"


def refusal(address, match, kind=StoreError):
    with pytest.raises(kind, match=match) as caught:
        open_store(address, "exam")
    assert isinstance(caught.value, StoreUnavailableError) == (kind is StoreUnavailableError)
    assert PASSWORD not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    "address",
    [
        *(f"{start}:{PASSWORD}@127.0.0.1:1" for start in ("reddis://", "redis:/", "redis//", " redis://", "")),
        *("localhost:6379", "redis//localhost", "sqlite:///exam.db", ":memory:", "", Path("redis://localhost")),
    ],
)
def test_a_mistyped_url_does_not_become_a_file(address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    refusal(address, "redis://")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "url",
    [
        *(f"redis://localhost:{PASSWORD}{mark}x@127.0.0.1:1" for mark in "/#?["),
        *(
            f"redis://127.0.0.1:1{end}"
            for end in ("/x", "?db=x", f"?{PASSWORD}=1", "?socket_timeout=-1", "?ssl_keyfile=k")
        ),
        *("redis://", "redis://a..b", "redis+sentinel://127.0.0.1:1", "unix://redis.sock"),
    ],
)
def test_a_malformed_url_is_refused_and_not_quoted(url):
    refusal(url, "The store's URL")


def test_what_a_url_says():
    address = parse_address(
        "rediss+sentinel://ann:p%40ss@one,[::1]:7/exams/3?sentinel_password=s3&ssl_check_hostname=no"
    )
    assert (address.hosts, address.service) == ((("one", 26379), ("::1", 7)), "exams")
    server, sentinel = (address.connection(("one", 1), sentinel=sentinel) for sentinel in (False, True))
    assert (server.username, server.password, server.db, server.check_hostname) == ("ann", "p@ss", 3, False)
    assert (sentinel.username, sentinel.password, sentinel.db) == (None, "s3", 0)
    assert "p@ss" not in f"{address} {address!r}"


def test_a_file_that_is_not_ours_is_refused_and_left_alone(tmp_path):
    text, foreign = tmp_path / "items.csv", tmp_path / "other.db"
    text.write_text("item,difficulty\n" * 20)
    with closing(sqlite3.connect(foreign)) as connection:
        connection.execute("CREATE TABLE sessions (id)")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    refusal(text, "items.csv.*not a database")
    refusal(foreign, "another program")
    refusal(tmp_path, "unable to open")
    refusal(tmp_path / "absent" / "store.sqlite", "folder that exists")
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_a_later_format_is_refused(sqlite_path, redis_server):
    open_store(sqlite_path, "exam").close()
    with closing(sqlite3.connect(sqlite_path)) as connection:
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("wal",)
        connection.execute("PRAGMA user_version = 2")
    refusal(sqlite_path, "format 2")
    redis_server.client.hset(keys_of("exam")[0].state, "format", 2)
    refusal(redis_server.url, "format 2")


def test_a_removed_session_leaves_no_trace_in_the_files(tmp_path, sqlite_path):
    store = open_store(sqlite_path, "exam")
    for length in (0, 11):
        store.commit([Commit("a1", length, b"examinee-17", b"note", 1.0, 0)])
    store.remove(["a1"])
    assert [file.name for file in tmp_path.iterdir() if b"examinee-17" in file.read_bytes()] == []


def test_a_locked_file_is_an_outage_that_passes(sqlite_path, monkeypatch):
    monkeypatch.setattr(database, "PATIENCE", 0.01)
    store = open_store(sqlite_path, "exam")
    with closing(sqlite3.connect(sqlite_path)) as rival:
        rival.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreUnavailableError, match="locked"):
            store.put("a", b"")
    assert store.put("a", b"", replace=False)


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        (["--appendonly", "no"], "appendonly yes"),
        (["--appendonly", "no", "--save", "3600 1"], "CONFIG SET appendonly yes"),
        (["--appendonly", "no", "--save", "3600 1", "--rename-command", "CONFIG", ""], "appendonly yes"),
        (["--appendonly", "no", "--save", "3600 1", "--rename-command", "INFO", ""], "appendonly yes"),
        (["--maxmemory-policy", "allkeys-lru"], "maxmemory-policy noeviction"),
        (["--maxmemory-policy", "allkeys-random", "--rename-command", "CONFIG", ""], "maxmemory-policy noeviction"),
    ],
)
def test_a_cache_is_refused_unless_disposable(real_redis, tmp_path, settings, advice):
    with RedisServer(tmp_path, *settings) as server:
        refusal(server.url, advice)
        assert server.client.dbsize() == 0
        assert open_store(server.url, "exam", disposable=True).put("a", b"")


@pytest.mark.parametrize(
    "settings",
    [
        ["--maxmemory-policy", "volatile-lru"],
        ["--appendonly", "no", "--rename-command", "CONFIG", "", "--rename-command", "INFO", ""],
    ],
)
def test_a_redis_that_is_not_known_to_be_a_cache_is_accepted(real_redis, tmp_path, settings):
    with RedisServer(tmp_path, *settings) as server:
        assert open_store(server.url, "exam").lease("holder", 60)
        assert [server.client.ttl(key) for key in server.client.keys("*")] == [-1]


def test_passwords_are_used_and_never_shown(real_redis, tmp_path):
    refusal(f"redis://:{PASSWORD}@127.0.0.1:{free_port()}", "127.0.0.1.*unavailable", StoreUnavailableError)
    with RedisServer(tmp_path / "locked", "--requirepass", f"{PASSWORD}@") as server:
        refusal(server.url, "(?i)authenticat")
        refusal(server.url.replace("//", f"//:{PASSWORD}@"), "invalid username-password")
        assert open_store(server.url.replace("//", f"//:{PASSWORD}%40@"), "exam").put("a", b"")
    with RedisServer(tmp_path / "echoing", "--rename-command", "AUTH", "") as server:
        refusal(f"{server.url}?password={PASSWORD}", "unknown command")


def test_tls_checks_the_certificate(redis_tls_url):
    store = open_store(redis_tls_url, "exam")
    assert store.put("a", b"secret") and store.get("a") == b"secret"
    refusal(redis_tls_url.partition("?")[0], "certificate verify failed", StoreUnavailableError)


def test_a_unix_socket_and_a_database_number(real_redis, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unix")  # a socket's path must be short
    with RedisServer(folder, "--unixsocket", "redis.sock") as server:
        open_store(f"unix://{folder}/redis.sock?db=2", "exam").put("a", b"two")
        assert [open_store(f"{server.url}/{db}", "exam").get("a") for db in (0, 2)] == [None, b"two"]


def test_sqlite_syncs_every_commit(tmp_path):
    with closing(database.Database(tmp_path / "store.sqlite")) as file, file.transaction("DEFERRED") as connection:
        settings = [connection.execute(f"PRAGMA {name}").fetchone()[0] for name in ("journal_mode", "synchronous")]
    assert settings == ["wal", 2]  # 2 is FULL
