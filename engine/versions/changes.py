"""Changes to a running test's bank. Each is a function from the version history to the version to publish.

It returns None if the change has been made already, so a repeated call publishes nothing.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tempocat.bank.calibration.features import feature_errors
from tempocat.bank.items import Item, Status
from tempocat.bank.models import parameters
from tempocat.bank.models.design import steps_of
from tempocat.engine.cat.plugin import PluggedRule, Situation
from tempocat.engine.config.scale_checks import scale_errors
from tempocat.engine.config.schema import Config
from tempocat.engine.config.several_scales import several_scales_errors
from tempocat.engine.content.rules import Content
from tempocat.engine.versions.history import ItemCorrection, Rule, Version, VersionHistory
from tempocat.errors import ConfigError, ConflictError, DataError
from tempocat.tables.names import column_named, value_named

OUT_OF_USE = (Status.RETIRED, Status.REJECTED)
_LONGEST_REASON = 256  # it is stored with every session that it rescores


def addition(version_history: VersionHistory, items: Sequence[Item]) -> Version | None:
    """Add items. Raises `ConflictError` if the bank has a different item under one of their ids."""
    pool = version_history.pool
    new = [item for item in items if item.id not in version_history.pool.numbers]
    for item in items:
        if item.id in pool.numbers and item not in (pool[item.id], pool.first_revision(item.id)):
            raise ConflictError(f"the bank already has a different item {item.id!r}")
    return Version("Items were added.", new) if new else None


def set_status(version_history: VersionHistory, ids: Sequence[str], status: Status, note: str) -> Version | None:
    """Give items another status."""
    items = named(version_history, ids)
    for item in items:
        if status is Status.PRODUCTION and (item.status is Status.PRETEST or item.discrimination is None):
            raise ConflictError(f"item {item.id!r} cannot be approved: it has not been calibrated")
        if status is Status.PRODUCTION and _has_reversed_key(version_history, item):
            raise ConflictError(f"item {item.id!r} was reversed, and its `key` is still wrong: mend the bank file")
    items = [replace(item, status=status, note=note) for item in items if item.status is not status]
    return Version(f"Items became {status}.", items) if items else None


def withdrawal(version_history: VersionHistory, ids: Sequence[str], note: str) -> Version | None:
    """Retire items, in running sessions too."""
    pool = version_history.pool
    items = named(version_history, ids)
    items = [item for item in items if item.status is not Status.RETIRED or not pool.is_withdrawn(item.id)]
    retired = [replace(item, status=Status.RETIRED, note=note) for item in items]
    return Version("Items were withdrawn.", retired, [item.id for item in items]) if items else None


def reinstatement(version_history: VersionHistory, ids: Sequence[str]) -> Version | None:
    """Put retired or rejected items back as they last were in use, with any key or text that was mended since."""
    out = [item for item in named(version_history, ids) if item.status in OUT_OF_USE]
    if obstacles := reinstatement_obstacles(version_history, out):
        name, obstacle = next(iter(obstacles.items()))
        raise ConflictError(f"item {name!r} {obstacle}")
    last_in_use = {item.id: item for item in version_history.pool.revisions if item.status not in OUT_OF_USE}
    items = []
    for item in out:
        before = last_in_use[item.id]
        doubt = before.note if before.status is Status.CALIBRATED else ""  # whoever approves it must still see this
        items.append(replace(before, note=doubt or "reinstated", attributes=item.attributes))
    return Version("Items were reinstated.", items) if items else None


def reinstatement_obstacles(version_history: VersionHistory, out_of_use: Sequence[Item]) -> dict[str, str]:
    """By id, why each of these items cannot be put back, if it cannot. The words follow the item's name."""
    if not out_of_use:
        return {}
    was_in_use = {item.id for item in version_history.pool.revisions if item.status not in OUT_OF_USE}
    obstacles = {}
    for item in out_of_use:
        if item.id not in was_in_use:
            obstacles[item.id] = "has never been in use: give it a status in the bank file"
        elif any(latest.rule in ("reverse", "drop") for latest in version_history.corrections.get(item.id, [])[-1:]):
            obstacles[item.id] = "was reversed or dropped: mend it in the bank file, or undo that"
    return obstacles


def as_seen(
    version_history: VersionHistory, ids: Sequence[str], seen: Status | None, wanted: Status | None = None
) -> Sequence[str]:
    """Return the ids. Raises `ConflictError` if an item has neither the status `seen` nor the one `wanted`."""
    for item in named(version_history, ids) if seen else ():
        if item.status not in (seen, wanted):
            note = f" ({item.note})" if item.note and item.note != item.status else ""
            raise ConflictError(f"the status of item {item.id!r} has changed from {seen} to {item.status}{note}")
    return ids


def correction(
    version_history: VersionHistory, name: str, rule: Rule, keys: tuple[str, ...], reason: str
) -> Version | None:
    """Withdraw an item, and say how its answers so far are to count."""
    check_reason(reason)
    item = version_history.pool[name]
    made = version_history.corrections.get(name, [])
    if rule in ("key", "reverse") and item.categories > 2:
        raise ConflictError(f"item {name!r} has partial credit, so it has no one key: it can only be dropped")
    if rule == "undo" and not made:
        raise ConflictError(f"item {name!r} has not been rekeyed, reversed or dropped")
    # An item that has come back since was mended, so only dropping it again has anything more to do.
    if (
        made
        and (made[-1].rule, made[-1].keys) == (rule, keys)
        and (rule != "drop" or version_history.pool.is_withdrawn(name))
    ):
        return None
    attributes = dict(item.attributes)
    if (column := column_named(attributes, "key")) and rule in ("key", "undo"):
        attributes[column] = _as_attribute(keys) or _own_key(version_history, name)
    retired = replace(item, status=Status.RETIRED, note=reason, attributes=attributes)
    corrections = [ItemCorrection(name, rule, keys, reason, len(version_history.versions))]
    return Version("An item was corrected.", [retired], [name], corrections=corrections)


