"""Summarising finished sessions, generated or real, as a row for each examinee and each item."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import exp, isnan, nan
from typing import Any

import numpy as np
import polars as pl

from tempocat.bank.calibration.online.published import needs_review
from tempocat.bank.items import Item
from tempocat.compiled import Ints, Records, kernel
from tempocat.engine.cat.reporting import reported
from tempocat.engine.cat.state import ENDED, EXPIRED, PRETEST, SCORED, STOP_REASONS, UNANSWERED, SessionBatch
from tempocat.engine.cat.validity import PROVISIONAL, VALIDITIES
from tempocat.engine.content.audit import ContentAudit
from tempocat.engine.content.rules import Content
from tempocat.engine.operations.scale_columns import SCALE_ROW, scale_rows, scale_table
from tempocat.engine.statistics.totals import Statistics
from tempocat.engine.versions.history import VersionHistory
from tempocat.simulations.pilot.outcome import Outcome

_ROW = np.dtype(
    [
        ("ability", np.float64),
        ("standard_error", np.float64),
        ("reported_ability", np.float64),
        ("reported_error", np.float64),
        ("seconds", np.float64),
        ("items", np.int16),
        ("pretest_items", np.int16),
        ("version", np.int32),
        ("validity", np.int8),
        ("stop", np.int8),
    ]
)
_COUNTS = np.dtype([("exposures", np.int64), ("responses", np.int64), ("pretest_responses", np.int64)])
# The audit is plain Python, and slower than the tests that it checks. Past so many, it takes one in so many.
_AUDIT_ALL, _AUDIT_ONE_IN = 10_000, 100


class Tally:
    """Collects finished sessions. It keeps a short row for each examinee, and none of their responses.

    `finished_after` has, by item, the number of sessions begun when its pretest ended. A simulator fills it as it runs.
    """

    def __init__(self, version_history: VersionHistory, finished_after: Mapping[int, int] | None = None) -> None:
        self._finished_after = {} if finished_after is None else finished_after
        self._version_history = version_history
        self._rows = bytearray()
        self._scale_rows = bytearray()
        self._counts = np.zeros(0, _COUNTS)
        self._tests: list[tuple[int, Ints]] = []
        """The version and scored revisions of each test that is to be audited."""
        self._no_content = Content()

    def __len__(self) -> int:
        return len(self._rows) // _ROW.itemsize

    def add(self, finished: SessionBatch, versions: int | Sequence[int] | Ints) -> None:
        """Take in sessions in order of arrival, with the bank version that each started on."""
        tables = self._version_history.pool.tables
        rows = np.empty(len(finished.sessions), _ROW)
        if tables.item_count > len(self._counts):
            self._counts = np.append(self._counts, np.zeros(tables.item_count - len(self._counts), _COUNTS))
        rows["version"] = versions
        _count(finished.sessions, finished.steps, tables.items, tables.entries, rows, self._counts)
        if self._version_history.configs[-1].content != self._no_content:
            numbers = len(self) + np.arange(len(rows))
            whole = ~np.isin(rows["stop"], (EXPIRED, ENDED)) & (rows["validity"] != PROVISIONAL)
            for place in np.flatnonzero(whole & ((numbers < _AUDIT_ALL) | (numbers % _AUDIT_ONE_IN == 0))):
                steps = finished.steps[finished.sessions["first"][place] :][: finished.sessions["length"][place]]
                self._tests.append((int(rows["version"][place]), steps["revision"][steps["role"] == SCORED]))
        self._rows += rows.tobytes()
        if finished.scales is not None:
            self._scale_rows += scale_rows(finished.scales).tobytes()

    def outcome(
        self, statistics: Statistics, columns: Mapping[str, Any], truth: Sequence[Item] | None = None
    ) -> Outcome:
        """Build the tables and measures.

        `columns` lead the table of examinees. The report uses `true_ability`, `day` and `behaviour` among them.
        """
        config = self._version_history.configs[-1]
        rows = np.frombuffer(self._rows, _ROW)
        examinees = pl.DataFrame(
            {
                **columns,
                **{name: rows[name] for name in ("ability", "standard_error", "items", "pretest_items", "seconds")},
                "reported_ability": rows["reported_ability"],
                "score": reported(config.score, rows["reported_ability"], config.stop.cut_scores),
                "score_error": config.score.slope * rows["reported_error"],
                "validity": named(rows["validity"], VALIDITIES),
                "stop_reason": named(rows["stop"] - 1, STOP_REASONS[1:]),  # type: ignore[arg-type]
                "version": rows["version"],
            }
        ).fill_nan(None)
        if scales := self._version_history.pool.scales:
            by_scale = np.frombuffer(self._scale_rows, SCALE_ROW).reshape(len(rows), len(scales))
            examinees = examinees.hstack(scale_table(config, scales, by_scale, rows["validity"] != PROVISIONAL))
        items = self._items(statistics, examinees, truth).fill_nan(None)
        return Outcome.measured(config, examinees, items, self._audit())

    def _items(self, statistics: Statistics, examinees: pl.DataFrame, truth: Sequence[Item] | None) -> pl.DataFrame:
        pool = self._version_history.pool
        items = [statistics.estimated(number, item) for number, item in enumerate(self._version_history.items())]
        counts = np.append(self._counts, np.zeros(len(items) - len(self._counts), _COUNTS))
        entries = pool.tables.entries
        # An item's pretest ends with the version in which its last pretest revision is replaced.
        ended = np.zeros(len(items), np.int64)
        np.maximum.at(ended, entries["item"][entries["pretest"]], entries["died"][entries["pretest"]])
        before = np.searchsorted(examinees["version"].cum_max().to_numpy(), ended)
        before[list(self._finished_after)] = list(self._finished_after.values())
        finished = pl.Series((ended > 0) & (ended < pool.versions))
        criteria = np.append(statistics.tallies["criterion"], np.full(len(items) - len(statistics.tallies), nan))
        columns: dict[str, Any] = {
            "item": [item.id for item in items],
            "exposure_rate": counts["exposures"] / max(len(examinees), 1),
            "status": [item.status.value for item in items],
            "model": [item.model.value for item in items],
            "responses": counts["responses"],
            **_parameters(items, "discrimination", "difficulty", "discrimination_se", "difficulty_se"),
            **{
                f"true_{name}": values
                for name, values in _parameters(truth or [], "discrimination", "difficulty").items()
                if truth
            },
            "pretested": ended > 0,
            "pretest_responses": counts["pretest_responses"],
            "criterion": criteria,
            "finished_after": pl.Series(before).set(~finished, None),
        }
        if "day" in examinees.columns and len(examinees):
            columns["finished_day"] = examinees["day"].gather(np.maximum(before - 1, 0)).set(~finished, None)
        if truth and any(item.times for item in truth):
            usual = [item.times and exp(item.times.time_intensity) for item in truth]
            columns["true_seconds"] = pl.Series(usual, dtype=pl.Float64)
        columns["note"] = pl.Series([item.note or None for item in items], dtype=pl.String)
        columns["needs_review"] = pl.Series([needs_review(item) for item in items], dtype=pl.Boolean)
        return pl.DataFrame(columns)

    def _audit(self) -> tuple[int, int, Counter[str]] | None:
        """How many tests were audited, how many broke any rule, and how many broke each."""
        pool = self._version_history.pool
        broken = Counter[str]()
        faulty = 0

        @lru_cache(4)
        def audit(version: int) -> ContentAudit:
            entries = pool.tables.entries
            current = np.flatnonzero((entries["born"] <= version) & (version < entries["died"]))
            return ContentAudit(
                self._version_history.configs[version].content, [pool.revisions[number] for number in current]
            )

        for version, revisions in self._tests:
            rules = set(audit(version).violations([pool.revisions[number].id for number in revisions.tolist()]))
            broken.update(sorted(rules))
            faulty += bool(rules)
        return (len(self._tests), faulty, broken) if self._tests else None


def named(codes: Records, names: Sequence[str]) -> pl.Series:
    plain = [str(name) for name in names]
    return pl.Series(plain, dtype=pl.Enum(plain)).gather(codes.astype(np.uint32))


def _parameters(items: Sequence[Item], *names: str) -> dict[str, pl.Series]:
    return {name: pl.Series([getattr(item, name) for item in items], dtype=pl.Float64) for name in names}


@kernel
def _count(sessions: Records, steps: Records, items: Records, entries: Records, rows: Records, counts: Records) -> None:
    for number in range(len(sessions)):
        session, row = sessions[number], rows[number]
        row.ability, row.standard_error = session.ability, session.standard_error
        row.reported_ability, row.reported_error = session.estimate, session.estimate_error
        row.validity, row.stop, row.items, row.pretest_items = session.validity, session.stop, 0, 0
        seconds, timed = 0.0, False
        for position in range(session.first, session.first + session.length):
            step = steps[position]
            entry = entries[steps[position].revision]
            counts[entry.item].exposures += step.role == SCORED
            if step.answer == UNANSWERED:
                continue
            row.items += step.role == SCORED
            row.pretest_items += step.role == PRETEST
            counts[entry.item].responses += 1
            counts[entry.item].pretest_responses += entry.pretest
            if not isnan(step.seconds):
                seconds = seconds + min(step.seconds, items[step.revision].time_limit)
                timed = True
        row.seconds = seconds if timed else nan
