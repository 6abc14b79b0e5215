"""However a form comes to be sent again, it acts once; and one that is shown anew, or changed, acts again."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from unittest import mock
from urllib.parse import unquote

import pytest
from playwright.sync_api import expect
from support.browsing import press
from support.dashboard import Page, client_of
from support.processes import wait_until
from support.web import PATIENCE

from treadle.app import Engine
from treadle.app.idempotency import IdempotencyKey
from treadle.store import Busy
from treadle.web.dashboard import Dashboard
from treadle.web.dashboard.endpoint import Services

REPEAT = "had already been sent"
TASKS = {"name": "tasks.csv", "mimeType": "text/csv", "buffer": b"name\nOne\nTwo\n"}

without_javascript = pytest.mark.parametrize("javascript", [False])


def press_twice(server, page, name):
    """Clicks twice while the database is busy, so that the server has both requests before it answers either.

    Either may then be the one that acts. The browser shows the answer to the second.
    """
    in_thread, answers = Services.in_thread, []

    async def record(services, work, context, **options):
        answer = Future()
        if context.form:  # it has been read whole, so a browser that hangs up no longer stops it
            answers.append(answer)
        answer.set_result(await in_thread(services, work, context, **options))
        return answer.result()

    box = page.get_by_role("button", name=name, exact=True).bounding_box()
    recording = mock.patch.object(Services, "in_thread", record)
    with recording, page.expect_event("load"), server.app.database.write(load=False):
        for clicks in 1, 2:
            page.mouse.click(box["x"] + 5, box["y"] + 5, delay=75)
            wait_until(lambda clicks=clicks: len(answers) == clicks)
    first, second = (answer.result(PATIENCE).headers for answer in answers)
    are_repeats = [REPEAT in unquote(each.get("set-cookie", "")) for each in (first, second)]
    assert (sorted(are_repeats), first["location"]) == ([False, True], second["location"])
    expect(page.get_by_text(REPEAT)).to_have_count(int(are_repeats[1]))


def jobs_of(server, workflow):
    return [job.job for job in server.app.jobs() if job.workflow == workflow]


@without_javascript
def test_two_clicks_act_once_on_every_form(server, page):
    page.goto("/import/Task")
    page.get_by_label("A CSV").set_input_files(TASKS)
    press_twice(server, page, "Import")
    page.reload()
    expect(page.get_by_text("2 created")).to_be_visible()
    page.goto("/thing?type=Task")
    page.get_by_label("name").fill("Three")
    press_twice(server, page, "Save")
    assert server.eval("search for Task's name") == ["One", "Two", "Three"]

    for action, button in ("finish/task", "Run on 3 things"), ("delete", "Delete 3 things"):
        page.goto("/data/Task")
        page.get_by_label("Bulk action").select_option(action)
        press(page, "On all…")
        press_twice(server, page, button)
    expect(page.get_by_text("Deleted 3 things.")).to_be_visible()
    assert len(jobs_of(server, "finish")) == 1

    page.goto("/workflows/runaway")
    press_twice(server, page, "Run")
    [job] = jobs_of(server, "runaway")
    assert page.url.endswith(job)
    press_twice(server, page, "Pause")
    expect(page.get_by_text("Paused 1 job.")).to_be_visible()


@pytest.mark.parametrize("javascript", [True, False])
def test_back_shows_the_same_form_which_acts_again_only_once_changed(server, page):
    def run():
        with page.expect_navigation():
            press(page, "Run")
        return len(jobs_of(server, "create_tasks"))

    page.goto("/workflows/create_tasks")
    page.get_by_label("total").fill("1")
    assert run() == 1
    page.go_back()
    expect(page.get_by_label("total")).to_have_value("1")
    assert run() == 1
    expect(page.get_by_text(REPEAT)).to_be_visible()
    page.go_back()
    page.get_by_label("total").fill("2")
    assert run() == 2
    page.goto("/workflows/create_tasks")
    page.get_by_label("total").fill("2")
    assert run() == 3


def test_back_shows_no_form_after_signing_out(page):
    page.goto("/workflows/create_tasks")
    page.locator(".tools summary").click()
    press(page, "Sign out")
    page.wait_for_url("**/sign-in")
    page.go_back()
    page.wait_for_url("**/create_tasks")
    expect(page.get_by_role("heading", name="Sign in to Treadle")).to_be_visible()


def test_a_double_click_that_ends_on_the_next_page_presses_nothing_there(server, page):
    job = server.app.schedule("remind", {"note": "x"}, after=timedelta(1)).job
    page.goto(f"/jobs/{job}")
    press(page, "Pause")
    page.get_by_role("button", name="Resume").hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    press(page, "Cancel…")
    expect(page.get_by_role("button", name="Yes, cancel")).to_be_visible()
    assert server.app.job(job).state == "paused"


def test_copies_that_reach_several_servers_at_once_act_once(shop):
    h = shop()
    form = h.open("/workflows/create_tasks")
    action = form.forms[-1]["action"].removeprefix("/ops")
    data = {name: each[0].get("value", "") for name, each in form.forms[-1]["fields"].items()} | {"value:total": "1"}

    def send(_):
        with (
            Engine(h.folder, environ=h.environ) as app,
            closing(Dashboard(app)) as dashboard,
            client_of(dashboard) as client,
        ):
            client.cookies.update(dict(h.client.cookies))
            return Page(client, client.post(action, data=data))

    with ThreadPoolExecutor(4) as threads:
        pages = list(threads.map(send, range(4)))
    [job] = h.app.jobs()
    assert all(job.job in page.text for page in pages)
    assert sum(REPEAT in page.text for page in pages) == 3


def test_an_action_whose_form_cannot_be_recorded_is_undone_and_can_be_tried_again(shop, monkeypatch):
    def refuse(*arguments):
        raise Busy("The database is busy.")

    def states():
        return [job.state for job in h.app.jobs()]

    h = shop()
    for path, button, before, after in (
        ("/workflows/runaway", "Run", [], ["active"]),
        ("/jobs", "Pause", ["active"], ["paused"]),
    ):
        with monkeypatch.context() as patch:
            patch.setattr(IdempotencyKey, "claim", refuse)
            refused = h.open(path).press(button)
        assert "The database is busy." in refused.text and states() == before
        refused.press(button if refused.can_press(button) else "Try again")
        assert states() == after


def test_an_import_of_another_file_of_the_same_name_acts_again(shop):
    h = shop()
    form = h.open("/import/Task")
    for content in b"name\nOne\n", b"name\nOne\n", b"name\nTwo\n":
        assert "1 created" in form.press("Import", files={"file": ("tasks.csv", content)}).text
    assert h.eval("search for Task's name") == ["One", "Two"]
