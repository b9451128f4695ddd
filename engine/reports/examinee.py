"""One examinee's score report, in plain words. It names no item, and says nothing of any one answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import hypot
from typing import Any, NamedTuple

import polars as pl

from tempocat.bank.ability.precision import Z_95
from tempocat.engine.cat.validity import Validity
from tempocat.engine.config.schema import Config
from tempocat.engine.reports.wording import Scale, day
from tempocat.engine.session.views import Result
from tempocat.reports import COLOURS, GREY, Block, Plot, Report, Section, draw, numerals

_WHY_NO_SCORE = {
    Validity.NO_ANSWERS: "No question was answered, so there is no score.",
    Validity.CUT_SHORT: "The test ended before enough questions were answered, so there is no score.",
    Validity.RAPID_GUESSING: "Too many answers came too fast to have been worked out, so there is no score.",
    Validity.INCOMPLETE: "The test has not been finished, so there is no score.",
}
_NOTES = {
    Validity.PROVISIONAL: "The questions are new, so this score is provisional. It will be worked out again.",
    Validity.CUT_SHORT: (
        "Time ran out before the test was over. Passing then takes a score clearly above the mark, "
        "so yours is reported just under it."
    ),
    Validity.FEW_ANSWERS: "Most questions were left unanswered, so the score may not show your true level.",
    Validity.STRAIGHT_LINING: (
        "You chose the same option throughout, though some questions are worded the other way round. "
        "So the score may not describe you."
    ),
}
_INEXACT = "No test measures exactly: on another day, with other questions, your score would differ a little."
_ON_ACCURACY = "Your score rests on your answers alone, and not on how long they took."
_RUSHED = "Some answers came too fast to have been worked out, so the score may not show your true level."
_RUSHED_PASS = " If those answers were left out, a score that is not clearly above a mark is reported under it."


class Part(NamedTuple):
    """A score with its error, on the reporting scale: of one area or scale, or of one attempt."""

    name: str
    score: float
    error: float
    items: int = 0
    level: int | None = None


@dataclass(frozen=True)
class ScoreCard:
    """All that the report may show."""

    config: Config
    person: str
    attempt: int
    validity: Validity
    score: float | None
    error: float | None
    level: int | None
    profile: Sequence[Part] = ()
    has_scales: bool = False
    """Whether the profile is of several scales, and not of the subscores of one."""
    finished_at: float | None = None
    rescored_at: float | None = None
    attempts: Sequence[Part] = field(default=())
    """The scored attempts up to this one, named by their dates."""
    unscored_scales: Sequence[str] = ()
    rushed_srt: bool = False
    """Whether an SRT test found rapid guesses, whose times may then be in the score."""


def card_of(result: Result, config: Config, attempts: Sequence[Result] = ()) -> ScoreCard:
    profile = [
        Part(name, part.score, part.score_error, part.items, part.level)
        for name, part in (result.scales or result.subscores).items()
        if part.score is not None and part.score_error is not None
    ]
    so_far = [
        Part(day(each.finished_at), each.score, each.score_error)
        for each in attempts
        if each.attempt <= result.attempt and each.finished_at and each.score is not None and each.score_error
    ]
    figures = result.validity, result.score, result.score_error, result.level
    dates = result.finished_at, result.rescored_at
    unscored = [name for name, part in result.scales.items() if part.score is None]
    rushed = result.validity is Validity.RAPID_GUESSING and result.ability != result.accuracy_ability
    return ScoreCard(
        config, result.person, result.attempt, *figures, profile, bool(result.scales), *dates, so_far, unscored, rushed
    )


def card_of_row(row: Mapping[str, Any], config: Config) -> ScoreCard:
    """From a row of the table that `score` gives."""
    profile, has_scales = [], any(column.startswith("scale_") for column in row)
    prefix = "scale_" if has_scales else "subscore_"
    unscored = []
    for column, error in row.items():
        if column.startswith(prefix) and column.endswith("_score_error"):
            stem = column.removesuffix("_score_error")
            items, level = row.get(f"{stem}_items", 0), row.get(f"{stem}_level")
            if error is not None:
                profile.append(Part(stem.removeprefix(prefix), row[f"{stem}_score"], error, items, level))
            elif has_scales:
                unscored.append(stem.removeprefix(prefix))
    figures = Validity(row["validity"]), row["score"], row["score_error"], row.get("level")
    rushed = row["validity"] == Validity.RAPID_GUESSING and row.get("effort") is None  # only log-normal times give one
    return ScoreCard(
        config,
        row["person"],
        row.get("attempt", 1),
        *figures,
        profile,
        has_scales,
        unscored_scales=unscored,
        rushed_srt=rushed,
    )


def examinee_report(card: ScoreCard) -> Report:
    title = f"Score report: {card.config.name}"
    sitting = card.person + f", attempt {card.attempt}" * (card.attempt > 1)
    sitting += f", {day(card.finished_at)}" if card.finished_at else ""
    scale = Scale(card.config)
    if card.has_scales and card.profile and not scale.marks:
        return _profile_report(card, scale, title, sitting)
    if card.score is None or card.error is None:
        return Report(title, _WHY_NO_SCORE.get(card.validity, "There is no score."), subtitle=sitting)
    figures: dict[str, str | float] = {}
    if card.level is not None and scale.is_exam:
        figures["Result"] = _decision(card.level, scale)
    figures |= {"Your score": scale.text(card.score), "Likely range": scale.interval_text(card.score, card.error)}
    if len(scale.marks) == 1:
        figures[scale.mark_name.capitalize()] = scale.mark_text(scale.marks[0])
    sections = [Section("Your score", _score_blocks(card, Part("Your score", card.score, card.error), scale))]
    if card.profile:
        sections.append(Section("Your profile", _profile_blocks(card, scale)))
    if len(card.attempts) > 1:
        sections.append(Section("Your progress", _progress_blocks(card.attempts, scale)))
    return Report(title, _lead(card, card.score, scale), figures, sections, subtitle=sitting)


def _profile_report(card: ScoreCard, scale: Scale, title: str, sitting: str) -> Report:
    """For several scales without a cut score. Their mean does not lead: it need not stand for anything."""
    lead = f"Your scores are: {'; '.join(f'{part.name} {scale.text(part.score)}' for part in card.profile)}."
    blocks = [*_profile_blocks(card, scale), f"{_INEXACT} We can be 95% sure of each likely range."]
    if card.unscored_scales:
        blocks.append(f"Too few questions were answered for a score on {', '.join(card.unscored_scales)}.")
    sections = [Section("Your profile", blocks + _notes(card))]
    if len(card.attempts) > 1:
        progress = ["This follows the mean of your scales.", *_progress_blocks(card.attempts, scale)]
        sections.append(Section("Your progress", progress))
    return Report(title, lead, {}, sections, subtitle=sitting)


def _decision(level: int, scale: Scale) -> str:
    if len(scale.marks) > 1:
        return f"Level {level} of {len(scale.marks)}"
    if not scale.is_exam:
        return "At or above the threshold" if level else "Below the threshold"
    return "Passed" if level else "Not passed"


def _lead(card: ScoreCard, score: float, scale: Scale) -> str:
    yours = f"Your score is {scale.text(score)}"
    if card.level is None:
        return f"{yours}."
    if not scale.is_exam and len(scale.marks) == 1:
        return f"{yours}: {_decision(card.level, scale).lower()} of {scale.mark_text(scale.marks[0])}."
    verdict = "You passed." if card.level else "You did not pass."
    if deciding := [part.name for part in card.profile if part.level is not None]:
        return f"{verdict} The pass mark of {scale.mark_text(scale.marks[0])} applies to {', '.join(deciding)}."
    if len(scale.marks) == 1:
        return f"{verdict} {yours}, and the pass mark is {scale.mark_text(scale.marks[0])}."
    marks = ", ".join(map(scale.mark_text, scale.marks))
    return f"{yours}, which reaches {card.level} of the {len(scale.marks)} marks: {marks}."


def _score_blocks(card: ScoreCard, total: Part, scale: Scale) -> list[Block]:
    text = (
        f"{_INEXACT} "
        f"We can be 95% sure that your true level lies in the range {scale.interval_text(total.score, total.error)}."
    )
    low, high = scale.interval(total.score, total.error)
    if card.level is not None and any(low < mark < high for mark in scale.marks):
        text += f" That range includes a {scale.mark_name}, so the result was close. It goes by the score alone."
    return [_bars([total], scale, "The dot is your score, and the bar its likely range."), text, *_notes(card)]


def _notes(card: ScoreCard) -> list[Block]:
    blocks: list[Block] = []
    if card.validity is Validity.RAPID_GUESSING and card.config.time.stakes == "low":
        blocks.append(_RUSHED + _RUSHED_PASS * (card.level is not None))
    elif card.rushed_srt and card.score is not None:
        blocks.append(_RUSHED)
    elif card.validity is not Validity.VALID and card.score is not None:
        blocks.append(_NOTES.get(card.validity, _ON_ACCURACY))
    if card.rescored_at:
        blocks.append(f"This score was worked out again on {day(card.rescored_at)}, and replaces any earlier one.")
    return blocks


def _profile_blocks(card: ScoreCard, scale: Scale) -> list[Block]:
    table = {
        "Scale" if card.has_scales else "Area": [part.name for part in card.profile],
        "Questions": pl.Series([part.items for part in card.profile]),
        "Score": numerals([scale.text(part.score) for part in card.profile]),
        "Likely range": numerals([scale.interval_text(part.score, part.error) for part in card.profile]),
        "In words": [_standing(part, card, scale) for part in card.profile],
    }
    text = "Each score has its own likely range. Where two ranges overlap much, the difference may be chance."
    if not card.has_scales:
        text = (
            "Each area rests on fewer questions than the whole test, so it is less sure, and lies nearer the average. "
            "Where ranges overlap much, the difference may be chance."
        ) + " The areas play no part in the result." * (card.level is not None)
    return [_bars(card.profile, scale, "Your score in each, with its likely range."), pl.DataFrame(table), text]


def _standing(part: Part, card: ScoreCard, scale: Scale) -> str:
    """Only a difference that the part's interval bears out is put into words."""
    if part.level is not None:
        return _decision(part.level, scale)
    settings = card.config.score
    if card.has_scales or card.score is None:
        against, name = settings.slope * card.config.prior.mean + settings.intercept, "the average"
    elif len(scale.marks) == 1:
        against, name = scale.marks[0], f"the {scale.mark_name}"
    else:
        against, name = card.score, "your overall score"
    if abs(part.score - against) <= Z_95 * part.error:
        return f"Not clearly above or below {name}"
    return f"{'Above' if part.score > against else 'Below'} {name}"


