"""Stores and Redis servers as fixtures, which conftest.py offers to every test."""

import os
import shutil

import pytest
import servers

IN_CI = os.environ.get("CI") == "true"


def pytest_terminal_summary(terminalreporter):
    if not servers.INSTALLED and not IN_CI:
        terminalreporter.write_line("No redis-server was found: Redis tests ran on fakeredis, or were skipped.")


@pytest.fixture(scope="session")
def real_redis():
    """Skips a test that fakeredis cannot serve. In CI nothing is skipped."""
    if not servers.INSTALLED:
        (pytest.fail if IN_CI else pytest.skip)("redis-server is not installed")


@pytest.fixture(scope="session")
def _common_redis(tmp_path_factory):
    with servers.RedisServer(tmp_path_factory.mktemp("redis"), "--appendfsync", "everysec") as server:
        yield server


@pytest.fixture
def redis_url(request):
    """An empty Redis, which the test must leave running: a real one if there is one, or else fakeredis."""
    if servers.INSTALLED or IN_CI:
        request.getfixturevalue("real_redis")
        server = request.getfixturevalue("_common_redis")
        server.client.flushall()
        yield server.url
    else:
        with servers.fake_server() as url:
            yield url


@pytest.fixture
def sqlite_path(tmp_path):
    return str(tmp_path / "store.sqlite")


@pytest.fixture(params=["sqlite_path", "redis_url"], ids=["sqlite", "redis"])
def shared_address(request):
    """An empty store of each kind that several managers or processes can share."""
    return request.getfixturevalue(request.param)


@pytest.fixture(params=[None, "sqlite_path", "redis_url"], ids=["memory", "sqlite", "redis"])
def store_address(request):
    """An empty store of each kind."""
    return request.getfixturevalue(request.param) if request.param else "memory"


@pytest.fixture
def redis_server(real_redis, tmp_path):
    """The test's own server, under `appendfsync always`, to `kill()` and `start()`."""
    with servers.RedisServer(tmp_path / "redis") as server:
        yield server


@pytest.fixture(scope="session")
def _common_cluster(real_redis, tmp_path_factory):
    with servers.cluster(tmp_path_factory.mktemp("cluster"), "--appendfsync", "everysec") as nodes:
        yield nodes


@pytest.fixture
def redis_cluster(_common_cluster):
    """The three nodes of an empty cluster, which the test must leave running."""
    for node in _common_cluster:
        node.client.flushall()
    return _common_cluster


@pytest.fixture
def redis_sentinel(real_redis, tmp_path):
    """A primary and a replica behind a sentinel, as a `servers.Replicated`."""
    with servers.sentinel_group(tmp_path) as group:
        yield group


@pytest.fixture(params=servers.PROGRAMS)
def redis_program(request, real_redis):
    """Each server that is supported: the installed Redis, the oldest one, and Valkey."""
    program = servers.PROGRAMS[request.param]
    if not shutil.which(program):
        pytest.skip(f"{request.param} is not installed: .ci/run installs it with micromamba")
    return program


@pytest.fixture
def redis_tls_url(real_redis, tmp_path):
    with servers.tls_server(tmp_path) as url:
        yield url
