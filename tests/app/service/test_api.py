import json
import os
import re

import pytest
import schemathesis
from exams import bank, opened
from fastapi import Depends, FastAPI, HTTPException
from hosting import ADMIN, DELIVERY, client, figures, hosted, shown_bank, sit, threaded
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance
from servers import eventually

from tempocat import ConfigError, make_router

EXAMPLES = int(os.environ.get("SCHEMATHESIS_EXAMPLES", 6))


def started(service, person="ada", **conditions):
    step = service.delivery.post("/sessions", json={"person": person, **conditions}).raise_for_status().json()
    return step, f"/sessions/{step['session']}/responses"


def test_a_test_over_http_equals_one_in_python(service):
    last = sit(service.delivery, "ada", lambda item: item[-1] in "02468")
    with opened(shown_bank(), stop={"max_items": 6}, pretest={"per_session": 2}) as twin:
        step = twin.start("ada")
        while step.item:
            step = twin.respond(step.session, step.item.id, step.item.id[-1] in "02468", 10.0)
        expected = twin.result(step.session)
    result = service.admin.get(f"/sessions/{last['session']}/result").json()
    assert (last["ability"], result["score"], result["stop_reason"]) == (expected.ability, expected.score, "max_items")
    assert [(r["item"], r["correct"]) for r in result["responses"]] == [(r.item, r.correct) for r in expected.responses]


def test_next_attempts_and_their_history(service):
    ended = []
    for _ in range(2):
        step, _ = started(service, "a/da", attempt="next")
        invited = service.delivery.post("/invitations", json={"person": "a/da", "attempt": "next"}).json()
        assert invited["session"] == step["session"]
        ended.append(service.delivery.post(f"/sessions/{step['session']}/end").json())
    curve = service.delivery.post("/history", json={"person": "a/da"}).raise_for_status().json()
    assert [(each["attempt"], each["ability"]) for each in curve] == [
        (1, ended[0]["ability"]),
        (2, ended[1]["ability"]),
    ]
    assert curve[0]["ci_high"] == pytest.approx(1.96, abs=0.01)
    refused = service.delivery.post("/sessions", json={"person": "ada", "attempt": "last"})
    assert refused.status_code == 422 and "next" in refused.text


def test_every_request_can_be_sent_again(service):
    step, responses = started(service, extra_time=1.5, prior=[1, 0.5])
    assert (step["ability"], step["deadline"]) == (pytest.approx(1), service.clock.now + 45)
    service.clock.now += 5
    assert started(service)[0] == service.delivery.get(f"/sessions/{step['session']}").json() == step
    answer = {"item": step["item"]["id"], "correct": True, "seconds": 5}
    first, again = (service.delivery.post(responses, json=answer).json() for _ in range(2))
    assert first == again and first["answered"] == 1
    ended, again = (service.delivery.post(f"/sessions/{step['session']}/end").json() for _ in range(2))
    assert ended == again and (ended["stop_reason"], ended["score"], len(ended["responses"])) == ("ended", None, 1)


@pytest.mark.parametrize("wrong", [{}, {"correct": False}, {"correct": 6}, {"item": "nothing"}])
def test_the_short_way_and_the_router_give_the_same_reply(service, wrong):
    step, responses = started(service)
    answer = {"item": step["item"]["id"], "correct": True, "seconds": 5}
    service.delivery.post(responses, json=answer)
    body, kind = json.dumps(answer | wrong).encode(), {"Content-Type": "application/json"}
    short, routed = (service.delivery.post(responses, content=sent, headers=kind) for sent in (body, iter([body])))
    del short.headers["date"], routed.headers["date"]
    assert (short.status_code, short.content, short.headers) == (routed.status_code, routed.content, routed.headers)


