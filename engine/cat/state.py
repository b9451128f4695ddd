"""The arrays that the core works on. The live manager and the simulator fill the same ones.

A session is one `SESSION` row and its `STEP` rows, a step for each item served. Everything else about it, the posterior
included, is rebuilt from those on a `Workspace`.
"""

from enum import StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tempocat.bank.ability.posterior import GRID, HERMITE_POINTS, RESPONSE
from tempocat.bank.calibration.online.state import GAIN_NODES
from tempocat.bank.models.lognormal import PACE
from tempocat.compiled import Flags, Floats, Ints, Records


class StopReason(StrEnum):
    MAX_ITEMS = "max_items"
    STANDARD_ERROR = "standard_error"
    CLASSIFIED = "classified"
    MAX_SECONDS = "max_seconds"
    BANK_EXHAUSTED = "bank_exhausted"
    EXPIRED = "expired"
    ENDED = "ended"
    """By the host."""
    DECLINED = "declined"
    """Too many questions were declined. It has no code: the core is offered no more items, and runs out of them."""


STOP_REASONS = (None, *(reason for reason in StopReason if reason is not StopReason.DECLINED))
"""Indexed by the codes that the kernels use."""
RUNNING, MAX_ITEMS, STANDARD_ERROR, CLASSIFIED, MAX_SECONDS, BANK_EXHAUSTED, EXPIRED, ENDED = range(len(STOP_REASONS))

COMPLETE, OUT_OF_TIME, TOO_SHORT = range(3)
"""A stopped session's shortfall: none; the clock ended it past its minimum; or it lacks its minimum or blueprint."""

SCORED, PRETEST, VOID = range(3)
"""The roles of a step. A scored item that is withdrawn before its answer arrives becomes void."""
UNANSWERED = -2

STEP = np.dtype(
    [
        ("revision", np.int32),
        ("role", np.int8),
        ("side", np.int8),  # pretest only: 1 if the examinee was above the item's difficulty, or else −1
        ("answer", np.int8),  # a category, `SKIP` or `UNANSWERED`
        ("category", np.int8),  # with `residual`, what the answer counts as
        ("seconds", np.float64),  # on the standard clock, without extra time; NaN if there is none
        ("residual", np.float64),
        ("spent", np.float64),  # the seconds that count towards the limit on the whole test
    ],
    align=True,
)
SESSION = np.dtype(
    [
        ("seed", np.int64),
        ("prior_mean", np.float64),
        ("prior_sd", np.float64),
        ("timed", np.bool_),
        ("first", np.int64),  # its steps are `length` rows from this one
        ("length", np.int64),
        ("scored", np.int64),
        ("pretested", np.int64),
        ("elapsed", np.float64),
        ("ability", np.float64),
        ("standard_error", np.float64),
        ("stop", np.int64),
        # These are filled when it stops, and the two from accuracy sooner if selection or stopping needs them.
        ("validity", np.int64),
        ("accuracy_ability", np.float64),
        ("accuracy_error", np.float64),
        ("estimate", np.float64),  # the ability to report, by the config's estimator; NaN is no score
        ("weights", np.float64, (len(HERMITE_POINTS),)),  # of the posterior, at its Gauss–Hermite points
        ("estimate_error", np.float64),
        ("shortfall", np.int8),
        # Working state, which no event stores.
        ("has_times", np.bool_),  # whether a time is in the posterior, which otherwise is that from accuracy
        ("stalling", np.bool_),  # whether the next item is chosen as in an untimed test
        ("absorbed", np.int32),  # how many scored responses are in the posterior from accuracy
        ("lateness", np.float64),  # a cumulative sum of how late the misses came
        ("guessing", np.float64),  # and one of how far misses that were not quick outnumber right answers
        ("pace", PACE),  # what its log-normal times show, where the rules need that
        ("left_out", np.int32),  # how many scored responses are no evidence, being rapid guesses under low stakes
        ("has_message", np.bool_),  # whether those times are in the posterior, as they may be under low stakes
        ("budget", np.float64),  # the seconds that it can afford for the next item, at the usual speed; 0 is any
        ("scales_apart", np.bool_),  # its scales' priors are independent, whatever the config's correlations
        ("gave_up", np.bool_),  # it has a run of rapid guesses on SRT items
        ("predates_format_4", np.bool_),  # so low stakes leave no such run out
        # `Policy` sets these two before each step, under the rules that need Python.
        ("plan_unmet", np.bool_),  # the items so far are not a valid test under the shadow test's blueprint
        ("pretest_at_once", np.bool_),  # a passage of pretest items has begun, so the rest of it comes next
    ],
    align=True,
)
CANDIDATE = np.dtype(
    [
        ("revision", "<i4"),
        ("discrimination", "<f4"),
        ("difficulty", "<f4"),
        ("time_weight", "<f4"),
        ("covariance", "<f4", (3,)),  # of log a, of log a with b, and of b
        ("side_imbalance", "<f4"),  # from −1, if all its examinees so far were below its difficulty, to 1
        ("progress", "<f4"),  # from 0 when it is new to 1 when it is finished
        ("waiting", "<f4"),  # how many servings it has lately been short of an equal share; it may be negative
        ("guessing", "<f4"),
        ("narrowing", "<f4"),  # how far its design points move towards 0.5, as a share of their logits
        ("reach", "<f4"),  # 0 unless it has partial credit; then `gains` spans x from −reach to reach
        ("gains", "u1", (GAIN_NODES,)),  # the expected fall in its criterion, on a log scale from 0 to 255
    ]
)
"""A pretest item that needs more responses, with its present estimates."""

