"""After a clock that ran ahead is put back, delays go on from now, dates stay, and `status` says what still waits."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from support.harness import START
from support.processes import wait_until
from support.smtp import MailServer
from support.web import WebServer

from treadle.app.status import status

HOUR = 3_600_000
APP = """
    types:
      Mark: {name: text}
    workflows:
      mark:
        parameters: {name: {type: text, default: x}}
        steps:
          - create: Mark
"""


@pytest.fixture(params=["a worker that runs through it", "a worker that starts after it"])
def put_back(request):
    def put_back(h, hours=2):
        h.clock.millis -= hours * HOUR
        if "starts" in request.param:
            h.worker = h.new_worker()

    return put_back


def ahead(start, more="", hours=2, **variables):
    h = start(APP + more, **variables)
    h.work()
    h.clock.millis += hours * HOUR
    return h


def marks(h):
    return h.eval("search for Mark:count")


def marks_in(h, duration):
    before = marks(h)
    h.work(duration)
    return marks(h) - before


def problems(h):
    with h.app.database.read() as unit:
        return status(unit.tx).problems(min_workers=0)


@pytest.mark.parametrize(
    "timing", ["after: 10s", "at: current date/time + seconds:10", "at: scheduled date/time + seconds:10"]
)
def test_a_loop_keeps_its_pace(start, put_back, timing):
    h = ahead(start, f"          - schedule: mark\n            {timing}\n        max_loops: none")
    h.schedule("mark")
    h.work("30s")
    put_back(h)
    assert (marks_in(h, "9s"), marks_in(h, "51s"), problems(h)) == (0, 6, [])


def test_runs_that_were_due_at_once_are_due_also_in_child_jobs(start, put_back):
    h = ahead(start, "      each:\n        steps: [{schedule: mark, for_each: '[1, 2]', after: 1s}]")
    h.run("each")
    h.schedule("mark")
    h.schedule("mark", None, {"after": timedelta(seconds=1)})
    put_back(h)
    assert (marks_in(h, "0s"), marks_in(h, "1s")) == (1, 3)


@pytest.mark.parametrize("limit", ["rate", "interval", "interval from a date"])
def test_a_list_keeps_its_limit(start, put_back, limit):
    h = ahead(start, "        rate: 6/min" if limit == "rate" else "")
    options = {} if limit == "rate" else {"interval": timedelta(seconds=10)}
    if "date" in limit:
        options["at"] = h.now + timedelta(seconds=10)
    h.schedule("mark", ("name", list("abcdefghij")), options)
    h.work("20s")
    put_back(h)
    assert marks_in(h, "35s") == 3


@pytest.mark.parametrize("answer", [(503, {}, {"Retry-After": "60"}), (429, {}, {"Retry-After": "60"})])
def test_a_back_off_is_neither_drawn_out_nor_cut_short(start, put_back, answer):
    with WebServer() as web:
        web.script(answer, (200, {}))
        h = ahead(start, f"          - http: {{service: api, url: /a}}\n    services:\n      api: {{url: '{web.url}'}}")
        job = h.run("mark").job
        put_back(h)
        h.work("59s")
        assert len(web.requests) == 1
        h.work("2s")
    assert h.app.job(job).state == "done"


def test_an_alert_is_tried_again(start, put_back):
    settings = "          - fail: No\n    settings:\n      email: {from: app@example.com, alerts: ops@example.com}"
    with MailServer() as mail:
        mail.script("451 Later")
        h = ahead(start, settings, TREADLE_SMTP_URL=mail.url)
        h.run("mark")
        put_back(h)
        h.work("2s")
    assert len(mail.mails) == 2


def test_dates_stay_and_so_do_delays_that_the_right_clock_counted(start, put_back):
    h = start(APP)
    h.schedule("mark", None, {"after": timedelta(hours=3)})
    h.schedule("mark", None, {"at": START + timedelta(hours=4)})
    h.clock.millis += 2 * HOUR
    h.schedule("mark", None, {"at": START + timedelta(hours=5)})
    h.work()
    put_back(h)
    h.work()
    assert [run.due - START for run in h.runs()] == [timedelta(hours=hours) for hours in (3, 4, 5)]
    assert (problems(h), marks_in(h, "179m"), marks_in(h, "121m")) == ([], 0, 3)


def test_status_says_that_the_clock_went_back_and_then_which_near_dates_still_wait(start):
    h = ahead(start)
    h.schedule("mark", None, {"at": h.now + timedelta(seconds=5)})
    h.clock.millis -= 2 * HOUR
    assert "put back by 7,200s" in problems(h)[0]
    h.work()
    [problem] = problems(h)
    assert "`mark` until 2027-01-04T11:00:05" in problem


def test_a_job_that_failed_meanwhile_can_be_retried(start, put_back):
    h = ahead(start, "          - fail: No")
    job = h.run("mark").job
    put_back(h)
    h.edit("- fail: No", "")
    h.app.retry([job])
    assert marks_in(h, "0s") == 1


@pytest.mark.parametrize(("line", "ticks"), [("* * * * *", 60), ("0 * * * *", 1)])
def test_a_frequent_cron_keeps_its_pace(start, put_back, line, ticks):
    h = ahead(start, f"        cron: '{line}'")
    h.work()
    put_back(h)
    assert (marks_in(h, "1h"), problems(h)) == (ticks, [])


def test_a_daily_tick_that_ran_early_is_not_repeated_and_status_says_so(start, put_back):
    h = ahead(start, "        cron: 0 10 * * *")
    assert marks_in(h, "0s") == 1
    put_back(h)
    assert marks_in(h, "0s") == 0 and "`mark` until 2027-01-05T10:00" in problems(h)[0]
    assert (marks_in(h, "1h"), problems(h), marks_in(h, "24h")) == (0, [], 1)


def test_a_daily_tick_that_never_ran_is_not_left_out(start, put_back):
    h = ahead(start)
    h.write(APP + "        cron: 0 10 * * *")
    h.app.load()
    put_back(h)
    assert (marks_in(h, "1h"), problems(h)) == (1, [])


def test_a_daily_cron_goes_on_after_a_clock_that_was_a_year_ahead(start, put_back):
    h = ahead(start, "        cron: 0 10 * * *", hours=365 * 24)
    h.work()
    put_back(h, hours=365 * 24)
    assert (marks_in(h, "25h"), problems(h)) == (2, [])


def test_a_worker_that_fell_silent_meanwhile_is_noticed(start):
    h = ahead(start)
    silent = h.new_worker()
    silent.step()
    h.clock.millis -= 2 * HOUR
    h.work("11s")
    h.worker.step()
    with h.app.database.read() as unit:
        assert sorted(worker.state for worker in status(unit.tx).workers) == ["alive", "frozen"]


def test_a_worker_that_sleeps_wakes_up(start):
    h = ahead(start, "        cron: '* * * * *'")
    worker = h.app.worker()
    with ThreadPoolExecutor() as threads:
        threads.submit(worker.run)
        try:
            wait_until(lambda: worker.runs == 1 and worker.is_idle)
            h.clock.millis -= 2 * HOUR
            wait_until(lambda: worker.wake == h.clock.millis + 60_000)
        finally:
            worker.stop()


def test_a_jump_ahead_takes_no_call_from_a_worker_that_has_yet_to_beat(start):
    with WebServer() as web:
        h = start(APP + f"          - http: {{method: POST, url: '{web.url}'}}")
        job = h.schedule("mark")
        h.worker.step()  # it makes the call, and has yet to record the answer
        rounds = iter([False, True])

        def jump():
            h.clock.millis += 2 * HOUR
            return next(rounds)

        h.app.worker().run(jump)
        h.work()
    assert (h.app.job(job).state, len(web.requests)) == ("done", 1)
