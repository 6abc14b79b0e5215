"""Try it, over HTTP: the draft on a scratch copy, and the way from a failed run to its step."""

import html
import json
import re
import sys
import threading
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from support.dashboard import open_page
from support.editor import BLANK, step
from support.processes import wait_until

from treadle.app import VirtualClock, trial
from treadle.editing.checking.checker import Checker
from treadle.editing.drafts.draft import Draft
from treadle.engine.state import time_limits
from treadle.outside import FakeCaller
from treadle.web.editor.pages import trials
from treadle.web.editor.trials import attempts

on_both = pytest.mark.parametrize("database", ["sqlite", "postgres"])

SECRET = "sk-live-9f8e7d6c5b4a"
SHOP = """\
settings:
  email: {from: app@example.com, server: outbox}
options:
  Status: [Open, Done]
types:
  Task:
    name: text
    rank: number
    status: {type: Status, default: Open}
workflows:
  count:
    parameters: {total: number, current: {type: number, default: 1}}
    steps:
      - create: Task
        set: {name: "Task ${current}", rank: "${current}"}
      - email: {to: you@example.com, subject: "Made ${current}"}
        only_when: current > 1
      - schedule: count
        with: {total: "${total}", current: "${current + 1}"}
        only_when: current < total
  finish:
    once_per: task
    parameters: {task: Task, status: {type: Status, default: Done}}
    steps:
      - change: task
        set: {status: "${status}"}
      - use: verify
        with: {task: "${task}"}
  verify:
    parameters: {task: Task}
    steps:
      - let: task's rank * 2
        as: double
      - fail: The rank ${task's rank} is too low.
        only_when: double < 4
  charge:
    parameters: {note: text}
    steps:
      - http:
          method: POST
          url: https://pay.example.com/charges
          headers: {Authorization: "Bearer ${env PAY_KEY}"}
          json: {note: "${note}", key: "${env PAY_KEY}"}
          returns: {code: text}
        as: paid
      - wait: {signal: "approved:${paid's code}", returns: {by: text}}
        as: approval
      - create: Task
        set: {name: "${paid's code} by ${approval's by}, ${note}"}
  on_rank:
    trigger: Task
    only_when: thing now's rank > 50
    steps:
      - fail: Up from ${thing before's rank} to ${thing now's rank}.
  nightly:
    cron: 0 3 * * *
    steps:
      - delete: search for Task
  hook:
    expose: public
    webhook: {body: event}
    parameters: {event: text}
    steps:
      - reply: {status: 202, text: "Got ${event}"}
  endless:
    max_loops: none
    steps:
      - schedule: endless
"""


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    monkeypatch.setattr(trials, "PATIENCE", 60)


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture
def tab(editing, environ, monkeypatch):
    for name, value in {**environ, "PAY_KEY": SECRET}.items():
        monkeypatch.setenv(name, value)
    return editing(SHOP)


def tried(tab, workflow, /, more=(), **arguments):
    page = open_page(tab.client, f"/editor/try/{workflow}")
    values = {f"value:{name}": value for name, value in arguments.items()} | dict(more)
    return page.press("Try it" if page.can_press("Try it") else "Try again", values)


def work(app):
    """Does the real work that is due."""
    worker = app.database.worker(FakeCaller(app.environment), calls=5, in_threads=False)
    with worker.present():
        VirtualClock(now := datetime.now(UTC)).drive(worker, now)


def task(tab, name="Plan", rank=1.0):
    return tab.app.data.write("Task", lambda writer: writer.create({"name": name, "rank": rank}))[0]


def failed_run(tab):
    run = tab.app.schedule("finish", {"task": task(tab), "status": "Done"}).run
    work(tab.app)
    assert tab.app.run(run).state == "failed"
    return run


def from_run(tab, run):
    return open_page(tab.client, f"/runs/{run}").follow("Open its step in the editor")


def open_step(page):
    return json.loads(html.unescape(re.search(r'(?s)class="node step open.*?data-path="(.*?)"', page.source)[1]))


