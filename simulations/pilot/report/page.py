"""The report on one arm or a whole study: the answer, then the evidence for it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import polars as pl

from tempocat.reports import COLOURS, Block, Report, Section
from tempocat.simulations.examinees import BEHAVIOURS
from tempocat.simulations.pilot.banks import USUAL_SLOPES
from tempocat.simulations.pilot.measures import COMPLETED, MEASURES, written
from tempocat.simulations.pilot.report import plots, wording
from tempocat.simulations.pilot.report.evidence import Estimate, Evidence, by_arm
from tempocat.simulations.pilot.scales import by_scale
from tempocat.simulations.pilot.study import Study

_KEY = (
    "scale_rmse",
    "rmse",
    "classification_accuracy",
    "mean_items",
    "mean_seconds",
    "examinees_needed",
    "days_needed",
    "max_exposure",
)
_PRECISION = ("rmse", "bias", "coverage", "mean_standard_error", "reliability")
_ON_A_SCALE = ("scale_rmse", "scale_coverage", "scale_standard_error")
_LENGTH = ("mean_items", "mean_seconds", "long_seconds", "out_of_time", "completed")
_DECISIONS = ("pass_rate", "classification_accuracy", "false_pass", "false_fail")
_USE = ("max_exposure", "overlap", "unused", "violations")
_PRETEST = ("pretest_finished", "responses_per_item", "responses_needed", "examinees_needed", "days_needed")
_CALIBRATION = ("pretest_rejected", "pretest_undecided", "slope_error", "difficulty_rmse")
_MOST_PANELS, _MOST_IN_FOREST, _MOST_KEY_FIGURES, _MOST_CAUTIONS = 6, 60, 5, 12


class StudyResults(NamedTuple):
    """What the report of a study shows. The tables are those that docs/pilots.md describes."""

    study: Study
    evidence: Sequence[Evidence]
    answer: str
    goals: pl.DataFrame
    differences: pl.DataFrame
    times: pl.DataFrame


def arm_report(arm: Evidence, scenario: Mapping[str, Any], sections: Sequence[Section], lead: str) -> Report:
    """The report on one run. The caller's `lead` comes before the answer, and its `sections` straight after it."""
    method = [Section("How this was simulated", [_assumptions(scenario), _provenance(scenario)])] if scenario else []
    evidence = [*sections, *_cautions([arm]), *_evidence([arm], [arm]), *method]
    return Report(arm.name, f"{lead} {wording.of_arm(arm)}".lstrip(), _key_figures(arm), evidence)


def study_report(results: StudyResults) -> Report:
    study, arms = results.study, results.evidence
    featured = wording.featured(arms, results.goals)
    drawn = list(arms[: len(COLOURS)])
    if all(arm is not featured for arm in drawn):
        drawn[-1] = featured
    sections = [
        *_goals(results),
        *_comparison(results, drawn),
        *_cautions(arms),
        *_evidence(arms, drawn, results.times),
        _method(results),
    ]
    return Report(study.name, results.answer, _key_figures(featured), sections)


def _key_figures(arm: Evidence) -> dict[str, str]:
    first = [] if arm.value("rmse") is not None else ["examinees", "mean_standard_error"]
    known = [name for name in (*first, *_KEY) if arm.value(name) is not None]
    names = [name for name in known if name != "mean_seconds" or not arm.assumes_pace][:_MOST_KEY_FIGURES]
    return {MEASURES[name].label: arm.text(name) for name in names}


def _goals(results: StudyResults) -> Iterator[Section]:
    if not results.study.goals:
        return
    marks = {"met": "✓ ", "missed": "✗ ", "unsure": "? ", "not measured": ""}
    columns: dict[str, list[str]] = {"Arm": [_label(arm.name) for arm in results.study.arms]}
    for _, name, verdict, value, lowest, highest in results.goals.iter_rows():
        heading = f"{MEASURES[name].label}: {wording.goal(name, lowest, highest)}"
        columns.setdefault(heading, []).append(marks[verdict] + written(name, value))
    key = "✓ is met and ✗ is missed, by the whole of the 95% interval. ? needs more replications to call."
    yield Section("Goals", [pl.DataFrame(columns), key])


def _comparison(results: StudyResults, drawn: Sequence[Evidence]) -> Iterator[Section]:
    arms, goals = results.evidence, results.study.goals
    if len(arms) == 1:
        return
    varying = [name for name in (*goals, *_KEY) if len({arm.text(name) for arm in arms}) > 1]
    names = list(dict.fromkeys(varying))[:_MOST_PANELS] or ["rmse"]
    differences = by_arm(results.differences)
    parts = [names] if len(names) <= 4 else [names[:3], names[3:]]
    blocks: list[Block] = [
        plots.forest(arms[:_MOST_IN_FOREST], names, goals),
        f"Differences from “{arms[0].name}”, with 95% intervals. Arms share their examinees and random numbers, so a"
        " difference can be certain even where two arms' own intervals overlap.",
        *(_table(differences, part, signed=True) for part in parts if part),
    ]
    if len(drawn) < len(arms):
        blocks.append(f"The plots below draw {len(drawn)} of the {len(arms)} arms. The tables have them all.")
    yield Section("The arms compared", blocks)


