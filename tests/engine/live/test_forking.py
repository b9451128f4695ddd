"""A manager that was opened before a fork, as under `gunicorn --preload`, works in each child."""

import asyncio
import multiprocessing
import subprocess
import sys
import threading

import numpy as np
import polars as pl
import pytest
from exams import bank, blanked, by_id, opened, take
from servers import eventually

import tempocat
from tempocat import AsyncSessionManager, DataError, Operations, SessionManager, TempocatError
from tempocat.tables import read_table

pytestmark = [
    pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system does not fork"),
    pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning"),
]

NEW = bank(2, 1, prefix="new")
ITEMS, TRUTH = bank(30) + blanked(NEW), by_id(bank(30) + NEW)


def forked(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    return child


def succeeds(child):
    child.join(30)
    child.kill()
    return child.exitcode == 0


def test_a_child_takes_over_calibration_from_its_parent(shared_address):
    def work():
        for person in range(10):
            take(manager, str(person), 0.0, TRUTH, np.random.default_rng(person))
        eventually(lambda: manager.snapshot().snapshot.selection_state.candidates["progress"].max() > 0, 20)

    with opened(ITEMS, shared_address, background=True, stop={"max_items": 5}) as manager:
        child = forked(work)
    assert succeeds(child)


@pytest.mark.parametrize("part", ["maintenance", "publisher", "sessions"])
def test_a_fork_while_another_thread_is_at_work(sqlite_path, part):
    held = threading.Event()

    def hold():
        with getattr(manager, f"_{part}").lock:
            held.set()
            threading.Event().wait(0.2)

    def work():
        manager.resume(manager.start("ada").session)
        manager.withdraw("i3")

    with opened(ITEMS, sqlite_path, background=True) as manager:
        threading.Thread(target=hold).start()
        assert held.wait(10)
        assert succeeds(forked(work))
        assert manager.items("i3")[0].status == "retired"


def test_a_child_that_closes_leaves_its_parent_the_lease(sqlite_path):
    with opened(ITEMS, sqlite_path, background=True) as manager:
        eventually(lambda: not manager._store.lease("another", 0.0))
        assert succeeds(forked(manager.close))
        assert not manager._store.lease("another", 0.0)


def test_asyncio_in_a_child(sqlite_path):
    async def answer(person):
        step = await wrapped.start(person)
        return await wrapped.respond(step.session, step.item.id, True, 5.0)

    wrapped = AsyncSessionManager(opened(ITEMS, sqlite_path))
    asyncio.run(answer("parent"))
    assert succeeds(forked(lambda: asyncio.run(answer("child"))))
    assert wrapped.manager.start("child").answered == 1
    asyncio.run(wrapped.close())


def test_a_child_reads_files_and_exports_as_its_parent_does(tmp_path, capfd):
    def work():
        with SessionManager.open(config) as own:
            own.respond(own.start("adá").session, "q1", True, 5.0)
        with pytest.raises(DataError, match="absent"):
            manager.add(tmp_path / "absent.csv")
        export("child")
        with pytest.raises(TempocatError, match="forked"):
            read_table(tmp_path / "items.csv")

    def export(folder):
        (tmp_path / folder).mkdir()
        Operations(manager).export_responses(tmp_path / folder / "responses.parquet")
        Operations(manager).export_bank(tmp_path / folder / "bank.csv")
        Operations(manager).export_results()
        sys.stdout.flush()
        return {file.name: file.read_bytes() for file in (tmp_path / folder).iterdir()}

    (tmp_path / "items.csv").write_text("item,discrimination,difficulty,topic\nq1,1,0,sums\n")
    (config := tmp_path / "exam.toml").write_text('bank = "items.csv"')
    with SessionManager.open(config) as manager:
        assert succeeds(forked(work))
        assert (len(manager.version_history.versions), manager.items()[0].exposure_rate) == (1, 1)
        printed = capfd.readouterr().out
        assert export("parent") == {file.name: file.read_bytes() for file in (tmp_path / "child").iterdir()}
        assert "adá" in printed and printed == capfd.readouterr().out


@pytest.mark.parametrize("limit", [30.0, None])
def test_a_cold_start_ends_in_a_child_whose_parent_has_used_polars(limit):
    def cold_start():
        truth, generator = bank(8, limit=limit), np.random.default_rng(0)
        with opened(blanked(truth), stop={"max_items": 6}, pretest={"cold_start_responses": 60}) as manager:
            for person in range(200):
                take(manager, str(person), generator.normal(), by_id(truth), generator)
            manager.tend()
            assert any(item.status == "production" for item in manager.items())

    cold_start()  # so that the child need not compile
    pl.DataFrame({"a": [1, 2]}).group_by("a").len()
    assert succeeds(forked(cold_start))


HOST = """
import os, polars
{early}
polars.DataFrame({{"a": [1, 2]}}).group_by("a").len()
if not os.fork():
    import signal, tempocat
    signal.alarm(100)
    with tempocat.SessionManager.open("exam.toml") as exam:
        print(exam.start("ada").item.id, flush=True)
    os._exit(0)
os.wait()
"""


@pytest.mark.parametrize("early", ["import tempocat", ""], ids=["imported before the fork", "imported after it"])
def test_a_child_opens_a_test_after_its_host_has_used_polars(tmp_path, early):
    (tmp_path / "items.csv").write_text("item,discrimination,difficulty\nq1,1,0\n")
    (tmp_path / "exam.toml").write_text('bank = "items.csv"')
    ran = subprocess.run([sys.executable, "-c", HOST.format(early=early)], cwd=tmp_path, capture_output=True, text=True)
    assert ran.stdout == "q1\n", ran.stderr


ANALYSING_HOST = """
import os, polars
{early}
{use}
if not os.fork():
    import signal, tempocat
    signal.alarm(200)
    calibration = tempocat.calibrate("responses.csv", "2pl", progress=lambda done, total: None)
    print(calibration.table()["difficulty"].to_list(), len(calibration.comparison))
    print(tempocat.score(calibration.items, "responses.csv")["ability"].to_list(), flush=True)
    try:
        tempocat.monitor(calibration.items, "responses.csv")
    except tempocat.TempocatError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows a process's threads")
@pytest.mark.parametrize(("early", "uses_polars"), [("import tempocat", True), ("", True), ("", False)])
def test_a_child_calibrates_and_scores_after_its_host_has_used_polars(tmp_path, early, uses_polars):
    generator = np.random.default_rng(0)
    right = generator.logistic(size=(200, 6)) < generator.normal(size=(200, 1))
    pl.DataFrame(right.astype(int)).insert_column(0, pl.Series("person", range(200))).write_csv(
        responses := tmp_path / "responses.csv"
    )
    script = ANALYSING_HOST.format(early=early, use='polars.DataFrame({"a": [1, 2]}).write_csv()' * uses_polars)
    ran = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    calibration = tempocat.calibrate(responses, "2pl")
    assert ran.stdout.splitlines()[:2] == [
        f"{calibration.table()['difficulty'].to_list()} {len(calibration.comparison)}",
        str(tempocat.score(calibration.items, responses)["ability"].to_list()),
    ], ran.stderr
    assert ("was forked" in ran.stdout) == uses_polars
