"""Several scales from files to results: config, exports, `score`, rescoring, replay, audit, pilots and the service."""

import numpy as np
import polars as pl
import pytest
from exams import bank, blanked, by_id, opened
from hosting import hosted
from several_scales import CORRELATIONS, NAMES, abilities_of, exact_moments, on_scales, sit

import tempocat
from tempocat import Item, Operations, SessionManager
from tempocat.bank.files import bank_table
from tempocat.errors import ConfigError, DataError, MismatchError
from tempocat.tables import write_table

ITEMS, NEW = on_scales(bank(45)), on_scales(bank(3, seed=1, prefix="new"))
SQUARE = "scale,maths,reading,science\nmaths,1,0.5,0.8\nreading,0.5,1,0.6\nscience,0.8,0.6,1\n"
RULES = """
bank = "items.csv"
stop = {max_items = 9, standard_error = 0.45}
scales.correlations = "correlations.csv"
score = {slope = 10, intercept = 50}
pretest.per_session = 1
"""


def write(folder, square=SQUARE):
    write_table(bank_table([*ITEMS, *blanked(NEW)]), folder / "items.csv")
    (folder / "correlations.csv").write_text(square)
    (folder / "exam.toml").write_text(RULES)
    return folder / "exam.toml"


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    """A test whose most used item was dropped afterwards, with one session still open."""
    folder, generator = tmp_path_factory.mktemp("scales"), np.random.default_rng(0)
    with SessionManager.open(write(folder), background=False) as manager:
        sessions = []
        for person, abilities in enumerate(abilities_of(12, generator)):
            sessions.append(sit(manager, f"p{person}", abilities, by_id([*ITEMS, *NEW]), generator).session)
            manager.tend()
        operations = Operations(manager)
        operations.drop(manager.result(sessions[0]).responses[0].item, reason="ambiguous")
        step = manager.start("open")
        sessions.append(manager.respond(step.session, step.item.id, True, 5.0).session)
        operations.backup(folder / "backup.sqlite")
        operations.export_responses(folder / "responses.csv")
        operations.export_results(folder / "results.csv")
        return folder, {result.person: result for result in map(manager.result, sessions)}


def assert_has_results(table, results, fields=("ability", "standard_error", "score", "score_error", "items")):
    assert len(table) == len(results)
    for row in table.iter_rows(named=True):
        for name, scale in results[row["person"]].scales.items():
            assert [row[f"scale_{name}_{field}"] for field in fields] == pytest.approx(
                [getattr(scale, field) for field in fields]
            )


def test_a_rescoring_leaves_each_scale_as_if_the_item_had_not_been_given(live):
    result = live[1]["p0"]
    assert result.earlier[0].scales != result.scales
    mean, _ = exact_moments(result.responses, by_id(ITEMS))
    assert [scale.ability for scale in result.scales.values()] == pytest.approx(mean, abs=0.005)


def test_an_open_session_has_abilities_and_no_scores(live):
    scales = live[1]["open"].scales.values()
    assert all(scale.ability > 0 and scale.score is None for scale in scales)
    assert sum(scale.items for scale in scales) == 1


def test_the_export_and_both_replays_have_every_scale(live):
    folder, results = live
    assert_has_results(pl.read_csv(folder / "results.csv"), results)
    for log in ("backup.sqlite", "responses.csv"):
        assert_has_results(tempocat.replay(folder / "exam.toml", folder / log).scores, results)


@pytest.mark.parametrize("bank_file", ["exam.toml", "items.csv"])
def test_score_gives_the_official_results_of_an_export(live, bank_file):
    folder, results = live
    assert_has_results(tempocat.score(folder / bank_file, folder / "responses.csv"), results)


def test_score_takes_a_bank_and_its_correlations(live, cli, tmp_path):
    folder, results = live
    plain = pl.read_csv(folder / "responses.csv").filter(scored=1).select("person", "item", "correct", "seconds")
    plain.write_csv(tmp_path / "plain.csv")
    files = folder / "items.csv", tmp_path / "plain.csv"
    assert not cli(
        "score", *files, "--correlations", folder / "correlations.csv", "--out", tmp_path / "s.csv"
    ).returncode
    assert_has_results(pl.read_csv(tmp_path / "s.csv"), results, ("ability", "standard_error", "items"))


@pytest.mark.parametrize("estimator", ["eap", "map", "ml", "wle"])
def test_without_correlations_each_scale_scores_as_its_items_do_alone(estimator):
    items = on_scales(bank(30, limit=None))
    right = np.random.default_rng(1).integers(2, size=(5, 30)).astype(float)
    together = tempocat.score(items, right, estimator)
    alone = tempocat.score(items[1::3], right[:, 1::3], estimator)
    for field in ("score", "score_error"):
        assert together[f"scale_reading_{field}"].to_list() == pytest.approx(alone[field].to_list(), abs=1e-4)


def test_the_audit_follows_each_item_on_its_own_scale(live, tmp_path):
    folder, results = live
    audit = tempocat.audit(folder / "exam.toml", "p1", folder / "backup.sqlite")
    last = audit.steps.row(-1, named=True)
    assert last["ability"] == (*results["p1"].earlier, results["p1"])[0].scales[last["scale"]].ability
    assert "On reading" in str(audit)
    audit.write(tmp_path / "audit.html")


