"""Calibration from logs whose items were chosen by other scales, by earlier attempts or by a host's prior."""

from dataclasses import replace

import exams
import numpy as np
import polars as pl
import pytest
from adaptive_logs import Truth, battery, equal_correlations, learners, recovery, retakes, sit, timed_test
from scipy.special import expit, logsumexp
from typer.testing import CliRunner

from tempocat import DataError, Item, Operations, SessionManager, calibrate, score
from tempocat.bank.files import read_responses
from tempocat.cli import app
from tempocat.engine.operations.export import responses_frame

OPPOSED = np.array([[1, -0.8, 0.5], [-0.8, 1, -0.4], [0.5, -0.4, 1]])


def assert_recovered(found, truth, slack=0.06):
    ratio, coverage, promoted = recovery(found, truth)
    assert abs(ratio - 1) < slack and coverage > 0.85 and promoted > 0.85
    assert found.converged and not any(item.status == "rejected" for item in found.items)


def placed_by_a_host(generator, truth, persons=3000):
    """The host's priors are on a scale of its own, too spread out and too sure."""
    means = generator.normal(0, 0.8, (persons, 1))
    abilities = means + generator.normal(0, 0.6, means.shape)
    log = sit(generator, truth, abilities, 1.3 * means, np.full((persons, 1, 1), 0.15), 8)[0]
    return log.with_columns(pl.col("prior_mean") * 10 + 50, pl.col("prior_sd") * 10)


@pytest.mark.parametrize(
    ("correlations", "length"), [(equal_correlations(4, 0.8), 24), (equal_correlations(6, 0.9), 18), (OPPOSED, 18)]
)
def test_items_that_other_scales_chose_are_recovered_with_the_correlations(correlations, length):
    generator = np.random.default_rng(100)
    truth = Truth.of(generator, len(correlations), 25)
    found = calibrate(battery(generator, truth, correlations, 2500, length), bank=truth.blank())
    assert_recovered(found, truth)
    np.testing.assert_allclose(found.correlations.drop("scale"), correlations, atol=0.07)
    assert not any(fit.disengaged for fit in found.scales.values())
    assert found.population == (0, 1)


def test_a_miskeyed_item_is_still_rejected():
    generator = np.random.default_rng(101)
    truth = Truth.of(generator, 3, 20)
    log = battery(generator, truth, equal_correlations(3, 0.8), 2000, 18)
    item = log["item"].value_counts().sort("count", "item")["item"][-10]
    log = log.with_columns(correct=pl.col("correct") ^ (pl.col("item") == item).cast(pl.Int64))
    found = calibrate(log, bank=truth.blank())
    assert [each.id for each in found.items if each.status == "rejected"] == [str(item)]


@pytest.mark.parametrize(("scales", "length"), [(1, 8), (3, 15)])
def test_first_attempts_set_the_scale_of_growing_learners(scales, length):
    generator = np.random.default_rng(102)
    truth = Truth.of(generator, scales, 40)
    log = learners(generator, truth, equal_correlations(scales, 0.7), 1500, length, attempts=4)
    found = calibrate(log, bank=truth.blank(), person="session")
    assert_recovered(found, truth)
    assert all(fit.population[0] == pytest.approx(0.18, abs=0.08) for fit in found.scales.values())
    assert "First attempts set the scale" in found.reason


@pytest.mark.parametrize(("growth", "cut"), [(0.0, 0.0), (0.4, 0.0), (0.5, np.inf)])
def test_first_attempts_set_the_scale_of_untracked_retakes(growth, cut):
    """Those under the cut come back, and get the flatter items that are left."""
    generator = np.random.default_rng(110)
    truth = Truth.of(generator, 1, 100)
    found = calibrate(retakes(generator, truth, 2000, 16, growth, lambda results: results < cut))
    assert_recovered(found, truth)
    assert found.model == "2pl" and "First attempts set the scale" in found.reason


def test_a_hosts_priors_need_not_be_right_and_some_may_be_blank(tmp_path):
    generator = np.random.default_rng(103)
    truth = Truth.of(generator, 1, 40)
    unknown = battery(generator, truth, np.eye(1), 500, 8).with_columns(pl.col("person") + 10_000)
    found = calibrate(pl.concat([placed_by_a_host(generator, truth), unknown], how="diagonal"))
    assert_recovered(found, truth)
    found.write_report(tmp_path / "report.html")


def test_anchors_set_the_scale_of_a_joint_fit():
    generator = np.random.default_rng(104)
    truth = Truth.of(generator, 2, 30)
    log = battery(generator, truth, equal_correlations(2, 0.8), 3000, 14)
    moved = truth._replace(slope=truth.slope / 2, difficulty=1 + 2 * truth.difficulty)
    anchors = [
        Item(item.id, moved.slope[n], moved.difficulty[n], attributes=item.attributes)
        for n, item in enumerate(truth.blank()[:20])
    ]
    found = calibrate(log, bank=truth.blank(), anchors=anchors)
    np.testing.assert_allclose([fit.population for fit in found.scales.values()], [(1, 2)] * 2, atol=0.2)
    assert_recovered(replace(found, items=found.items[20:]), moved, slack=0.08)


