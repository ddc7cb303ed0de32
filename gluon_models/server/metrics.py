"""What /metrics tells Prometheus."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.exceptions import HTTPException

from gluon_models.server.live import Live
from gluon_models.server.workers import Workers

_BUCKETS = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10)


class Metrics:
    def __init__(self, workers: Workers, live: Live | None) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._requests = Counter("gluon_models_requests", "Requests to /predict", ["status"], registry=registry)
        self._seconds = Histogram(
            "gluon_models_request_seconds", "Time to an answer", registry=registry, buckets=_BUCKETS
        )
        in_flight = Gauge("gluon_models_in_flight", "Pictures being run or waiting", registry=registry)
        in_flight.set_function(lambda: workers.in_flight)
        if live:
            registry.register(_LiveMetrics(live))

    @contextmanager
    def counting_request(self) -> Iterator[None]:
        started, status = time.perf_counter(), 500
        try:
            yield
            status = 200
            self._seconds.observe(time.perf_counter() - started)
        except HTTPException as error:
            status = error.status_code
            raise
        finally:
            self._requests.labels(status).inc()

    def text(self) -> bytes:
        return generate_latest(self._registry)


class _LiveMetrics(Collector):
    def __init__(self, live: Live) -> None:
        self._live = live

    def collect(self) -> Iterator[Metric]:
        state = self._live.get_state()
        yield GaugeMetricFamily("gluon_models_source_online", "1 while frames arrive", state["status"] == "online")
        yield CounterMetricFamily("gluon_models_frames", "Frames that were run", self._live.frames)
        events = CounterMetricFamily("gluon_models_events", "Events of the source", labels=["event"])
        for kind, count in state["events"].items():
            events.add_metric([kind], count)
        yield events
