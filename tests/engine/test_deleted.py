"""A thing that is deleted while runs still name it."""

import pytest
from support.progress import notes, only

APP = """
types:
  Note: {text: text}
  Project: {name: text}
  Task: {project: Project, projects: list of Project}
workflows:
  seed:
    steps:
      - {create: Project, for_each: '["a", "b", "c"]', set: {name: "${this}"}}
      - create: Task
  drop_b:
    steps: [delete: search for Project(name = "b")]
  look:
    parameters: {project: Project}
    steps:
      - {create: Note, set: {text: "${project is empty}:${project's name}"}}
      - {change: project, set: {name: back}}
      - {create: Task, set: {project: "${project}", projects: "${[project]}"}}
  shrink:
    parameters: {projects: list of Project}
    steps:
      - {create: Note, set: {text: "${projects:first item's name}"}}
      - schedule: shrink
        with: {projects: "${projects:minus item:projects:first item}"}
        only_when: projects:count > 1
  clear:
    parameters: {project: Project}
    steps: [delete: search for Task(project = project)]
  clear_all:
    parameters: {projects: list of Project}
    steps: [delete: search for Task(project is in projects)]
"""


@pytest.fixture
def app(start):
    app = start(APP)
    app.run("seed")
    app.ids = app.eval("search for Project's unique id")
    app.run("drop_b")
    return app


def test_it_is_empty_and_can_be_neither_changed_nor_referred_to(app):
    assert app.run("look", project=app.ids[1]).state == "done"
    assert notes(app) == ["yes:"]
    assert app.eval("search for Project's name") == ["a", "c"]
    assert [(task["project"], task["projects"]) for task in app.eval("search for Task")] == [(None, [])] * 2


def test_it_keeps_its_place_in_a_shrinking_list(app):
    job = app.run("shrink", projects=app.ids)
    assert (notes(app), job.progress, job.total) == (["a", None, "c"], 3, 3)


def test_it_keeps_its_run_on_a_list(app):
    app.run("look", ("project", app.ids))
    assert notes(app) == ["no:a", "yes:", "no:c"]


def test_as_a_constraint_it_fails_the_run_and_spares_the_orphans(app):
    for job in app.run("clear", project=app.ids[1]), app.run("clear_all", projects=app.ids):
        assert f"{app.ids[1]}, which was deleted" in only(app.runs("failed", job.job)).error
    assert app.eval("search for Task:count") == 1
