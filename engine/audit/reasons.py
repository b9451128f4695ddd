"""Why an item was chosen, why a session stopped, and what its validity means, in words."""

from collections.abc import Iterator
from datetime import UTC, datetime
from math import isclose, log

import numpy as np
from numpy.typing import NDArray

from tempocat.bank.models.special import logistic
from tempocat.compiled import Floats
from tempocat.engine.cat.core import replay
from tempocat.engine.cat.policy import Plan, Policy
from tempocat.engine.cat.rules import NO_CONTENT, RANDOM_FORM
from tempocat.engine.cat.selection import penalty, score_items
from tempocat.engine.cat.state import BARRED, FREE, SEEN, StopReason
from tempocat.engine.cat.validity import Validity
from tempocat.engine.config.schema import Config
from tempocat.engine.session.decision import last_plan, stop_reason_of, to_arrays
from tempocat.engine.session.events import History, ItemServed
from tempocat.engine.session.views import Result
from tempocat.engine.versions.history import VersionHistory
from tempocat.engine.versions.snapshot import BankSnapshot

_ROUNDING = 1e-12
_MERITS = {
    "information": "information",
    "posterior_information": "information over the posterior",
    "information_per_second": "information per second",
    "success_rate": "nearness to the success rate",
    "stratified": "nearness in difficulty within its stratum",
}
_VERDICTS = {
    Validity.VALID: "The session is not flagged for rapid guessing or stalling.",
    Validity.NO_ANSWERS: "No scored item was answered in time, so there is no score.",
    Validity.FEW_ANSWERS: "Under a quarter of the items were answered in time, so the score is on accuracy alone.",
    Validity.RAPID_GUESSING: "Too many answers came too fast to have been worked out.",
    Validity.STALLING: "Misses came at or just before the limit beyond chance, so the score is on accuracy alone.",
    Validity.STRAIGHT_LINING: "One option was chosen throughout, though some items are reversed. The score stands.",
    Validity.PROVISIONAL: "The bank was not calibrated yet, so the score is provisional and on accuracy alone.",
    Validity.CUT_SHORT: "The test ended too soon for a score, or ran out of time too near a cut score to reach it.",
    Validity.INCOMPLETE: "The test was not finished, so there is no score.",
}


def why_served(before: History, serving: ItemServed, view: BankSnapshot, version_history: VersionHistory) -> str:
    policy = version_history.policy(before.opening.version, view.snapshot.selection_state.versions)
    if serving.side:
        return _why_routed(serving, view, policy.config)
    if policy.compiled_rules.rules["rule"][0] == RANDOM_FORM:
        return "Drawn at random, as the bank was not calibrated yet."
    values, obstacles = _values_and_obstacles(before, serving, view, policy)
    revisions, selection = policy.compiled_rules.revisions, policy.config.selection
    left = ~np.isin(revisions, [earlier.revision for earlier in before.servings])
    own = values[revisions == serving.revision].max(initial=-np.inf)
    better = left & (values > own)
    merit = _MERITS.get(selection.rule, f"the rule {selection.rule}")
    merit += ", weighed by the scales' needs" * bool(serving.scales)
    if policy.compiled_rules.rules["is_paced"][0] and selection.rule in ("information", "posterior_information"):
        merit += ", less for an item too long for the time left"
    words = f"Number {better.sum() + 1} of the {left.sum():,} items left, by {merit} ({own:.3f})."
    if better.any():
        drawn = f"lost the draw among the best {selection.randomesque}" if selection.randomesque > 1 else "passed over"
        causes, counts = np.unique(obstacles[better], return_counts=True)
        told = [f"{count} {cause or drawn}" for cause, count in zip(causes, counts, strict=True)]
        words += f" Of the better ones: {', '.join(told)}."
    elif (rivals := np.flatnonzero(left & (revisions != serving.revision))).size:
        second = rivals[values[rivals].argmax()]
        words += f" Next was {version_history.pool.revisions[revisions[second]].id} ({values[second]:.3f})."
    return words + " The solver's time ran out, so the plan is the best that it had." * serving.fallback


