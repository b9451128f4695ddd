"""The dashboard, in a browser."""

from dataclasses import replace

import numpy as np
from browsers import fits
from exams import bank, blanked, by_id, take
from hosting import ADMIN, DELIVERY, hosted
from paces import people, sit, timed_bank
from playwright.sync_api import expect
from servers import eventually

from tempocat import Item
from tempocat.engine.operations import Operations

MARKUP = "<img src=x onerror=alert(1)>"


def crowd(service, truth, count, generator, name="p"):
    return [take(service.manager, f"{name}{n}", generator.normal(), truth, generator) for n in range(count)]


def act(page, verb, item, within="#board"):
    page.locator(within).get_by_role("button", name=f"{verb} {item}", exact=True).click()
    page.click("#confirm")
    expect(page.locator("#asking")).to_be_hidden()


def test_it_shows_the_test_and_its_buttons_work(page):
    known, generator = bank(40), np.random.default_rng(1)
    items = [*known, Item(MARKUP, 1.2, 0.1, 30.0, status="calibrated"), Item("new", time_limit=30.0)]
    with hosted(items, stop={"max_items": 8}) as service:
        crowd(service, by_id(known) | {"new": known[0]}, 30, generator, MARKUP)
        page.goto(f"{service.url}/dashboard#{DELIVERY}")
        expect(page.get_by_text("not this test's admin token")).to_be_visible()
        page.fill("#token", ADMIN)
        page.keyboard.press("Enter")
        expect(page.locator("#ability-note")).to_contain_text("The latest 30 scored")
        assert page.is_hidden("#several")
        assert fits(page) and "#" not in page.url and page.locator("img").count() == 0
        expect(page.locator("#pretests tbody tr").nth(1)).to_contain_text("new30")
        exposed = page.inner_text("#highest td")
        for verb, item, status in [
            ("Approve", MARKUP, "production"),
            ("Reject", "new", "rejected"),
            ("Put back", "new", "pretest"),
            ("Withdraw", exposed, "retired"),
        ]:
            act(page, verb, item)
            assert service.manager.item(item).status == status
        page.reload()
        page.fill("#wanted", exposed)
        page.keyboard.press("Enter")
        expect(page.locator("#found")).to_contain_text("retired (withdrawn)")
        assert fits(page)
        act(page, "Put back", exposed, "#found")
        assert service.manager.item(exposed).status == "production"
        assert service.manager.start("next", only=[exposed]).item.id == exposed


def test_it_shows_each_of_several_scales(page):
    items = [replace(item, attributes={"scale": MARKUP if n < 15 else "reading"}) for n, item in enumerate(bank(40))]
    with hosted(items, stop={"max_items": 8}) as service:
        results = crowd(service, by_id(items), 6, np.random.default_rng(1))
        page.goto(f"{service.url}/dashboard#{ADMIN}")
        expect(page.locator("#scales tbody tr")).to_have_count(2)
        for row, name, count in (0, MARKUP, "15"), (1, "reading", "25"):
            abilities = [result.scales[name].ability for result in results]
            errors = [result.scales[name].standard_error for result in results]
            figures = np.mean(abilities), np.std(abilities, ddof=1), np.mean(errors)
            cells = page.locator("#scales tbody tr").nth(row).locator("td").all_text_contents()
            assert cells == [name, count, *(f"{figure:.2f}".replace("-", "−") for figure in figures)]
        expect(page.locator("#latest")).to_contain_text(
            f"reading {results[0].scales['reading'].score:.2f}".replace("-", "−")
        )
        assert fits(page) and page.locator("img").count() == 0


def test_an_action_names_the_state_that_it_saw_and_cannot_seem_cancelled(page):
    with hosted([*bank(40), Item("ready", 1.2, 0.1, 30.0, status="calibrated")]) as service:
        page.goto(f"{service.url}/dashboard#{ADMIN}")
        page.get_by_role("button", name="Approve ready").click()
        service.manager.reject("ready", reason="ambiguous")
        held = []
        page.route("**/approve", lambda route: held.append(route))
        with page.expect_request("**/approve"):
            page.click("#confirm")
        for _ in range(3):
            page.keyboard.press("Escape")
            expect(page.get_by_text("can no longer be cancelled")).to_be_visible()
        assert page.is_disabled("#cancel") and page.is_disabled("#confirm")
        held[0].continue_()
        expect(page.locator("#refused")).to_contain_text("changed from calibrated to rejected (ambiguous)")
        assert service.manager.item("ready").status == "rejected"


