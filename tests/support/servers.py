"""Real Redis servers on free loopback ports, for tests and benchmarks. Each context manager stops what it started."""

import os
import shutil
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import redis

INSTALLED = shutil.which("redis-server") is not None
DURABLE = ("--appendonly", "yes", "--appendfsync", "always")
OTHER_SERVERS = Path(os.environ.get("TEMPOCAT_TEST_SERVERS", Path(__file__).resolve().parents[2] / ".servers"))
"""Where `.ci/run` installs the oldest Redis that is supported, and Valkey."""
PROGRAMS = {
    "redis": "redis-server",
    "redis-6.2": OTHER_SERVERS / "redis-6.2/bin/redis-server",
    "valkey": OTHER_SERVERS / "valkey/bin/valkey-server",
}
DOWN_AFTER = 1000
"""The milliseconds after which sentinels and clusters here take a silent server for dead."""
_PROMPT_SYNC = ("--repl-diskless-sync", "no")


def free_port():
    """One that is low enough for a cluster's bus to lie 10,000 above it, where Redis 6.2 must have it."""
    while True:
        with socket.socket() as probe, socket.socket() as bus, suppress(OSError, OverflowError):
            probe.bind(("127.0.0.1", 0))
            bus.bind(("127.0.0.1", probe.getsockname()[1] + 10_000))
            return probe.getsockname()[1]


def eventually(condition, seconds=30, passing=(redis.RedisError,)):
    """The first true value of `condition()`, for states that another process reaches in its own time."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(*passing):
            if value := condition():
                return value
        time.sleep(0.01)
    raise TimeoutError(f"{condition} did not come true in {seconds} s")


class RedisServer:
    """A redis-server with its data in `folder`. `settings` are its command-line options, over those of `DURABLE`.

    `kill()` is a SIGKILL, and `start()` brings it back on the same port and data. `client` is a redis-py client.
    """

    def __init__(self, folder, *settings, program="redis-server"):
        folder.mkdir(parents=True, exist_ok=True)
        self.program = program
        self.folder, self.port, self.settings = folder, free_port(), [*DURABLE, *map(str, settings)]
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(self.url, decode_responses=True, protocol=2)

    def command(self):
        return [self.program, "--bind", "127.0.0.1", "--port", str(self.port), "--save", "", *self.settings]

    def launch(self, *settings):
        """Start without waiting, with further settings for this run alone."""
        with (self.folder / "redis.log").open("a") as log:
            self.process = subprocess.Popen([*self.command(), *settings], cwd=self.folder, stdout=log, stderr=log)

    def start(self):
        self.launch()
        eventually(self._ready)

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.client.connection_pool.disconnect()

    def _ready(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"redis-server stopped:\n{(self.folder / 'redis.log').read_text()}")
        with suppress(redis.AuthenticationError):
            self.client.ping()
        return True

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()


class Sentinel(RedisServer):
    def command(self):
        config = self.folder / "sentinel.conf"
        config.touch()
        return [self.program, config, "--sentinel", "--bind", "127.0.0.1", "--port", str(self.port)]


@contextmanager
def cluster(folder, *settings, program="redis-server", replicas=0):
    """Three primaries that share the slots evenly, and then the last one's `replicas`, as a list of servers.

    Any one's `url` opens the cluster.
    """
    with ExitStack() as stack:
        nodes, options = [], ("--cluster-enabled", "yes", *_PROMPT_SYNC, *settings)
        for number in range(3 + replicas):
            node = stack.enter_context(RedisServer(folder / f"node-{number}", *options, program=program))
            node.client.execute_command("CLUSTER", "SET-CONFIG-EPOCH", number + 1)
            if number < 3:
                node.client.cluster("ADDSLOTS", *range(16384 * number // 3, 16384 * (number + 1) // 3))
            for other in nodes:
                node.client.execute_command("CLUSTER", "MEET", "127.0.0.1", other.port)
            nodes.append(node)
        for replica in nodes[3:]:
            eventually(lambda replica=replica: replica.client.cluster("REPLICATE", nodes[2].client.cluster("MYID")))
            eventually(lambda replica=replica: is_in_sync(replica))
        eventually(lambda: all(_is_settled(node, len(nodes), replicas) for node in nodes))
        yield nodes


def _is_settled(node, nodes, replicas):
    flags = [line.split()[2] for line in node.client.execute_command("CLUSTER", "NODES").splitlines()]
    known = len(flags) == nodes and sum("slave" in each for each in flags) == replicas
    return known and node.client.cluster("INFO")["cluster_state"] == "ok"


def is_in_sync(replica):
    return replica.client.info("replication").get("master_link_status") == "up"


def is_primary(server):
    return server.client.info("replication")["role"] == "master"


class Replicated(NamedTuple):
    """A primary with replicas, and whoever decides its failover: sentinels, or a cluster's other primaries."""

    url: str
    primary: RedisServer
    replicas: list[RedisServer]
    electors: list[RedisServer]

    def fail_over(self, *manner):
        """Begin a planned failover. A cluster takes the `manner` "FORCE" for a replica that is cut off."""
        if isinstance(self.electors[0], Sentinel):
            eventually(lambda: self.electors[0].client.execute_command("SENTINEL", "FAILOVER", "exams"))
        else:
            self.replicas[0].client.execute_command("CLUSTER", "FAILOVER", *manner)

    def cut_off(self):
        """Leave the primary running and reachable, with its first replica unable to follow it."""
        replica = self.replicas[0].client
        replica.config_set("masteruser", "nobody")
        replica.config_set("masterauth", "wrong")
        replica.client_kill_filter(_type="master")

    def promoted(self):
        return eventually(lambda: next(filter(is_primary, self.replicas), None), 60)


