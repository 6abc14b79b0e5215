"""SIGTERM and Ctrl-C finish the work in hand or give it back."""

import signal

import pytest
from support.processes import afresh, grace, wait_until

APP = """
types:
  Note: {name: text, rank: number}
workflows:
  count:
    parameters: {total: number, n: {type: number, default: 1}}
    steps:
      - create: Note
        set:
          rank: ${n}
      - schedule: count
        with:
          total: ${total}
          n: ${n + 1}
        only_when: n < total
  fetch:
    steps:
      - http:
          url: ${env API}/name
          returns: {name: text}
        as: reply
      - create: Note
        set:
          name: ${reply's name}
  charge:
    steps:
      - http:
          method: POST
          url: ${env API}/charges
"""

either_signal = pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "Ctrl-C"])


@pytest.fixture
def site(open_site):
    return open_site(APP)


def interrupt(process, number):
    """Returns once the process has said that it heard."""
    before = process.stderr
    process.signal(number)
    wait_until(lambda: process.stderr != before)


@either_signal
def test_a_stopped_run_says_how_to_go_on_and_goes_on_from_there(site, number):
    def done():
        return site.eval("search for Note:count")

    process = site.start("run", "count", "total=100000000", wrappers=[(afresh,)])
    wait_until(done)
    process.signal(number)
    assert process.wait() == 1
    [job], stopped_at = site.app.jobs(), done()
    assert f"treadle follow {job.job}" in process.stderr
    assert (job.runs["done"], job.runs["waiting"], job.runs["running"]) == (stopped_at, 1, 0)

    process = site.start("follow", job.job)
    wait_until(lambda: done() > stopped_at)
    site.app.cancel([job.job])
    cancelled_at = done()
    assert process.wait() == 1
    assert "died" not in process.stderr
    assert site.eval("search for Note's rank") == list(range(1, cancelled_at + 1))


@either_signal
def test_a_stopped_worker_lets_its_call_end_and_starts_no_other(site, web, number):
    web.block()
    web.script((200, {"name": "Ada"}))
    site.schedule("fetch")
    worker = site.start("work", wrappers=[(afresh,)])
    web.wait_for(1)
    interrupt(worker, number)
    site.schedule("fetch")
    web.release()
    assert worker.wait() == 0
    assert len(web.requests) == 1
    assert site.start("work", "--until-idle").wait() == 0
    assert (len(web.requests), site.eval("search for Note's name")) == (2, ["Ada", "Ada"])


@pytest.mark.parametrize("how", ["a second Ctrl-C", "the end of the grace"])
def test_calls_that_do_not_end_are_handed_back_and_one_that_cannot_be_repeated_is_held(site, web, how):
    web.block()
    site.schedule("fetch")
    site.schedule("charge")
    worker = site.start("work", wrappers=[(grace, 3600 if how == "a second Ctrl-C" else 0.1)])
    web.wait_for(2)
    interrupt(worker, signal.SIGINT)
    if how == "a second Ctrl-C":
        worker.signal(signal.SIGINT)
    assert worker.wait() == 0
    fetch, charge = site.app.runs()
    assert (fetch.state, charge.state) == ("waiting", "held")
    assert "stopped during the call" in charge.error


@pytest.mark.parametrize("command", [["work"], ["serve", "--port", "0"]], ids=["work", "serve"])
def test_sigterm_waits_only_for_the_calls_that_are_not_safe_to_repeat(site, web, command):
    web.block()
    site.schedule("charge")
    worker = site.start(*command, wrappers=[(grace, 0)])
    web.wait_for(1)
    interrupt(worker, signal.SIGTERM)
    [before] = site.app.status().workers
    wait_until(lambda: [each for each in site.app.status().workers if (each.seen - before.seen).total_seconds() > 1])
    web.release()
    assert worker.wait() == 0
    assert [run.state for run in site.app.runs()] == ["done"]


@pytest.mark.parametrize(
    ("workflow", "options", "state"), [("fetch", [], "waiting"), ("charge", ["--grace", "10ms"], "held")]
)
def test_sigterm_cuts_off_a_call_that_is_safe_to_repeat_or_outlasts_the_grace(site, web, workflow, options, state):
    web.block()
    site.schedule(workflow)
    worker = site.start("work", *options, wrappers=[(grace, 0)])
    web.wait_for(1)
    worker.signal(signal.SIGTERM)
    assert worker.wait() == 0
    assert [run.state for run in site.app.runs()] == [state]


def test_a_worker_that_waits_for_another_writer_can_be_stopped(site):
    [worker] = site.workers(1)
    with site.app.database.write(load=False):
        worker.signal(signal.SIGTERM)
        assert worker.wait() == 0
