"""Features and starting values give pretest items their priors."""

from dataclasses import replace
from itertools import count

import numpy as np
import pytest
from exams import blanked, by_id, exam, opened, take
from field_tests import field_test

import tempocat
from tempocat import ConfigError, Item
from tempocat.bank.files import bank_table
from tempocat.simulations.examinees import examinees
from tempocat.simulations.simulator import Simulator

SLOPES, DIFFICULTIES = np.linspace(0.8, 2.4, 12), np.random.default_rng(0).normal(0, 0.9, 12)


def members(size, seed, prefix, families=range(12)):
    """SRT items within 10% of their family's slope, and 0.3 of its difficulty."""
    generator = np.random.default_rng(seed)
    return [
        Item(
            f"{prefix}{n}",
            SLOPES[family] * np.exp(generator.normal(0, 0.1)),
            generator.normal(DIFFICULTIES[family], 0.3),
            30.0,
            model="srt",
            attributes={"family": family, "colour": generator.choice(["red", "blue", "green"])},
        )
        for n, family in enumerate(np.resize(families, size))
    ]


KNOWN = members(240, 1, "known")


def stream(known, new, features, rows=None):
    generator = np.random.default_rng(2)
    test = exam(
        known + (rows or blanked(new)), stop={"max_items": 20}, pretest={"features": features, "promote": "manual"}
    )
    simulator, tested = Simulator(test, known + new), 0
    while (simulator.statistics.tallies["left"][len(known) :] < 0).any():
        tested += sum(len(b.sessions) for b in simulator.run(examinees(generator.normal(size=400), generator, tested)))
    responses = simulator.statistics.tallies["pretest_responses"]
    return simulator.version_history.items()[len(known) :], responses[len(known) :]


def test_families_save_responses_and_keep_the_errors_honest():
    new = members(200, 3, "new")
    items, responses = stream(KNOWN, new, ["family", "colour"])
    assert responses.mean() < 140
    for name, least in (("discrimination", 0.75), ("difficulty", 0.85)):  # a slope's error allows for its defying them
        z = [(getattr(i, name) - getattr(t, name)) / getattr(i, f"{name}_se") for i, t in zip(items, new, strict=True)]
        assert least < np.sqrt(np.mean(np.square(z))) < 1.15
        assert 0.92 < np.mean(np.abs(z) < 1.96) < 0.99


def test_a_feature_that_says_nothing_changes_nothing():
    new = members(12, 4, "new")
    assert stream(KNOWN, new, ["colour"])[0] == stream(KNOWN, new, [])[0]


def test_families_that_the_bank_lacks_are_learnt_from_their_first_members():
    new = members(200, 5, "new", families=range(6, 12))
    items, responses = stream(members(120, 6, "known", families=range(6)), new, ["family"])
    assert responses[100:].mean() < responses[:30].mean() - 15
    # The families' numbers predict their slopes, but less and less well past those that the bank has.
    ratios = [item.discrimination / true.discrimination for item, true in zip(items, new, strict=True)]
    assert np.mean(ratios) == pytest.approx(1, abs=0.03)


def test_an_item_that_defies_its_family_is_not_held_to_it():
    steep = members(80, 7, "new", families=[10])
    weak = [replace(item, discrimination=0.8) for item in steep[:10] + steep[40:]]
    moved = [replace(item, difficulty=item.difficulty - 2 * np.sign(item.difficulty)) for item in steep[10:20]]
    faulty = [
        replace(item, discrimination=a, status="retired")
        for item, a in zip(steep[20:40], [1e-3, -2.0] * 10, strict=True)
    ]
    new = weak[:10] + moved + faulty + weak[10:]
    items, _ = stream(KNOWN, new, ["family"])
    assert np.mean([item.discrimination for item in items[:10] + items[40:]]) == pytest.approx(0.8, abs=0.12)
    assert np.mean([i.difficulty - t.difficulty for i, t in zip(items[10:20], moved, strict=True)]) == pytest.approx(
        0, abs=0.07
    )
    assert not any(item.note.startswith("calibrated") for item in items[20:40])


