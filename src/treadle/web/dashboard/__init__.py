"""The dashboard: pages made on the server, and forms that call the same methods as the command line.

`door` lets a request in and `visit` is what a page is given. `pages/` has a module for each part, and `templates/`
the HTML. The one script keeps a page up to date by asking for it again.
"""

from collections.abc import Iterable, Mapping

from starlette.responses import RedirectResponse, Response
from starlette.routing import BaseRoute, Route

from treadle.app import App, sessions
from treadle.web.backend import Backend
from treadle.web.dashboard import assets
from treadle.web.dashboard.door import Door, Doorway, Handler
from treadle.web.dashboard.pages import (
    bulk,
    controls,
    data,
    files,
    jobs,
    overview,
    runs,
    scheduler,
    signing,
    simulating,
    things,
    workflows,
)
from treadle.web.dashboard.visit import Visit

_PAGES: Mapping[str, Mapping[str, Handler]] = {
    "/": {"GET": overview.show},
    "/workload": {"GET": overview.workload},
    "/jobs": {"GET": jobs.search},
    "/jobs/{job}": {"GET": jobs.show},
    "/control": {"POST": controls.perform},
    "/scheduler": {"GET": scheduler.show},
    "/logs": {"GET": runs.search},
    "/runs/{run}": {"GET": runs.show},
    "/workflows": {"GET": workflows.listing},
    "/workflows/{workflow:path}": {"GET": workflows.show, "POST": workflows.start},
    "/versions/{version}": {"GET": workflows.version},
    "/data": {"GET": data.first},
    "/data/{type:path}": {"GET": data.browse},
    "/thing": {"GET": things.show, "POST": things.save},
    "/outbox": {"GET": files.outbox},
    "/outbox/{email}": {"GET": files.email},
    "/sign-out": {"POST": signing.sign_out},
}
_SLOW_PAGES: Mapping[str, Mapping[str, Handler]] = {
    "/simulate/{workflow:path}": {"POST": simulating.simulate},
    "/bulk/{type:path}": {"POST": bulk.perform},
    "/import/{type:path}": {"GET": files.choose, "POST": files.take_in},
    "/export/{type:path}": {"GET": files.export},
}


def routes(backend: Backend, hosts: Iterable[str] = ()) -> list[BaseRoute]:
    """`hosts` are the names that it may be reached by, besides localhost and those in the environment."""
    doorway, prefix = Doorway(backend, hosts), backend.prefix
    doors = {
        **{path: Door(doorway, handlers) for path, handlers in _PAGES.items()},
        **{path: Door(doorway, handlers, slow=True) for path, handlers in _SLOW_PAGES.items()},
        "/sign-in": Door(doorway, {"GET": signing.by_link, "POST": signing.by_form}, public=True),
        "/static/{name}": Door(doorway, {"GET": assets.get}, public=True),
    }
    found: list[BaseRoute] = [Route(prefix + path, door) for path, door in doors.items()]
    return [*found, Route("/", Door(doorway, {"GET": _to_prefix}, public=True))] if prefix else found


def sign_in_path(app: App) -> str:
    """What to put after the dashboard's address, for a link that signs in."""
    return f"/sign-in?key={app.database.transact(lambda ledger: sessions.create_link(ledger.tx))}"


def _to_prefix(visit: Visit) -> Response:
    return RedirectResponse(visit.url("/"))
