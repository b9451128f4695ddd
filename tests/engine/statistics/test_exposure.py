"""The cap, counted from the delivered tests. benchmarks/content.py has 5,000 examinees on four workers."""

from dataclasses import replace

import pytest
import sittings
from exams import bank, exam

CAP, BANDS = {"max_rate": 0.2}, [-1.0, 0.0, 1.0]


def test_no_item_passes_the_cap_and_little_precision_is_lost():
    items, people = bank(500), sittings.people(5000)
    free, capped = (sittings.simulated(exam(items, exposure=cap), people) for cap in ({}, CAP))
    assert free.highest_rate() == 1
    assert 0.19 < capped.highest_rate() <= 0.21
    assert capped.highest_rate(BANDS) > 0.5
    assert free.rmse < capped.rmse < 1.15 * free.rmse


@pytest.mark.parametrize("size", [200, 55], ids=["deep", "barely enough"])
def test_the_cap_holds_in_every_band(size):
    test = exam(bank(size), stop={"max_items": 10}, exposure=CAP | {"bands": BANDS})
    assert sittings.simulated(test, sittings.people(3000)).highest_rate(BANDS) <= 0.22


@pytest.mark.parametrize("rule", ["posterior_information", "information_per_second", "success_rate", "stratified"])
def test_the_cap_holds_under_every_rule(rule):
    test = exam(bank(80), stop={"max_items": 8}, exposure=CAP, selection={"rule": rule, "randomesque": 2})
    assert sittings.simulated(test, sittings.people(1000)).highest_rate() <= 0.22


@pytest.mark.parametrize("crossed", [[], [{"per": "level", "min": 1}]], ids=["quotas", "shadow"])
def test_the_cap_holds_with_content_and_spares_what_must_be_included(crossed):
    items = [replace(item, attributes={"topic": "ab"[n % 2], "level": str(n % 3)}) for n, item in enumerate(bank(60))]
    content = {"shares": {"topic": {"a": 75, "b": 25}}, "include": ["i0"], "count": crossed}
    sitting = sittings.simulated(
        exam(items, stop={"max_items": 4}, exposure=CAP, content=content), sittings.people(400)
    )
    assert all("i0" in test and sum(int(id[1:]) % 2 for id in test) == 1 for test in sitting.tests)
    assert sitting.highest_rate(aside=["i0"]) <= 0.22


@pytest.mark.parametrize("at_once", [1, 150, 900])
def test_the_cap_holds_for_cohorts_that_begin_together(at_once):
    test = exam(bank(100), stop={"max_items": 6}, exposure=CAP)
    assert sittings.live(test, sittings.people(900), at_once=at_once).highest_rate() <= 0.22


def test_the_cap_holds_across_four_processes(redis_url):
    test = exam(bank(100), stop={"max_items": 4}, exposure=CAP, time={"weight": "fixed"})
    sitting = sittings.in_workers(test, sittings.people(1200), redis_url, at_once=50)
    assert sitting.highest_rate() <= 0.23  # the order of arrival is not seeded