def is_rounding_tie(
    before: History, logged: ItemServed, decided: ItemServed, view: BankSnapshot, version_history: VersionHistory
) -> bool:
    """Whether only rounding parts two different choices, as it does items equally far to either side of the ability.

    Another machine's maths library may round the other way. Items of one difficulty round alike on any machine.
    """
    if logged.revision == decided.revision or logged.side or decided.side:
        return False
    policy = version_history.policy(before.opening.version, view.snapshot.selection_state.versions)
    pair = [logged.revision, decided.revision]
    columns = np.flatnonzero(np.isin(policy.compiled_rules.revisions, pair))
    if len(columns) < 2 or len(set(view.tables.items["difficulty"][pair])) < 2:
        return False
    if any(earlier.revision == logged.revision for earlier in before.servings):
        return False
    values, obstacles = _values_and_obstacles(before, logged, view, policy)
    return len(set(obstacles[columns])) == 1 and isclose(*values[columns], rel_tol=_ROUNDING)


def _values_and_obstacles(
    before: History, serving: ItemServed, view: BankSnapshot, policy: Policy
) -> tuple[Floats, NDArray[np.str_]]:
    """For each item that may be scored: its value under the selection rule, and any obstacle to serving it."""
    selection_state, tables, compiled_rules = view.snapshot.selection_state, view.tables, policy.compiled_rules
    workspace, steps, sessions = to_arrays(before, policy, tables)
    marks = workspace.availability.copy()
    plan = Plan(last_plan(before, compiled_rules.revisions))
    policy.advance(sessions, steps, workspace, tables, selection_state, plan, 0.0 if serving.fallback else np.inf)
    if policy.compiled:  # the kernels' search values only the items that it needs to
        replay(sessions[0], steps[:-1], workspace, compiled_rules, tables)
        score_items(
            sessions[0], workspace, compiled_rules, tables, selection_state, np.empty(len(workspace.values), np.int64)
        )
    entries = tables.entries[compiled_rules.revisions]
    held = np.array([penalty(sessions[0], workspace, entry, selection_state) for entry in entries])
    is_spared = np.zeros(len(entries), np.bool_)
    if workspace.scales is not None:
        is_spared = ~workspace.scales.details["wanted"][entries["scale"]]
    obstacles = {
        "withdrawn": entries["withdrawn"] < selection_state.versions,
        "not among the items allowed to this session": marks[entries["item"]] == BARRED,
        "at odds with a pretest item that was shown": held == BARRED,
        "seen in an earlier attempt": marks[entries["item"]] == SEEN,
        "on a scale that needed less": is_spared,
        "held back by exposure control": held != FREE,
        "not open under the content rules": ~workspace.allowed & (compiled_rules.rules["content"] != NO_CONTENT),
    }
    return workspace.values, np.select(list(obstacles.values()), list(obstacles), "")


def _why_routed(serving: ItemServed, view: BankSnapshot, config: Config) -> str:
    candidates, pretest = view.snapshot.selection_state.candidates, config.pretest
    chosen = candidates[candidates["revision"] == serving.revision]
    if not len(chosen):
        return "It was not among the pretest items that wanted responses."
    a, b, progress = (float(chosen[name][0]) for name in ("discrimination", "difficulty", "progress"))
    if chosen["reach"][0] and pretest.routing != "random":
        return (
            f"Routed from {len(candidates)} pretest items for the expected fall in its criterion, allowing for waiting."
            f" Its estimates were a = {a:.2f} and a mean step of {b:.2f}, {progress:.0%} calibrated."
        )
    ability = serving.estimate_on(view.tables.entries["scale"][serving.revision])[0]
    logit = log(pretest.design_point / (1 - pretest.design_point)) * (1 - float(chosen["narrowing"][0]))
    point = logistic(serving.side * logit)
    how = {
        "nearest": f"for its nearness to the design point {point:.2f}, allowing for balance and waiting",
        "gain": "for the most expected progress in its calibration, allowing for waiting",
        "random": "at random",
    }
    return (
        f"Routed from {len(candidates)} pretest items {how[pretest.routing]}. Its estimates (a = {a:.2f}, b = {b:.2f},"
        f" {progress:.0%} calibrated) gave this examinee a chance of {logistic(a * (ability - b)):.2f}."
    )


