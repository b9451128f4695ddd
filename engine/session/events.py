"""A session's events, in the order in which they are stored.

    SessionStarted  (ItemServed  AnswerRecorded)*  [ItemServed]  [SessionEnded  SessionRescored*]

A session that expired may go on with a `SessionReopened`, and then the answer to its pending item.
Events are only ever appended, until archiving leaves a `Tombstone` in place of them all.
A field is only ever added at the end of its event, with a default, and to its layout in `formats/events.py`.
"""

import re
import struct
from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2b
from math import nan
from typing import NamedTuple, Self

import numpy as np

from tempocat.compiled import Records
from tempocat.engine.cat.state import COMPLETE, PRETEST, SCORED, STEP, UNANSWERED, VOID

_SESSION_ID = re.compile(r"[0-9a-f]{24}-[1-9][0-9]{0,6}")
_STEP = struct.Struct("=ibbbbddd")  # the bytes of a `STEP` row


class ScalePast(NamedTuple):
    """A learner's earlier attempts on one scale, in thousandths of the test's prior SD from its mean."""

    mean: int
    """With `sd`, the prior of the first of them."""
    sd: int
    precisions: Sequence[int]
    """With `shifts`, each attempt's likelihood, as `bank.ability.growth` defines it."""
    shifts: Sequence[int]


class LearnerPast(NamedTuple):
    """The latest attempts that a learner's prior is forecast from, oldest first. Whole numbers are short to store."""

    attempts: Sequence[int]
    gaps: Sequence[int]
    """Seconds from the start of each to that of the next, or of this one."""
    practice: Sequence[int]
    """Thousandths of a test that each answered."""
    scales: Sequence[ScalePast]
    correlation: int = 0
    """In thousandths, how the errors of any two scales' forecasts correlate. Format 2 took them as independent."""


Groups = Sequence[tuple[str, str]]
"""An examinee's groups, as pairs of a name and a value such as ("language", "other"), sorted by name."""


class SessionStarted(NamedTuple):
    """Who sits the test, under which bank version and on what conditions."""

    format: int
    person: str
    attempt: int
    version: int
    at: float
    """Unix seconds, as is every `at`."""
    prior_mean: float
    prior_sd: float
    extra_time: float
    untimed: bool
    seen: Sequence[int]
    """The numbers of the items that earlier attempts were served."""
    only: Sequence[int] | None
    """If given, no other item may be served."""
    server_timed: bool = False
    """Whether an item's clock starts when it is served, so that it can run out with nobody there."""
    past: LearnerPast | None = None
    """What the prior was forecast from, in a later attempt of a learner who is tracked."""
    scale_priors: Sequence[tuple[float, float]] = ()
    """With several scales and such a past, each scale's mean and SD. They are independent of each other."""
    groups: Groups = ()
    """For studies of fairness. Neither selection nor scoring reads them."""

    @property
    def predates_format_4(self) -> bool:
        """Whether it began when low stakes left no run of guesses on SRT items out, and effort marked another span."""
        return self.format < 4

    def forecast_from(self, past: LearnerPast, priors: Sequence[tuple[float, float]]) -> Self:
        """With this past, and the mean and SD that it gives on each scale, or on all alike."""
        mean, sd = (sum(column) / len(priors) for column in zip(*priors, strict=True))
        return self._replace(past=past, prior_mean=mean, prior_sd=sd, scale_priors=priors if len(priors) > 1 else ())


class ItemServed(NamedTuple):
    """An item was chosen. The ability and its error are as they stood before its answer."""

    revision: int
    side: int
    """0 for a scored item. For a pretest item, which of its two design points the examinee was routed to."""
    snapshot: int
    """The number of the snapshot under which it was chosen."""
    ability: float
    standard_error: float
    plan: Sequence[int] | None = None
    """The shadow test, where it has changed other than by losing the items given."""
    fallback: bool = False
    """The solver ran out of time, and the plan is the best that was known."""
    scales: Sequence[Sequence[float]] = ()
    """With several scales, the ability and standard error of each, in the order of their names."""

    def estimate_on(self, scale: int) -> tuple[float, float]:
        """The ability and standard error on this scale, or in a one-scale test the session's own."""
        ability, error = self.scales[scale] if self.scales else (self.ability, self.standard_error)
        return ability, error


class AnswerRecorded(NamedTuple):
    at: float
    answer: int
    """A category, `SKIP`, or `UNANSWERED` for a withdrawn item that was replaced."""
    seconds: float | None
    """The response time, divided by the examinee's extra time. None if it was not given."""
    spent: float = 0
    """The seconds that count against the test's `max_seconds`, if it has any."""
    void: bool = False
    """It is not scored: the item had been withdrawn, or was declined."""
    choice: str | None = None
    """The option that was picked, which lets the item be rekeyed."""
    delay: float = 0
    """Seconds by which an outage held the question or its answer up."""
    declined: bool = False
    """A skip or a timeout in a test where those are missing answers. The core sees it as `UNANSWERED`."""


