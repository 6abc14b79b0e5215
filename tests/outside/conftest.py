import io
import textwrap
from dataclasses import dataclass
from datetime import UTC, datetime

import pytest
from ruamel.yaml import YAML
from support.web import WebServer

from treadle.definition import load
from treadle.outside import Environment, FakeCaller, LiveCaller

NOW = datetime(2027, 1, 31, 9, tzinfo=UTC)


@dataclass
class Values:
    """The context of a run that reads no things."""

    values: dict
    now: datetime = NOW
    scheduled: datetime = NOW
    user: str | None = None


class OneStep:
    """An app with one outside step. Each value that is passed becomes a parameter of the type that it has."""

    def __init__(self, folder):
        self.folder, self.environ, self.top = folder, {}, ""
        self._caller = None

    @property
    def caller(self):
        self._caller = self._caller or LiveCaller(self.folder, Environment(self.folder, self.environ))
        return self._caller

    def simulate(self, replies=None, name="replies.yaml"):
        if replies is not None:
            (self.folder / name).write_text(textwrap.dedent(replies), encoding="utf-8")
        self._caller = FakeCaller(Environment(self.folder, self.environ), replies and self.folder / name)
        return self._caller

    def load(self, kind, keys, values=()):
        types = {
            str: "text",
            type(None): "text",
            float: "number",
            bool: "yes/no",
            tuple: "list of text",
            datetime: "date",
        }
        workflow = {"steps": [{kind: keys}]}
        if values:
            workflow["parameters"] = {name: types[type(value)] for name, value in values.items()}
        text, yaml = io.StringIO(), YAML()
        yaml.dump({"workflows": {"call": workflow}}, text)
        (self.folder / "app.yaml").write_text(f"{textwrap.dedent(self.top)}\n{text.getvalue()}", encoding="utf-8")
        self.definition = load(self.folder, self.environ)
        self.context = Values(dict(values))
        return self.definition.workflows["call"].steps[0].action

    def prepare(self, kind, values=(), key="run7-1", **keys):
        action = self.load(kind, keys, values)
        return self.caller.prepare(action, self.context, self.definition, key).call

    def http(self, url, values=(), **keys):
        return self.prepare("http", values, url=url, **keys)()

    def email(self, values=(), **keys):
        return self.prepare("email", values, **{"to": "ada@example.com", "subject": "Hi", "body": "Hello", **keys})()

    def restart(self):
        self.caller.close()
        self._caller = None


@pytest.fixture
def step(tmp_path):
    one = OneStep(tmp_path)
    yield one
    one.restart()


@pytest.fixture
def other_web():
    with WebServer() as server:
        yield server
