"""Follows docs/tutorial.md from an empty folder to its last line. `make pictures` also takes its pictures."""

import json
import os
import re
import shlex
import subprocess
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from playwright.sync_api import expect
from support.browsing import signed_in_page
from support.command import PATIENCE, Command
from support.editor import field, pick, settled

from treadle.app import Engine
from treadle.cli import main

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "tutorial.md").read_text(encoding="utf-8")
BLOCK = re.compile(r"(?:(as|last line of)\s`([\w/]+\.yaml)`:\n\n)?```(yaml|console)\n(.*?)```", re.DOTALL)
STEP_OR_PICTURE = re.compile(r"^(?:\d+\. |!\[).*", re.MULTILINE)
MARKED = re.compile(r"\*\*(.+?)\*\*|`(.+?)`|\(tutorial/(\w+)\.png\)")


class Reader:
    """Does what the numbered steps say. Each word that it clicks or types must be the next that they mark."""

    def __init__(self, page):
        self.page = page
        self.unread = ["".join(found) for line in STEP_OR_PICTURE.findall(PAGE) for found in MARKED.findall(line)]

    @contextmanager
    def reading(self, *words):
        assert [self.unread.pop(0) for _ in words] == list(words)
        yield
        if self.page.locator("#editor").count():
            settled(self.page)

    def click(self, *texts, within="main"):
        for text in texts:
            with self.reading(text):
                named = re.compile(rf"^\W*{re.escape(text)}( |$)")
                place = self.page.locator("dialog[open]" if self.page.locator("dialog[open]").count() else within)
                place.get_by_role("button", name=named).or_(place.get_by_role("link", name=named)).first.click()

    def add(self, noun, name):
        with self.reading(name):
            field(self.page, f"Name of a new {noun}").fill(name)
            self.page.keyboard.press("Enter")

    def choose(self, control, label):
        with self.reading(label):
            control.select_option(label=label)

    def fill(self, control, text):
        with self.reading(text):
            control.fill(text)

    def enter(self, label):
        with self.reading(label):
            field(self.page, label).click()

    def type(self, text):
        with self.reading(text.strip()):
            self.page.keyboard.type(text)

    def pick(self, label):
        with self.reading(label):
            pick(self.page, label)

    def done(self):
        self.click("Done", within=".assist[aria-busy=false]")

    def insert(self, *labels):
        self.click("Insert dynamic data")
        for label in labels:
            self.pick(label)
        self.done()

    def picture(self, name, height):
        with self.reading(name):
            if os.environ.get("TAKE_PICTURES"):
                self.page.mouse.move(0, 0)
                self.page.evaluate("scrollTo(0, 0)")
                clip = {"x": 0, "y": 52, "width": self.page.viewport_size["width"], "height": height}
                self.page.screenshot(path=DOCS / "tutorial" / f"{name}.png", clip=clip, animations="disabled")


def build_a_type(you, page):
    you.click("Data types")
    you.add("data type", "Task")
    you.add("field", "name")
    you.add("field", "done")
    you.choose(field(page, "Type of done"), "yes/no")


def build_a_loop(you, page):
    you.click("Workflows")
    you.add("workflow", "create_tasks")
    you.click("Count up to")
    with you.reading("Default", "total"):
        you.fill(page.locator(":focus"), "100")
    with you.reading("i"):
        you.fill(field(page, "Name of i"), "current")
    you.click("Add a step", "Create a new thing")
    you.choose(field(page, "Type"), "Task")
    you.enter("name")
    you.type("Task ")
    you.insert("current")
    expect(page.locator("#outlook")).to_contain_text("provably ends")
    expect(page.locator("#cost")).to_contain_text("units a run")
    you.picture("loop", 880)

    you.click("Try it")
    with you.reading("total"):
        you.fill(page.locator("#trial-form").get_by_label("total"), "3")
    you.click("Try it", within="main form")
    expect(page.locator("main")).to_contain_text("Task 1")
    you.picture("trial", 745)
    you.click("Make live…", "Make live", "Run create_tasks…", "Run")
    expect(page.locator("h1")).to_have_text("create_tasks done")


def build_a_list(you, page):
    you.click("Editor", within="body")
    you.add("workflow", "report")
    you.click("Start")
    you.add("parameter", "finished")
    you.choose(field(page, "Type of finished"), "number")
    you.click("Add a step", "Send an email")
    you.enter("To")
    you.type("me@example.com")
    you.enter("Subject")
    you.insert("finished")
    you.type(" tasks are finished")

    you.click("+ New workflow")
    you.add("workflow", "finish")
    you.click("For all at once")
    you.enter("For each")
    with you.reading("+ Add a constraint"):
        you.choose(field(page, "Add a constraint"), "done")
    expect(field(page, "For each")).to_have_value("search for Task(done = )")
    you.pick("no")
    expect(page.locator(".preview")).to_contain_text("100")
    you.picture("search", 840)
    you.done()
    you.click("+ When all have ended")
    you.choose(page.get_by_role("group", name="When all have ended").get_by_role("combobox"), "report")
    you.enter("finished")
    you.insert("job", "done")
    you.click("Open", "Add a step", "Make changes to a thing")
    you.pick("task")
    you.done()
    you.enter("done")
    you.pick("yes")
    you.click("Make live…", "Make live")
    expect(page.locator("h1")).to_have_text("Your changes are live")


def use_the_editor(page):
    page.set_viewport_size({"width": 1140, "height": 960})
    you = Reader(page)
    for build in build_a_type, build_a_loop, build_a_list:
        build(you, page)
    assert you.unread == []


def use_the_dashboard(page):
    expect(page.get_by_role("row").filter(has_text="finish_each").get_by_role("button", name="Pause")).to_be_visible()
    expect(page.get_by_role("link", name="Editor")).to_have_count(0)
    page.get_by_role("link", name="Jobs", exact=True).click()
    expect(page.locator("main")).to_contain_text("create_tasks")


def serve(words, browser, monkeypatch, capsys):
    with Command(Path.cwd(), capsys) as treadle:
        process = treadle.spawn(*words, "--port", 0, "--json")
        site = json.loads(process.stdout.readline())["url"]
        with (
            Engine(Path.cwd(), environ={}) as app,
            monkeypatch.context() as patches,
            signed_in_page(browser, SimpleNamespace(site=site, app=app), patches) as page,
        ):
            use_the_editor(page) if "--edit" in words else use_the_dashboard(page)
        process.terminate()
        assert process.wait(PATIENCE) == 0


def put(how, name, block):
    """A YAML block is a new file, a file's new last line, or what the editor wrote."""
    if not how:
        written = Path("app.yaml").read_text()
        assert written[written.index("types:") :] == block
        return
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    kept = [] if how == "as" else path.read_text().splitlines(keepends=True)[:-1]
    path.write_text("".join([*kept, block]))


def test_the_tutorial(browser, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    served = []
    for how, name, kind, block in BLOCK.findall(PAGE):
        if kind == "yaml":
            put(how, name, block)
            continue
        for example in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            line, *shown = example.splitlines()
            program, *words = shlex.split(line)
            if program == "cd":
                monkeypatch.chdir(*words)
            elif words[0] == "serve":
                serve(words, browser, monkeypatch, capsys)
                served.append(words)
            elif program == "treadle":
                assert main(words) == (1 if re.search(r"\) (has failed|is held)", example) else 0), line
            else:
                print(subprocess.check_output(line, shell=True, text=True))
            said = capsys.readouterr()
            assert [each for each in (said.out + said.err).splitlines() if each in shown] == shown, said
    assert served == [["serve", "--edit"], ["serve"]]
