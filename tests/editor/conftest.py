from contextlib import ExitStack, closing

import pytest
from support.browsing import chromium, signed_in_page
from support.dashboard import client_of
from support.editor import APP, Tab
from support.serving import Served

from treadle.python.opening import open_engine
from treadle.web.backend import Backend
from treadle.web.server import create_site

browser = pytest.fixture(scope="module")(chromium)


@pytest.fixture
def editing(tmp_path):
    """Returns a Tab that is signed in, with the `app` and its `file`. No worker runs."""
    with ExitStack() as stack:

        def opened(text=APP, *, edits=True):
            (tmp_path / "app.yaml").write_bytes(text.encode())
            app = stack.enter_context(open_engine(tmp_path))
            site = create_site(stack.enter_context(closing(Backend(app, edits=edits))))
            client = stack.enter_context(client_of(site))
            client.get(app.auth.sign_in_path())
            tab = Tab(client) if edits else client
            tab.app, tab.file, tab.site = app, tmp_path / "app.yaml", site
            return tab

        yield opened


@pytest.fixture
def server(request, tmp_path):
    """A server with the editor and a worker. For an app other than APP, parametrize it indirectly."""
    with Served(tmp_path, getattr(request, "param", APP), {}, edits=True) as served:
        served.site, served.file = served.url, tmp_path / "app.yaml"
        yield served


@pytest.fixture
def page(browser, server, monkeypatch):
    with signed_in_page(browser, server, monkeypatch) as page:
        yield page
