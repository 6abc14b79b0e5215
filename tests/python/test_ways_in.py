"""The command line, the API and the dashboard give a function its exact arguments, and show them."""

import json
import runpy
import subprocess
import sys
from contextlib import closing

import pytest
from support.dashboard import client_of, open_page

from treadle.web.backend import Backend
from treadle.web.dashboard import Dashboard
from treadle.web.server import create_site

PROGRAM = """
from datetime import datetime
from pydantic import BaseModel, Field
from treadle import App, Run

app = App()

class Patch(BaseModel):
    bio: str | None = None
    language: str = "en"
    id: int = 0

@app.transaction(expose="token")
def show(run: Run, id: int, at: datetime, patch: Patch, note: str | None = "", ids: list[int] | None = None) -> str:
    return repr([id, at.microsecond, patch.model_dump(), note, ids])

@app.transaction(expose="token")
def echo(run: Run, patch: Patch) -> Patch:
    return patch

@app.transaction(expose="token")
def nothing(run: Run) -> list[int] | None:
    return None

class Event(BaseModel):
    kind: str
    count: int = Field(1, gt=0)

@app.transaction(expose="public")
def record(run: Run, event: Event) -> None: ...

@app.transaction(expose="public", webhook={"body": "event"})
def hook(run: Run, event: Event) -> None: ...
"""
LONG = 1234567890123456789
GIVEN = {"id": LONG, "at": "2027-01-01T00:00:00.123456Z", "patch": {"bio": "", "id": -LONG}}
TYPED = {name: json.dumps(value).strip('"') for name, value in GIVEN.items()}
SEEN = repr([LONG, 123456, {"bio": "", "language": "en", "id": -LONG}, "", None])

pytestmark = pytest.mark.parametrize("database", ["sqlite"])


def test_the_command_line(tmp_path, database):
    def treadle(*words):
        line = [sys.executable, "-m", "treadle", *words]
        return subprocess.run(line, cwd=tmp_path, check=True, capture_output=True, text=True).stdout

    (tmp_path / "app.py").write_text(PROGRAM)
    assert json.loads(treadle("run", "show", *map("=".join, TYPED.items()), "--json"))["result"] == SEEN
    shown = json.loads(treadle("runs", "run-1", "--json"))["arguments"]
    assert shown == GIVEN | {"note": "", "ids": None}
    assert str(LONG) in treadle("runs", "run-1")


@pytest.fixture
def engine(tmp_path, database):
    (tmp_path / "app.py").write_text(PROGRAM)
    with runpy.run_path(str(tmp_path / "app.py"))["app"] as app:
        app.engine.load()
        yield app.engine


def test_the_api(engine):
    token = engine.auth.create_token("full", None)
    with closing(Backend(engine, works=True)) as backend, client_of(create_site(backend)) as client:

        def call(name, **data):
            reply = client.post(f"/api/1.1/wf/{name}", json=data, headers={"Authorization": f"Bearer {token}"})
            return reply.raise_for_status().json()["response"]

        assert call("show", **GIVEN) == {"result": SEEN}
        assert call("echo", patch=GIVEN["patch"]) == GIVEN["patch"] | {"language": "en"}
        assert call("nothing") == {"result": None}


@pytest.mark.parametrize("works", [True, False])
@pytest.mark.parametrize(("event", "named"), [({}, "`kind`"), ({"kind": "paid", "count": 0}, "`count`")])
def test_the_api_refuses_what_a_model_does_but_keeps_a_webhooks_event(engine, works, event, named):
    headers = {"Authorization": f"Bearer {engine.auth.create_token('full', None)}"}
    with closing(Backend(engine, works=works)) as backend, client_of(create_site(backend)) as client:
        for path, body in [
            ("wf/record", {"event": event}),
            ("jobs", {"workflow": "record", "with": {"event": event}}),
            ("jobs", {"workflow": "record", "for_each": {"event": [{"kind": "paid"}, event]}}),
        ]:
            reply = client.post(f"/api/1.1/{path}", json=body, headers=headers)
            assert reply.status_code == 400 and named in reply.json()["body"]["message"]
        assert not engine.jobs()
        if works:
            assert client.post("/api/1.1/wf/hook", json=event).status_code == 202
            assert engine.job("job-1").state == "held"


def test_the_dashboard(engine):
    with closing(Dashboard(engine)) as dashboard, client_of(dashboard) as client:
        client.get(dashboard.sign_in_path())
        form = open_page(client, "/workflows/show")
        form.press("Run", {f"value:{name}": text for name, text in TYPED.items()})
        engine.follower("job-1").run()
        assert engine.job("job-1").result == SEEN
        for path in ("/runs/run-1", "/jobs/job-1"):
            page = open_page(client, path)
            assert page.status == 200 and f"id {LONG}" in page.text