def why_stopped(history: History, config: Config) -> str:
    stop, closing = config.stop, history.closing
    if closing is None:
        return "The session is still open."
    match stop_reason_of(history, config):
        case StopReason.MAX_ITEMS:
            return f"It stopped at the full length of {stop.max_items} scored items."
        case StopReason.STANDARD_ERROR if closing.scales:
            return f"It stopped as every scale's standard error had reached {stop.standard_error:g}."
        case StopReason.BANK_EXHAUSTED if closing.scales:
            return "It stopped as no item was left that could give a scale what it still needed."
        case StopReason.STANDARD_ERROR:
            error = closing.estimate_error if config.score.estimator == "eap" else None
            figure = "" if error is None else f", {error:.3f},"
            return f"It stopped as the standard error{figure} reached {stop.standard_error:g}."
        case StopReason.CLASSIFIED:
            cuts = ", ".join(f"{cut:g}" for cut in stop.cut_scores)
            return f"It stopped on being {100 * stop.confidence:g}% sure of the side of each cut score ({cuts})."
        case StopReason.MAX_SECONDS:
            return f"It stopped as the test's {stop.max_seconds:g} seconds were used up."
        case StopReason.BANK_EXHAUSTED:
            return "It stopped as no item was left that it could be given."
        case StopReason.DECLINED:
            return f"It stopped as {stop.max_items} questions had been declined."
        case StopReason.EXPIRED:
            return f"It expired after {config.sessions.expire_after:g} seconds without an answer."
        case _:
            return "The host ended it."


def conditions(history: History, version_history: VersionHistory) -> Iterator[str]:
    opening = history.opening
    yield f"Person {opening.person}, attempt {opening.attempt} (session {history.id}), began on {moment(opening.at)}."
    yield f"The test was {version_history.configs[opening.version].name}, in bank version {opening.version}."
    yield f"The ability started from the prior, {opening.prior_mean:g} ± {opening.prior_sd:g}."
    if opening.past and opening.past.attempts:
        yield f"That was forecast from the learner's earlier results, the last in attempt {opening.past.attempts[-1]}."
    if opening.untimed:
        yield "The session was untimed, and scored on accuracy."
    elif opening.extra_time != 1:
        yield f"It had {opening.extra_time:g} times the usual limits, and its seconds are shown divided by that."


def verdict(result: Result, config: Config, time_counts: bool) -> Iterator[str]:
    """From the ability to the score."""
    accuracy, scale, cuts = result.accuracy_ability, config.score, config.stop.cut_scores
    alone = "" if accuracy in (None, result.ability) else f" On accuracy alone it is {accuracy:.3f}."
    for name, found in result.scales.items():
        score = "" if found.score is None else f" Its score is {found.score:.6g}"
        score += ", from its own items alone." if config.decides_on(name) and score else "." * bool(score)
        ability = f"{found.ability:.3f} ± {found.standard_error:.3f}"
        yield f"On {name}, with {found.items} of its own items, the ability is {ability}.{score}"
    what = "mean of the scales" if result.scales else "ability"
    yield f"The {what} is {result.ability:.3f} ± {result.standard_error:.3f}.{alone}"
    yield f"Validity: {result.validity}. {_VERDICTS[result.validity]}"
    if result.score is not None:
        how = f"the {scale.estimator.upper()} estimate"
        how += f" × {scale.slope:g} {scale.intercept:+g}" * ((scale.slope, scale.intercept) != (1, 0))
        how += " kept within {:g} to {:g}".format(*scale.range) if scale.range else ""
        if result.scales:
            how += (
                ", of the lowest scale that must pass" if any(map(config.decides_on, result.scales)) else ", averaged"
            )
        level = f" It reaches {result.level} of the {len(cuts)} cut scores." * (result.level is not None)
        if result.validity is Validity.VALID and accuracy != result.ability and not time_counts:
            how += ", on accuracy alone, as no log had yet borne the bank's times out"
        yield f"The score is {result.score:.6g}: {how}.{level}"


def moment(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d at %H:%M:%S} UTC"
