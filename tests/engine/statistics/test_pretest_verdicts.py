"""A pretest promotes sound items with unbiased estimates, rejects the others, and leaves the doubtful to a person."""

from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from exams import bank, blanked, by_id, opened, reply, take
from field_tests import field_test, true_item

import tempocat
from tempocat import Item
from tempocat.bank.calibration.batch.approval import is_rejected_by_hand

KNOWN = bank(200, limit=None)
MULTIPLE_CHOICE = [replace(item, guessing=0.25) for item in KNOWN]


def drawn(count, slopes, difficulty=(0.0, 1.0), **shared):
    generator = np.random.default_rng(count)
    pairs = zip(generator.uniform(*slopes, count), generator.normal(*difficulty, count), strict=True)
    return [true_item(f"new{number}", *pair, **shared) for number, pair in enumerate(pairs)]


def shares(items):
    return Counter({status: count / len(items) for status, count in Counter(item.status for item in items).items()})


def errors(items, truth):
    """Relative in the slope and absolute in the difficulty, of the promoted items by rising true slope."""
    pairs = sorted(zip(items, truth, strict=True), key=lambda pair: pair[1].discrimination)
    rows = [
        (item.discrimination / true.discrimination - 1, item.difficulty - true.difficulty)
        for item, true in pairs
        if item.status == "production"
    ]
    return np.array(rows).T


@pytest.mark.parametrize(
    ("known", "shared", "rejected"),
    [
        (KNOWN, {}, 0.5),
        (KNOWN, {"difficulty": (-150, 50)}, 0.15),
        (bank(200), {"limit": 30.0}, 0.5),
        (MULTIPLE_CHOICE, {"guessing": 0.25}, 0.15),
    ],
    ids=["2PL", "mostly right", "SRT", "3PL"],
)
def test_flat_items_are_not_promoted(known, shared, rejected):
    """Where answers say less, fewer are shown to be flat by the cap. The rest wait, with a warning."""
    items = field_test(known, drawn(300, (0.01, 0.01), **shared), 1)
    assert shares(items)["production"] <= 0.01
    assert shares(items)["rejected"] > rejected
    assert sum(item.status == "rejected" or "may be flat" in item.note for item in items) >= 0.99 * len(items)


def test_the_notes_of_flat_items_give_slopes_around_0():
    items = field_test(KNOWN, drawn(60, (0.001, 0.001)), 1)
    slopes, widths = np.array([item.note.split("its own slope is ")[1].split(" ± ") for item in items], float).T
    assert abs(slopes.mean()) < 0.06 and np.mean(abs(slopes) < 2 * widths) > 0.85
    assert not any(map(is_rejected_by_hand, items))


@pytest.mark.parametrize(
    ("slope", "settings"),
    [(0.25, {}), (0.3, {"max_responses": 300}), (0.82, {"min_discrimination": 0.8})],
    ids=["default", "low cap", "high bar"],
)
def test_barely_sound_items_are_promoted_or_wait(slope, settings):
    assert shares(field_test(KNOWN, drawn(400, (slope, slope), (0, 0.5)), 10, **settings))["rejected"] <= 0.02


def test_barely_sound_items_that_are_promoted_are_not_far_too_steep():
    truth = drawn(400, (0.3, 0.3))
    items = field_test(KNOWN, truth, 11)
    assert shares(items)["production"] > 0.65
    assert errors(items, truth)[0].mean() < 0.15


@pytest.mark.parametrize("length", [3, 6])
def test_clickers_get_no_flat_item_promoted_from_the_first_sessions_on(length):
    """The flat items are 85% right at any ability. Few are tried at once, so they finish while little is known."""
    truth = [true_item(f"new{n}", *((0.01, -173.0) if n % 2 else (1.0, -1.0))) for n in range(10)]
    runs = [field_test(KNOWN, truth, seed, length=length, clickers=0.3) for seed in range(10)]
    assert shares([item for items in runs for item in items[1::2]])["production"] == 0
    assert shares([item for items in runs for item in items[::2]])["production"] > 0.9


