import os
import shutil
from contextlib import ExitStack, closing

import pytest
from starlette.applications import Starlette
from starlette.routing import Mount
from support.dashboard import SHOP, client_of, open_page
from support.serving import Served
from support.sites import PROXY_HOST, Site, trust_the_proxy
from support.web import PATIENCE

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


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session: while Playwright runs, its thread cannot start another event loop."""
    from playwright.sync_api import expect, sync_playwright  # here, since the tests of dependencies' floors lack it

    if not (program := shutil.which("chromium")):
        assert not os.environ.get("CI"), "CI skips nothing, and Chromium is not installed"
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[trust_the_proxy()])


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
    """Signed in. In this and any other tab, `goto` takes a path within the dashboard, wherever that is served.

    A script's error, a dialog, a request that leaves the dashboard, or anything that the content policy stops fails
    the test.
    """
    from playwright.sync_api import Locator, Page

    def click_and_load(locator, **how):
        """A click waits only for the next page to begin, and its fields can be used before its scripts have run."""
        click(locator, **how)
        locator.page.wait_for_load_state()

    goto, click, faults = Page.goto, Locator.click, []
    monkeypatch.setattr(Locator, "click", click_and_load)
    monkeypatch.setattr(Page, "goto", lambda tab, to, **how: goto(tab, server.site + to if to[0] == "/" else to, **how))
    with browser.new_context(java_script_enabled=javascript) as context:
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        context.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        context.on("request", lambda sent: sent.url.startswith(f"{server.site}/") or faults.append(sent.url))
        page = context.new_page()
        page.goto(server.app.auth.sign_in_path())
        yield page
    assert not faults
