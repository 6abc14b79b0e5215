"""An import is all or nothing, while other writers go on."""

import io
import json
import multiprocessing
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.serving import Served

from treadle import fault_points
from treadle.app import Engine
from treadle.engine.worker import batch
from treadle.errors import TreadleError
from treadle.transfer import ImportOptions

APP = """
settings: {data_api: [Task, Note]}
types:
  Project: {name: text}
  Task: {code: {type: text, unique: yes}, project: Project, tags: list of text, projects: list of Project}
  Note: {text: text}
workflows:
  project:
    steps: [{create: Project, set: {name: Shop}}]
  task:
    parameters: {code: text}
    steps: [{create: Task, set: {code: "${code}"}}]
  limited:
    rate: 10/s
    steps: [{create: Task}]
  note:
    steps: [{create: Note}]
  retag:
    steps: [{change: search for Task, add: {tags: other}}]
  clear:
    steps: [{delete: search for Project}, {delete: search for Task}]
  watch:
    trigger: Task
    only_when: thing before is not empty
    steps: [{create: Note, set: {text: "${thing before's tags} to ${thing now's tags}"}}]
"""


@pytest.fixture
def h(start):
    return start(APP)


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Imports tasks. `staged` or `copied` is called at that point, in the first attempt that gets there."""

    def load(app, text, *, staged=None, copied=None, triggers=False, **options):
        for point, hook in (("after_staging", staged), ("after_copying", copied)):
            hooks = [hook] if hook else []
            monkeypatch.setattr(fault_points, point, [lambda hooks=hooks: hooks and hooks.pop()()])
        (path := tmp_path / "tasks.csv").write_text(text)
        return app.data.import_file(path, "Task", ImportOptions(**options), triggers=triggers)[0]

    return load


def test_a_unique_value_that_is_taken_meanwhile_makes_its_row_bad(h, load):
    with pytest.raises(TreadleError, match=r"line 3: Task's `code` is unique, and \w+ already has `b`"):
        load(h.app, "code\na\nb\n", staged=lambda: h.run("task", code="b"))
    assert h.eval("search for Task's code") == ["b"]
    imported = load(h.app, "code\na\nc\n", staged=lambda: h.run("task", code="c"), skip_bad_rows=True)
    assert (imported.created, len(imported.skipped)) == (1, 1)
    assert h.eval("search for Task's code") == ["b", "c", "a"]


def test_a_thing_that_is_deleted_meanwhile_is_not_referred_to(h, load):
    rows = "code,project,projects\na,Shop,Shop\n"
    h.run("project")
    with pytest.raises(TreadleError, match="line 2: Column `project`: No Project has `Shop`"):
        load(h.app, rows, staged=lambda: h.run("clear"))
    h.run("project")
    assert len(load(h.app, rows, staged=lambda: h.run("clear"), clear_missing_references=True).unresolved) == 2
    assert h.eval("search for Task(project is empty, projects is empty):count") == 1


def test_a_row_is_compared_with_its_thing_as_it_is_at_the_commit(h, load):
    rows = "unique id,tags\na,x\n"
    load(h.app, rows)
    assert load(h.app, rows, staged=lambda: h.run("retag"), triggers=True).changed == 1
    h.work()
    assert h.eval("search for Note's text") == ["x to x, other", "x, other to x"]
    assert load(h.app, rows, staged=lambda: h.run("clear")).created == 1
    assert h.eval("search for Task:first item's tags") == ["x"]


def test_it_begins_again_if_the_types_change_meanwhile(h, load):
    def deploy():
        h.edit("tags: list", "rank: {type: number, default: 7}, tags: list")
        h.app.load()

    assert load(h.app, "code\na\n", staged=deploy).created == 1
    assert h.eval("search for Task's rank") == [7]


def import_and_die(folder, environ, point):
    getattr(fault_points, point).append(lambda: os.kill(os.getpid(), signal.SIGKILL))
    Engine(folder, environ=environ).data.import_file(folder / "tasks.csv", "Task")


@pytest.mark.parametrize("point", ["after_staging", "after_copying"])
def test_one_that_is_killed_leaves_nothing(tmp_path, environ, start, point):
    def tables(app):
        with app.database.read() as unit:
            return unit.tx.journal.query(unit.tx.journal.dialect.columns)

    (tmp_path / "app.yaml").write_text(APP)
    (tmp_path / "tasks.csv").write_text("code,tags\na,x\n")
    with Engine(tmp_path, environ=environ) as app:
        app.load()
        before = tables(app)
    process = multiprocessing.get_context("fork").Process(target=import_and_die, args=(tmp_path, environ, point))
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    h = start(APP)
    assert (h.eval("search for Task:count"), tables(h.app)) == (0, before)
    assert h.app.data.import_file(tmp_path / "tasks.csv", "Task")[0].created == 1


@pytest.mark.parametrize("database", ["postgres"])
def test_requests_for_other_types_pass_those_that_wait(tmp_path, environ, load):
    with Served(tmp_path, APP, environ) as server, ThreadPoolExecutor() as threads:
        waiting = []

        def send():
            waiting.append(threads.submit(server.api.post, "/obj/task", json={"code": "a"}))
            for _ in range(5):
                assert (
                    server.api.post("/obj/note", json={}, headers={"Idempotency-Key": os.urandom(8).hex()}).status_code
                    == 201
                )
            assert not waiting[0].done()

        load(server.app, "code\na\n", copied=send)
        assert "already has `a`" in waiting[0].result().text


def test_an_export_holds_up_no_writer_even_before_a_new_field_is_loaded(h):
    class File(io.BytesIO):
        def write(self, data):
            h.work()
            return super().write(data)

    h.run("task", code="a")
    job = h.schedule("note")
    h.edit("tags: list", "sizes: list of number, tags: list")
    assert h.app.data.export("Task", file := File(), "jsonl") == 1
    assert json.loads(file.getvalue()).items() >= {"code": "a", "sizes": []}.items()
    assert h.app.job(job).state == "done"


@pytest.mark.parametrize("database", ["postgres"])
def test_a_worker_puts_off_only_the_jobs_that_need_the_type(h, load, monkeypatch):
    conflicts = []
    monkeypatch.setattr(fault_points, "after_conflict", [conflicts.append])
    h.run("limited")
    needing = [h.schedule("limited")]
    h.work()  # which leaves it at its limiter
    needing += [h.schedule("task", code=code) for code in "xyz"]
    others = [h.schedule("note"), h.schedule("project")]

    def work():
        h.clock.millis += 1000
        for _ in range(10):
            h.worker.step()
        assert [h.app.job(job).state for job in needing + others] == ["active"] * 4 + ["done"] * 2
        assert [type(conflict).__name__ for conflict in conflicts] == ["Reserved"] * 4  # so it never waited

    load(h.app, "code,project\na,\n", copied=work)
    h.work()
    assert h.eval("search for Task:count") == 6


@pytest.mark.parametrize("database", ["postgres"])
def test_reading_ahead_for_a_job_that_needs_the_type_puts_off_no_other(start, load, monkeypatch):
    monkeypatch.setattr(batch, "SECONDS", 1000)
    h = start("""
        types: {Task: {code: text}, Note: {rank: number}, Project: {name: text}}
        workflows:
          either:
            parameters: {n: number}
            steps:
              - {create: Project, only_when: "n is 30 and search for Task:count > 0"}
              - {create: Project, only_when: "search for Note(rank is n):count > 0"}
    """)
    jobs = [h.schedule("either", n=float(n)) for n in range(40)]

    def work():
        for _ in jobs:
            h.worker.step()
            if h.app.job(jobs[-1]).state == "done":
                break
        assert [n for n, job in enumerate(jobs) if h.app.job(job).state != "done"] == [30]

    load(h.app, "code\na\n", copied=work)
