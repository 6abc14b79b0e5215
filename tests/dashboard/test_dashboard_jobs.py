from contextlib import closing
from datetime import timedelta

import pytest
from support.dashboard import SHOP, client_of, open_page
from support.web import WebServer

from treadle import App, JobError, Run
from treadle.web.dashboard import Dashboard

sqlite_only = pytest.mark.parametrize("database", ["sqlite"])
LATER = {"after": timedelta(days=1)}


def failing(h):
    """Five tasks, of which the last three have no name."""
    h.run("create_tasks", total=5)
    for task in h.eval("search for Task(rank > 2)"):
        h.open("/thing", type="Task", id=task["unique id"]).press("Save", {"value:name": ""})
    return h.run("finish_all").job


def test_every_link_leads_to_a_page_when_the_app_is_empty_and_when_it_is_full(shop):
    h = shop()

    def crawl():
        seen, ahead = set(), ["/"]
        while ahead:
            page = h.open(path := ahead.pop())
            assert page.status == 200, path
            for link in page.links:
                address = link["href"].partition("#")[0].removeprefix("/ops")
                kind = address.translate(dict.fromkeys(b"0123456789"))  # one run is much like another
                if address and kind not in seen:
                    seen.add(kind)
                    ahead.append(address)
        return len(seen)

    empty = crawl()
    failing(h)
    h.run("remind", note="now")
    h.schedule("remind", ("note", ["a", "b"]), LATER)
    assert crawl() > empty > 20


def test_the_overview_puts_trouble_first_and_shows_rate_and_time_left(shop):
    h = shop()
    failing(h)
    h.schedule("remind", ("note", ["x"] * 100), {"interval": timedelta(seconds=1)})
    h.work("4s")
    h.open("/")
    h.work("5s")
    text = h.open("/").text
    assert text.index("3 runs failed") < text.index("The task ranked 3 has no name") < text.index("Active jobs")
    assert "10 of 100 1.0/s 1m 30s left" in text
    assert "21 in the last hour" in text and "alive" in text


def test_failures_are_grouped_by_cause_and_mended_together(shop):
    h = shop()
    job = failing(h)
    page = h.open(f"/jobs/{job}")
    assert "3 runs failed finish" in page.text and "Child jobs" in page.text
    assert page.text.count("Give up…") == 1
    assert "Retried 3 runs." in page.press("Retry these").text
    h.work()
    assert "Skipped the step of 3 runs." in h.open(f"/jobs/{job}").press("Skip the step").text
    h.work()
    assert h.app.job(job).state == "done" and h.eval("search for Task(done = yes):count") == 5


def test_jobs_are_listed_by_what_became_of_them(shop):
    h = shop()
    failed = failing(h)
    paused, cancelled = (h.schedule("remind", None, LATER, note="x") for _ in range(2))
    h.app.pause([paused])
    h.app.cancel([cancelled])

    def listed(**query):
        return [row["id"] for row in h.open("/jobs", **query).rows]

    assert listed() == [cancelled, paused, failed, "job-1"]
    assert [listed(show=kind) for kind in ("troubled", "unfinished", "paused", "done", "cancelled")] == [
        [failed], [paused, failed], [paused], ["job-1"], [cancelled],
    ]  # fmt: skip
    assert listed(workflow="remind") == [cancelled, paused]
    assert listed(parent=failed, show="troubled") == [h.app.jobs(parent=failed)[0].job]


@sqlite_only
def test_a_job_is_paused_resumed_and_cancelled_after_a_question(shop):
    h = shop()
    job = h.schedule("runaway")
    page = h.open(f"/jobs/{job}").press("Pause")
    assert h.app.job(job).state == "paused"
    question = page.press("Resume").press("Cancel…")
    assert f"Cancel {job}?" in question.text and h.app.job(job).state == "active"
    assert "Cancelled 1 run." in question.press("Yes, cancel").text
    assert h.app.job(job).state == "cancelled"


