import os
import signal
import socket
import sys
from contextlib import closing
from hashlib import blake2b
from pathlib import Path

import pytest
from exams import bank, opened
from hosting import client, figures, serving, sit, threaded
from servers import eventually

from tempocat import StoreUnavailableError
from tempocat.bank.files import bank_table
from tempocat.service.demo import serve_demo
from tempocat.service.server import launch
from tempocat.service.server.worker import Worker, WorkerConfig
from tempocat.service.tokens import Role, stored_verifier
from tempocat.stores import open_store
from tempocat.tables import write_table

STARTS = 'tempocat_request_seconds_count{method="POST",route="/sessions",status="200"}'


@pytest.fixture
def config(tmp_path):
    write_table(bank_table(bank(20)), tmp_path / "items.csv")
    (tmp_path / "exam.toml").write_text('bank = "items.csv"\n[stop]\nmax_items = 3\n')
    return tmp_path / "exam.toml"


def test_tokens_and_metrics_hold_across_workers_their_deaths_and_a_restart(config):
    with serving(config, workers=2) as first, client(first.url, first.tokens["DELIVERY"]) as delivery:
        assert first.url.startswith("http://127.0.0.1:")
        delivery.headers["Connection"] = "close"
        workers = [line["pid"] for line in first.log()]
        for turn, held in enumerate(workers):  # with one stopped, the other must answer
            os.kill(held, signal.SIGSTOP)
            try:
                sit(delivery, f"p{turn}")
            finally:
                os.kill(held, signal.SIGCONT)
        eventually(lambda: sum("session" in line for line in first.log()) == 6)  # a request is logged after its reply
        assert {line["pid"] for line in first.log() if line["event"] == "request"} == set(workers)
        os.kill(workers[0], signal.SIGKILL)
        last = sit(delivery, "p2")
        assert figures(delivery)[STARTS] == 3
        first.process.kill()
        eventually(lambda: _is_refused(first.url), 120)
    kept = b"".join(file.read_bytes() for file in config.parent.iterdir() if file.name != "out")
    assert not any(token.encode() in kept for token in first.tokens.values())
    assert blake2b(b"p2", digest_size=12).hexdigest()[:12] not in str(first.log())
    logged = [line["session"] for line in first.log() if "session" in line]
    assert len(set(logged[:6])) == 2
    with serving(config) as second, client(second.url, first.tokens["ADMIN"]) as admin:
        assert second.tokens == {}
        assert admin.get(f"/sessions/{last['session']}/result").json()["ability"] == last["ability"]
        assert figures(admin)["tempocat_responses_total"] == 9
        if sys.platform == "linux":
            assert "polars" not in Path(f"/proc/{second.process.pid}/maps").read_text()


def _is_refused(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(url.rpartition(":")[2]))) != 0


def test_new_tokens_replace_the_old_and_given_ones_come_before_both():
    with closing(open_store("memory", "exam")) as store:
        _, old = stored_verifier(store, "exam", {})
        verifier, new = stored_verifier(store, "exam", {}, renew=True)
        assert [verifier.role(token) for token in (*old.values(), *new.values())] == [None, None, "delivery", "admin"]
        verifier, made = stored_verifier(store, "exam", {Role.ADMIN: "a" * 16})
        assert (made, verifier.role("a" * 16), verifier.role(new[Role.ADMIN])) == ({}, "admin", None)


def test_a_worker_that_starts_during_an_outage_answers_503_and_then_joins():
    manager, down = opened(bank(5)), True

    def join():
        if down:
            raise StoreUnavailableError("down")
        return manager

    with (
        threaded(Worker(WorkerConfig(join, stored_verifier(manager.shared_values(), "exam", {})[0]))) as url,
        client(url) as nobody,
    ):
        assert [nobody.get("/healthz").status_code for _ in range(2)] == [503, 503]
        down = False
        eventually(lambda: nobody.get("/healthz").status_code == 200)


def test_mistakes_end_in_one_message(cli, config, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen on 127.0.0.1" in cli("serve", config, "--port", taken.getsockname()[1]).stderr
    assert "cannot share" in cli("serve", config, "--store", "memory", "--workers", 2).stderr
    assert not config.with_suffix(".sqlite").exists()
    monkeypatch.setenv("TEMPOCAT_ADMIN_TOKEN", "")
    refused = cli("serve", config, "--port", 0)
    assert (refused.returncode, refused.stdout) == (1, "") and "admin token must be" in refused.stderr


def test_the_demo_lets_a_newcomer_in_and_links_its_dashboard(monkeypatch):
    said = []

    def visit(listener, worker_config):
        with threaded(Worker(worker_config)) as url, client(url) as nobody:
            first, second = (nobody.get("/").headers["location"].removeprefix("test#") for _ in range(2))
            assert first != second
            assert len(client(url, first).post("/examinee/begin").json()["question"]["options"]) == 4
            overview = client(url, said[1].partition("#")[2]).get("/overview").json()
            assert overview["started"] == overview["finished"] + 1 and overview["items"]["calibrated"] >= 1

    monkeypatch.setattr(launch, "run", visit)
    serve_demo(0, say=said.append)
    assert said[0].startswith("Take the test at http://127.0.0.1:")


def test_without_publishing_it_never_begins_a_test(cli, config, redis_server):
    refused = cli("serve", config, "--store", redis_server.url, "--port", 0, "--no-publish")
    assert refused.returncode == 1 and "restore it from a backup" in refused.stderr
    assert redis_server.client.dbsize() == 0