WITH_TIME, FROM_ACCURACY = range(2)

FREE, SEEN, BARRED = 0, 2, 4
"""An item's availability to a session. The lowest is served first, and exposure control adds 1 to hold one back."""


class SelectionState(NamedTuple):
    """Everything from other examinees' sessions that affects the choice of an item."""

    versions: int
    """How many bank versions exist."""
    eligibility: NDArray[np.uint8]
    """For each item, in 255ths, the chance that a session may use it. An item past the end always may."""
    candidates: Records


class ScaleWorkspace(NamedTuple):
    """What a workspace needs more in a test with several scales. The package `scales` makes it and works on it."""

    correlations: Floats
    revisions: Ints
    """Those that may be scored, one scale's after another's."""
    details: Records
    """A `SCALE` row for each scale."""
    rows: Records
    """`SESSION` rows, by `OWN` or `JOINT` and then by scale."""
    grids: Records
    """By `OWN` or `JOINT`, by `WITH_TIME` or `FROM_ACCURACY`, and by scale."""
    normals: Records
    """`JOINT_NORMAL` rows: `WITH_TIME`, `FROM_ACCURACY` and `SCRATCH`."""
    responses: Records
    """By scale, its scored responses."""
    counts: Ints
    """By scale, how many those are."""


class Workspace(NamedTuple):
    """The scratch arrays in which one session at a time is worked out."""

    grid: Records
    """Two posteriors: `WITH_TIME` and `FROM_ACCURACY`."""
    responses: Records
    """The scored ones, as `RESPONSE` rows."""
    availability: NDArray[np.int8]
    """By item: `FREE`, `SEEN` in an earlier attempt, or `BARRED`."""
    allowed: Flags
    """By column of the compiled rules, as is `values`."""
    values: Floats
    given: Ints
    """The columns of the scored items."""
    scratch: Ints
    shortlist: Ints
    shortlist_values: Floats
    scales: ScaleWorkspace | None
    """None in a one-scale test. With several, their posteriors are here and `grid` is not used."""

    @classmethod
    def sized(
        cls,
        length: int,
        items: int,
        columns: int,
        scratch: tuple[int, int],
        shortlist: int,
        scales: ScaleWorkspace | None,
    ) -> "Workspace":
        return cls(
            np.empty(2, GRID),
            np.zeros(length, RESPONSE),
            np.zeros(items, np.int8),
            np.empty(columns, np.bool_),
            np.empty(columns),
            np.empty(length, np.int64),
            np.empty(scratch, np.int64),
            np.empty(shortlist, np.int64),
            np.empty(shortlist),
            scales,
        )


class SessionBatch(NamedTuple):
    """Sessions that have stopped, and their steps, one session's after another's."""

    sessions: Records
    steps: Records
    scales: Records | None = None
    """With several scales: `SESSION` rows by session and scale, whose priors are what the other scales said of each."""

    @property
    def owners(self) -> Ints:
        """For each step, its session's row."""
        return np.repeat(np.arange(len(self.sessions)), self.sessions["length"])

    def only(self, chosen: Flags) -> "SessionBatch":
        steps = self.steps.compress(np.repeat(chosen, self.sessions["length"]))
        scales = None if self.scales is None else self.scales[chosen]
        return SessionBatch(self.sessions.compress(chosen), steps, scales).renumbered()

    def by_scale(self, entries: Records) -> "SessionBatch":
        """Each scale of each session as a one-scale session, with just its own steps. Row r is of scale r % count.

        Whatever learns from one-scale sessions can learn from these. `entries` are the pool's.
        """
        if self.scales is None:
            return self
        rows = self.scales.copy()
        for name in ("validity", "stop", "shortfall", "timed"):
            rows[name] = self.sessions[name][:, None]
        rows = rows.ravel()
        owners = self.owners * self.scales.shape[1] + entries["scale"][self.steps["revision"]]
        rows["length"] = np.bincount(owners, minlength=len(rows))
        return SessionBatch(rows, self.steps[owners.argsort(kind="stable")]).renumbered()

    @classmethod
    def joined(cls, parts: "list[SessionBatch]") -> "SessionBatch":
        sessions = np.frombuffer(bytearray().join(part.sessions.tobytes() for part in parts), SESSION)
        steps = np.frombuffer(bytearray().join(part.steps.tobytes() for part in parts), STEP)
        scales = [part.scales for part in parts if part.scales is not None]
        return cls(sessions, steps, np.concatenate(scales, dtype=SESSION) if scales else None).renumbered()

    def renumbered(self) -> "SessionBatch":
        """Set each session's `first` from the lengths, in place, and return the batch."""
        self.sessions["first"] = np.cumsum(self.sessions["length"]) - self.sessions["length"]
        return self


class UsageCounts(NamedTuple):
    """The starts, items served and answers of all sessions, open ones too, over some stretch of the log."""

    started: int
    served: Ints
    """Revisions, as is `answered`."""
    sides: Ints
    """For each one served: its side if it is a pretest item, or else 0."""
    answered: Ints
