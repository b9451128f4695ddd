"""The endpoints that show, watch and change the bank."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import BeforeValidator, Field

from tempocat.bank.items import Item, Status
from tempocat.bank.monitoring.alarms import Alarm
from tempocat.engine.live.asynchronous import AsyncSessionManager
from tempocat.engine.live.manager import SessionManager
from tempocat.engine.live.queries import Queries
from tempocat.engine.session.views import ItemState
from tempocat.errors import DataError
from tempocat.service.auth import authorised_router
from tempocat.service.bodies import LARGE_BODY, MOST_ITEMS
from tempocat.service.routes.overview import Overseer, Overview
from tempocat.service.schemas import ItemId, Many, Message, Text
from tempocat.service.tokens import Role, TokenVerifier

_MOST_COLUMNS = 500
_MOST_CELLS = 2_000_000


def _few_columns(row: object) -> object:
    """Refuse a row that is too wide before its cells are checked: pydantic would list every wrong one."""
    if isinstance(row, dict) and len(row) > _MOST_COLUMNS:
        raise ValueError(f"a row has at most {_MOST_COLUMNS} columns")
    return row


class Rows(Message):
    items: Many[Annotated[dict[Text, str | int | float | None], BeforeValidator(_few_columns)]] = Field(
        min_length=1,
        max_length=MOST_ITEMS,
        description="Rows of a bank file, each by column name.",
        examples=[[{"item": "q101", "time_limit": 30, "topic": "fractions"}]],
    )


class Chosen(Message):
    items: Many[ItemId] = Field(min_length=1, max_length=MOST_ITEMS)
    seen: Status | None = Field(None, strict=False, description="Their status as last seen. If it has changed: 409.")


class Reasoned(Chosen):
    reason: Text | None = Field(None, description="Kept as the items' note.")
    force: bool = Field(False, description="Even if that leaves the test too few items.")


def bank_router(exam: AsyncSessionManager, verifier: TokenVerifier) -> APIRouter:
    router = authorised_router(verifier, Role.ADMIN, limit=LARGE_BODY, tag="bank")

    @router.get("/bank/items")
    async def items() -> list[ItemState]:
        """Every item as it stands, with all the responses acknowledged so far taken into account."""
        return await exam.run(Queries.items)

    @router.get("/bank/items/{item:path}")
    async def item(item: str) -> ItemState:
        return (await exam.run(Queries.items, item))[0]

    @router.post("/bank/items")
    async def add(rows: Rows) -> list[ItemState]:
        """Add items. One without parameters is pretested."""
        return await exam.run(_add, rows)

    @router.post("/bank/approve")
    async def approve(chosen: Chosen) -> list[ItemState]:
        """Put calibrated items into production, for the sessions that start from now on."""
        await exam.approve(*chosen.items, seen=chosen.seen)
        return await exam.items(*chosen.items)

    @router.post("/bank/reject")
    async def reject(chosen: Reasoned) -> list[ItemState]:
        """End these items' pretests, and never score with them."""
        await exam.reject(*chosen.items, reason=chosen.reason or "rejected", force=chosen.force, seen=chosen.seen)
        return await exam.items(*chosen.items)

    @router.post("/bank/retire")
    async def retire(chosen: Reasoned) -> list[ItemState]:
        """Keep items from the sessions that start from now on."""
        await exam.retire(*chosen.items, reason=chosen.reason or "retired", force=chosen.force, seen=chosen.seen)
        return await exam.items(*chosen.items)

    @router.post("/bank/withdraw")
    async def withdraw(chosen: Reasoned) -> list[ItemState]:
        """Retire items at once, in running sessions too."""
        await exam.withdraw(*chosen.items, reason=chosen.reason or "withdrawn", force=chosen.force, seen=chosen.seen)
        return await exam.items(*chosen.items)

    @router.post("/bank/reinstate")
    async def reinstate(chosen: Chosen) -> list[ItemState]:
        """Give retired or rejected items the status that they had before."""
        await exam.reinstate(*chosen.items, seen=chosen.seen)
        return await exam.items(*chosen.items)

    return router


def watch_router(exam: AsyncSessionManager, verifier: TokenVerifier) -> APIRouter:
    router = authorised_router(verifier, Role.ADMIN, limit=LARGE_BODY, tag="monitoring")
    overseer = Overseer(exam.manager)

    @router.get("/overview")
    async def overview() -> Overview:
        """What the dashboard shows."""
        return await exam.run(lambda _: overseer.overview())

    @router.get("/alarms")
    async def alarms() -> list[Alarm]:
        """The items whose times or scores have changed, oldest alarm first."""
        return await exam.run(Queries.alarms)

    @router.post("/alarms/dismiss")
    async def dismiss(chosen: Chosen) -> list[Alarm]:
        """Clear these items' alarms, and watch them afresh. The reply is the alarms that are left."""
        await exam.dismiss(*chosen.items, seen=chosen.seen)
        return await exam.alarms()

    return router


def _add(manager: SessionManager, rows: Rows) -> list[ItemState]:
    from tempocat.tables.forks import unforked

    items = unforked(_read, rows)
    manager.add(items)
    return manager.items(*(item.id for item in items))


def _read(rows: Rows) -> list[Item]:
    """Read posted items through the reader of bank files, so that both take the same columns by the same rules."""
    from tempocat.bank.files import read_bank

    names = dict.fromkeys(name for row in rows.items for name in row)
    if len(names) > _MOST_COLUMNS or len(names) * len(rows.items) > _MOST_CELLS:
        raise DataError(f"one call adds at most {_MOST_COLUMNS} columns and {_MOST_CELLS:,} cells")
    if "item" not in names:
        raise DataError('each row needs its id, as "item"')
    return read_bank({name: [_cell(row.get(name)) for row in rows.items] for name in names})


def _cell(value: str | float | None) -> str:
    return "" if value is None else str(value).encode(errors="replace").decode()
