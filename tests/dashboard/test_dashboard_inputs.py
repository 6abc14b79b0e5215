"""A step's inputs are worked out again, so they must be what the step had, or be said to be unknown."""

import pytest
from support.dashboard import SHOP

sqlite_only = pytest.mark.parametrize("database", ["sqlite"])

APP = (
    "constants: {tax: 2}"
    + SHOP
    + """
  greet:
    parameters: {task: Task}
    steps:
      - create: Task
        set: {name: "After ${task's name}"}
  bump:
    parameters: {task: Task}
    steps:
      - change: task
        set: {rank: "${this's rank + 1}", name: "${random string(8)}", tags: "${search for Task's name}"}
  outer:
    parameters: {numbers: list of number}
    steps:
      - {let: numbers, as: copied}
      - {use: inner, with: {n: "${numbers:last item}", m: "${copied:last item}"}}
  inner:
    parameters: {n: number, m: number, word: {type: text, default: No.}}
    steps:
      - {create: Task, set: {name: "${word} ${n}", rank: "${m}"}}
      - {create: Task, set: {rank: "${n * tax}"}}
  call:
    parameters: {n: number}
    steps:
      - http:
          method: POST
          url: ${env NOT_SET}/items
          headers: {Authorization: "Bearer ${env KEY}"}
          json: {order: {lines: ["${n + 1}"]}}
"""
)


def last_run(h, workflow):
    return h.open("/logs", workflow=workflow).follow("run-")


def one_task(h):
    h.run("create_tasks", total=1)
    h.work("1s")
    return h.eval("search for Task:first item")["unique id"]


def test_a_thing_s_field_is_marked_once_the_thing_has_changed(shop):
    h = shop(APP)
    h.run("greet", task=(task := one_task(h)))
    assert "Inputs name After Task 1 Result" in last_run(h, "greet").text
    h.open("/thing", type="Task", id=task).press("Save", {"value:name": "Renamed"})
    assert "Inputs name After Renamed from the current data" in last_run(h, "greet").text


@sqlite_only
def test_what_would_come_out_differently_is_not_worked_out(shop):
    h = shop(APP)
    h.run("bump", task=one_task(h))
    text = last_run(h, "bump").text
    assert "rank not known: it reads a field that this run writes" in text
    assert "name not known: it is random tags not known: it searches" in text


@sqlite_only
def test_a_used_workflow_has_its_own_arguments_and_a_sample_is_not_taken_for_its_list(shop):
    h = shop(APP)
    h.run("outer", numbers=list(range(1, 101)))
    text = last_run(h, "outer").text
    assert "Inputs name No. 100 rank not known: history lacks a value" in text
    assert "Inputs rank 200 from the current constants" in text


@sqlite_only
def test_a_held_call_shows_what_it_would_send_but_no_secret(shop):
    h = shop(APP, KEY="sk-123456789")
    h.run("call", n=1)
    page = last_run(h, "call")
    assert "header Authorization not known: it reads a secret json.order.lines.1 2" in page.text
    assert "sk-123456789" not in page.source
