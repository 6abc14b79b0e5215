"""An import makes its triggers' runs ahead of its write, and they are those that any other write would start."""

from dataclasses import asdict, replace

import pytest

from treadle import fault_points
from treadle.engine.lifecycle import import_triggers
from treadle.engine.lifecycle.triggers import fire
from treadle.store.codec import LIST_REFERENCE, encode
from treadle.store.records import WAITING, number_in
from treadle.transfer import ImportOptions

APP = """
types:
  Project: {name: text, active: yes/no}
  Task:
    code: {type: text, unique: yes}
    rank: {type: number, default: 7}
    due: date
    project: Project
    tags: list of text
    projects: list of Project
  Note: {text: text}
workflows:
  changed:
    trigger: Task
    only_when: thing before's rank is not thing now's rank and thing before is not empty
    steps: [{create: Note, set: {text: "${thing before's tags}"}}]
  every:
    trigger: Task
    budget: 5000
    steps: [{create: Note}]
  active:
    trigger: Task
    only_when: thing now's project's active is yes and thing before's code is not "b"
    steps: [{create: Note}]
  fresh:
    trigger: Task
    only_when: thing now's Created Date is current date/time
    steps: [{create: Note}]
  counted:
    trigger: Task
    only_when: search for Task(rank is thing now's rank):count > 1
    steps: [{create: Note}]
  first:
    trigger: Task
    once_per: thing now's rank
    steps: [{create: Note}]
  first_of_project:
    trigger: Task
    once_per: thing now's project's name
    steps: [{create: Note}]
  named:
    trigger: Project
    steps: [{create: Note}]
"""
LONG = " , ".join(f"tag{n}" for n in range(20))
BEFORE = f"""unique id,code,rank,project,tags,projects
same,a,1,shop,"x , y",shop
ranked,b,2,shop,"x , y",
tagged,c,3,,x,"shop , yard"
long,d,4,,"{LONG}",
"""
ROWS = f'''unique id,code,rank,due,project,tags,projects
same,a,1,,shop,"x , y",shop
new,e,0.30000000000000004,2031-01-02,yard,"{{"""":[""now""]}}","shop , yard"
ranked,b,9,,shop,"x , y",
tagged,c,3,,,,yard
long,d,5,,,"{LONG}",
longer,f,9,,shop,"{LONG}",
last,g,,,,,
'''
MEANWHILE = {
    "nothing": lambda tx: None,
    "a field changes": lambda tx: tx.things("Task").change("same", {"rank": 6.0}, {}, {}),
    "a list changes": lambda tx: tx.things("Task").change("ranked", {}, {"tags": ("z",)}, {}),
    "a row's change is made": lambda tx: tx.things("Task").change("ranked", {"rank": 9.0}, {}, {}),
    "a thing is deleted": lambda tx: tx.things("Task").delete("tagged"),
    "a reference is deleted": lambda tx: tx.things("Project").delete("yard"),
    "a unique value is taken": lambda tx: tx.things("Task").create({"code": "g"}),
}
LENIENT = ImportOptions(skip_bad_rows=True, clear_missing_references=True)


@pytest.fixture
def h(start, tmp_path):
    h = start(APP)
    for name, text in (("Project", "unique id,name,active\nshop,Shop,yes\nyard,Yard,no\n"), ("Task", BEFORE)):
        (path := tmp_path / "rows.csv").write_text(text)
        h.app.data.import_file(path, name)
    path.write_text(ROWS)
    h.clock.millis += 1000
    return h


def read(h, things):
    with h.app.database.read() as unit:
        return [unit.tx.things(name).read(thing) for name, thing in things]