def test_a_few_weak_items_among_sound_ones_keep_their_own_slopes():
    new, generator = members(360, 11, "new", families=range(3, 12)), np.random.default_rng(11)
    new[::8] = weak = [replace(item, discrimination=0.45 * item.discrimination) for item in new[::8]]
    truth = by_id(KNOWN + new)
    settings = {"features": ["family"], "promote": "manual", "per_session": 15}
    with opened(KNOWN + blanked(new), stop={"max_items": 12}, pretest=settings) as manager:
        for person in count():
            take(manager, str(person), generator.normal(), truth, generator)
            if person % 10 == 9:
                manager.tend()
            if person % 200 == 199 and all(manager.item(item.id).status != "pretest" for item in weak):
                break
        found = [manager.item(item.id) for item in weak]
    true, slopes = np.array([[item.discrimination for item in items] for items in (weak, found)])
    assert np.mean(slopes / true) < 1.08
    assert np.mean(abs(slopes - true) < [1.96 * item.discrimination_se for item in found]) > 0.85


def test_items_at_two_thirds_of_their_families_slopes_have_honest_errors():
    new = members(1500, 12, "new", families=range(1, 12))
    new[::8] = weak = [replace(item, discrimination=item.discrimination / 1.5) for item in new[::8]]
    found = field_test(KNOWN, new, 13, features=["family"])[::8]
    true, slopes = np.array([[item.discrimination for item in items] for items in (weak, found)])
    assert np.mean(slopes / true) < 1.06
    assert np.mean(abs(slopes - true) < [1.96 * item.discrimination_se for item in found]) > 0.85


def test_good_starting_values_save_responses_and_bad_ones_bias_nothing():
    new, generator = members(200, 8, "new"), np.random.default_rng(8)
    good = [
        replace(i, discrimination=i.discrimination * np.exp(generator.normal(0, 0.08)), status="pretest") for i in new
    ]
    assert stream(KNOWN, new, [], good)[1][140:].mean() < 165
    bad = [replace(item, discrimination=0.5, difficulty=2.0, status="pretest") for item in new[:100]]
    pairs = list(zip(stream(KNOWN, new[:100], [], bad)[0], new, strict=False))
    assert np.mean([i.discrimination / t.discrimination for i, t in pairs]) == pytest.approx(1, abs=0.04)
    assert np.mean([i.difficulty - t.difficulty for i, t in pairs]) == pytest.approx(0, abs=0.04)


def test_a_waiting_item_shows_its_forecast_and_the_log_replays(tmp_path):
    new, generator = members(3, 9, "new", families=[11]), np.random.default_rng(9)
    bank_table(KNOWN + blanked(new)).write_csv(tmp_path / "items.csv")
    config, store = tmp_path / "exam.toml", tmp_path / "exam.sqlite"
    config.write_text(
        'bank = "items.csv"\n[stop]\nmax_items = 4\n[pretest]\nfeatures = ["Family"]\nat_a_time = 1\ncutoff = 0.3\n'
    )
    for people in (range(70), range(70, 90)):
        with tempocat.SessionManager.open(config, store, background=False) as manager:
            if not people[0]:
                [forecast] = manager.items("new2")
            for person in people:
                take(manager, str(person), generator.normal(), by_id(KNOWN + new), generator)
                manager.tend()
            assert manager.item("new0").status == "production"
    assert (forecast.discrimination, forecast.difficulty) == pytest.approx((SLOPES[11], DIFFICULTIES[11]), abs=0.2)
    assert forecast.difficulty_se == pytest.approx(0.3, abs=0.1)
    replayed = tempocat.replay(config, store)  # it raises an error at any difference
    assert replayed.summary["pretest_choices"] > 50
    assert "taken as logged" not in " ".join(replayed.findings)


def test_a_misspelt_feature_is_refused():
    with pytest.raises(ConfigError, match=r"pretest\.features.*'famly'.*colour, family"):
        opened(KNOWN, pretest={"features": ["famly"]})


def test_a_pilot_draws_blank_items_like_their_families(tmp_path):
    bank_table(KNOWN + blanked(members(36, 10, "new"))).write_csv(tmp_path / "items.csv")
    (tmp_path / "exam.toml").write_text('bank = "items.csv"\n[pretest]\nfeatures = ["family"]\n')
    items = tempocat.simulate(tmp_path / "exam.toml", 20).items.tail(36)
    assert np.log(items["true_discrimination"].to_numpy() / np.resize(SLOPES, 36)).std() < 0.15
