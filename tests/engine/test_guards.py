"""No runaways: depth, `max_loops`, budgets, and the limits on waiting runs and nesting."""

import pytest
from support.progress import counts, only

from treadle.engine.state import guards

ENDLESS = """
types: {Note: {text: text}}
workflows:
  loop:
    steps:
      - create: Note
      - {schedule: loop}
"""
COUNTING = """
workflows:
  count:
    parameters: {i: number, last: {type: number, optional: yes}}
    steps:
      - {schedule: count, with: {i: "${i + 2}", last: "${last}"}, only_when: i is not last}
"""


def endless(*keys, hop=""):
    text = ENDLESS.replace("  loop:\n", "  loop:\n" + "".join(f"    {key}\n" for key in keys))
    return text.replace("{schedule: loop}", f"{{schedule: loop, {hop}}}")


def retry(app, job):
    app.app.retry([job.job])
    app.work()
    return app.app.job(job.job)


@pytest.mark.parametrize(
    "hop", ["", "after: 59m", "detach: yes", 'for_each: "[1]"', "on_error: continue", "key: k", "at: current date/time"]
)
def test_the_eleventh_hop_is_held(start, hop):
    app = start(endless(hop=hop))
    app.run("loop")
    app.work("1d")
    held = only(app.runs("held"))
    assert (held.depth, len(app.runs("done"))) == (11, 10)
    assert "may be a runaway" in held.error


def test_a_loop_through_then_is_held(start):
    app = start(
        ENDLESS.replace("{schedule: loop}", "{schedule: loop, for_each: search for User, then: {schedule: loop}}")
    )
    assert counts(app.run("loop")) == {"done": 10, "held": 1}


def test_max_loops_does_not_free_workflows_that_schedule_each_other(start):
    app = start("""
        workflows:
          ping: {max_loops: none, steps: [schedule: pong]}
          pong: {max_loops: none, steps: [schedule: ping]}
    """)
    assert counts(app.run("ping")) == {"done": 10, "held": 1}


@pytest.mark.parametrize(
    ("text", "allowed"), [(ENDLESS, 10), ("settings: {max_depth: 3}" + ENDLESS, 3), (endless("max_loops: 25"), 25)]
)
def test_a_retry_allows_as_many_again(start, text, allowed):
    app = start(text)
    job = app.run("loop")
    assert (job.state, counts(job)) == ("held", {"done": allowed, "held": 1})
    assert counts(retry(app, job)) == {"done": 2 * allowed, "held": 1}


@pytest.mark.parametrize(
    "text",
    [
        "settings: {max_depth: none}" + endless(hop="after: 1m"),
        endless("max_loops: none", hop="after: 1m"),
        endless(hop="after: 1h"),
        endless(hop='at: "scheduled date/time + hours:1"'),
    ],
)
def test_some_loops_are_meant_to_go_on(start, text):
    app = start(text)
    job = app.run("loop").job
    app.work("12h")
    assert app.app.job(job).state == "active"
    assert len(app.runs("done")) > 12


def test_a_proven_loop_adds_no_depth(start):
    app = start(COUNTING)
    assert counts(app.run("count", i=0, last=100)) == {"done": 51}
    assert {run.depth for run in app.runs()} == {1}


@pytest.mark.parametrize(("i", "last"), [(0, 5), (0, -2), (0, None), (1e17, 2e17)])
def test_arguments_that_the_proof_does_not_cover_meet_the_depth_limit(start, i, last):
    assert counts(start(COUNTING).run("count", i=i, last=last)) == {"done": 10, "held": 1}


def test_a_list_that_is_too_deep_is_held_whole_and_retried_whole(start):
    app = start("""
        settings: {max_depth: 1}
        workflows:
          go: {steps: [{schedule: item, for_each: "[1, 2, 3]"}]}
          item: {steps: [stop: yes]}
    """)
    job = app.run("go")
    assert counts(job) == {"done": 1, "held": 3}
    assert app.app.retry(["run-3"]).runs == 1
    app.work()
    assert [run.state for run in app.runs()] == ["done", "held", "done", "held"]
    assert counts(retry(app, job)) == {"done": 4}


def test_a_job_is_held_as_soon_as_it_reaches_its_budget(start):
    app = start(endless("max_loops: none", "budget: 9.1"))  # 0.1 to start, and 1.8 a run
    job = app.run("loop")
    assert (job.state, counts(job), job.workload) == ("held", {"done": 5, "waiting": 1}, 9.1)
    assert "budget of 9.1" in job.reason
    assert only(app.runs("waiting")).waiting_for == f"`treadle retry {job.job}`"
    app.app.resume([job.job])
    app.work()
    assert app.app.job(job.job) == job
    assert counts(retry(app, job)) == {"done": 11, "waiting": 1}


def test_a_job_that_ends_on_its_budget_is_done(start):
    assert start("workflows: {go: {budget: 0.5, steps: [stop: yes]}}").run("go").state == "done"


BUDGETED = """
workflows:
  go:
    budget: 5
    steps: [{schedule: item, for_each: "[1, 2, 3, 4, 5, 6, 7, 8, 9, 10]", then: {schedule: report}}]
  item: {steps: [stop: yes]}
  report: {steps: [stop: yes]}
"""


def test_a_budget_covers_child_jobs(start):
    app = start(BUDGETED)
    job = app.run("go")
    assert (job.state, job.progress, only(app.app.jobs(parent=job.job)).state) == ("held", 6, "held")
    assert counts(retry(app, job)) == {"done": 12}


def test_retrying_the_child_of_a_held_job_says_what_to_retry(start):
    app = start(BUDGETED)
    job = app.run("go")
    assert job.job in only(app.app.retry([only(app.app.jobs(parent=job.job)).job]).notes)


def test_a_budget_is_not_used_up_before_its_workflow_joins_the_job(start):
    app = start(BUDGETED.replace("    budget: 5\n", "").replace("report: {", "report: {budget: 5, "))
    assert app.run("go").state == "done"


@pytest.mark.parametrize("first", ["loop", "go"])
@pytest.mark.parametrize("budget", ["budget: 1000", ""])
def test_a_retry_takes_up_today_s_budget(start, first, budget):
    app = start(endless("max_loops: 30", "budget: 9") + "  go: {steps: [schedule: loop]}")
    job = app.run(first)
    app.edit("budget: 9", budget)
    assert counts(retry(app, job)).get("held") == 1  # by `max_loops`, which is further on


def test_a_job_with_too_many_waiting_runs_is_held(start, monkeypatch):
    monkeypatch.setattr(guards, "MOST_WAITING", 50)
    app = start(endless("max_loops: none") + "      - schedule: loop")
    job = app.run("loop")
    assert (job.state, job.runs["waiting"]) == ("held", 50)
    assert "50 waiting runs" in job.reason
    assert retry(app, job).runs["waiting"] == 100
    assert app.app.cancel([job.job]).runs == 100


def test_waiting_runs_are_counted_over_child_jobs(start, monkeypatch):
    monkeypatch.setattr(guards, "MOST_WAITING", 50)
    job = start(endless("max_loops: none", hop='for_each: "[1, 2]"')).run("loop")
    assert (job.state, job.runs["waiting"]) == ("held", 50)


def test_jobs_nest_only_so_deep(start, monkeypatch):
    monkeypatch.setattr(guards, "MOST_NESTED_JOBS", 20)
    app = start(endless("max_loops: none", hop='for_each: "[1]"'))
    assert counts(app.run("loop")) == {"done": 19, "failed": 1}
    assert "nest at most 20 deep" in only(app.runs("failed")).error
