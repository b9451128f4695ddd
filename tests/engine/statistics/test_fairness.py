"""Groups in a live test: they change no score, go with an erasure, and hold back a pretest item with large DIF."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from exams import bank, blanked, by_id, exam, opened, take
from hosting import client, hosted, shown_bank

from tempocat import Item, Operations, dif, replay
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
