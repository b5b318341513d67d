"""What /metrics shows: this server's own counts, the service's state, and each worker's counts."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache

from prometheus_client import Histogram, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.parser import text_string_to_metric_families
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gpucf.client import AsyncClient
from gpucf.errors import GpucfError
from gpucf.store.status import Status, WorkerStatus

MOST_NAMESPACES = 50  # the most recently written get series of their own
_PATIENCE_S = 3.0
_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)


def latency_histogram() -> Histogram:
    return Histogram(
        "gpucf_http_request_seconds",
        "From a request's arrival to the end of its reply",
        ["method", "route", "status"],
        buckets=_SECONDS,
        registry=None,
    )


class Timing:
    """Labels come from the matched route, never from what the caller sent."""

    def __init__(self, app: ASGIApp, latency: Histogram) -> None:
        self._app = app
        self._series = cache(latency.labels)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 500

        async def send_noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self._app(scope, receive, send_noting_status)
        finally:
            method = scope["method"] if scope["method"] in ("GET", "POST") else "other"
            route = getattr(scope.get("route"), "path", "other")
            self._series(method, route, status).observe(time.perf_counter() - started)


async def scrape(client: AsyncClient, latency: Histogram) -> bytes:
    """While Redis is down, this server's own counts are still shown."""
    try:
        async with asyncio.timeout(_PATIENCE_S):
            service = await client.status()
            names = service.namespaces[:MOST_NAMESPACES]
            namespaces = [await client.in_namespace(name).status() for name in names]
    except (GpucfError, TimeoutError):
        service, namespaces = None, []
    reads = CounterMetricFamily("gpucf_cache_reads", "Lists sought in the cache", labels=["result"])
    for result in ("hit", "miss"):
        reads.add_metric([result], client.cache_reads[result])
    own = [*latency.collect(), reads]
    return await asyncio.to_thread(generate_latest, _Snapshot(own, service, namespaces))


@dataclass(frozen=True)
class _Snapshot:
    own: list[Metric]
    service: Status | None
    namespaces: list[Status]

    def collect(self) -> Iterator[Metric]:
        yield from self.own
        yield GaugeMetricFamily("gpucf_redis_up", "Whether Redis answers", self.service is not None)
        if self.service:
            yield from _service(self.service)
            yield from _namespaces(self.namespaces)
            yield from _merged(self.service.workers)


def _gauge(name: str, about: str, label: str, values: dict[str, float]) -> Metric:
    gauge = GaugeMetricFamily(name, about, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge


def _service(status: Status) -> Iterator[Metric]:
    yield GaugeMetricFamily("gpucf_healthy", "Whether the status has no problems", status.healthy)
    yield GaugeMetricFamily("gpucf_workers", "Live workers", len(status.workers))
    depths: dict[str, float] = {queue.name: queue.depth for queue in status.queues}
    yield _gauge("gpucf_queue_depth", "Jobs waiting", "queue", depths)
    waits = {queue.name: queue.oldest_wait_s for queue in status.queues}
    yield _gauge("gpucf_queue_wait_seconds", "How long the oldest job has waited", "queue", waits)
    memory = GaugeMetricFamily(
        "gpucf_device_memory_bytes", "In use on a worker's device", labels=["worker", "device"]
    )
    for worker in status.workers:
        if worker.device:
            memory.add_metric([worker.name, worker.device], worker.memory_bytes)
    yield memory


def _namespaces(statuses: list[Status]) -> Iterator[Metric]:
    def gauge(name: str, about: str, read: Callable[[Status], float | None]) -> Metric:
        values = {s.namespace: value for s in statuses if (value := read(s)) is not None}
        return _gauge(name, about, "namespace", values)

    yield gauge("gpucf_lag_writes", "Writes that no worker has applied yet", lambda s: s.lag)
    yield gauge(
        "gpucf_last_recompute_seconds",
        "How long the last recompute took",
        lambda s: s.last_recompute.seconds if s.last_recompute else None,
    )
    yield gauge(
        "gpucf_last_recompute_timestamp_seconds",
        "When the last recompute was published",
        lambda s: s.last_recompute.published_at.timestamp() if s.last_recompute else None,
    )


def _merged(workers: list[WorkerStatus]) -> Iterable[Metric]:
    """The text format allows each family once, so the workers' samples share one."""
    families: dict[str, Metric] = {}
    for worker in workers:
        for found in text_string_to_metric_families(worker.metrics):
            family = families.setdefault(
                found.name, Metric(found.name, found.documentation, found.type)
            )
            for sample in found.samples:
                family.add_sample(
                    sample.name, {"worker": worker.name, **sample.labels}, sample.value
                )
    return families.values()
