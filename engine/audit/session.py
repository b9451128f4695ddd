"""One session, step by step: why each item came, what its answer and time did, and how the score follows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from textwrap import fill
from typing import Any

import polars as pl

from tempocat.bank.models import probability
from tempocat.engine.audit import reasons
from tempocat.engine.audit.earlier import is_earlier, score_differences
from tempocat.engine.audit.log import named, refuse
from tempocat.engine.audit.steps import IMPOSSIBLE, Decision, decisions, differences, is_possible, views_of
from tempocat.engine.cat.core import replay
from tempocat.engine.cat.scales.workspace import JOINT
from tempocat.engine.cat.state import UNANSWERED
from tempocat.engine.config.schema import ConfigSource, Exam
from tempocat.engine.formats.events import parse_history
from tempocat.engine.live.persons import Spellings
from tempocat.engine.operations.log import Address, Log
from tempocat.engine.session import arguments
from tempocat.engine.session.decision import to_arrays
from tempocat.engine.session.events import AnswerRecorded, History, ItemServed, is_session_id
from tempocat.engine.session.views import Result, result_of
from tempocat.engine.versions.history import VersionHistory
from tempocat.engine.versions.snapshot import BankSnapshot
from tempocat.errors import UnknownSessionError
from tempocat.outputs import write_text
from tempocat.tables import write_table

_WIDTH = 110
_STEPS = {
    "step": pl.Int64,
    "item": pl.String,
    "role": pl.String,
    "discrimination": pl.Float64,
    "difficulty": pl.Float64,
    "time_limit": pl.Float64,
    "chance": pl.Float64,
    "answer": pl.String,
    "seconds": pl.Float64,
    "answer_effect": pl.Float64,
    "time_effect": pl.Float64,
    "ability": pl.Float64,
    "standard_error": pl.Float64,
    "snapshot": pl.Int64,
    "why": pl.String,
}


@dataclass(frozen=True)
class Audit:
    """`str` gives it all in words. docs/replay.md describes the columns of `steps`.

    With several scales, a step's abilities are on its item's own scale.
    """

    result: Result
    steps: pl.DataFrame
    opening: Sequence[str]
    ending: Sequence[str]
    """Sentences, as are those of the `opening`."""

    def __str__(self) -> str:
        paragraphs = [fill(" ".join(self.opening), _WIDTH), *map(_told, self.steps.iter_rows(named=True))]
        return "\n\n".join([*paragraphs, "\n".join(fill(sentence, _WIDTH) for sentence in self.ending)])

    def write(self, out: str | Path) -> None:
        """Write a page if the suffix is .html, the words if it is .txt, or else the table of steps.

        Only its owner can read the file.
        """
        match Path(out).suffix.lower():
            case ".html":
                from tempocat.engine.audit.page import audit_page  # it loads matplotlib

                audit_page(self.result, self.steps, self.opening, self.ending).write(out, private=True)
            case ".txt":
                write_text(out, f"{self}\n", private=True)
            case _:
                write_table(self.steps, out, private=True)


def audit(
    config: ConfigSource | Exam,
    who: str,
    store: Address | None = None,
    *,
    attempt: int = 1,
    archive: Address | None = None,
) -> Audit:
    """Explain a session in a live store or a backup, which is only read. `who` is a person's id, or a session's.

    Every step is decided again on the way. Raises `MismatchError` if one does not come out as logged.
    """
    arguments.check_person(who, attempt)
    with Log.open(config, store, archive) as log:
        found = log.load([*Spellings(log.store).session_ids(who, attempt), *[who] * is_session_id(who)])
        if not found:
            raise UnknownSessionError(f"the test has no session {who!r}, and no attempt {attempt} of such a person")
        history, version_history = parse_history(*next(iter(found.items()))), log.version_history
        refuse([f"{named(history)}: {IMPOSSIBLE}"] * (not is_possible(history, version_history)))
        made = list(decisions(history, views_of(log, version_history), version_history))
    wrong = (
        score_differences(history, version_history)
        if is_earlier(history)
        else differences(history, made, version_history)
    )
    refuse([f"{named(history)}: {difference}" for difference in wrong][:1])
    rows = [_row(decision, history, version_history) for decision in made[: len(history.servings)]]
    result, steps = (
        result_of(history, version_history),
        pl.DataFrame(rows, _STEPS | ({"scale": pl.String} if version_history.pool.scales else {})),
    )
    return Audit(
        result,
        steps,
        list(reasons.conditions(history, version_history)),
        list(_ending(history, result, version_history)),
    )


def _row(decision: Decision, history: History, version_history: VersionHistory) -> dict[str, Any]:
    before, serving, view, _ = decision
    assert isinstance(serving, ItemServed) and view is not None
    position, item = len(before.servings), version_history.pool.revisions[serving.revision]
    answer = history.answers[position] if position < len(history.answers) else None
    row: dict[str, Any] = {name: getattr(item, name) for name in ("discrimination", "difficulty", "time_limit")}
    row |= {"step": position + 1, "item": item.id, "snapshot": serving.snapshot, "answer": "none"}
    row["role"] = "pretest" if serving.side else "withdrawn" if answer and answer.void else "scored"
    if answer and answer.declined:
        row["role"] = "declined"
    ability, error = serving.estimate_on(view.tables.entries["scale"][serving.revision])
    if serving.scales:
        row["scale"] = item.scale
    row["why"] = (
        "Chosen by an earlier release."
        if is_earlier(history)
        else reasons.why_served(before, serving, view, version_history)
    )
    if item.categories == 2 and not serving.side:
        row["chance"] = probability(view.tables.items[serving.revision], 1, ability)
    if answer is None or answer.answer == UNANSWERED:
        return row | {"ability": ability, "standard_error": error}
    late = item.is_timeout(answer.seconds)
    marks = ("wrong", "right") if item.categories == 2 else [f"category {n}" for n in range(item.categories)]
    marks = marks[::-1] if item.reversed else marks
    row["answer"], row["seconds"] = "timeout" if late else (*marks, "skipped")[answer.answer], answer.seconds
    row["ability"], row["standard_error"] = _posterior(before, serving, answer, view, version_history)
    if row["role"] == "scored":
        alone = _posterior(before, serving, answer if late else answer._replace(seconds=None), view, version_history)[0]
        row["answer_effect"], row["time_effect"] = alone - ability, row["ability"] - alone
    return row


def _posterior(
    before: History, serving: ItemServed, answer: AnswerRecorded, view: BankSnapshot, version_history: VersionHistory
) -> tuple[float, float]:
    """The ability on the item's scale after this answer, and its standard error."""
    policy = version_history.policy(before.opening.version, view.snapshot.selection_state.versions)
    workspace, steps, sessions = to_arrays(before.extended((serving, answer), 0), policy, view.tables)
    replay(sessions[0], steps[:-1], workspace, policy.compiled_rules, view.tables)
    row = sessions[0]
    if workspace.scales is not None:
        row = workspace.scales.rows[JOINT, view.tables.entries["scale"][serving.revision]]
    return float(row["ability"]), float(row["standard_error"])