@contextmanager
def replicated_cluster(folder, *settings, program="redis-server", replicas=1):
    options = ("--cluster-node-timeout", DOWN_AFTER, *settings)
    with cluster(folder, *options, program=program, replicas=replicas) as nodes:
        url = "redis://" + ",".join(f"127.0.0.1:{node.port}" for node in nodes[:3])
        yield Replicated(url, nodes[2], nodes[3:], nodes[:2])


@contextmanager
def sentinel_group(folder, *settings, program="redis-server", replicas=1, sentinels=1):
    with ExitStack() as stack:

        def started(kind, name, *options):
            return stack.enter_context(kind(folder / name, *_PROMPT_SYNC, *settings, *options, program=program))

        primary = started(RedisServer, "primary")
        following = ("--replicaof", "127.0.0.1", primary.port)
        followers = [started(RedisServer, f"replica-{number}", *following) for number in range(replicas)]
        watchers = [started(Sentinel, f"sentinel-{number}") for number in range(sentinels)]
        eventually(lambda: all(map(is_in_sync, followers)))
        for watcher in watchers:
            watcher.client.sentinel_monitor("exams", "127.0.0.1", primary.port, sentinels // 2 + 1)
            timing = ("down-after-milliseconds", DOWN_AFTER, "failover-timeout", 3 * DOWN_AFTER)
            watcher.client.execute_command("SENTINEL", "SET", "exams", *timing)
        eventually(lambda: all(_sees(watcher) == (replicas, sentinels - 1) for watcher in watchers))
        hosts = ",".join(f"127.0.0.1:{watcher.port}" for watcher in watchers)
        yield Replicated(f"redis+sentinel://{hosts}/exams", primary, followers, watchers)


def _sees(sentinel):
    """How many replicas in sync, and how many other sentinels."""
    linked = sum(seen["master-link-status"] == "ok" for seen in sentinel.client.sentinel_slaves("exams"))
    return linked, len(sentinel.client.sentinel_sentinels("exams"))


@contextmanager
def tls_server(folder):
    """The rediss:// URL of a server with a certificate of its own making, which the URL tells the client to trust."""
    certificate, key, port = folder / "redis.crt", folder / "redis.key", free_port()
    request = "openssl req -x509 -nodes -newkey rsa:2048 -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    options = ("--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no")
    with RedisServer(folder, *options):
        yield f"rediss://127.0.0.1:{port}?ssl_ca_certs={certificate}"


@contextmanager
def fake_server():
    """The URL of a fakeredis in a thread of this process, for machines without redis-server. It keeps nothing."""
    from fakeredis import TcpFakeServer

    class Server(TcpFakeServer):
        request_queue_size = 512

    with Server(("127.0.0.1", 0)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"redis://127.0.0.1:{server.server_address[1]}"
        server.shutdown()