def test_mistakes_get_their_status_and_cause_and_change_nothing(service):
    step, responses = started(service)
    item = step["item"]["id"]
    other = "i1" if item != "i1" else "i2"
    for path, body, status, error, cause in [
        (responses, f'{{"item": "{item}", "correct": 6}}', 422, "invalid_response", "correct must be"),
        (responses, f'{{"item": "{item}", "correct": "false"}}', 422, "invalid_request", "correct"),
        (responses, f'{{"item": "{item}"}}', 422, "invalid_request", "correct: Field required"),
        (responses, f'{{"item": "{item}", "correct": true, "second": 3}}', 422, "invalid_request", "second:"),
        (responses, f'{{"item": "{item}", "correct": true, "seconds": NaN}}', 422, "invalid_request", "finite"),
        (responses, f'{{"item": "{item}", "correct": true, "seconds": -1}}', 422, "invalid_request", "seconds"),
        (responses, f'{{"item": "{other}", "correct": true}}', 409, "conflict", f"awaits item '{item}'"),
        (responses, '{"item": "nothing", "correct": true}', 404, "unknown_item", "nothing"),
        ("/sessions/x/responses", '{"item": "i1", "correct": true}', 404, "unknown_session", "'x'"),
        (responses, '{"item"', 422, "invalid_request", "not valid JSON"),
        (responses, b'{"item": "\xff"}', 422, "invalid_request", "not valid JSON"),
        (responses, "[" * 10_000, 422, "invalid_request", "not valid JSON"),
        (responses, " " * 20_000, 413, "too_large", "16,384 bytes"),
        (responses, iter([b" " * 9000] * 2), 413, "too_large", "16,384 bytes"),
        ("/sessions", '{"person": "\\ud800"}', 422, "invalid_request", "person"),
        ("/sessions", '{"person": "ada", "untimed": true}', 409, "conflict", "already begun"),
        ("/nowhere", "{}", 404, "not_found", "/openapi.json"),
        ("/healthz", "{}", 405, "method_not_allowed", "/openapi.json"),
    ]:
        reply = service.delivery.post(path, content=body, headers={"Content-Type": "application/json"})
        assert (reply.status_code, reply.json()["error"]) == (status, error), body
        assert cause in reply.json()["detail"]
    assert service.delivery.get(f"/sessions/{step['session']}").json() == step


def test_each_call_takes_just_the_tokens_that_openapi_names(service):
    examinee = service.delivery.post("/invitations", json={"person": "ada"}).json()["token"]
    tokens = {"delivery": DELIVERY, "admin": ADMIN, "examinee": examinee}
    paths, unguarded = service.nobody.get("/openapi.json").json()["paths"], []
    for path, method, call in ((path, *each) for path, calls in paths.items() for each in calls.items()):
        roles = {role for scheme in call.get("security", ()) for role in scheme}
        if not roles:
            unguarded.append(path)
            continue
        assert ("examinee" in roles) == path.startswith("/examinee")
        for role, token in [*tokens.items(), (None, ""), (None, DELIVERY[:-1]), (None, "W" + examinee)]:
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            body = {"item": "nothing", "correct": True}
            reply = service.nobody.request(method, re.sub("{.*}", "x", path), json=body, headers=headers)
            refused = reply.status_code if reply.status_code in (401, 403) else None
            assert refused == (None if role in roles else 403 if role else 401), (path, role)
            assert not token or token not in reply.text
    assert unguarded == ["/healthz"]


def test_an_outage_is_a_503_and_service_resumes(redis_server, capsys):
    redis_server.kill()
    redis_server.settings += ["--requirepass", "hunter2-secret"]
    redis_server.start()
    with hosted(shown_bank(), redis_server.url.replace("//", "//:hunter2-secret@")) as service:
        step, responses = started(service)
        answer = {"item": step["item"]["id"], "correct": True, "seconds": 5}
        redis_server.kill()
        replies = [service.delivery.post(responses, json=answer), service.nobody.get("/healthz")]
        for reply in replies:
            assert (reply.status_code, reply.json()["error"]) == (503, "store_unavailable")
            assert reply.headers["retry-after"]
        assert [str(redis_server.port) in reply.text for reply in replies] == [True, False]
        assert figures(service.admin)["tempocat_store_up"] == 0
        redis_server.start()
        eventually(lambda: service.nobody.get("/healthz").is_success)  # Redis first loads its file
        assert service.delivery.post(responses, json=answer).json()["answered"] == 1
        assert service.nobody.get("/healthz").json() == {"status": "ok"}
    log = capsys.readouterr().err
    assert "store_unavailable" in log
    assert not any(secret in log + replies[0].text for secret in ("hunter2", DELIVERY, ADMIN))