@on_both
def test_a_loop_is_shown_run_by_run_and_nothing_is_kept(tab, tmp_path):
    tab.set(step(0, "set", "name", workflow="count"), "Draft ${current}")
    page = tried(tab, "count", total="3")
    assert "Run 1 of 3" in page.text
    assert "Would create a new Task name Draft 1 rank 1 status Open" in page.text
    assert "only when current > 1 was no" in page.text
    assert "Condition current 1 total 3 Inputs with total 3 with current 2 Schedules Run 2 at once" in page.text
    assert "3 runs and 2 emails" in page.text
    last = open_page(tab.client, "/editor/try/count?n=3")
    assert "subject Made 3" in last.text
    assert "only when current < total was no" in last.text
    assert "Condition current 3 total 3" in last.text
    assert tab.app.data.evaluate("search for Task:count") == 0
    assert list(tab.app.runs()) == []
    assert not (tmp_path / ".treadle" / "outbox").exists()


@on_both
def test_pending_renames_apply_to_the_copy_alone(tab):
    run = failed_run(tab)
    for path, name in (
        (("types", "Task", "rank"), "score"),
        (("types", "Task"), "Chore"),
        (("workflows", "finish"), "close"),
    ):
        assert tab.open(*path).do("rename", path, name) == 200, tab.refusal
    with Draft(tab.app.folder, Checker(tab.app)).edit("Rename") as edit:
        edit.rename(("options", "Status", 1), "Closed")
    page = from_run(tab, run).follow("Try with its arguments")
    assert "Try close" in page.text
    assert 'data-names="/names/Task"' in page.source
    page = page.press("Try it")
    assert "Would change Chore Plan status Open → Closed" in page.text
    assert "The rank 1 is too low." in page.text
    assert tab.app.data.evaluate("search for Task:first item's rank") == 1


def test_a_failure_is_shown_at_its_step_inside_a_use(tab):
    task(tab)
    page = tried(tab, "finish", task="Plan")
    assert 'data-focus="tried-2.2"' in page.source
    assert "failed The rank 1 is too low. Condition double 2" in page.text
    assert "nothing of this step would be kept" in page.text
    assert "No Task has the name or id" in tried(tab, "finish", task="Nothing").text


def test_a_reply_and_a_signal_can_be_made_up(tab):
    tab.app.signal("approved:A1", '{"by": "the real one"}')
    page = tried(tab, "charge", note="hi")
    assert "has no reply yet" in page.text
    assert '{"code": ""}' in page.text
    assert "200 to 599" in page.press("Try with this reply", {"status": "7"}).text
    page = page.press("Try with this reply", {"body": '{"code": "B2"}'})
    assert "1 waiting" in page.text
    assert "approved:B2" in page.text
    assert page.press("Try with this signal", {"body": "{by"}).status == 400
    page = page.press("Try with this signal", {"body": '{"by": "Ada"}'})
    assert "name B2 by Ada, hi" in page.text
    assert "name A1 by Ada, hi" in page.press("Try with this reply", {"body": '{"code": "A1"}'}).text
    assert "1 failed" in page.press("Try with this reply", {"status": "404"}).text
    for key in "POST https://pay.example.com/charges", "signal approved:${paid's code}":
        assert key in open_page(tab.client, "/editor/try/charge").text
        tab.post("/editor/try/charge", again="yes", drop=key)
    by_rule = tried(tab, "charge", {"replies": "- {url: /charges, json: {code: A1}}"})
    assert "name A1 by the real one, hi" in by_rule.text


def test_no_secret_is_shown(tab):
    run = tab.app.schedule("charge", {"note": f"my key is {SECRET}"}).run
    form = open_page(tab.client, f"/editor/try/charge?run={run}")
    held = form.press("Try it")
    answered = held.press("Try with this reply", {"body": '{"code": "B2"}'}).press("Try with this signal")
    assert "my key is [env PAY_KEY]" in answered.text
    assert "Would create" in answered.text
    assert not any(SECRET in page.source for page in (form, held, answered))


def test_a_trigger_is_tried_with_a_change_or_as_a_past_run_saw_it(tab):
    thing = task(tab)
    assert "Choose the Task that is changed" in tried(tab, "on_rank", rank="60").text
    assert "Up from 1 to 60." in tried(tab, "on_rank", {"thing": "Plan"}, rank="60").text
    assert "Its condition thing now's rank > 50 was no" in tried(tab, "on_rank", rank="2").text
    assert "Up from to 70." in tried(tab, "on_rank", {"change": "created"}, rank="70").text
    tab.app.data.write("Task", lambda writer: writer.change(thing, {"rank": 99.0}))
    work(tab.app)
    tab.app.data.write("Task", lambda writer: writer.delete(thing))
    (run,) = tab.app.runs(state="failed")
    assert "Up from 1 to 99." in from_run(tab, run.run).follow("Try with its arguments").press("Try it").text


