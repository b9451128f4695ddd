"""Running workers on uvicorn, behind one socket."""

import inspect
import os
import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import uvicorn
from uvicorn.supervisors import Multiprocess

from tempocat.errors import ConfigError, TempocatError
from tempocat.service.server import logs
from tempocat.service.server.connections import LimitedConnection
from tempocat.service.server.worker import Worker, WorkerConfig

LOOPBACK = "127.0.0.1"
_STARTUP_FAILURE = 3  # uvicorn's exit code


def listen(host: str, port: int) -> socket.socket:
    """Open the server's socket. Port 0 is any free one. Raises `ConfigError` if the address cannot be had."""
    if not host.strip():  # an unset variable in a script must not open the server to the world
        raise ConfigError("the host is empty: name 0.0.0.0 to listen on every interface")
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"cannot listen on {host}, port {port}: {error}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run(listener: socket.socket, *configs: WorkerConfig, workers: int = 1) -> None:
    """Serve until interrupted. One worker is this process; of several, any that dies is replaced."""
    if workers == 1:
        with suppress(KeyboardInterrupt):
            uvicorn.Server(_settings(configs, 1)).run([listener])
        return
    with TemporaryDirectory(prefix="tempocat-metrics-") as counts:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = counts  # each worker reads it as it imports the library
        supervisor = _supervisor(_settings([replace(config, counts=counts) for config in configs], workers), listener)
        supervisor.run()
    if any(process.process.exitcode == _STARTUP_FAILURE for process in supervisor.processes):
        raise TempocatError("a worker could not start, and the log says why")


def _supervisor(settings: uvicorn.Config, listener: socket.socket) -> Multiprocess:
    """uvicorn's supervisor of workers. It is no public class, and its arguments differ over the versions we allow."""
    settings.timeout_worker_healthcheck = 60  # a worker's first start compiles
    arguments: dict[str, Any] = {"config": settings, "sockets": [listener]}
    if "target" in inspect.signature(Multiprocess).parameters:
        arguments["target"] = uvicorn.Server(settings).run
    return Multiprocess(**arguments)


def _settings(configs: Sequence[WorkerConfig], workers: int) -> uvicorn.Config:
    return uvicorn.Config(
        partial(Worker, *configs),
        factory=True,
        workers=workers,
        lifespan="on",
        http=LimitedConnection,
        ws="none",
        log_config=logs.CONFIG,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,  # longer than a proxy's usual minute, so that the proxy is the one to close
        timeout_graceful_shutdown=20,
    )
