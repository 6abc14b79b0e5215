import textwrap
from contextlib import ExitStack

import pytest
from support.call_clock import CallClock
from support.harness import START

from treadle import App
from treadle.testing import Sandbox


@pytest.fixture
def new_app(tmp_path, environ):
    """Apps that share a folder and a database, as two deployments of one app do."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(App(tmp_path, environ=environ, **options))


@pytest.fixture
def app(new_app):
    return new_app()


@pytest.fixture
def call_clock(monkeypatch):
    monkeypatch.setattr("treadle.engine.worker.calls.perf_counter", clock := CallClock())
    return clock


@pytest.fixture
def url(tmp_path, environ):
    return environ.get("TREADLE_DATABASE_URL") or f"sqlite:///{tmp_path / 'shared.db'}"


@pytest.fixture
def sandbox(app, url, tmp_path):
    """Starts the app, or a later one on the same database, once its functions are declared."""
    with ExitStack() as stack:

        def enter(which=app, yaml=None):
            if yaml:
                (tmp_path / "app.yaml").write_text(textwrap.dedent(yaml), encoding="utf-8")
            return stack.enter_context(Sandbox(which, start=START, database_url=url))

        yield enter
