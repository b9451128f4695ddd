"""Real Redis servers on free loopback ports, for tests and benchmarks. Each context manager stops what it started."""

import shutil
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager, suppress

import redis

INSTALLED = shutil.which("redis-server") is not None
DURABLE = ("--appendonly", "yes", "--appendfsync", "always")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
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

    def __init__(self, folder, *settings):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.port, self.settings = folder, free_port(), [*DURABLE, *map(str, settings)]
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(self.url, decode_responses=True, protocol=2)

    def command(self):
        return ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", "", *self.settings]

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
        return ["redis-server", config, "--sentinel", "--bind", "127.0.0.1", "--port", str(self.port)]


@contextmanager
def cluster(folder, *settings):
    """Three primaries that share the slots evenly, as a list of servers. Any one's `url` opens the cluster."""
    with ExitStack() as stack:
        nodes, buses = [], []
        for number in range(3):
            buses.append(free_port())
            options = ("--cluster-enabled", "yes", "--cluster-port", buses[-1], *settings)
            node = stack.enter_context(RedisServer(folder / f"node-{number}", *options))
            node.client.execute_command("CLUSTER", "SET-CONFIG-EPOCH", number + 1)
            node.client.execute_command("CLUSTER", "ADDSLOTSRANGE", 16384 * number // 3, 16384 * (number + 1) // 3 - 1)
            for other, bus in zip(nodes, buses, strict=False):
                node.client.execute_command("CLUSTER", "MEET", "127.0.0.1", other.port, bus)
            nodes.append(node)
        eventually(lambda: all(node.client.cluster("INFO")["cluster_state"] == "ok" for node in nodes))
        yield nodes


@contextmanager
def sentinel_group(folder):
    """A Sentinel URL, and the primary and replica behind it. Kill the primary and the replica takes over."""
    with (
        RedisServer(folder / "primary", "--repl-diskless-sync-delay", 0) as primary,
        RedisServer(folder / "replica", "--replicaof", "127.0.0.1", primary.port) as replica,
        Sentinel(folder / "sentinel") as sentinel,
    ):
        eventually(lambda: replica.client.info("replication")["master_link_status"] == "up")
        sentinel.client.sentinel_monitor("exams", "127.0.0.1", primary.port, 1)
        sentinel.client.execute_command(
            "SENTINEL", "SET", "exams", "down-after-milliseconds", 1000, "failover-timeout", 3000
        )
        eventually(
            lambda: [seen for seen in sentinel.client.sentinel_slaves("exams") if seen["master-link-status"] == "ok"]
        )
        yield f"redis+sentinel://127.0.0.1:{sentinel.port}/exams", primary, replica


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
