"""In Chromium, by the keyboard alone: no click, and no focus that a key did not move."""

import re

import pytest
from playwright.sync_api import expect
from support.editor import BLANK, settled, step

from treadle.app import Engine
from treadle.editing.drafts.draft import Draft

NAME = """() => {
  const now = document.activeElement;
  return now === document.body ? null : now.ariaLabel ?? now.labels?.[0]?.innerText ?? now.innerText;
}"""


class Keyboard:
    def __init__(self, page):
        self.page = page

    @property
    def focus(self):
        """The name of what has the focus."""
        name = self.page.evaluate(NAME)
        return name and " ".join(name.split())

    def press(self, *keys):
        """After each key, the focus must be somewhere."""
        for key in keys:
            self.page.keyboard.press(key)
            settled(self.page)
            assert self.focus is not None, f"The focus was lost after {key}"

    def type(self, text):
        self.page.keyboard.type(text)
        settled(self.page)

    def enter(self, text):
        self.type(text)
        self.press("Enter")

    def reach(self, name, key="Tab"):
        passed = []
        while not re.match(rf"\W*{re.escape(name)}( |$)", self.focus or ""):
            assert len(passed) < 80, f"{key} never comes to {name}: {passed}"
            self.page.keyboard.press(key)
            passed.append(self.focus)

    def use(self, name, key="Tab"):
        self.reach(name, key)
        self.press("Enter")

    def follow(self, name, key="Tab"):
        self.reach(name, key)
        with self.page.expect_navigation():
            self.page.keyboard.press("Enter")
        if self.page.locator("#editor").count():
            settled(self.page)


@pytest.mark.parametrize("server", [BLANK], indirect=True, ids=["blank"])
def test_build_a_type_and_a_loop_and_run_it(server, page):
    keys = Keyboard(page)
    expect(page.get_by_label("Name of a new workflow")).to_be_focused()
    keys.follow("Data types", "Shift+Tab")
    keys.enter("Task")
    keys.enter("rank")
    keys.reach("Type of rank", "Shift+Tab")
    keys.press("n")

    keys.follow("Workflows", "Shift+Tab")
    keys.enter("fill")
    keys.use("Count up to")
    keys.press("Backspace", "Backspace")
    keys.enter("3")
    keys.use("Add a step")
    keys.enter("create")
    keys.press("t")
    keys.reach("rank")
    keys.enter("${i * 2}")
    expect(page.locator("#outlook")).to_contain_text("provably ends")

    keys.follow("Make live…", "Shift+Tab")
    keys.use("Make live")
    keys.follow("Run fill…")
    keys.follow("Run")
    expect(page.locator("h1")).to_have_text("fill done")
    with Engine(server.folder, environ={}) as app:
        assert app.data.evaluate_as_json("search for Task's rank") == [2, 4, 6]


def test_menus_and_removals_keep_the_focus_near(server, page):
    keys = Keyboard(page)

    def saved(*path):
        return Draft(server.folder).state().files.get(path)

    keys.follow("finish")
    keys.use("Start")
    keys.use("Remove task")
    assert keys.focus == "Name of a new parameter"
    keys.use("On a schedule")
    keys.press("w")
    keys.reach("Fri")
    keys.press("Space")
    assert saved("workflows", "finish", "cron") == "0 9 * * MON,FRI" and keys.focus.startswith("Fri")
    keys.use("Unset On a schedule")
    expect(page.locator(".start.open :focus")).to_have_count(1)

    keys.use("1 problem", "Shift+Tab")
    keys.press("ArrowDown", "Enter")
    expect(page.locator(":focus")).to_have_attribute("aria-invalid", "true")
    keys.press("Escape", "Escape", "+")
    keys.enter("api")
    keys.use("More options")
    keys.press("ArrowDown", "Escape")
    assert keys.focus == "More options"
    keys.press("ArrowUp", "t", "t", "Enter", "Tab", "m", "Shift+Tab")  # the unit before its number
    keys.enter("2")
    assert saved(*step(1, "http", "timeout", workflow="finish")) == "2m"
    keys.enter("h30m")  # which the menus cannot show
    assert keys.focus == "Timeout" and saved(*step(1, "http", "timeout", workflow="finish")) == "2h30m"
    keys.use("Start again with menus")
    keys.press("Control+z", "Control+z", "Control+z", "Control+z")
    assert len(saved("workflows", "finish", "steps")) == 1

    keys.use("Delete", "Shift+Tab")
    keys.press("Control+z")
    assert saved("workflows", "finish")
