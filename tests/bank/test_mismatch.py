"""A file that is coded otherwise than its bank expects is refused, and a correct one is not, however odd its people."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from adaptive_logs import Truth, battery
from exams import bank, exam, opened
from questionnaires import answers, questions

from tempocat import DataError, Item, Operations, calibrate, dif, monitor, replay, report, review, score
from tempocat.bank.answers import read_answers
from tempocat.bank.files import bank_table
from tempocat.tables import write_table

RATINGS, TEST = questions(12), bank(20, limit=None)
IS_REVERSED = np.array([item.reversed for item in RATINGS])


def group(items, count, mean=0.0, sd=1.0, seed=0):
    return answers(items, np.random.default_rng(seed).normal(mean, sd, count), seed + 1)


def refusal(items, responses, **options):
    try:
        read_answers(responses, items, {"lowest": 0} | options)
    except DataError as error:
        return str(error)
    return ""


def recoded(ticked):
    return np.where(IS_REVERSED, 4 - ticked, ticked)


COMMANDS = {
    "score": score,
    "report": lambda items, ticked, **options: report(exam(items), responses=ticked, **options),
    "review": review,
    "monitor": monitor,
    "dif": lambda items, ticked, **options: dif(ticked, {"g": [0, 1] * 20}, group="g", focal=1, bank=items, **options),
    "replay": lambda items, ticked, **options: replay(exam(items), ticked, **options),
}


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_refuses_recoded_answers_unless_told_to_go_on(command):
    ticked = recoded(group(RATINGS, 40))
    with pytest.raises(DataError, match=r"recoded already.*--mismatch ignore"):
        COMMANDS[command](RATINGS, ticked, lowest=0)
    COMMANDS[command](RATINGS, ticked, lowest=0, mismatch="ignore")


def test_the_message_names_the_file_and_its_remedy_gives_the_right_scores(cli, tmp_path):
    ticked, items, file = group(RATINGS, 12), tmp_path / "items.csv", tmp_path / "wave2.csv"
    write_table(bank_table(RATINGS), items)
    pl.DataFrame(recoded(ticked), [item.id for item in RATINGS]).with_row_index("person").write_csv(file)
    assert "wave2.csv: the answers to the reversed items" in cli("score", items, file).stderr
    assert cli("score", items, file, "--mismatch", "ignore").returncode == 0
    mended = [replace(item, reversed=False) for item in RATINGS]
    assert score(mended, file)["score"].to_list() == pytest.approx(score(RATINGS, ticked)["score"].to_list())


def test_a_scale_that_alone_was_recoded_is_named():
    items = questions(24, scales=4)
    ticked = group(items, 60)
    ticked = np.where([item.reversed and item.scale == "s2" for item in items], 4 - ticked, ticked)
    assert "reversed items of the scale 's2'" in refusal(items, ticked)


@pytest.mark.parametrize("wrong", [["q0"], ["q3"], ["q2", "q5", "q6"], ["q1", "q3", "q5", "q7", "q9"]])
def test_just_the_items_with_a_wrong_flag_are_named(wrong):
    items = [replace(item, reversed=item.reversed != (item.id in wrong)) for item in RATINGS]
    found = refusal(items, group(RATINGS, 200))
    assert [item.id for item in items if repr(item.id) in found] == wrong


@pytest.mark.parametrize(("people", "share_right"), [(150, 1.0), (1500, 0.4)], ids=["flipped", "a distractor"])
def test_a_wrong_key_is_named(people, share_right):
    right = group(TEST, people)
    right[:, 0] = (1 - right[:, 0]) * (np.random.default_rng(2).random(people) < share_right)
    assert "item 'i0' (-0." in refusal(TEST, right)
    assert not refusal([replace(TEST[0], status="rejected"), *TEST[1:]], right)


def test_an_adaptive_log_is_refused_only_with_a_flipped_key():
    generator = np.random.default_rng(0)
    truth = Truth.of(generator, 1, 40)
    items = [Item(str(n), a, b) for n, (a, b) in enumerate(zip(truth.slope, truth.difficulty, strict=True))]
    log = battery(generator, truth, np.eye(1), 1000, 8)
    assert not refusal(items, log)
    first = log["item"][0]
    flipped = log.with_columns(correct=pl.when(item=first).then(1 - pl.col("correct")).otherwise("correct"))
    assert f"item '{first}'" in refusal(items, flipped)


def test_right_and_wrong_the_other_way_round_are_refused():
    assert "read backwards" in refusal(TEST, 1 - group(TEST, 30))


@pytest.mark.parametrize(("codes", "remedy"), [(0.0, "Give --lowest 1."), (0.05, "Give --lowest 1 --missing 0,")])
def test_options_from_one_are_noticed_though_nobody_chose_the_last(codes, remedy):
    symptoms = questions(12, reversed_every=0, centre=2.0)
    ticked = group(symptoms, 40, mean=-0.3, sd=0.6).clip(max=3) + 1
    ticked[np.random.default_rng(3).random(ticked.shape) < codes] = 0
    assert remedy in refusal(symptoms, ticked)
    assert not refusal(symptoms, ticked, lowest=1, missing=[0])


@pytest.mark.parametrize("share_of_people", [1.0, 0.2])
def test_a_code_that_the_bank_took_for_an_option_is_refused(share_of_people):
    generator, items = np.random.default_rng(4), questions(10, reversed_every=0)
    ticked = group(items, 400) + 1
    ticked[(generator.random((400, 10)) < 0.06 / share_of_people) & (generator.random((400, 1)) < share_of_people)] = 6
    with_code = [replace(item, steps=(*item.steps, item.steps[-1] + 1), categories=6) for item in items]
    assert "Give --missing 6" in refusal(with_code, ticked, lowest=1)
    assert "6 is not a score" in refusal(items, ticked, lowest=1)
    assert not refusal(items, ticked, lowest=1, missing=[6])


@pytest.mark.parametrize("items", [RATINGS, questions(5, reversed_every=0, centre=1.5), questions(15, 3), TEST])
def test_no_small_or_odd_group_is_refused(items):
    generator = np.random.default_rng(5)
    for seed in range(60):
        size, sd = generator.choice([1, 5, 10, 30, 300]), generator.choice([0, 0.3, 1, 2.5])
        assert not refusal(items, group(items, size, generator.uniform(-3, 3), sd, seed))


@pytest.mark.parametrize("items", [RATINGS, TEST])
def test_no_group_that_was_chosen_by_its_total_score_is_refused(items):
    ticked = group(items, 4000)
    totals = np.where([item.reversed for item in items], 4 - ticked, ticked).sum(axis=1)
    assert not any(refusal(items, band) for band in np.split(ticked[totals.argsort()], 10))


def test_nor_are_leaks_drift_or_a_crowd_of_straight_liners():
    generator = np.random.default_rng(6)
    for seed in range(20):
        drifted = [replace(item, difficulty=item.difficulty + generator.normal()) for item in TEST]
        right = group(drifted, 200, seed=seed)
        right[:, :3] = np.maximum(right[:, :3], generator.random((200, 1)) < generator.uniform(0.5, 1))
        assert not refusal(TEST, right)
    assert not refusal(RATINGS, np.vstack([group(RATINGS, 50), np.full((100, 12), 4)]))


def test_an_export_is_checked_only_against_a_bank_that_its_test_did_not_have(tmp_path):
    miskeyed = [replace(RATINGS[0], reversed=True), *RATINGS[1:]]
    for items, name in (miskeyed, "miskeyed.csv"), (RATINGS, "sound.csv"):
        with opened(items, stop={"max_items": 12}) as manager:
            for person, ticked in enumerate(group(RATINGS, 60)):
                step = manager.start(str(person))
                while step.item:
                    step = manager.respond(step.session, step.item.id, int(ticked[int(step.item.id[1:])]))
            Operations(manager).export_responses(tmp_path / name)
    assert len(score(miskeyed, tmp_path / "miskeyed.csv")) == 60
    with pytest.raises(DataError, match="item 'q0'"):
        score(miskeyed, tmp_path / "sound.csv")


def test_a_real_questionnaire_passes_whole_and_in_parts_until_it_is_recoded(shared):
    answered = pl.read_csv(shared / "data/bfi/responses.csv")
    items = list(calibrate(answered[:700], "grm", bank=shared / "data/bfi/items.csv", lowest=1).items)
    assert not any(refusal(items, part, lowest=1) for part in (answered, *answered[700:1300].iter_slices(20)))
    turned = answered[-30:].with_columns(-pl.col(item.id for item in items if item.reversed) + 7)
    assert "recoded already" in refusal(items, turned, lowest=1)


def test_people_who_use_only_the_end_options_are_no_sign_of_a_code():
    ticked = group(RATINGS, 1500)
    ticked[:300] = np.where(ticked[:300] >= 2, 4, 0)
    assert refusal(RATINGS, ticked) == ""
