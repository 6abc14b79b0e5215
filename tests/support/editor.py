"""The editor as its scripts use it: over HTTP, by the edits that its pages name. And what a user does in a browser."""

import json
from html.parser import HTMLParser

from support.dashboard import Page
from support.processes import wait_until

BLANK = "settings:\n  timezone: UTC\n"
APP = """\
# The shop.
settings:
  email: {from: app@example.com, server: outbox}
options:
  Status: [Open, Done]
types:
  Task:
    name: text  # as the customer wrote it
    rank: {type: number, index: yes}
    status: {type: Status, default: Open}
    note: text
workflows:
  plan:
    parameters:
      title: text
      rank: {type: number, default: 1}
    steps:
      # First the task.
      - create: Task
        set:
          name: '${title}'
          rank: ${rank}
      # Then tell someone.
      - email:
          to: you@example.com
          subject: Made ${result of step 1's name}
        only_when: rank > 1

  finish:
    parameters: {task: Task}
    steps:
      - {change: task, set: {status: Done}}
"""
PLAN = ("workflows", "plan")


def step(index, *rest, workflow="plan"):
    return ("workflows", workflow, "steps", index, *rest)


class _Elements(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.all, self._inside = [], None
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        element = {name: value or "" for name, value in attributes} | {"tag": tag}
        self.all.append(element)
        if tag in ("textarea", "select"):
            self._inside = element | {}
            self.all[-1] = self._inside
            self._inside.update(value="", choices=[])
        elif tag == "option" and self._inside:
            self._inside["choices"].append(element["value"])
            self._inside["value"] = element["value"] if "selected" in element else self._inside["value"]

    def handle_endtag(self, tag):
        if tag in ("textarea", "select"):
            self._inside = None

    def handle_data(self, data):
        if self._inside and self._inside["tag"] == "textarea":
            self._inside["value"] += data.removeprefix("\n")


class Tab:
    """One page of the editor. It makes only the edits that the page offers, and then shows the reply."""

    def __init__(self, client):
        self.client = client
        self.go("/editor")

    def go(self, address, **query):
        return self._show(self.client.get(address, params=query or None))

    def open(self, *path):
        is_named = path[0] not in ("settings", "constants") and len(path) > 1
        return self.go("/editor/" + "/".join(path[: 1 + is_named]), at=json.dumps(path))

    def find(self, do, path=None):
        wanted = None if path is None else list(path)
        found = (each for each in self.elements if each.get("data-do") == do)
        return next((each for each in found if json.loads(each.get("data-path", "null")) == wanted), None)

    def field(self, *path):
        return self.find("set", path)

    def do(self, do, path=None, value=None, **more):
        """Returns the reply's status. A refusal leaves the page as it is, and its words in `refusal`."""
        element = self.find(do, None if do == "insert" and path[-2] == "steps" else path)
        assert element, f"The page has no `{do}` for {path}"
        value = element.get("data-value", "") if value is None else value
        reply = self.post(element.get("data-to", "/editor/edit"), do=do, path=path or (), value=value, **more)
        if reply.is_success:
            self._show(reply).until_live()
        else:
            self.refusal = Page(self.client, reply).text
        return reply.status_code

    def set(self, path, value, **more):
        self.open(*path)
        assert self.do("set", path, value, **more) == 200, self.refusal

    def post(self, address, path=(), **values):
        sent = {"csrf": self.root["data-csrf"], "revision": self.root["data-revision"], "back": self.address}
        return self.client.post(address, data=sent | {"path": json.dumps(path)} | values)

    def make_live(self):
        self.go("/editor/live")
        assert self.find("live"), self.text
        assert self.do("live") == 200, self.refusal

    def until_live(self):
        """Asks for the page again, as its script does, for as long as the draft is going live."""
        if self._is_going_live():
            wait_until(lambda: not self.go(self.address)._is_going_live())
        return self

    def _is_going_live(self):
        return any("data-going-live" in each for each in self.elements)

    def _show(self, reply):
        assert reply.status_code == 200, Page(self.client, reply).text
        self.page, self.address = Page(self.client, reply), reply.url.raw_path.decode()
        self.text, self.elements = self.page.text, _Elements(reply.text).all
        self.root = next(each for each in self.elements if each.get("id") == "editor")
        return self


def settled(page):
    """Waits until every edit has been saved and drawn."""
    page.locator("#editor:not([aria-busy=true])").wait_for()


def click(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).first.click()
    settled(page)


def pick(page, *labels):
    """Chooses from the list of the expression field that has the focus."""
    for label in labels:
        page.locator(".assist[aria-busy=false] .suggestions").get_by_role(
            "option", name=label, exact=True
        ).first.click()


def in_panel(page, name):
    page.locator(".assist[aria-busy=false]").get_by_role("button", name=name, exact=True).click()


def field(page, label):
    return page.get_by_label(label, exact=True)


def add(page, noun, name):
    field(page, f"Name of a new {noun}").fill(name)
    page.keyboard.press("Enter")
    settled(page)


def add_step(page, title):
    click(page, "Add a step")
    page.get_by_role("dialog").get_by_role("button", name=title).first.click()
    settled(page)


def make_live(page):
    click(page, "Make live…", "link")
    click(page, "Make live")
    page.get_by_role("heading", name="Your changes are live").wait_for()
