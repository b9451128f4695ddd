"""A selection rule of the user's own, named in the config as `module:function`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pkgutil import resolve_name

import numpy as np

from tempocat.bank.items import Item
from tempocat.compiled import Floats
from tempocat.errors import ConfigError


@dataclass(frozen=True, slots=True)
class Situation:
    """What a plugged-in rule sees. It returns a value for each of `items`, and the highest that may be served is."""

    ability: float
    standard_error: float
    items: Sequence[Item]
    """Every item that the session's bank version scores."""
    information: Floats
    """Of each item, at the ability. With several scales, how far it would lower the variances of those that need it."""
    given: Sequence[Item] = ()
    """The scored items answered so far, in order."""
    answers: Sequence[int] = ()
    """The category that each of those counts as."""
    scales: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """With several scales, each one's ability and standard error."""


class PluggedRule:
    """Raises `ConfigError` if the function cannot be loaded, fails, or returns anything but a number for each item."""

    def __init__(self, name: str) -> None:
        self._name = name
        try:
            self._function = resolve_name(name)
        except Exception as error:
            where = "Its module belongs beside the config, or where Python can import it"
            raise ConfigError(f"selection.rule: cannot load {name}: {error}. {where}") from error

    def __call__(self, situation: Situation) -> Floats:
        try:
            values = np.asarray(self._function(situation), np.float64)
        except Exception as error:
            raise ConfigError(f"selection.rule: {self._name} failed: {error!r}") from error
        if values.shape != (len(situation.items),) or np.isnan(values).any():
            raise ConfigError(f"selection.rule: {self._name} must return a number for each item")
        return values
