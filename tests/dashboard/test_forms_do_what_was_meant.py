"""Forms ask before they do what may not be meant, and do no more than they said."""

from datetime import timedelta

import pytest
from playwright.sync_api import expect
from support.browsing import press
from support.dashboard import SHOP

from treadle.store.data import selections

DAY = timedelta(1)
BUSY = (
    SHOP
    + """
  tick:
    cron: 0 * * * *
    steps: [{create: Task, set: {name: Tick}}]
  charge:
    steps:
      - http: {method: POST, url: "http://127.0.0.1/charges", returns: {code: text}}
        as: charge
      - create: Task
        set: {name: "${charge's code}"}
"""
)


@pytest.mark.parametrize("javascript", [True, False])
def test_enter_starts_or_pauses_nothing_by_surprise(server, page):
    job = server.app.schedule("remind", {"note": "x"}, after=DAY).job
    page.goto("/scheduler")
    page.locator("tbody [type=checkbox]").check()
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Workflows").click()
    page.get_by_role("link", name="create_tasks").first.click()
    page.get_by_label("total").fill("3")
    page.get_by_label("How long to simulate").press("Enter")
    expect(page.locator("h1")).to_have_text("Simulation")
    assert [(each.job, each.state) for each in server.app.jobs()] == [(job, "active")]


@pytest.mark.parametrize("server", [BUSY], ids=["busy"], indirect=True)
def test_a_simulation_shows_its_job_alone_and_can_be_changed_or_run(server, page):
    server.app.schedule("remind", {"note": "Other work"}, after=timedelta(hours=1))
    page.goto("/workflows/create_tasks")
    page.get_by_label("total").fill("3")
    press(page, "Simulate")
    expect(page.locator("tbody .lead")).to_have_text(["create_tasks"])
    expect(page.get_by_text("3 created")).to_be_visible()
    expect(page.get_by_text("Other work")).to_have_count(0)
    page.go_back()
    expect(page.get_by_label("total")).to_have_value("3")
    press(page, "Simulate")
    press(page, "Run this")
    expect(page.locator("h1")).to_have_text("create_tasks done")
    assert server.eval("search for Task(rank > 0):count") == 3

    page.goto("/workflows/charge")
    press(page, "Simulate")
    page.get_by_label("Replies").fill("url: /charges")
    press(page, "Simulate again")
    expect(page.get_by_role("alert")).to_contain_text("“Replies” must be a list of rules")
    page.get_by_label("Replies").fill("- {url: /charges, json: {code: paid}}")
    press(page, "Simulate")
    expect(page.locator(".rows")).to_contain_text("name paid")


def test_a_bulk_action_names_things_and_takes_in_no_others(server, page):
    def ask(action):
        page.goto("/data/Task?field=rank&test=<&value=8")
        page.get_by_label("Bulk action").select_option(action)
        press(page, "On all matches…")
        return page.locator("#counted li")

    server.ended(server.app.schedule("create_tasks", {"total": 9.0}).job)
    expect(ask("finish/task")).to_have_text([*(f"Task {n}" for n in range(1, 6)), "and 2 more"])
    server.app.data.write("Task", lambda writer: writer.create({"name": "Late", "rank": 0.0}))
    press(page, "Run on 7 things")
    expect(page.locator("h1")).to_have_text("finish done")
    assert server.eval("search for Task(done = yes)'s rank") == [1, 2, 3, 4, 5, 6, 7]

    expect(ask("delete").last).to_have_text("and 3 more")
    for was, now in (2, 20.0), (9, -1.0):
        thing = server.app.data.evaluate(f"search for Task(rank = {was}):first item")
        server.app.data.write("Task", lambda writer, thing=thing, now=now: writer.change(thing, {"rank": now}))
    press(page, "Delete 8 things")
    expect(page.get_by_role("status").first).to_contain_text("Deleted 7 things.Left out: 1 thing")
    assert server.eval("search for Task's name") == ["Task 2", "Task 8", "Task 9"]


def test_a_question_stays_small_however_many_things_it_is_about_and_lasts_an_hour(shop, monkeypatch):
    monkeypatch.setattr(selections, "CHUNK", 64)
    h = shop()
    h.run("create_tasks", total=500)
    question = h.open("/data/Task").press("On all…", {"action": "delete"})
    assert len(question.source) < 8000
    h.work("2h")
    again = question.press("Delete 500 things")
    assert "over an hour old" in again.text and h.eval("search for Task:count") == 500
    assert "Deleted 500 things." in again.press("Delete 500 things").text


