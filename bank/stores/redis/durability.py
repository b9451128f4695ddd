"""Refusing a Redis that is set up as a cache."""

import logging
from contextlib import suppress

from tempocat.bank.stores.redis.link import Link, RefusedCommandError
from tempocat.errors import StoreError

logger = logging.getLogger(__name__)

_OR_DISPOSABLE = "or, if this test may be lost, set `disposable = true` under [store] in the config"


def check_durability(link: Link, slots: list[int]) -> None:
    """Raise `StoreError` if a server that holds one of the slots may evict our keys, or keeps nothing on disk."""
    servers = [_settings(link, slot) for slot in (slots if link.clustered else slots[:1])]
    for settings in servers:
        # The volatile-* policies evict only keys that expire, and none of ours does.
        if (policy := settings.get("maxmemory_policy", "")).startswith("allkeys"):
            raise StoreError(
                f"The Redis at {link.address} may evict responses: its maxmemory-policy is {policy}."
                f" Set `maxmemory-policy noeviction` {_OR_DISPOSABLE}"
            )
        if settings.get("aof_enabled") == "0" and settings.get("save") == "":
            raise StoreError(
                f"The Redis at {link.address} keeps nothing on disk: appendonly and save are both off."
                f" Set `appendonly yes` {_OR_DISPOSABLE}"
            )
    if any(settings.get("aof_enabled") == "0" for settings in servers):
        logger.warning(
            "The Redis at %s has no append-only file: if it crashes, every response since its last snapshot is lost."
            " Set `appendonly yes`.",
            link.address,
        )


def _settings(link: Link, slot: int) -> dict[str, str]:
    """What the server will tell. Hosted services often forbid CONFIG and allow INFO, which has all but `save`."""
    settings = {}
    with suppress(RefusedCommandError):
        lines = link.call(slot, "INFO").decode(errors="replace").splitlines()
        settings = dict(line.split(":", 1) for line in lines if ":" in line)
    with suppress(RefusedCommandError):
        for rules in link.call(slot, "CONFIG", "GET", "save")[1:]:
            settings["save"] = rules.decode()
    return settings
