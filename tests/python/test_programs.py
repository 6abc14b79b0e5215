"""The two examples, and the command line on apps that are written in Python, as real processes."""

import asyncio
import json
import os
import runpy
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack

import httpx
import pytest
import sqlalchemy as sa
from support.harness import EXAMPLES
from support.processes import wait_until

from treadle.app import Engine

ADDER = """\
from treadle import App

app = App()

@app.call
def add(a: int, b: int = 1) -> int:
    return a + b
"""


@pytest.fixture
def python(tmp_path, environ):
    """Starts Python in the test's folder."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("TREADLE_")} | environ
    with ExitStack() as stack:

        def start(*arguments, **more):
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            process = subprocess.Popen([sys.executable, *arguments], cwd=tmp_path, env=variables | more, **pipes)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def treadle(python):
    def command(*arguments, code=0):
        process = python("-P", "-m", "treadle", *arguments, "--json")
        out, errors = process.communicate()
        assert (process.returncode, "Traceback" in errors) == (code, False), errors
        return json.loads(out) if code == 0 else errors

    return command


@pytest.fixture
def service(tmp_path, url, monkeypatch):
    shutil.copy(EXAMPLES / "backfill/app.py", tmp_path)
    monkeypatch.delenv("TREADLE_DATABASE_URL", raising=False)
    monkeypatch.setenv("DATABASE_URL", url.replace("postgresql://", "postgresql+psycopg://"))
    names = runpy.run_path(str(tmp_path / "app.py"))
    yield names
    names["app"].close()
    names["engine"].dispose()


def credits(service):
    with service["engine"].connect() as connection:
        column = service["User"].credits
        return dict(connection.execute(sa.select(column, sa.func.count()).group_by(column)).all())


def test_the_service_backfills_its_table_and_shows_progress(service):
    async def main(api):
        client = httpx.AsyncClient(transport=httpx.ASGITransport(api), base_url="http://service")
        async with service["lifespan"](api), client, asyncio.timeout(60):
            await client.post("/users?count=1234")
            grant = (await client.post("/grants?credits=50")).json()["grant"]
            while (shown := (await client.get(f"/grants/{grant}")).json())["state"] == "active":
                await asyncio.sleep(0.01)
            return shown

    assert asyncio.run(main(service["api"])) == {"state": "done", "done": 1234, "total": 1234}
    assert credits(service) == {50: 1234}


def test_killing_workers_during_the_backfill_changes_every_row_once(service, python):
    rows, app, kills = 100_000, service["app"], 0
    service["Base"].metadata.create_all(service["engine"])
    service["add_users"](rows)
    job = app.schedule(service["grant_credits"].given(credits=1))
    while kills < 6:
        before = job.progress.done
        workers = [python("-m", "treadle", "work", DATABASE_URL=os.environ["DATABASE_URL"]) for _ in range(2)]
        wait_until(lambda before=before: job.progress.done > before)
        time.sleep(kills / 1000)  # into another part of a slice each time
        for worker in workers:
            worker.kill()
        for worker in workers:
            worker.wait()
        kills += 2
        assert job.state == "active"
        assert credits(service).keys() == {0, 1}
    with app.worker():
        job.wait(120)
    assert (credits(service), job.progress) == ({1: rows}, (rows, rows))


def test_the_script_works_from_another_folder(python, tmp_path):
    script = shutil.copytree(EXAMPLES / "script", tmp_path / "tools", ignore=shutil.ignore_patterns(".treadle"))
    (tmp_path / "a.txt").write_text("one two")
    (tmp_path / "b.txt").write_text("one two three")
    for _ in range(2):
        out, errors = python(script / "count_words.py", "a.txt", "b.txt").communicate()
        assert (out.split(), errors) == (["3", "b.txt", "2", "a.txt"], "")
    assert not (tmp_path / ".treadle").exists()


def test_an_app_in_a_package_with_its_functions_in_another_module(treadle, tmp_path):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/__init__.py").write_text("from treadle import App\njobs = App(modules=['shop.tasks'])\n")
    (tmp_path / "shop/tasks.py").write_text("from shop import jobs as app\n" + ADDER.split("app = App()")[1])
    assert treadle("run", "add", "a=2", "--app", "shop:jobs")["result"] == 3
    assert "Name it, as in --app shop:jobs" in treadle("check", "--app", "shop:app", code=2)
    assert "No module named 'shpo'" in treadle("check", "--app", "shpo:jobs", code=2)


def test_a_job_can_be_stopped_while_the_code_is_broken(treadle, tmp_path, environ):
    (tmp_path / "app.py").write_text(ADDER)
    job = treadle("schedule", "add", "a=1", "--at", "2100-01-01")["job"]
    for mistake, cause in [("import nowhere", "ModuleNotFoundError"), ("def (", "SyntaxError")]:
        (tmp_path / "app.py").write_text(f"{ADDER}{mistake}\n")
        assert f"app.py:8: `app.py` cannot be imported. {cause}" in treadle("work", code=2)
    assert [each["state"] for each in treadle("jobs")] == ["active"]
    treadle("cancel", job)
    with Engine(tmp_path, environ=environ) as engine:
        assert engine.job(job).state == "cancelled"


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_first_program_imports_no_library_that_it_does_not_need(python, tmp_path):
    (tmp_path / "first.py").write_text(f"{ADDER}import sys\nprint(app.run(add.given(1)), 'pydantic' in sys.modules)")
    assert python("first.py").communicate() == ("2 False\n", "")
    assert python("-c", "import sys, treadle; print('treadle.app' in sys.modules)").communicate()[0] == "False\n"
