"""The dashboard over plain HTTP, used as a browser without JavaScript would: by its links and forms."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser

import httpx

SHOP = """
settings:
  allow_hosts: [127.0.0.1]
  email: {from: app@example.com, server: outbox}
types:
  Task:
    name: text
    rank: {type: number, index: yes}
    done: {type: yes/no, default: no}
    tags: list of text
workflows:
  create_tasks:
    parameters: {total: number, current: {type: number, default: 1}}
    steps:
      - create: Task
        as: task
        set: {name: "Task ${current}", rank: "${current}"}
      - change: task
        add: {tags: first}
        only_when: current is 1
      - schedule: create_tasks
        with: {total: "${total}", current: "${current + 1}"}
        only_when: current < total
  finish:
    parameters: {task: Task}
    steps:
      - fail: The task ranked ${task's rank} has no name.
        only_when: task's name is empty
      - change: task
        set: {done: yes}
  finish_all:
    steps:
      - schedule: finish
        for_each: search for Task(done = no)
        with: {task: "${this}"}
  remind:
    parameters: {note: text}
    steps:
      - email: {to: you@example.com, subject: "${note}", body: "Remember: ${note}"}
  runaway:
    max_loops: none
    rate: 50/s
    steps:
      - schedule: runaway
"""


class _InProcess(httpx.BaseTransport):
    """httpx's ASGI transport, for a client that does not await. The loop's own thread keeps clear of Playwright's."""

    def __init__(self, site):
        self._asgi, self._runner, self._thread = httpx.ASGITransport(site), asyncio.Runner(), ThreadPoolExecutor(1)

    def handle_request(self, request):
        request.read()
        return self._thread.submit(self._runner.run, self._send(request)).result()

    async def _send(self, request):
        reply = await self._asgi.handle_async_request(request)
        return httpx.Response(reply.status_code, headers=reply.headers, content=await reply.aread())

    def close(self):
        self._thread.submit(self._runner.close).result()
        self._thread.shutdown()


def client_of(site, address="http://localhost"):
    return httpx.Client(transport=_InProcess(site), base_url=address, follow_redirects=True, trust_env=False)


class Page(HTMLParser):
    def __init__(self, client, reply):
        super().__init__()
        self.client, self.status, self.source = client, reply.status_code, reply.text
        self.links, self.forms, self.rows, self.boxes, self.tags = [], [], [], [], set()
        self._words, self._open, self._form, self._select = [], [], None, None
        self.feed(reply.text)
        self.text = " ".join("".join(self._words).split())

    def follow(self, label):
        return open_page(self.client, next(link["href"] for link in self.links if label in link["text"]))

    def can_press(self, label):
        return any(button["text"].strip() == label for form in self.forms for button in form["buttons"])

    def press(self, label, values=None, files=None):
        """Sends the first form that has this button, with its own values and those given."""
        form, button = next((f, b) for f in self.forms for b in f["buttons"] if b["text"].strip() == label)
        data = {name: [each.get("value", each["text"]) for each in all] for name, all in form["fields"].items()}
        data |= (values or {}) | ({button["name"]: button["value"]} if "name" in button else {})
        return Page(self.client, self.client.post(button.get("formaction", form["action"]), data=data, files=files))

    def handle_starttag(self, tag, attributes):
        element = {name: value or "" for name, value in attributes} | {"text": "", "tag": tag}
        self.tags.add(tag)
        self._words.append(" " if tag in ("td", "th", "dt", "dd", "p", "li", "div", "ins", "del") else "")
        if tag in ("a", "button", "textarea", "tr"):
            self._open.append(element)
        if tag == "a":
            self.links.append(element)
        elif tag == "tr" and "id" in element:
            self.rows.append(element)
        elif tag == "form":
            self.forms.append(form := element | {"fields": {}, "buttons": []})
            self._form = form
        elif "form" in element:
            self.boxes += [element["value"]] if tag == "input" else []
        elif self._form and tag == "button":
            self._form["buttons"].append(element)
        elif self._form and "name" in element and element.get("type") not in ("checkbox", "file"):
            self._form["fields"].setdefault(element["name"], []).append(element)
            self._select = element if tag == "select" else None
        elif tag == "option" and self._select and ("selected" in element or "value" not in self._select):
            self._select["value"] = element.get("value", "")

    def handle_endtag(self, tag):
        if self._open and self._open[-1]["tag"] == tag:
            element = self._open.pop()
            if tag == "textarea":
                element["text"] = element["text"].removeprefix("\n").replace("\n", "\r\n")
        if tag == "form":
            self._form = None

    def handle_data(self, data):
        self._words.append(data)
        for element in self._open:
            element["text"] += data


def open_page(client, path, **query):
    return Page(client, client.get(path, params=query or None))