def _ending(history: History, result: Result, version_history: VersionHistory) -> Iterator[str]:
    first = (*result.earlier, result)[0]
    yield reasons.why_stopped(history, version_history.configs[first.version])
    yield from reasons.verdict(
        first, version_history.configs[first.version], version_history.time_counts[first.version]
    )
    for rescoring, later in zip(history.rescorings, (*result.earlier, result)[1:], strict=True):
        served = [history.servings[amendment.position].revision for amendment in rescoring.amendments]
        yield f"Rescored on {reasons.moment(rescoring.at)} under bank version {later.version}: {rescoring.reason}."
        if served:
            names = ", ".join(version_history.pool.revisions[revision].id for revision in served)
            yield f"The answers to these items got another mark, or none: {names}."
        yield from reasons.verdict(
            later, version_history.configs[later.version], version_history.time_counts[later.version]
        )
    if is_earlier(history):
        yield "An earlier release began this session. Its score follows from its answers; the rest is as logged."
    else:
        yield "Every step was decided again from the log, and came out the same."


def _told(row: dict[str, Any]) -> str:
    facts = [row["role"], *([f"scale {row['scale']}"] if "scale" in row else [])]
    if row["discrimination"] is not None:
        facts.append(f"a = {row['discrimination']:.2f}, b = {row['difficulty']:.2f}")
    if row["chance"] is not None:
        facts.append(f"chance of a right answer {row['chance']:.2f}")
    what = "No answer" if row["answer"] == "none" else row["answer"].capitalize()
    if row["seconds"] is not None:
        what += (
            f" after {row['seconds']:.1f}" + (f" of {row['time_limit']:g}" if row["time_limit"] else "") + " seconds"
        )
    effect = "The ability does not move"
    if row["answer_effect"] is not None:
        effect = f"The answer moves the ability by {row['answer_effect']:+.3f}"
        effect += f", and the time by {row['time_effect']:+.3f}" * bool(row["time_effect"])
    lines = row["why"], f"{what}. {effect}: {row['ability']:.3f} ± {row['standard_error']:.3f}."
    indented = [fill(line, _WIDTH, initial_indent="    ", subsequent_indent="    ") for line in lines]
    return "\n".join([f"{row['step']:>2}. {row['item']} ({'; '.join(facts)})", *indented])