def _progress_blocks(attempts: Sequence[Part], scale: Scale) -> list[Block]:
    first, last = attempts[0], attempts[-1]
    change = last.score - first.score
    text = f"Your score has {'risen' if change > 0 else 'fallen'} by {scale.figure(abs(change))} since {first.name}"
    text += "." if abs(change) > Z_95 * hypot(first.error, last.error) else ", which is within what chance could do."
    with draw("Your score at each attempt, with its likely range.", height=2.4) as plot:
        axes, places = plot.axes[0], range(1, len(attempts) + 1)
        lows, highs = zip(*(scale.interval(each.score, each.error) for each in attempts), strict=True)
        axes.fill_between(places, lows, highs, color=COLOURS[0], alpha=0.18, linewidth=0)
        axes.plot(places, [each.score for each in attempts], marker="o")
        for mark in scale.marks:
            axes.axhline(mark, color=GREY, linestyle="--")
        labelled = places[:: (len(attempts) + 5) // 6]
        axes.set_xticks(labelled, [attempts[place - 1].name for place in labelled])
        axes.set_ylabel("Score")
    return [plot, text]


def _bars(parts: Sequence[Part], scale: Scale, caption: str) -> Plot:
    with draw(caption, height=0.65 + 0.33 * len(parts)) as plot:
        axes = plot.axes[0]
        for row, part in enumerate(parts):
            axes.plot(
                scale.interval(part.score, part.error), (row, row), color=COLOURS[5], linewidth=9, solid_capstyle="butt"
            )
            axes.plot(part.score, row, "o", color=COLOURS[-1], markersize=8)
        for number, mark in enumerate(scale.marks, 1):
            axes.axvline(mark, color=COLOURS[1], linestyle="--")
            label = scale.mark_name.capitalize() if len(scale.marks) == 1 else f"Level {number}"
            axes.text(mark, 1.02, label, transform=axes.get_xaxis_transform(), ha="center", va="bottom")
        low, high = axes.get_xlim()
        axes.set_xlim(min(low, scale.usual[0]), max(high, scale.usual[1]))
        axes.set_yticks(range(len(parts)), [part.name[:30] for part in parts])
        axes.set_ylim(len(parts) - 0.4, -0.6)
        axes.grid(False, axis="y")
    return plot
