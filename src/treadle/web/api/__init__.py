"""The routes for programs: Bubble's Workflow API and Data API, jobs, signals, progress, and descriptions of them."""

from collections.abc import Mapping
from functools import partial

from starlette.responses import Response
from starlette.routing import Route

from treadle.web.api import data, jobs, meta, openapi, operations, progress, signals, webhooks, workflows
from treadle.web.api.context import API, RequestContext
from treadle.web.api.endpoint import Endpoint, Handler
from treadle.web.api.rate_limits import RateLimiter
from treadle.web.api.replies import Refusal
from treadle.web.backend import Backend


def routes(backend: Backend) -> list[Route]:
    metrics, streams = operations.Metrics(), progress.Streams()
    endpoint = partial(Endpoint, backend, metrics, RateLimiter())
    thing = {"GET": data.get, "PATCH": data.edit, "PUT": data.edit, "DELETE": data.delete}
    table: list[tuple[str, str, Mapping[str, Handler]]] = [
        ("data", "/obj/{type}", {"GET": data.search, "POST": data.create}),
        ("data", "/obj/{type}/", {"GET": data.search, "POST": data.create}),
        ("data", "/obj/{type}/bulk", {"POST": data.bulk}),
        ("data", "/obj/{type}/{id:path}", thing),
        ("progress", "/progress/{ticket}", {"GET": progress.get}),
        ("progress", "/progress/{ticket}/events", {"GET": streams.open}),
        ("jobs", "/jobs", {"GET": jobs.search, "POST": jobs.schedule}),
        ("jobs", "/jobs/{job}", {"GET": jobs.get}),
        ("jobs", "/jobs/{job}/runs", {"GET": jobs.runs}),
        *(("jobs", f"/jobs/{{job}}/{name}", {"POST": partial(jobs.command, name)}) for name in jobs.COMMANDS),
        ("signals", "/signals/{key:path}", {"POST": signals.send}),
        ("meta", "/meta", {"GET": meta.get}),
        ("meta", "/meta/swagger.json", {"GET": openapi.get}),
        ("meta", "/openapi.json", {"GET": openapi.get}),
    ]
    nowhere = endpoint("none", dict.fromkeys(("GET", "POST", "PUT", "PATCH", "DELETE"), _nowhere))
    start = endpoint("workflow", {"POST": workflows.call, "GET": workflows.call}, webhooks.is_from_sender)
    return [
        Route(f"{backend.prefix}{API}/wf/{{name:path}}", start),
        *(Route(f"{backend.prefix}{API}{path}", endpoint(api, handlers)) for api, path, handlers in table),
        Route("/healthz", operations.Health(backend)),
        Route("/metrics", endpoint("metrics", {"GET": metrics.scrape})),
        Route(API + "/{rest:path}", nowhere),
        Route("/version-{version}" + API + "/{rest:path}", nowhere),
    ]


async def _nowhere(context: RequestContext) -> Response:
    message = f"There is nothing at this address. This server's are listed at {context.root}/openapi.json."
    raise Refusal(404, "NOT_FOUND", message)
