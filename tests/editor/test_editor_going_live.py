"""Making a draft live while that takes long: other tabs, other servers, a reload, and a proxy that gives up."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import pytest
from playwright.sync_api import expect
from support.browsing import signed_in_page
from support.dashboard import client_of, open_page
from support.editor import APP, Tab, click, field, make_live, settled, step
from support.serving import Served
from support.sites import PROXY_HOST, proxied
from support.web import PATIENCE

from treadle.app import Engine, edited
from treadle.editing.drafts.draft import Draft
from treadle.errors import TreadleError
from treadle.web.backend import Backend
from treadle.web.editor.pages import going_live, trials
from treadle.web.server import create_site

TASK = ("types", "Task")


@pytest.fixture
def held(monkeypatch):
    """Returns a block in which going live stands still, with the data changed and nothing committed."""

    @contextmanager
    def holding(error=None):
        reached, released, load = threading.Semaphore(0), threading.Event(), edited.load

        def slow(*arguments, **options):
            said = load(*arguments, **options)
            reached.release()
            assert released.wait(PATIENCE)
            if error:
                raise TreadleError(error)
            return said

        with monkeypatch.context() as patch:
            patch.setattr(edited, "load", slow)
            patch.setattr(going_live, "PATIENCE", 0)
            try:
                yield reached
            finally:
                released.set()

    return holding


@pytest.fixture
def tab(editing, environ, monkeypatch):
    """Its draft has renamed one field of a stored Task, and changed the type of another."""
    for name, value in environ.items():
        monkeypatch.setenv(name, value)
    tab = editing()
    tab.app.data.write("Task", lambda writer: writer.create({"name": "Plan", "note": "12"}))
    assert tab.open(*TASK).do("rename", (*TASK, "name"), "title") == 200
    tab.set((*TASK, "note"), "number")
    return tab


def stored(tab):
    with Engine(tab.app.folder) as app:
        return app.data.evaluate_as_json("search for Task:first item")


def test_edit_preview_try_and_make_live(tab, monkeypatch):
    monkeypatch.setattr(trials, "PATIENCE", 60)
    path = step(0, "set", "note", workflow="finish")
    tab.set(path, "${task's note + 1}")
    assert "Open" in tab.post("/editor/preview", path, text="${task's status}").text
    assert "note 12 → 13" in open_page(tab.client, "/editor/try/finish").press("Try it", {"value:task": "Plan"}).text
    tab.make_live()
    assert "Your changes are live" in tab.text
    assert stored(tab).items() >= {"title": "Plan", "note": 12}.items()


def test_pages_load_and_edits_are_refused_while_it_goes_live(tab, held):
    other, second = Tab(tab.client).open(*step(1)), Tab(tab.client).go("/editor/live")
    with held() as reached, Engine(tab.app.folder) as app, closing(Backend(tab.app, edits=True)) as backend:
        assert tab.go("/editor/live").post("/editor/live").status_code == 200
        assert reached.acquire(timeout=PATIENCE)
        assert "The draft is going live…" in tab.go("/editor/live").text and not tab.find("live")
        assert "The draft is going live…" in second.post("/editor/live").text
        with ThreadPoolExecutor(6) as threads:
            pages = ["/editor/workflows/plan", "/editor/types/Task", "/editor/try/finish"] * 2
            assert all("The draft is going live," in each.text for each in threads.map(tab.client.get, pages))
        assert tab.client.get("/").status_code == 200
        assert other.do("set", step(1, "only_when"), "rank > 5") == other.do("discard") == 423
        assert "The draft is going live, so nothing was done" in other.refusal
        with client_of(create_site(backend)) as client:  # another server
            client.cookies = tab.client.cookies
            assert "The draft is going live…" in Tab(client).post("/editor/live").text
        assert Draft(app.folder).state().is_going_live and tab.file.read_text() == APP
    assert "Your changes are live" in tab.until_live().text and not reached.acquire(blocking=False)
    assert second.do("live") == 200 and second.text == tab.text
    assert stored(tab).items() >= {"title": "Plan", "note": 12}.items()
    assert other.do("set", step(1, "only_when"), "rank > 5") == 200


@pytest.mark.parametrize("database", ["postgres"])
def test_a_page_of_things_whose_table_is_being_changed_says_so(tab, held):
    with held() as reached:
        tab.go("/editor/live").post("/editor/live")
        assert reached.acquire(timeout=PATIENCE)
        assert "is changing what this reads" in tab.client.get("/data/Task").text
        preview = tab.post("/editor/preview", step(0, "only_when"), text="search for Task:count > 0")
        assert "is changing what this reads" in preview.text
    tab.go("/editor/live").until_live()


def test_a_late_failure_is_shown_and_leaves_the_draft(tab, held):
    with held("The disk is full.") as reached:
        tab.go("/editor/live").post("/editor/live")
        assert reached.acquire(timeout=PATIENCE)
    assert "The draft did not go live. The disk is full." in tab.go("/editor/live").until_live().text
    assert stored(tab).items() >= {"name": "Plan", "note": "12"}.items()
    tab.make_live()
    assert "Your changes are live" in tab.text and stored(tab)["note"] == 12


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Behind an HTTPS proxy, and under a prefix."""
    with ExitStack() as stack:
        environ = {"TREADLE_DASHBOARD_HOSTS": PROXY_HOST}
        served = stack.enter_context(Served(tmp_path, APP, environ, edits=True, prefix="/version-test"))
        served.site = stack.enter_context(proxied(served.url)) + served.prefix
        yield served


def open_first_step(page):
    page.goto("/editor/workflows/plan")
    page.locator("#step-0").click()
    settled(page)
    return page


def test_it_outlasts_a_time_out_and_a_reload_and_what_is_typed_meanwhile_is_saved(browser, server, monkeypatch, held):
    def give_up(route):
        page.evaluate("editor.post(document.getElementById('going-live').dataset.to, {}).then(() => {})")
        route.fulfill(status=504, body="Gateway Time-out")

    with signed_in_page(browser, server, monkeypatch) as page:
        field(open_first_step(page), "note").fill("first")
        click(page, "Make live…", "link")
        other = open_first_step(page.context.new_page())
        with held() as reached:
            page.route("**/editor/live*", give_up, times=1)
            page.get_by_role("button", name="Make live", exact=True).click()
            expect(page.get_by_role("heading", name="The draft is going live…")).to_be_visible()
            page.reload()
            expect(page.get_by_role("heading", name="The draft is going live…")).to_be_visible()
            field(other, "note").fill("second")
            field(other, "name").fill("third")
            other.keyboard.press("Enter")
            expect(other.get_by_text("Not saved yet")).to_be_visible()
        settled(other)
        assert reached.acquire(blocking=False) and not reached.acquire(blocking=False)
        assert "note: first" in (server.folder / "app.yaml").read_text()
        assert (
            Draft(server.folder).state().files.get(step(0, "set")).items()
            >= {"name": "third", "note": "second"}.items()
        )
        expect(page.locator("#standing")).not_to_contain_text("Going live")
        make_live(other)


def test_a_value_is_shown_and_a_draft_is_tried_through_the_proxy(browser, server, monkeypatch):
    with signed_in_page(browser, server, monkeypatch) as page:
        field(open_first_step(page), "note").fill("${rank + 41}")
        field(page, "Only when").fill("rank > 0")
        expect(page.locator(".preview")).to_contain_text("with the default of rank")
        click(page, "Try it", "link")
        page.locator("#trial-form [name='value:title']").fill("Plan")
        click(page, "Try it")
        expect(page.locator("#outcome")).to_contain_text("42")
