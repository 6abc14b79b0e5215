from contextlib import ExitStack

import pytest
from support.postgres import Postgres
from support.processes import Site
from support.proxy import Proxy


@pytest.fixture
def open_site(tmp_path, environ, web):
    """Returns a Site for the text of an app.yaml, in which `env API` is the address of `web`."""
    with ExitStack() as stack:
        yield lambda text, declare=None: stack.enter_context(Site(tmp_path, text, environ | {"API": web.url}, declare))


@pytest.fixture
def proxy(environ):
    with Proxy(environ["TREADLE_DATABASE_URL"]) as proxy:
        yield proxy


@pytest.fixture(scope="session")
def durable_postgres(postgres):
    """A server that tests may crash. It asks for `postgres` so as to be skipped where that is."""
    with Postgres(durable=True) as server:
        yield server