def stored(unit, number):
    """Returns a job and its runs, without their ids."""
    job, runs = unit.tx.jobs.find(number), list(unit.tx.queue.within(number, [WAITING]))
    assert job.first_run == runs[0].id and {(run.job, run.root) for run in runs} == {(number, number)}
    claims = dict(unit.tx.journal.query("SELECT run, value FROM treadle_once WHERE job = ?", number))
    return asdict(replace(job, id=0, root=0, first_run=0, workload=round(job.workload, 6))), [
        (
            repr(replace(run, id=0, job=0, root=0, arguments=None)),
            LIST_REFERENCE.sub("", encode(run.arguments)),
            claims.get(run.id),
        )
        for run in runs
    ]


def assert_as_any_write(h, job, things, before):
    changes = [
        (*thing, old, new) for thing, old, new in zip(things, before, read(h, things), strict=True) if old != new
    ]
    with h.app.database.write(load=False) as unit:
        imported = stored(unit, number_in(job, "job"))
        unit.tx.journal.execute("DELETE FROM treadle_once")
        number = fire(unit, changes, None).id
        unit.flush()
        assert imported == stored(unit, number)


@pytest.mark.parametrize("meanwhile", MEANWHILE)
def test_the_runs_are_those_of_any_other_write(h, tmp_path, monkeypatch, meanwhile):
    things, before = [("Task", line.split(",")[0]) for line in ROWS.splitlines()[1:]], []

    def write():
        h.clock.millis += 1000
        h.app.database.transact(lambda unit: MEANWHILE[meanwhile](unit.tx))
        h.clock.millis += 1000
        before.extend(read(h, things))

    monkeypatch.setattr(fault_points, "after_staging", [write])
    _, job = h.app.data.import_file(tmp_path / "rows.csv", "Task", LENIENT, triggers=True)
    assert_as_any_write(h, job, things, before)
    h.work()
    assert h.app.job(job).state == "done"


def test_a_folder_has_one_job_and_a_thing_in_two_files_fires_once(h, tmp_path):
    (folder := tmp_path / "export").mkdir()
    (folder / "Project.csv").write_text("unique id,name\nshop,Shop\nyard,Garden\n")
    (folder / "Task.csv").write_text("unique id,rank\nsame,5\nnew,5\nranked,2\n")
    (folder / "Task.jsonl").write_text("".join(f'{{"unique id": "{it}", "rank": 6}}\n' for it in ("new", "ranked")))
    before = read(h, things := [("Project", "yard"), ("Task", "same"), ("Task", "new"), ("Task", "ranked")])
    assert_as_any_write(h, h.app.data.import_folder(folder, triggers=True)[1], things, before)


def test_the_write_makes_arguments_only_for_late_rows(h, tmp_path, monkeypatch):
    made, arguments = [], import_triggers.trigger_arguments
    monkeypatch.setattr(import_triggers, "trigger_arguments", lambda *it: made.append(it[0][1]) or arguments(*it))
    monkeypatch.setattr(fault_points, "after_staging", [made.clear])
    h.app.data.import_file(tmp_path / "rows.csv", "Task", triggers=True)
    assert set(made) == {"long", "longer"}


def test_a_trigger_that_is_deployed_meanwhile_fires(h, tmp_path, monkeypatch):
    def deploy():
        fault_points.after_staging.clear()
        h.edit("  named:", "  added: {trigger: Task, steps: [{create: Note}]}\n  named:")
        h.app.load()

    monkeypatch.setattr(fault_points, "after_staging", [deploy])
    _, job = h.app.data.import_file(tmp_path / "rows.csv", "Task", triggers=True)
    assert [run.workflow for run in h.app.runs(job=job)].count("added") == 6


def test_there_is_no_job_where_no_condition_holds(start, tmp_path):
    h = start("""
        types: {Task: {rank: number}}
        workflows:
          own: {trigger: Task, only_when: thing now's rank > 1, steps: [{delete: thing now}]}
          searched: {trigger: Task, only_when: "search for Task:count > 1", steps: [{delete: thing now}]}
    """)
    (tmp_path / "rows.csv").write_text("rank\n1\n")
    assert h.app.data.import_file(tmp_path / "rows.csv", "Task", triggers=True)[1] is None
    assert h.app.jobs() == []