def _cautions(arms: Sequence[Evidence]) -> Iterator[Section]:
    found: dict[str, list[str]] = {}
    for arm in arms:
        for caution in wording.cautions(arm):
            found.setdefault(caution, []).append(arm.name)
    points = [text if len(names) == len(arms) else f"{wording.listed(names)}: {text}" for text, names in found.items()]
    if points:
        yield Section("Worth a second look", [points[:_MOST_CAUTIONS]])


def _evidence(
    arms: Sequence[Evidence], drawn: Sequence[Evidence], times: pl.DataFrame | None = None
) -> Iterator[Section]:
    def has(name: str) -> bool:
        return any(arm.value(name) is not None for arm in arms)

    def table(names: Sequence[str]) -> pl.DataFrame:
        return _table({arm.name: arm.estimates for arm in arms}, names, labelled=len(arms) > 1)

    if has("mean_items"):
        names = ("rmse", "bias", "coverage") if has("rmse") else ("mean_standard_error",)
        caption = "By ability, in bands half a prior SD wide."
        caption += " Posterior means lean towards the prior's mean, so some bias at the ends is expected." * has("rmse")
        yield Section("Precision", [plots.by_ability(drawn, names, caption), table(_PRECISION)])
        pace = ["No item has calibrated times, so durations follow from the pace that the simulation assumes."]
        pace *= all(arm.assumes_pace for arm in arms)
        yield Section("Length and duration", [*pace, *plots.lengths(drawn), table(_LENGTH), *_times(times)])
    if has("scale_standard_error"):
        note = "Everywhere else in this report, ability is the mean of the scales."
        yield Section("Each scale", [note, _scales(drawn), table(_ON_A_SCALE)])
    if has("gain"):
        yield Section("Growth", [plots.growth(drawn), table(("gain", "true_gain"))])
    if has("classification_accuracy"):
        plot = plots.by_ability(drawn, ("pass_rate", "classification_accuracy"), "Dotted lines are the cut scores.")
        yield Section("Decisions", [plot, table(_DECISIONS)])
    yield Section("Exposure and content", [plots.exposure(drawn), table(_USE)])
    if has("pretest_items"):
        blocks: list[Block] = [plots.pretesting(drawn)] if has("responses_per_item") else []
        blocks += [table(_PRETEST), *([plots.recovery(drawn)] if has("slope_error") else []), table(_CALIBRATION)]
        yield Section("Pretest items", blocks)
    if any(len(arm.by_behaviour) for arm in arms):
        note = "Bias and RMSE are those of the reported ability: a flagged session is scored on accuracy alone."
        yield Section("Examinees who break the model", [note, _breakdown(drawn, "behaviour")])
    if any(len(arm.by_group) for arm in arms):
        note = (
            "Bias is the reported ability less the true one. Scores are drawn towards the prior, so a weaker group has"
            " a slightly higher bias even in a fair test."
        )
        yield Section("Groups", [note, _breakdown(drawn, "group"), table(["group_gap"])])


def _table(
    arms: Mapping[str, Mapping[str, Estimate]], names: Sequence[str], signed: bool = False, labelled: bool = True
) -> pl.DataFrame:
    columns = {"Arm": [_label(arm) for arm in arms]} if labelled else {}
    for name in (name for name in names if any(name in own for own in arms.values())):
        cells = [wording.interval(name, own.get(name, Estimate(None)), signed=signed) for own in arms.values()]
        columns[MEASURES[name].label] = [_unbroken(cell) for cell in cells]
    return pl.DataFrame(columns)


def _label(arm: str) -> str:
    return _unbroken(arm) if len(arm) <= 16 else arm


def _unbroken(cell: str) -> str:
    """Use no-break spaces, so that a cell wraps only between a value and its interval."""
    return cell.replace(" ", "\N{NO-BREAK SPACE}").replace("\N{NO-BREAK SPACE}(", " (")


def _times(times: pl.DataFrame | None) -> Iterator[Block]:
    if times is None or not len(times):
        return
    yield (
        "The probabilistic index is the chance that an examinee of the arm takes longer than an examinee of"
        f" “{times['baseline'][0]}”. At 0.5 there is no difference."
    )
    arms = by_arm(times)
    headings = {"response": "Index for a response", "test": "Index for the whole test"}
    cells = {text: [wording.interval("rmse", own[name]) for own in arms.values()] for name, text in headings.items()}
    yield pl.DataFrame({"Arm": list(arms)} | cells)


