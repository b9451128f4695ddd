"""A test's config as validated models. docs/config.md says what each key means."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator, model_validator

from tempocat.bank.items import MAX_FEATURES, Item
from tempocat.bank.scales import Correlations, completed, read_correlations, scales_in_use
from tempocat.engine.config.toml import read_toml, validated
from tempocat.engine.content.rules import Content
from tempocat.errors import ConfigError

MAX_LENGTH = 2000
MAX_LEVELS = 16
"""The limit on cut scores, exposure bands and strata."""
MAX_RANDOMESQUE = 32
SELECTION_RULES = ("information", "posterior_information", "information_per_second", "success_rate", "stratified")

Positive = Annotated[float, Field(gt=0)]
Probability = Annotated[float, Field(gt=0, lt=1)]
Levels = Annotated[tuple[float, ...], Field(max_length=MAX_LEVELS - 1)]


def _checked_correlations(given: object) -> object:
    if isinstance(given, float) and not -1 < given < 1:
        raise ValueError("a correlation must lie between −1 and 1")
    return completed(given) if isinstance(given, dict) else given


CorrelationSource = Annotated[float | str | Correlations | None, AfterValidator(_checked_correlations)]
"""One number for every pair of scales, a file, or the table that the file was read into."""


class ConfigSection(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Stop(ConfigSection):
    max_items: int = Field(30, ge=1, le=MAX_LENGTH)
    min_items: int | None = Field(None, ge=1)
    standard_error: Positive | None = None
    cut_scores: Levels = ()
    confidence: float = Field(0.95, gt=0.5, lt=1)
    max_seconds: Positive | None = None

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if (self.min_items or 0) > self.max_items:
            raise ValueError(f"min_items is {self.min_items}, above max_items of {self.max_items}")
        return self

    @property
    def shortest(self) -> int:
        """The fewest scored items after which precision or a classification may end a test.

        Content is kept in balance from this length on, which also serves a test that time may cut short.
        """
        if self.standard_error is None and not self.cut_scores and self.max_seconds is None:
            return self.max_items
        return self.min_items or min(5, self.max_items)


class Selection(ConfigSection):
    rule: str = "information"
    randomesque: int = Field(1, ge=1, le=MAX_RANDOMESQUE)
    success_rate: Probability = 0.75
    strata: int = Field(4, ge=2, le=MAX_LEVELS)

    @field_validator("rule")
    @classmethod
    def _known(cls, rule: str) -> str:
        if rule not in SELECTION_RULES and not re.fullmatch(r"[\w.]+:\w+", rule):
            raise ValueError(f"should be one of {', '.join(SELECTION_RULES)}, or module:function")
        return rule


class Pretest(ConfigSection):
    per_session: int = Field(5, ge=0, le=MAX_LENGTH)
    routing: Literal["nearest", "gain", "random"] = "nearest"
    promote: Literal["auto", "manual"] = "auto"
    placement: Literal["seeded", "end"] = "seeded"
    at_a_time: int = Field(50, ge=1, le=MAX_LENGTH)
    design_point: float = Field(0.75, ge=0.5, lt=1)
    nu: Positive = 4.0
    cutoff: Positive = 0.065
    max_responses: int = Field(800, ge=1, le=10_000)
    min_discrimination: float = Field(0.2, ge=0)
    cold_start_responses: int = Field(100, ge=10)
    features: tuple[str, ...] = Field((), max_length=MAX_FEATURES)
    hold_spread: bool = True


class ExposureSettings(ConfigSection):
    max_rate: float = Field(1.0, ge=0.01, le=1)
    bands: Levels = ()


class PriorSettings(ConfigSection):
    mean: float = Field(0.0, ge=-1e6, le=1e6)
    sd: float = Field(1.0, ge=1e-3, le=1e6)


class Time(ConfigSection):
    weight: Literal["learn", "fixed"] = "learn"
    timeouts: Literal["wrong", "zero"] = "wrong"
    stakes: Literal["high", "low"] = "high"


class Score(ConfigSection):
    estimator: Literal["eap", "map", "ml", "wle"] = "eap"
    bounds: tuple[float, float] | None = None
    slope: Positive = 1.0
    intercept: float = 0.0
    range: tuple[float, float] | None = None
    decimals: int | None = Field(None, ge=-6, le=12)
    subscores: str | None = Field(None, min_length=1)
    skips: Literal["wrong", "missing"] = "wrong"

    @field_validator("bounds", "range")
    @classmethod
    def _rising(cls, ends: tuple[float, float] | None) -> tuple[float, float] | None:
        if ends and ends[0] >= ends[1]:
            raise ValueError("should be [lowest, highest]")
        return ends


class ScaleSettings(ConfigSection):
    correlations: CorrelationSource = None
    min_items: int = Field(1, ge=0, le=MAX_LENGTH)
    decide: Literal["each", "mean"] | Annotated[tuple[str, ...], Field(min_length=1)] = "each"
    enabled: bool = True

    def names(self, items: Iterable[Item]) -> tuple[str, ...]:
        """The scales of a test that begins with these items, sorted. A one-scale test has none."""
        names = scales_in_use(items) if self.enabled else ()
        return names if len(names) > 1 else ()

    def matrix(self, names: Sequence[str]) -> NDArray[np.float64]:
        """The correlations of these scales, which are 0 unless given."""
        if isinstance(self.correlations, str):
            raise ConfigError(f"scales.correlations: {self.correlations} has not been read; use `read_exam`")
        if isinstance(self.correlations, dict):
            return np.array([[self.correlations[one][other] for other in names] for one in names])
        return np.where(np.eye(len(names)), 1.0, self.correlations or 0.0)


class Monitor(ConfigSection):
    enabled: bool = True
    withdraw: bool = False
    max_withdrawn: float = Field(0.1, gt=0, le=1)
    false_alarm_rate: float = Field(0.01, ge=1e-9, lt=1)

    @model_validator(mode="after")
    def _watching(self) -> Self:
        if self.withdraw and not self.enabled:
            raise ValueError("withdraw is true, but with enabled = false no alarm is ever raised")
        return self


class SessionSettings(ConfigSection):
    expire_after: Positive = 86_400.0
    max_delays: int = Field(3, ge=0)
    max_delay_seconds: Positive = 90.0


class Learners(ConfigSection):
    track: bool = False
    return_after: Annotated[float, Field(ge=0)] | None = None


class StoreOptions(ConfigSection):
    disposable: bool = False


class BankOptions(ConfigSection):
    scaling: Positive | None = None
    dialect: Literal["catr", "mirt"] | None = None
    steps: Literal["added", "subtracted", "absolute"] | None = None
    latent: Literal["standardise", "keep"] | None = None
    item_model: str | None = None
    bank_column: tuple[str, ...] | None = None
    as_attribute: tuple[str, ...] | None = None
    attributes_file: str | None = None
    subset: str | None = None
    sheet: str | None = None


class Config(ConfigSection):
    name: str = Field(min_length=1, max_length=200)
    bank: str = ""
    seed: int = Field(0, ge=0, lt=2**63)
    edition: str = ""
    bank_format: BankOptions = BankOptions()
    stop: Stop = Stop()
    selection: Selection = Selection()
    content: Content = Content()
    pretest: Pretest = Pretest()
    exposure: ExposureSettings = ExposureSettings()
    prior: PriorSettings = PriorSettings()
    time: Time = Time()
    score: Score = Score()
    scales: ScaleSettings = ScaleSettings()
    monitor: Monitor = Monitor()
    sessions: SessionSettings = SessionSettings()
    learners: Learners = Learners()
    store: StoreOptions = StoreOptions()

    def decides_on(self, scale: str) -> bool:
        """Whether there are cut scores that apply to this one of several scales."""
        decide = self.scales.decide
        return bool(self.stop.cut_scores) and (decide == "each" or (decide != "mean" and scale in decide))

    def resolved(self, folder: Path) -> Self:
        """The config with its rules' files read in, so that it can be published. Paths are relative to `folder`."""
        content, scales = self.content, self.scales
        if not (content.constraints_file or content.passages_file or isinstance(scales.correlations, str)):
            return self
        from tempocat.engine.content.testdesign import with_files  # these load polars
        from tempocat.tables.forks import unforked

        if content.constraints_file or content.passages_file:
            content = unforked(with_files, content, folder)
        if isinstance(scales.correlations, str):
            table = unforked(read_correlations, folder / scales.correlations)
            scales = scales.model_copy(update={"correlations": table})
        return self.model_copy(update={"content": content, "scales": scales})

    def published(self, whole: bool = True) -> dict[str, Any]:
        """The rules of the test, as plain data, without the paths and options that belong to one machine."""
        return self.model_dump(mode="json", exclude={"bank", "bank_format", "store"}, exclude_defaults=not whole)


