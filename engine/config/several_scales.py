"""Whether the `[scales]` section of a config fits its bank, and the scales that a running test began with."""

from collections.abc import Iterator, Sequence

from tempocat.bank.items import Item, Status
from tempocat.bank.scales import MAX_SCALES, is_in_use, is_possible, scales_in_use
from tempocat.engine.config.schema import Config

_ONE_SCALE = "If the column `scale` only describes the items of a one-scale test, set enabled = false under [scales]"
_NEW_TEST = "A test keeps the scales that it began with, so give the config another name"


def several_scales_errors(config: Config, items: Sequence[Item], running: Sequence[str] | None = None) -> Iterator[str]:
    """`running` has the scales of the test that these items are to go into, or is None for a new test."""
    settings = config.scales
    names = settings.names(items) if running is None else running
    if not names:
        if settings.enabled and (settings.correlations is not None or settings.decide != "each"):
            if len(scales_in_use(items)) > 1:
                yield f"[scales] is set, but this test began with one scale. {_NEW_TEST}"
            else:
                yield "[scales] is set, but the bank has no column `scale` with two or more values"
        return
    listed = ", ".join(names[:MAX_SCALES])
    if not settings.enabled:
        yield f"scales.enabled is false, but this test began with the scales {listed}. {_NEW_TEST}"
    elif len(names) > MAX_SCALES:
        yield f"the bank has {len(names):,} scales, and the limit is {MAX_SCALES}. {_ONE_SCALE}"
    else:
        yield from _item_errors(items, names, is_new=running is None)
        yield from settings_errors(config, names)
        yield from _length_errors(config, names)


def _item_errors(items: Sequence[Item], names: Sequence[str], is_new: bool) -> Iterator[str]:
    spellings: dict[str, str] = {}
    for name in names:
        if (other := spellings.setdefault(name.casefold(), name)) != name:
            yield f"the bank has the scales {other!r} and {name!r}: spell them alike, or name them apart"
    for item in filter(is_in_use, items):
        if not (name := item.scale):
            yield f"item {item.id!r} has no scale: give it one of {', '.join(names)}" + f". {_ONE_SCALE}" * is_new
            return
        if name not in names:
            yield f"item {item.id!r} has the scale {name!r}, which is not one of {', '.join(names)}. {_NEW_TEST}"
            return
    measured = scales_in_use(item for item in items if item.status is Status.PRODUCTION) or scales_in_use(items)
    if lacking := [name for name in names if name not in measured]:
        yield f"the scale {lacking[0]!r} has no production item to measure it with"


def settings_errors(config: Config, names: Sequence[str]) -> Iterator[str]:
    """Why the correlations, or the scales that are to decide, do not fit these scales."""
    settings = config.scales
    if isinstance(settings.correlations, dict):
        if lacking := [name for name in names if name not in settings.correlations]:
            known = ", ".join(settings.correlations)
            yield f"scales.correlations lacks the bank's scale {lacking[0]!r}; it has {known}"
    elif not is_possible(settings.matrix(names)):
        yield f"scales.correlations: {len(names)} scales cannot all correlate {settings.correlations}"
    if settings.decide != "each" and not config.stop.cut_scores:
        yield "scales.decide says what the cut scores apply to, and there are none: give stop.cut_scores"
    if isinstance(settings.decide, tuple) and (unknown := [name for name in settings.decide if name not in names]):
        yield f"scales.decide names {unknown[0]!r}, which is not one of the bank's scales: {', '.join(names)}"


def _length_errors(config: Config, names: Sequence[str]) -> Iterator[str]:
    settings = config.scales
    if settings.min_items * len(names) > config.stop.max_items:
        needed = f"{len(names)} scales need {settings.min_items * len(names)} items (scales.min_items each)"
        yield f"{needed}, and stop.max_items is {config.stop.max_items}"
