"""Who may edit, and how a folder with no app gets one."""

import shutil
from itertools import product

import httpx
import pytest
from support.command import PATIENCE, Command
from support.dashboard import client_of, open_page
from support.editor import APP, Tab, step
from support.processes import wait_until
from support.serving import ServerProcess

from treadle.app.model import TokenLimits
from treadle.cli import main
from treadle.editing.drafts.draft import Draft
from treadle.python.opening import open_engine
from treadle.web.editor.edits import EDITS

EDIT = {"do": "set", "path": '["settings","timezone"]', "value": "Asia/Tokyo"}
WRITERS = "/editor/edit", "/editor/live", "/editor/assist", "/editor/preview"


def test_without_the_flag_there_is_no_editor(editing):
    client = editing(edits=False)
    assert "/editor" not in client.get("/workflows/plan").text
    token = {"Authorization": f"Bearer {client.app.auth.create_token('full', None)}"}
    client.cookies.clear()
    assert {client.post(path, data=EDIT, headers=token).status_code for path in WRITERS} == {404}
    assert client.get("/editor", headers=token).status_code == 404
    assert not (client.file.parent / ".treadle" / "draft").exists()


def test_only_the_signed_in_may_edit_and_only_from_its_own_pages(editing):
    tab = editing()
    limited = tab.app.auth.create_token("reader", TokenLimits(types=("Task",)))
    edit = EDIT | {"revision": tab.root["data-revision"]}
    with client_of(tab.site) as stranger:
        for headers in {}, {"Authorization": f"Bearer {limited}"}:
            assert {stranger.post(path, data=edit, headers=headers).status_code for path in WRITERS} == {401}
            assert stranger.get("/editor/workflows/plan", headers=headers).status_code == 401
    assert {tab.client.post(path, data=edit).status_code for path in WRITERS} == {403}
    foreign = {"Sec-Fetch-Site": "cross-site"}
    assert tab.client.post(WRITERS[0], data=edit | {"csrf": tab.root["data-csrf"]}, headers=foreign).status_code == 403
    assert not Draft(tab.file.parent).state().is_changed
    assert "default-src 'none'" in tab.client.get("/editor/workflows/plan").headers["content-security-policy"]


def test_an_edit_of_a_place_that_is_not_there_is_no_fault(editing):
    tab, paths = editing(), [(), ("workflows",), ("workflows", 3), step(9), step(0, "set", 1), step(0, "create", "x")]
    for do, path in product(EDITS, paths):
        revision = Draft(tab.file.parent).state().revision
        assert tab.post("/editor/edit", path, do=do, value="1", revision=revision).status_code < 500, (do, path)
    assert tab.file.read_text() == APP


def test_serve_edit_begins_an_app_in_an_empty_folder(tmp_path):
    with ServerProcess(tmp_path, APP, {}) as server:
        server.app.close()
        shutil.rmtree(tmp_path / ".treadle")
        (tmp_path / "app.yaml").unlink()
        server.start("--edit")
        with httpx.Client(base_url=server.url, follow_redirects=True, trust_env=False) as client:
            assert client.get(server.said["sign_in"]).url.path == "/editor/workflows"
            tab = Tab(client)
            assert "No workflows yet" in tab.text
            tab.do("add", ("workflows",), "greet")
            tab.do("insert", step(0, workflow="greet"), "stop")
            tab.make_live()
            assert "End" in client.get("/workflows/greet").text
    assert (tmp_path / "app.yaml").read_text().endswith("workflows:\n  greet:\n    steps:\n      - stop: yes\n")


@pytest.mark.parametrize("was_loaded", [False, True])
def test_serve_edit_opens_on_files_with_problems_and_loads_them_once_mended(tmp_path, was_loaded):
    with ServerProcess(tmp_path, APP, {}) as server:
        server.app.load()
        server.app.close()
        if not was_loaded:
            shutil.rmtree(tmp_path / ".treadle")
        (tmp_path / "app.yaml").write_text(APP.replace("rank > 1", "rnak > 2"))
        assert main(["serve", "--port", "0", "--app", str(tmp_path)]) == 2
        server.start("--edit")
        with httpx.Client(base_url=server.url, follow_redirects=True, trust_env=False) as client:
            client.get(server.said["sign_in"])
            tab = Tab(client)
            assert "1 problem" in tab.text and "The app's files have problems" in tab.text
            assert client.get("/workflows/plan").status_code == (200 if was_loaded else 404)
            tab.set(step(1, "only_when"), "rank > 2")
            tab.make_live()
            assert "rank &gt; 2" in client.get("/workflows/plan").text


DOUBLE = """\
import treadle

app = treadle.App()


@app.transaction
def double(run: treadle.Run, n: float) -> float:
    return n * 2
"""


@pytest.mark.parametrize("was_loaded", [False, True])
def test_serve_edit_opens_on_problems_beside_python_and_runs_its_functions(tmp_path, was_loaded):
    def doubled():
        open_page(client, "/workflows/double").press("Run", {"value:n": "4"})
        with open_engine(tmp_path) as app:
            wait_until(lambda: {run.state for run in app.runs()} == {"done"})

    with ServerProcess(tmp_path, APP, {}) as server:
        server.app.close()
        shutil.rmtree(tmp_path / ".treadle")
        server.write(DOUBLE, "app.py")
        if was_loaded:
            with open_engine(tmp_path) as app:
                app.load()
        server.write(APP.replace("rank > 1", "rnak > 2"))
        server.start("--edit", "--no-reload")
        with httpx.Client(base_url=server.url, follow_redirects=True, trust_env=False) as client:
            client.get(server.said["sign_in"])
            tab = Tab(client)
            assert "1 problem" in tab.text and "double" in tab.text
            if was_loaded:
                doubled()
            tab.set(step(1, "only_when"), "rank > 2")
            tab.make_live()
            doubled()


@pytest.mark.parametrize("mistake", ["1 / 0", "@app.transaction(parallel='no')\ndef odd(run: treadle.Run): pass"])
def test_serve_edit_refuses_python_that_has_problems_itself(tmp_path, capsys, mistake):
    (tmp_path / "app.py").write_text(f"{DOUBLE}{mistake}\n")
    with Command(tmp_path, capsys) as treadle:
        treadle.write(APP)
        process = treadle.spawn("serve", "--edit", "--port", 0)
        assert process.wait(PATIENCE) == 2 and "app.py:9" in process.stderr.read()


def test_a_blank_app_never_replaces_the_one_in_a_database(editing, capsys):
    tab = editing()
    tab.file.unlink()
    assert main(["serve", "--edit", "--port", "0", "--app", str(tab.file.parent)]) == 2
    assert "already holds an app" in capsys.readouterr().err
    assert not tab.file.exists()
