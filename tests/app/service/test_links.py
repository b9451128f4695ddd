"""Examinees' tokens: who can make them, what they show, and where they work."""

import hmac
import json
import logging
from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextlib import closing, contextmanager
from hashlib import sha256

import pytest
from exams import opened
from fastapi import FastAPI
from hosting import ADMIN, DELIVERY, client, shown_bank, sit, threaded
from servers import eventually

from tempocat import Operations, make_router
from tempocat.service import links
from tempocat.service.server.worker import Worker, WorkerConfig
from tempocat.service.tokens import Role, stored_verifier
from tempocat.stores import open_store

TICKET = links.Claims("ada", 1, 1.0, False, 9_999_999_999)
GENERATED = "delivery_" + "x" * 32


@contextmanager
def served(store, delivery=None):
    """A server's address. Without `delivery` it knows only what the store holds."""
    manager = opened(shown_bank(), store)
    verifier, _ = stored_verifier(
        manager.shared_values(), manager.config.name, {Role.DELIVERY: delivery, Role.ADMIN: ADMIN}
    )
    with threaded(Worker(WorkerConfig(lambda: manager, verifier, quiet=True))) as url:
        yield url


@pytest.fixture
def test_name(sqlite_path):
    """Of a test whose store holds the digest of `GENERATED`, and no more, as one of 0.1.0 does."""
    with opened(shown_bank(), sqlite_path) as manager:
        manager._store.put("token-delivery", sha256(GENERATED.encode()).digest())
        return manager.config.name


def invite(url, delivery, person):
    return client(url, delivery).post("/invitations", json={"person": person}).raise_for_status().json()["token"]


def begin(url, token):
    return client(url, token).post("/examinee/begin").status_code


def as_in_format_1(test, digest):
    claims = urlsafe_b64encode(json.dumps(TICKET).encode()).rstrip(b"=")
    signature = hmac.digest(hmac.digest(digest, test.encode(), "sha256"), claims, "sha256")[:18]
    return (claims + b"." + urlsafe_b64encode(signature)).decode()


def test_a_link_works_on_every_server_of_the_store_and_after_a_restart(sqlite_path, test_name):
    with served(sqlite_path) as first, served(sqlite_path) as second:
        token = invite(first, GENERATED, "ada")
        assert begin(second, token) == 200
    with served(sqlite_path) as restarted:
        assert begin(restarted, token) == 200


def test_new_tokens_reach_a_server_that_is_running(sqlite_path, test_name):
    with served(sqlite_path) as url, closing(open_store(sqlite_path, test_name)) as store:
        link = invite(url, GENERATED, "ada")
        _, made = stored_verifier(store, test_name, {}, renew=True)
        eventually(lambda: client(url, GENERATED).get("/metrics").status_code == 401)
        assert [begin(url, token) for token in (link, invite(url, made[Role.DELIVERY], "ada"))] == [401, 200]
        assert client(url, ADMIN).get("/metrics").status_code == 200  # this server's own, and not the store's


def test_nothing_in_a_backup_makes_a_link(sqlite_path, test_name, tmp_path):
    with served(sqlite_path) as url, opened(shown_bank(), sqlite_path) as manager:
        genuine = invite(url, GENERATED, "bo")
        Operations(manager).backup(tmp_path / "backup.sqlite")
        with closing(open_store(tmp_path / "backup.sqlite", test_name)) as backup:
            blobs = backup.dump().blobs
        digest = blobs["token-delivery"]
        edited = links.decrypt(genuine, test_name, digest).replace(b'"bo"', b'"cy"')
        signed = [edited, *(links.sign(TICKET, test_name, blob.hex()) for blob in blobs.values())]
        made = [as_in_format_1(test_name, digest), *(links.encrypt(each, test_name, digest) for each in signed)]
        assert {begin(url, token) for token in made} == {401}
        assert begin(url, genuine) == 200


def test_a_link_shows_neither_the_person_nor_the_length_of_their_id(service):
    people = ["al", "ada.lovelace@example.org"]
    tokens = [invite(service.url, DELIVERY, person) for person in people]
    assert len(tokens[0]) == len(tokens[1])
    assert b"lovelace" not in urlsafe_b64decode(tokens[1] + "==")
    assert invite(service.url, DELIVERY, "al") == tokens[0]


@pytest.mark.parametrize(("delivery", "status"), [(DELIVERY, 200), (GENERATED, 401)])
def test_a_link_of_format_1_works_if_no_store_held_its_key(sqlite_path, test_name, delivery, status):
    with served(sqlite_path, delivery) as url:
        assert begin(url, as_in_format_1(test_name, sha256(delivery.encode()).digest())) == status


def test_a_hosts_access_log_cannot_confirm_a_guess_at_a_person(caplog):
    app = FastAPI()
    with opened(shown_bank(), stop={"max_items": 2}) as manager, caplog.at_level(logging.INFO, "uvicorn.access"):
        app.include_router(make_router(manager, delivery_token=DELIVERY, admin_token=ADMIN))
        with threaded(app) as url, client(url, DELIVERY) as delivery:
            session = sit(delivery, "ada")["session"]
    logged = " ".join(record.getMessage() for record in caplog.records if record.name == "uvicorn.access")
    assert "/sessions/SESSION/responses" in logged and session[:12] not in logged
