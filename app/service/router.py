"""All the endpoints of one test, as a router that any FastAPI app can include."""

import logging
from pathlib import Path

from fastapi import APIRouter
from prometheus_client.registry import Collector

from tempocat.engine.live.asynchronous import AsyncSessionManager
from tempocat.engine.live.manager import SessionManager
from tempocat.service.pages import Materials, pages_router, read_words
from tempocat.service.pages.examinee_session import ExamineeSessions
from tempocat.service.routes.bank import bank_router, watch_router
from tempocat.service.routes.delivery import delivery_routers
from tempocat.service.routes.examinee import examinee_routers
from tempocat.service.routes.health import health_router
from tempocat.service.routes.metrics import metrics_router
from tempocat.service.routes.records import correction_router, records_router
from tempocat.service.server.logs import hide_sessions
from tempocat.service.tokens import Role, TokenVerifier, digest_of


def make_router(
    exam: SessionManager | AsyncSessionManager,
    *,
    delivery_token: str,
    admin_token: str,
    show_scores: bool = False,
    words: str | Path | None = None,
    pictures: str | Path | None = None,
) -> APIRouter:
    """The API and the pages of a test, for `app.include_router(router, prefix=...)`. The caller closes `exam`.

    With `show_scores` the test page ends on the examinee's score. `words` is a TOML file that translates it, and
    `pictures` the folder of the items' pictures. Raises `ConfigError` for an unfit token or file.
    """
    exam = exam if isinstance(exam, AsyncSessionManager) else AsyncSessionManager(exam)
    tokens = {Role.DELIVERY: delivery_token, Role.ADMIN: admin_token}
    digests = {role: digest_of(role, token) for role, token in tokens.items()}
    materials = Materials(read_words(words), None if pictures is None else Path(pictures))
    logging.getLogger("uvicorn.access").addFilter(hide_sessions)
    return router_of(exam, TokenVerifier(exam.manager.config.name, digests, delivery_token), show_scores, materials)


def router_of(
    exam: AsyncSessionManager,
    verifier: TokenVerifier,
    show_scores: bool,
    materials: Materials,
    requests: Collector | None = None,
) -> APIRouter:
    verifier.share_through(exam.manager.shared_values())
    router = APIRouter()
    examinee_sessions = ExamineeSessions(exam.manager, show_scores, materials.pictures)
    for part in (
        *delivery_routers(exam, verifier),
        *examinee_routers(exam, verifier, examinee_sessions),
        bank_router(exam, verifier),
        watch_router(exam, verifier),
        correction_router(exam, verifier),
        records_router(exam, verifier),
        metrics_router(exam, verifier, requests),
        health_router(exam, verifier),
        pages_router(materials.words),
    ):
        router.include_router(part)
    return router
