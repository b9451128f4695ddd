"""Content rules from a TOML file to delivered tests, live and in simulation, counted from the items' numbers."""

from itertools import groupby

import numpy as np
import pytest
import sittings

from tempocat import ConfigError, SessionManager

TOPICS = ("algebra", "geometry", "data")
SHARES = "shares.topic = { algebra = 50, geometry = 30, data = 20 }\n"
BOTH = pytest.mark.parametrize("run", [sittings.simulated, sittings.live])


def config(folder, rules, stop="max_items = 10", size=120, pretest=0):
    """Item n has topic n mod 3, level n mod 4 and n mod 7 words, and is in text n // 6. Algebra is the flattest."""
    generator, rows = np.random.default_rng(0), ["item,discrimination,difficulty,time_limit,topic,level,words,text"]
    for n in range(size + pretest):
        known = f"{generator.uniform(0.5, 1.5) + n % 3 / 2},{generator.normal()}" if n < size else ","
        rows.append(f"{n},{known},30,{TOPICS[n % 3]},{n % 4},{n % 7},t{n // 6}")
    (folder / "items.csv").write_text("\n".join(rows))
    (path := folder / "exam.toml").write_text(f'bank = "items.csv"\n[stop]\n{stop}\n[content]\n{rules}')
    return path


def delivered(run, path, count=12):
    return [np.array(test, int) for test in run(path, sittings.people(count)).tests]


def topics(test):
    return np.bincount(test % 3, minlength=3).tolist()


