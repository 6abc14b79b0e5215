"""`cron` and `recur`. The clock starts on Monday 4 January 2027 at 09:00 UTC."""

from datetime import timedelta

import pytest
from support.harness import START

from treadle.values.dates import parse_duration

CRON = """
settings: {timezone: Europe/Berlin}
types:
  Tick: {at: date}
workflows:
  tick:
    KEYS
    steps:
      - create: Tick
        set:
          at: ${scheduled date/time}
      - STEP
  rest:
    steps:
      - stop: yes
"""
RECUR = """
settings: {timezone: Europe/Berlin}
types:
  Plan: {name: text}
  Tick: {at: date, plan: Plan}
workflows:
  add:
    steps:
      - create: Plan
  subscribe:
    parameters: {first: {type: date, optional: yes}}
    steps:
      - recur: tick
        for: search for Plan:last item
        every: PERIOD
        at: first
        only_when: first is not empty
      - recur: tick
        for: search for Plan:last item
        every: PERIOD
        only_when: first is empty
  unsubscribe:
    steps:
      - {recur: tick, for: "search for Plan:first item", every: none}
  remove:
    steps:
      - delete: search for Plan:first item
  tick:
    parameters: {plan: Plan}
    steps:
      - create: Tick
        set:
          at: ${scheduled date/time}
          plan: ${plan}
"""
TEN_MINUTES = 'cron: "*/10 * * * *"'
SLOW = "{schedule: rest, after: 25m}"


@pytest.fixture
def cron(start):
    return lambda *keys, step="stop: yes": start(CRON.replace("KEYS", "\n    ".join(keys)).replace("STEP", step))


@pytest.fixture
def recur(start):
    def recur(every, first=None):
        h = start(RECUR.replace("PERIOD", every))
        h.run("add")
        h.run("subscribe", first=first)
        return h

    return recur


def ticks(h):
    return [date[5:16].replace("T", " ") for date in h.eval("search for Tick's at")]


def times(h):
    return [tick[-5:] for tick in ticks(h)]


def stay_down(h, duration):
    h.clock.millis += parse_duration(duration) // timedelta(milliseconds=1)


def test_each_tick_is_one_job_however_many_workers_there_are(cron):
    h = cron(TEN_MINUTES)
    workers = [h.new_worker() for _ in range(3)]
    for _ in range(3):
        stay_down(h, "10m")
        for worker in workers * 3:
            worker.step()
    assert times(h) == ["09:10", "09:20", "09:30"]
    assert [job.state for job in h.app.jobs()] == ["done"] * 3
    assert [(each.workflow, each.next) for each in h.app.recurring()] == [("tick", START + timedelta(minutes=40))]


def test_six_fields_start_with_the_seconds(cron):
    h = cron('cron: "*/20 * * * * *"')
    h.work("1m")
    assert [date[14:19] for date in h.eval("search for Tick's at")] == ["00:20", "00:40", "01:00"]


@pytest.mark.parametrize(("key", "tick"), [("", "01-04 11:00"), ("timezone: America/New_York", "01-04 17:00")])
def test_cron_is_in_the_workflows_zone_or_else_the_apps(cron, key, tick):
    h = cron("cron: 0 12 * * *", key)
    h.work("1d")
    assert ticks(h) == [tick]


def test_a_daily_time_runs_once_on_the_days_that_clocks_change(cron):
    h = cron("cron: 30 2 27-31 3,10 *")
    h.work("365d")
    assert ticks(h)[:3] == ["03-27 01:30", "03-28 01:00", "03-29 00:30"]
    assert ticks(h)[-3:] == ["10-29 00:30", "10-30 00:30", "10-31 00:30"]


def test_following_one_job_starts_no_ticks(cron):
    h = cron(TEN_MINUTES)
    stay_down(h, "15m")
    assert h.app.follower(h.schedule("rest")).run().state == "done"
    assert ticks(h) == []


@pytest.mark.parametrize(
    ("key", "step", "state"),
    [
        ("", "fail: no", "failed"),
        ("", "email: {to: a@example.com, subject: Hi, body: Hi}", "held"),
        ("budget: 1", "schedule: rest", "held"),
        ("budget: 1", "{schedule: rest, for_each: '[1, 2]'}", "held"),
    ],
    ids=["failed", "held run", "held job", "held job with a list"],
)
def test_a_failed_or_held_tick_does_not_stop_the_next(cron, key, step, state):
    h = cron(TEN_MINUTES, key, step=step)
    h.work("30m")
    assert [job.state for job in h.app.jobs()] == [state] * 3


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("", ["09:10", "09:30", "10:00"]),
        ("catch_up: none", ["09:10", "09:30", "10:00"]),
        ("overlap: skip", ["09:10", "09:40"]),
        ("overlap: allow", ["09:10", "09:20", "09:30", "09:40", "09:50", "10:00"]),
    ],
)
def test_overlap(cron, key, expected):
    h = cron(TEN_MINUTES, key, step=SLOW)
    h.work("1h")
    assert times(h) == expected


def test_a_waiting_tick_names_the_job_and_starts_when_that_is_cancelled(cron):
    h = cron(TEN_MINUTES, step=SLOW)
    h.work("22m")
    assert [each.waiting_for for each in h.app.recurring()] == ["the last tick's job-1"]
    assert not h.worker.is_busy
    h.app.cancel(["job-1"])
    h.work()
    assert times(h) == ["09:10", "09:20"]


