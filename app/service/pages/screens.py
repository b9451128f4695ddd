"""All that reaches the browser. It has no item id, file name, key, mark, pretest status or running ability."""

from statistics import NormalDist
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from tempocat.engine.cat.reporting import reported
from tempocat.engine.cat.state import StopReason
from tempocat.engine.cat.validity import Validity
from tempocat.engine.config.schema import Config
from tempocat.engine.session.events import SessionEnded, SessionRescored
from tempocat.engine.session.views import Result
from tempocat.service.pages.delays import LEAST_DELAY
from tempocat.service.pages.questions import Scoring

State = Literal["ready", "question", "finished", "expired", "ended", "archived", "erased"]


class Rules(BaseModel):
    scoring: Scoring
    timeouts: Literal["wrong", "zero"]
    may_decline: bool = Field(description="Whether a skip or a timeout is a missing answer, and not a wrong one.")
    timed: bool
    most_questions: int
    max_seconds: float | None


class Excusable(BaseModel):
    """The delays, in seconds, that this question's answer would be excused."""

    least: float = LEAST_DELAY
    most: float


class Shown(BaseModel):
    turn: int = Field(description="Names this question in the answer.")
    number: int
    text: str | None
    picture: str | None = Field(description="A data URL, as each of `option_pictures` is.")
    picture_text: str | None
    prompt: str
    options: list[str]
    option_pictures: list[str]
    skippable: bool
    time_limit: float | None
    seconds_left: float | None
    elapsed: float = Field(description="Seconds since it was served.")
    test_seconds_left: float | None = Field(description="What was left of `max_seconds` when it was served.")
    excusable: Excusable


class ScaleScore(BaseModel):
    name: str
    score: float | None
    percentile: int | None


class ClosingScreen(BaseModel):
    """The closing page's score, with the error, range and decision that give it a meaning."""

    percentile: int | None = Field(description="From 1 to 99, in the population that the config's prior describes.")
    rescaled: bool = Field(description="Whether the config has a reporting scale.")
    mean: float = Field(description="The population's, as a score. `low` and `high` are one SD from it.")
    low: float
    high: float
    level: int | None
    levels: int
    provisional: bool
    scales: list[ScaleScore] = Field(description="Shown in place of the one score, if the test has several.")


class Screen(BaseModel):
    test: str
    state: State
    rules: Rules
    question: Shown | None = None
    stop_reason: StopReason | None = None
    score: float | None = None
    report: ClosingScreen | None = None


def report_of(result: Result, outcome: SessionEnded | SessionRescored, config: Config) -> ClosingScreen:
    """The closing page's figures for a result. `outcome` has the abilities that its scores stand for."""
    prior, scale = config.prior, config.score
    low, mean, high = reported(scale, prior.mean + prior.sd * np.array([-1.0, 0.0, 1.0])).tolist()

    def percentile(ability: float, score: float | None) -> int | None:
        return None if score is None else min(max(round(100 * NormalDist(prior.mean, prior.sd).cdf(ability)), 1), 99)

    scales = [
        ScaleScore(name=name, score=found.score, percentile=percentile(figures.estimate, found.score))
        for (name, found), figures in zip(result.scales.items(), outcome.scales, strict=True)
    ]
    return ClosingScreen(
        percentile=None if scales else percentile(outcome.estimate, result.score),
        scales=scales,
        rescaled=(scale.slope, scale.intercept) != (1, 0),
        mean=mean,
        low=low,
        high=high,
        level=result.level,
        levels=len(config.stop.cut_scores),
        provisional=result.validity is Validity.PROVISIONAL,
    )
