"""Several tests behind one `tempocat serve`."""

import threading
from contextlib import ExitStack

import pytest
from exams import bank, exam
from hosting import client, serving, shown_bank, sit
from servers import eventually

from tempocat import SessionManager
from tempocat.bank.files import bank_table
from tempocat.engine.live import background
from tempocat.tables import write_table


@pytest.fixture
def configs(tmp_path):
    write_table(bank_table(shown_bank(new=0)), tmp_path / "items.csv")
    for name, length in (("sums", 3), ("fractions", 5)):
        (tmp_path / f"{name}.toml").write_text(f'bank = "items.csv"\n[stop]\nmax_items = {length}\n')
    return tmp_path / "sums.toml", tmp_path / "fractions.toml"


def test_each_is_served_under_its_name_and_one_added_later_takes_the_same_tokens(configs):
    sums, fractions = configs
    with serving(sums) as first:
        tokens = first.tokens
    with serving(fractions, sums) as server:
        assert not server.tokens
        for name, length in (("sums", 3), ("fractions", 5)):
            with client(f"{server.url}/{name}", tokens["DELIVERY"]) as delivery:
                sit(delivery, "ada")
                metrics = delivery.get("/metrics").text
                assert f"tempocat_responses_total {length}.0" in metrics
                counted = 'count{method="POST",route="/sessions/{session}/responses",status="200"}'
                assert f"{counted} {length}.0" in metrics
                link = delivery.post("/invitations", json={"person": "bob"}).json()["token"]
        with client(server.url, link) as examinee:
            assert examinee.post("/fractions/examinee/begin").json()["state"] == "question"
            assert examinee.post("/sums/examinee/begin").status_code == 401
            paths = "/healthz", "/sums/dashboard", "/sums/openapi.json", "/sessions", "/sumsx/healthz"
            assert [examinee.get(path).status_code for path in paths] == [200, 200, 200, 404, 404]
            assert examinee.get("/").text.startswith("This test needs a personal link")


def test_two_of_one_name_are_refused_before_anything_is_stored(cli, configs):
    sums, fractions = configs
    fractions.write_text('name = "sums"\nbank = "items.csv"')
    assert "both called 'sums'" in cli("serve", sums, fractions, "--port", 0).stderr
    assert not list(sums.parent.glob("*.sqlite"))


def test_idle_tests_share_a_thread_and_a_connection_and_ask_one_thing_a_turn(redis_server, monkeypatch):
    monkeypatch.setattr(background, "_IDLE_AFTER", 0.5)
    monkeypatch.setattr(background, "_IDLE_POLL", 0.05)
    threads = set(threading.enumerate())
    with ExitStack() as stack:
        tests = [exam(bank(10), name=f"test-{number}", stop={"max_items": 2}) for number in range(4)]
        managers = [
            stack.enter_context(SessionManager.open(test, redis_server.url, background="shared")) for test in tests
        ]
        assert len(set(threading.enumerate()) - threads) == 1

        def only_polls():
            redis_server.client.config_resetstat()
            calls = lambda: redis_server.client.info("commandstats")  # noqa: E731
            eventually(lambda: calls().get("cmdstat_hmget", {}).get("calls", 0) >= 24)
            return set(calls()) <= {"cmdstat_hmget", "cmdstat_info", "cmdstat_config|resetstat", "cmdstat_config"}

        eventually(only_polls)
        assert redis_server.client.info("clients")["connected_clients"] <= 3  # this thread's, the other's, and ours
        # Another worker's answers wake the test up.
        with SessionManager.open(tests[2], redis_server.url, background=False) as other:
            before = other._store.count("snapshots")
            other.end(other.start("ada").session)
            eventually(lambda: managers[2]._store.count("snapshots") > before)
    assert set(threading.enumerate()) <= threads
