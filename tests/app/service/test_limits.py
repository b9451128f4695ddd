"""What a malformed, slow or endless request can cost a server."""

import gc
import json
import logging
import socket
import time
import tracemalloc
from contextlib import contextmanager
from itertools import pairwise

import pytest
from hosting import ADMIN, DELIVERY, hosted, shown_bank

from tempocat import SessionManager
from tempocat.service.schemas import Message
from tempocat.service.server import connections, logs

PATIENCE = 0.4
START = "POST /sessions HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\nContent-Length: 100\r\n"
ADMITTED = f"{START}Authorization: Bearer {DELIVERY}\r\n\r\n"
HEALTH = "GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n"


def many(element, count):
    return "[" + ",".join([element] * count) + "]"


def test_a_large_wrong_body_is_refused_at_its_first_fault(service):
    keys = ",".join(f'"{number}":[]' for number in range(50_000))
    for token, path, body, cause in [
        (DELIVERY, "/sessions", f'{{"person":"ada","only":{many("1", 450_000)}}}', "only.0:"),
        (DELIVERY, "/sessions", f'{{"person":"ada","prior":{many("null", 180_000)}}}', "prior"),
        (DELIVERY, "/sessions", f'{{"person":"ada",{keys}}}', "'0': Extra inputs"),
        (ADMIN, "/rescore", f'{{"sessions":{many("1", 450_000)}}}', "sessions.0:"),
        (ADMIN, "/bank/rekey", f'{{"item":"i1","key":{many("1", 450_000)}}}', "key"),
        (ADMIN, "/bank/retire", f'{{"items":{many("1", 100_000)}}}', "items.0:"),
        (ADMIN, "/bank/items", f'{{"items":[{{{keys}}}]}}', "items.0: a row has at most"),
        (ADMIN, "/bank/items", f'{{"items":{many("{}", 4_700_000)}}}', "100,000 items"),
    ]:
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        content = body.encode()
        tracemalloc.start()
        reply = service.nobody.post(path, content=content, headers=headers)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert reply.status_code == 422 and cause in reply.json()["detail"], path
        assert peak < 10e6 + 4 * len(content), path


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (f'{{"person":"ada","only":{many("1.5", 50_000)}}}', 422),
        (f'{{"person":"ada","only":{many("1.5", 50_000)}', 422),
        ('{"person":"ada","only":' + many('"none"', 30_000) + "}", 404),
    ],
    ids=["wrong types", "cut short", "unknown items"],
)
def test_refused_bodies_do_not_pile_up_until_the_next_collection(service, body, status):
    content, held = body.encode(), []
    gc.disable()
    tracemalloc.start()
    try:
        for _ in range(4):
            reply = service.delivery.post("/sessions", content=content, headers={"Content-Type": "application/json"})
            assert reply.status_code == status
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
        gc.enable()
    # A body that stayed would add to every step. What another thread allocates meanwhile adds to one.
    assert min(later - earlier for earlier, later in pairwise(held)) < len(content) / 2


def test_brackets_in_text_are_not_counted_as_lists(service):
    reply = service.delivery.post("/sessions", json={"person": "ada", "only": ['"[{\\' * 1000] * 100})
    assert reply.json()["error"] == "unknown_item"


def test_a_row_of_very_many_wrong_cells_is_refused_by_its_width(service):
    reply = service.admin.post("/bank/items", json={"items": [{f"c{number}": [] for number in range(5000)}]})
    assert reply.status_code == 422 and "at most 500 columns" in reply.text and "c499" not in reply.text


def test_every_list_of_every_request_stops_at_its_first_fault(service):
    def collections(schema):
        if isinstance(schema, dict) and schema.get("type") == "list":
            yield schema
        for part in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
            yield from collections(part)

    def models(base):
        return [base, *(model for derived in base.__subclasses__() for model in models(derived))]

    found = [(model, schema) for model in models(Message) for schema in collections(model.__pydantic_core_schema__)]
    assert found and [model for model, schema in found if not schema.get("fail_fast")] == []


@pytest.fixture(scope="module")
def impatient():
    with pytest.MonkeyPatch.context() as patch, hosted(shown_bank()) as running:
        patch.setattr(connections, "PATIENCE", PATIENCE)
        yield running


@contextmanager
def connected(service):
    with socket.create_connection(("127.0.0.1", int(service.url.rpartition(":")[2])), timeout=30) as connection:
        yield connection


def until_closed(connection):
    return connection.makefile("rb").read().decode()


@pytest.mark.parametrize(
    ("sent", "statuses"),
    [
        ("", []),
        ("POST /sess", ["408"]),
        (START, ["408"]),
        (ADMITTED + '{"person"', ["408"]),
        (HEALTH + "GET /hea", ["200", "408"]),
    ],
)
def test_a_silent_or_half_sent_connection_is_closed(impatient, sent, statuses):
    with connected(impatient) as connection:
        connection.sendall(sent.encode())
        assert [reply[:3] for reply in until_closed(connection).split("HTTP/1.1 ")[1:]] == statuses


@pytest.mark.parametrize(("first", "rest"), [(HEALTH, "\r\n"), (START + "\r\n", "{")])
def test_bytes_after_a_reply_do_not_keep_a_connection_open(impatient, first, rest):
    with connected(impatient) as connection:
        connection.sendall(first.encode())
        assert connection.recv(12) in (b"HTTP/1.1 200", b"HTTP/1.1 401")
        connection.sendall(rest.encode())
        assert until_closed(connection)


def test_a_trickle_is_cut_off(impatient):
    with connected(impatient) as connection, pytest.raises(ConnectionError):
        connection.sendall(ADMITTED.encode())
        for _ in range(99):
            time.sleep(PATIENCE / 4)
            connection.sendall(b" ")


def test_a_slow_reply_and_a_pause_between_requests_are_not_cut_off(impatient, monkeypatch):
    resume = SessionManager.resume
    monkeypatch.setattr(SessionManager, "resume", lambda *given: time.sleep(2 * PATIENCE) or resume(*given))
    with connected(impatient) as connection:
        connection.sendall(HEALTH.encode())
        time.sleep(2 * PATIENCE)
        headers = f"Host: x\r\nAuthorization: Bearer {DELIVERY}\r\nConnection: close"
        connection.sendall(f"GET /sessions/x HTTP/1.1\r\n{headers}\r\n\r\n".encode())
        assert [reply[:3] for reply in until_closed(connection).split("HTTP/1.1 ")[1:]] == ["200", "404"]


def test_endless_headers_are_refused(impatient):
    with connected(impatient) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nCookie: ".ljust(connections.LARGEST_HEADERS + 1, b"x"))
        assert until_closed(connection).startswith("HTTP/1.1 431")


def test_a_traceback_in_the_log_names_no_session(impatient):
    session = impatient.manager.start("ada").session
    error = KeyError(session)
    record = logging.LogRecord("tempocat", logging.ERROR, "", 0, "In %s", (session,), (KeyError, error, None))
    line = logs.JsonLines().format(record)
    assert "KeyError" in json.loads(line)["traceback"] and session[:24] not in line