@pytest.mark.parametrize(("known", "guessing"), [(KNOWN, 0.0), (MULTIPLE_CHOICE, 0.25)])
def test_miskeyed_items_are_named(known, guessing):
    items = field_test(known, drawn(40, (-2, -1), (0, 0.5), guessing=guessing), 2)
    assert all(item.status == "rejected" and "miskeyed" in item.note for item in items)


@pytest.mark.parametrize(
    ("truth", "mean", "promoted"),
    [(drawn(200, (0.5, 1), (-1.8, 0.2)), 0.0, 0.9), (drawn(200, (0.5, 2.5)), 2.0, 0.6)],
    ids=["easy items", "able examinees"],
)
def test_sound_easy_items_are_promoted_or_wait(truth, mean, promoted):
    items = field_test(KNOWN, truth, 3, mean)
    assert shares(items)["rejected"] <= 0.02
    assert shares(items)["production"] >= promoted
    abilities = np.random.default_rng(0).normal(mean, 1, 500)

    def chances(item):
        return 1 / (1 + np.exp(-item.discrimination * (abilities - item.difficulty)))

    gaps = [
        chances(item) - chances(true) for item, true in zip(items, truth, strict=True) if item.status == "production"
    ]
    assert np.sqrt(np.mean(np.square(gaps))) < 0.04


def test_flatness_is_judged_on_the_scale_of_the_prior():
    def widened(items):
        return [replace(i, discrimination=i.discrimination / 100, difficulty=100 * i.difficulty) for i in items]

    truth = [*drawn(30, (0.7, 2.5), (0, 0.7)), true_item("flat", 0.01, 0.0)]
    items = field_test(widened(KNOWN), widened(truth), 4, scale=100.0)
    assert [item.status for item in items] == ["production"] * 30 + ["rejected"]


@pytest.mark.parametrize(
    ("known", "slopes"),
    [
        (bank(200), (0.5, 2.5)),
        ([replace(item, discrimination=item.discrimination / 2) for item in bank(200)], (1, 3.5)),
    ],
    ids=["like the bank", "far above it"],
)
def test_slopes_are_unbiased_throughout_their_range(known, slopes):
    truth = drawn(2400, slopes, limit=30.0)
    found, _ = errors(field_test(known, truth, 5), truth)
    assert abs(found.mean()) < 0.01
    assert all(abs(third.mean()) < 0.03 for third in np.array_split(found, 3))


def test_difficulties_are_unbiased_in_a_bank_with_guessing():
    truth = drawn(400, (0.8, 2.5), guessing=0.25)
    items = field_test(MULTIPLE_CHOICE, truth, 6)
    assert {item.guessing for item in items} == {0.25}
    assert shares(items)["production"] > 0.9
    assert abs(errors(items, truth)[1].mean()) < 0.05


@pytest.mark.parametrize(
    ("known", "new", "guessing"),
    [
        (MULTIPLE_CHOICE, Item("new"), 0.25),
        (MULTIPLE_CHOICE, Item("new", time_limit=30.0), 0.25),
        (MULTIPLE_CHOICE, Item("new", guessing=0.1), 0.1),
        (MULTIPLE_CHOICE, Item("new", attributes={"options": "yes | no"}), 0.5),
        (MULTIPLE_CHOICE, Item("new", attributes={"options": "5"}), 0.2),
        (MULTIPLE_CHOICE, Item("new", attributes=dict.fromkeys("ABCDE", "text")), 0.2),
        (
            [replace(i, guessing=0.2, attributes={"options": "4"}) for i in KNOWN],
            Item("new", attributes={"options": "4"}),
            0.2,
        ),
        (KNOWN, Item("new", attributes={"options": "4"}), 0.0),
        ([replace(item, time_limit=30.0) for item in KNOWN], Item("new", time_limit=30.0), 0.0),
    ],
)
def test_a_new_item_takes_the_model_of_its_bank(known, new, guessing):
    with opened([*known, new], stop={"max_items": 3}) as manager:
        step = manager.start("p")
        while step.item:
            step = manager.respond(step.session, step.item.id, step.answered % 2 == 0, 15.0)
        [item] = manager.items("new")
    assert (item.calibration_responses, item.model, item.guessing) == (1, "logistic", guessing)


