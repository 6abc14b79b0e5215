"""In Chromium, against a real server and worker, as a new user would."""

import json
from datetime import timedelta

import pytest
from playwright.sync_api import expect
from support.browsing import press

HOSTILE = "\"'></textarea></title><img src=x onerror=alert(1)><script>alert(1)</script>{{7*7}}"


def test_start_a_loop_and_watch_it_end(server, page):
    server.app.pause(None)
    page.get_by_role("link", name="Start a workflow").click()
    page.get_by_role("link", name="create_tasks").first.click()
    page.get_by_label("total").fill("200")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("create_tasks paused")
    things = page.context.new_page()
    things.goto("/data/Task")
    expect(things.get_by_text("No things yet")).to_be_visible()
    server.app.resume(None)
    expect(page.locator("h1")).to_have_text("create_tasks done")
    expect(page.get_by_role("progressbar")).to_have_attribute("aria-valuenow", "200")
    expect(page.get_by_role("button", name="Cancel…")).to_have_count(0)
    expect(things.locator("tbody tr").first).to_contain_text("Task 200")


def test_stop_a_runaway_by_keyboard(server, page):
    job = server.app.schedule("runaway").job
    row = page.locator(f"#{job}")
    row.get_by_role("button", name="Cancel…").focus()
    expect(row).not_to_have_text(row.text_content())  # it has been updated, and the focus must have stayed
    page.keyboard.press("Enter")
    press(page, "Yes, cancel")
    expect(row).to_contain_text("cancelled")
    assert server.app.job(job).runs["waiting"] == 0


def test_fix_a_failed_item_and_go_on(server, page):
    server.ended(server.app.schedule("create_tasks", {"total": 3.0}).job)
    page.goto("/thing?type=Task")
    press(page, "Save")
    server.ended(server.app.schedule("finish_all").job)
    page.goto("/")
    page.get_by_role("link", name="Review").click()
    page.locator("#runs tr", has_text="has no name").get_by_role("link", name="Task").click()
    page.get_by_label("name").fill("Named at last")
    press(page, "Save")
    page.get_by_role("link", name="Overview").click()
    page.get_by_role("link", name="Review").click()
    press(page, "Retry it")
    expect(page.locator("h1")).to_have_text("finish_all done")
    assert server.eval("search for Task(done = yes):count") == 4


def test_run_a_bulk_operation_on_a_phone(server, page):
    server.ended(server.app.schedule("create_tasks", {"total": 9.0}).job)
    page.set_viewport_size({"width": 375, "height": 700})
    page.get_by_role("link", name="Data").click()
    page.get_by_label("Field").select_option("rank")
    page.get_by_label("Test").select_option("<")
    page.get_by_label("Value").fill("4")
    press(page, "Filter")
    expect(page.locator("tbody tr")).to_have_count(3)
    page.get_by_label("Select all on this page").check()
    expect(page.get_by_text("3 selected")).to_be_visible()
    page.get_by_label("Bulk action").select_option("finish/task")
    press(page, "On the selection…")
    press(page, "Run on 3 things")
    expect(page.locator("h1")).to_have_text("finish done")
    assert server.eval("search for Task(done = yes)'s rank") == [1, 2, 3]
    assert page.evaluate("document.documentElement.scrollWidth") == 375


NAME = '<img src=x onerror=alert(1)>"&'
HOSTILE_APP = json.dumps(
    {
        "settings": {"email": {"from": "app@example.com", "server": "outbox"}},
        "options": {"Mood": [NAME]},
        "types": {NAME: {NAME: "text", "mood": "Mood", "tags": "list of text"}},
        "workflows": {
            f"{NAME}w": {
                "parameters": {"note": "text", f"{NAME}p": {"type": NAME, "optional": "yes"}},
                "steps": [
                    {"create": NAME, "set": {NAME: "${note}", "mood": NAME, "tags": ["${note}"]}},
                    {"email": {"to": "you@example.com", "subject": "${note}", "html": HOSTILE}},
                    {"schedule": f"{NAME}w", "with": {"note": HOSTILE}, "after": "2h", "key": "${note}"},
                    {"fail": "${note}"},
                ],
            }
        },
    }
)


@pytest.mark.parametrize("server", [HOSTILE_APP], ids=["hostile"], indirect=True)
def test_hostile_text_in_every_field_stays_text(server, page):
    def check():
        assert page.locator("main img, main script, [onerror]").count() == 0, page.url
        assert NAME[:28] in page.locator("body").text_content() or "&lt;img" in page.content(), page.url

    server.ended(server.app.schedule(f"{NAME}w", {"note": HOSTILE}).job)
    server.app.schedule(f"{NAME}w", {"note": HOSTILE}, after=timedelta(1), key=HOSTILE)
    for path in "/", "/jobs", "/jobs/job-1", "/runs/run-1", "/scheduler", "/workload", "/logs":
        page.goto(path)
        check()
    for start, links in [
        ("/outbox", ["tbody a"]),
        ("/workflows", ["tbody a", ".rows a"]),
        ("/data", ["tbody a", "text=Runs that name it"]),
    ]:
        page.goto(start)
        check()
        for link in links:
            with page.expect_navigation():
                page.locator(link).first.click()
            check()
    for path in "/logs", "/scheduler", "/data", f"/workflows/{NAME}w":
        page.goto(path)
        for field in page.locator("main input:not([type=checkbox]):visible").all():
            field.fill(HOSTILE)
        with page.expect_navigation():
            page.keyboard.press("Enter")
        check()
    page.goto("/data")
    page.locator("tbody a").click()
    expect(page.locator("textarea").first).to_have_value(HOSTILE)
