"""Making a draft live in a real `treadle serve --edit`: beside its worker and another, and when it is killed."""

import subprocess
import sys

import httpx
import pytest
from support.editor import Tab
from support.processes import wait_until
from support.serving import ServerProcess
from support.web import PATIENCE

from treadle.editing.drafts.draft import Draft
from treadle.python.opening import open_engine

APP = """
    options:
      Status: [Open, Done]
    types:
      Task: {name: text, size: text, status: Status}
"""
WORKFLOWS = """
    workflows:
      count:
        parameters: {i: number, last: number}
        max_loops: none
        steps:
          - {create: Task, set: {name: "n${i}", size: "1", status: Open}}
          - {schedule: count, with: {i: "${i + 1}", last: "${last}"}, after: 0.02s, only_when: i < last}
"""
KILL = """
    import os
    import treadle
    from treadle import fault_points

    app = treadle.App()
    seen = []
    if "SERVER_TO_KILL" in os.environ:
        fault_points.{}.append(lambda: seen.append(1) or len(seen) < {} or os.kill(os.getpid(), 9))
"""
TASK = ("types", "Task")


@pytest.fixture
def server(tmp_path, environ, monkeypatch):
    for name, value in environ.items():
        monkeypatch.setenv(name, value)
    with ServerProcess(tmp_path, APP, environ | {"SERVER_TO_KILL": "yes"}) as server:
        (tmp_path / "workflows").mkdir()
        server.write(WORKFLOWS, "workflows/count.yaml")
        yield server


def open_tab(server):
    client = httpx.Client(base_url=server.url, timeout=PATIENCE, trust_env=False, follow_redirects=True)
    server.enter_context(client).get(server.app.auth.sign_in_path())
    return Tab(client)


def change_the_data(tab):
    tab.open(*TASK).do("rename", (*TASK, "name"), "title")
    tab.set((*TASK, "size"), "number")
    tab.set(("options", "Status", 0), "New")


def test_a_loop_goes_on_through_a_change_of_its_type(server):
    tab = open_tab(server.start("--edit"))
    line = [sys.executable, "-m", "treadle", "work", "--app", str(server.folder)]
    worker = server.enter_context(subprocess.Popen(line, stderr=subprocess.DEVNULL))
    server.callback(worker.kill)
    with open_engine(server.folder) as app:
        job = app.schedule("count", {"i": 1, "last": 10**6}).job
        wait_until(lambda: app.status().alive == 2)
    change_the_data(tab)
    other = open_tab(server).go("/editor/live")
    assert "No waiting run is affected" in tab.go("/editor/live").text
    assert tab.do("live") == 200 and "Your changes are live" in tab.text
    assert other.do("live") == 200 and other.text == tab.text
    wait_until(lambda: "Loaded the changed app" in server.log)
    server.process.kill()  # the other worker, which began with the old files, carries on alone
    with open_engine(server.folder) as app:
        before = app.data.evaluate("search for Task:count")
        wait_until(lambda: app.data.evaluate("search for Task:count") > before + 2)
        app.cancel([job])
        titles = app.data.evaluate_as_json("search for Task(size = 1, status = Status.New)'s title")
        assert titles == [f"n{i + 1}" for i in range(int(app.data.evaluate("search for Task:count")))]
    assert "ERROR" not in server.log


@pytest.mark.parametrize(
    ("point", "count", "editor"),
    [("after_writing_files", 1, True), ("after_writing_files", 2, False), ("after_going_live", 1, False)],
)
def test_a_killed_server_leaves_the_change_to_be_finished_once(server, point, count, editor):
    server.write(KILL.format(point, count), "app.py")
    tab = open_tab(server.start("--edit"))
    with open_engine(server.folder) as app:
        server.ended(app.schedule("count", {"i": 1, "last": 2}).job)
    change_the_data(tab)
    for index, name in (0, "spare"), (1, "New"), (0, "Done"):  # a second swap would take the first back
        tab.set(("options", "Status", index), name)
    with pytest.raises(httpx.TransportError):
        tab.make_live()
    if editor:  # only it can write the remaining file
        del server.environ["SERVER_TO_KILL"]
        server.start("--edit")
    with open_engine(server.folder) as app:
        app.load()
        things = app.data.evaluate_as_json("search for Task")
    assert [(each["title"], each["size"], each["status"]) for each in things] == [("n1", 1, "Done"), ("n2", 1, "Done")]
    assert not Draft(server.folder).state().is_changed
    assert not list(server.folder.rglob(".treadle-*"))


def test_a_file_that_changes_on_disk_is_combined_with_a_pending_rename(server):
    tab = open_tab(server.start("--edit"))
    with open_engine(server.folder) as app:
        server.ended(app.schedule("count", {"i": 1, "last": 1}).job)
    change_the_data(tab)
    tab.go("/editor/live")
    server.write(APP + "      Note: {text: text}\n")
    wait_until(lambda: "Loaded the changed app" in server.log)
    assert tab.do("live") == 200 and "The draft did not go live. app.yaml changed on disk" in tab.text
    tab.go("/editor/live").do("merge")
    tab.make_live()
    with open_engine(server.folder) as app:
        assert app.data.evaluate("[search for Task:first item's size, search for Note:count]") == (1, 0)
        assert app.data.evaluate("search for Task:first item's title") == "n1"