@pytest.mark.parametrize("prior", [(50, 1), (-50, 1), (4, 0.05)])
def test_one_session_decides_no_verdict(prior):
    known, new, generator = bank(100), drawn(10, (1, 2), (0, 0.5), limit=30.0), np.random.default_rng(7)
    truth = by_id(known + new)
    with opened(known + blanked(new), stop={"max_items": 6}, pretest={"per_session": 10}) as manager:
        for person in range(500):
            step, ability = manager.start(str(person), **{"prior": prior} if person == 40 else {}), generator.normal()
            while step.item:
                step = manager.respond(step.session, step.item.id, *reply(truth[step.item.id], ability, generator))
            if person % 10 == 0:
                manager.tend()
        items = manager.items()[len(known) :]
    assert {item.status for item in items} == {"production"}
    assert abs(errors(items, new)[0].mean()) < 0.15


def test_an_item_that_is_undecided_at_the_cap_waits_with_its_estimates():
    new, generator = true_item("new", 1.5, -1.0), np.random.default_rng(8)
    with opened(KNOWN + blanked([new]), stop={"max_items": 5}, pretest={"max_responses": 40}) as manager:
        for person in range(45):
            take(manager, str(person), generator.normal(), by_id([*KNOWN, new]), generator)
        manager.tend()
        [item] = manager.items("new")
        assert (item.status, item.calibration_responses) == ("calibrated", 40)
        assert item.note.startswith("needs review")
        assert item.difficulty == pytest.approx(-1.0, abs=3 * item.difficulty_se)
        manager.approve("new")
        assert manager.item("new").status == "production"


def test_a_pilot_gives_blank_rows_their_banks_guessing_and_counts_those_left_for_review(tmp_path):
    rows = [(item.id, item.discrimination, item.difficulty, item.guessing) for item in MULTIPLE_CHOICE]
    rows += [(f"new{number}", None, None, None) for number in range(150)]
    columns = ["item", "discrimination", "difficulty", "guessing"]
    pl.DataFrame(rows, columns, orient="row").write_csv(tmp_path / "items.csv")
    (tmp_path / "exam.toml").write_text('bank = "items.csv"\n[pretest]\nper_session = 10\nmax_responses = 500\n')
    outcome = tempocat.simulate(tmp_path / "exam.toml", 8000)
    items = outcome.items.tail(150)
    promoted = items.filter(status="production")
    assert abs((promoted["difficulty"] - promoted["true_difficulty"]).mean()) < 0.05
    assert outcome.summary["pretest_undecided"] == pytest.approx(items.filter(status="calibrated").height / 150)
    assert outcome.summary["pretest_undecided"] > 0


@pytest.mark.parametrize("order", ["weakest first", "shuffled"])
def test_no_sound_item_of_a_real_licensure_exam_is_rejected(shared, order):
    """An item is sound if all its responses put its slope above 0.2. The pretest sees 300 of them."""
    table = pl.read_csv(shared / "data/credential/wide_original.csv", infer_schema_length=None)
    answers = table.select(f"iraw.{number}" for number in range(1, 201)).to_numpy().astype(float)
    if order == "shuffled":
        answers = np.random.default_rng(9).permutation(answers)
    whole = tempocat.calibrate(answers, "2pl").items
    scored, sound = whole[:170], {item.id for item in whole[170:] if item.discrimination > 0.2}
    known = [Item(item.id, item.discrimination, item.difficulty) for item in scored if item.status == "production"]
    new = [Item(str(number)) for number in range(171, 201)]
    with opened(known + new, stop={"max_items": 20}, pretest={"per_session": 10, "max_responses": 300}) as manager:
        for person, row in enumerate(answers):
            only = [item.id for item in known + new if not np.isnan(row[int(item.id) - 1])]
            step = manager.start(str(person), only=only)
            while step.item:
                step = manager.respond(step.session, step.item.id, bool(row[int(step.item.id) - 1]))
        manager.tend()
        items = manager.items()[len(known) :]
    assert len(sound) > 20
    assert "179" in sound  # its slope is 0.3
    assert sound <= {item.id for item in items if item.status in ("production", "calibrated")}
