import io
from zipfile import ZipFile

import numpy as np
import polars as pl
import pytest
from exams import exam
from hosting import figures, shown_bank, sit

from tempocat import Operations, SessionManager


def result(service, session):
    return service.admin.get(f"/sessions/{session}/result").raise_for_status().json()


def test_items_are_added_and_restated_and_each_call_can_be_repeated(service):
    rows = [{"item": "007", "time_limit": 20}, {"item": "a/b", "discrimination": 1.5, "difficulty": -1, "topic": "x"}]
    for _ in range(2):
        added = service.admin.post("/bank/items", json={"items": rows}).json()
        assert [(item["id"], item["status"]) for item in added] == [("007", "pretest"), ("a/b", "production")]
    assert service.admin.get("/bank/items/a%2Fb").json()["attributes"] == {"topic": "x"}
    assert service.admin.post("/bank/approve", json={"items": ["007"]}).status_code == 409
    for verb, status in [("retire", "retired"), ("approve", "production"), ("reject", "rejected")] * 2:
        assert service.admin.post(f"/bank/{verb}", json={"items": ["a/b"]}).json()[0]["status"] == status
    bad = service.admin.post("/bank/items", json={"items": [{"item": "z", "discrimination": -1, "difficulty": 0}]})
    assert bad.status_code == 422 and "discrimination" in bad.json()["detail"]
    assert len(service.admin.get("/bank/items").json()) == 46


def test_a_withdrawal_reaches_a_running_session(service):
    step = service.delivery.post("/sessions", json={"person": "ada"}).json()
    service.admin.post("/bank/withdraw", json={"items": [item := step["item"]["id"]], "reason": "leaked"})
    assert service.delivery.get(f"/sessions/{step['session']}").json()["item"]["id"] != item
    assert service.admin.get("/bank/touched", params={"item": item}).json() == [step["session"]]
    assert service.manager.item(item).note == "leaked"


def test_corrections_rescore_and_keep_the_earlier_score(service):
    session = sit(service.delivery, "ada", lambda item: item[-1] in "02468")["session"]
    first = result(service, session)
    item = next(each["item"] for each in first["responses"] if each["scored"] and not each["correct"])
    [change] = service.admin.post("/bank/rekey", json={"item": item, "key": "B", "reason": "miskeyed"}).json()
    second = result(service, session)
    assert second["score"] == change["score"] > first["score"] == second["earlier"][0]["score"]
    for verb, score in [("undo", first["score"]), ("reverse", second["score"])]:
        assert service.admin.post(f"/bank/{verb}", json={"item": item}).json()[0]["score"] == pytest.approx(score)
    assert first["score"] < service.admin.post("/bank/drop", json={"item": item}).json()[0]["score"] < second["score"]
    assert service.admin.post("/rescore", json={}).json() == []


def test_records_are_exported_backed_up_archived_and_erased(service, tmp_path):
    sessions = [sit(service.delivery, person)["session"] for person in ("ada", "bo")]
    before = result(service, sessions[0])
    assert pl.read_csv(service.admin.get("/export/responses").content).height == 16
    assert pl.read_csv(service.admin.get("/export/bank").content)["responses"].sum() == 16
    Operations(service.manager).archive(tmp_path / "old.sqlite", older_than=60)
    service.clock.now += 100
    assert service.admin.post("/archive", json={"older_than": 60}).json() == {"sessions": 2}
    assert result(service, sessions[0])["responses"] == before["responses"]
    assert service.admin.get("/overview").json()["finished"] == 2
    assert service.admin.post("/erase", json={"person": "bo"}).json() == {"sessions": 1}
    assert pl.read_parquet(service.admin.get("/export/results?format=parquet").content)["person"].to_list() == ["ada"]
    ZipFile(io.BytesIO(service.admin.get("/backup").content)).extractall(tmp_path)
    Operations.restore(
        exam(shown_bank()), tmp_path / "backup.sqlite", tmp_path / "new.sqlite", archive=tmp_path / "new.archive"
    )
    with SessionManager.open(exam([]), tmp_path / "new.sqlite", publish=False) as restored:
        assert Operations(restored).result(sessions[0]).score == before["score"]


def test_the_overview_and_the_metrics_agree_with_the_results(service):
    generator = np.random.default_rng(1)
    assert service.admin.get("/overview").json()["abilities"]["mean"] is None
    abilities = []
    for person in range(12):
        service.clock.now += 1
        abilities.append(sit(service.delivery, f"p{person}", lambda _: generator.random() < 0.5)["ability"])
    service.delivery.post("/sessions", json={"person": "still here"})
    overview, counted = service.admin.get("/overview").json(), figures(service.delivery)
    assert (overview["started"], overview["finished"], overview["responses"]) == (13, 12, 96)
    assert overview["abilities"]["counts"] == np.histogram(abilities, overview["abilities"]["edges"])[0].tolist()
    assert sum(item["responses"] for item in overview["pretests"]) == 24
    assert overview["latest"][0]["person"] == "p11"
    assert (counted["tempocat_sessions_open"], counted["tempocat_responses_total"]) == (1, 96)
    assert (
        counted['tempocat_request_seconds_count{method="POST",route="/sessions/{session}/responses",status="200"}']
        == 96
    )
    service.admin.post("/erase", json={"person": "p11"})
    assert "p11" not in service.admin.get("/overview").text


def test_withdrawing_the_last_items_takes_force(service):
    most = {"items": [f"i{number}" for number in range(38)]}
    for verb in ("reject", "retire", "withdraw"):
        assert "only 2 items" in service.admin.post(f"/bank/{verb}", json=most).json()["detail"]
    for verb in ("retire", "withdraw"):
        forced = service.admin.post(f"/bank/{verb}", json=most | {"force": True}).json()
        assert [item["status"] for item in forced] == ["retired"] * 38


def test_an_expired_session_is_reopened(service):
    step = service.delivery.post("/sessions", json={"person": "ada"}).json()
    service.clock.now += 90_000
    assert result(service, step["session"])["stop_reason"] == "expired"
    assert service.nobody.post(f"/sessions/{step['session']}/reopen").status_code == 401
    assert service.admin.post(f"/sessions/{step['session']}/reopen").json() == step
    assert result(service, step["session"])["stop_reason"] is None
