import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hosting import OPTIONS, client, hosted, key_of, shown_bank

from tempocat import Item
from tempocat.engine.operations import Operations
from tempocat.errors import ConfigError
from tempocat.service.demo import arithmetic
from tempocat.service.pages import questions, read_words


def invited(service, person="ada", **conditions):
    invitation = service.delivery.post("/invitations", json={"person": person, **conditions}).raise_for_status().json()
    return client(service.url, invitation["token"]), invitation["session"]


def answer(own, screen, option, seconds=None):
    pick = {"turn": screen["question"]["turn"], "option": option, "seconds": seconds}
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


def test_an_examinee_cannot_send_a_mark_or_a_delay(service):
    own, session = invited(service)
    own.post("/examinee/begin")
    for extra in ({"correct": True}, {"delay": 5}, {"session": session}, {"option": 4}, {"option": -1}):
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
        assert again["question"] == first["question"] | {"seconds_left": 40, "elapsed": 20}
    second = answer(own, first, 0)
    assert answer(own, first, 1) == second
    service.clock.now += 3600
    assert own.get("/examinee").json()["question"] == second["question"] | {"seconds_left": 0, "elapsed": 3600}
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
        ("4, 5", "4", "2 to 12"),
        ("4|4", "4", "different"),
        ("4||5", "4", "different"),
        ("4|" + "x" * 257, "4", "longer"),
    ],
)
def test_options_and_keys(options, key, cause):
    found = questions.page_error(Item("q", attributes={"prompt": "?", "options": options, "key": key}))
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
        assert questions.page_error(item) is None and item.attributes["key"] == str(value)


def test_a_browsers_clock_is_never_scored_and_its_delays_are_bounded_and_on_record(service, tmp_path):
    own, session = invited(service)
    screen = own.post("/examinee/begin").json()
    cases = [  # the seconds on the server's clock and on the browser's; the time and the delay on record
        (10, 8.5, 10, 0),  # a round trip
        (35, 31, 30, 0),  # late on both clocks
        (31, 21, None, 10),
        (100, 1, 30, 99),  # more than is left of the 90 s
        (30.5, 29.5, None, 1),
        (20, 0.1, None, 19.9),
        (20, 0.1, 20, 19.9),  # the fourth
        (5, 20, 5, 0),
    ]
    for elapsed, claimed, _, _ in cases:
        service.clock.now += elapsed
        screen = answer(own, screen, key_of(screen["question"]["prompt"]), claimed)
    Operations(service.manager).export_responses(tmp_path / "out.csv")
    replied = service.delivery.get(f"/sessions/{session}/result").json()["responses"]
    for rows in (replied, pl.read_csv(tmp_path / "out.csv").to_dicts()):
        assert [(row["seconds"], row["delay"]) for row in rows] == [case[2:] for case in cases]
        assert [bool(row["delayed"]) for row in rows] == [case[3] > 0 for case in cases]
        assert [bool(row["timeout"]) for row in rows] == [case[2] == 30 for case in cases]


def test_a_hosts_delay_is_not_charged_to_the_whole_tests_clock():
    with hosted(shown_bank(new=0), stop={"max_seconds": 20}) as service:
        step = service.manager.start("ada")
        service.clock.now += 25
        sent = {"item": step.item.id, "correct": True, "delay": 21}
        assert service.delivery.post(f"/sessions/{step.session}/responses", json=sent).json()["item"]
        assert service.manager.result(step.session).responses[0].delayed


@pytest.mark.parametrize(("new", "answered", "state"), [(0, 1, "expired"), (0, 2, "finished"), (1, 3, "finished")])
def test_someone_who_closes_the_page_on_the_last_question_gets_a_score(new, answered, state):
    items = shown_bank(new=0) + shown_bank(0, new, limit=None)
    with hosted(items, stop={"max_items": 3}, pretest={"placement": "end"}) as service:
        own, session = invited(service)
        screen = own.post("/examinee/begin").json()
        for _ in range(answered):
            service.clock.now += 9
            screen = answer(own, screen, key_of(screen["question"]["prompt"]))
        assert own.post("/examinee/timeouts", json={"turn": answered}).json() == screen  # there is time left
        service.clock.now += 90_000
        service.manager.tend()
        assert own.get("/examinee").json()["state"] == state
        assert (service.manager.result(session).score is not None) == (state == "finished")


def test_a_begun_attempt_is_invited_again_only_on_its_own_conditions(service):
    invited(service, extra_time=1.5)[0].post("/examinee/begin")
    for conditions, status in [
        ({}, 200),
        ({"extra_time": 1.5}, 200),
        ({"extra_time": 2}, 409),
        ({"untimed": True}, 409),
    ]:
        for path in ("/invitations", "/sessions"):
            assert service.delivery.post(path, json={"person": "ada", **conditions}).status_code == status


def test_the_link_of_an_archived_or_erased_attempt_says_so(service, tmp_path):
    own, _ = invited(service)
    own.post("/examinee/begin")
    service.clock.now += 90_000
    service.manager.tend()
    operations = Operations(service.manager)
    operations.archive(tmp_path / "archive.db")
    assert own.get("/examinee").json()["state"] == "archived"
    operations.erase("ada")
    assert own.post("/examinee/begin").json()["state"] == "erased" and not list(service.manager._store.sessions())
    assert invited(service)[0].post("/examinee/begin").json()["state"] == "question"


@pytest.mark.parametrize(("scored", "pretest"), [(30.0, None), (None, 30.0)])
def test_a_pretest_item_has_a_clock_only_if_the_scored_ones_do(scored, pretest):
    items = shown_bank(new=0, limit=scored) + shown_bank(0, 1, pretest)
    with hosted(items, stop={"max_items": 2}, pretest={"per_session": 1}) as service:
        own, session = invited(service)
        screen = own.post("/examinee/begin").json()
        while question := screen["question"]:
            assert question["time_limit"] == scored
            service.clock.now += 40
            screen = answer(own, screen, key_of(question["prompt"]), 40)
        responses = service.manager.result(session).responses
        assert [bool(response.correct) for response in responses] == [not scored] * 3


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"picture": "a.png", "option_pictures": "a.png | a.png"}, None),
        ({"picture": "b.png"}, "is not in"),
        ({"picture": "../a.png"}, "outside"),
        ({"picture": "bank.csv"}, "must end in"),
        ({"picture": "large.png", "option_pictures": "a.png | large.png"}, "the limit is"),
        ({"option_pictures": "a.png"}, "2 options and 1"),
    ],
)
def test_pictures_come_from_their_folder_alone(tmp_path, columns, cause):
    (folder := tmp_path / "pictures").mkdir()
    for path in (folder / "a.png", folder / "bank.csv", tmp_path / "a.png", folder / "large.png"):
        path.write_bytes(bytes(600_000 if path.stem == "large" else 10))
    found = questions.page_error(Item("q", attributes={"Prompt": "?", "Options": "x|y", "KEY": "x"} | columns), folder)
    assert found is None if cause is None else cause in found


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('begun = "Los"', "begin"),
        ('length = "Viele"', "{count}"),
        ('direction = "up"', "direction"),
        ('letters = "AB"', "12"),
    ],
)
def test_a_slip_in_a_file_of_words_is_named(tmp_path, line, cause):
    (path := tmp_path / "words.toml").write_text(line)
    with pytest.raises(ConfigError, match=r"words\.toml") as raised:
        read_words(path)
    assert cause in str(raised.value)
