"""An item as users describe it. One `Item` is one immutable revision; a change makes another."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cache, reduce
from math import isfinite
from operator import add

from tempocat.bank.item_times import ItemTimes
from tempocat.errors import DataError
from tempocat.tables.names import id_key, value_named

MAX_CATEGORIES = 12
MAX_DISCRIMINATION = 100.0
MAX_FEATURES = 100


class Status(StrEnum):
    PRODUCTION = "production"
    PRETEST = "pretest"
    CALIBRATED = "calibrated"
    REJECTED = "rejected"
    RETIRED = "retired"


class Model(StrEnum):
    """How an answer depends on ability; docs/methods.md gives the equations."""

    LOGISTIC = "logistic"
    SRT = "srt"
    WEIGHTED = "wsrt"
    GPCM = "gpcm"
    GRM = "grm"
    PCM = "pcm"
    """A GPCM item whose slope is not to be estimated. Once it is calibrated, its model is GPCM."""


class _Checked(int):
    """An existing item's number of categories. `replace` hands it back, and new steps or credits then overrule it."""


_checked = cache(_Checked)  # one for each number, however large the bank


@dataclass(frozen=True, slots=True)
class Item:
    """An item's parameters, with x = discrimination·(ability − difficulty). Raises `DataError` if they are impossible.

    Left out, `model` is inferred from the other fields, and `status` from whether the item has parameters.
    """

    id: str
    discrimination: float | None = None
    difficulty: float | None = None
    time_limit: float | None = None
    """Seconds."""
    guessing: float = 0.0
    upper: float = 1.0
    time_slope: float | None = None
    time_intercept: float | None = None
    """The pseudo-time follows y = time_slope·ability + time_intercept. Both None is plain SRT, where y = x."""
    non_decision_time: float = 0.0
    """Seconds that even the ablest examinee needs."""
    credits: tuple[float, ...] = ()
    """Weighted SRT: what each category earns for a unit of residual time. CISRT is (0, 1)."""
    steps: tuple[float, ...] = ()
    """GPCM and GRM: the thresholds on the ability scale. `difficulty` is then their mean."""
    model: Model = None  # type: ignore[assignment]
    status: Status = None  # type: ignore[assignment]
    discrimination_se: float | None = None
    difficulty_se: float | None = None
    note: str = ""
    """Why the item has its status."""
    attributes: Mapping[str, str] = field(default_factory=dict)
    categories: int = None  # type: ignore[assignment]
    """How many answers are told apart; they are numbered from 0. Give it for a partial-credit item without steps."""
    time_assumed: bool = field(default=False, compare=False, repr=False)
    """The model is SRT only because the item has a time limit: nothing says that its times tell of ability."""
    times: ItemTimes | None = None
    """Its log-normal times, for effort, duration and low-stakes scores. A dict of their fields will do."""
    reversed: bool = False
    """The question is worded the other way round: its highest answer counts as category 0, and so on."""

    def __post_init__(self) -> None:
        inferred = Status.PRETEST if self.discrimination is None else Status.PRODUCTION
        # `replace` hands back the `Model` that was inferred, so only a model given as text clears the mark.
        assumed = not self.model or (self.time_assumed and isinstance(self.model, Model))
        try:
            self._normalise()
            object.__setattr__(self, "status", Status(self.status or inferred))
            object.__setattr__(self, "model", Model(self.model or self._inferred_model()))
            if self.model is Model.PCM and self.steps and self.status is not Status.PRETEST:
                object.__setattr__(self, "model", Model.GPCM)
            if self.categories is None and not self.is_partial_credit:
                object.__setattr__(self, "categories", _checked(2))
            is_plain = self.model is Model.SRT and self.discrimination is not None and self.time_slope is None
            object.__setattr__(self, "time_assumed", bool(assumed and is_plain))
            fault = self._parameter_fault() or self._model_fault()
        except ValueError as error:
            fault = str(error)
        except (TypeError, AttributeError):
            fault = "its parameters must be numbers, its steps and credits lists of them, and its attributes a dict"
        if fault:
            raise DataError(f"item {self.id!r}: {fault}")

    @property
    def scale(self) -> str:
        """The name of the scale that the item measures: its attribute `scale`, in any case. Empty if it has none."""
        name = id_key(value_named(self.attributes, "scale"))
        return "" if name == "NA" else name

    @property
    def scored_on_time(self) -> bool:
        """Whether the response time has a likelihood: SRT and weighted SRT."""
        return self.model in (Model.SRT, Model.WEIGHTED)

    @property
    def is_right_or_wrong(self) -> bool:
        """Whether the chance of a right answer is a logistic curve: the logistic and SRT models."""
        return self.model in (Model.LOGISTIC, Model.SRT)

    @property
    def is_partial_credit(self) -> bool:
        """Whether the item has ordered categories with a step between each two: GPCM, PCM and GRM."""
        return self.model in (Model.GPCM, Model.GRM, Model.PCM)

    @property
    def has_fixed_slope(self) -> bool:
        """Whether calibration leaves its slope as it is: PCM."""
        return self.model is Model.PCM

    @property
    def has_ordered_steps(self) -> bool:
        """Whether each step must lie above the one before: GRM."""
        return self.model is Model.GRM

    @property
    def has_time_slope(self) -> bool:
        """Whether the time may have a slope and an intercept of its own: SRT."""
        return self.model is Model.SRT

    @property
    def has_credits(self) -> bool:
        """Whether each category earns its own credit for a unit of residual time: weighted SRT."""
        return self.model is Model.WEIGHTED

    @property
    def allows_guessing(self) -> bool:
        """Whether the item may have a lower and an upper asymptote: the logistic model."""
        return self.model is Model.LOGISTIC

    def on_accuracy_alone(self) -> "Item":
        """An SRT item as the logistic item with the same accuracy curve and time limit. Any other is unchanged."""
        if not self.has_time_slope:
            return self
        return replace(self, model=Model.LOGISTIC, time_slope=None, time_intercept=None)

    def rescaled(self, shift: float, factor: float) -> "Item":
        """The same item on the scale on which an ability θ is shift + factor·θ. Log-normal times stay as they are."""
        if self.discrimination is None:
            return self
        time_slope = self.time_slope and self.time_slope / factor
        return replace(
            self,
            discrimination=self.discrimination / factor,
            difficulty=shift + factor * (self.difficulty or 0.0),
            steps=tuple(shift + factor * step for step in self.steps),
            time_slope=time_slope,
            time_intercept=(self.time_intercept or 0.0) - time_slope * shift if time_slope else self.time_intercept,
            discrimination_se=self.discrimination_se and self.discrimination_se / factor,
            difficulty_se=self.difficulty_se and self.difficulty_se * factor,
        )

    def is_timeout(self, seconds: float | None) -> bool:
        """Whether an answer after so many seconds, on the standard clock, came too late."""
        return seconds is not None and self.time_limit is not None and seconds >= self.time_limit

    def _normalise(self) -> None:
        """Any sequence of steps or credits will do, and an attribute is text, as it is when it comes from a file."""
        if self.times is not None and not isinstance(self.times, ItemTimes):
            object.__setattr__(self, "times", ItemTimes.of(self.times))
        for name in ("steps", "credits"):
            if type(values := getattr(self, name)) is not tuple:
                object.__setattr__(self, name, tuple(value + 0.0 for value in values))
        if self.steps or self.credits:
            count = len(self.credits) or len(self.steps) + 1
            if self.categories not in (None, count) and not isinstance(self.categories, _Checked):
                source = "credits" if self.credits else "steps"
                raise ValueError(f"categories is {self.categories}, but its {source} make {count}")
            object.__setattr__(self, "categories", _checked(count))
        elif self.categories is not None and self.categories % 1 == 0:
            object.__setattr__(self, "categories", _checked(int(self.categories)))
        if self.steps and isfinite(sum(self.steps)):
            # The last bit of `sum` changed in Python 3.12, and a bank's digest must not.
            object.__setattr__(self, "difficulty", reduce(add, self.steps, 0.0) / len(self.steps))
        if not all(isinstance(value, str) for value in self.attributes.values()):
            texts = {name: str(value) for name, value in self.attributes.items() if value is not None}
            object.__setattr__(self, "attributes", texts)

    def _inferred_model(self) -> Model:
        if self.steps:
            return Model.GPCM
        if self.credits:
            return Model.WEIGHTED
        if (self.categories or 2) > 2:
            return Model.GPCM
        return Model.SRT if self.time_limit and (self.guessing, self.upper) == (0, 1) else Model.LOGISTIC

    def _parameter_fault(self) -> str | None:
        if not isinstance(self.id, str) or not self.id:
            return "the id must be text, and not empty"
        if not isinstance(self.note, str):
            return f"its note, or the reason for a change, must be text, not {self.note!r:.60}"
        numbers = ("discrimination", "difficulty", "time_limit", "time_slope", "time_intercept", "non_decision_time")
        for name in numbers:
            if (value := getattr(self, name)) is not None and not isfinite(value):
                return f"{name} is {value}, not a finite number"
        if not all(map(isfinite, self.steps + self.credits)):
            return "steps and credits must be finite numbers"
        if (self.discrimination is None) != (self.difficulty is None):
            return "give both discrimination and difficulty, or leave both blank for a pretest item"
        if self.status in (Status.PRODUCTION, Status.CALIBRATED) and self.discrimination is None:
            return f"a {self.status} item needs a discrimination and a difficulty"
        in_use = self.status not in (Status.REJECTED, Status.RETIRED)
        if in_use and self.discrimination is not None and not 0 < self.discrimination <= MAX_DISCRIMINATION:
            return f"discrimination is {self.discrimination}; it must be above 0 and at most {MAX_DISCRIMINATION:g}"
        if not 0 <= self.guessing < self.upper <= 1:
            return f"guessing is {self.guessing} and upper is {self.upper}; they must satisfy 0 ≤ guessing < upper ≤ 1"
        if self.time_limit is not None and self.time_limit <= 0:
            return f"time_limit is {self.time_limit}; it must be above 0 seconds, or blank"
        if self.non_decision_time and not 0 < self.non_decision_time < (self.time_limit or 0):
            return f"non_decision_time is {self.non_decision_time}; it must lie between 0 and the time limit"
        return None

    def _model_fault(self) -> str | None:
        if self.scored_on_time and self.time_limit is None:
            return f"the {self.model} model needs a time_limit"
        if not self.allows_guessing and (self.guessing, self.upper) != (0, 1):
            return f"the {self.model} model takes no guessing or upper asymptote"
        if (self.time_slope is None) != (self.time_intercept is None):
            return "give both time_slope and time_intercept, or neither"
        if self.time_slope is not None and not self.has_time_slope:
            return f"time_slope belongs to the srt model, not to {self.model}"
        if bool(self.steps) != (self.is_partial_credit and self.discrimination is not None):
            return "the gpcm, pcm and grm models need steps, and no other model takes them"
        if bool(self.credits) != self.has_credits:
            return "the wsrt model needs credits, and no other model takes them"
        if self.credits and len(set(self.credits)) < 2:
            return "credits must differ between at least two categories"
        if self.reversed not in (False, True):
            return f"reversed must be True or False, not {self.reversed!r:.60}"
        if self.reversed and self.has_credits:
            return "a wsrt item cannot be reversed; list its credits in the other order"
        falling = bool((self.discrimination or 0.0) < 0)  # a rejected item keeps the estimates that show why
        if self.has_ordered_steps and list(self.steps) != sorted(set(self.steps), reverse=falling):
            return f"the steps of a grm item must rise, and these are {list(self.steps)}"
        if self.categories is None:
            return f"a {self.model} item without steps needs categories, the number of answers that it tells apart"
        if not isinstance(self.categories, int) or self.categories < 2:
            return f"categories is {self.categories}; it must be a whole number, 2 or more"
        if self.is_right_or_wrong and self.categories != 2:
            return f"the {self.model} model is right or wrong, so it cannot have {self.categories} categories"
        if self.categories > MAX_CATEGORIES:
            return f"it has {self.categories} categories, and the limit is {MAX_CATEGORIES}"
        return None


def declares_time(items: Iterable[Item]) -> bool:
    """Whether a bank says that time counts: most of its timed production items name their model or have time slopes."""
    assumed = [item.time_assumed for item in items if item.scored_on_time and item.status is Status.PRODUCTION]
    return 2 * sum(assumed) < len(assumed)