def test_a_tick_does_not_wait_for_a_run_that_is_due_in_over_an_hour(cron):
    h = cron(TEN_MINUTES, step="{schedule: rest, after: 3d}")
    h.work("30m")
    assert times(h) == ["09:10", "09:20", "09:30"]


@pytest.mark.parametrize(
    ("keys", "down", "expected"),
    [
        ([], "35m", ["09:30", "09:40"]),
        (["catch_up: all"], "35m", ["09:10", "09:20", "09:30", "09:40"]),
        (["catch_up: all", "overlap: allow"], "35m", ["09:10", "09:20", "09:30", "09:40"]),
        (["catch_up: none"], "31m", ["09:30", "09:40"]),
        (["catch_up: none"], "31m1s", ["09:40"]),
    ],
)
def test_catching_up_after_downtime(cron, keys, down, expected):
    h = cron(TEN_MINUTES, *keys)
    stay_down(h, down)
    h.work("10m")
    assert times(h) == expected


def test_pausing_all_work_stops_ticks_like_downtime(cron):
    h = cron(TEN_MINUTES)
    h.app.pause(None)
    h.work("35m")
    h.app.resume(None)
    h.work()
    assert times(h) == ["09:30"]


def test_loading_a_changed_app_keeps_a_missed_tick_and_follows_the_line(cron):
    h = cron(TEN_MINUTES)
    stay_down(h, "15m")
    for old, new in [("- stop: yes", "- {let: '1', as: one}"), ("*/10", "*/30"), ('cron: "*/30 * * * *"', "")]:
        h.edit(old, new)
        h.app.load()
        h.work("10m")
    h.work("1h")
    assert (times(h), h.app.recurring()) == (["09:10", "09:20", "09:30"], [])


@pytest.mark.parametrize(
    ("every", "expected"),
    [
        ("day", ["01-05 09:00", "01-06 09:00"]),
        ("week", ["01-11 09:00", "01-18 09:00"]),
        ("month", ["02-04 09:00", "03-04 09:00"]),
        ("quarter", ["04-04 08:00", "07-04 08:00"]),
        ("year", ["01-04 09:00", "01-04 09:00"]),
    ],
)
def test_without_at_the_first_run_is_one_period_from_now(recur, every, expected):
    h = recur(every)
    for _ in range(2):
        h.clock.drive(h.worker, h.app.recurring()[0].next)
    assert ticks(h) == expected


def test_monthly_from_the_31st_comes_back_to_the_31st_in_local_time(recur):
    h = recur("month", "2027-01-31 00:30")
    h.work("150d")
    assert ticks(h) == ["01-30 23:30", "02-27 23:30", "03-30 22:30", "04-29 22:30", "05-30 22:30"]


@pytest.mark.parametrize(
    ("first", "expected"), [(None, ["01-05 09:00"]), ("2027-01-01 12:00", ["01-04 09:00", "01-04 11:00"])]
)
def test_setting_the_same_recurrence_again_changes_nothing(recur, first, expected):
    h = recur("day", first)
    h.work("12h")
    h.run("subscribe", first=first)
    h.work("12h")
    assert ticks(h) == expected


def test_another_date_replaces_the_recurrence(recur):
    h = recur("week", "2027-01-05 10:00")
    h.run("subscribe", first="2027-01-06 10:00")
    h.work("10d")
    assert ticks(h) == ["01-06 09:00", "01-13 09:00"]


@pytest.mark.parametrize("ending", ["unsubscribe", "remove"])
def test_a_recurrence_ends_for_its_thing_alone(recur, ending):
    h = recur("day")
    h.run("add")
    h.run("subscribe")
    other = h.eval("search for Plan:last item's unique id")
    h.run(ending)
    listed = [each.thing for each in h.app.recurring()]
    h.work("2d")
    assert [tick["plan"] for tick in h.eval("search for Tick")] == [other] * 2
    assert listed == [other]


def test_a_recurrence_catches_up_with_one_run_for_the_latest_tick(recur):
    h = recur("day")
    stay_down(h, "3d12h")
    h.work("1d")
    assert ticks(h) == ["01-07 09:00", "01-08 09:00"]


def test_a_recurrence_waits_for_its_workflow_to_come_back(recur):
    h = recur("day")
    h.write(RECUR[: RECUR.index("  subscribe:")])
    h.app.load()
    h.work("36h")
    assert [each.waiting_for for each in h.app.recurring()] == ["its workflow to be put back in the app"]
    h.write(RECUR.replace("PERIOD", "day"))
    h.app.load()
    h.work()
    assert ticks(h) == ["01-05 09:00"]


def test_a_recurrence_that_keeps_moving_itself_forward_meets_the_depth_guard(recur):
    h = recur("day", "2027-01-04 10:01")
    h.write(
        RECUR.replace("PERIOD", "day")
        + "      - {recur: tick, for: plan, every: day, at: 'current date/time + seconds:1'}"
    )
    h.app.load()
    h.work("1h")
    assert len(ticks(h)) < 10 and "hops deep" in h.runs("held")[0].error


def test_a_recurrence_from_the_earliest_date_keeps_ticking_west_of_greenwich(start):
    app = start("""
        settings: {timezone: America/New_York}
        types:
          Plan: {name: text}
        workflows:
          subscribe:
            parameters: {since: date}
            steps:
              - {create: Plan, as: plan}
              - {recur: bill, for: plan, every: week, at: since}
          bill:
            parameters: {plan: Plan}
            steps: [{change: plan, set: {name: billed}}]
    """)
    app.run("subscribe", since="0001-01-01T00:00:00Z")
    app.work("14d")
    assert [run.workflow for run in app.runs("done")].count("bill") == 3
