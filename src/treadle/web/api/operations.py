"""/healthz and /metrics."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from prometheus_client import (
    CONTENT_TYPE_PLAIN_0_0_4,
    CollectorRegistry,
    Histogram,
    Metric,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from treadle.app.api.view import ApiView
from treadle.app.status import QueueStatus
from treadle.errors import TreadleError
from treadle.web.api.context import RequestContext, not_permitted
from treadle.web.api.replies import HEADERS, json_reply
from treadle.web.backend import Backend

_BUCKETS = (0.005, 0.025, 0.1, 0.5, 2.5, 10, 30)


class Health:
    """Answers /healthz. It is no `Endpoint`: it costs next to nothing, and a probe must never be told to slow down."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._backend.current()
            response = json_reply({"status": "ok"})
        except TreadleError:
            response = json_reply({"status": "unavailable"}, 503)
        response.raw_headers += HEADERS
        await response(scope, receive, send)


class Metrics:
    """Counts requests, and answers /metrics for Prometheus."""

    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        requests = Histogram(
            "treadle_request_seconds",
            "The time until a reply begins.",
            ["api", "status"],
            buckets=_BUCKETS,
            registry=self._registry,
        )
        self._requests = cache(requests.labels)

    def count(self, api: str, code: int, seconds: float) -> None:
        self._requests(api, code).observe(seconds)

    async def scrape(self, context: RequestContext) -> Response:
        if (limits := context.require_token().limits) and not limits.metrics:
            raise not_permitted("read the metrics")
        return Response(await context.read(self.text), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    def text(self, view: ApiView) -> bytes:
        return generate_latest(self._registry) + generate_latest(_Work(view))


class _Work:
    """The whole database's figures, which are the same on every server."""

    def __init__(self, view: ApiView) -> None:
        self._view = view

    def collect(self) -> Iterable[Metric]:
        runs = GaugeMetricFamily(
            "treadle_runs", "Unfinished runs, by the workflow that their job began with.", labels=["workflow", "state"]
        )
        for labels, count in self._view.unfinished_runs().items():
            runs.add_metric(labels, count)
        now = self._view.status()
        jobs = GaugeMetricFamily("treadle_jobs", "Jobs that are held whole, or paused by themselves.", labels=["state"])
        jobs.add_metric(["held"], now.held_jobs)
        jobs.add_metric(["paused"], now.paused_jobs)
        figures = [
            ("lag_seconds", "How long the work at the front of the queue has waited.", now.lag),
            ("backlog", "Runs that are due and wait for a worker.", now.backlog),
            ("at_limits", "Runs that wait for a rate, a concurrency or room for their call.", now.at_limits),
            ("workers", "Workers that are neither dead nor frozen.", now.alive),
            ("paused", "1 while all work is paused.", now.paused),
        ]
        totals = (GaugeMetricFamily(f"treadle_{name}", text, value) for name, text, value in figures)
        return [runs, jobs, *totals, *_by_queue(now.queues)]


def _by_queue(queues: Sequence[QueueStatus]) -> Iterator[Metric]:
    for name, field in ("backlog", "backlog"), ("lag_seconds", "lag"), ("at_limits", "at_limits"):
        text = f"As treadle_{name}, for one priority in one queue."
        family = GaugeMetricFamily(f"treadle_queue_{name}", text, labels=["queue", "priority"])
        for each in queues:
            family.add_metric([each.queue, str(each.priority)], getattr(each, field))
        yield family
    workers = GaugeMetricFamily("treadle_queue_workers", "Live workers that take a queue.", labels=["queue"])
    for queue, count in {each.queue: each.workers for each in queues}.items():
        workers.add_metric([queue], count)
    yield workers