class ScaleFigures(NamedTuple):
    """The result on one of several scales. The fields are those of its `SESSION` row."""

    scored: int
    ability: float
    standard_error: float
    accuracy_ability: float
    accuracy_error: float
    estimate: float
    estimate_error: float
    prior_mean: float
    """With `prior_sd`, what the prior and the other scales' responses say of it."""
    prior_sd: float
    weights: Sequence[float]

    def numbers(self) -> tuple[float, ...]:
        return *self[:-1], *self.weights


class SessionEnded(NamedTuple):
    """The result. From `stop` on, the fields but `scales` are those of a `SESSION` row."""

    at: float
    snapshot: int
    stop: int
    validity: int
    ability: float
    standard_error: float
    accuracy_ability: float
    accuracy_error: float
    estimate: float
    weights: Sequence[float]
    estimate_error: float | None = None
    """None in format 1, whose scores were rounded without regard to the cut scores."""
    shortfall: int = COMPLETE
    scales: Sequence[ScaleFigures] = ()
    """In the order of their names. A one-scale test has none."""


class Amendment(NamedTuple):
    """How an answer counts after its item was corrected."""

    position: int
    answer: int
    void: bool


class SessionRescored(NamedTuple):
    """A new result, which supersedes that of the `SessionEnded` and of earlier rescorings."""

    at: float
    versions: int
    """The corrections in so many bank versions apply."""
    version: int
    """The bank version whose parameters and config are used."""
    reason: str
    amendments: Sequence[Amendment]
    validity: int
    ability: float
    standard_error: float
    accuracy_ability: float
    accuracy_error: float
    estimate: float
    estimate_error: float | None = None
    scales: Sequence[ScaleFigures] = ()
    past: LearnerPast | None = None
    """A learner's, if it differs from the start's because an earlier attempt has been rescored."""
    priors: Sequence[tuple[float, float]] = ()
    """The forecasts from that past, as `SessionStarted.forecast_from` takes them."""


FIGURES = tuple(name for name in SessionRescored._fields[5:] if name not in ("past", "priors"))
"""The fields of a rescoring that the core works out."""
POSTERIOR_FIGURES = ("ability", "standard_error", "accuracy_ability", "accuracy_error")
"""Those of them that no rule of judging or reporting bears on, so that format 1 gave the same."""


class Tombstone(NamedTuple):
    """What an archived session leaves: it keeps the attempt from starting again, and a retake from its items."""

    revisions: Sequence[int]
    answered: int = 0
    opening: SessionStarted | None = None
    """With the next two, the result without its person or answers. Only a test for learners keeps it."""
    closing: SessionEnded | None = None
    rescoring: SessionRescored | None = None


class SessionReopened(NamedTuple):
    """Sets aside the `SessionEnded` of a session that expired."""

    at: float


class Lapse(NamedTuple):
    """An expiry that a reopening has set aside."""

    answered: int
    """How many answers the session had by then."""
    closing: SessionEnded
    reopening: SessionReopened


class ChangeRecord(NamedTuple):
    """A commit's entry in the change log. `answered` and `served` are item revisions, or −1 for none."""

    opened: bool
    """The session began, or was reopened."""
    answered: int
    served: int
    side: int
    """That of the item served. In a record that closes a session: how often that had been reopened."""
    closed: str | None
    """The session, if this closed it."""


Event = SessionStarted | ItemServed | AnswerRecorded | SessionEnded | SessionRescored | Tombstone | SessionReopened


def session_id(person: str, attempt: int) -> str:
    """A hash of the person's id, then the attempt. Its first digit is the shard, the same for all their attempts."""
    return f"{blake2b(person.encode(), digest_size=12).hexdigest()}-{attempt}"


def is_session_id(value: object) -> bool:
    return isinstance(value, str) and _SESSION_ID.fullmatch(value) is not None


def session_key(session: str) -> int:
    """The number from which a session's random draws derive."""
    return (int(session[:15], 16) + int(session[25:])) % 2**63


