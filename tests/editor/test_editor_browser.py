"""In Chromium, against a real server and worker, as someone who has never seen YAML would."""

import pytest
from playwright.sync_api import expect
from support.editor import BLANK, add, add_step, click, field, make_live, pick, settled

from treadle.app import Engine

pytestmark = pytest.mark.parametrize("server", [BLANK], indirect=True, ids=["blank"])


def go_to(page, section):
    page.locator("#sections").get_by_role("link", name=section).click()


def add_type(page, name, /, **fields):
    go_to(page, "Data types")
    add(page, "data type", name)
    for each, type_ in fields.items():
        add(page, "field", each)
        field(page, f"Type of {each}").select_option(type_)


def add_loop(page, name, **answers):
    click(page, name)
    for label, answer in answers.items():
        asked = page.get_by_role("dialog").get_by_label(label)
        asked.fill(answer) if asked.evaluate("field => field.matches('input')") else asked.select_option(answer)
    click(page, "Add the loop")


def in_panel(page, name):
    page.locator(".assist[aria-busy=false]").get_by_role("button", name=name, exact=True).click()


def insert_data(page, label, *pieces, after=""):
    field(page, label).click()
    page.keyboard.type(after)
    click(page, "Insert dynamic data")
    pick(page, *pieces)
    in_panel(page, "Done")


def run(page, workflow):
    page.goto(f"/editor/workflows/{workflow}")
    page.get_by_role("link", name="Run…").click()
    page.get_by_role("button", name="Run", exact=True).click()
    expect(page.locator("h1")).to_have_text(f"{workflow} done")


def test_build_a_loop_and_a_list_by_clicking_and_run_them(server, page):
    add_type(page, "Task", name="text", rank="number", done="yes/no")
    go_to(page, "Workflows")
    add(page, "workflow", "fill")
    add_loop(page, "Count up to", times="5")
    expect(page.locator("#outlook")).to_contain_text("provably ends")
    add_step(page, "Create a new thing")
    field(page, "Type").select_option("Task")
    insert_data(page, "name", "i", after="Task ")
    insert_data(page, "rank", "i")
    expect(page.locator("#cost")).to_contain_text("units a run")

    click(page, "+ New workflow", "link")
    add(page, "workflow", "finish")
    add_loop(page, "For all at once", Type="Task")
    page.locator("#step-0").click()
    field(page, "For each").click()
    page.get_by_label("Add a constraint").select_option("rank")
    expect(page.get_by_label("Comparison of constraint 1")).to_be_visible()
    page.locator(".assist[aria-busy=false]").get_by_label("Comparison of constraint 1").select_option(">")
    expect(field(page, "For each")).to_have_value("search for Task(rank > )")
    in_panel(page, "Value of constraint 1")
    page.keyboard.type("2")
    in_panel(page, "Done")
    click(page, "Open finish_each", "link")
    add_step(page, "Make changes to a thing")
    pick(page, "task")
    in_panel(page, "Done")
    field(page, "done").click()
    pick(page, "yes")
    make_live(page)

    run(page, "fill")
    run(page, "finish")
    with Engine(server.folder, environ={}) as app:
        assert app.data.evaluate_as_json("search for Task(done = yes)'s name") == ["Task 3", "Task 4", "Task 5"]
    assert "      - create: Task\n        set:\n          name: Task ${i}\n" in server.file.read_text()


def test_build_an_endpoint_on_a_phone_and_call_it(server, page):
    page.set_viewport_size({"width": 375, "height": 700})
    add(page, "workflow", "greet")
    page.locator("#start").click()
    add(page, "parameter", "name")
    click(page, "+ Through the API", "link")
    field(page, "Through the API").select_option("public")
    add_step(page, "Return data")
    add(page, "value", "greeting")
    insert_data(page, "Value of greeting", "name", "capitalized words", after="Hello, ")
    settled(page)
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    make_live(page)
    expect(page.locator("#standing")).to_contain_text("Live")
    assert server.stranger.post("wf/greet", json={"name": "ada"}).json()["response"] == {"greeting": "Hello, Ada"}
