"""TestDesign's forms of constraint, with its and R's rules for names and missing values."""

import csv
from collections import Counter
from itertools import combinations

import numpy as np
import pytest

import tempocat
from tempocat import Operations, SessionManager
from tempocat.engine.config.schema import read_exam
from tempocat.engine.content.audit import ContentAudit
from tempocat.engine.content.blueprint import Blueprint
from tempocat.errors import DataError

LEVELS = [1, 1, 2, 2, 3, None, None]
WORDS = [10, 40, 20, 50, 30, 60, 5]


@pytest.fixture
def config(tmp_path):
    """Writes a pool with numeric model codes, its attributes in another order, and a constraint; gives the config."""

    def write(*constraint):
        tables = {
            "pool": [("ID", "MODEL", "PAR1", "PAR2"), *((n, 2, 1, n / 10) for n in range(7))],
            "more": [("ID", "Level", "Words"), *((n, LEVELS[n] or "NA", WORDS[n]) for n in reversed(range(7)))],
            "rules": [("TYPE", "WHAT", "CONDITION", "LB", "UB"), constraint, ("Number", "Item", "Per Test", 3, 3)],
        }
        for name, rows in tables.items():
            with (tmp_path / f"{name}.csv").open("w", newline="") as file:
                csv.writer(file).writerows(rows)
        (tmp_path / "exam.toml").write_text(
            'bank = "pool.csv"\nbank_format.attributes_file = "more.csv"\n'
            'stop.max_items = 3\ncontent.constraints_file = "rules.csv"'
        )
        return tmp_path / "exam.toml"

    return write


def words(test, *levels):
    return sum(WORDS[n] for n in test if not levels or LEVELS[n] in levels)


def count(test, *levels):
    return sum(LEVELS[n] in levels for n in test)


@pytest.mark.parametrize(
    ("kind", "condition", "low", "high", "holds"),
    [
        ("Number", "LEVEL != 1", 3, 3, lambda test: count(test, 2, 3) == 3),
        ("Number", "!(level == 1)", 2, 2, lambda test: count(test, 2, 3) == 2),
        ("Number", "is.na(LEVEL)", 1, 1, lambda test: count(test, None) == 1),
        ("Number", "LEVEL", 0, 1, lambda test: all(count(test, level) <= 1 for level in (1, 2, 3))),
        ("Sum", "WORDS[LEVEL == 1]", 10, 40, lambda test: 10 <= words(test, 1) <= 40),
        ("Sum", "WORDS[LEVEL %in% c(1, 2)]", 50, 60, lambda test: 50 <= words(test, 1, 2) <= 60),
        ("Sum", "WORDS, LEVEL %in% c(1, 2)", 50, 60, lambda test: 50 <= words(test, 1, 2) <= 60),
        ("Average", "WORDS", 20, 30, lambda test: 20 <= words(test) / 3 <= 30),
        ("Mean", "WORDS[LEVEL == 2]", 10, 20, lambda test: 10 <= words(test, 2) / 3 <= 20),
        ("XOR", "LEVEL == 2", "", "", lambda test: count(test, 2) <= 1),
        ("Not", "LEVEL == 2", "", "", lambda test: count(test, 2) == 0),
    ],
)
def test_a_constraint_allows_just_the_tests_that_it_should(config, kind, condition, low, high, holds):
    exam = read_exam(config(kind, "Item", condition, low, high))
    blueprint, audit = Blueprint(exam.config.content, exam.items, 3, 3), ContentAudit(exam.config.content, exam.items)
    tests = list(combinations(range(7), 3))
    expected = list(map(holds, tests))
    assert 0 < sum(expected) < len(tests)
    assert [blueprint.holds(np.array(test)) for test in tests] == expected
    assert [not audit.violations(list(map(str, test))) for test in tests] == expected


def test_an_average_needs_a_length(config):
    with pytest.raises(DataError, match="line 2: an Average needs a Number row"):
        read_exam(config("Average", "Stimulus", "WORDS", 1, 2))


def test_a_backup_replays_under_the_config_that_names_its_constraints_file(config, tmp_path):
    path = config("XOR", "Item", "LEVEL == 2", "", "")
    with SessionManager.open(path) as exam:
        step = exam.start("ann")
        while step.item:
            step = exam.respond(step.session, step.item.id, True)
        Operations(exam).backup(tmp_path / "backup.sqlite")
    findings = " ".join(tempocat.replay(path, tmp_path / "backup.sqlite").findings)
    assert "replays exactly" in findings
    assert "not those of the config" not in findings


def test_the_fatigue_bank_is_given_as_it_was_saved(shared):
    folder = shared / "data/bank_fatigue"
    config = {
        "name": "fatigue",
        "bank": str(folder / "itempool_fatigue_95.csv"),
        "bank_format": {"attributes_file": str(folder / "itemattrib_fatigue_95.csv")},
        "stop": {"max_items": 12},
        "content": {"constraints_file": str(folder / "constraints_fatigue_95.csv")},
    }
    with (folder / "itemattrib_fatigue_95.csv").open() as file:
        attributes = {row["ID"]: row for row in csv.DictReader(file)}
    with SessionManager.open(config, store="memory") as exam:
        step, given = exam.start("ann"), []
        while step.item:
            given.append(attributes[step.item.id])
            step = exam.respond(step.session, step.item.id, 2)
    assert [row["Strata"] for row in given] == list("111122223333")
    assert Counter(row["SubDomain"] for row in given) == {"Impact": 6, "Experience": 6}
    assert 1 <= sum(bool(row["Facit"]) for row in given) <= 2


def test_a_negative_average_holds_at_every_allowed_length(config, tmp_path):
    path = config()
    (tmp_path / "rules.csv").write_text("TYPE,WHAT,CONDITION,LB,UB\nNumber,Item,,2,4\nAverage,Item,WORDS,-10,-1\n")
    [total] = [rule for rule in read_exam(path).config.content.count if rule.sum]
    assert (total.min, total.max) == (-10 * 2, -1 * 4)


@pytest.mark.parametrize("kind", ["Include", "Exclude", "NotInclude", "Not"])
def test_a_bare_attribute_picks_no_items_to_include_or_exclude(config, kind):
    with pytest.raises(DataError, match=f"line 2: {kind} needs a CONDITION"):
        read_exam(config(kind, "Item", "LEVEL", "", ""))
