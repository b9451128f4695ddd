"""A load generator for loopback. It writes HTTP by hand, since a client library costs more than the server does."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterator, Mapping
from itertools import count, cycle
from time import perf_counter
from typing import Any

import numpy as np

from tempocat import Item
from tests.support import exams

TOKEN = "the-benchmark's-delivery-token"
_people = count()


class Connection:
    """To one or more servers, which get the requests in turn."""

    def __init__(self, streams: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]]) -> None:
        self.streams, self._turns = streams, cycle(streams)

    async def post(self, path: str, message: object) -> tuple[Any, float]:
        """The reply, and the seconds that it took."""
        body = json.dumps(message)
        request = (
            f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {TOKEN}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}"
        )
        (reader, writer), start = next(self._turns), perf_counter()
        writer.write(request.encode())
        head = await reader.readuntil(b"\r\n\r\n")
        reply = await reader.readexactly(int(head.partition(b"content-length: ")[2].partition(b"\r")[0]))
        seconds = perf_counter() - start
        if not head.startswith(b"HTTP/1.1 200"):
            raise RuntimeError(f"{path}: {head.splitlines()[0]!r} {reply!r}")
        return json.loads(reply), seconds


Client = Callable[[Connection, Iterator[int], list[float]], Awaitable[None]]


async def trivial(connection: Connection, turns: Iterator[int], times: list[float]) -> None:
    for _ in turns:
        times.append((await connection.post("/echo", {"item": "q1", "correct": True, "seconds": 7.4}))[1])


def examinees(truth: Mapping[str, Item]) -> Client:
    """One whole test after another, with answers drawn from the SRT model. Only the responses are timed."""

    async def client(connection: Connection, turns: Iterator[int], times: list[float]) -> None:
        step: Any = {"item": None}
        for _ in turns:
            if step["item"] is None:
                draws = np.random.default_rng(person := next(_people))
                ability, (step, _) = draws.normal(), await connection.post("/sessions", {"person": f"p{person}"})
            item = truth[step["item"]["id"]]
            correct, taken = exams.reply(item, ability, draws)
            answer = {"item": item.id, "correct": correct, "seconds": taken}
            step, seconds = await connection.post(f"/sessions/{step['session']}/responses", answer)
            times.append(seconds)

    return client


def drive(ports: list[int], client: Client, clients: int, requests: int) -> tuple[list[float], float]:
    """Each request's seconds, and the whole run's. Every client sends its next as soon as it has a reply."""

    async def connect() -> Connection:
        return Connection([await asyncio.open_connection("127.0.0.1", port) for port in ports])

    async def run() -> tuple[list[float], float]:
        connections = [await connect() for _ in range(clients)]
        times: list[float] = []
        turns, start = iter(range(requests)), perf_counter()
        await asyncio.gather(*(client(connection, turns, times) for connection in connections))
        seconds = perf_counter() - start
        for _, writer in (stream for connection in connections for stream in connection.streams):
            writer.close()
        return times, seconds

    return asyncio.run(run())
