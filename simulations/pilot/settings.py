"""The sections of a study file, checked. docs/pilots.md says what each key means."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field, model_validator
from scipy.special import ndtri

from tempocat.bank.items import MAX_CATEGORIES
from tempocat.compiled import Floats
from tempocat.engine.config.schema import ConfigSection, CorrelationSource, Positive
from tempocat.engine.session.arguments import MAX_GROUP_TEXT
from tempocat.engine.session.events import Groups
from tempocat.simulations.examinees import BEHAVIOURS

MAX_EXAMINEES = 10_000_000
"""The most examinees in one run, which is one replication of one arm."""
MAX_ATTEMPTS = 1_000_000
"""The most attempts in one run, over all its examinees, where they come back."""
MAX_ITEMS = 100_000
MAX_RUNS = 10_000
REFERENCE_GROUP = "reference"

Share = Annotated[float, Field(ge=0, le=1)]
Moderate = Annotated[float, Field(ge=-1e7, le=1e7)]


class Distribution(ConfigSection):
    """A distribution, given by exactly one of these keys. A bare number stands for `values = [number]`."""

    normal: tuple[Moderate, Moderate] | None = None
    lognormal: tuple[Moderate, Moderate] | None = None
    """The mean and SD of the logarithm."""
    uniform: tuple[Moderate, Moderate] | None = None
    values: tuple[Moderate, ...] | None = Field(default=None, min_length=1)
    """Values that are equally likely."""

    @model_validator(mode="before")
    @classmethod
    def _from_number(cls, value: object) -> object:
        if isinstance(value, list | tuple | str):
            raise ValueError("should be a number, or a table such as {normal = [0, 1]} or {uniform = [0.5, 2.5]}")
        return {"values": [value]} if isinstance(value, int | float) else value

    @model_validator(mode="after")
    def _one(self) -> Self:
        if len(self.model_dump(exclude_none=True)) != 1:
            raise ValueError("give one of normal, lognormal, uniform and values")
        if (self.normal or self.lognormal or (0, 0))[1] < 0:
            raise ValueError("should be [mean, SD], with an SD of 0 or more")
        if self.lognormal and self.lognormal[0] + 8 * self.lognormal[1] > 50:
            raise ValueError("lognormal takes the mean and SD of the logarithm, and these are too large")
        if self.uniform and self.uniform[0] > self.uniform[1]:
            raise ValueError("should be [lowest, highest]")
        return self

    def quantiles(self, shares: Floats) -> Floats:
        """The values at these quantiles.

        Each examinee or item thus keeps its rank when an arm changes the distribution.
        """
        if self.values:
            return np.sort(self.values)[(shares * len(self.values)).astype(np.int64)]
        if self.uniform:
            return self.uniform[0] + (self.uniform[1] - self.uniform[0]) * shares
        mean, sd = self.normal or self.lognormal or (0, 0)
        normal = mean + sd * ndtri(shares)
        return np.asarray(normal if self.normal else np.exp(normal))


class Bank(ConfigSection):
    """The `[bank]` section: where the items come from. Without `file` or `items`, it is the test's own bank."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    file: str = ""
    items: int | None = Field(default=None, ge=0, le=MAX_ITEMS)
    pretest: int = Field(default=0, ge=0, le=MAX_ITEMS)
    """Blank items that are added to the bank, whether it is read or generated."""
    use_time: bool = True
    discrimination: Distribution | None = None
    difficulty: Distribution | None = None
    """This and `discrimination` give the true parameters of generated and blank items."""
    time_limit: Distribution | None = None
    guessing: Distribution | None = None
    model: Literal["gpcm", "grm"] | None = None
    categories: int = Field(default=4, ge=2, le=MAX_CATEGORIES)
    attributes: dict[str, Annotated[dict[str, Positive], Field(min_length=1)]] = Field(default_factory=dict)
    """For each attribute, how common each value is."""

    @model_validator(mode="before")
    @classmethod
    def _from_file(cls, value: object) -> object:
        return {"file": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.file and self.items is not None:
            raise ValueError("give a file to read or a number of items to generate, not both")
        if self.model and self.items is None:
            raise ValueError("model describes generated items: give their number in items")
        if self.items is None and not self.pretest and (self.time_limit or self.guessing or self.attributes):
            raise ValueError("time_limit, guessing and attributes describe generated items: give items or pretest")
        return self


class Truth(ConfigSection):
    """How items really behave, where that is not what the bank says."""

    file: str = ""
    discrimination_error: float = Field(default=0.0, ge=0, le=2)
    """The SD of the error in log discrimination."""
    difficulty_error: float = Field(default=0.0, ge=0, le=1e6)
    time_weight: float | None = Field(default=None, ge=0, le=10)
    miskeyed: Share = 0.0
    """The share of pretest items that are miskeyed."""


class SimulatedGroup(ConfigSection):
    """A share of the examinees, and how they differ from the rest."""

    share: float = Field(gt=0, le=1)
    shift: Moderate = 0.0
    """How much abler they are than the rest."""
    slowness: float = Field(default=1.0, ge=0.01, le=100)
    """How many times as long they take."""
    dif: Moderate = 0.0
    """How much harder some items are for them."""
    dif_items: Share = 0.2
    """The share of the bank's items that are harder for them by `dif`."""


class Population(ConfigSection):
    ability: Distribution | None = None
    """The distribution of true ability. Left out, it is the test's prior."""
    correlations: CorrelationSource = None
    """The correlations of several scales' true abilities. Left out, they are those that the test assumes."""
    shift: Moderate = 0.0
    shift_between: tuple[Share, Share] = (0.0, 1.0)
    per_day: float | None = Field(default=None, ge=1e-3, le=1e9)
    hours_a_day: float = Field(default=12.0, ge=0.01, le=24)
    seconds: float = Field(default=30.0, gt=0, le=1e6)
    dropout: float = Field(default=0.0, ge=0, lt=1)
    cautious: Share = 0.0
    guessing: Share = 0.0
    stalling: Share = 0.0
    lognormal: Share = 0.0
    leaked: Share = 0.0
    leaked_items: Share = 0.2
    groups: dict[Annotated[str, Field(min_length=1, max_length=MAX_GROUP_TEXT)], SimulatedGroup] = Field(
        default_factory=dict, max_length=20
    )
    attempts: int = Field(default=1, ge=1, le=10_000)
    days_between: Distribution = Distribution(values=(7,))
    growth_per_week: Distribution = Distribution(values=(0,))
    growth_per_attempt: Distribution = Distribution(values=(0,))
    """Each learner draws a rate of their own from this, and from `growth_per_week`."""
    weekly_drift: float = Field(default=0.0, ge=0, le=1e6)

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if sum(self.misbehaving) > 1 + 1e-9:
            raise ValueError(f"{', '.join(BEHAVIOURS[1:])} add up to {sum(self.misbehaving):g}, which is above 1")
        if self.attempts > 1 and self.dropout:
            raise ValueError("dropout is simulated only with one attempt each")
        if sum(group.share for group in self.groups.values()) > 1 + 1e-9:
            raise ValueError("the shares of the groups add up to more than 1")
        if REFERENCE_GROUP in self.groups:
            raise ValueError(f"{REFERENCE_GROUP!r} is the name of those who are in none of the groups")
        if self.shift_between[0] > self.shift_between[1]:
            raise ValueError("shift_between should be [start, end]")
        return self

    @property
    def group_names(self) -> list[str]:
        """The groups' names, indexed by an examinee's `group` number. It is empty without groups."""
        return [REFERENCE_GROUP, *self.groups] if self.groups else []

    @property
    def session_groups(self) -> list[Groups]:
        """What a host would give to `start` as `groups`, indexed by an examinee's `group` number."""
        return [(("group", name),) for name in self.group_names]

    @property
    def misbehaving(self) -> list[float]:
        return [getattr(self, name) for name in BEHAVIOURS[1:]]


class Goal(ConfigSection):
    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give min or max")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max")
        return self


class Scenario(ConfigSection):
    """What an arm may override, beside the keys of the test."""

    examinees: int = Field(default=1000, ge=1, le=MAX_EXAMINEES)
    until_calibrated: bool = False
    bank: Bank = Bank()
    truth: Truth = Truth()
    population: Population = Population()

    @model_validator(mode="after")
    def _few_enough(self) -> Self:
        if self.population.attempts > 1 and self.examinees * self.population.attempts > MAX_ATTEMPTS:
            raise ValueError(f"examinees times population.attempts should be at most {MAX_ATTEMPTS:,}")
        return self


class StudyFile(Scenario):
    name: str = Field(default="study", min_length=1, max_length=200)
    test: str | dict[str, Any]
    seed: int | None = Field(default=None, ge=0, lt=2**63)
    """The seed of the generated items and examinees. Left out, it is the test's own."""
    replications: int = Field(default=1, ge=1, le=MAX_RUNS)
    arms: dict[str, dict[str, Any]] = Field(default_factory=dict)
    grid: dict[str, Any] = Field(default_factory=dict)
    goals: dict[str, Goal] = Field(default_factory=dict)
    workers: int | None = Field(default=None, ge=1)
    dask: str = ""
    """A Dask scheduler's address, or "local"."""
