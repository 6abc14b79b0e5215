"""In Chromium, against a real server and worker, as someone who has never seen YAML would."""

import pytest
from playwright.sync_api import expect
from support.editor import BLANK, add, add_step, click, field, in_panel, make_live, pick, settled

from treadle.app import Engine
from treadle.web.reloading import Findings

TASKS = """\
types:
  Task: {rank: number}
workflows:
  fill:
    steps:
      - {create: Task, for_each: "[1, 2, 3]", set: {rank: "${this}"}}
"""


def insert_data(page, label, *pieces, after=""):
    field(page, label).click()
    page.keyboard.type(after)
    click(page, "Insert dynamic data")
    pick(page, *pieces)
    in_panel(page, "Done")


@pytest.mark.parametrize("server", [TASKS], indirect=True, ids=["tasks"])
def test_build_a_monthly_loop_over_a_search_and_run_it(server, page):
    server.app.schedule("fill")
    add(page, "workflow", "raise")
    click(page, "Repeat for each item, in order")
    add_step(page, "Make changes to a thing")
    pick(page, "item")
    in_panel(page, "Done")
    field(page, "rank").click()
    click(page, "Insert dynamic data")
    pick(page, "this", "rank", "+", "number")
    page.keyboard.type("20")  # in place of the sample
    in_panel(page, "Done")

    click(page, "+ New workflow", "link")
    add(page, "workflow", "monthly")
    click(page, "Every month")
    add_step(page, "Schedule a workflow")
    field(page, "Workflow").select_option("raise")
    field(page, "items").click()
    pick(page, "search for Task")
    page.locator(".assist[aria-busy=false]").get_by_label("Add a constraint").select_option("rank")
    page.locator(".assist[aria-busy=false]").get_by_label("Comparison of constraint 1").select_option(">")
    expect(field(page, "items")).to_have_value("${search for Task(rank > )}")
    in_panel(page, "Value of constraint 1")
    page.keyboard.type("1")
    in_panel(page, "Done")
    make_live(page)

    page.get_by_role("link", name="Run monthly…").click()
    page.get_by_role("button", name="Run", exact=True).click()
    expect(page.locator("h1")).to_have_text("monthly done")
    with Engine(server.folder, environ={}) as app:
        assert app.data.evaluate_as_json("search for Task's rank") == [1, 22, 23]


@pytest.mark.parametrize("server", [BLANK], indirect=True, ids=["blank"])
def test_build_an_endpoint_on_a_phone_and_call_it(server, page, monkeypatch):
    monkeypatch.setattr("treadle.web.backend.FRESH_FOR", 3600)  # what goes live answers at once, whatever was cached
    page.set_viewport_size({"width": 375, "height": 700})
    add(page, "workflow", "greet")
    page.locator("#start").click()
    add(page, "parameter", "name")
    server.backend.findings = Findings(refusal="app.yaml:1: A mistake.")  # which must not stand in for the reason
    add(page, "parameter", "name")
    expect(page.locator("#refused")).to_contain_text("There is already one called name")
    click(page, "Close")
    click(page, "+ Through the API", "link")
    field(page, "Through the API").select_option("public")
    add_step(page, "Return data")
    add(page, "value", "greeting")
    insert_data(page, "Value of greeting", "name", "capitalized words", after="Hello, ")
    settled(page)
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    make_live(page)
    expect(page.locator("#standing")).to_contain_text("Live")
    reply = server.stranger.post("wf/greet", json={"name": "ada"})
    assert reply.json().get("response") == {"greeting": "Hello, Ada"}, reply.text
