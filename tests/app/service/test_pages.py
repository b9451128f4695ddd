"""The test page, in a browser."""

import itertools
from dataclasses import replace
from statistics import NormalDist

import pytest
from browsers import firefox, fits, tls_proxy
from fastapi import FastAPI
from hosting import ADMIN, DELIVERY, hosted, key_of, shown_bank, threaded
from playwright.sync_api import expect

from tempocat import Item, make_router
from tempocat.bank.files import read_bank
from tempocat.errors import StoreUnavailableError
from tempocat.service.pages import questions

MARKUP = "<img src=x onerror=alert(1)>"
PASSAGE = "A line of a long passage.\n" * 80
_people = itertools.count()


@pytest.fixture(scope="module")
def plain():
    """Three questions, under a long passage."""
    with hosted(with_columns(text=PASSAGE), stop={"max_items": 3}) as service:
        yield service


@pytest.fixture
def page(page):
    """Its clock moves only when a test moves it."""
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 3600)
    return page


def with_columns(**columns):
    return [replace(item, attributes=item.attributes | columns) for item in shown_bank(new=0)]


def invite(service):
    return service.delivery.post("/invitations", json={"person": f"p{next(_people)}"}).raise_for_status().json()


def begin(page, service, root=None):
    """Returns a function that gives the responses on record."""
    invitation = invite(service)
    page.goto(f"{root or service.url}/{invitation['link']}")
    page.click("#begin")
    reach(page, 1)
    return lambda: service.manager.result(invitation["session"]).responses


def reach(page, number):
    """Wait for a question, and until it takes answers."""
    expect(page.locator("#count")).to_contain_text(f"{number} of")
    page.clock.fast_forward(500)


def wait(page, service, seconds):
    service.clock.now += seconds
    page.clock.fast_forward(int(1000 * seconds))


def right_key(page):
    return "abcd"[key_of(page.inner_text("#prompt"))]


def test_a_whole_test_by_keyboard_and_touch_ends_on_a_result_with_a_meaning(page):
    stop = {"max_items": 4, "cut_scores": [-3.0], "max_seconds": 90}
    with hosted(with_columns(text=MARKUP), show_scores=True, stop=stop) as service:
        invitation = invite(service)
        page.goto(f"{service.url}/{invitation['link']}")
        expect(page.get_by_text("You lose them")).to_be_visible()
        expect(page.get_by_text("You have 1 minute, 30 seconds for the whole test")).to_be_visible()
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        for number, way in enumerate(["letter", "arrows", "tap", "skip"], 1):
            reach(page, number)
            assert fits(page) and page.inner_text("#text") == MARKUP
            minutes, seconds = map(int, page.inner_text("#whole-left").split(":"))
            assert 60 * minutes + seconds == pytest.approx(90 - 12 * (number - 1), abs=1)
            key = key_of(page.inner_text("#prompt"))
            wait(page, service, 12)
            if way in ("tap", "skip"):
                (page.locator("#options button").nth(key) if way == "tap" else page.locator("#skip")).tap()
                continue
            for name in [right_key(page)] if way == "letter" else ["Tab", *["ArrowDown"] * key, "Enter"]:
                page.keyboard.press(name)
        expect(page.locator("#over")).to_contain_text("You have had all the questions.")
        result = service.manager.result(invitation["session"])
        assert [response.correct for response in result.responses] == [True, True, True, None]
        assert [response.seconds for response in result.responses] == [12] * 4
        assert float(page.inner_text("#score")) == pytest.approx(result.score, abs=0.005)
        assert int(page.inner_text("#rank")) == round(100 * NormalDist().cdf(result.score))
        assert page.inner_text("#decision") == "You passed."


def test_a_timeout_waits_for_continue_except_on_the_last_question(page, plain):
    responses = begin(page, plain)
    prompt = page.inner_text("#prompt")
    plain.clock.now += 15
    page.reload()
    reach(page, 1)
    assert page.inner_text("#prompt") == prompt and 0 < int(page.inner_text("#points")) <= 50
    wait(page, plain, 10)
    expect(page.get_by_role("alert")).to_contain_text("seconds left for this question")
    with page.expect_response("**/timeouts"):
        wait(page, plain, 5)
    expect(page.locator("#late")).to_be_visible()
    assert page.inner_text("#points") == "0" and responses() == ()
    wait(page, plain, 1)
    page.keyboard.press("Enter")
    reach(page, 2)
    page.keyboard.press(right_key(page))
    reach(page, 3)
    wait(page, plain, 30)
    expect(page.get_by_text("You have finished")).to_be_visible()
    assert [response.timeout for response in responses()] == [True, False, True]


