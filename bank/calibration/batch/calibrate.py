"""`calibrate`: from responses to a bank."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from math import exp
from numbers import Integral
from typing import Unpack

import numpy as np

from tempocat.bank.ability.patterns import is_scored
from tempocat.bank.answers import sessions_in, source_name
from tempocat.bank.calibration.batch.approval import some_ids, with_decisions_kept
from tempocat.bank.calibration.batch.calibration import Calibration
from tempocat.bank.calibration.batch.families import Family
from tempocat.bank.calibration.batch.inputs import (
    NonDecisionTime,
    is_usable,
    items_to_calibrate,
    uncalibrated,
)
from tempocat.bank.calibration.batch.one_scale import fit_scale
from tempocat.bank.calibration.batch.partial_credit import PARTIAL_CREDIT_FAMILIES, as_partial_credit, with_categories
from tempocat.bank.calibration.batch.scales import fit_scales, informative_examinees, inputs_by_scale
from tempocat.bank.calibration.batch.screening.codes import refuse_stray_code
from tempocat.bank.calibration.batch.screening.disengaged import SIGNS_OF_DISENGAGEMENT
from tempocat.bank.calibration.batch.screening.verdicts import MISKEYED, WRONG_WAY
from tempocat.bank.calibration.batch.timing import screen_times, with_item_times, with_loadings
from tempocat.bank.calibration.feature_refit import refit_on_features
from tempocat.bank.files import FileFormats, ResponseFormat, ResponseSource, read_bank, read_responses, split_formats
from tempocat.bank.files.banks.reader import ItemList, read_item_list
from tempocat.bank.files.responses.attributes import read_attributes
from tempocat.bank.files.responses.matrices import numbered
from tempocat.bank.items import MAX_CATEGORIES, MAX_FEATURES, Item, Model, Status
from tempocat.bank.progress import Progress
from tempocat.bank.responses import Responses, Stakes, Timeouts, check_stakes, check_timeouts, without_blanks
from tempocat.errors import DataError
from tempocat.tables import Source
from tempocat.tables.names import column_named

log = logging.getLogger(__name__)

MODELS = ("auto", *(family.value for family in Family), "rasch", "cisrt", "wsrt", *PARTIAL_CREDIT_FAMILIES)
_TIMES_IGNORED = (
    "the %s model ignores times, and this is an export with time limits. If times helped to choose its items, the"
    " slopes can come out at half: leave out --model"
)
_RECODED = (
    "%d of the %d reversed items are rejected since their answers run the wrong way, so those may be recoded already."
    " If they are, give the answers as they were ticked, or set the bank's `reversed` to 0"
)


def calibrate(
    responses: ResponseSource,
    model: str = "auto",
    *,
    bank: Source | Sequence[Item] | None = None,
    anchors: Source | Sequence[Item] | None = None,
    attributes: Sequence[str] = (),
    features: Sequence[str] = (),
    categories: int | None = None,
    credits: Sequence[float] = (),
    non_decision_time: NonDecisionTime = None,
    priors: bool = True,
    timeouts: Timeouts = "wrong",
    stakes: Stakes = "high",
    keep_rapid_guesses: bool = False,
    progress: Progress | None = None,
    **formats: Unpack[FileFormats],
) -> Calibration:
    """Estimate a bank from a file, a data frame, or a persons × items matrix with `seconds=` a matrix of times.

    `bank` supplies limits, categories, reversals, scales, scoring rules and attributes; its parameters are not used.
    Its rejections by hand stay. If it has calibrated items, no other item goes into production.
    A matrix's columns are its items, in order, or else "1", "2" and so on. Each scale is fitted on its own items,
    unless those were chosen by a person's other scales, or by the `prior_mean` and `prior_sd` of a long table.
    In tempocat's own export, each attempt is an examinee.
    The calibrated items of `anchors` are held fixed and set the scale.
    `attributes` are columns of a long table to copy into the bank, each as `COLUMN` or `NAME=COLUMN`.
    `features` are attributes, or such columns, from which each item's prior is learnt. So are the starting values of
    the bank's pretest items. An item of the bank that has no responses then gets its prior for its estimates.
    `categories`, `credits` and `non_decision_time` hold for items that `bank` gives none.
    Items that are not scored by the SRT rule get log-normal times, and rapid guesses are left out unless they are to be
    kept. With low `stakes`, the times get loadings on ability, for a low-stakes score.
    Raises `DataError` for a disconnected design, a model that the data cannot support, and a code among ratings.
    """
    model = str(model).lower()
    _check(model, timeouts, credits, non_decision_time)
    _check_categories(model, categories, credits)
    check_stakes(stakes)
    if len(features) and not priors:
        raise DataError("features give the items their priors, so they do not go with --no-priors")
    model = "1pl" if model == "rasch" else model
    credits = (0.0, 1.0) if model == "cisrt" else tuple(credits)
    bank_format, options = split_formats(formats)
    given = read_bank(anchors, **bank_format) if anchors is not None else []
    fixed = {item.id: item for item in given if is_usable(item)}
    listed, field_tested = read_item_list(bank, **bank_format) if bank is not None else ItemList(_columns(responses))
    known = {item.id: item for item in (*listed, *given)} | {item.id: item for item in listed if bank is not None}
    declared = {
        name: item.categories for name, item in (known | fixed).items() if name in fixed or not item.is_right_or_wrong
    }
    counted = not credits and (model == "auto" or model in PARTIAL_CREDIT_FAMILIES)
    usual = categories or (None if counted else len(credits) or 2)
    columns = [item.id for item in listed] or None
    batch = read_responses(
        responses, declared, usual_categories=usual, matrix_items=columns, by_attempt=True, **options
    )
    if options.get("blanks") == "wrong":
        is_mixed = any(map(is_scored, listed))
        unscored = {item.id for item in listed if not is_scored(item)} if is_mixed else field_tested
        new = {item.id for item in listed if is_mixed and item.status is Status.PRETEST}
        batch = without_blanks(batch, unscored, new)
    elif isinstance(responses, Responses):
        batch = batch.of_answered_items()
    if batch.attempt is not None:
        attempts, owners = sessions_in(batch)
        batch = replace(batch, persons=attempts["person"].to_list(), person=owners.astype(np.int32))
    if anchors is not None and fixed.keys().isdisjoint(batch.items):
        raise DataError("no calibrated item of the anchors has responses, so nothing ties the new items to their scale")
    items = items_to_calibrate(batch, known, fixed, credits, non_decision_time)
    items, undecided = with_categories(batch, items, model, None if usual is None else categories or 2)
    features = [features] if isinstance(features, str) else list(features)
    copied = _attributes(responses, attributes, options)
    copied = _with_feature_columns(copied, responses, features, list(known.values()), options)
    items = [
        replace(item, attributes={**item.attributes, **copied[item.id]}) if item.id in copied else item
        for item in items
    ]

    has_times = bool((batch.seconds > 0).any())
    guesses, rapid = screen_times(batch, items, "srt" in model)
    whole = batch if stakes == "low" else None
    left_out: dict[str, int] = {}
    if rapid.any() and not keep_rapid_guesses:
        left_out = dict(zip(batch.items, np.bincount(batch.item[rapid]).tolist(), strict=False))
        batch = batch.only(~rapid)
        log.warning("%s answers were rapid guesses, and are left out", f"{rapid.sum():,}")
    inputs = inputs_by_scale(batch, items, timeouts == "zero")
    examinees = informative_examinees(batch, list(inputs.values()))
    usual_steps = sum(120 if model == "auto" and each.timed.any() else 25 for each in inputs.values())
    on_step = _step_counter(progress, usual_steps * (10 if examinees else 1))
    if len(inputs) == 1:
        batch = batch.only(np.zeros(len(batch), bool))  # only correlations need the responses again
    fit_one = partial(fit_scale, model=model, priors=priors, has_times=has_times, undecided=undecided, on_step=on_step)
    fits, correlations = fit_scales(batch, inputs, examinees, fit_one, timeouts == "zero", on_step)
    if usual is None and batch.attempt is None and options.get("mismatch") != "ignore":
        refuse_stray_code(fits.values(), declared, source_name(responses), options.get("lowest") or 0)
    ignores_time = model in tuple(Family) and not Family(model).uses_time
    if ignores_time and batch.attempt is not None and any(each.timed.any() for each in inputs.values()):
        log.warning(_TIMES_IGNORED, model)  # the fit refuses what it can see, which needs enough rows in their order
    fits = {name: replace(fit, rapid_guesses=left_out) for name, fit in fits.items()}
    if guesses:
        fits = {name: with_item_times(fit, guesses, fixed) for name, fit in fits.items()}
    if guesses and whole is not None:
        fits = {name: with_loadings(fit, whole, fixed) for name, fit in fits.items()}
    estimated = [item for fit in fits.values() for item in fit.items]
    if categories:
        known = {name: _like_the_others(item, estimated, categories) for name, item in known.items()}
    whole_bank = _whole_bank(batch.items, estimated, known, fixed)
    if features:
        whole_bank, fits = refit_on_features(whole_bank, fits, features, known)
    whole_bank = with_decisions_kept(whole_bank, listed, given, field_tested)
    if progress:
        progress(100, 100)
    found = Calibration.of(whole_bank, fits, correlations)
    _warn(found, estimated)
    return found


def _warn(found: Calibration, estimated: list[Item]) -> None:
    """Log what the caller should look at: no convergence, persons and items left out, and dependent pairs."""
    if not found.converged:
        log.warning("the estimates did not fully converge; the data may be too few for this model")
    for scale, fit in found.scales.items():
        if fit.disengaged:
            message = "%s persons are left out%s: they %s. Name the model to keep them"
            log.warning(message, f"{fit.disengaged:,}", f" of scale {scale!r}" * bool(scale), SIGNS_OF_DISENGAGEMENT)
    for status, verb in ((Status.REJECTED, "rejected"), (Status.PRETEST, "left for pretesting")):
        if names := [item.id for item in estimated if item.status is status]:
            message = "%s %d of %d items: %s. The bank's notes say why"
            log.warning(message, verb, len(names), len(estimated), some_ids(names))
    turned = [item for item in estimated if item.reversed]
    if 2 * (falling := sum(item.note in (WRONG_WAY, MISKEYED) for item in turned)) > len(turned):
        log.warning(_RECODED, falling, len(turned))
    if names := [name for fit in found.scales.values() for name in fit.with_unused_categories]:
        log.warning("nobody chose one of the categories of %s. The bank's notes say which", some_ids(names))
    if pairs := [f"{first} and {second}" for first, second, _ in found.dependent_pairs]:
        log.warning("locally dependent items, whose answers agree more than ability explains: %s", some_ids(pairs))


def _check(model: str, timeouts: str, credits: Sequence[float], non_decision_time: NonDecisionTime) -> None:
    if model not in MODELS:
        raise DataError(f"model is {model!r}; it must be one of {', '.join(MODELS)}")
    check_timeouts(timeouts)
    if len(credits) and model not in ("auto", "wsrt", "srt-common"):
        raise DataError(f"credits belong to the wsrt model, not to {model}")
    if len(credits) and not 2 <= len(credits) <= MAX_CATEGORIES:
        raise DataError(f"credits are {list(credits)}; give one for each score from 0 up, from 2 to {MAX_CATEGORIES}")
    if isinstance(non_decision_time, str) and non_decision_time != "estimate":
        raise DataError(f"non_decision_time is {non_decision_time!r}; it must be a number of seconds, or estimate")


def _check_categories(model: str, categories: int | None, credits: Sequence[float]) -> None:
    if categories is None:
        return
    if not isinstance(categories, Integral) or not 2 <= categories <= MAX_CATEGORIES:
        raise DataError(f"categories is {categories!r}; it must be a whole number from 2 to {MAX_CATEGORIES}")
    if len(credits) or model not in ("auto", *PARTIAL_CREDIT_FAMILIES):
        raise DataError("categories belong to the grm, gpcm and pcm models. In a mixed bank, give a --bank with them")


def _attributes(responses: ResponseSource, wanted: Sequence[str], options: ResponseFormat) -> dict[str, dict[str, str]]:
    if not wanted:
        return {}
    if isinstance(responses, np.ndarray | list | Responses):
        raise DataError("only a long table of responses has item attributes: give them in a bank")
    return read_attributes(responses, [wanted] if isinstance(wanted, str) else wanted, options)


def _with_feature_columns(
    copied: dict[str, dict[str, str]],
    responses: ResponseSource,
    features: list[str],
    known: list[Item],
    options: ResponseFormat,
) -> dict[str, dict[str, str]]:
    """The attributes `copied` from the responses, with each feature that neither they nor the `known` items have."""
    if len(features) > MAX_FEATURES:
        raise DataError(f"there are {len(features)} features, and the limit is {MAX_FEATURES}")
    given = [*(item.attributes for item in known), *copied.values()] if features else []
    present = {name for attributes in given for name in attributes}
    lacking = [name for name in features if column_named(present, name) is None]
    try:
        more = _attributes(responses, lacking, options)
    except DataError as error:
        raise DataError(f"no item of the bank has the feature {' or '.join(map(repr, lacking))}, and {error}") from None
    return {name: copied.get(name, {}) | more.get(name, {}) for name in copied.keys() | more.keys()}


def _columns(responses: ResponseSource) -> list[Item]:
    """An item for each column of a matrix, so that the bank lines up with it even if a column is blank."""
    first_row = responses[0] if isinstance(responses, np.ndarray | list) and len(responses) else ()
    return [Item(name) for name in numbered(np.size(first_row))]


def _like_the_others(item: Item, estimated: list[Item], categories: int) -> Item:
    """A blank item that names no categories gets these, and the model of the estimated ones. Others are unchanged."""
    if item.discrimination is not None or not item.is_right_or_wrong:
        return item
    model = next((each.model for each in estimated if each.is_partial_credit), Model.GRM)
    return as_partial_credit(item, model, categories)


def _whole_bank(
    order: list[str], found: list[Item], known: Mapping[str, Item], anchors: Mapping[str, Item]
) -> list[Item]:
    """The known items in their order, then the new in `order`. Unanswered items are blanked, except anchors."""
    bank = dict(known)
    by_id = {item.id: item for item in found}
    answered = {name: by_id[name] for name in order}
    untimed = not any(item.scored_on_time for item in found)
    for name, item in (known | answered).items():  # type: ignore[operator]
        if name in answered:
            withdrawn = name in known and known[name].status is Status.RETIRED
            bank[name] = replace(item, status=Status.RETIRED, note=known[name].note) if withdrawn else item
        elif name in anchors:
            bank[name] = anchors[name]
        elif is_usable(item) and item.status is not Status.RETIRED:
            bank[name] = replace(uncalibrated(item), note="it has no responses, so it is not on this scale")
        if untimed and name not in anchors and bank[name].has_time_slope and bank[name].discrimination is None:
            bank[name] = replace(bank[name], model=Model.LOGISTIC)  # these data give no support to SRT
    return list(bank.values())


def _step_counter(progress: Progress | None, usual_steps: int) -> Callable[[], None] | None:
    """A callback for each pass over the responses. Their number is not known, so the bar slows down as it fills."""
    if progress is None:
        return None
    steps = count(1)
    return lambda: progress(int(99 * (1 - exp(-2 * next(steps) / usual_steps))), 100)
