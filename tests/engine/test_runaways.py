"""Loops that multiply are warned of and held, however they hop, and a single line of slow hops is not."""

import pytest
from support.progress import counts, only

from treadle.engine.admin import control
from treadle.engine.state import guards
from treadle.errors import TreadleError

HOURLY = "{schedule: loop, after: 1h}"
MAIL = "{email: {to: ada@example.com, subject: Hello}}"
APP = """
settings:
  email: {from: shop@example.com, server: outbox}
types:
  Item: {n: number}
workflows:
  loop:
    KEYS
    parameters: {odd: {type: yes/no, default: no}}
    steps: [STEPS]
  idle: {steps: [stop: yes]}
  now: {steps: [{schedule: loop}]}
  later: {steps: [{schedule: loop, after: 1h}]}
  inline: {steps: [{schedule: loop, after: 1h}]}
"""
WATCH = "  watch: {trigger: Item, steps: [{schedule: loop, after: 1h}]}\n"


def looping(steps, keys="", depth=4):
    text = APP.replace("STEPS", steps).replace("KEYS", keys) + (WATCH if "Item" in steps else "")
    return text.replace("settings:", f"settings:\n  max_depth: {depth}")


def warnings(app):
    return " ".join(warning.message for warning in app.app.definition.warnings)


@pytest.mark.parametrize(
    "steps",
    [
        f"{HOURLY}, {HOURLY}",
        f"{HOURLY}, {MAIL}, {HOURLY}",
        f"{HOURLY}, {{use: inline}}",
        f"{HOURLY}, {{schedule: later}}",
        '{schedule: loop, after: 1h, for_each: "[1, 2]"}',
        '{schedule: loop, after: 1h, for_each: "[1, 2]", detach: yes}',
        '{schedule: later, for_each: "[1, 2]"}',
        '{schedule: later, after: 1h, for_each: "[1, 2]"}',
        '{schedule: now, after: 1h, for_each: "[1, 2]"}',
        f"{HOURLY}, {{schedule: idle, after: 1h, then: {{schedule: loop}}}}",
        '{create: Item, for_each: "[1, 2]"}',
    ],
)
def test_slow_hops_that_multiply_are_warned_of_and_held(start, steps):
    app = start(looping(steps))
    assert "multiplies, so it is held at depth 4" in warnings(app)
    app.run("loop")
    app.work("14h")
    assert not app.runs("waiting")
    assert len([run for run in app.runs("done") if run.workflow == "loop"]) <= 15
    assert any("Its loop multiplies" in run.error for run in app.runs("held"))


def test_a_loop_that_may_fork_after_a_call_is_held(start):
    app = start(looping(f"{HOURLY}, {MAIL}, {{schedule: loop, after: 1h, only_when: odd is no}}"))
    app.run("loop")
    app.work("12h")
    assert app.runs("held") and not app.runs("waiting")


@pytest.mark.parametrize(
    "steps",
    [
        HOURLY,
        "{schedule: loop, after: 1h, detach: yes}",
        f'{{schedule: idle, for_each: "[1, 2, 3]"}}, {HOURLY}',
        '{schedule: idle, for_each: "[1, 2, 3]", then: {schedule: later}}',
        "{schedule: idle, after: 1h, then: {schedule: loop}}",
        "{schedule: later}",
        "{create: Item}",
        "{schedule: loop, after: 1h, key: next}, {schedule: loop, after: 1h, key: next}",
        "{schedule: loop, after: 1h, only_when: odd}, {schedule: loop, after: 1h, only_when: odd is no}",
        f"{{schedule: loop, after: 1h, only_when: odd}}, {{stop: yes, only_when: odd}}, {HOURLY}",
        '{schedule: loop, at: "(current date/time + hours:1):rounded down to hour"}',
    ],
)
def test_a_single_line_of_slow_hops_is_free(start, steps):
    app = start(looping(steps))
    assert warnings(app) == ""
    app.run("loop")
    app.work("14h")
    assert not app.runs("held")
    assert len([run for run in app.runs("done") if run.workflow == "loop"]) == 15


def test_a_loop_that_forks_once_goes_on_as_single_lines(start):
    again = "schedule: loop, after: 1h, with: {odd: yes}"
    app = start(looping(f"{{{again}}}, {{{again}, only_when: odd is no}}"))
    app.run("loop")
    app.work("14h")
    assert (len(app.runs("done")), len(app.runs("waiting")), app.runs("held")) == (29, 2, [])


@pytest.mark.parametrize("steps", ["{schedule: loop, after: 2h}", "{schedule: now, after: 2h}"])
def test_a_cron_that_also_schedules_itself_stops_growing(start, steps):
    app = start(looping(steps, "cron: 0 * * * *"))
    assert "Each tick of `loop` starts one more line" in warnings(app)
    app.work("12h")
    waiting = len(app.runs("waiting"))
    app.work("12h")
    assert len(app.runs("waiting")) == waiting
    assert app.runs("held")


