"""What every store must do. A database joins the suite through `opener`; only test_sqlite*.py know which one it is."""

import json
import textwrap
from contextlib import ExitStack, closing
from functools import partial

import pytest
from support.harness import START

from treadle.app import VirtualClock
from treadle.definition import load
from treadle.store import Store

TYPES = """
options:
  Status: [Open, Done]
types:
  Project:
    name: text
    code: {type: text, unique: yes}
  Task:
    name: text
    rank: number
    due: date
    done: yes/no
    status: Status
    upload: file
    project: Project
    parent: Task
    tags: list of text
    scores: list of number
    days: list of date
    flags: list of yes/no
    projects: list of Project
    needs: list of Task
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data" / "treadle.db"


@pytest.fixture
def opener(path, environ):
    """Called with a clock or without, it opens this test's database, which starts empty. It can go to a process."""
    return partial(Store, environ.get("TREADLE_DATABASE_URL") or path)


@pytest.fixture
def clock():
    return VirtualClock(START)


@pytest.fixture
def connect(opener, clock):
    """Returns another connection, as another process would have."""
    with ExitStack() as stack:
        yield lambda: stack.enter_context(closing(opener(clock)))


@pytest.fixture
def schema_of(tmp_path):
    """Takes an app's text, or its `types` as a dictionary."""

    def schema_of(app):
        text = textwrap.dedent(app) if isinstance(app, str) else json.dumps({"types": app}, ensure_ascii=False)
        (tmp_path / "app.yaml").write_text(text, encoding="utf-8")
        return load(tmp_path, {}).schema

    return schema_of


@pytest.fixture
def schema(schema_of):
    return schema_of(TYPES)


@pytest.fixture
def store(connect, schema):
    store = connect()
    with store.write() as tx:
        tx.catalog.follow(schema)
    return store
