"""Groups in a live test: they change no score, go with an erasure, and hold back a pretest item with large DIF."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from exams import bank, blanked, by_id, exam, opened, take
from hosting import client, hosted, shown_bank

from tempocat import Item, Operations, dif, replay, report
from tempocat.engine.formats.blobs import ARCHIVE_CHECKPOINT, CHECKPOINT
from tempocat.engine.formats.checkpoints import parse_checkpoint
from tempocat.errors import ConflictError, DataError
from tempocat.service.routes.overview import Overseer

KNOWN = bank(60, limit=None)
NEW = [Item("sound", 1.6, -0.3), Item("unfair", 1.6, -0.6)]
SETTINGS = {"stop": {"max_items": 8}, "pretest": {"per_session": 2}}


def sit_two_groups(manager, people):
    """Every second person is 0.7 weaker, and finds one pretest item 1.2 harder."""
    fair = by_id(KNOWN + NEW)
    truths = [fair, fair | {"unfair": replace(NEW[1], difficulty=0.6)}]
    for person in people:
        generator = np.random.default_rng(person)
        groups = {"Language": ("home", "other")[person % 2]}
        take(manager, f"p{person}", generator.normal(-0.7 * (person % 2)), truths[person % 2], generator, groups=groups)
        if person % 20 == 0:
            manager.tend()
    manager.tend()


def test_groups_change_neither_items_nor_score():
    results = []
    for groups in None, {"language": "other"}:
        with opened(KNOWN + blanked(NEW), seed=1, clock=lambda: 1.8e9, **SETTINGS) as manager:
            results.append(take(manager, "ann", 0.5, by_id(KNOWN + NEW), np.random.default_rng(1), groups=groups))
    assert results[1] == replace(results[0], groups={"language": "other"})


def test_a_pretest_item_with_large_dif_waits_for_a_person(tmp_path):
    with opened(KNOWN + blanked(NEW), seed=1, **SETTINGS) as manager:
        sit_two_groups(manager, range(100))
        manager.store_access().maintenance.save()
        saved = parse_checkpoint(manager.shared_values().get(CHECKPOINT)).statistics(manager.version_history).fairness
        assert saved.labels in (["language = home", "language = other"], ["language = other", "language = home"])
        assert saved.counts["unfair"].sum(axis=(1, 2)).tolist() == [50, 50]
        sit_two_groups(manager, range(100, 600))
        sound, unfair = manager.items("sound", "unfair")
        assert (sound.status, unfair.status) == ("production", "calibrated")
        assert "large DIF" in unfair.note
        assert "harder for language = other" in unfair.note or "easier for language = home" in unfair.note
        assert Overseer(manager).overview().large_dif == ["unfair"]
        study = dif(manager, group="language", focal="other")
        assert study.table().filter(category="C")["item"].to_list() == ["unfair"]

        operations = Operations(manager)
        operations.export_responses(tmp_path / "responses.csv")
        operations.export_results(tmp_path / "results.csv")
        exported = dif(
            tmp_path / "responses.csv", tmp_path / "results.csv", group="language", focal="other", bank=manager.items()
        )
        assert exported.table().equals(study.table())
        replay(
            exam(KNOWN + blanked(NEW), seed=1, **SETTINGS), tmp_path / "responses.csv"
        )  # raises unless it holds it too
        manager.reject("unfair")
        manager.reinstate("unfair")
        assert (manager.item("unfair").note, Overseer(manager).overview().large_dif) == (unfair.note, ["unfair"])
        manager.approve("unfair")
        assert (manager.items("unfair")[0].status, Overseer(manager).overview().large_dif) == ("production", [])


def test_erasure_removes_a_persons_groups(tmp_path):
    with opened(KNOWN + blanked(NEW), tmp_path / "test.sqlite", **SETTINGS) as manager:
        for person, faith in ("ann", "zoroastrian"), ("bo", "none"):
            take(manager, person, 0, by_id(KNOWN + NEW), np.random.default_rng(1), groups={"faith": faith})
        Operations(manager).erase("ann")
        Operations(manager).export_results(tmp_path / "results.csv")
        for name in CHECKPOINT, ARCHIVE_CHECKPOINT:
            saved = parse_checkpoint(manager.shared_values().get(name)).statistics(manager.version_history)
            assert saved.fairness.labels == ["", ""]
    assert pl.read_csv(tmp_path / "results.csv").select("person", "group_faith").rows() == [("bo", "none")]
    assert not any(b"zoroastrian" in path.read_bytes() for path in tmp_path.iterdir())


def test_groups_are_checked_and_fixed_at_the_start():
    with opened(KNOWN) as manager:
        for wrong in "other", {"age": 3}, {"": "x"}, {"a": "x" * 65}, {"a": "x", "A": "y"}, dict.fromkeys("abcdefghi"):
            with pytest.raises(DataError, match="group"):
                manager.start("ann", groups=wrong)
        step = manager.start("ann", groups={"sex": " f ", "age": None})
        assert manager.start("ann") == manager.start("ann", groups={"sex": "f"}) == step
        assert manager.result(step.session).groups == {"sex": "f"}
        with pytest.raises(ConflictError, match="other groups"):
            manager.start("ann", groups={"sex": "m"})


def test_groups_come_over_http_and_in_an_invitation():
    with hosted(shown_bank()) as service:
        groups = {"language": "other"}
        started = service.delivery.post("/sessions", json={"person": "ann", "groups": groups}).json()
        invited = service.delivery.post("/invitations", json={"person": "bo", "groups": groups}).json()
        with client(service.url, invited["token"]) as examinee:
            assert "other" not in examinee.post("/examinee/begin").raise_for_status().text
        for session in started["session"], invited["session"]:
            assert service.delivery.get(f"/sessions/{session}/result").json()["groups"] == groups
        assert service.delivery.post("/invitations", json={"person": "bo", "groups": {"a": "b"}}).status_code == 409
        assert service.delivery.post("/sessions", json={"person": "cy", "groups": {"a": 1}}).status_code == 422


def test_an_item_that_loses_categories_leaves_its_earlier_responses_out(tmp_path):
    def graded(name, steps):
        return Item(name, 1.5, model="grm", steps=steps, categories=len(steps) + 1)

    def sit(manager, people):
        for person in people:
            generator = np.random.default_rng(person)
            step = manager.start(f"p{person}", groups={"language": ("home", "other")[person % 2]})
            while step.item:
                top = manager.item(step.item.id).categories
                step = manager.respond(step.session, step.item.id, int(generator.integers(top)))
        manager.tend()

    before = [*KNOWN[:5], graded("fewer", (-1.0, 0.0, 1.0)), graded("binary", (-1.0, 0.0, 1.0))]
    after = [*KNOWN[:5], graded("fewer", (-0.5, 0.5)), Item("binary", 1.5, 0.0)]
    settings = {"stop": {"max_items": 7}, "monitor": {"enabled": False}}
    with opened(before, tmp_path / "test.sqlite", **settings) as manager:
        sit(manager, range(40))
    with opened(after, tmp_path / "test.sqlite", **settings) as manager:
        sit(manager, range(40, 70))
        table = dif(manager, group="language", focal="other").table()
        counts = dict(table.select("item", pl.col("focal_responses") + pl.col("reference_responses")).iter_rows())
        assert counts == {item.id: 70 for item in KNOWN[:5]} | {"fewer": 30, "binary": 30}
        assert dict(report(manager).tables["items"].select("item", "responses").iter_rows()) == counts


@pytest.mark.parametrize("tracked", [True, False])
def test_own_priors_leave_the_screen_its_error_rates(tracked):
    """Learners come back weekly, or a host gives priors that are too sure, and too low for the weaker group."""
    generator, now = np.random.default_rng(0), [1.8e9]
    new = [Item(f"new{number}", 1.8, -0.8 + number / 8) for number in range(8)]
    fair = by_id(KNOWN + new)
    truths = [fair, fair | {"new0": replace(new[0], difficulty=0.4)}]
    people, rounds = (150, 8) if tracked else (1200, 1)
    abilities = generator.normal(-0.7 * (np.arange(people) % 2))
    settings = {"stop": {"max_items": 6}, "pretest": {"per_session": 4}, "monitor": {"enabled": False}}
    settings |= {"learners": {"track": True, "return_after": 600}} if tracked else {}
    with opened(KNOWN + blanked(new), seed=1, clock=lambda: now[0], **settings) as manager:
        for _ in range(rounds):
            for person, ability in enumerate(abilities):
                conditions = {"attempt": "next", "groups": {"language": ("home", "other")[person % 2]}}
                if not tracked:
                    conditions["prior"] = 0.7 * generator.normal(ability, 0.6) - 0.3 * (person % 2), 0.4
                take(manager, f"p{person}", ability, truths[person % 2], generator, **conditions)
                if person % 25 == 0:
                    manager.tend()
            abilities += generator.normal(0.05, 0.1, people)
            now[0] += 7 * 86_400
        finished = [item for item in manager.items(*by_id(new)) if item.status != "pretest"]
    assert len(finished) >= 6
    held = {item.id for item in finished if "large DIF" in item.note}
    assert "new0" in held
    assert len(held - {"new0"}) <= 1  # at 1% each, one of the seven is held in one run in fifteen


@pytest.mark.parametrize(("needed", "status"), [(False, "calibrated"), (True, "production")])
def test_a_cold_start_holds_an_item_with_large_dif_unless_the_test_needs_it(needed, status, tmp_path):
    items = [Item(f"q{number}", 1.5, number / 6 - 1) for number in range(12)]
    truths = [by_id(items), by_id(items) | {"q4": replace(items[4], difficulty=1.2)}]
    settings = {"seed": 1, "stop": {"max_items": 11}, "pretest": {"cold_start_responses": 300}}
    settings |= {"content": {"include": ["q4"]}} if needed else {}
    generator = np.random.default_rng(3)
    with opened(blanked(items), **settings) as manager:
        for person in range(400):
            groups = {"language": ("home", "other")[person % 2]}
            ability = generator.normal(-0.7 * (person % 2))
            take(manager, f"p{person}", ability, truths[person % 2], generator, groups=groups)
            manager.tend()
        noted = {item.id: item.status for item in manager.items() if "large DIF" in item.note}
        assert noted["q4"] == status and len(noted) <= 2  # 1 to 2% of sound items are held
        assert all(item.status == "production" for item in manager.items() if item.id not in noted)
        Operations(manager).export_responses(tmp_path / "responses.csv")
    replay(exam(blanked(items), **settings), tmp_path / "responses.csv")  # raises unless it does the same
