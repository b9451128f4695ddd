"""Results in plain words: the answer that a report leads with, and what deserves a second look."""

from collections.abc import Iterator, Mapping, Sequence
from operator import itemgetter

import polars as pl

from tempocat.simulations.pilot.measures import MEASURES, written
from tempocat.simulations.pilot.report.evidence import Estimate, Evidence

_Differences = Mapping[str, Mapping[str, Estimate]]
_COMPARED = {
    "rmse": "the RMSE",
    "mean_items": "the mean length",
    "examinees_needed": "the examinees needed for pretesting",
}
_MOST_NAMED = 3


def of_arm(arm: Evidence, subject: str = "The test") -> str:
    """Sentences on how well a test measures, how long it is, and what its pretest items need."""
    if arm.value("mean_items") is None:
        return "Nobody completed the test."
    length = f"{arm.text('mean_items').removesuffix('.0')} scored items"
    length += f" and {arm.text('mean_seconds')}" if arm.value("mean_seconds") and not arm.assumes_pace else ""
    if arm.value("rmse") is None:
        precision = f"has a mean standard error of {arm.text('mean_standard_error')}"
    else:
        precision = f"measures ability with an RMSE of {arm.text('rmse')}"
    if len(honest := arm.by_behaviour.filter(behaviour="model")) and len(arm.by_behaviour) > 1:
        precision += f" ({written('rmse', honest['rmse'][0])} for those who follow the model)"
    sentences = [f"{subject} {precision}, from {length} on average."]
    if arm.value("classification_accuracy") is not None:
        sentences.append(f"It classifies {arm.text('classification_accuracy')} of examinees correctly.")
    if arm.value("group_gap") is not None:
        lowest, *_, highest = arm.by_group.sort("bias")["group"]
        sentences.append(
            f"Beyond any true difference, it scores the group {_quoted(lowest)}"
            f" {arm.text('group_gap')} lower than {_quoted(highest)}."
        )
    if arm.value("violations"):
        sentences.append(f"{arm.text('violations')} of its tests break a content rule.")
    return " ".join([*sentences, *_pretesting(arm)])


def _pretesting(arm: Evidence) -> Iterator[str]:
    items = f"{arm.text('pretest_items')} pretest item" + "s" * (arm.value("pretest_items") != 1)
    if arm.value("examinees_needed") is not None:
        days = f" and {arm.text('days_needed')} days" if arm.value("days_needed") else ""
        yield f"It takes {arm.text('examinees_needed')} examinees{days} to finish its {items}."
        if len(arm.items) > 1:
            most = max(int(table["finished_after"].drop_nulls().to_numpy().max()) for table in arm.items)
            yield f"The slowest of {len(arm.items)} replications took {most:,} examinees."
    elif arm.value("pretest_items"):
        yield f"After {arm.text('examinees')} examinees, {arm.text('pretest_finished')} of its {items} have finished."
    if arm.value("pretest_undecided"):
        yield f"Of its {items}, {arm.text('pretest_undecided')} reach the cap undecided, and wait for your review."


def of_study(arms: Sequence[Evidence], differences: _Differences, goals: pl.DataFrame) -> str:
    if len(goals):
        return " ".join(_against_goals(arms, goals))
    if len(arms) == 1:
        return of_arm(arms[0])
    found = [sentence for name in _COMPARED for sentence in _change(arms, differences, name)]
    same = "No arm differs from the first in precision or length by more than Monte Carlo error."
    return " ".join([*(found or [same]), of_arm(arms[0], f"The baseline, {_quoted(arms[0].name)},")])


def featured(arms: Sequence[Evidence], goals: pl.DataFrame) -> Evidence:
    """The first of the arms that come closest to the goals."""
    faults = {"missed": 1.0, "not measured": 1.0, "unsure": 1e-3, "met": 0.0}
    return min(arms, key=lambda arm: sum(faults[verdict] for verdict in goals.filter(arm=arm.name)["verdict"]))


def cautions(arm: Evidence) -> Iterator[str]:
    coverage = arm.estimates.get("coverage")
    top = arm.value("max_exposure") or 0.0
    if coverage and (coverage.ci_high or coverage.value or 0) < 0.92 and (arm.value("examinees") or 0) >= 200:
        yield f"Standard errors are too small: 95% intervals hold only {written('coverage', coverage.value)}."
    if top > 0.5 and arm.config.exposure.max_rate == 1:
        yield f"{_most_exposed(arm)} Set exposure.max_rate if items could leak."
    if arm.value("pretest_items") and arm.value("examinees_needed") is None and "true_ability" in arm.sample.columns:
        yield "Some pretest items did not finish. Simulate more examinees to see how many they need."
    if short := (arm.sample["stop_reason"] == "bank_exhausted").mean():
        what = "The bank" if "true_ability" in arm.sample.columns else "The items with a logged response"
        yield f"{what} ran out in {short:.1%} of tests."  # type: ignore[str-bytes-safe]
    if early := (arm.sample["validity"] == "provisional").mean():
        yield f"{early:.1%} of examinees came before the first calibration, and have provisional scores."  # type: ignore[str-bytes-safe]
    for rule, count in list(arm.rules_broken.items())[:_MOST_NAMED]:
        yield f"{count:,} of the audited tests break {rule}."
    groups = arm.by_behaviour.iter_rows(named=True)
    for group in (group for group in groups if group["behaviour"] != "model" and group["examinees"] >= 20):
        if group["bias"] > 0.25 * arm.config.prior.sd:
            yield f"Examinees of the kind {_quoted(group['behaviour'])} gain {group['bias']:.2f} in reported ability."