def test_the_log_likelihood_is_that_under_each_persons_prior():
    generator = np.random.default_rng(105)
    truth = Truth.of(generator, 1, 20)
    fit = calibrate(placed_by_a_host(generator, truth, 600), "2pl", priors=False).scales[""]
    sample, priors = fit.solution.inputs.sample, fit.solution.inputs.sample.priors
    z = np.linspace(-8, 8, 401)
    slope, intercept = fit.solution.fit.coefficients[sample.item, :2].T
    logits = (slope[:, None] * z + intercept[:, None]) * (2 * sample.category[:, None] - 1)
    log_priors = -((z - priors.mean[:, None]) ** 2) / (2 * priors.variance[:, None])
    joint = np.add.reduceat(np.log(expit(logits)), sample.starts[:-1]) + log_priors
    assert fit.log_likelihood == pytest.approx((logsumexp(joint, 1) - logsumexp(log_priors, 1)).sum(), abs=0.05)


def test_booklets_dealt_at_random_are_fitted_a_scale_at_a_time():
    generator = np.random.default_rng(106)
    truth = Truth.of(generator, 2, 12)
    abilities = generator.multivariate_normal([0, 0], equal_correlations(2, 0.8), 1000)[:, truth.scale]
    given = 1.0 * (generator.random(abilities.shape) < expit(truth.slope * (abilities - truth.difficulty)))
    given[::2, :8] = given[1::2, -8:] = np.nan
    found, alone = calibrate(given, "2pl", bank=truth.blank()), calibrate(given[:, ::2], "2pl")
    np.testing.assert_allclose([i.difficulty for i in found.items[::2]], [i.difficulty for i in alone.items], atol=1e-6)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda log: log.drop("prior_sd"),
        lambda log: log.with_columns(prior_sd=None),
        lambda log: log.with_columns(prior_sd=0),
        lambda log: log.with_columns(prior_sd=pl.when(pl.col("person") % 2 == 0).then("prior_sd")),
        lambda log: log.with_columns(prior_mean=pl.when(pl.col("person") % 100 > 0).then("prior_mean").otherwise(-999)),
        lambda log: log.with_columns(prior_mean=pl.when(pl.col("person") % 10 > 0).then("prior_mean").otherwise(-99)),
    ],
    ids=["no sd", "blank sd", "sd of 0", "some sds", "a few codes", "many codes"],
)
def test_priors_count_without_their_sds_and_among_codes_for_unknown(spoil):
    generator = np.random.default_rng(107)
    truth = Truth.of(generator, 1, 40)
    log = spoil(placed_by_a_host(generator, truth))
    found = calibrate(log)
    assert_recovered(found, truth, slack=0.1)
    assert len(score(found.items, log)) == 3000


def test_a_scale_without_a_usable_item_is_uncorrelated():
    generator = np.random.default_rng(109)
    truth = Truth.of(generator, 3, 15)
    log = battery(generator, truth, equal_correlations(3, 0.8), 1500, 15)
    alike = pl.col("item").cast(pl.Int64).is_in(np.flatnonzero(truth.scale == 2).tolist())
    found = calibrate(log.with_columns(correct=pl.when(alike).then(1).otherwise("correct")), bank=truth.blank())
    assert "The fit allows for" in found.reason
    assert found.correlations["s0"].to_list() == [1, pytest.approx(0.8, abs=0.1), 0]


@pytest.mark.parametrize("seed", range(6))
def test_a_handful_of_learners_promote_nothing(seed):
    generator = np.random.default_rng(seed)
    truth = Truth.of(generator, 3, 12)
    log = learners(generator, truth, equal_correlations(3, 0.8), 5, 9, attempts=4)
    found = calibrate(log, bank=truth.blank(), person="session")
    assert not any(item.status == "production" for item in found.items)


