from contextlib import ExitStack, closing

import pytest
from starlette.applications import Starlette
from starlette.routing import Mount
from support.browsing import chromium, signed_in_page
from support.dashboard import SHOP, client_of, open_page
from support.serving import Served
from support.sites import PROXY_HOST, Site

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


browser = pytest.fixture(scope="module")(chromium)


@pytest.fixture(params=["direct", "proxied", "mounted"])
def setting(request):
    """How the browser reaches the dashboard. The mounted one is on PostgreSQL, and the others are on SQLite."""
    return request.param


@pytest.fixture
def server(request, tmp_path, setting):
    """A server and its worker, with the dashboard at `site`. For an app other than SHOP, parametrize it indirectly."""
    environ = {"TREADLE_DASHBOARD_HOSTS": PROXY_HOST}
    if setting == "mounted":
        environ["TREADLE_DATABASE_URL"] = request.getfixturevalue("migrated_url")
    with Served(tmp_path, getattr(request, "param", SHOP), environ) as served:
        site = served.enter_context(Site(setting, tmp_path, environ))
        served.site, served.down = site.url, site.down
        yield served


@pytest.fixture
def javascript():
    """To go without: `@pytest.mark.parametrize("javascript", [False])`."""
    return True


@pytest.fixture
def page(browser, server, javascript, monkeypatch):
    with signed_in_page(browser, server, monkeypatch, javascript=javascript) as page:
        yield page