def test_live_alarms_lead_and_a_dismissed_leak_comes_back_as_one(page):
    items, generator = bank(13), np.random.default_rng(1)
    leaked = by_id(items) | {item.id: replace(item, difficulty=-4.0) for item in (items[0], items[2])}
    with hosted(items, stop={"max_items": 12}, time={"weight": "fixed"}) as service:
        service.manager.retire("i12")
        crowd(service, by_id(items), 150, generator)
        crowd(service, leaked, 150, generator, "q")
        live = len(service.manager.alarms())
        page.goto(f"{service.url}/dashboard#{ADMIN}")
        expect(page.locator("#alarm-count")).to_have_text(f"Alarms: {live} live")
        page.locator("#alarms").get_by_role("button", name="Withdraw i2").click()
        page.click("#confirm")
        page.get_by_role("button", name="Withdraw anyway").click()  # the test needs all twelve that are left
        expect(page.locator("#past-count")).to_contain_text("1 on items that have left")
        expect(page.locator("#alarms")).not_to_contain_text("'i2'")
        act(page, "Dismiss", "i0")
        expect(page.locator("#alarms")).not_to_contain_text("'i0'")
        crowd(service, leaked, 150, generator, "r")
        page.reload()
        card = page.locator("#alarms .alarm", has_text="'i0'")
        expect(card).to_contain_text("is still easier")
        expect(card).to_contain_text("It may have leaked.")


def test_a_cold_start_shows_its_progress_and_an_automatic_rejection_its_reason(page):
    known, generator = bank(10), np.random.default_rng(1)
    with hosted(blanked(known), stop={"max_items": 10}) as service:
        crowd(service, by_id(known), 25, generator)
        page.goto(f"{service.url}/dashboard#{ADMIN}")
        expect(page.locator("#cold")).to_have_text("25%")  # of 100 responses to each item
        expect(page.locator("#pretests .progress")).to_have_text(["25%"] * 10)
    with hosted([*known, Item("bad", time_limit=30.0)], stop={"max_items": 10}) as service:
        truth = by_id(known) | {"bad": Item("bad", -2.0, 0.0, 30.0, status="retired")}
        crowd(service, truth, 120, generator)
        service.manager.tend()
        page.goto(f"{service.url}/dashboard#{ADMIN}")
        expect(page.locator("#removed")).to_contain_text("rejected (likely miskeyed")


def test_the_abilities_follow_a_rescoring_that_comes_after_its_bank_version():
    known, generator = bank(8), np.random.default_rng(1)
    with hosted(known, stop={"max_items": 7}) as service:
        results = crowd(service, by_id(known), 20, generator)

        def mean(*_):
            return service.admin.get("/overview").json()["abilities"]["mean"]

        before = mean()
        Operations(service.manager, progress=mean).drop("i0")  # a dashboard that polls meanwhile
        after = np.mean([service.manager.result(result.session).ability for result in results])
        assert abs(mean() - after) < 1e-9 < abs(before - after)


def test_old_figures_are_marked_in_view_through_a_frozen_server_and_a_failover(page, redis_sentinel):
    url, primary, [replica], _ = redis_sentinel
    known, generator = bank(40), np.random.default_rng(1)
    with hosted(known, url, stop={"max_items": 3}) as service:
        crowd(service, by_id(known), 5, generator)
        page.goto(f"{service.url}/dashboard#{ADMIN}")
        expect(page.locator("#ability-note")).to_contain_text("The latest 5 scored")
        page.locator("#wanted").scroll_into_view_if_needed()
        notice, held = page.get_by_text("These figures are old"), []
        page.route("**/overview", lambda route: held.append(route), times=1)
        page.clock.run_for(5000)
        expect(notice).to_be_in_viewport()
        held[0].continue_()
        expect(notice).to_be_hidden()
        eventually(lambda: replica.client.dbsize() == primary.client.dbsize())
        primary.kill()
        page.clock.run_for(5000)
        expect(notice).to_be_in_viewport()
        expect(notice).to_be_hidden()
        crowd(service, by_id(known), 1, generator, "after")
        page.clock.run_for(3000)
        expect(page.locator("#ability-note")).to_contain_text("The latest 6 scored")


def test_the_service_and_the_dashboard_show_effort_and_sessions_to_review(page):
    items = timed_bank(60)
    with hosted(items, stop={"max_items": 12}) as service:
        sit(service.manager, "honest", people(items, 30))
        [tired] = sit(service.manager, "<b>tired</b>", people(items, 1), 8)
        admin = {"Authorization": f"Bearer {ADMIN}"}
        [first] = page.request.get(f"{service.url}/review?top=1", headers=admin).json()
        assert (first["session"], first["signs"]["reasons"]) == (tired.session, "4 of 12 answers were rapid guesses")
        assert page.request.get(f"{service.url}/review").status == 401
        page.goto(f"{service.url}/dashboard#{ADMIN}")
        expect(page.locator("#review tbody tr").first).to_contain_text("<b>tired</b> 0")
        assert fits(page)


def test_an_item_that_cannot_be_put_back_says_why(page):
    with hosted(bank(40), stop={"max_items": 8}) as service:
        Operations(service.manager).drop("i1")
        service.manager.withdraw("i2")
        page.goto(f"{service.url}/dashboard#{ADMIN}")
        expect(page.locator("#removed")).to_contain_text("It was reversed or dropped")
        expect(page.locator("#removed").get_by_role("button")).to_have_count(1)
        act(page, "Put back", "i2")
