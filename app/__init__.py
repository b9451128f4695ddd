"""tempocat: live adaptive testing on accuracy and time.

The public names are imported on first use, so that a command loads only what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tempocat.errors import (
    ArchivedError,
    ConfigError,
    ConflictError,
    DataError,
    InvalidResponseError,
    MismatchError,
    StoreError,
    StoreUnavailableError,
    TempocatError,
    UnknownItemError,
    UnknownSessionError,
)
from tempocat.tables import forks as _forks  # early, to see whether the host imported polars first

if TYPE_CHECKING:
    from tempocat.bank.calibration.batch.calibrate import calibrate as calibrate
    from tempocat.bank.items import Item as Item
    from tempocat.bank.monitoring.alarms import Alarm as Alarm
    from tempocat.engine.audit.session import audit as audit
    from tempocat.engine.cat.plugin import Situation as Situation
    from tempocat.engine.live.asynchronous import AsyncSessionManager as AsyncSessionManager
    from tempocat.engine.live.manager import SessionManager as SessionManager
    from tempocat.engine.operations import Operations as Operations
    from tempocat.engine.reports.sources import report as report
    from tempocat.engine.scoring.dif import dif as dif
    from tempocat.engine.scoring.files import score as score
    from tempocat.engine.scoring.monitoring import monitor as monitor
    from tempocat.engine.scoring.review import review as review
    from tempocat.engine.session.views import ItemState as ItemState
    from tempocat.engine.session.views import Result as Result
    from tempocat.engine.session.views import Step as Step
    from tempocat.service.router import make_router as make_router
    from tempocat.simulations.pilot.findings import pilot as pilot
    from tempocat.simulations.pilot.simulation import simulate as simulate
    from tempocat.simulations.replay import replay as replay

    __version__: str

_HOMES = {
    "Alarm": "bank.monitoring.alarms",
    "AsyncSessionManager": "engine.live.asynchronous",
    "Item": "bank.items",
    "ItemState": "engine.session.views",
    "Operations": "engine.operations",
    "Result": "engine.session.views",
    "SessionManager": "engine.live.manager",
    "Situation": "engine.cat.plugin",
    "Step": "engine.session.views",
    "calibrate": "bank.calibration.batch.calibrate",
    "dif": "engine.scoring.dif",
    "make_router": "service.router",
    "pilot": "simulations.pilot.findings",
    "audit": "engine.audit.session",
    "replay": "simulations.replay",
    "report": "engine.reports.sources",
    "monitor": "engine.scoring.monitoring",
    "review": "engine.scoring.review",
    "score": "engine.scoring.files",
    "simulate": "simulations.pilot.simulation",
}
_AFTER_A_FORK = {
    **dict.fromkeys(("calibrate", "score", "review"), _forks.fork_safe),
    **dict.fromkeys(("dif", "monitor", "pilot", "replay", "simulate"), _forks.refused_after_fork),
}
"""How each analysis fares where polars would hang. Those that are refused return results that need polars."""
__all__ = [
    "ArchivedError",
    "ConfigError",
    "ConflictError",
    "DataError",
    "InvalidResponseError",
    "MismatchError",
    "StoreError",
    "StoreUnavailableError",
    "TempocatError",
    "UnknownItemError",
    "UnknownSessionError",
]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name == "__version__":
        from importlib.metadata import version

        return version("tempocat")
    if name not in _HOMES:
        raise AttributeError(f"module 'tempocat' has no attribute {name!r}")
    found = getattr(import_module(f"tempocat.{_HOMES[name]}"), name)
    if name in _AFTER_A_FORK:
        found = globals()[name] = _AFTER_A_FORK[name](found)
        found.__module__ = __name__  # where pickle is to look for it
    return found


def __dir__() -> list[str]:
    return sorted(__all__)