def test_a_cron_runs_once_and_a_webhook_shows_its_reply(tab):
    for number in range(13):
        task(tab, f"Old {number}")
    page = tried(tab, "nightly", {"at": "2020-01-01 03:00"})
    assert "Run 1 of 1" in page.text
    assert "2020-01-01 03:00" in page.text
    assert "Would delete Task Old 0" in page.text
    assert "And 3 more things" in page.text
    page = tried(tab, "hook", event="<b>ping</b>")
    assert "status 202 body Got <b>ping</b>" in page.text
    assert "b" not in page.tags


def test_an_edit_drops_the_result_and_keeps_the_values(tab):
    assert "Task 1" in tried(tab, "count", total="2").text
    assert "Last trial 2 done" in tab.open("workflows", "count").text
    tab.set(step(0, "set", "name", workflow="count"), "New ${current}")
    assert "Out of date" in tab.text
    page = open_page(tab.client, "/editor/try/count")
    assert "The draft has changed since" in page.text
    assert "Task 1" not in page.text
    page = tab.page.press("Try again")
    assert "New 1" in page.text
    assert "Run 1 of 2" in page.text
    tab.set(step(0, "set", "name", workflow="count"), "${nothing}")
    assert "The draft has problems" in page.press("Try again").text


def test_it_says_which_values_came_from_a_past_run(tab):
    run = tab.app.schedule("count", {"total": 2.0}).run
    page = open_page(tab.client, "/editor/try/count")
    assert f"{run}, waiting" in page.text
    page = open_page(tab.client, f"/editor/try/count?run={run}")
    assert f"The values are from {run}. " in page.text
    assert f"from {run} with other values for total." in page.press("Try it", {"value:total": "1"}).text
    assert "is a run of count" in open_page(tab.client, f"/editor/try/hook?run={run}").text
    assert "There is no run" in open_page(tab.client, "/editor/try/count?run=run-999").text


def test_a_loop_without_end_is_cut_short(tab, monkeypatch):
    monkeypatch.setattr(trial, "MOST_RUNS", 300)
    page = tried(tab, "endless")
    assert "A trial stops after 300 runs and calls" in page.text
    assert "more runs" in page.text


@pytest.mark.parametrize(
    ("limit", "words"), [("COPY_SECONDS", "Copying the data took over"), ("STEP_SECONDS", "Step 1 of count took over")]
)
@on_both
def test_what_takes_too_long_is_given_up(tab, monkeypatch, limit, words):
    task(tab)
    monkeypatch.setattr(trial, limit, 0)
    assert words in tried(tab, "count", total="1").text


def test_no_page_waits_for_a_trial_and_it_can_be_stopped(tab, monkeypatch):
    monkeypatch.setattr(trials, "PATIENCE", 0)
    monkeypatch.setattr(trial, "MOST_RUNS", 10**9)
    page = tried(tab, "endless")
    assert "Trying…" in page.text
    assert any(each.name == "treadle-trial" for each in threading.enumerate())
    monkeypatch.setattr(trials, "PATIENCE", 60)
    assert "It was stopped" in page.press("Stop").text


def test_a_failed_run_opens_its_step_in_the_workflow_that_it_used(tab):
    run = failed_run(tab)
    page = from_run(tab, run)
    assert open_step(page) == list(step(1, workflow="verify"))
    assert f"{run} of finish failed" in page.text
    tab.go(f"/editor/runs/{run}")
    assert tab.do("set", step(1, "only_when", workflow="verify"), "double < 2") == 200
    assert tab.do("move", step(1, workflow="verify"), "1") == 200
    assert run in tab.address
    page = tab.page.follow("Try with its arguments").press("Try it")
    assert "1 done" in page.text  # though `once_per` has had this task
    assert f"from {run}." in page.text


