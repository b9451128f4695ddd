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


class SharedHealthCheck:
    """A check is a write that anyone may ask for, so callers share one, and cannot take the answers' threads."""

    def __init__(self) -> None:
        self._under_way: dict[tuple[asyncio.AbstractEventLoop, AsyncSessionManager], asyncio.Task[None]] = {}

    async def check(self, exam: AsyncSessionManager) -> None:
        """Raise `StoreError` unless an answer could be stored now."""
        key = asyncio.get_running_loop(), exam
        if key not in self._under_way:
            self._under_way[key] = asyncio.create_task(exam.run(_check))
            self._under_way[key].add_done_callback(lambda _: self._under_way.pop(key))
        await asyncio.shield(self._under_way[key])


def health_router(exam: AsyncSessionManager, verifier: TokenVerifier) -> APIRouter:
    router = authorised_router(verifier, tag="health")
    shared = SharedHealthCheck()

    @router.get("/healthz", responses=documented(503))
    async def health() -> Health:
        """Whether this worker could store an answer now. It needs no token."""
        await shared.check(exam)
        return Health()

    return router


def _check(manager: SessionManager) -> None:
    try:
        manager.check_health()
    except StoreError as error:
        logging.getLogger("tempocat").warning("An answer could not be stored: %s", error)  # the reply does not say why
        raise