def check_reason(reason: object) -> None:
    """Raise `DataError` unless it is one short line of text."""
    if not (isinstance(reason, str) and reason.isprintable() and 0 < len(reason) <= _LONGEST_REASON):
        raise DataError(f"reason must be one line of 1 to {_LONGEST_REASON} characters, not {reason!r:.60}")


def named(version_history: VersionHistory, ids: Sequence[str]) -> list[Item]:
    """The items with these ids as they stand, each once. Raises `UnknownItemError`."""
    return list({item.id: item for item in map(version_history.pool.__getitem__, ids)}.values())


def _has_reversed_key(version_history: VersionHistory, item: Item) -> bool:
    """Whether its latest correction is a reversal, and its `key` attribute has not changed since."""
    made = version_history.corrections.get(item.id)
    if not made or made[-1].rule != "reverse" or not column_named(item.attributes, "key"):
        return False
    [as_reversed] = version_history.versions[made[-1].version].items
    return value_named(item.attributes, "key") == value_named(as_reversed.attributes, "key")


def _as_attribute(keys: Sequence[str]) -> str:
    """Keys as a `key` attribute: separated by bars, with a backslash before any bar within a key."""
    return "|".join(key.replace("|", r"\|") for key in keys)


def _own_key(version_history: VersionHistory, name: str) -> str:
    """The item's latest key that no rekeying gave it."""
    given = {_as_attribute(each.keys) for each in version_history.corrections[name]}
    revisions = [item.attributes for item in version_history.pool.revisions if item.id == name]
    keys = [attributes[column] for attributes in revisions if (column := column_named(attributes, "key"))]
    return next((key for key in reversed(keys) if key not in given), keys[0])


def checked(version_history: VersionHistory | None, version: Version | None) -> Version | None:
    """The version, unless it would leave a test that cannot be given: then a `ConfigError` says why."""
    if version is not None:
        config = version.config or (version_history.configs[-1] if version_history else None)
        assert config is not None
        scales = version_history.pool.scales if version_history else None
        if found := bank_errors(config, bank_after(version_history, version), scales):
            raise ConfigError(f"{config.name}: {'; '.join(found)}")
    return version


def bank_after(version_history: VersionHistory | None, version: Version) -> list[Item]:
    """Every item as it would stand once the version is published."""
    before = version_history.items() if version_history else []
    return list({item.id: item for item in (*before, *version.items)}.values())


def bank_warnings(items: Sequence[Item]) -> list[str]:
    """A warning if a time limit, or the lack of one, tells pretest items from all the scored ones."""
    scored = {item.time_limit is None for item in items if item.status is Status.PRODUCTION}
    odd = [item for item in items if item.status is Status.PRETEST and (item.time_limit is None) not in scored]
    if not (scored and odd):
        return []
    has = "a time_limit, and no scored item has" if odd[0].time_limit else "no time_limit, and every scored item has"
    more = f" It is one of {len(odd):,} such items." * (len(odd) > 1)
    return [f"pretest item {odd[0].id!r} has {has} one, so examinees can tell that it does not count.{more}"]


def _right_or_wrong_among_ratings(config: Config, items: Sequence[Item]) -> list[str]:
    """A questionnaire's new row that lacks its categories would refuse a rating in the middle of a session."""
    counts = {item.categories for item in items if item.status is Status.PRODUCTION}
    if config.score.skips != "missing" or min(counts, default=2) == 2:
        return []
    return [
        f"pretest item {item.id!r} would be right-or-wrong, and every scored question is a rating: give it a model and "
        f"categories, such as grm and {max(counts)}, or grm and 2 for yes or no"
        for item in items
        if item.status is Status.PRETEST and item.is_right_or_wrong and not value_named(item.attributes, "key")
    ][:1]


def bank_errors(config: Config, items: Sequence[Item], scales: Sequence[str] | None = None) -> list[str]:
    """Why these items cannot make this test. Without content rules or a cap, a small bank only shortens it.

    `scales` are those of the running test, if there is one.
    """
    if errors := [*scale_errors(config, items), *several_scales_errors(config, items, scales)]:
        return errors
    if errors := [f"pretest.features: {error}" for error in feature_errors(config.pretest.features, items)]:
        return errors
    if errors := _right_or_wrong_among_ratings(config, items):
        return errors
    statuses = {item.status for item in items}
    if Status.PRODUCTION not in statuses:
        if Status.PRETEST not in statuses:
            return ["the bank has no production or pretest item"]
        waiting = [item for item in items if item.status is Status.PRETEST]
        items = [
            replace(item, discrimination=1.0, difficulty=0.0, steps=steps_of(row), status=Status.PRODUCTION)
            for item, row in zip(waiting, parameters(waiting), strict=True)
        ]
    if ":" in config.selection.rule:
        scored = [item for item in items if item.status is Status.PRODUCTION]
        PluggedRule(config.selection.rule)(Situation(config.prior.mean, config.prior.sd, scored, np.ones(len(scored))))
    if config.content == Content() and config.exposure.max_rate == 1:
        return []
    from tempocat.engine.content import feasibility  # the solver is slow to import

    max_rate = config.exposure.max_rate if config.exposure.max_rate < 1 else None
    return feasibility.content_errors(config.content, items, config.stop.shortest, config.stop.max_items, max_rate)