def test_the_command_refits_a_live_export_of_learners_on_two_scales(tmp_path, caplog):
    generator = np.random.default_rng(108)
    truth = Truth.of(generator, 2, 20)
    items = {"item": range(40), "scale": [f"s{scale}" for scale in truth.scale]}
    pl.DataFrame(items | {"discrimination": truth.slope, "difficulty": truth.difficulty}).write_csv(tmp_path / "b.csv")
    rules = "[stop]\nmax_items = 10\n[scales]\ncorrelations = 0.8\n[learners]\ntrack = true\nreturn_after = 1\n"
    (tmp_path / "test.toml").write_text(f'bank = "b.csv"\n{rules}')
    abilities = generator.multivariate_normal([0, 0], equal_correlations(2, 0.8), 600)
    now = [1.8e9]
    with SessionManager.open(tmp_path / "test.toml", "memory", clock=lambda: now[0], background=False) as exam:
        for _ in range(3):
            now[0] += 604_800
            for person, own in enumerate(abilities):
                step = exam.start(f"p{person}", "next")
                while step.item:
                    number = int(step.item.id)
                    reach = own[truth.scale[number]] + generator.logistic() / truth.slope[number]
                    step = exam.respond(step.session, step.item.id, bool(reach > truth.difficulty[number]))
        Operations(exam).export_responses(tmp_path / "x.csv")
    export = pl.read_csv(tmp_path / "x.csv")
    assert export.filter(attempt=1).select("prior_mean", "prior_sd").unique().rows() == [(0, 1)]
    for scale in range(2):
        last = export.filter(pl.col("item") % 2 == scale, attempt=3)
        true = abilities[last["person"].str.slice(1).cast(pl.Int64).to_numpy()]
        assert np.corrcoef(last["prior_mean"], true.T)[0, 1:].argmax() == scale

    files = [
        f"--{name}={tmp_path / file}" for name, file in (("bank", "b.csv"), ("out", "o.csv"), ("correlations", "c.csv"))
    ]
    ran = CliRunner().invoke(app, ["calibrate", str(tmp_path / "x.csv"), *files])
    assert ran.exit_code == 0, ran.output
    found = pl.read_csv(tmp_path / "o.csv").filter(pl.col("responses") >= 200)
    assert found["discrimination"].mean() == pytest.approx(truth.slope[found["item"].to_numpy()].mean(), rel=0.1)
    assert pl.read_csv(tmp_path / "c.csv")["s1"][0] == pytest.approx(0.8, abs=0.08)

    calibrate(export.drop("prior_mean", "prior_sd"), "1pl", bank=tmp_path / "b.csv")
    assert "export it again" in caplog.text


def test_a_model_without_times_is_refused_on_a_timed_export_or_warned_of_if_its_order_is_lost(caplog):
    generator = np.random.default_rng(1)  # the bank's own seed would put abilities exactly on difficulties
    items = exams.bank(12)
    with exams.opened(items, stop={"max_items": 8}) as exam:
        for number in range(80):
            exams.take(exam, f"p{number}", generator.normal(), exams.by_id(items), generator)
        log = pl.concat(responses_frame(each, exam.version_history) for each in Operations(exam).log.batches())
    calibrate(log, "srt")
    assert "ignores times" not in caplog.text
    with pytest.raises(DataError, match="chose its items by them"):
        calibrate(log, "2pl")
    calibrate(log.sample(fraction=1.0, shuffle=True, seed=0), "2pl")
    assert "2pl model ignores times" in caplog.text


@pytest.mark.parametrize("model", ["1pl", "2pl"])
def test_a_model_without_times_is_refused_if_times_chose_the_items(model):
    generator = np.random.default_rng(0)
    log = timed_test(generator, Truth.of(generator, 1, 40), 200, 10, on_times=True)
    with pytest.raises(DataError, match="Leave out --model"):
        calibrate(log, model)


@pytest.mark.parametrize(("model", "on_times"), [("2pl", False), ("auto", True)])
def test_the_slopes_of_a_large_bank_do_not_collapse_though_every_item_is_answered_rightly_half_the_time(
    model, on_times
):
    generator = np.random.default_rng(0)
    truth = Truth.of(generator, 1, 300)
    found = calibrate(timed_test(generator, truth, 1500, 25, on_times, weight=0.5), model)
    assert recovery(found, truth)[0] == pytest.approx(1, abs=0.08)
    assert not found.scales[""].disengaged


def test_an_item_whose_responses_were_all_set_aside_disconnects_nothing():
    generator = np.random.default_rng(0)
    responses = read_responses(1 * (generator.logistic(size=(200, 8)) < generator.normal(0, 1.5, (200, 1))))
    found = calibrate(responses.only(responses.item != 2), "2pl")
    assert [item.id for item in found.items] == list("1245678")


def test_a_harder_booklet_for_an_abler_grade_is_no_selection_by_times():
    generator, grade = np.random.default_rng(0), np.arange(2000) % 2
    ability = 0.8 * generator.normal(size=2000) + 2 * grade - 1
    difficulty = np.repeat([0.0, -1.0, 1.0], [5, 15, 15]) + generator.normal(0, 0.3, 35)
    item = np.array([np.r_[0:20], np.r_[0:5, 20:35]])[grade]
    x = (1.4 * (ability[:, None] - difficulty[item])).ravel()
    earned = np.log1p(generator.random(x.shape) * np.expm1(2 * x)) / x - 1
    columns = {"person": np.repeat(np.arange(2000), 20), "item": item.ravel(), "correct": earned > 0}
    log = pl.DataFrame(columns | {"seconds": 20 * (1 - abs(earned)), "time_limit": 20.0})
    assert calibrate(log, "2pl").model == "2pl"