def _scales(arms: Sequence[Evidence]) -> pl.DataFrame:
    rows = [
        ({"Arm": arm.name} if len(arms) > 1 else {})
        | {"Scale": row.pop("scale")}
        | {MEASURES[name].label: written(name, value) for name, value in row.items()}
        for arm in arms
        for row in by_scale(arm.sample.filter(COMPLETED)).iter_rows(named=True)
    ]
    return pl.DataFrame(rows)


def _breakdown(arms: Sequence[Evidence], key: Literal["behaviour", "group"]) -> pl.DataFrame:
    names = ("examinees", "bias", "rmse", "flagged", "pass_rate")
    rows = [
        ({"Arm": arm.name} if len(arms) > 1 else {})
        | {key.capitalize(): group[key]}
        | {MEASURES[name].label: written(name, group[name]) for name in names if name in group}
        for arm in arms
        for group in (arm.by_group if key == "group" else arm.by_behaviour).iter_rows(named=True)
    ]
    return pl.DataFrame(rows)


def _method(results: StudyResults) -> Section:
    study = results.study
    base = results.study.arms[0].resolved()
    spread = (
        f"Each arm was run {study.replications} times. Intervals in brackets are 95% Monte Carlo intervals across them."
        if study.replications > 1
        else "Each arm was run once. Intervals in brackets are 95% Monte Carlo intervals across groups of examinees:"
        " they leave out the luck of the bank, and measures of items have none. More replications mend both."
    )
    blocks: list[Block] = [spread, _assumptions(base)]
    if len(study.arms) > 1:
        changes = ["; ".join(f"{key} = {value}" for key, value in arm.overrides.items()) or "–" for arm in study.arms]
        blocks.append(pl.DataFrame({"Arm": [arm.name for arm in study.arms], "Its settings": changes}))
    return Section("How this was simulated", [*blocks, _provenance(base)])


def _assumptions(scenario: Mapping[str, Any]) -> list[str]:
    """The simulation's assumptions, in sentences. For a study they are the first arm's."""
    people, bank, truth, prior = *(scenario[key] for key in ("population", "bank", "truth")), scenario["test"]["prior"]
    normal = {"normal": prior.values()}
    crowd = f"{'Up to ' * scenario['until_calibrated']}{scenario['examinees']:,} examinees"
    points = [f"{crowd}, with abilities drawn from {_law(people.get('ability', normal))}."]
    if isinstance(correlations := people.get("correlations"), float):
        points.append(f"Their abilities on any two scales correlate {correlations:g}.")
    if people["shift"]:
        points.append(f"Their mean shifts by {people['shift']:g} along the stream.")
    if people["attempts"] > 1:
        points.append(
            f"Each makes {people['attempts']:,} attempts, with the days between from {_law(people['days_between'])}. "
            f"Growth is from {_law(people['growth_per_week'])} a week and {_law(people['growth_per_attempt'])} an "
            f"attempt, with a weekly drift of {people['weekly_drift']:g}. Measures count each attempt as an examinee."
        )
    elif "per_day" in people:
        points.append(f"{people['per_day']:,g} arrive a day, within {people['hours_a_day']:g} hours, and overlap.")
    if kinds := [f"{kind} {people[kind]:.1%}" for kind in ("dropout", *BEHAVIOURS[1:]) if people[kind]]:
        points.append(f"Not all follow the model: {', '.join(kinds)}.")
    for name, group in people["groups"].items():
        points.append(
            f"{group['share']:.0%} are in the group “{name}”: their ability is shifted by {group['shift']:g}, they take"
            f" {group['slowness']:g} times as long,"
            f" and {group['dif_items']:.0%} of items are {group['dif']:g} harder for them."
        )
    points.append(f"An item without calibrated times takes about {people['seconds']:g} s, or half its limit if less.")
    if "items" in bank:
        points.append(f"The bank is generated, anew in each replication: {bank['items']:,} production items.")
    if "items" in bank or bank["pretest"]:
        slopes = bank.get("discrimination", {"uniform": [end / prior["sd"] for end in USUAL_SLOPES]})
        points.append(
            f"Generated items have true discriminations from {_law(slopes)}, and difficulties from "
            f"{_law(bank.get('difficulty', normal))}. Once in production, they count towards the test's precision."
        )
    departures = [f"{key} = {value}" for key, value in truth.items() if value or key == "time_weight"]
    points.append(
        f"Items depart from the bank's parameters: {', '.join(departures)}."
        if departures
        else "Calibrated items behave exactly as the bank says. Real ones do not, so real errors will be larger."
    )
    return points


def _law(distribution: Mapping[str, Any]) -> str:
    ((family, numbers),) = distribution.items()
    return f"{family}({', '.join(f'{number:g}' for number in numbers)})"


def _provenance(scenario: Mapping[str, Any]) -> str:
    return f"The seed is {scenario['seed']}. config.json has every setting."
