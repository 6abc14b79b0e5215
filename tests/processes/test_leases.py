import signal
import threading
import time

import pytest
from support.processes import SHORT_LEASE, short_leases, signal_on, wait_until

APP = """
types:
  Note: {name: text}
workflows:
  note:
    steps:
      - {create: Note, set: {name: once}}
  fetch:
    steps:
      - http:
          url: ${env API}/name
          returns: {name: text}
        as: reply
      - create: Note
        set:
          name: ${reply's name}
"""
SHORT = [(short_leases,)]


@pytest.mark.parametrize("thawed", ["during the second call", "after the end"])
def test_a_worker_frozen_past_its_lease_and_thawed_commits_nothing(open_site, web, thawed):
    site, answers = open_site(APP), {"stale": threading.Event(), "fresh": threading.Event()}

    def answer(request):
        name = "stale" if request is web.requests[0] else "fresh"
        answers[name].wait()
        return 200, {"name": name}

    web.answer = answer
    job = site.schedule("fetch")
    frozen = site.start("work", wrappers=SHORT)
    web.wait_for(1)
    with site.app.database.write(load=False):  # so that it is not frozen with the write lock
        frozen.freeze()
    answers["stale"].set()
    site.start("work", wrappers=SHORT)
    web.wait_for(2)
    if thawed == "after the end":
        answers["fresh"].set()
        site.ended(job)
    before = site.app.job(job)

    frozen.signal(signal.SIGCONT)
    frozen.signal(signal.SIGTERM)  # it reports on its call before it leaves
    assert frozen.wait() == 0
    assert site.app.job(job) == before

    answers["fresh"].set()
    assert site.ended(job).runs["done"] == 1
    assert (site.eval("search for Note's name"), len(web.requests)) == (["fresh"], 2)


@pytest.mark.parametrize("database", ["postgres"])
def test_a_worker_frozen_in_the_middle_of_a_write_is_passed_and_commits_nothing(open_site):
    site = open_site(APP)
    job = site.schedule("note")
    frozen = site.start("work", wrappers=[*SHORT, (signal_on, "once", signal.SIGSTOP)])
    wait_until(lambda: frozen.is_frozen)
    site.start("work", wrappers=SHORT)
    assert site.ended(job).state == "done"
    frozen.signal(signal.SIGCONT)
    frozen.signal(signal.SIGTERM)
    assert frozen.wait() == 0
    assert (site.eval("search for Note's name"), site.app.job(job).runs["done"]) == (["once"], 1)


def test_a_call_that_lasts_three_leases_runs_once(open_site, web):
    site = open_site(APP)
    web.block()
    web.script((200, {"name": "Ada"}))
    site.workers(3, wrappers=SHORT)
    job = site.schedule("fetch")
    web.wait_for(1)
    wait_until(lambda: time.monotonic() > web.requests[0].at + 3 * SHORT_LEASE)
    web.release()
    assert site.ended(job).state == "done"
    assert (site.eval("search for Note's name"), len(web.requests)) == (["Ada"], 1)
