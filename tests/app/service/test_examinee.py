import json
from dataclasses import replace

import numpy as np
import pytest
from hosting import OPTIONS, client, hosted, key_of, shown_bank

from tempocat import Item
from tempocat.service import questions
from tempocat.service.demo import arithmetic


def invited(service, person="ada", **conditions):
    invitation = service.delivery.post("/invitations", json={"person": person, **conditions}).raise_for_status().json()
    return client(service.url, invitation["token"]), invitation["session"]


def answer(own, screen, option):
    pick = {"turn": screen["question"]["turn"], "option": option}
    return own.post("/examinee/answers", json=pick).raise_for_status().json()


def test_the_server_marks_and_times_and_tells_nothing(service):
    own, session = invited(service)
    assert own.get("/examinee").json()["state"] == "ready"
    service.clock.now += 1000
    screens = [own.post("/examinee/begin").json()]
    while question := screens[-1]["question"]:
        service.clock.now += question["number"]
        screens.append(answer(own, screens[-1], (key_of(question["prompt"]) + question["number"] % 2) % 4))
    responses = service.manager.result(session).responses
    assert [(r.correct, r.seconds) for r in responses] == [(number % 2 == 0, number) for number in range(1, 9)]
    assert sum(r.pretest for r in responses) == 2 and {r.choice for r in responses} <= set(OPTIONS)
    # Whatever the item and the answers so far, only these differ.
    alike = {
        json.dumps(each | {"question": each["question"] | {"turn": 0, "number": 0, "prompt": ""}})
        for each in screens[:-1]
    }
    assert len(alike) == 1
    assert (screens[-1]["state"], screens[-1]["score"]) == ("finished", None)


def test_an_examinee_cannot_send_a_mark_or_a_time(service):
    own, session = invited(service)
    own.post("/examinee/begin")
    for extra in ({"correct": True}, {"seconds": 0.1}, {"session": session}, {"option": 4}, {"option": -1}):
        assert own.post("/examinee/answers", json={"turn": 0, "option": 0} | extra).status_code == 422
    assert own.post("/examinee/answers", json={"turn": 1, "option": 0}).status_code == 409
    assert service.manager.result(session).responses == ()


def test_a_token_does_not_open_another_test_with_the_same_delivery_token(service):
    own, _ = invited(service)
    with hosted(shown_bank(), name="other") as other:
        assert own.get(f"{other.url}/examinee").status_code == 401


def test_the_clock_runs_through_reloads_and_the_first_answer_stands(service):
    own, session = invited(service, extra_time=2)
    first = own.post("/examinee/begin").json()
    service.clock.now += 20
    for again in (own.get("/examinee").json(), own.post("/examinee/begin").json()):
        assert again["question"] == first["question"] | {"seconds_left": 40}
    second = answer(own, first, 0)
    assert answer(own, first, 1) == second
    service.clock.now += 3600
    assert own.get("/examinee").json()["question"] == second["question"] | {"seconds_left": 0}
    assert answer(own, second, key_of(second["question"]["prompt"]))["question"]["seconds_left"] == 60
    kept, late = service.manager.result(session).responses
    assert (kept.choice, kept.seconds, late.timeout, late.correct) == (OPTIONS[0], 10, True, False)


def test_a_withdrawn_question_is_replaced_and_an_answer_to_it_does_not_go_to_the_next(service):
    own, session = invited(service)
    first = own.post("/examinee/begin").json()
    service.manager.withdraw(service.manager.resume(session).item.id)
    second = own.get("/examinee").json()
    assert second["question"]["number"] == 1 and second["question"]["prompt"] != first["question"]["prompt"]
    assert answer(own, first, 0) == second


def test_an_invitation_expires_only_if_it_is_not_begun(service):
    (early, _), (late, _) = invited(service, valid_for=10), invited(service, "bo", valid_for=10)
    early.post("/examinee/begin")
    service.clock.now += 11
    assert early.get("/examinee").json()["state"] == "question"
    assert late.post("/examinee/begin").json()["error"] == "invitation_expired"
    service.clock.now += 90_000
    assert early.get("/examinee").json()["state"] == "expired"


def test_a_bank_that_the_page_cannot_show_is_refused_and_examinees_are_not_told_which_item(service):
    own, _ = invited(service)
    service.manager.add([Item("bare", 1.0, 0.0)])
    refused = service.delivery.post("/invitations", json={"person": "bo"})
    assert refused.status_code == 409 and "'bare': it has no prompt" in refused.text
    assert own.post("/examinee/begin").status_code == 409 and "bare" not in own.get("/examinee").text


@pytest.mark.parametrize(
    ("options", "key", "cause"),
    [
        ("4 | 5", "4", None),
        (r"\|x\| | x", r"\|x\|", None),
        ("a|b|c", "a|c", None),
        ("4|5", "A", "not the text"),
        ("4|5", "1", "not the text"),
        ("4, 5", "4", "2 to 9"),
        ("4|4", "4", "different"),
        ("4||5", "4", "different"),
        ("4|" + "x" * 257, "4", "longer"),
    ],
)
def test_options_and_keys(options, key, cause):
    found = questions.fault(Item("q", attributes={"prompt": "?", "options": options, "key": key}))
    assert found is None if cause is None else cause in found


@pytest.mark.parametrize(
    ("change", "conditions", "scoring"),
    [
        ({}, {}, "signed"),
        ({}, {"untimed": True}, "accuracy"),
        ({"guessing": 0.25}, {}, "accuracy"),
        ({"credits": (0.0, 1.0)}, {}, "unsigned"),
    ],
)
def test_the_rule_that_is_explained_is_the_scored_items(change, conditions, scoring):
    items = [replace(item, **change, model=None) if item.discrimination else item for item in shown_bank()]
    with hosted(items) as service:
        assert invited(service, **conditions)[0].get("/examinee").json()["rules"]["scoring"] == scoring


def test_the_demos_sums_are_keyed_rightly():
    for item in arithmetic(np.random.default_rng(0)):
        left, sign, right = item.attributes["prompt"].split()
        value = {"+": np.add, "−": np.subtract, "×": np.multiply}[sign](int(left), int(right))
        assert questions.fault(item) is None and item.attributes["key"] == str(value)
