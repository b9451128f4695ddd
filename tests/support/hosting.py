"""A test behind a real HTTP server on loopback, in a thread of this process or as `tempocat serve`."""

import json
import os
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace

import httpx
import uvicorn
from exams import bank, blanked, opened
from servers import eventually

from tempocat.service.pages import Materials
from tempocat.service.server import launch
from tempocat.service.server.connections import LimitedConnection
from tempocat.service.server.worker import Worker, WorkerConfig
from tempocat.service.tokens import Role, stored_verifier

DELIVERY, ADMIN = "delivery-token-for-tests", "admin-token-for-tests"
OPTIONS = ["north", "south", "east", "west"]


class Clock:
    now = 1.8e9

    def __call__(self):
        return self.now


def shown_bank(count=40, new=4, limit=30.0):
    """Items that the test page can show. A prompt names its item, and `key_of` works out its key."""
    items = bank(count, limit=limit) + blanked(bank(new, 1, limit, "new"))
    shown = ({"prompt": f"Which way, {item.id.upper()}?", "options": " | ".join(OPTIONS)} for item in items)
    return [
        replace(item, attributes=each | {"key": OPTIONS[key_of(each["prompt"])]})
        for item, each in zip(items, shown, strict=True)
    ]


def key_of(prompt):
    return int(re.search(r"\d+", prompt)[0]) % 4


def client(url, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx.Client(base_url=url, headers=headers, trust_env=False, verify=False, timeout=120)


@contextmanager
def threaded(app):
    with launch.listen(launch.LOOPBACK, 0) as listener:
        running = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="on", http=LimitedConnection, ws="none"))
        thread = threading.Thread(target=running.run, args=([listener],))
        thread.start()
        try:
            eventually(lambda: running.started)
            yield launch.url_of(listener)
        finally:
            running.should_exit = True
            thread.join()


@contextmanager
def hosted(items, store="memory", show_scores=False, materials=None, **settings):
    """The `manager`, its stopped `clock`, the `url`, and clients called `delivery`, `admin` and `nobody`."""
    manager = opened(items, store, clock=(clock := Clock()), **settings)
    verifier, _ = stored_verifier(
        manager.shared_values(), manager.config.name, {Role.DELIVERY: DELIVERY, Role.ADMIN: ADMIN}
    )
    with (
        threaded(
            Worker(WorkerConfig(lambda: manager, verifier, show_scores, quiet=True, materials=materials or Materials()))
        ) as url,
        client(url, DELIVERY) as delivery,
        client(url, ADMIN) as admin,
        client(url) as nobody,
    ):
        yield SimpleNamespace(manager=manager, clock=clock, url=url, delivery=delivery, admin=admin, nobody=nobody)


@contextmanager
def serving(config, *options, workers=1):
    """`tempocat serve`, with its `url`, its `process`, the `tokens` that it showed, and `log()` for its JSON lines."""
    out, err = config.with_name("out"), config.with_name("err")
    line = [sys.executable, "-m", "tempocat", "serve", config, "--port", "0", "--workers", str(workers), *options]
    plain = {name: value for name, value in os.environ.items() if not name.endswith("_TOKEN")}

    def log():
        return [json.loads(line) for line in err.read_text().splitlines() if line.startswith("{")]

    with out.open("w") as shown, err.open("w") as logged:
        process = subprocess.Popen(line, stdout=shown, stderr=logged, env=plain)
    try:
        eventually(lambda: process.poll() is not None or len(log()) >= workers, 300)
        assert process.poll() is None, err.read_text()
        tokens = dict(re.findall(r"TEMPOCAT_(\w+)_TOKEN=(\S+)", out.read_text()))
        yield SimpleNamespace(
            url=re.search(r"http://\S+\d", err.read_text())[0], process=process, tokens=tokens, log=log
        )
    finally:
        process.terminate()
        process.wait()


def sit(delivery, person, correct=lambda item: True, seconds=10.0):
    """A whole test. Returns the last step."""
    step = delivery.post("/sessions", json={"person": person}).raise_for_status().json()
    while item := step["item"]:
        right = correct(item["id"])
        answer = {"item": item["id"], "correct": right, "seconds": seconds, "choice": "A" if right else "B"}
        step = delivery.post(f"/sessions/{step['session']}/responses", json=answer).raise_for_status().json()
    return step


def figures(any_client):
    """The metrics, by their names with labels."""
    lines = any_client.get("/metrics").raise_for_status().text.splitlines()
    return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines if line[0] != "#")}