def test_the_step_of_an_older_version_is_found_where_it_is_now(tab):
    run = failed_run(tab)
    first = "      - let: task's rank * 2\n"
    newer = SHOP.replace(first, f"      - fail: Another.\n        only_when: task is empty\n{first}")
    tab.file.write_text(newer)
    tab.app.read_again()
    tab.app.database.deploy()
    page = from_run(tab, run)
    assert open_step(page) == list(step(2, workflow="verify"))
    assert "Its step 2.2 is step 3 here." in page.text
    assert "an older version" in page.text
    assert tab.open("workflows", "verify").do("delete", step(2, workflow="verify")) == 200
    assert tab.do("delete", step(0, workflow="verify")) == 200
    assert "Its step 2.2 is not in the draft any more." in from_run(tab, run).text


def test_without_the_editor_a_run_has_no_such_link(editing):
    client = editing(SHOP, edits=False)
    run = failed_run(client)
    assert "/editor" not in open_page(client, f"/runs/{run}").source
    assert client.get(f"/editor/runs/{run}").status_code == 404
    assert client.get("/editor/try/count").status_code == 404


def test_a_field_shows_its_value_in_the_run_that_the_page_was_opened_from(tab):
    first, _ = (tab.app.schedule("count", {"total": total}).run for total in (7.0, 8.0))
    tab.go(f"/editor/runs/{first}")
    shown = tab.post("/editor/preview", step(2, "only_when", workflow="count"), text="total").text
    assert f"with the arguments of {first}" in shown


def test_a_run_whose_version_no_longer_fits_the_app_can_still_be_tried(tab):
    run = failed_run(tab)
    with Draft(tab.app.folder, Checker(tab.app)).edit("Rename") as edit:
        edit.rename(("types", "Task", "rank"), "score")
    tab.make_live()
    page = from_run(tab, run)
    assert open_step(page) == list(step(1, workflow="verify"))
    assert "The rank 1 is too low." in page.follow("Try with its arguments").press("Try it").text


def test_a_past_runs_arguments_follow_the_drafts_renames(tab):
    run = tab.app.schedule("count", {"total": 7, "current": 6}).run
    with Draft(tab.app.folder, Checker(tab.app)).edit("Rename") as edit:
        edit.rename(("workflows", "count", "parameters", "total"), "last")
        edit.rename(("workflows", "count"), "tally")
        edit.rename(("workflows", "tally", "parameters", "current"), "total")
    assert "last 7 total 6" in open_page(tab.client, f"/editor/try/tally?run={run}").press("Try it").text


FUNCTIONS = """\
from treadle import App, Flow

app = App()


@app.call
def quote(item: str) -> float:
    raise AssertionError("A trial must not make a call.")


@app.flow
async def approve(flow: Flow) -> list[str]:
    return [await flow.wait("first", str), await flow.wait("second", str)]
"""
QUOTING = """\
types:
  Quote: {price: number}
workflows:
  ask:
    steps:
      - {python: quote, with: {item: tea}, as: price}
      - {create: Quote, set: {price: "${price}"}}
"""


def test_python_takes_a_made_up_result_or_signal(editing, tmp_path):
    (tmp_path / "app.py").write_text(FUNCTIONS)
    tab = editing(QUOTING)
    assert "price 4.5" in tried(tab, "ask").press("Try with this result", {"body": "4.5"}).text
    page = tried(tab, "quote", item="tea").press("Try with this result", {"body": "4.5"})
    assert "1 done" in page.text
    assert "Result [yes, yes]" in tried(tab, "approve").press("Try with this signal", {"body": '"yes"'}).text


ENDLESS = """\
import threading
from treadle import App, Flow, Run

app, gate, lock = App(), threading.Event(), threading.Lock()


@app.transaction
def spin(run: Run) -> None:
    while True:
        try:
            run.now
        except Exception:
            pass


@app.flow
async def whirl(flow: Flow) -> None:
    while True: pass


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@app.transaction
def recurse(run: Run) -> None:
    fibonacci(200)


def release():
    lock.release()


@app.transaction
def hold(run: Run) -> None:
    with lock:
        gate.wait(60)


@app.transaction
def hold_by_hand(run: Run) -> None:
    lock.acquire()
    try:
        gate.wait(60)
    finally:
        release()


@app.transaction
def block(run: Run) -> None:
    gate.wait(60)
"""


