"""Prometheus metrics. They name no device and no object."""

from collections.abc import Callable

import prometheus_client as prometheus

from sightmark_protocol.errors import ServerUnavailableError

_BUCKETS_S = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5)


class Metrics:
    """Served over HTTP from a thread. A gauge's function must only read plain values."""

    def __init__(
        self, host: str, port: int, gauges: dict[str, tuple[str, Callable[[], float]]]
    ) -> None:
        registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        self._requests = prometheus.Counter(
            "sightmark_requests", "Requests answered", ["type", "outcome"], registry=registry
        )
        self._seconds = prometheus.Histogram(
            "sightmark_request_seconds", "From arrival to a good answer", ["type"],
            registry=registry, buckets=_BUCKETS_S,
        )  # fmt: skip
        for name, (meaning, read) in gauges.items():
            prometheus.Gauge(f"sightmark_{name}", meaning, registry=registry).set_function(read)
        try:
            self._http, _ = prometheus.start_http_server(port, host, registry)
        except OSError as error:
            cause = str(error.strerror).lower()
            raise ServerUnavailableError(f"cannot listen on {host}:{port}: {cause}") from None
        self.url = f"http://{host}:{self._http.server_port}/metrics"

    def count(self, kind: str, outcome: str, seconds: float) -> None:
        self._requests.labels(kind, outcome).inc()
        if outcome == "ok":
            self._seconds.labels(kind).observe(seconds)

    def close(self) -> None:
        self._http.shutdown()
        self._http.server_close()
