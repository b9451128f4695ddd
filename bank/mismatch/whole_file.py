"""Slips that bear on a whole file or scale: answers that were recoded, run backwards or are numbered otherwise."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tempocat.bank.mismatch.sample import NO_ANSWER, Fit, Sample
from tempocat.compiled import Flags, Floats, Ints

_ODD_PERSONS = 0.1  # the share who may answer as the other reading has it, so that one person's odds are at most 9
_DECISIVE = 10.0  # log odds, which takes five people
_MOST_CODES = 0.25  # the share of the answers that could be a code for none


class _Rival(NamedTuple):
    reading: Ints
    least_mean: float
    """Of the persons' log odds. In a large file any misfit is decisive, and only a slip shows in most people."""
    fault: str
    """With `{scale}` where it may name one."""


def misread_file(sample: Sample, as_read: Fit, lowest: int) -> str | None:
    """What is wrong and how to mend it, by the rival that does best, if any is decisive."""
    scales = sample.profile_scales
    parts: dict[str, Flags] = {"": np.ones(len(scales), np.bool_)}
    if len(sample.scale_names) > 1:
        parts |= {f" of the scale {name!r}": scales == number for number, name in enumerate(sample.scale_names)}
    at_random = -np.add.reduceat(np.log(sample.last_option + 1), sample.starts[:-1])  # which a rival must beat too
    best, fault = _DECISIVE, None
    for rival in _rivals(sample, lowest):
        log_chances = sample.fit(rival.reading).log_chances + _log_chances_of_codes(sample, rival)
        differs = np.logical_or.reduceat(rival.reading != sample.option, sample.starts[:-1])
        for name, part in parts.items():
            if (name and "{scale}" not in rival.fault) or log_chances[part].sum() < at_random[part].sum():
                continue
            persons = _by_person(sample, log_chances - as_read.log_chances, part & differs)
            if persons.sum() > max(best, rival.least_mean * len(persons)):
                best, fault = persons.sum(), rival.fault.replace("{scale}", name)
                break
    return fault


def _rivals(sample: Sample, lowest: int) -> Iterator[_Rival]:
    is_reversed, option = sample.table["reversed"], sample.option
    if is_reversed.any() and not is_reversed.all():
        yield _Rival(
            sample.flipped(is_reversed),
            0.4,
            "the answers to the reversed items{scale} seem to be recoded already, so they would be turned round twice."
            " Give the answers as they were ticked, or set `reversed` to 0 in the bank",
        )
    yield _Rival(
        sample.last_option - option,
        1.0,
        "the answers to all items{scale} fit the bank far better when read backwards, with the lowest score as the"
        " highest. Recode them, or check that the bank has difficulties and not easinesses",
    )
    if (sample.last_option < 2).any() or len(np.unique(option)) < 3:  # two options can lie anywhere on a scale
        return
    for shift, code in (1, option == 0), (-1, option == sample.last_option):
        if code.mean() <= _MOST_CODES:
            fault = f"the answers fit the bank far better if the options are numbered from {lowest + shift}"
            remedy = f"Give --lowest {lowest + shift}"
            if code.any():
                number = lowest + option[code].max()
                remedy += f" --missing {number}, if {number} is a code for no answer"
            yield _Rival(np.where(code, NO_ANSWER, option - shift), 0.7, f"{fault}. {remedy}")


def _log_chances_of_codes(sample: Sample, rival: _Rival) -> Floats:
    """For each profile, of having just those answers that the rival takes for codes, if they come at random."""
    is_code = rival.reading == NO_ANSWER
    share = np.clip(is_code.mean(), 1e-9, 1 - 1e-9)
    return np.add.reduceat(np.where(is_code, np.log(share), np.log1p(-share)), sample.starts[:-1])


def _by_person(sample: Sample, log_odds: Floats, profiles: Flags) -> Floats:
    """The log odds of each person who has one of these profiles, allowing for `_ODD_PERSONS`."""
    owners = np.unique(sample.person[sample.starts[:-1]][profiles], return_inverse=True)[1]
    odds = np.exp(np.bincount(owners, log_odds[profiles]).clip(-30, 30))
    return np.asarray(np.log(((1 - _ODD_PERSONS) * odds + _ODD_PERSONS) / (_ODD_PERSONS * odds + 1 - _ODD_PERSONS)))
