"""A big job never makes another wait for its end."""

import fcntl
from datetime import timedelta

import pytest
from support.progress import notes

from treadle.engine.worker import batch

APP = """
types:
  Note: {text: text}
workflows:
  note:
    steps: [{create: Note, set: {text: small}}]
  item:
    parameters: {n: {type: number, optional: yes}}
    steps: [stop: yes]
  endless:
    max_loops: none
    steps: [schedule: endless]
  backdated:
    max_loops: none
    steps: [{schedule: backdated, at: date "2001-01-01"}]
  tree:
    max_loops: none
    steps: [{schedule: tree, for_each: "[1, 2]"}]
  with_sibling:
    steps: [schedule: endless, {schedule: note, after: 2ms}]
  with_child:
    steps: [schedule: endless, {schedule: note, for_each: "[1]", after: 2ms}]
  beside_child:
    steps: [{schedule: endless, for_each: "[1]"}, {schedule: note, after: 2ms}]
"""
BIG = {
    "a loop": ["endless"],
    "a loop that is due in the past": ["backdated"],
    "a tree of child jobs": ["tree"],
    "a list": ["item", ("n", range(20_000))],
    "a list that is behind its interval": ["item", ("n", range(20_000)), {"interval": timedelta(milliseconds=1)}],
}


def slices(app, count):
    for _ in range(count):
        app.clock.millis += 10
        app.worker.step()


@pytest.mark.parametrize("big", BIG)
def test_a_new_job_gets_a_turn_within_two_slices(start, big):
    app = start(APP)
    job = app.schedule(*BIG[big])
    app.clock.millis += 60_000
    slices(app, 3)
    app.schedule("note")
    slices(app, 2)
    assert (notes(app), app.app.job(job).state) == (["small"], "active")


@pytest.mark.parametrize("workflow", ["with_sibling", "with_child", "beside_child"])
def test_a_loop_does_not_starve_the_rest_of_its_own_job(start, workflow):
    app = start(APP)
    app.schedule(workflow)
    slices(app, 6)
    assert notes(app) == ["small"]


def test_big_jobs_get_as_many_turns_as_each_other(start, monkeypatch):
    monkeypatch.setattr("treadle.engine.worker.batch.MOST_RUNS", 1)
    app = start(APP)
    jobs = [app.schedule(*big) for big in BIG.values()]
    slices(app, 50)
    assert [app.app.job(job).runs["done"] for job in jobs] == [10] * 5


def test_a_follower_works_on_its_own_job_alone(start):
    app = start(APP)
    other = app.schedule("endless")
    assert app.app.follower(app.schedule("note")).run().state == "done"
    assert app.app.job(other).runs["done"] == 0


@pytest.mark.parametrize("database", ["sqlite"])
@pytest.mark.parametrize("waiting", ["nothing", "a job", "a writer"])
def test_a_batch_whose_time_is_up_goes_on_only_while_nothing_waits(start, monkeypatch, waiting):
    for name, value in {"SECONDS": 0, "LONGEST": 60, "MOST_RUNS": 20}.items():
        monkeypatch.setattr(batch, name, value)
    app = start(APP)
    slices(app, 1)
    job = app.schedule("endless")
    app.clock.millis += 1
    if waiting == "a job":
        app.schedule("note")
    with next(app.folder.glob(".treadle/*-gate")).open() as lock:
        if waiting == "a writer":
            fcntl.flock(lock, fcntl.LOCK_EX)
        slices(app, 1)
    assert app.app.job(job).runs["done"] == (20 if waiting == "nothing" else 1)
