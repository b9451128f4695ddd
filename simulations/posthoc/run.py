"""Post-hoc simulation: how a config would have tested the people in another test's log."""

from collections import Counter, deque
from pathlib import Path
from typing import Any

from tempocat.bank.progress import Progress
from tempocat.compiled import Floats
from tempocat.engine.config.schema import Exam
from tempocat.simulations.posthoc.agreement import Criterion, agreement, noting_paths
from tempocat.simulations.posthoc.gaps import Gaps
from tempocat.simulations.posthoc.stream import Stream
from tempocat.simulations.posthoc.turns import replayed, sitting_of
from tempocat.simulations.replay.result import Replay, tabulated


def try_out(
    exam: Exam,
    stream: Stream,
    store: str | Path | None,
    criterion: Criterion | None,
    progress: Progress,
) -> Replay:
    count = len(stream.persons)
    gaps = Gaps()
    arms: dict[str, list[Floats]] = {}
    again = criterion is not None and stream.has_times
    total = count * (1 + again)
    with sitting_of(exam, stream, store) as sitting:
        histories = replayed(sitting, stream, lambda done: progress(done, total), gaps)
        if criterion:
            histories = noting_paths(
                histories, criterion, arms.setdefault("with time" if again else "without time", [])
            )
        scores, outcome = tabulated(histories, sitting.version_history, sitting.statistics)
    changes = Counter(version.reason for version in sitting.version_history.versions[1:] if not version.file_diff)
    if criterion and again:
        with sitting_of(_unwatched(exam), stream, None) as sitting:
            histories = replayed(sitting, stream, lambda done: progress(count + done, total), untimed=True)
            arms["without time"] = []
            deque(noting_paths(histories, criterion, arms["without time"]), maxlen=0)
    table = gaps.table()
    summary = outcome.summary
    counts = {name: table[name].sum() for name in table.columns[1:]}
    summary |= {"logged_responses": len(stream.turns), "used_responses": outcome.items["responses"].sum()}
    summary |= {"choices": gaps.steps, **counts, "unlogged_rate": int(counts["unlogged"]) / max(gaps.steps, 1)}
    summary["sessions_with_gaps"] = len(gaps.sessions)
    findings = _findings(summary, count)
    findings += [f"The bank changed on the way{f', {n} times' * (n > 1)}: {reason}" for reason, n in changes.items()]
    if not criterion:
        return Replay(scores, outcome, findings, table)
    agreed = agreement(arms, criterion)
    last = agreed.group_by("scoring", maintain_order=True).last().drop_nulls("correlation")
    summary["agreement"] = dict(zip(last["scoring"], last["correlation"], strict=True))
    told = [f"Correlation with {criterion.name} {name}: {r:.3f}." for name, r in summary["agreement"].items()]
    return Replay(scores, outcome, findings + told, table, agreed)


def _unwatched(exam: Exam) -> Exam:
    """The exam without monitoring, so that a second pass does not raise the alarms of the first again."""
    quiet = exam.config.monitor.model_copy(update={"enabled": exam.config.monitor.withdraw})
    return Exam(exam.config.model_copy(update={"monitor": quiet}), exam.items)


def _findings(summary: dict[str, Any], persons: int) -> list[str]:
    responses = f"{summary['used_responses']:,} of the {summary['logged_responses']:,} responses"
    used = f"Replayed as this test, {persons:,} sessions used {responses}."
    if not summary["unlogged"]:
        return [used, "Every item that the engine wanted had a logged response."]
    remedies = {
        "replaced": "the best item that the person had answered was given instead",
        "ended": "the test ended early, as no answered item was left to give",
        "rerouted": "a pretest item that the person had answered was given instead",
    }
    missed = (
        f"The wanted item had no logged response in {summary['unlogged']:,} of {summary['choices']:,} choices"
        f" ({summary['unlogged_rate']:.1%}), in {summary['sessions_with_gaps']:,} sessions. No response was made up."
    )
    return [
        used,
        missed,
        *(f"In {summary[name]:,} of them {done}." for name, done in remedies.items() if summary[name]),
    ]
