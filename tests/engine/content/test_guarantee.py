"""Both routes on random small blueprints, against enumeration of every test and the audit."""

from itertools import combinations

import numpy as np
import pytest

from tempocat.bank.items import Item
from tempocat.engine.content import quotas
from tempocat.engine.content.audit import ContentAudit
from tempocat.engine.content.blueprint import Blueprint
from tempocat.engine.content.feasibility import content_errors
from tempocat.engine.content.rules import Content
from tempocat.engine.content.shadow import ShadowTests, SolverOutcome

SIZE, LENGTH = 11, 4
NONE = np.zeros(0, np.int64)
NOWHERE = np.zeros(SIZE, bool)
SEQUENCE_RULES = {"content.order", "content.passage_order", "a passage's items together"}


def random_case(seed, nested):
    rng = np.random.default_rng(seed)

    def some(size):
        return [str(id) for id in rng.choice(SIZE, size, replace=False)]

    def limits():
        options = [{"min": 1}, {"max": 1}, {"max": 2}, {"exactly": 2}, {"share": 0.4}, {"min_share": 0.25}]
        return rng.choice([*options, {"max_share": 0.5}])

    bank = []
    for id in range(SIZE):
        topic = rng.choice(["a", "b"])
        attributes = {"topic": topic, "skill": f"{topic}{rng.integers(2)}", "level": rng.choice(["1", "2", "10", ""])}
        attributes |= {"text": "pq"[id] if id < 2 else rng.choice(["p", "q", "r", ""]), "words": rng.integers(1, 9)}
        bank.append(Item(str(id), 1.0, 0.0, attributes={name: str(value) for name, value in attributes.items()}))
    options = [
        {"count": [{"where": {"topic": "a"}, **limits()}]},
        {"count": [{"where": {"skill": "b0"}, **limits()}]},
        {"count": [{"per": "skill", "max": 2}]},
        {"shares": {"topic": {"a": 60, "b": 40}}},
        {"enemies": [some(2)]},
        {"enemies": [some(3), some(2)]},
        {"include": [some(1)]},
        {"exclude": [some(1)]},
    ]
    if not nested:
        options += [
            {"count": [{"where": "level >= 2 | !(text == 'p')", **limits()}]},
            {"count": [{"sum": "words", "min": 12, "max": 17}]},
            {"all_or_none": [some(2)]},
            {"order": "level"},
            {"passage": "text", "count": [{"per": "passage", "min": 2, "max": 3}]},
            {"passage": "text", "count": [{"of": "passages", "exactly": 2}]},
            {"passage": "text", "enemies": [{"of": "passages", "ids": ["p", "q"]}]},
            {"passage": "text", "passage_order": {"by": "text", "descending": True}},
        ]
    rules = {}
    for option in options:
        for key, value in option.items() if rng.random() < (0.35 if nested else 0.25) else ():
            rules[key] = rules.get(key, []) + value if isinstance(value, list) else value
    content = Content(**rules)
    audit = ContentAudit(content, bank)
    tests = [set(test) for test in combinations(range(SIZE), LENGTH) if set(broken(audit, test)) <= SEQUENCE_RULES]
    return rng, content, bank, audit, tests


def broken(audit, test):
    return audit.violations([str(item) for item in test])


def test_the_cheap_route_never_walks_into_a_dead_end():
    compiled = 0
    for seed in range(150):
        rng, content, bank, audit, tests = random_case(seed, nested=True)
        withdrawn = rng.random(SIZE) < 0.05
        blueprint = Blueprint(content, bank, int(rng.choice([1, LENGTH])), LENGTH)
        if (tree := quotas.compile_quotas(blueprint, withdrawn)) is None:
            continue
        compiled += 1
        scratch, allowed = np.zeros((quotas.SCRATCH_ROWS, len(tree.parent)), np.int64), NOWHERE.copy()
        for _ in range(10):
            given = NONE
            for _ in range(LENGTH):
                quotas.mark_allowed(tree, given, scratch, allowed)
                items = np.flatnonzero(allowed & ~withdrawn)
                if blueprint.shortest == LENGTH:
                    completable = {item for test in tests if test >= set(given) for item in test} - set(given)
                    assert set(np.flatnonzero(allowed)) == completable, seed
                given = np.append(given, rng.choice(items))
                assert quotas.may_stop(tree, given, scratch) == (not broken(audit, given)), seed
            assert set(given) in tests, seed
    assert compiled > 50


@pytest.mark.parametrize("seeds", [range(50), range(50, 100)])
def test_shadow_tests_and_the_check_agree_with_enumeration(seeds):
    possible = 0
    for seed in seeds:
        rng, content, bank, audit, tests = random_case(seed, nested=False)
        assert bool(content_errors(content, bank, LENGTH, LENGTH, None)) == (not tests), seed
        if not tests:
            continue
        possible += 1
        shadow = ShadowTests(Blueprint(content, bank, int(rng.choice([1, LENGTH])), LENGTH))
        for seconds in np.inf, np.inf, 0:
            given, plan, ineligible = NONE, NONE, rng.random(SIZE) < 0.3
            for _ in range(LENGTH):
                choice = shadow.choose(rng.normal(size=SIZE), given, plan, NOWHERE, ineligible.astype(int), seconds)
                assert choice.outcome is not SolverOutcome.SHORT, seed
                given, plan = np.append(given, rng.choice(choice.candidates)), choice.plan
                assert shadow.blueprint.holds(given) == (not broken(audit, given)), seed
            assert not broken(audit, given), seed
            if seconds:
                assert ineligible[given].sum() == min(ineligible[list(test)].sum() for test in tests), seed
    assert 20 < possible < 50
