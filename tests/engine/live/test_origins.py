"""A worker that starts on an emptied Redis does not begin the test afresh."""

import shutil
from pathlib import Path

import pytest
from servers import eventually

from tempocat import Operations, SessionManager, StoreError, simulate

ITEMS = "item,discrimination,difficulty\nq1,1,0\nq2,1,1\n"


@pytest.fixture
def url(real_redis, redis_server, tmp_path, monkeypatch):
    """Of a Redis on which Ada has sat the test that `here` and `there` both have the files of."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    for machine in ("here", "there"):
        Path(machine).mkdir()
        Path(machine, "items.csv").write_text(ITEMS)
        Path(machine, "exam.toml").write_text('bank = "items.csv"\n')
    with started(redis_server.url) as exam:
        exam.end(exam.start("ada").session)
        Operations(exam).backup("backup")
    return redis_server.url


def started(url, machine="here", **options):
    return SessionManager.open(f"{machine}/exam.toml", url, background=False, **options)


def has_ada(exam):
    with exam:
        return bool(exam.history("ada"))


def test_a_restarted_worker_says_to_restore_and_then_goes_on(url, redis_server, cli):
    redis_server.client.flushall()
    with pytest.raises(StoreError, match=r"no longer holds it.*restore"):
        started(url)
    for command in (["bank", "publish"], ["serve", "--port", 0]):
        assert "no longer holds it" in cli(*command, "here/exam.toml", "--store", url).stderr
    Operations.restore("here/exam.toml", "backup", url)
    assert has_ada(started(url))


def test_a_test_that_another_machine_began_afresh_is_refused_until_the_restore(url, redis_server):
    redis_server.client.flushall()
    started(url, "there").close()
    for publish in (True, False):
        with pytest.raises(StoreError, match=r"begun afresh.*store delete.*store restore"):
            started(url, publish=publish)
    with pytest.raises(StoreError, match=r"already holds.*store delete"):
        Operations.restore("here/exam.toml", "backup", url)
    Operations.delete("here/exam.toml", "afresh", url)
    with pytest.raises(StoreError, match="no longer holds it"):
        started(url)
    Operations.restore("here/exam.toml", "backup", url)
    assert has_ada(started(url)) and has_ada(started(url, "there"))


def test_force_begins_afresh_for_every_machine_and_the_new_test_is_guarded(url, redis_server, cli):
    started(url, "there").close()
    redis_server.client.flushall()
    assert cli("bank", "publish", "here/exam.toml", "--store", url, "--force").returncode == 0
    assert not has_ada(started(url, "there"))
    redis_server.client.flushall()
    with pytest.raises(StoreError, match="no longer holds it"):
        started(url, "there")


def test_a_deleted_test_may_begin_again(url):
    assert Operations.delete("here/exam.toml", "last", url) == 1
    assert not has_ada(started(url))


def test_other_databases_disposable_tests_and_simulations_are_free(url, redis_server):
    redis_server.client.flushall()
    started(f"{url}/1").close()
    simulate("here/exam.toml", examinees=2, store=url)
    redis_server.client.flushall()
    Path("here/exam.toml").write_text('bank = "items.csv"\nstore.disposable = true\n')
    assert not has_ada(started(url))


def test_the_state_folder_serves_a_mapping_and_a_folder_that_cannot_be_written(url, redis_server):
    [file] = Path("here").glob(".tempocat-*")
    file.unlink()
    file.mkdir()  # root could write to a read-only folder
    mapping = {"name": "other", "bank": "there/items.csv"}
    started(url).close()
    SessionManager.open(mapping, url, background=False).close()
    redis_server.client.flushall()
    for start in (lambda: started(url), lambda: SessionManager.open(mapping, url)):
        with pytest.raises(StoreError, match=r"state.*no longer holds it"):
            start()


def test_force_does_not_excuse_a_slip_in_the_name_of_the_last_backup(url):
    for name in ("backup", "absent/backup"):
        with pytest.raises(StoreError, match="nothing was deleted"):
            Operations.delete("here/exam.toml", name, url, force=True)
    assert has_ada(started(url))
    Operations.restore("here/exam.toml", "backup", "intact.sqlite")


@pytest.mark.parametrize("carry", [shutil.copytree, shutil.move])
def test_the_guard_goes_with_the_folder_and_holds_for_another_spelling_of_the_address(url, redis_server, carry):
    carry("here", "release-2")
    redis_server.client.flushall()
    for spelling in (url, url.replace("127.0.0.1", "localhost"), url.replace("redis:", "redis+cluster:") + "/0"):
        with pytest.raises(StoreError, match="no longer holds it"):
            started(spelling, "release-2")


@pytest.mark.parametrize(("force", "advice"), [(True, "on purpose. Restart this worker"), (False, "store delete")])
def test_a_running_worker_tells_a_deliberate_new_test_from_an_accident(url, redis_server, force, advice):
    with started(url) as worker:
        redis_server.client.flushall()
        started(url, "there", force=force).close()
        with pytest.raises(StoreError, match=advice) as refusal:
            worker.start("ben")
        assert ("restore" in str(refusal.value)) != force


def test_maintenance_says_that_the_test_is_gone_without_a_traceback(url, redis_server, caplog):
    with SessionManager.open("here/exam.toml", url):
        redis_server.client.flushall()
        eventually(lambda: "no longer holds" in caplog.text)
    assert "Traceback" not in caplog.text


def test_a_zipped_backup_is_to_be_unzipped(url):
    with pytest.raises(StoreError, match="unzip it"):
        Operations.restore("here/exam.toml", shutil.make_archive("sent", "zip", ".", "backup"), "new.sqlite")
