"""What a worker counts. Its heartbeat carries the totals to Redis, for the HTTP API to read."""

from collections.abc import Mapping

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest

from gpucf.store.claims import is_callers_fault

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600)
_SIZES = (1, 2, 4, 8, 16, 32, 64, 128, 256)


class Metrics:
    def __init__(self) -> None:
        self.succeeded = self.failed = 0
        self._registry = CollectorRegistry()
        self._jobs = Counter(
            "gpucf_jobs", "Jobs ended", ["kind", "outcome"], registry=self._registry
        )
        self._batches = Histogram(
            "gpucf_batch_size", "Jobs run as one", ["kind"], buckets=_SIZES, registry=self._registry
        )
        self._latency = Histogram(
            "gpucf_job_latency_seconds",
            "From entering the queue to the result",
            ["kind"],
            buckets=_SECONDS,
            registry=self._registry,
        )

    def record(self, kind: str, outcomes: Mapping[str, object], latencies_s: list[float]) -> None:
        failed = sum(isinstance(outcome, Exception) for outcome in outcomes.values())
        refused = sum(map(is_callers_fault, outcomes.values()))
        self.failed += failed
        self.succeeded += len(outcomes) - failed
        self._jobs.labels(kind, "failed").inc(failed - refused)
        self._jobs.labels(kind, "refused").inc(refused)
        self._jobs.labels(kind, "finished").inc(len(outcomes) - failed)
        self._batches.labels(kind).observe(len(outcomes))
        latency = self._latency.labels(kind)
        for seconds in latencies_s:
            latency.observe(seconds)

    def text(self) -> str:
        return generate_latest(self._registry).decode()