def test_the_router_works_in_a_hosts_app_and_under_its_dependencies():
    closed = False

    async def opening_hours():
        if closed:
            raise HTTPException(423, "closed")

    app = FastAPI()
    with opened(shown_bank(), stop={"max_items": 3}) as manager:
        router = make_router(manager, delivery_token=DELIVERY, admin_token=ADMIN)
        app.include_router(router, prefix="/exams/algebra", dependencies=[Depends(opening_hours)])
        with threaded(app) as url, client(f"{url}/exams/algebra", DELIVERY) as delivery:
            last = sit(delivery, "ada")
            assert last["ability"] == manager.result(last["session"]).ability
            assert delivery.get("/sessions/x").json()["error"] == "unknown_session"
            assert delivery.get("/bank/items").status_code == 403
            assert "/exams/algebra/sessions" in delivery.get(f"{url}/openapi.json").json()["paths"]
            closed = True
            assert delivery.post("/sessions/x/responses", json={"item": "i1", "correct": True}).status_code == 423


def test_a_hosts_own_refusal_keeps_its_status_whatever_caused_it():
    async def logged_in():
        raise HTTPException(401, "log in first") from ValueError("no cookie")

    app = FastAPI()
    with opened(bank(5)) as manager:
        router = make_router(manager, delivery_token=DELIVERY, admin_token=ADMIN)
        app.include_router(router, dependencies=[Depends(logged_in)])
        with threaded(app) as url, client(url, DELIVERY) as delivery:
            reply = delivery.post("/sessions", json={"person": "ada"})
    assert (reply.status_code, reply.json()) == (401, {"detail": "log in first"})


def test_operation_ids_differ_between_routers_and_are_short_in_the_server(service):
    def operation_ids(url):
        paths = client(url).get("/openapi.json").json()["paths"]
        return [call["operationId"] for calls in paths.values() for call in calls.values()]

    app = FastAPI()
    for prefix in ("/algebra", "/reading"):
        app.include_router(make_router(service.manager, delivery_token=DELIVERY, admin_token=ADMIN), prefix=prefix)
    with threaded(app) as url:
        assert len(set(operation_ids(url))) == 2 * len(operation_ids(service.url))
    assert {"start", "respond"} <= set(operation_ids(service.url))


@pytest.mark.parametrize("token", ["", "short", "has a space in the middle", None, ADMIN])
def test_an_unfit_token_is_refused(token):
    with opened(bank(5)) as manager, pytest.raises(ConfigError, match="delivery token"):
        make_router(manager, delivery_token=token, admin_token=ADMIN)


def test_schemathesis_finds_no_server_error(service):
    """Known ids are mixed in, so that generated requests get past the look-ups."""
    session, examinee = (
        sit(service.delivery, "ada")["session"],
        service.delivery.post("/invitations", json={"person": "bo"}),
    )
    tokens = {"delivery": DELIVERY, "admin": ADMIN, "examinee": examinee.json()["token"]}
    schema, reached = schemathesis.openapi.from_dict(service.nobody.get("/openapi.json").json()), set()
    checks = [not_a_server_error, status_code_conformance, response_schema_conformance]
    for operation in (each.ok() for each in schema.get_all_operations()):
        [role] = operation.definition.raw.get("security", [["admin"]])[0]

        @settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
        @given(
            operation.as_strategy() | operation.as_strategy(generation_mode=schemathesis.GenerationMode.NEGATIVE),
            st.booleans(),
        )
        def attempt(token, case, known):
            if known and case.path_parameters and "session" in case.path_parameters:
                case.path_parameters["session"] = session
            if known and isinstance(case.body, dict):
                case.body |= {
                    name: value for name, value in {"item": "i1", "items": ["i2"]}.items() if name in case.body
                }
            reply = case.call(service.url, headers={"Authorization": f"Bearer {token}"})
            case.validate_response(reply, checks=checks)
            reached.add(reply.status_code)

        attempt(tokens[role])
    assert reached >= {200, 404, 422}