@pytest.mark.parametrize("lost", ["network", "store", "page"])
def test_a_pick_that_an_outage_holds_past_the_limit_counts_on_accuracy(page, plain, monkeypatch, lost):
    def fail(*_):
        raise StoreUnavailableError("no store")

    responses = begin(page, plain)
    wait(page, plain, 21)
    if lost == "store":
        monkeypatch.setattr(plain.manager._store, "load", fail)
    else:
        page.route("**/answers", lambda route: route.abort())
    page.keyboard.press(right_key(page))
    page.mouse.wheel(0, 600)
    expect(page.get_by_text("Your answer is kept")).to_be_in_viewport()
    plain.clock.now += 10
    monkeypatch.undo()
    page.unroute_all()
    page.reload() if lost == "page" else page.clock.fast_forward(1000)
    reach(page, 2)
    [response] = responses()
    assert (response.correct, response.timeout, response.seconds, response.delayed) == (True, False, None, True)
    assert response.delay == pytest.approx(9.5, abs=0.1)


def test_a_question_whose_reply_is_lost_gets_its_whole_clock(page, plain):
    responses = begin(page, plain)
    wait(page, plain, 5)
    page.route("**/answers", lambda route: (route.fetch(), route.abort()))
    page.keyboard.press("a")
    expect(page.get_by_text("out of reach")).to_be_visible()
    page.unroute_all(behavior="wait")
    wait(page, plain, 20)
    for _ in range(2):
        reach(page, 2)
        assert int(page.inner_text("#seconds")) > 25 and page.is_hidden("#stake")
        page.reload()
    reach(page, 2)
    wait(page, plain, 20)
    page.keyboard.press(right_key(page))
    reach(page, 3)
    first, second = responses()
    assert (first.seconds, first.delayed, second.correct, second.seconds, second.delayed) == (
        5,
        False,
        True,
        None,
        True,
    )


def test_no_answer_is_given_that_was_not_meant_and_the_place_is_kept(page, plain):
    responses = begin(page, plain)
    assert page.evaluate("document.activeElement.textContent") == PASSAGE  # what a screen reader announces
    page.locator("#options button").first.click()
    expect(page.locator("#count")).to_contain_text("2 of")
    page.clock.fast_forward(400)
    page.locator("#options button").first.click()
    page.clock.fast_forward(1000)
    page.evaluate("scrollTo(0, 0)")
    for name in ("3", "ArrowDown", "ArrowDown", "Space"):
        page.keyboard.press(name)
    expect(page.locator("header")).not_to_be_in_viewport()
    expect(page.get_by_role("timer", name="Time left for this question")).to_be_in_viewport(ratio=1)
    with page.expect_response("**/examinee") as looked:
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    looked.value.finished()
    assert page.evaluate("scrollY") > 0 and len(responses()) == 1
    expect(page.locator("#options button").first).to_be_enabled()


def test_text_is_shown_as_typed_and_no_key_is_another_options_text(page):
    code = ["if a:\n    b()\nc()", "if a:\n    b()\n    c()"]
    columns = {"prompt": "Python هي لغة برمجة؟", "options": " | ".join([*code, "A"]), "key": "A"}
    with hosted(with_columns(**columns, text="שלום עולם\nHello, world")) as service:
        begin(page, service)
        assert page.locator("#options .typed").all_inner_texts() == [*code, "A"]
        assert page.locator("kbd").all_inner_texts() == ["1", "2", "3"]
        directions = page.locator("#prompt, #text span, #options .typed").evaluate_all(
            "parts => parts.map(part => getComputedStyle(part).direction)"
        )
        assert directions == ["rtl", "ltr", "rtl", "ltr", "ltr", "ltr"]


@pytest.mark.parametrize("bar", ["|", " | ", "| "])
def test_a_banks_passage_and_options_keep_the_indentation_of_their_first_line(bar):
    code = ["    a()\n    b()", "    a()\nb()", "a()\n    c()", "  d()\n  e()"]
    [item] = read_bank({"item": ["q"], "prompt": ["Which?"], "text": [code[0]], "options": [bar.join(code)]})
    assert (questions.cell(item, "text"), questions.typed_options(item)) == (code[0], code)