@sqlite_only
def test_a_call_in_doubt_is_settled_without_being_made_again(shop):
    with WebServer() as web:
        web.script((500, {}))
        steps = f"[{{http: {{method: POST, url: '{web.url}', returns: {{id: text}}}}, as: reply}}, "
        h = shop(SHOP + "  charge:\n    steps: " + steps + '{create: Task, set: {name: "${reply\'s id}"}}]')
        job = h.run("charge").job
        assert not h.open("/jobs").can_press("Retry")
        page = h.open(f"/jobs/{job}").follow("Settle the call")
        assert "not JSON" in page.press("Go on with this result", {"result": "{"}).text
        page.press("Go on with this result", {"result": '{"id": "ch_1"}'})
        h.work()
    assert h.eval("search for Task's name") == ["ch_1"] and len(web.requests) == 1


def test_the_scheduler_shows_what_waits_after_a_time_and_cancels_just_that(shop):
    h = shop(SHOP + "  nightly:\n    cron: 0 3 * * *\n    steps: [{stop: yes}]")
    h.open("/thing", type="User").press("Save", {"value:email": "ann@example.com"})
    h.schedule("remind", None, {"after": timedelta(hours=1), "user": "ann@example.com"}, note="soon")
    h.schedule("remind", ("note", ["n0", "n1", "n2", "n3"]), {"after": timedelta(1), "interval": timedelta(1)})
    h.schedule("remind", None, {"after": timedelta(days=9)}, note="last")
    text = h.open("/scheduler").text
    assert "note soon ann@example.com waits for its due time" in text
    assert "and 3 more on the list" in text and "0 3 * * *" in text
    page = h.open("/scheduler", after="2027-01-06 09:00")
    assert len(page.rows) == 2 and "and 1 more on the list" in page.text and "note n2" in page.text
    question = page.press("Cancel all matches…")
    assert "Cancel 3 runs?" in question.text and not h.runs("cancelled")
    question.press("Yes, cancel")
    assert [h.app.run(run.run).arguments["note"] for run in h.runs("cancelled")] == ["n2", "n3", "last"]


@sqlite_only
def test_the_scheduler_acts_on_a_selection_or_on_all(shop):
    h = shop()
    for note in "abc":
        h.schedule("remind", None, LATER, note=note)
    page = h.open("/scheduler")
    assert "Nothing was selected" in page.press("Cancel…").text
    assert "job-3 to be resumed" in page.press("Pause their jobs", {"id": page.boxes[2:]}).text
    page.press("Cancel…", {"id": page.boxes[:2]}).press("Yes, cancel")
    assert [run.run for run in h.runs("waiting")] == page.boxes[2:]
    assert "All work is paused" not in page.press("Pause all").press("Resume all").text
    assert "Nothing is waiting" in page.press("Cancel all…").press("Yes, cancel").text


def test_an_outdated_run_shows_the_difference_and_is_upgraded(shop):
    h = shop()
    h.schedule("remind", None, LATER, note="x")
    h.edit("Remember:", "Do not forget:")
    h.app.load()
    page = h.open("/scheduler")
    source = page.follow("outdated").source
    assert "body: Remember: ${note}</del>" in source and "body: Do not forget: ${note}</ins>" in source
    assert "See the difference" in h.open("/workflows/remind").text
    after = page.press("Upgrade all…").press("Upgrade 1 run")
    assert "Upgraded 1 run." in after.text and not h.app.run("run-1").outdated


def test_logs_are_searched_by_workflow_state_time_thing_and_text(shop):
    h = shop()
    job = failing(h)
    h.work("2h")
    h.run("remind", note='Say "Hi" 100%')

    def found(**query):
        return len(h.open("/logs", **query).rows)

    assert found() == 12
    assert (found(workflow="finish"), found(state="failed"), found(state="running"), found(job=job)) == (5, 3, 0, 6)
    assert found(job=h.app.jobs(parent=job)[0].job, state="done") == 2
    assert (found(since="2027-01-04 10:00"), found(until="2027-01-04 10:00")) == (1, 11)
    assert (found(text='say "hi"'), found(text="%"), found(text="no name")) == (1, 1, 3)
    task = h.eval("search for Task:first item")["unique id"]
    assert len(h.open("/thing", type="Task", id=task).follow("Runs that name it").rows) == 2
    assert "Steps" in h.open("/logs", text="run-1").text