@pytest.fixture
def endless(editing, tmp_path):
    (tmp_path / "app.py").write_text(ENDLESS)
    return editing("workflows:\n  lenient:\n    steps:\n      - {python: spin, on_error: continue}\n")


def trial_threads():
    return sum(each.name == "treadle-trial" for each in threading.enumerate())


@pytest.mark.parametrize("workflow", ["spin", "whirl", "recurse", "lenient"])
def test_an_endless_python_function_is_ended(endless, monkeypatch, workflow):
    monkeypatch.setattr(trial, "STEP_SECONDS", 0.2)
    assert f"Step 1 of {workflow} took over 0.2 s" in tried(endless, workflow).text
    wait_until(lambda: not trial_threads())


@pytest.mark.parametrize("workflow", ["hold", "hold_by_hand"])
def test_a_function_that_is_stopped_releases_the_lock_that_real_runs_need(endless, monkeypatch, workflow):
    monkeypatch.setattr(trials, "PATIENCE", 0)
    monkeypatch.setattr(trial, "STEP_SECONDS", 600)
    module, page = sys.modules["app"], tried(endless, workflow)
    wait_until(module.lock.locked)
    page.press("Stop")
    module.gate.set()
    wait_until(lambda: not trial_threads())
    assert "It was stopped" in open_page(endless.client, f"/editor/try/{workflow}").text
    assert not module.lock.locked()


def test_functions_that_cannot_be_stopped_keep_few_threads(endless, monkeypatch):
    monkeypatch.setattr(trials, "PATIENCE", 0)
    gate, waiting = sys.modules["app"].gate, []
    monkeypatch.setattr(gate, "wait", lambda seconds, wait=gate.wait: waiting.append(1) or wait(seconds))
    for count in range(1, attempts.MOST_AT_ONCE + 1):
        tried(endless, "block")
        wait_until(lambda count=count: len(waiting) == count)
    page = tried(endless, "block")
    assert "3 earlier trials have not stopped (block)" in page.text and "Stopping…" in page.text
    gate.set()
    wait_until(lambda: not trial_threads())
    assert "It was stopped" in open_page(endless.client, "/editor/try/block").text
    monkeypatch.setattr(trial, "STEP_SECONDS", 600)
    assert "Trying…" in (page := tried(endless, "spin")).text
    monkeypatch.setattr(trials, "PATIENCE", 60)
    assert "It was stopped" in page.press("Stop").text


def test_arguments_are_listed_in_the_order_of_the_parameters(editing):
    ordered = "{current: number, step: {type: number, default: 1}, total: number}"
    tab = editing(SHOP.replace("{total: number, current: {type: number, default: 1}}", ordered))
    text = tried(tab, "count", total="2", current="1").text
    assert "current 1 step 1 total 2" in text and "current 2 step 1 total 2" in text
    run = tab.app.schedule("count", {"total": 1, "step": 1, "current": 1}).run
    assert list(tab.app.run(run).arguments) == ["current", "step", "total"]
    assert "current 1 step 1 total 1" in open_page(tab.client, "/scheduler").text


def test_a_workflow_and_a_type_that_are_not_live_yet_can_be_tried(editing):
    tab = editing(BLANK)
    with Draft(tab.app.folder, Checker(tab.app)).edit("Add") as edit:
        edit.set(("types", "Note"), {"title": "text"})
        steps = [{"create": "Note", "set": {"title": "New"}}]
        edit.set(("workflows", "add"), {"parameters": {"other": {"type": "Note", "optional": "yes"}}, "steps": steps})
    assert "Would create a new Note title New" in tried(tab, "add").text
    assert "No Note has the name or id" in tried(tab, "add", other="Old").text


def test_a_busy_trial_lets_other_threads_run_but_seldom_pauses(monkeypatch):
    clock = SimpleNamespace(now=0, pauses=[], monotonic=lambda: clock.now, sleep=lambda _: clock.pauses.append(1))
    monkeypatch.setattr(time_limits, "time", clock)
    check = time_limits.sharing_the_gil(lambda: None)
    for microsecond in range(10_000):
        clock.now = microsecond / 1e6
        check()
    assert 40 <= len(clock.pauses) <= 50
