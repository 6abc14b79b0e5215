"""The dashboard as a Django view. Django says who may use it, and its pages are made on an event loop of their own."""

import asyncio
import secrets
import threading
from collections.abc import AsyncIterator
from functools import lru_cache
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import PermissionDenied
from django.core.handlers.asgi import ASGIRequest
from django.db import DEFAULT_DB_ALIAS, connections, transaction
from django.http import FileResponse, HttpResponse
from django.views.decorators.csrf import csrf_exempt

from treadle.app import Engine
from treadle.django.borrowed import is_in_transaction
from treadle.django.configuration import is_under_test
from treadle.django.project import app

PERMISSION = "treadle.use_dashboard"
CHUNK = 1 << 20  # bytes; a longer reply waits in a file

_IN_TEST_CASE = "The dashboard's own connections cannot see what a TestCase writes. Use a TransactionTestCase."

_opening = threading.Lock()


def _view(request: Any, page: str = "") -> Any:
    from django.contrib.auth.views import redirect_to_login  # it needs the models

    host = request.get_host()  # which checks ALLOWED_HOSTS
    if not request.user.is_authenticated:
        is_refresh = "x-refresh" in request.headers
        return HttpResponse(status=401) if is_refresh else redirect_to_login(request.get_full_path())
    if not request.user.has_perm(PERMISSION):
        raise PermissionDenied(f"The dashboard needs the permission {PERMISSION}.")
    if is_under_test() and is_in_transaction(connections[DEFAULT_DB_ALIAS]):
        return HttpResponse(_IN_TEST_CASE, "text/plain", status=503)
    session = request.session.setdefault("treadle_dashboard", secrets.token_hex(24))
    with _opening:
        site = _site_of(app.engine)
    return site.answer(request, page, host, session)


# Its forms have a token of their own. It writes on other connections, which a request's transaction could block.
dashboard = login_not_required(csrf_exempt(transaction.non_atomic_requests(_view)))


class _Site:
    """Passes Django's requests to the dashboard's ASGI application."""

    def __init__(self, engine: Engine) -> None:
        from treadle.web.dashboard import Dashboard  # slow to import, and every command reads the project's URLs
        from treadle.web.dashboard.context import HOST_SESSION

        self._application, self._session_key = Dashboard(engine), HOST_SESSION
        self._loop = asyncio.new_event_loop()  # one for all requests, since they share its tasks
        threading.Thread(target=self._loop.run_forever, name="treadle-dashboard", daemon=True).start()

    def answer(self, request: Any, page: str, host: str, session: str) -> Any:
        headers = {name.lower(): value for name, value in request.headers.items() if value} | {"host": host}
        scope = {
            "type": "http",
            "asgi": {"spec_version": "2.4"},  # from which a reply does not listen for the client to leave
            "method": request.method,
            "scheme": request.scheme,
            "path": request.path,
            "root_path": request.path.removesuffix(page).removesuffix("/"),
            "query_string": request.META.get("QUERY_STRING", "").encode("latin-1", "replace"),
            "headers": [(name.encode(), value.encode("latin-1", "replace")) for name, value in headers.items()],
            self._session_key: session,
        }
        start: dict[str, Any] = {}
        body = SpooledTemporaryFile(CHUNK)  # noqa: SIM115 (the response closes it)

        async def receive() -> dict[str, Any]:
            chunk = await asyncio.to_thread(request.read, CHUNK)
            return {"type": "http.request", "body": chunk, "more_body": bool(chunk)}

        async def send(message: Any) -> None:
            if message["type"] == "http.response.start":
                start.update(message)
            else:
                body.write(message.get("body", b""))

        asyncio.run_coroutine_threadsafe(self._application(scope, receive, send), self._loop).result()
        return _response(start, body, is_async=isinstance(request, ASGIRequest))


_site_of = lru_cache(maxsize=1)(_Site)  # a forked process has another engine


def _response(start: dict[str, Any], body: IO[bytes], *, is_async: bool) -> Any:
    is_long = body.tell() > CHUNK
    body.seek(0)
    if is_long:
        response = FileResponse(body, status=start["status"])
        if is_async:  # or Django would read all of it into memory
            response.streaming_content = _chunks(body)
    else:
        with body:
            response = HttpResponse(body.read(), status=start["status"])
    for name, value in start["headers"]:
        if name == b"set-cookie":
            response.cookies.load(value.decode("latin-1"))
        else:
            response[name.decode()] = value.decode("latin-1")
    return response


async def _chunks(body: IO[bytes]) -> AsyncIterator[bytes]:
    while chunk := await asyncio.to_thread(body.read, CHUNK):
        yield chunk
