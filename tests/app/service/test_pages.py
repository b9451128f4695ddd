import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from exams import bank, by_id, take
from fastapi import FastAPI
from hosting import ADMIN, DELIVERY, hosted, key_of, shown_bank, threaded
from playwright.sync_api import expect, sync_playwright

from tempocat import Item, make_router

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no Chromium is on the PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    """A small phone, with a clock that the test can move. Any script error or outside request fails the test."""
    page, faults = browser.new_page(viewport={"width": 320, "height": 640}, has_touch=True), []
    page.clock.install()
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
    page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
    yield page
    page.close()
    assert not faults


def opened_at(page, service, root=None):
    invitation = service.delivery.post("/invitations", json={"person": "ada"}).json()
    page.goto(f"{root or service.url}/{invitation['link']}")
    return invitation["session"]


def reach(page, number):
    expect(page.locator("#count")).to_contain_text(f"Question {number} of")
    page.clock.fast_forward(300)


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_whole_test_by_keyboard_and_touch(page):
    items = [replace(item, attributes={**item.attributes, "text": MARKUP}) for item in shown_bank()]
    with hosted(items, show_scores=True, stop={"max_items": 3}, pretest={"per_session": 1}) as service:
        session = opened_at(page, service)
        expect(page.get_by_text("You lose them")).to_be_visible()
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        for number, way in enumerate(["digit", "arrows", "tap", "skip"], 1):
            reach(page, number)
            assert fits(page) and page.inner_text("#text") == MARKUP
            key = key_of(page.inner_text("#prompt"))
            service.clock.now += 12
            if way in ("tap", "skip"):
                (page.locator("#options button").nth(key) if way == "tap" else page.locator("#skip")).tap()
                continue
            for name in [str(key + 1)] if way == "digit" else ["ArrowDown"] * (key + 1) + ["Enter"]:
                page.keyboard.press(name)
        expect(page.get_by_text("You have finished")).to_be_visible()
        result = service.manager.result(session)
        assert [response.correct for response in result.responses] == [True, True, True, None]
        assert float(page.inner_text("#score")) == pytest.approx(result.score, abs=0.005)


def test_points_run_down_through_a_reload_to_a_timeout(page, service):
    session = opened_at(page, service)
    page.click("#begin")
    reach(page, 1)
    prompt = page.inner_text("#prompt")
    service.clock.now += 15
    page.reload()
    reach(page, 1)
    assert page.inner_text("#prompt") == prompt and 0 < int(page.inner_text("#points")) <= 50
    service.clock.now += 15
    page.clock.fast_forward(15_000)
    expect(page.get_by_text("Time is up")).to_be_visible()
    assert page.inner_text("#points") == "0" and service.manager.result(session).responses == ()
    page.keyboard.press("Enter")
    reach(page, 2)
    assert service.manager.result(session).responses[0].timeout


def test_an_answer_whose_reply_is_lost_counts_once_under_a_hosts_prefix(page, service):
    app = FastAPI()
    app.include_router(make_router(service.manager, delivery_token=DELIVERY, admin_token=ADMIN), prefix="/exams/1")
    with threaded(app) as url:
        session = opened_at(page, service, f"{url}/exams/1")
        page.click("#begin")
        reach(page, 1)
        page.route("**/answers", lambda route: (route.fetch(), route.abort()), times=1)
        page.keyboard.press("1")
        reach(page, 2)
        assert len(service.manager.result(session).responses) == 1
        page.goto(f"{url}/exams/1/test#torn")
        expect(page.get_by_text("This link does not open a test")).to_be_visible()


def test_the_dashboard_shows_the_test_and_its_buttons_work(page):
    known, generator = bank(40), np.random.default_rng(1)
    items = [*known, Item(MARKUP, 1.2, 0.1, 30.0, status="calibrated"), Item("new", time_limit=30.0)]
    with hosted(items, stop={"max_items": 8}) as service:
        for person in range(30):
            take(service.manager, f"{MARKUP}{person}", generator.normal(), by_id(known) | {"new": known[0]}, generator)
        page.goto(f"{service.url}/dashboard#{DELIVERY}")
        expect(page.get_by_text("not this test's admin token")).to_be_visible()
        page.fill("#token", ADMIN)
        page.keyboard.press("Enter")
        expect(page.locator("#ability-note")).to_contain_text("The latest 30 scored")
        assert fits(page) and "#" not in page.url and page.locator("img").count() == 0
        expect(page.locator("#pretests tbody tr").nth(1)).to_contain_text("new30")
        exposed = page.inner_text("#highest td")
        for verb, item, status in [
            ("Approve", MARKUP, "production"),
            ("Reject", "new", "rejected"),
            ("Withdraw", exposed, "retired"),
        ]:
            page.get_by_role("button", name=f"{verb} {item}", exact=True).click()
            page.click("#confirm")
            expect(page.locator("#asking")).to_be_hidden()
            assert service.manager.item(item).status == status
        page.reload()
        page.fill("#wanted", exposed)
        page.keyboard.press("Enter")
        expect(page.locator("#found")).to_contain_text("retired (withdrawn)")


def test_the_dashboard_shows_an_alarm_and_dismisses_it(page):
    items, generator = bank(6), np.random.default_rng(1)
    with hosted(items, stop={"max_items": 6}, time={"weight": "fixed"}) as service:
        for person in range(700):
            truth = by_id(items) | ({"i0": replace(items[0], difficulty=-4.0)} if person > 500 else {})
            take(service.manager, f"p{person}", generator.normal(), truth, generator)
        alarm = next(alarm for alarm in service.admin.get("/alarms").json() if alarm["item"] == "i0")
        page.goto(f"{service.url}/dashboard#{ADMIN}")
        expect(page.locator("#alarms")).to_contain_text(alarm["message"])
        page.get_by_role("button", name="Dismiss i0").click()
        page.click("#confirm")
        expect(page.locator("#alarms")).not_to_contain_text(alarm["message"])
        assert "i0" not in [alarm.item for alarm in service.manager.alarms()]
