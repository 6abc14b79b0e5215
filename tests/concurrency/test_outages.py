"""Workers and commands when PostgreSQL, or the way to it, fails."""

import signal
import time

import pytest
from concurrency import wrappers
from support.processes import Site, short_leases, wait_until
from support.proxy import Proxy

from treadle.store.backends.postgres import backend

pytestmark = pytest.mark.parametrize("database", ["postgres"])

APP = """
types:
  Note: {n: number}
workflows:
  loop:
    parameters: {n: number, last: number}
    steps:
      - {create: Note, set: {n: "${n}"}}
      - {schedule: loop, with: {n: "${n + 1}", last: "${last}"}, only_when: n < last}
  charge:
    steps:
      - {create: Note, set: {n: 1}}
      - http: {method: POST, url: "${env API}"}
      - {create: Note, set: {n: 2}}
  number:
    steps:
      - {create: Note, set: {n: "${search for Note:count + 1}"}}
  remind:
    steps:
      - {schedule: number, after: 1d, key: reminder}
"""
SHORT = (short_leases,)
NOTES = "search for Note's n"


@pytest.fixture
def site(open_site):
    return open_site(APP)


@pytest.fixture
def crashable(tmp_path, durable_postgres, web):
    with Site(tmp_path, APP, {"TREADLE_DATABASE_URL": durable_postgres.create(), "API": web.url}) as site:
        yield site


def behind(proxy, site, *wrapped):
    return site.start("work", wrappers=wrapped, TREADLE_DATABASE_URL=proxy.url)


def at_work(worker):
    wait_until(lambda: wrappers.AT_WORK in worker.stderr)
    return worker


def assert_charged_once(site, web, job):
    assert site.ended(job).state == "done", [run.error for run in site.app.runs()]
    assert (site.eval(NOTES), len(web.requests)) == ([1, 2], 1)


def test_workers_ride_out_a_crash_of_the_database(crashable, durable_postgres, web, database):
    started = crashable.workers(2, wrappers=[(wrappers.batches_of, 3)])
    job = crashable.schedule("loop", n=1.0, last=300.0)
    before = wait_until(lambda: crashable.eval("search for Note:count"))
    durable_postgres.stop()
    wait_until(lambda: all("keeps trying" in worker.stderr for worker in started))
    durable_postgres.start()

    assert crashable.eval("search for Note:count") >= before
    assert crashable.ended(job).state == "done"
    assert sorted(crashable.eval(NOTES)) == list(range(1, 301))
    wait_until(lambda: all("The database is back" in worker.stderr for worker in started))


def test_a_worker_that_starts_right_after_an_outage_gives_the_others_time_to_return(
    crashable, durable_postgres, web, database
):
    web.block()
    with Proxy(crashable.environ["TREADLE_DATABASE_URL"]) as proxy:
        behind(proxy, crashable)
        job = crashable.schedule("charge")
        web.wait_for(1)
        proxy.refuses = True
        durable_postgres.stop()
        time.sleep(backend.RECONNECT / 1000)
        durable_postgres.start()
        crashable.workers(1)
        proxy.refuses = False
        web.release()
        assert_charged_once(crashable, web, job)


def test_a_connection_dropped_during_a_post_neither_holds_nor_repeats_it(site, web, proxy):
    web.block()
    behind(proxy, site)
    job = site.schedule("charge")
    web.wait_for(1)
    site.workers(1)
    old = set(proxy.links)
    proxy.cut()
    wait_until(lambda: any(link.is_heartbeat for link in set(proxy.links) - old))
    web.release()
    assert_charged_once(site, web, job)


def test_an_answer_that_comes_while_the_database_is_away_is_kept(site, web, proxy):
    web.block()
    worker = behind(proxy, site)
    job = site.schedule("charge")
    web.wait_for(1)
    proxy.refuses = True
    proxy.cut()
    web.release()
    wait_until(lambda: "keeps trying" in worker.stderr)
    proxy.refuses = False
    assert_charged_once(site, web, job)


@pytest.mark.parametrize("after", [0, 1, 2], ids=["before the call", "of its outcome", "of the last step"])
def test_a_workers_commit_whose_reply_was_lost_takes_effect_once(site, web, proxy, after):
    at_work(behind(proxy, site, (wrappers.say_at_work,)))
    proxy.lose_commit_reply(after)
    assert_charged_once(site, web, site.schedule("charge"))
    assert proxy.struck.is_set()


def test_a_commit_that_arrives_after_its_worker_has_reconnected_strands_no_run(site, web, proxy):
    worker = at_work(behind(proxy, site, SHORT, (wrappers.say_at_work,)))
    proxy.delay_commit()
    job = site.schedule("charge")
    wait_until(lambda: "The database is back" in worker.stderr)
    proxy.deliver_commit()
    assert_charged_once(site, web, job)


def test_a_command_whose_commit_got_no_reply_says_so_and_does_not_repeat_it(site, proxy):
    proxy.lose_commit_reply()
    command = site.start("schedule", "number", TREADLE_DATABASE_URL=proxy.url)
    assert command.wait() == 2
    assert "may or may not have been done" in " ".join(command.stderr.split())
    assert len(site.app.jobs()) == 1


def go_silent(proxy):
    proxy.go_silent()


def lose_only_the_heartbeat(proxy):
    proxy.go_silent()
    for link in proxy.links:
        if link.is_heartbeat:
            link.cut()


def come_back_unnoticed(proxy):
    for link in proxy.links:
        link.strand()


@pytest.mark.parametrize("fault", [go_silent, lose_only_the_heartbeat, come_back_unnoticed])
def test_a_worker_cut_off_in_a_transaction_loses_its_locks(site, proxy, fault):
    stop, job = wrappers.Stop(), site.schedule("number")
    behind(proxy, site, (wrappers.hurried,), (wrappers.stop_after_a_run, stop))
    stop.wait()
    site.workers(1, wrappers=[(wrappers.hurried,)])
    fault(proxy)
    stop.release()
    assert site.ended(job).state == "done"
    assert site.eval(NOTES) == [1]


@pytest.mark.parametrize("command", [("cancel", "--all"), ("schedule", "number", "--key", "reminder")], ids=" ".join)
def test_a_command_gets_past_a_frozen_worker_with_no_other_worker_to_help(site, command):
    stop = wrappers.Stop()
    site.schedule("remind")
    worker = site.start("work", wrappers=[SHORT, (wrappers.stop_after_a_run, stop)])
    stop.wait()
    worker.freeze()
    assert site.start(*command, wrappers=[SHORT]).wait() == 0
    stop.release()
    worker.signal(signal.SIGCONT)
    wait_until(lambda: "The database is back" in worker.stderr)
