"""Bubble's Python clients as they are published, and Schemathesis."""

import asyncio
import os
import shutil
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import bubble_client
import pytest
import requests
import schemathesis
from bubble_api import BubbleClient, Field

APP = """
    settings:
      data_api: [Task]
      api: {public_rate: 10000/s}
    options:
      Status: [Open, Done]
    shapes:
      Event: {id: text, at: date, inner: Event, tasks: list of Task}
    types:
      Task: {n: number, name: text, is done: yes/no, due: date, status: Status, tags: list of text, parent: Task}
    workflows:
      double:
        expose: token
        only_when: n is not 0
        parameters: {n: number, task: {type: Task, optional: yes}, days: {type: list of date, optional: yes}}
        steps:
          - {create: Task, set: {n: "${n * 2}"}, as: made}
          - return: {twice: "${n * 2}", task: "${made}", days: "${days}"}
      look up:
        expose: public
        method: GET
        parameters: {status: {type: Status, optional: yes}, numbers: {type: list of number, optional: yes}}
        steps: [{return: {tasks: "${search for Task(status = status):items until# 2}"}}]
      hook:
        expose: public
        once_per: event's id
        parameters: {event: Event, kind: {type: text, optional: yes}}
        webhook: {body: event, headers: {kind: X-Kind}}
        steps: [{return: {event: "${event}"}}]
"""
LOCAL = {"no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1"}


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    for name, value in LOCAL.items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize("version", ["live", "test"])
def test_bubble_api(serve, version):
    served = serve(APP, prefix="" if version == "live" else "/version-test")
    client = BubbleClient(served.url, served.token, bubble_version=version)
    task = client.create("task", {"n": 1, "name": "2.2.6 test", "is done": True})
    assert client.get("task", task)["n"] == 1
    client.update_object("task", task, {"n": 2})
    since = Field("Created Date") > datetime(2020, 1, 1, tzinfo=UTC)
    constraints = [Field("n") == 2, Field("is done") == True, Field("name").text_contains(" test"), since]  # noqa: E712
    assert [found["_id"] for found in client.get_objects("task", constraints)] == [task]
    client.replace_object("task", task, {"n": 3})
    assert "name" not in client.get("task", task)
    client.delete("task", task)
    with pytest.raises(requests.HTTPError):
        client.get("task", task)
    assert len(client.create("task", [{"n": n} for n in range(250)])) == 250
    assert [found["n"] for found in client.get_objects("task", [Field("n") > 9])] == list(range(10, 250))
    assert client.count_objects("task") == 250
    assert client.run_workflow("double", {"n": 21})["twice"] == 42


def test_bubble_client(serve):
    served = serve(APP)
    bubble_client.configure(served.url, served.token)
    BubbleClient(served.url, served.token, bubble_version="live").create("task", [{"n": n} for n in range(104)])

    class Task(bubble_client.BubbleThing):
        pass

    async def use():
        task = await Task(n=104, Slug="task").post()
        task = await Task.get_one(task._id)
        task.n = 500
        await task.put()
        equal = [{"key": "n", "constraint_type": "equals", "value": 500}]
        assert [(found._id, found.slug) async for found in Task.get(constraints=equal)] == [(task._id, "task")]
        assert [found.n async for found in Task.get()] == [*range(104), 500]
        assert await Task.count() == 105

    asyncio.run(use())


def test_bubble_data_api_client(serve):
    """It needs a newer Python than Treadle does: name one that has it in BUBBLE_CLIENT_PYTHON, or put it on PATH."""
    python = os.environ.get("BUBBLE_CLIENT_PYTHON")
    if not python:
        found = filter(None, [sys.executable, *map(shutil.which, ("python3.14", "python3.13", "python3.12"))])
        probe = ["-c", "import bubble_data_api_client"]
        python = next(
            (each for each in found if not subprocess.run([each, *probe], capture_output=True).returncode), ""
        )
    if not python:
        assert not os.environ.get("CI"), "CI skips nothing, and no Python has bubble-data-api-client"
        pytest.skip("No Python with bubble-data-api-client was found. Set BUBBLE_CLIENT_PYTHON.")
    served = serve(APP)
    script = Path(__file__).with_name("data_api_client.py")
    done = subprocess.run([python, script, served.url, served.token], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert served.eval("search for Task:count") == 2400


def test_schemathesis_finds_no_server_error_and_no_reply_outside_the_schema(serve):
    served = serve(APP)
    schemathesis.openapi.from_dict(served.api.get("openapi.json").json()).validate()
    options = {
        "--header": f"Authorization: Bearer {served.token}",
        "--checks": "not_a_server_error,content_type_conformance,response_schema_conformance",
        "--phases": "coverage,fuzzing",
        "--max-examples": "10",
        "--seed": "1",
        "--generation-database": "none",
        "--suppress-health-check": "all",
    }
    # It would send one key with most of its creates, and they would be refused before their values were tried.
    served.write(
        """
        [[operations]]
        include-operation-id-regex = "^data.create"
        parameters = {"header.Idempotency-Key" = ""}
        """,
        "schemathesis.toml",
    )
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{served.url}/api/1.1/openapi.json"]
    words = [word for option in options.items() for word in option]
    done = subprocess.run([*command, *words], capture_output=True, text=True, cwd=served.folder)
    assert done.returncode == 0, done.stdout + done.stderr
    assert served.eval("search for Task:count") > 20