@pytest.mark.parametrize(
    ("when", "is_held"),
    [
        ('at: "(current date/time + days:1):rounded down to day"', False),
        ('at: "(scheduled date/time + days:1):change hours to 9"', False),
        ('at: "current date/time + minutes:30 + minutes:30"', False),
        ('at: "current date/time + days:1 + hours:-24"', True),
        ('at: "current date/time:rounded down to day"', True),
        ('at: "(current date/time + minutes:30):rounded down to minute"', True),
    ],
)
def test_check_warns_of_a_delay_where_the_engine_holds_it(start, when, is_held):
    app = start(looping(f"{{schedule: loop, {when}}}"))
    app.run("loop")
    app.work("8d")
    assert (bool(app.runs("held")), "it is held at depth 4. " in warnings(app)) == (is_held, is_held)
    assert bool(warnings(app)) == is_held


TREE = """
workflows:
  walk:
    max_loops: 50
    KEYS
    parameters: {level: {type: number, default: 1}}
    steps:
      - schedule: walk
        for_each: "[1, 2]"
        detach: yes
        after: ${if level < 3 then 0 else WAIT}
        with:
          level: ${level + 1}
        only_when: level < LEVELS
"""


def tree(keys="", levels=99, wait=0):
    return TREE.replace("KEYS", keys).replace("LEVELS", str(levels)).replace("WAIT", str(wait))


def states(app):
    return {job.state for job in app.app.jobs()}


@pytest.mark.parametrize("detach", ["yes", "no"])
def test_a_walk_over_a_tree_is_free(start, detach):
    app = start(tree("budget: 100", levels=7).replace("detach: yes", f"detach: {detach}"))
    app.run("walk")
    assert (states(app), len(app.runs())) == ({"done"}, 127)


def test_detached_hops_share_a_budget_and_are_retried_together(start):
    app = start(tree("budget: 20"))
    assert "multiplies into detached jobs" in warnings(app)
    first = app.run("walk")
    for allowed in (20, 40, 60):
        jobs = app.app.jobs()
        assert allowed <= sum(job.workload for job in jobs) < allowed + 2
        held = [job for job in jobs if job.state == "held"]
        assert states(app) == {"done", "held"}
        assert f"`treadle cancel {first.job} --descendants`" in held[0].reason
        assert app.app.retry([first.job if allowed == 20 else held[-1].job]).jobs == len(held)
        app.work()


def test_detached_hops_share_the_limit_on_waiting_runs(start, monkeypatch):
    monkeypatch.setattr(guards, "MOST_WAITING", 50)
    app = start(tree())
    app.run("walk")
    assert (states(app), len(app.runs("waiting"))) == ({"done", "held"}, 50)


def test_a_detached_job_that_is_no_hop_of_a_loop_has_its_own_budget(start):
    app = start("""
        workflows:
          go: {budget: 2, steps: [{schedule: item, for_each: "[1, 2, 3, 4, 5, 6]", detach: yes}]}
          item: {steps: [stop: yes]}
    """)
    app.run("go")
    assert states(app) == {"done"}


def test_cancel_reaches_detached_jobs_only_when_told(start):
    app = start(tree(wait=600))
    first, other = app.run("walk"), app.run("walk")
    effect = app.app.cancel([first.job])
    assert effect.runs == 0
    assert "4 unfinished detached jobs, which this did not cancel" in only(effect.notes)
    effect = app.app.cancel([first.job], descendants=True)
    assert (effect.jobs, effect.runs, effect.notes, len(app.runs("waiting"))) == (4, 8, [], 8)
    assert app.app.cancel([first.job], descendants=True).notes == [f"{first.job} has already ended."]
    effect = app.app.cancel(None)
    assert (effect.runs, effect.notes, counts(app.app.job(other.job))) == (8, [], {"done": 1})
    with pytest.raises(TreadleError, match="takes jobs"):
        app.app.cancel(["run-1"], descendants=True)


def test_descendants_are_found_after_the_jobs_between_have_left_the_history(start):
    app = start(looping("{schedule: loop, after: 1d, detach: yes}"), TREADLE_KEEP_HISTORY="2d")
    first = app.run("loop")
    app.work("6d")
    app.worker.retention.step()
    while app.worker.retention.is_under_way:
        app.worker.retention.step()
    assert len(app.app.jobs()) < 7
    assert app.app.cancel([first.job], descendants=True).runs == 1


def test_descendants_are_cancelled_in_batches(start, monkeypatch):
    monkeypatch.setattr(control, "AT_A_TIME", 3)
    app = start(looping('{schedule: loop, for_each: "[1, 2]", after: 1h, detach: yes}'))
    first, other = app.run("loop").job, app.run("loop").job
    app.work("2h")
    effect = app.app.cancel([first], descendants=True)
    assert (effect.jobs, effect.runs, len(app.runs("cancelled")), len(app.runs("waiting"))) == (4, 8, 8, 8)
    assert app.app.cancel([other], descendants=True).runs == 8
