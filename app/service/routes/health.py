"""The readiness probe."""

import asyncio
import logging

from fastapi import APIRouter
from pydantic import BaseModel

from tempocat.engine.live.asynchronous import AsyncSessionManager
from tempocat.engine.live.manager import SessionManager
from tempocat.errors import StoreError
from tempocat.service.auth import authorised_router
from tempocat.service.errors import documented
from tempocat.service.tokens import TokenVerifier


class Health(BaseModel):
    status: str = "ok"


def health_router(exam: AsyncSessionManager, verifier: TokenVerifier) -> APIRouter:
    router = authorised_router(verifier, tag="health")
    under_way: dict[asyncio.AbstractEventLoop, asyncio.Task[None]] = {}

    @router.get("/healthz", responses=documented(503))
    async def health() -> Health:
        """Whether this worker could store an answer now. It needs no token."""
        # A check is a write that anyone may ask for, so callers share one, and cannot take the answers' threads.
        if (loop := asyncio.get_running_loop()) not in under_way:
            under_way[loop] = loop.create_task(exam.run(_check))
            under_way[loop].add_done_callback(lambda _: under_way.pop(loop))
        await asyncio.shield(under_way[loop])
        return Health()

    return router


def _check(manager: SessionManager) -> None:
    try:
        manager.check_health()
    except StoreError as error:
        logging.getLogger("tempocat").warning("An answer could not be stored: %s", error)  # the reply does not say why
        raise
