"""A learner's history through archiving, backup, erasure, rescoring and replay."""

from contextlib import closing

import exams
import learning
import pytest
from learning import ITEMS, opened, weeks

import tempocat
from tempocat import ArchivedError, Item, Operations
from tempocat.engine.formats.events import pack_events, parse_history
from tempocat.stores import open_store
from tempocat.stores.protocol import Replacement


def test_history_outlasts_archiving_backup_and_move_but_not_erasure(clock, generator, tmp_path):
    config = exams.exam(ITEMS, **learning.SETTINGS)
    with opened(clock, tmp_path / "store") as exam:
        results = weeks(exam, clock, [0, 1, 2], generator)
        curve = exam.history("ann")
        assert [(each.ability, each.score) for each in curve] == [(each.ability, each.score) for each in results]
        assert curve[1].ci_high - curve[1].ci_low == pytest.approx(3.92 * results[1].standard_error, rel=1e-3)
        assert Operations(exam).archive(tmp_path / "archive") == 3
        assert Operations(exam).history("ann") == curve
        assert [(each.person, each.score_low) for each in exam.history("ann")] == [
            ("ann", each.score_low) for each in curve
        ]
        assert Operations(exam).backup(tmp_path / "backup") == 3
        expected = exam.start("ann", "next")
    assert Operations.restore(config, tmp_path / "backup", tmp_path / "copy", tmp_path / "its archive") == 3
    assert Operations.move(config, tmp_path / "copy", tmp_path / "moved") == 3
    with opened(clock, tmp_path / "moved") as exam:
        assert exam.start("ann", "next") == expected
        assert expected.ability > results[-1].score > results[0].score + 0.5
        assert Operations(exam).erase("ann") == 4
        assert (exam.history("ann"), exam.next_attempt("ann"), exam._store.dump().sessions) == ([], 1, {})


def test_a_test_that_is_not_for_learners_keeps_no_archived_result(clock, generator, tmp_path):
    with opened(clock, tmp_path / "store", learners={}) as exam:
        weeks(exam, clock, [0, 0], generator)
        Operations(exam).archive(tmp_path / "archive")
        with pytest.raises(ArchivedError, match=r"Operations\.history"):
            exam.history("ann")
        assert (len(Operations(exam).history("ann")), exam.next_attempt("ann")) == (2, 3)


@pytest.mark.parametrize("archived", [False, True])
def test_a_rescoring_reaches_later_attempts_and_replays(archived, clock, tmp_path):
    """Against a test in which the same answers were marked rightly from the start."""
    pages = [[f"i{number}"] for number in (5, 6, 7, 8)]
    settings = {"stop": {"max_items": 1}}

    def sit(exam, first_is_right):
        clock.now = 1.8e9
        for page in pages[:3]:
            step = exam.start("ann", "next", only=page)
            exam.respond(step.session, step.item.id, first_is_right or page != pages[0], 9.0)
            clock.now += 3600
        return exam.start("ann", "next", only=pages[3])

    def curve(exam, step):
        exam.respond(step.session, step.item.id, True, 9.0)
        return [each.ability for each in exam.history("ann")] + [exam.start("ann", "next").ability]

    with opened(clock, **settings) as exam:
        right = curve(exam, sit(exam, True))
    with opened(clock, tmp_path / "store", **settings) as exam:
        step = sit(exam, False)
        if archived:
            Operations(exam).archive(tmp_path / "archive")
        changes = Operations(exam).reverse("i5")
        assert [change.attempt for change in changes] == [1, 2, 3]
        assert Operations(exam).reverse("i5") == []
        assert curve(exam, step) == pytest.approx(right, abs=1e-9)
        assert exam.result(step.session).reason == "an earlier attempt was rescored"
        exam.tend()
        Operations(exam).export_responses(tmp_path / "log.csv")
    config = exams.exam(ITEMS, **learning.SETTINGS | settings)
    for log in ("store", "log.csv"):
        assert "replays exactly" in tempocat.replay(config, tmp_path / log).findings[0]
    assert tempocat.score(ITEMS, tmp_path / "log.csv")["ability"].to_list() == pytest.approx(right[:4])


def test_replay_is_exact_and_finds_a_changed_past(clock, generator, tmp_path):
    new = [Item("new", 1.3, 0.5, 30.0)]
    config = exams.exam(ITEMS + exams.blanked(new), **learning.SETTINGS)
    with opened(clock, tmp_path / "store", config.items) as exam:
        results = learning.practise(exam, clock, learning.abilities(10, 6, generator), ITEMS + new, generator)
        assert sum(bool(version.growth) for version in exam.version_history.versions) == 2
        Operations(exam).export_responses(tmp_path / "log.csv")
    for log in ("store", "log.csv"):
        assert "So do the" in " ".join(tempocat.replay(config, tmp_path / log).findings)
    session = results[-1][0].session
    with closing(open_store(tmp_path / "store", "exam")) as store:
        [stored] = store.load([session])
        history = parse_history(session, stored)
        past = history.opening.past._replace(gaps=(1,) * 5)
        forged = pack_events(history._replace(opening=history.opening._replace(past=past)).events())
        store.replace([Replacement(session, stored, forged)])
    with pytest.raises(tempocat.MismatchError, match="attempt 6: its prior is not the forecast"):
        tempocat.replay(config, tmp_path / "store")