def _most_exposed(arm: Evidence) -> str:
    top = arm.text("max_exposure")
    if len(arm.items) > 1:
        return f"The most used item is scored in {top} of tests, on average over the replications."
    rates = arm.items[0]["exposure_rate"].to_list()
    tied = sum(written("max_exposure", rate) == top for rate in rates)
    return (
        f"The most used item is scored in {top} of tests."
        if tied <= 1
        else f"{tied:,} items are each scored in {top} of tests."
    )


def interval(name: str, estimate: Estimate, signed: bool = False) -> str:
    """A value and, unless it would say nothing more, its interval."""
    if MEASURES[name].unit == "seconds" and estimate.value is not None:  # one unit for all three numbers
        scale, unit = (60, " min") if abs(estimate.value) >= 90 else (1, " s")
        scaled = Estimate(*(None if number is None else number / scale for number in estimate))
        value, bracket, rest = interval("mean_items", scaled, signed).partition(" (")
        return value + unit + bracket + rest
    value, low, high = (written(name, number, signed) for number in estimate)
    return value + f" ({low} to {high})" * (low != high)


def goal(name: str, lowest: float | None, highest: float | None) -> str:
    limits = [
        f"{word} {written(name, limit)}"
        for word, limit in (("at least", lowest), ("at most", highest))
        if limit is not None
    ]
    return " and ".join(limits)


def _against_goals(arms: Sequence[Evidence], goals: pl.DataFrame) -> Iterator[str]:
    best = featured(arms, goals)
    several = len(arms) > 1
    passing = [arm.name for arm in arms if (goals.filter(arm=arm.name)["verdict"] == "met").all()]
    if passing and several:
        who = "Every arm meets" if len(passing) == len(arms) else f"{listed(passing)} meet{'s' * (len(passing) == 1)}"
        yield f"{who} every goal."
    elif passing:
        yield "The test meets every goal."
    else:
        short = goals.filter(pl.col("verdict") != "met", arm=best.name)
        sure = "" if (short["verdict"] == "missed").any() else "is shown to "
        if several:
            yield f"No arm {sure}meet{'s' * (not sure)} every goal. {_quoted(best.name)} comes closest."
        else:
            yield f"The test {'is not shown to' if sure else 'does not'} meet every goal."
        for _, name, verdict, value, lowest, highest in short.sort("verdict", maintain_order=True).head(2).iter_rows():
            found = written(name, value) if value is not None else "not reached" if verdict == "missed" else verdict
            close = ", which is too close to call" * (verdict == "unsure")
            yield f"{MEASURES[name].label}: {found}, against a goal of {goal(name, lowest, highest)}{close}."
    yield of_arm(best, _quoted(best.name) if several else "The test")


def _change(arms: Sequence[Evidence], differences: _Differences, name: str) -> Iterator[str]:
    """The largest gain on the baseline that is beyond Monte Carlo error, or else the largest such loss."""
    base = arms[0]
    sure = []
    for arm in arms[1:]:
        _, low, high = differences.get(arm.name, {}).get(name, Estimate(None))
        value = arm.value(name)
        if value is not None and arm.text(name) != base.text(name) and (low is None or high is None or low * high > 0):
            sure.append((value, arm))
    if not sure:
        return
    (lowest, best) = min(sure, key=itemgetter(0))
    (_, worst) = max(sure, key=itemgetter(0))
    if (before := base.value(name)) is None:
        yield f"{_quoted(best.name)} brings {_COMPARED[name]} to {best.text(name)}."
    else:
        arm, verb = (best, "lowers") if lowest < before else (worst, "raises")
        yield f"{_quoted(arm.name)} {verb} {_COMPARED[name]} from {base.text(name)} to {arm.text(name)}."


def listed(names: Sequence[str]) -> str:
    quoted = [_quoted(name) for name in names]
    if len(quoted) > _MOST_NAMED + 1:
        quoted[_MOST_NAMED:] = [f"{len(quoted) - _MOST_NAMED} more arms"]
    return " and ".join(filter(None, [", ".join(quoted[:-1]), quoted[-1]]))


def _quoted(name: str) -> str:
    return f"“{name}”"