@dataclass(frozen=True)
class Exam:
    """A config together with the bank that it names."""

    config: Config
    items: list[Item]
    path: Path | None = None
    """The config's file, if it was read from one."""


ConfigSource = str | Path | Mapping[str, Any]


def read_config(source: ConfigSource) -> tuple[Config, Path]:
    """The config in a TOML file or a mapping, and the folder that its paths are relative to."""
    if isinstance(source, Mapping):
        return validated(Config, source, "config"), Path()
    path = Path(source)
    values = {"name": path.stem} | read_toml(path)
    if values.keys() & {"test", "experiment"}:
        raise ConfigError(f"{path} is a study, which `tempocat pilot` runs. A test's config belongs in this place")
    config = validated(Config, values, str(path))
    find_rule(config, path.parent)
    if attributes := config.bank_format.attributes_file:  # the reader takes its options without the config's folder
        located = config.bank_format.model_copy(update={"attributes_file": str(path.parent / attributes)})
        config = config.model_copy(update={"bank_format": located})
    return config, path.parent


def find_rule(config: Config, folder: Path) -> None:
    """Let a plugged-in selection rule be imported from the config's folder."""
    if ":" in config.selection.rule and (place := str(folder.resolve())) not in sys.path:
        sys.path.append(place)  # last, so that the rule's module is found there and nothing else is shadowed


def read_exam(source: ConfigSource | Exam) -> Exam:
    """Read a config and every file that it names. Raises `ConfigError` or `DataError`."""
    if isinstance(source, Exam):
        return source
    from tempocat.bank.files import read_bank
    from tempocat.tables.forks import unforked

    config, folder = read_config(source)
    if not config.bank:
        raise ConfigError(f"{'config' if isinstance(source, Mapping) else source}: bank: name the file of items")
    items = unforked(read_bank, folder / config.bank, **config.bank_format.model_dump(exclude_none=True))
    return Exam(config.resolved(folder), items, None if isinstance(source, Mapping) else Path(source))
