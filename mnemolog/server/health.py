"""The routes that need no token, and so say nothing of any tenant: health, readiness, metrics and the schema."""

from functools import cache
from typing import Any

from litestar import Response, get
from msgspec.structs import replace
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from mnemolog.client.problems import MEDIA_TYPE, problem_of
from mnemolog.domain.errors import Unavailable
from mnemolog.server import openapi
from mnemolog.server.background import Background
from mnemolog.server.gateway import Gateway
from mnemolog.server.requests import AnyRequest
from mnemolog.server.responses import json_response

_NOT_READY = replace(problem_of(Unavailable()), detail="The server is starting or stopping.")
_PROMETHEUS = "text/plain; version=0.0.4"
_BUCKETS_SECONDS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)


class Metrics:
    """The server's metrics. No label holds a caller's text: they are route patterns, statuses, views and jobs."""

    def __init__(self, gateway: Gateway, background: Background) -> None:
        self._engine, self._background = gateway.store.engine, background
        self._registry = CollectorRegistry()  # not the default one: a host may use that, or serve several stores
        own: dict[str, Any] = {"namespace": "mnemolog", "registry": self._registry}
        ProcessCollector(registry=self._registry)
        self.in_flight = 0
        Gauge("requests_in_flight", "Requests being answered.", **own).set_function(lambda: self.in_flight)
        requests = Counter("requests", "Requests answered.", ["route", "status"], **own)
        seconds = Histogram("request_seconds", "Time taken to answer.", ["route"], buckets=_BUCKETS_SECONDS, **own)
        self._requests, self._seconds = cache(requests.labels), cache(seconds.labels)
        self._position = Gauge("log_position", "Events in the log.", **own)
        self._lag = Gauge("view_lag_events", "Events that a view has yet to read.", ["view"], **own)
        self._failing = Gauge("job_failing", "1 if a job of upkeep failed when it last ran.", ["job"], **own)

    def record(self, route: str, status: int, seconds: float) -> None:
        self._requests(route, status).inc()
        self._seconds(route).observe(seconds)

    def text(self) -> bytes:
        positions = [(view.name, view.position()) for view in self._engine.derived.views]
        end = self._engine.log.end().position
        self._position.set(end)
        for name, position in positions:
            self._lag.labels(name).set(end - position)
        for job, is_failing in self._background.failing.copy().items():
            self._failing.labels(job).set(is_failing)
        return generate_latest(self._registry)


def routes(gateway: Gateway, background: Background, metrics: Metrics) -> list[Any]:
    document = cache(openapi.document)

    @get("/healthz", opt=_open("Whether the process is answering."))
    async def healthz() -> Response[bytes]:
        return json_response({"status": "ok"})

    @get("/readyz", opt=_open("Whether the log can be read. It is 503 while starting and stopping."))
    async def readyz() -> Response[bytes]:
        if gateway.is_stopping or background.is_warming:
            return json_response(_NOT_READY, 503, MEDIA_TYPE)
        await gateway.log_position()
        return json_response({"status": "ready"})

    @get("/metrics", opt=_open("Metrics for Prometheus.", "text/plain", str))
    async def prometheus() -> Response[bytes]:
        return Response(await gateway.run(metrics.text), media_type=_PROMETHEUS)

    @get("/openapi.json")
    async def schema(request: AnyRequest) -> Response[bytes]:
        servers = [{"url": request.scope.get("root_path") or "."}]
        return json_response(await gateway.run(document, request.app) | {"servers": servers})

    return [healthz, readyz, prometheus, schema]


def _open(summary: str, media_type: str = "application/json", shape: Any = dict[str, str]) -> dict[str, Any]:
    done = {"description": "Done.", "content": {media_type: {"schema": shape}}}
    responses = {"200": done, "503": {"$ref": "#/components/responses/503"}}
    return {"openapi": {"summary": summary, "tags": ["monitoring"], "security": [], "responses": responses}}
