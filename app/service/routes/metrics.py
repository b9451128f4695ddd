"""Prometheus metrics. Requests are counted over a server's workers; the test's own figures come from its store."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from tempocat.bank.items import Status
from tempocat.engine.live.asynchronous import AsyncSessionManager
from tempocat.engine.live.manager import SessionManager
from tempocat.errors import StoreError
from tempocat.service.auth import authorised_router
from tempocat.service.tokens import Role, TokenVerifier

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0)


class Requests:
    """Request counts and durations. Several workers keep theirs in `folder`, where they outlive any one worker."""

    def __init__(self, folder: str | None) -> None:
        labels = ("method", "route", "status")
        seconds = Histogram("tempocat_request_seconds", "Time to answer.", labels, buckets=_BUCKETS, registry=None)
        self.collector: Collector = MultiProcessCollector(None, folder) if folder else seconds  # type: ignore[no-untyped-call]
        self.observer: Callable[[str, str, str, int], Callable[[float], None]] = cache(
            lambda prefix, method, route, status: seconds.labels(method, f"{prefix}\t{route}", status).observe
        )
        """By a test's path prefix, and a request's method, route and status."""

    def of_test(self, prefix: str) -> Collector:
        return _OwnRequests(self, f"{prefix}\t")


class _OwnRequests(Collector):
    """The requests of one test, among those of all that a server has."""

    def __init__(self, requests: Requests, prefix: str) -> None:
        self._requests = requests
        self._prefix = prefix

    def collect(self) -> Iterable[Metric]:
        for metric in self._requests.collector.collect():
            metric.samples = [
                sample._replace(labels=sample.labels | {"route": sample.labels["route"].removeprefix(self._prefix)})
                for sample in metric.samples
                if sample.labels["route"].startswith(self._prefix)
            ]
            yield metric


class _Figures(Collector):
    def __init__(self, manager: SessionManager) -> None:
        self._manager = manager

    def collect(self) -> Iterable[Metric]:
        try:
            figures = list(self._of_test())
        except StoreError:
            figures = []
        return [GaugeMetricFamily("tempocat_store_up", "Whether the store answers.", bool(figures)), *figures]

    def _of_test(self) -> Iterator[Metric]:
        with self._manager.statistics() as statistics:
            started = statistics.started
            finished = statistics.finished
            responses = int(statistics.tallies["responses"].sum())
            alarms = len(statistics.alarms())
        yield CounterMetricFamily("tempocat_sessions_started", "Sessions begun.", started)
        yield CounterMetricFamily("tempocat_sessions_finished", "Sessions closed, for any reason.", finished)
        yield GaugeMetricFamily("tempocat_sessions_open", "Sessions under way.", started - finished)
        yield CounterMetricFamily("tempocat_responses", "Answers acknowledged.", responses)
        yield GaugeMetricFamily("tempocat_alarms", "Items whose times or scores have changed.", alarms)
        version_history = self._manager.version_history
        yield GaugeMetricFamily(
            "tempocat_bank_version", "The version of new sessions.", len(version_history.versions) - 1
        )
        items = GaugeMetricFamily("tempocat_items", "Items in the bank.", labels=["status"])
        counts = Counter(item.status for item in version_history.items())
        for status in Status:
            items.add_metric([status.value], counts[status])
        yield items


def metrics_router(exam: AsyncSessionManager, verifier: TokenVerifier, requests: Collector | None) -> APIRouter:
    router = authorised_router(verifier, Role.DELIVERY, Role.ADMIN, tag="health")
    registry = CollectorRegistry()
    registry.register(_Figures(exam.manager))
    if requests:
        registry.register(requests)

    @router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    async def metrics() -> Response:
        """The metrics in Prometheus's text format. This answers while the store is down."""
        return Response(await exam.run(lambda _: generate_latest(registry)), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return router
