"""One process of the server, as an ASGI application: it joins its tests, answers requests, and logs and counts them."""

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
from math import inf
from time import monotonic, perf_counter
from urllib.parse import quote

from fastapi import APIRouter, FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, PlainTextResponse
from starlette.routing import Router
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tempocat.engine.live.asynchronous import AsyncSessionManager, CallThreads
from tempocat.engine.live.manager import SessionManager
from tempocat.errors import StoreError, StoreUnavailableError
from tempocat.service.errors import outage, refusal
from tempocat.service.pages import Materials, front_router
from tempocat.service.router import router_of
from tempocat.service.routes.health import SharedHealthCheck
from tempocat.service.routes.metrics import Requests
from tempocat.service.server.fast_path import FastPath
from tempocat.service.server.logs import log_request, pseudonym
from tempocat.service.tokens import TokenVerifier

_METHODS = frozenset(HTTPMethod)
_TOKENS_FRESH = 1.0  # seconds
_log = logging.getLogger("tempocat")


@dataclass(frozen=True)
class WorkerConfig:
    """A worker's settings for one test. They are pickled for each worker that the server starts."""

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
    prefix: str = ""
    """What the test's paths begin with, such as "/algebra", if the server has several."""


class _ServedTest:
    """One test in a worker. Until it has been joined, `app` answers 503."""

    def __init__(self, config: WorkerConfig) -> None:
        self.config = config
        self.app: ASGIApp = outage()
        self.exam: AsyncSessionManager | None = None
        self._tokens_read_at = -inf
        self._reading_tokens: asyncio.Task[None] | None = None

    async def join(self, threads: CallThreads, requests: Requests) -> None:
        try:
            exam = AsyncSessionManager(await asyncio.to_thread(self.config.open), threads)
        except StoreUnavailableError as error:
            _log.warning("%s", error)
        else:
            self.app = _application(exam, self.config, requests)
            self.exam = exam
            gc.freeze()  # or else each full collection walks the libraries and the bank while requests wait
            _log.info("Serving the test %r.", exam.manager.config.name)

    def follow_tokens(self) -> asyncio.Task[None] | None:
        """Keep up with the store's tokens, so that one which was replaced because it leaked stops working here.

        They are read only while requests come. Returns the reading if the request must wait for it, after a pause.
        """
        age = monotonic() - self._tokens_read_at
        if age < _TOKENS_FRESH:
            return None
        if self._reading_tokens is None:
            self._reading_tokens = asyncio.create_task(self._read_tokens())
        return self._reading_tokens if age > 2 * _TOKENS_FRESH else None

    async def _read_tokens(self) -> None:
        try:
            with suppress(StoreError):
                await asyncio.to_thread(self.config.verifier.refresh)
        finally:
            self._tokens_read_at = monotonic()
            self._reading_tokens = None


class Worker:
    """Serves one test at the root, or several, each under its prefix and all on the same threads."""

    def __init__(self, *configs: WorkerConfig) -> None:
        self._tests = {config.prefix: _ServedTest(config) for config in configs}
        self._requests = Requests(configs[0].counts)
        self._threads = CallThreads()
        self._health = SharedHealthCheck()
        self._lifespan = Router(lifespan=self._lifetime).lifespan

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._lifespan(scope, receive, send)
        began = perf_counter()
        status = 500
        cause = b""
        test = self._tests.get("") or self._tests.get("/".join(scope["path"].split("/", 2)[:2]))

        async def watched(message: Message) -> None:
            nonlocal status, cause
            status = message.get("status", status)
            if status == 503:  # other refusals quote the request, which may hold anything
                cause = message.get("body", b"")
            await send(message)

        if test is None:
            reply = await self._reply_for_server(scope["path"])
            await reply(scope, receive, watched)
            if status >= 400:
                log_request(_method_of(scope), "other", status, perf_counter() - began, None, cause)
            return None
        try:
            if reading := test.follow_tokens():
                await asyncio.shield(reading)
            scope["root_path"] = test.config.prefix
            await test.app(scope, receive, watched)
        finally:
            self._record(test.config, scope, status, perf_counter() - began, cause)

    async def _reply_for_server(self, path: str) -> Response:
        """For a path that belongs to none of several tests."""
        if path == "/":
            words = next(iter(self._tests.values())).config.materials.words
            return PlainTextResponse(f"{words['no_link']}\n\n{words['no_link_why']}\n")
        if path != "/healthz":
            return refusal(404, "not_found", "this server has several tests: a path begins with the name of one")
        try:
            for test in self._tests.values():
                if test.exam is None:
                    return outage()
                await self._health.check(test.exam)
        except StoreError:
            return outage()
        return JSONResponse({"status": "ok"})

    def _record(self, config: WorkerConfig, scope: Scope, status: int, seconds: float, cause: bytes) -> None:
        """Count and log a request. Only the server's own words become labels, so their number is bounded."""
        method = _method_of(scope)
        route = scope["route"].path_format if "route" in scope else "other"
        self._requests.observer(config.prefix, method, route, status)(seconds)
        if status >= 400 or not config.quiet:
            session = scope.get("path_params", {}).get("session") if status in (200, 409) else None
            logged = quote(config.prefix) + route if "route" in scope else route
            log_request(method, logged, status, seconds, session and pseudonym(session, config.log_key), cause)

    @asynccontextmanager
    async def _lifetime(self, _: object) -> AsyncIterator[None]:
        """Start and stop the worker.

        It must start even during an outage, since a failure would stop the whole server.
        """
        if parent := multiprocessing.parent_process():
            threading.Thread(target=_stop_after, args=(parent.join,), daemon=True).start()
        for test in self._tests.values():
            await test.join(self._threads, self._requests)
        joining = asyncio.create_task(self._keep_joining())
        yield
        joining.cancel()
        await asyncio.to_thread(self._threads.close)
        for test in self._tests.values():
            if test.exam:
                await test.exam.close()

    async def _keep_joining(self) -> None:
        while waiting := [test for test in self._tests.values() if test.exam is None]:
            await asyncio.sleep(0.5)
            for test in waiting:
                try:
                    await test.join(self._threads, self._requests)
                except Exception as error:
                    _log.error("Cannot join the test: %s", error)


def _method_of(scope: Scope) -> str:
    return str(scope["method"]) if scope["method"] in _METHODS else "other"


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
    api = router_of(
        exam,
        worker_config.verifier,
        worker_config.show_scores,
        worker_config.materials,
        requests.of_test(worker_config.prefix),
    )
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