def test_a_scale_that_was_tampered_with_does_not_replay(live, monkeypatch):
    folder, _ = live
    monkeypatch.setattr("tempocat.engine.config.schema.ScaleSettings.matrix", lambda self, names: CORRELATIONS**2)
    with pytest.raises(MismatchError):
        tempocat.replay(folder / "exam.toml", folder / "backup.sqlite")


def test_a_pilot_measures_each_scale(tmp_path):
    outcome = tempocat.simulate(write(tmp_path), 500)
    true = outcome.examinees.select(f"scale_{name}_true_ability" for name in NAMES).to_numpy()
    assert np.corrcoef(true.T) == pytest.approx(CORRELATIONS, abs=0.08)
    assert outcome.by_scale["scale"].to_list() == list(NAMES)
    assert outcome.summary["scale_coverage"] == pytest.approx(0.95, abs=0.025)
    assert outcome.summary["scale_rmse"] == pytest.approx(outcome.summary["scale_standard_error"], rel=0.1)


def test_the_service_replies_with_every_scale():
    with hosted(ITEMS, stop={"max_items": 3}) as service:
        result = sit(service.manager, "ann", [0, 0, 0], by_id(ITEMS), np.random.default_rng(0))
        reply = service.admin.get(f"/sessions/{result.session}/result").json()
    assert {name: scale["score"] for name, scale in reply["scales"].items()} == {
        name: scale.score for name, scale in result.scales.items()
    }


@pytest.mark.parametrize(
    "square",
    [
        '"","science","maths","reading"\n"science",1,0.8,0.6\n"maths",0.8,1,0.5\n"reading",0.6,0.5,1\n',
        "Scale;maths;reading;science\nmaths;1;;\nreading;0,5;1;\nscience;0,8;0,6;1\n",
    ],
)
def test_a_table_of_correlations_is_read_as_people_save_it(tmp_path, square):
    with SessionManager.open(write(tmp_path, square), background=False) as manager:
        assert (manager.config.scales.matrix(NAMES) == CORRELATIONS).all()


@pytest.mark.parametrize(("heading", "cell"), [(",", ","), (",source", ",pilot"), ("", "")])
def test_headings_may_be_in_capitals_and_other_columns_are_ignored(tmp_path, heading, cell):
    header, *rows = SQUARE.splitlines()
    square = "\n".join([header.upper() + heading, *(row + cell for row in rows)])
    with SessionManager.open(write(tmp_path, square), background=False) as manager:
        assert (manager.config.scales.matrix(NAMES) == CORRELATIONS).all()


@pytest.mark.parametrize(
    ("was", "now", "message"),
    [
        ("maths,1,0.5", "maths,1,0.3", "given as both"),
        ("0.5", "-0.9", "not positive definite"),
        ("0.5", "1.5", "between −1 and 1"),
        ("maths,1,", "maths,4,", "not covariances"),
        ("0.6", "", "is missing"),
        ("\nscience", "\nart", "one row and one column for each scale"),
        ("science", "art", "lacks the bank's scale 'science'"),
    ],
)
def test_impossible_correlations_are_refused(tmp_path, was, now, message):
    with pytest.raises((ConfigError, DataError), match=message):
        SessionManager.open(write(tmp_path, SQUARE.replace(was, now)))


@pytest.mark.parametrize(
    ("items", "settings", "message"),
    [
        ([*ITEMS, Item("stray", 1.0, 0.0)], {}, "'stray' has no scale"),
        ([*ITEMS, Item("x", attributes={"scale": "art"})], {}, "'art' has no production item"),
        ([*ITEMS, Item("x", 1.0, 0.0, attributes={"scale": "Maths"})], {}, "spell them alike"),
        (bank(9), {"scales": {"correlations": 0.5}}, "no column `scale`"),
        (ITEMS, {"scales": {"correlations": -0.6}}, "cannot all correlate"),
        (ITEMS, {"stop": {"max_items": 2}}, "3 scales need 3 items"),
        (ITEMS, {"scales": {"decide": ["art"]}, "stop": {"cut_scores": [0]}}, "names 'art'"),
    ],
)
def test_a_bank_that_does_not_fit_its_scales_is_refused(items, settings, message):
    with pytest.raises(ConfigError, match=message):
        opened(items, **settings)


def test_a_running_test_keeps_its_scales_and_can_switch_them_off_only_at_the_start():
    with opened(ITEMS) as manager, pytest.raises(ConfigError, match="keeps the scales that it began with"):
        manager.add([Item("x", 1.0, 0.0, attributes={"scale": "art"})])
    with opened(ITEMS, scales={"enabled": False}) as manager:
        assert sit(manager, "ann", [0, 0, 0], by_id(ITEMS), np.random.default_rng(0)).scales == {}


def test_monitoring_a_file_does_not_take_a_rise_on_one_scale_for_drift():
    items, generator = on_scales(bank(30, limit=None)), np.random.default_rng(0)
    abilities = generator.normal(size=(3000, 3))
    abilities[1000:, 0] += np.linspace(0, 1, 2000)
    slopes, difficulties = np.array([(item.discrimination, item.difficulty) for item in items]).T
    logits = slopes * (np.tile(abilities, 10) - difficulties)
    logits[1500:, 4] += 2.0
    right = (generator.logistic(size=logits.shape) < logits).astype(float)
    assert [alarm.item for alarm in tempocat.monitor(items, right).alarms] == ["i4"]
