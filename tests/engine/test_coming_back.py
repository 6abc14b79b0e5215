"""What waits while a type or a workflow is out of the app, and goes on when it is back."""

from datetime import timedelta

import pytest
from support.web import WebServer

APP = """
    types:
      Plan: {billed: number}
    workflows:
      subscribe:
        steps:
          - {create: Plan, as: plan}
          - {recur: bill, for: plan, every: day}
      bill:
        parameters: {plan: Plan}
        steps:
          - {change: plan, set: {billed: "${this's billed + 1}"}}
      pay:
        steps:
          - create: Plan
          - http: {method: POST, url: "URL/charges"}
"""
EMPTY = "workflows: {bill: {steps: [{stop: yes}]}}"
LATER = {"after": timedelta(hours=1)}


def load(harness, text):
    harness.write(text)
    harness.app.load()


@pytest.fixture
def text():
    return APP.replace("URL", "http://127.0.0.1:1")


@pytest.mark.parametrize("meanwhile", [EMPTY, "workflows: {}"])
def test_a_recurrence_waits_for_its_type(start, text, meanwhile):
    harness = start(text)
    harness.run("subscribe")
    load(harness, meanwhile)
    harness.work("3d")
    assert ["put back" in each.waiting_for for each in harness.app.recurring()] == [True]
    load(harness, text)
    harness.work("1d")
    assert harness.eval("search for Plan's billed") == [2]


def test_a_recurrence_ends_when_its_type_is_dropped(start, text):
    harness = start(text)
    harness.run("subscribe")
    load(harness, EMPTY)
    harness.work("3d")
    harness.app.data.drop("Plan", None)
    harness.work()
    with harness.app.database.read() as unit:
        assert unit.tx.schedules.upcoming(10) == []


def test_runs_go_on_when_their_type_is_back_however_many_loads_later(start, text):
    harness = start(text)
    harness.run("subscribe")
    plan = harness.eval("search for Plan:first item's unique id")
    job = harness.schedule("bill", ("plan", [plan] * 3), LATER)
    for meanwhile in (EMPTY, "types: {Plan: {other: text}}"):
        load(harness, meanwhile)
        harness.work("2h")
        assert harness.app.job(job).runs["held"] == 3
    load(harness, text)
    harness.work()
    assert (harness.app.job(job).state, harness.eval("search for Plan's billed")) == ("done", [3])


@pytest.mark.parametrize(
    "step",
    [
        "{schedule: last, with: {plan: '${plan}'}}",
        "{schedule: first, with: {plan: '${plan}'}, only_when: no, then: {schedule: last, with: {plan: '${plan}'}}}",
        "{recur: last, for: plan, every: day, on_error: continue}",
    ],
    ids=["schedule", "then", "recur"],
)
def test_a_start_of_a_workflow_that_is_gone_waits_for_it(start, step):
    without = "types: {Plan: {billed: number}}\nworkflows:\n  idle: {steps: [{stop: yes}]}\n"
    step = step.replace("first, with: {plan: '${plan}'}, only_when: no", "idle")
    text = (
        f"{without}  begin: {{steps: [{{create: Plan, as: plan}}, {step}]}}\n"
        "  last: {parameters: {plan: Plan}, steps: [{change: plan, set: {billed: 1}}]}\n"
    )
    harness = start(text)
    job = harness.schedule("begin", None, LATER)
    load(harness, without)
    harness.work("2h")
    assert harness.app.job(job).state == "held"
    load(harness, text)
    harness.work("1d")
    assert (harness.app.job(job).state, harness.eval("search for Plan's billed")) == ("done", [1])


def test_a_call_in_doubt_stays_held_when_its_type_comes_back(start):
    with WebServer() as web:
        web.script((500, {}))
        harness = start(text := APP.replace("URL", web.url))
        job = harness.run("pay")
        load(harness, EMPTY)
        load(harness, text)
        harness.work("1h")
        assert (job.state, harness.app.job(job.job).state, len(web.requests)) == ("held", "held", 1)
