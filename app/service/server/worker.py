"""One process of the server, as an ASGI application: it joins the test, answers requests, and logs and counts them."""

import asyncio
import gc
import logging
import multiprocessing
import secrets
import signal
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from http import HTTPMethod, HTTPStatus
from importlib.metadata import version
from time import perf_counter

from fastapi import APIRouter, FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.routing import Router
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tempocat.engine.live.asynchronous import AsyncSessionManager
from tempocat.engine.live.manager import SessionManager
from tempocat.errors import StoreError, StoreUnavailableError
from tempocat.service.errors import outage, refusal
from tempocat.service.pages import Materials, front_router
from tempocat.service.router import router_of
from tempocat.service.routes.metrics import Requests
from tempocat.service.server.fast_path import FastPath
from tempocat.service.server.logs import log_request, pseudonym
from tempocat.service.tokens import TokenVerifier

_METHODS = frozenset(HTTPMethod)
_log = logging.getLogger("tempocat")


@dataclass(frozen=True)
class WorkerConfig:
    """A worker's settings. They are pickled for each worker that the server starts."""

    open: Callable[[], SessionManager]
    verifier: TokenVerifier
    show_scores: bool = False
    quiet: bool = False
    """Log only the requests that fail."""
    counts: str | None = None
    """The folder in which several workers keep their metrics."""
    routers: Sequence[APIRouter] = ()
    materials: Materials = field(default_factory=Materials)
    log_key: bytes = field(default_factory=secrets.token_bytes, repr=False)
    """The key from which the log's pseudonyms for sessions derive. It is written nowhere."""


class Worker:
    def __init__(self, worker_config: WorkerConfig) -> None:
        self._worker_config = worker_config
        self._requests = Requests(worker_config.counts)
        self._exam: AsyncSessionManager | None = None
        self._app: ASGIApp = outage()
        self._lifespan = Router(lifespan=self._lifetime).lifespan

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._lifespan(scope, receive, send)
        began = perf_counter()
        status = 500
        cause = b""

        async def watched(message: Message) -> None:
            nonlocal status, cause
            status = message.get("status", status)
            if status == 503:  # other refusals quote the request, which may hold anything
                cause = message.get("body", b"")
            await send(message)

        try:
            await self._app(scope, receive, watched)
        finally:
            self._record(scope, status, perf_counter() - began, cause)

    def _record(self, scope: Scope, status: int, seconds: float, cause: bytes) -> None:
        """Count and log a request. Only the server's own words become labels, so their number is bounded."""
        method = scope["method"] if scope["method"] in _METHODS else "other"
        route = scope["route"].path_format if "route" in scope else "other"
        self._requests.observer(method, route, status)(seconds)
        if status >= 400 or not self._worker_config.quiet:
            session = scope.get("path_params", {}).get("session") if status in (200, 409) else None
            log_request(
                method, route, status, seconds, session and pseudonym(session, self._worker_config.log_key), cause
            )

    @asynccontextmanager
    async def _lifetime(self, _: object) -> AsyncIterator[None]:
        """Start and stop the worker.

        It must start even during an outage, since a failure would stop the whole server.
        """
        if parent := multiprocessing.parent_process():
            threading.Thread(target=_stop_after, args=(parent.join,), daemon=True).start()
        await self._join()
        tasks = asyncio.create_task(self._keep_joining()), asyncio.create_task(self._follow_tokens())
        yield
        for task in tasks:
            task.cancel()
        if self._exam:
            await self._exam.close()

    async def _keep_joining(self) -> None:
        while not self._exam:
            await asyncio.sleep(0.5)
            try:
                await self._join()
            except Exception as error:
                _log.error("Cannot join the test: %s", error)

    async def _follow_tokens(self) -> None:
        """Keep up with the store's tokens, so that one which was replaced because it leaked stops working here."""
        while True:
            await asyncio.sleep(1.0)
            with suppress(StoreError):
                await asyncio.to_thread(self._worker_config.verifier.refresh)

    async def _join(self) -> None:
        try:
            exam = AsyncSessionManager(await asyncio.to_thread(self._worker_config.open))
        except StoreUnavailableError as error:
            _log.warning("%s", error)
        else:
            self._app = _application(exam, self._worker_config, self._requests)
            self._exam = exam
            gc.freeze()  # or else each full collection walks the libraries and the bank while requests wait
            _log.info("Serving the test %r.", exam.manager.config.name)


def _application(exam: AsyncSessionManager, worker_config: WorkerConfig, requests: Requests) -> ASGIApp:
    app = FastAPI(
        title="tempocat",
        summary="Live adaptive testing on accuracy and time.",
        version=version("tempocat"),
        docs_url=None,  # both viewers load their scripts from other hosts
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={HTTPException: _unrouted, Exception: _failed},
    )
    api = router_of(exam, worker_config.verifier, worker_config.show_scores, worker_config.materials, requests)
    for router in (*worker_config.routers, api, front_router(worker_config.materials.words)):
        app.include_router(router)
    return FastPath(app, exam, worker_config.verifier)


async def _unrouted(request: Request, error: HTTPException) -> Response:
    word = HTTPStatus(error.status_code).name.lower()
    return refusal(error.status_code, word, f"{error.detail}: /openapi.json lists the calls", error.headers)


async def _failed(request: Request, error: Exception) -> Response:
    return refusal(500, "internal_error", "tempocat failed, and the server's log says where")


def _stop_after(wait: Callable[[], None]) -> None:
    """Stop this worker once its parent has gone. Workers that outlived a killed server would keep its port."""
    wait()
    signal.raise_signal(signal.SIGTERM)