def test_likert_items_with_pictures_in_another_language_under_a_hosts_prefix(page, tmp_path):
    (tmp_path / "face.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg" width="900" height="40"/>')
    (words := tmp_path / "de.toml").write_text('language = "de"\nbegin = "<Los>"\nfinished = "Fertig"')
    columns = {
        "prompt": "Wie oft?",
        "options": "nie|selten|oft|immer",
        "picture": "face.svg",
        "picture_text": "Gesicht",
    }
    items = [Item(f"q{n}", 1.5, 0.0, steps=(-1, 0, 1), model="grm", attributes=columns) for n in range(2)]
    with hosted(items) as service:
        app, tokens = FastAPI(), {"delivery_token": DELIVERY, "admin_token": ADMIN}
        app.include_router(make_router(service.manager, **tokens, words=words, pictures=tmp_path), prefix="/exams/1")
        with threaded(app) as url:
            invitation = service.delivery.post(f"{url}/exams/1/invitations", json={"person": "ada"}).json()
            page.goto(f"{url}/exams/1/{invitation['link']}")
            expect(page.get_by_text("no right or wrong answers")).to_be_visible()
            page.get_by_role("button", name="<Los>").click()
            for number, option in enumerate(["immer", "selten"], 1):
                reach(page, number)
                expect(page.get_by_alt_text("Gesicht")).to_have_js_property("naturalWidth", 900)
                assert fits(page) and page.is_hidden("#skip") and "face" not in page.content()
                page.get_by_role("button", name=option).click()
            expect(page.get_by_role("heading")).to_have_text("Fertig")
        assert page.get_attribute("html", "lang") == "de"
        assert [response.answer for response in service.manager.result(invitation["session"]).responses] == [3, 1]


def test_addresses_as_people_type_them_behind_a_tls_proxy_that_fails(page, plain, tmp_path):
    token = invite(plain)["token"]
    with tls_proxy(tmp_path, plain.url) as proxy:
        for path, heading in [
            ("", "This test needs a personal link"),
            ("test/#torn", "This link does not open a test"),
            ("dashboard/", "Dashboard"),
            (f"test%23{token}", "Before you begin"),
        ]:
            page.goto(f"{proxy.url}/{path}")
            expect(page.get_by_role("heading", level=1)).to_have_text(heading)
        for number, status in enumerate([502, 404], 1):
            proxy.status = status
            page.click("#begin") if number == 1 else page.keyboard.press("a")
            expect(page.get_by_text("out of reach")).to_be_visible()
            proxy.status = None
            page.clock.fast_forward(1000)
            reach(page, number)


def test_both_pages_in_firefox(plain, tmp_path):
    invitation = invite(plain)
    with firefox(tmp_path) as tab:
        tab.goto(f"{plain.url}/{invitation['link']}")
        tab.shows("Before you begin")
        tab.evaluate("document.getElementById('begin').click()")
        for number in (1, 2, 3):
            prompt = tab.shows(f"Question {number} of").partition("Which way")[2]
            tab.evaluate("new Promise((resume) => setTimeout(resume, 550))")  # a new question takes no answer at once
            tab.press("abcd"[key_of(prompt)])
        tab.shows("You have finished")
        assert [response.correct for response in plain.manager.result(invitation["session"]).responses] == [True] * 3
        tab.goto(f"{plain.url}/dashboard#{ADMIN}")
        tab.shows("Sessions finished")


def test_a_respondent_may_decline_a_question_where_the_config_allows_it(page):
    columns = {"prompt": "I felt tired.", "options": "Never | Sometimes | Always"}
    items = [Item(f"q{n}", 1.5, steps=(-1, 1), model="grm", attributes=columns) for n in range(4)]
    with hosted(items, stop={"max_items": 2}, score={"skips": "missing"}) as service:
        invitation = invite(service)
        page.goto(f"{service.url}/{invitation['link']}")
        expect(page.get_by_text("You may leave any question unanswered")).to_be_visible()
        page.click("#begin")
        for number, button in ((1, "Sometimes"), (2, "I prefer not to answer"), (2, "Sometimes")):
            expect(page.locator("#skip")).to_be_enabled()
            reach(page, number)
            page.get_by_role("button", name=button).click()
        expect(page.get_by_role("heading")).to_have_text("You have finished")
        result = service.manager.result(invitation["session"])
    assert [response.declined for response in result.responses] == [False, True, False]
    assert result.score == pytest.approx(0, abs=1e-9)  # two middle answers to symmetric items
