"""/healthz and /metrics."""

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from treadle.errors import TreadleError
from treadle.web.api.context import RequestContext, not_permitted
from treadle.web.api.replies import HEADERS, json_reply
from treadle.web.backend import Backend
from treadle.web.metrics import Metrics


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


async def scrape(metrics: Metrics, context: RequestContext) -> Response:
    if (limits := context.require_token().limits) and not limits.metrics:
        raise not_permitted("read the metrics")
    return Response(await context.read(metrics.text), media_type=CONTENT_TYPE_PLAIN_0_0_4)