def runs(test):
    return [len(list(items)) for _, items in groupby(test // 6)]


RULES = {
    SHARES: lambda test: topics(test) == [5, 3, 2],
    "count = [{ where = { topic = 'algebra', level = { min = 2 } }, min = 4 }]": (
        lambda test: ((test % 3 == 0) & (test % 4 >= 2)).sum() >= 4
    ),
    SHARES + "count = [{ per = 'level', min = 2, max = 3 }]": (
        lambda test: topics(test) == [5, 3, 2] and sorted(np.bincount(test % 4)) == [2, 2, 3, 3]
    ),
    "count = [{ where = 'topic != \"algebra\"', max_share = 0.25 }]": lambda test: topics(test)[0] >= 8,
    "count = [{ sum = 'words', max = 12 }]": lambda test: (test % 7).sum() <= 12,
    "enemies = [{ where = 'topic == \"data\"' }, { per = 'text' }]": (
        lambda test: topics(test)[2] <= 1 and len(set(test // 6)) == 10
    ),
    "include = ['0', '3']\nexclude = { where = { level = [1, 2] } }": (
        lambda test: {0, 3} <= set(test) and set(test % 4) <= {0, 3}
    ),
    "all_or_none = [{ per = 'text', where = 'topic != \"geometry\"' }]": (
        lambda test: set(np.bincount(test[test % 3 != 1] // 6)) <= {0, 4}
    ),
    "order = { by = 'level', descending = true }": lambda test: (np.diff(test % 4) <= 0).all(),
    "passage = 'text'\ncount = [{ of = 'passages', exactly = 3 }, { per = 'passage', min = 3, max = 4 }]": (
        lambda test: sorted(runs(test)) == [3, 3, 4] and len(set(test // 6)) == 3
    ),
}


@BOTH
@pytest.mark.parametrize("rules", RULES)
def test_each_kind_of_rule_holds(tmp_path, run, rules):
    assert not all(map(RULES[rules], delivered(sittings.simulated, config(tmp_path, ""))))
    for test in delivered(run, config(tmp_path, rules), 6):
        assert len(set(test)) == 10
        assert RULES[rules](test)


@BOTH
def test_shares_of_90_5_and_5(tmp_path, run):
    path = config(tmp_path, "shares.topic = { algebra = 90, geometry = 5, data = 5 }", "max_items = 20")
    assert all(topics(test) == [18, 1, 1] for test in delivered(run, path))


@BOTH
@pytest.mark.parametrize("route", ["", "count = [{ per = 'level', max = 12 }]"], ids=["quotas", "shadow"])
@pytest.mark.parametrize("stop", ["standard_error = 0.35", "cut_scores = [0.0]", "max_seconds = 200"])
def test_shares_hold_however_early_a_test_stops(tmp_path, run, route, stop):
    tests = delivered(run, config(tmp_path, SHARES + route, f"max_items = 30\n{stop}"), 8)
    assert len({len(test) for test in tests}) > 1
    for test in tests:
        assert np.abs(topics(test) - len(test) * np.array([0.5, 0.3, 0.2])).max() < 1


@BOTH
def test_precision_waits_for_a_minimum_and_the_clock_does_not(tmp_path, run):
    rules = "count = [{ where = { topic = 'algebra' }, min = 12 }, { where = { topic = 'data' }, max = 1 }]"
    for test in delivered(run, config(tmp_path, rules, "max_items = 30\nstandard_error = 0.9")):
        assert topics(test) == [12, 0, 0]
    sitting = run(config(tmp_path, rules, "max_items = 30\nmax_seconds = 60"), sittings.people(8))
    assert set(sitting.stops) == {"max_seconds"}
    assert all(len(test) < 12 and not (np.array(test, int) % 3).any() for test in sitting.tests)


def test_pretest_items_keep_to_enemies_and_are_not_counted(tmp_path):
    path = config(tmp_path, SHARES + "enemies = [{ per = 'text' }]\n[pretest]\nper_session = 2", size=117, pretest=15)
    with SessionManager.open(path, "memory", background=False) as exam:
        for person in "abcdef":
            step = exam.start(person)
            while step.item:
                step = exam.respond(step.session, step.item.id, step.answered % 2, 12.0)
            shown = np.array([response.item for response in exam.result(step.session).responses], int)
            assert topics(shown[shown < 117]) == [5, 3, 2]
            assert len(set(shown // 6)) == 12


def test_a_withdrawal_in_mid_test_keeps_the_rules_and_a_retirement_may_not_break_them(tmp_path):
    with SessionManager.open(config(tmp_path, SHARES, size=21), "memory", background=False) as exam:
        step = exam.start("kim")
        exam.withdraw("0", "3")
        step = exam.resume(step.session)
        while step.item:
            step = exam.respond(step.session, step.item.id, step.answered % 2, 12.0)
        test = np.array([response.item for response in exam.result(step.session).responses], int)
        assert sorted(test[test % 3 == 0]) == [6, 9, 12, 15, 18]
        with pytest.raises(ConfigError, match="too thin"):
            exam.retire("6")


@pytest.mark.parametrize(
    ("rules", "named", "innocent"),
    [
        (
            SHARES + "count = [{ name = 'easy', where = 'level < 2', min = 1 },"
            " { name = 'sums', where = { topic = 'algebra' }, min = 6 }]",
            ["conflict", "sums", "content.shares.topic"],
            "easy",
        ),
        ("include = ['1', '2']\nenemies = [['8', '9'], ['1', '2']]", ["content.include 1", "enemies 2"], "enemies 1"),
        ("include = ['1']\nall_or_none = ['1', '4']\nexclude = ['4']", ["include", "all_or_none", "exclude"], "stop"),
        ("count = [{ where = { text = 't1' }, min = 7 }]", ["too thin", "(the bank has 6)"], "conflict"),
        ("[exposure]\nmax_rate = 0.05", ["too thin", "No cap under 0.084"], "conflict"),
        (SHARES + "[exposure]\nmax_rate = 0.1", ["too thin", "No cap under 0.125", "topic"], "conflict"),
        ("count = [{ where = { topik = 'data' }, min = 1 }]", ["'topik'", "did you mean 'topic'"], "thin"),
        ("shares.topic = { algebra = 50, geometri = 50 }", ["geometri", "the bank has 0"], "conflict"),
        ("shares.topic = { algebra = 50, data = 30 }", ["add up to 80"], "thin"),
        ("include = ['500']", ["'500'"], "thin"),
        ("count = [{ where = 'topic > 2', min = 1 }]", ["number", "algebra"], "thin"),
        ('count = [{ where = \'open("ran", "w")\', min = 1 }]', ["expected =="], "thin"),
    ],
)
def test_check_and_open_refuse_alike_and_name_the_cause(tmp_path, cli, monkeypatch, rules, named, innocent):
    monkeypatch.chdir(tmp_path)
    run = cli("check", config(tmp_path, rules).name)
    with pytest.raises(ConfigError) as refusal:
        SessionManager.open("exam.toml", "memory")
    assert run.returncode == 1
    for message in run.stderr, str(refusal.value):
        assert all(word in message for word in named), message
        assert innocent not in message
    assert sorted(path.name for path in tmp_path.iterdir()) == ["exam.toml", "items.csv"]


@pytest.mark.parametrize(
    ("rules", "said"),
    [
        (SHARES + "enemies = [['1', '2']]", "held by quotas"),
        (SHARES + "count = [{ per = 'level', min = 2 }]", "held by shadow tests"),
        ("exclude = { where = { topic = 'poetry' } }", "matches nothing"),
    ],
)
def test_check_says_how_a_sound_test_will_run(tmp_path, cli, rules, said):
    run = cli("check", config(tmp_path, rules))
    assert run.returncode == 0
    assert said in " ".join(run.stderr.split())
