"""The dashboard: pages made on the server, and forms that call the same methods as the command line.

`endpoint` checks a request, and `context` is what a page is given. `pages/` has a module for each part, and
`templates/` the HTML. The one script keeps a page up to date by asking for it again.
"""

import asyncio
import threading
from collections.abc import Callable, Iterable, Mapping
from urllib.parse import quote

from starlette.responses import RedirectResponse, Response
from starlette.routing import BaseRoute, Route, Router
from starlette.types import Receive, Scope, Send

from treadle.app import Engine
from treadle.python.app import App
from treadle.web.backend import Backend
from treadle.web.dashboard.context import NotFound, RequestContext
from treadle.web.dashboard.endpoint import NOWHERE, Endpoint, Handler, LostEndpoint, Services, SignInEndpoint
from treadle.web.dashboard.pages import (
    bulk,
    controls,
    data,
    files,
    jobs,
    names,
    overview,
    runs,
    scheduler,
    signing,
    things,
    workflows,
)

_PAGES: Mapping[str, Mapping[str, Handler]] = {
    "/": {"GET": overview.show},
    "/workload": {"GET": overview.workload},
    "/jobs": {"GET": jobs.search},
    "/jobs/{job}": {"GET": jobs.show},
    "/causes/{group}": {"GET": jobs.show_cause},
    "/control": {"POST": controls.perform},
    "/scheduler": {"GET": scheduler.show},
    "/logs": {"GET": runs.search},
    "/runs/{run}": {"GET": runs.show, "POST": runs.send_signal},
    "/workflows": {"GET": workflows.listing},
    "/workflows/{workflow:path}": {"GET": workflows.show, "POST": workflows.start},
    "/versions/{version}": {"GET": workflows.version},
    "/data": {"GET": data.first},
    "/data/{type:path}": {"GET": data.browse},
    "/names/{type:path}": {"GET": names.search},
    "/thing": {"GET": things.show, "POST": things.save},
    "/outbox": {"GET": files.outbox},
    "/outbox/{email}": {"GET": files.email},
    "/sign-out": {"POST": signing.sign_out},
}
_SLOW_PAGES: Mapping[str, Mapping[str, Handler]] = {
    "/simulate/{workflow:path}": {"POST": workflows.simulate},
    "/bulk/{type:path}": {"POST": bulk.perform},
    "/import": {"GET": files.show_import, "POST": files.import_file},
    "/import/{type:path}": {"GET": files.show_import, "POST": files.import_file},
    "/export/{type:path}": {"GET": files.export},
}


def routes(
    backend: Backend, hosts: Iterable[str] = (), more: Callable[[Services], Mapping[str, Endpoint]] | None = None
) -> list[BaseRoute]:
    """Returns the dashboard's routes. They answer to `hosts`, to localhost and to the names in the environment.

    `more` makes further endpoints, by path.
    """
    services, prefix = Services(backend, hosts), backend.prefix
    endpoints = {
        **{path: Endpoint(services, handlers) for path, handlers in _PAGES.items()},
        **{path: Endpoint(services, handlers, slow=True) for path, handlers in _SLOW_PAGES.items()},
        **(more(services) if more else {}),
        "/sign-in": SignInEndpoint(services, {"GET": signing.by_link, "POST": signing.by_form}, public=True),
        "/static/{name}": Endpoint(services, {"GET": files.static}, public=True),
        "/{rest:path}": LostEndpoint(services, dict.fromkeys(("GET", "POST"), _nowhere)),
    }
    found: list[BaseRoute] = [Route(prefix + path, endpoint) for path, endpoint in endpoints.items()]
    return [*found, Route("/", Endpoint(services, {"GET": _to_prefix}, public=True))] if prefix else found


class Dashboard:
    """The dashboard as an ASGI application, to mount under any path. It needs no lifespan events, and has no worker.

    The app is loaded at the first request. `prefix` is that of `treadle serve`, where the database is served under one.
    """

    def __init__(self, app: App | Engine, *, hosts: Iterable[str] = (), prefix: str = "") -> None:
        self._app, self._hosts, self._prefix = app, [hosts] if isinstance(hosts, str) else hosts, prefix
        self._opened: tuple[Backend, Router] | None = None
        self._lock = threading.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        _, router = self._opened or await asyncio.to_thread(self._open)
        await router(scope, receive, send)

    def sign_in_path(self) -> str:
        """Returns what to put after the path that it is mounted at, for a link that signs in once."""
        return self._prefix + self._open()[0].app.auth.sign_in_path()

    def close(self) -> None:
        if self._opened:
            self._opened[0].close()

    def _open(self) -> tuple[Backend, Router]:
        with self._lock:
            if self._opened is None:
                backend = Backend(self._app if isinstance(self._app, Engine) else self._app.engine, prefix=self._prefix)
                self._opened = backend, Router(routes(backend, self._hosts))
            return self._opened


def _nowhere(context: RequestContext) -> Response:
    if (rest := context.path["rest"]).endswith("/") and rest.strip("/"):
        return RedirectResponse(
            context.url(f"/{quote(rest.strip('/'))}") + (f"?{context.query}" if context.query else "")
        )
    raise NotFound(NOWHERE)


def _to_prefix(context: RequestContext) -> Response:
    return RedirectResponse(context.url("/"))
