"""Try it, in Chromium: from a failed run to its step, a trial by mouse and keyboard, and the mended draft."""

import pytest
from playwright.sync_api import expect
from support.editor import click, field

APP = """\
settings:
  email: {from: app@example.com, server: outbox}
types:
  Task: {name: text}
workflows:
  count:
    parameters: {total: number, current: {type: number, default: 1}}
    steps:
      - create: Task
        set: {name: "Task ${current}"}
      - fail: Not ${current}.
        only_when: current is 3
      - schedule: count
        with: {total: "${total}", current: "${current + 1}"}
        only_when: current < total
  notify:
    steps:
      - email: {to: you@example.com, subject: Hello, body: Some words}
  look_up:
    parameters: {task: Task}
    steps:
      - http: {url: "https://names.example.com/${task's name}", returns: {name: text}}
        as: found
      - change: task
        set: {name: "${found's name}"}
"""
pytestmark = pytest.mark.parametrize("server", [APP], indirect=True, ids=["app"])


def test_a_failed_run_is_mended_and_tried(page, server):
    server.app.schedule("count", {"total": 5.0, "current": 2.0})
    page.goto("/logs?state=failed")
    page.get_by_role("link", name="run-2").first.click()
    click(page, "Open its step in the editor", "link")
    expect(page.locator(".node.open")).to_contain_text("Fail")
    expect(page.locator(".node.open #origin")).to_contain_text("Not 3.")  # in sight, however far down the step is
    click(page, "Try with its arguments", "link")
    expect(page.locator("[name='value:current']")).to_have_value("3")
    page.locator("[name='value:current']").fill("1")
    click(page, "Try it")
    current, status = page.locator("[aria-current=step]"), page.locator("#stepper [role=status]")
    expect(status).to_have_text("Run 3 of 3 failed")
    expect(current).to_contain_text("Not 3.")

    page.keyboard.press("ArrowUp")
    expect(current).to_contain_text("Task 3")
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("ArrowLeft")
    expect(status).to_have_text("Run 1 of 3 done")
    expect(current).to_contain_text("Task 1")
    click(page, "Next run", "link")
    expect(current).to_contain_text("Task 2")
    click(page, "Next step")
    expect(current).to_contain_text("was no")

    page.keyboard.press("Enter")
    field(page, "Only when").fill("current is 30")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Try again").click()
    expect(status).to_have_text("Run 1 of 5 done")
    click(page, "Undo")
    expect(page.get_by_text("The draft has changed since the last trial")).to_be_visible()
    expect(page.locator("[data-step]")).to_have_count(0)
    assert server.app.data.evaluate("search for Task:count") == 1


def test_a_thing_is_picked_and_a_reply_made_up(page, server):
    server.app.data.write("Task", lambda writer: writer.create({"name": "Plan"}))
    page.goto("/editor/workflows/look_up")
    click(page, "Try it", "link")
    page.locator("#argument-1").press_sequentially("Pl")
    page.get_by_role("option", name="Plan").click()
    click(page, "Try it")
    page.get_by_label("Body").fill('{"name": "Planned"}')
    click(page, "Try with this reply")
    expect(page.locator("#tried-2")).to_contain_text("Plan → Planned")


def test_a_step_that_a_link_opens_has_its_text_of_several_lines(page, server):
    page.goto('/editor/workflows/notify?at=["workflows","notify","steps",0]')
    expect(field(page, "Body")).to_be_visible()
    expect(page.locator(".node.open .items")).to_have_count(0)
