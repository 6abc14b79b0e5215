from contextlib import ExitStack, closing

import pytest
from starlette.applications import Starlette
from starlette.routing import Mount
from support.dashboard import SHOP, client_of, open_page

from treadle.web.dashboard import Dashboard


@pytest.fixture
def shop(start):
    """Returns a Harness with a dashboard mounted at /ops. `client` is signed in, and `open` gives a page."""
    with ExitStack() as stack:

        def opened(text=SHOP, **variables):
            harness = start(text, **variables)
            harness.dashboard = stack.enter_context(closing(Dashboard(harness.app, hosts=["ops.example"])))
            site = Starlette(routes=[Mount("/ops", harness.dashboard)])
            harness.client = stack.enter_context(client_of(site))
            harness.client.get(f"/ops{harness.dashboard.sign_in_path()}")
            harness.open = lambda path, **query: open_page(harness.client, f"/ops{path}", **query)
            return harness

        yield opened
