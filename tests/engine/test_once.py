"""`once_per`: starts with an equal value are one."""

from datetime import timedelta

import pytest
from support.harness import START

APP = """
types:
  Note: {text: text}
  Item: {name: text}
workflows:
  greet:
    once_per: name
    parameters: {name: {type: text, optional: yes}}
    steps:
      - fail: no
        only_when: name is "bad"
      - create: Note
        set: {text: "${name}"}
  by_step:
    parameters: {name: text}
    steps:
      - {schedule: greet, with: {name: "${name}"}, as: id}
      - return: {id: "${id}"}
  by_list:
    parameters: {names: list of text}
    steps:
      - {schedule: greet, for_each: names, interval: 1s, with: {name: "${this}"}, as: ids}
      - return: {ids: "${ids}"}
  by_then:
    parameters: {name: text}
    steps:
      - schedule: rest
        then: {schedule: greet, with: {name: "${name}"}}
  undone:
    steps:
      - {schedule: greet, with: {name: a}}
      - fail: no
  rest:
    steps:
      - stop: yes
  count:
    once_per: name
    parameters: {name: text, n: {type: number, default: 1}}
    steps:
      - create: Note
        set: {text: "${name}${n}"}
      - {schedule: count, after: 1s, with: {name: "${name}", n: "${n + 1}"}, only_when: n < 3}
  add:
    parameters: {name: text}
    steps:
      - create: Item
        set: {name: "${name}"}
  on_item:
    trigger: Item
    once_per: thing now's name
    steps:
      - create: Note
        set: {text: "${thing now's name}"}
"""
DAILY = """
workflows:
  daily:
    once_per: scheduled date/time:formatted as("yyyy-MM-dd")
    steps:
      - stop: yes
"""
WAYS = ["greet", "by_step", "by_then"]


@pytest.fixture
def h(start):
    return start(APP)


def notes(h):
    return h.eval("search for Note's text")


@pytest.mark.parametrize("first", WAYS)
@pytest.mark.parametrize("second", WAYS)
def test_every_kind_of_start_counts(h, first, second):
    h.run(first, name="a")
    assert [h.run(second, name=name).state for name in "ab"] == ["done", "done"]
    assert notes(h) == ["a", "b"]


@pytest.mark.parametrize("name", ["a", "bad"])
def test_a_later_start_gives_the_first_ones_id(h, name):
    first = h.app.schedule("greet", {"name": name})
    for _ in ("while it waits", "when it has ended"):
        again = h.app.schedule("greet", {"name": name})
        assert (again.job, again.run, again.repeat) == (first.job, first.run, True)
        assert h.run("by_step", name=name).result == {"id": first.run}


def test_a_list_leaves_out_repeats_and_gives_an_id_for_every_item(h):
    h.run("greet", name="a")
    job = h.schedule("by_list", names=list("babc"))
    h.work("1m")
    job = h.app.job(job)
    assert (notes(h), job.total, job.result) == (list("abc"), 2, {"ids": ("run-3", "run-1", "run-3", "run-4")})


def test_a_list_of_nothing_but_repeats_is_done(h):
    assert [h.run("greet", ("name", "ab")).state for _ in range(2)] == ["done", "done"]
    assert notes(h) == ["a", "b"]


def test_triggers_count(h):
    h.run("add", ("name", "aab"))
    h.run("add", name="b")
    assert notes(h) == ["a", "b"]


def test_ticks_count(start):
    h = start(DAILY.replace("    steps", "    cron: 0 * * * *\n    steps"))
    h.work("2d")
    assert [f"{run.due:%d %H}" for run in h.runs()] == ["04 10", "05 00", "06 00"]


def test_the_scheduled_time_in_a_value_is_that_of_the_run_to_start(start):
    h = start(DAILY)
    starts = [h.app.schedule("daily", at=START + timedelta(days=days)) for days in (1, 2, 1)]
    assert [each.repeat for each in starts] == [False, False, True]


def test_an_empty_value_is_never_equal_to_another(h):
    h.run("greet")
    h.run("greet", ("name", [None, None]))
    assert h.eval("search for Note:count") == 3


def test_workflows_do_not_share_values(h):
    h.run("greet", name="a")
    h.run("count", name="a")
    assert notes(h) == ["a", "a1"]


def test_a_start_that_was_undone_takes_no_value(h):
    h.run("undone")
    h.run("greet", name="a")
    assert notes(h) == ["a"]


def test_a_loops_own_hops_are_not_starts(h):
    for _ in range(2):
        h.schedule("count", name="a")
        h.work("1m")
    assert notes(h) == ["a1", "a2", "a3"]


def test_a_loop_is_not_cut_where_its_value_comes_to_equal_another_starts(start):
    h = start(
        APP.replace("once_per: name\n    parameters: {name: text, n", "once_per: n\n    parameters: {name: text, n")
    )
    h.run("count", name="a", n=3)
    h.schedule("count", name="b")
    h.work("1m")
    assert notes(h) == ["a3", "b1", "b2", "b3"]


@pytest.mark.parametrize("target", ["job-1", "run-1"])
def test_cancelling_a_start_frees_its_value(h, target):
    h.schedule("greet", name="a")
    h.app.cancel([target])
    h.run("greet", name="a")
    h.run("greet", name="a")
    assert notes(h) == ["a"]


def test_cancelling_a_loop_frees_its_value(h):
    h.app.cancel([h.run("count", name="a").job])
    h.schedule("count", name="a")
    h.work("1m")
    assert notes(h) == ["a1", "a1", "a2", "a3"]


def test_a_cancelled_list_can_be_started_again_without_repeating_what_it_did(h):
    job = h.schedule("by_list", names=list("abcd"))
    h.work("1s")
    h.app.cancel([job])
    h.schedule("by_list", names=list("abcd"))
    h.work("1m")
    assert notes(h) == list("abcd")


@pytest.mark.parametrize("waits", [True, False])
def test_a_start_that_is_skipped_does_not_use_its_value_up(start, waits):
    condition = 'status is "paid"' + ("" if waits else " and search for Receipt:count >= 0")
    h = start(f"""
        types:
          Receipt: {{order: text}}
        workflows:
          paid:
            parameters: {{order: text, status: text}}
            once_per: order
            only_when: {condition}
            steps: [{{create: Receipt, set: {{order: "${{order}}"}}}}]
    """)
    for status in "pending", "paid", "paid":
        (h.schedule if waits else h.run)("paid", order="1", status=status)
    h.work()
    assert h.eval("search for Receipt's order") == ["1"]