@sqlite_only
def test_a_run_shows_each_step_s_result_condition_and_cost(shop):
    h = shop()
    h.run("create_tasks", total=2)
    first, last = h.open("/runs/run-1").text, h.open("/runs/run-2").text
    assert "name: Task ${current}" in first and "Result Task 1" in first and "ms · 1.1 units" in first
    assert "Condition current is 1 was yes Result Task 1" in first
    assert "Result run-2" in first and "Inputs" not in first
    assert "skipped" in last and "current < total was no" in last


@sqlite_only
def test_a_workflow_is_drawn_and_its_form_runs_schedules_and_simulates_it(shop):
    h = shop(SHOP + "  endless:\n    steps: [{schedule: endless}]")
    listing = h.open("/workflows").text
    assert "endless schedules itself with no provable end" in listing and "app.yaml:" in listing
    assert "for each" in listing.partition("Which starts which")[2]
    page = h.open("/workflows/create_tasks")
    assert "loop, proven to end" in page.text and "only when current < total" in page.text
    wrong = page.press("Run", {"value:total": "many"})
    assert wrong.status == 400 and "not a number" in wrong.text and 'value="many"' in wrong.source
    assert "3 created" in page.press("Simulate", {"value:total": "3"}).text and not h.app.jobs()
    page.press("Run", {"value:total": "1 + 2", "how:total": "expression"})
    h.work()
    each = {"value:task": "search for Task", "how:task": "each", "at": "2027-01-05 09:00", "interval": "1h"}
    alone = page.press("Run", {"value:total": "3", "interval": "1h"})
    assert alone.status == 400 and "Interval is for runs on a list. Add a “for each” parameter" in alone.text
    assert "0 of 3" in h.open("/workflows/finish").press("Run", each).text
    assert [run.due.hour for run in h.runs("waiting")] == [9, 10, 11]


@sqlite_only
def test_the_dashboard_follows_an_app_that_another_process_loads(shop):
    h = shop()
    h.write(SHOP + "  newer:\n    steps: [{create: Task}]")
    h.app.load()
    h.open("/workflows/newer").press("Run")
    h.work()
    assert h.eval("search for Task:count") == 1


def test_workload_is_summed_by_workflow_and_by_day(shop):
    h = shop()
    total = h.run("create_tasks", total=100).workload
    h.work("1d")
    total += h.run("create_tasks", total=50).workload
    text = h.open("/workload").text
    assert f"create_tasks 150 0 {total:.0f}" in text
    assert "Tue, 2027-01-05 50 0" in text and "Mon, 2027-01-04 100 0" in text


@sqlite_only
def test_triggers_used_workflows_and_python_functions_have_their_pages(tmp_path, environ):
    (tmp_path / "app.yaml").write_text(
        SHOP
        + '  noticed:\n    trigger: Task\n    steps: [{use: double, with: {n: "${thing now\'s rank}"}}]\n'
        + "  double:\n    parameters: {n: number}\n    steps: [{let: n * 2, as: twice}, {return: {n: '${twice}'}}]"
    )
    with App(tmp_path, environ=environ) as app:

        @app.transaction
        def halve(run: Run, n: float) -> float:
            return 1 / n

        app.run(app.workflow("create_tasks").given(total=1))
        with pytest.raises(JobError):
            app.run(halve.given(n=0))
        with closing(Dashboard(app)) as dashboard, client_of(dashboard) as client:
            client.get(dashboard.sign_in_path())
            assert "Python transaction" in open_page(client, "/workflows/halve").text
            assert "This is a trigger" in open_page(client, "/workflows/noticed").text
            assert "Traceback" in open_page(client, "/logs", state="failed").follow("run-").text
            text = open_page(client, "/logs", workflow="noticed").follow("run-").text
    assert "thing now Task 1" in text and "1.2 return" in text and "Result n 2" in text
