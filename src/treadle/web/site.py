"""Every route of a server, as one ASGI application."""

from starlette.applications import Starlette

from treadle.web import api, dashboard
from treadle.web.backend import Backend
from treadle.web.metrics import Metrics


def create_site(backend: Backend) -> Starlette:
    """Returns the site. It can be mounted under any path, and needs no lifespan events."""
    return Starlette(routes=[*api.routes(backend, Metrics()), *dashboard.routes(backend)])
