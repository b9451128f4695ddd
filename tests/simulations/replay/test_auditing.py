from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from exams import exam, opened

import tempocat
from tempocat import Item, UnknownSessionError

ITEMS = [Item(name, slope, 0.1, 30.0) for name, slope in zip("abcd", (1.6, 1.4, 1.2, 1.0), strict=True)]


def audited(store, replies, items=ITEMS, who="ann", conditions=None, **rules):
    with opened(items, store, **rules) as manager:
        step = manager.start(who, **conditions or {})
        for sent in replies:
            step = manager.respond(step.session, step.item.id, *sent)
    return tempocat.audit(exam(items, **rules), who, store)


def test_the_effects_of_an_answer_and_of_its_time_are_those_of_integration(sqlite_path):
    audit = audited(sqlite_path, [(True, 6.0), (True, 30.0)], stop={"max_items": 2})
    grid = np.linspace(-9, 9, 4000)
    x, prior = 1.6 * (grid - 0.1), np.exp(-(grid**2) / 2)
    alone = np.average(grid, weights=prior / (1 + np.exp(-x)))
    both = np.average(grid, weights=prior * np.exp(0.8 * x) * x / np.sinh(x))
    first, second = audit.steps.rows(named=True)
    assert (first["answer_effect"], first["time_effect"]) == pytest.approx((alone, both - alone), abs=1e-5)
    assert first["chance"] == pytest.approx(1 / (1 + np.exp(0.16)))
    assert (
        f"Number 1 of the 4 items left, by information ({1.6**2 * (0.16**-2 - np.sinh(0.16) ** -2):.3f})"
        in first["why"]
    )
    assert (second["answer"], second["time_effect"], second["ability"]) == ("timeout", 0, audit.result.ability)
    assert "full length of 2 scored items" in str(audit)


@pytest.mark.parametrize(
    ("conditions", "rules", "cause"),
    [
        ({"only": list("bcd")}, {}, "1 not among the items allowed"),
        ({}, {"content": {"exclude": [["a"]]}, "stop": {"max_items": 2}}, "1 not open under the content rules"),
    ],
)
def test_it_says_why_a_better_item_was_passed_over(sqlite_path, conditions, rules, cause):
    audit = audited(sqlite_path, [], conditions=conditions, **rules)
    assert audit.steps["item"].to_list() == ["b"] and cause in audit.steps["why"][0]
    assert "still open" in str(audit)


@pytest.mark.parametrize(
    ("sent", "rules", "words"),
    [
        ([(None, None)] * 4, {}, "no_answers. No scored item was answered"),
        ([(True, 9.0)], {"stop": {"min_items": 1, "standard_error": 0.95}}, "the standard error, 0."),
        ([(True, 9.0)], {"stop": {"min_items": 1, "cut_scores": [-3]}}, "95% sure"),
        ([(True, 9.0)], {"stop": {"max_seconds": 5}}, "5 seconds were used up"),
    ],
)
def test_it_says_why_the_session_stopped_and_what_stands(sqlite_path, sent, rules, words):
    assert words in " ".join(audited(sqlite_path, sent, **rules).ending)


def test_every_kind_of_session_adds_up_to_its_result(live):
    for number, ((person, attempt), result) in list(enumerate(live.results.items()))[:20]:
        audit = tempocat.audit(live.config, person, live.backup, attempt=attempt)
        assert audit.result == result
        moved = audit.steps.select(pl.sum("answer_effect") + pl.sum("time_effect")).item()
        assert moved + (number % 12 == 3) == pytest.approx(result.ability)  # those have a prior mean of 1
        assert "passed over" not in str(audit)


def test_the_command_takes_a_session_and_writes_text_a_table_or_a_page(cli, live, tmp_path):
    result = live.results["p0", 1]
    assert "Routed from 3 pretest items" in cli("audit", live.config, result.session).stdout
    cli("audit", live.config, "p0", "--out", tmp_path / "steps.csv")
    assert pl.read_csv(tmp_path / "steps.csv")["item"].to_list() == [response.item for response in result.responses]
    with pytest.raises(UnknownSessionError, match="no attempt 7"):
        tempocat.audit(live.config, "p0", attempt=7)


def test_names_stay_text_on_the_page(sqlite_path, tmp_path):
    items = [replace(ITEMS[0], id="<i>$a$")]
    audited(sqlite_path, [(True, 3.0)], items, "<script>").write(tmp_path / "audit.html")
    page = (tmp_path / "audit.html").read_text("utf-8")
    assert "&lt;script&gt;" in page and "<script>" not in page and "<i>" not in page