def test_resume_all_leaves_a_job_that_was_paused_singly(server, page):
    kept, other = (server.app.schedule("remind", {"note": note}, after=DAY).job for note in "ab")
    page.goto(f"/jobs/{kept}")
    press(page, "Pause")
    expect(page.get_by_text("Paused 1 job.")).to_be_visible()
    page.goto("/scheduler")
    press(page, "Pause all")
    press(page, "Resume all")
    expect(page.get_by_text("Paused singly, and still so: 1 job.")).to_be_visible()
    assert [server.app.job(job).state for job in (kept, other)] == ["paused", "active"]


def test_upgrade_all_follows_the_filter_asks_and_says_what_it_held(server, page):
    def outdated():
        return {run.workflow for run in server.app.runs() if server.app.run(run.run).outdated}

    server.app.schedule("remind", for_each=("note", ["a", "b", "c"]), after=DAY)
    server.app.schedule("create_tasks", {"total": 1.0}, after=DAY)
    server.load(SHOP.replace("{note: text}", "{note: text, topic: text}").replace("Task ${", "Job ${"))
    page.goto("/scheduler?workflow=remind")
    press(page, "Upgrade all matches…")
    expect(page.locator("h1")).to_have_text("Upgrade 3 runs?")
    assert outdated() == {"remind", "create_tasks"}
    press(page, "Upgrade 3 runs")
    expect(page.get_by_role("status").first).to_contain_text("Held 3 runs")
    expect(page.get_by_text("Nothing was changed")).to_have_count(0)
    assert outdated() == {"create_tasks"}
    page.goto("/scheduler")
    press(page, "Upgrade all…")
    press(page, "Upgrade 1 run")
    expect(page.get_by_text("Upgraded 1 run.")).to_be_visible()


@pytest.mark.parametrize("server", [BUSY], ids=["busy"], indirect=True)
def test_an_empty_or_bad_result_of_a_call_is_asked_about(server, page, web):
    server.load(BUSY.replace("http://127.0.0.1", web.url))
    web.script((500, {}))
    job = server.ended(server.app.schedule("charge").job).job
    page.goto(f"/runs/{next(server.app.runs(job=job)).run}")
    page.get_by_label("What it gave").fill("{code")
    press(page, "Go on with this result")
    expect(page.get_by_role("alert")).to_contain_text("not JSON")
    expect(page.get_by_label("What it gave")).to_have_value("{code")
    page.get_by_label("What it gave").fill("")
    press(page, "Go on with this result")
    expect(page.locator("h1")).to_have_text("Go on with no result?")
    assert server.app.job(job).runs["done"] == 0
    press(page, "Yes, go on")
    expect(page.get_by_text("Settled the call of 1 run.")).to_be_visible()
    assert server.ended(job).state == "done"


def test_a_start_in_the_past_is_asked_about(server, page):
    page.goto("/workflows/create_tasks")
    page.get_by_label("total").fill("2")
    page.get_by_text("Schedule for later").click()
    page.get_by_label("Start at").fill("2020-01-31T09:00")
    press(page, "Run")
    expect(page.get_by_role("alert")).to_contain_text("in the past")
    assert server.app.jobs() == []
    page.get_by_label("That is in the past").check()
    press(page, "Run")
    expect(page.locator("h1")).to_have_text("create_tasks done")


def test_a_taken_slug_is_refused(server, page):
    def save(slug):
        page.goto("/thing?type=Task")
        page.get_by_label("name").fill("Typed")
        page.get_by_label("Slug").fill(slug)
        press(page, "Save")

    save("Big Plan")
    expect(page.get_by_text("Its Slug is big-plan.")).to_be_visible()
    for slug, words in ("big plan", "Another Task has big-plan"), ("?", "has no letter or digit"):
        save(slug)
        expect(page.get_by_role("alert")).to_contain_text(words)
        expect(page.get_by_label("name")).to_have_value("Typed")
    assert server.eval("search for Task's Slug") == ["big-plan"]


def test_the_command_line_also_says_what_an_upgrade_held(treadle):
    treadle.write(SHOP)
    treadle("schedule", "remind", "note=x", "--at", "2999-01-01")
    treadle.write(SHOP.replace("{note: text}", "{note: text, topic: text}"))
    assert treadle("upgrade", "--all").out.startswith("Held 1 run whose arguments do not fit")