class History(NamedTuple):
    """A session's events, sorted by kind. `servings[i]` was answered by `answers[i]`."""

    id: str
    size: int
    """In bytes, as stored."""
    opening: SessionStarted
    servings: tuple[ItemServed, ...] = ()
    answers: tuple[AnswerRecorded, ...] = ()
    closing: SessionEnded | None = None
    rows: bytes = b""
    """The `STEP` rows of the answered servings."""
    rescorings: tuple[SessionRescored, ...] = ()
    tail: bytes = b""
    """The last commit's bytes, if this worker made it. They hold its moment, and so tell this log from any other."""
    lapses: tuple[Lapse, ...] = ()

    def extended(self, events: Iterable[Event], size: int = 0) -> Self:
        """With these events appended, which take `size` more bytes in the store. A `SessionStarted` is passed over."""
        session, earlier, opening, servings, answers, closing, rows, rescorings, _, lapses = self
        for event in events:
            if type(event) is ItemServed:
                servings += (event,)
            elif type(event) is AnswerRecorded:
                rows += _row(servings[len(answers)], event)
                answers += (event,)
            elif type(event) is SessionEnded:
                closing = event
            elif type(event) is SessionRescored:
                rescorings += (event,)
            elif type(event) is SessionReopened and closing:
                lapses += (Lapse(len(answers), closing, event),)
                closing = None
                rescorings = ()
        fields = session, earlier + size, opening, servings, answers, closing, rows, rescorings, b"", lapses
        return _made(type(self), fields)

    def stored(self, packed: bytes) -> Self:
        """As it is once this worker has committed its latest events as these bytes."""
        session, size, opening, servings, answers, closing, rows, rescorings, _, lapses = self
        fields = session, size + len(packed), opening, servings, answers, closing, rows, rescorings, packed, lapses
        return _made(type(self), fields)

    def events(self) -> Iterator[Event]:
        """In their stored order, without the rescorings of an expiry that was set aside."""
        yield self.opening
        for position, serving in enumerate(self.servings):
            yield serving
            for lapse in self.lapses:
                if lapse.answered == position:
                    yield lapse.closing
                    yield lapse.reopening
            yield from self.answers[position : position + 1]
        if self.closing:
            yield self.closing
            yield from self.rescorings

    def as_closed(self, reopenings: int) -> Self:
        """The session as it stood at the closing that followed so many reopenings."""
        if reopenings >= len(self.lapses):
            return self
        answered, closing, _ = self.lapses[reopenings]
        return self._replace(
            servings=self.servings[: answered + 1],
            answers=self.answers[:answered],
            closing=closing,
            rows=self.rows[: answered * _STEP.size],
            rescorings=(),
            lapses=self.lapses[:reopenings],
        )

    @property
    def pending(self) -> ItemServed | None:
        """The item that awaits its answer."""
        return self.servings[-1] if self.closing is None and len(self.servings) > len(self.answers) else None

    @property
    def outcome(self) -> SessionEnded | SessionRescored | None:
        """The result in force: the latest rescoring, or else the session's end. None while it is open."""
        return self.rescorings[-1] if self.rescorings else self.closing

    @property
    def version(self) -> int:
        """The bank version under which it is scored."""
        return (self.rescorings[-1] if self.rescorings else self.opening).version

    @property
    def conditions(self) -> SessionStarted:
        """Its start, with the past and priors under which it is scored now, if it is a learner's."""
        last = self.rescorings[-1] if self.rescorings else None
        return self.opening.forecast_from(last.past, last.priors) if last and last.past else self.opening

    @property
    def amendments(self) -> Sequence[Amendment]:
        return self.rescorings[-1].amendments if self.rescorings else ()

    @property
    def last_active(self) -> float:
        """When the pending item was served, in Unix seconds."""
        return self.answers[-1].at if self.answers else self.opening.at

    @property
    def idle_since(self) -> float:
        """From when the session's time to expiry runs."""
        return max(self.last_active, self.lapses[-1].reopening.at) if self.lapses else self.last_active

    def scored_count(self) -> int:
        """How many answers count in the result in force."""
        steps = self.amended_steps()
        return int(np.count_nonzero((steps["role"] == SCORED) & (steps["answer"] != UNANSWERED)))

    def steps(self, spare: int = 0) -> Records:
        """A `STEP` row for each serving, not yet interpreted, and then `spare` blank ones."""
        return np.frombuffer(bytearray(self.step_bytes(spare)), STEP)

    def step_bytes(self, spare: int) -> bytes:
        """The bytes of `steps`."""
        unanswered = _row(self.servings[-1], _NO_ANSWER) if len(self.servings) > len(self.answers) else b""
        return self.rows + unanswered + bytes(spare * _STEP.size)

    def amended_steps(self, spare: int = 0) -> Records:
        """As `steps`, with each answer as it counts in the result in force."""
        steps = self.steps(spare)
        for position, answer, void in self.amendments:
            steps["answer"][position] = answer
            if void:
                steps["role"][position] = VOID
        return steps


_NO_ANSWER = AnswerRecorded(0.0, UNANSWERED, None)
_made = tuple.__new__  # a named tuple of all its fields, in half the time that its constructor takes


def _row(serving: ItemServed, answer: AnswerRecorded) -> bytes:
    role = PRETEST if serving.side else VOID if answer.void else SCORED
    seconds = nan if answer.seconds is None else answer.seconds
    given = UNANSWERED if answer.declined else answer.answer
    return _STEP.pack(serving.revision, role, serving.side, given, 0, seconds, nan, answer.spent)
