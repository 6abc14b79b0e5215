"""How far a job has come, for anyone who was given its address."""

import hmac
from collections import Counter
from collections.abc import AsyncIterator
from time import monotonic
from typing import Any

import orjson
from starlette.responses import Response, StreamingResponse

from treadle.app.model import CANCELLED, DONE, FAILED, JobReport, number_in
from treadle.web.api.context import RequestContext, ticket
from treadle.web.api.replies import Refusal, json_reply

MOST_STREAMS = 1000
MOST_STREAMS_EACH = 50  # for one address
QUIET_SECONDS = 15  # before a comment is sent, so that no proxy takes the stream for dead


async def get(context: RequestContext) -> Response:
    return json_reply(_shown((await _find(context))[1]))


class Streams:
    def __init__(self) -> None:
        self._open: Counter[str] = Counter()

    async def open(self, context: RequestContext) -> Response:
        number, report = await _find(context)
        address = context.request.client.host if context.request.client else ""
        if self._open.total() >= MOST_STREAMS or self._open[address] >= MOST_STREAMS_EACH:
            message = "Too many streams are open. Ask for the progress without /events."
            raise Refusal(429, "TOO_MANY_REQUESTS", message, {"Retry-After": "5"})
        events = self._events(context, address, number, report)
        return StreamingResponse(events, 200, {"X-Accel-Buffering": "no"}, "text/event-stream")

    async def _events(
        self, context: RequestContext, address: str, number: int, report: JobReport | None
    ) -> AsyncIterator[bytes]:
        """Yields an event for each change, up to the job's end."""
        sent, sent_at = None, monotonic()
        self._open[address] += 1
        try:
            while report:
                if (shown := _shown(report)) != sent or monotonic() - sent_at > QUIET_SECONDS:
                    yield b":\n\n" if shown == sent else b"data: %b\n\n" % orjson.dumps(shown)
                    sent, sent_at = shown, monotonic()
                report = None if shown["ended"] else await context.backend.progress.wait(number, QUIET_SECONDS)
        finally:
            self._open -= Counter([address])


async def _find(context: RequestContext) -> tuple[int, JobReport]:
    given = context.request.path_params["ticket"]
    number = number_in(f"job-{given.partition('-')[0]}", "job") or 0
    is_ours = hmac.compare_digest(given.encode(errors="replace"), ticket(context.current.site, number).encode())
    if not is_ours or (report := await context.read(lambda view: view.job(number))) is None:
        raise Refusal(404, "NOT_FOUND", "No job has this address. Use the one in the Link header of a call's reply.")
    return number, report


def _shown(report: JobReport) -> dict[str, Any]:
    return {
        "job": report.job,
        "state": report.state,
        "progress": report.progress,
        "total": report.total,
        "ended": report.state in (DONE, FAILED, CANCELLED),
        "failed_steps": report.failed_steps,
    }
