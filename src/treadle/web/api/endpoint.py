"""What every API request goes through: CORS, who is calling and how often, and errors as replies."""

import logging
import math
from collections.abc import Awaitable, Callable, Mapping
from time import monotonic
from typing import TypeAlias

from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from treadle import tracing
from treadle.app.auth import digest_of
from treadle.app.idempotency import KeyReused
from treadle.app.model import Busy, Rejected
from treadle.app.starting import UnknownUser
from treadle.errors import TreadleError
from treadle.web.api.context import RequestContext
from treadle.web.api.operations import Metrics
from treadle.web.api.rate_limits import RateLimiter
from treadle.web.api.replies import HEADERS, Refusal, invalid, wrong_method
from treadle.web.backend import Backend, Outdated

Handler: TypeAlias = Callable[[RequestContext], Awaitable[Response]]

log = logging.getLogger("treadle")


class Endpoint:
    """The ASGI application for one path. `api` is its name in the metrics. All paths share `limiter`.

    A request without a token counts toward that, unless `is_known` finds that it has shown another secret.
    """

    def __init__(
        self,
        backend: Backend,
        metrics: Metrics,
        limiter: RateLimiter,
        api: str,
        handlers: Mapping[str, Handler],
        is_known: Callable[[RequestContext], Awaitable[bool]] | None = None,
    ) -> None:
        self._backend, self._metrics, self._limiter = backend, metrics, limiter
        self._api, self._handlers, self._is_known = api, handlers, is_known

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = monotonic()
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        origins: frozenset[str] = frozenset()
        try:
            context = RequestContext(Request(scope, receive), headers, self._backend, await self._backend.current())
            origins = context.definition.api.origins
            if origins and _is_preflight(scope, headers):
                response = Response()  # the middleware sends its own
            elif tracing.HEADER in headers and tracing.is_on() and not tracing.current():  # no middleware has read it
                with tracing.continuing(headers[tracing.HEADER]):
                    response = await self._answer(context)
            else:
                response = await self._answer(context)
        except ClientDisconnect:
            return
        except Exception as error:
            response = _refusal(error, self._api).reply()
        response.raw_headers += HEADERS
        self._metrics.count(self._api, response.status_code, monotonic() - began)
        await (_with_cors(response, origins) if origins and "origin" in headers else response)(scope, receive, send)

    async def _answer(self, context: RequestContext) -> Response:
        await self._identify(context)
        if (handler := self._handlers.get(context.request.method)) is None:
            raise wrong_method(*self._handlers)
        while True:
            try:
                return await handler(context)
            except Outdated:
                context.current = await self._backend.current(fresh=True)
                if context.token:  # a rename changes what it may reach
                    context.token = context.current.tokens.get(context.token.digest)
                    context.has_bad_token = context.token is None

    async def _identify(self, context: RequestContext) -> None:
        scheme, _, secret = context.headers.get("authorization", "").partition(" ")
        secret = secret.strip() if scheme.lower() == "bearer" else context.option("api_token") or ""
        digest = secret and digest_of(secret)
        if digest not in context.current.tokens:
            try:
                is_known = self._is_known and await self._is_known(context)
            except TreadleError:
                self._limit_anonymous(context)
                raise
            if not is_known:
                self._limit_anonymous(context)
            if digest:  # it may have been made a moment ago
                context.current = await self._backend.current(fresh=True)
        context.token = context.current.tokens.get(digest)
        context.has_bad_token = bool(digest) and context.token is None

    def _limit_anonymous(self, context: RequestContext) -> None:
        client, gap = context.request.client, context.definition.api.public_gap.total_seconds()
        if wait := math.ceil(self._limiter.wait(client.host if client else "", gap, monotonic())):
            message = f"Too many requests without a token. Try again in {wait} s."
            raise Refusal(429, "TOO_MANY_REQUESTS", message, {"Retry-After": str(wait)})


def _is_preflight(scope: Scope, headers: Mapping[str, str]) -> bool:
    return scope["method"] == "OPTIONS" and "origin" in headers and "access-control-request-method" in headers


def _with_cors(response: Response, origins: frozenset[str]) -> CORSMiddleware:
    return CORSMiddleware(
        response,
        allow_origins=origins,
        allow_methods=["GET", "POST", "PUT", "PATCH", "DELETE"],
        allow_headers=["*"],
        expose_headers=["Link", "Retry-After"],
    )


def _refusal(error: Exception, api: str) -> Refusal:
    """Returns the reply to an error. An unexpected one may hold paths, names or data, and goes only to the log."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, KeyReused):
        return Refusal(422, "KEY_REUSED", str(error))
    if isinstance(error, UnknownUser):
        return invalid(str(error))
    if isinstance(error, Busy):
        return Refusal(503, "BUSY", "The server is busy, and nothing was done. Try again.", {"Retry-After": "1"})
    if isinstance(error, Rejected):
        log.error("A request was refused by the database: %s", error)
        return Refusal(400, "ERROR", "The database refused this, and nothing was done. The server's log says why.")
    if isinstance(error, TreadleError):
        log.error("A request could not be served: %s", error)
        return Refusal(503, "UNAVAILABLE", "The server cannot do this now. Its log says why.", {"Retry-After": "10"})
    log.error("A request (%s) met a fault in Treadle", api, exc_info=error)
    return Refusal(500, "ERROR", "The server met a fault. Its log has the details.")
