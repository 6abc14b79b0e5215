"""What goes on after kill -9, and what waits for a person."""

import signal
import threading

import pytest
from support.processes import notice_deaths_at_once, signal_on, wait_until

APP = """
settings:
  email: {from: app@example.com}
types:
  Note: {name: text}
workflows:
  note:
    parameters: {name: text}
    steps:
      - create: Note
        set:
          name: ${name}
  letter:
    steps:
      - {create: Note, set: {name: before}}
      - email: {to: ada@example.com, subject: Hello, body: Hello}
      - {create: Note, set: {name: after}}
  charge:
    steps:
      - http:
          method: POST
          url: ${env API}/charges
      - {create: Note, set: {name: charged}}
  fetch:
    steps:
      - http:
          url: ${env API}/slow
          timeout: 5m
  sync:
    max_loops: 100
    parameters:
      cursor: {type: number, default: 1}
    steps:
      - http:
          url: ${env API}/names
          query:
            page: ${cursor}
          returns: {names: list of text, next: number}
        as: page
      - create: Note
        for_each: page's names
        set:
          name: ${this}
      - schedule: sync
        with:
          cursor: ${page's next}
        only_when: page's next is not empty
"""
NAMES = "search for Note's name"


@pytest.fixture
def site(open_site):
    return open_site(APP)


@pytest.mark.parametrize("heir", ["a new worker", "a worker that was already there"])
def test_a_cut_off_email_goes_again_as_the_same_message(site, mail, heir):
    mail.block()
    job = site.schedule("letter")
    first = site.start("work")
    mail.wait_for(1)
    if heir == "a worker that was already there":
        site.workers(1)
    first.kill()
    assert site.eval(NAMES) == ["before"]
    mail.release()
    if heir == "a new worker":
        site.start("work")
    assert site.ended(job).state == "done"
    assert site.eval(NAMES) == ["before", "after"]
    first_id, second_id = (each.message["Message-ID"] for each in mail.mails)
    assert first_id == second_id


def test_a_cut_off_post_is_held_and_goes_again_only_when_told(site, web):
    web.block()
    job = site.schedule("charge")
    first = site.start("work")
    web.wait_for(1)
    first.kill()
    web.release()
    assert site.start("follow", job).wait() == 1
    [held] = site.app.runs(state="held")
    assert "Its worker died during the call" in held.error
    assert (len(web.requests), site.eval(NAMES)) == (1, [])
    assert site.start("retry", held.run).wait() == 0
    assert site.start("follow", job).wait() == 0
    first_key, second_key = (request.headers["Idempotency-Key"] for request in web.requests)
    assert (first_key, site.eval(NAMES)) == (second_key, ["charged"])


def test_killed_on_page_23_of_50_the_loop_goes_on_with_no_row_twice(site, web):
    killed = threading.Event()

    def answer(request):
        page = int(request.query["page"][0])
        if page == 23:
            killed.wait()
        return 200, {"names": [f"{page}/{row}" for row in range(20)], "next": page + 1 if page < 50 else None}

    web.answer = answer
    job = site.schedule("sync")
    first = site.start("follow", job)
    web.wait_for(23)
    first.kill()
    killed.set()
    assert site.eval("search for Note:count") == 22 * 20
    assert site.start("follow", job).wait() == 0
    assert site.eval(NAMES) == [f"{page}/{row}" for page in range(1, 51) for row in range(20)]
    assert [int(request.query["page"][0]) for request in web.requests] == [*range(1, 24), *range(23, 51)]


@pytest.mark.parametrize("workers", [1, 3])
def test_a_run_that_keeps_killing_its_worker_is_held_and_no_other(site, workers):
    innocent = [f"name {number}" for number in range(600)]
    job = site.schedule("note", ("name", (*innocent[:400], "poison", *innocent[400:])))
    other = site.schedule("letter")
    running, deaths = [], 0

    def restart_the_dead():
        nonlocal deaths
        for dead in [worker for worker in running if not worker.is_alive]:
            assert dead.wait() == -signal.SIGKILL
            running.remove(dead)
            deaths += 1
        assert deaths <= (5 if workers == 1 else 12)  # several can die of the run before any hears of it
        wrappers = [(signal_on, "poison", signal.SIGKILL), (notice_deaths_at_once,)]
        running.extend(site.start("work", wrappers=wrappers) for _ in range(workers - len(running)))
        return all(site.app.job(each).state != "active" for each in (job, other))

    wait_until(restart_the_dead, 90)
    [held] = site.app.runs(state="held")
    assert site.app.run(held.run).arguments == {"name": "poison"}
    assert "keeps killing its worker" in held.error
    assert sorted(site.eval(NAMES)) == sorted([*innocent, "before", "after"])

    for worker in running:
        worker.kill()
    site.app.retry([job])
    assert site.start("follow", job).wait() == 0
    assert site.eval('search for Note(name = "poison"):count') == 1


def test_a_slow_call_does_not_stall_database_work_after_two_deaths(site, web):
    web.block()
    site.schedule("fetch")
    for attempt in (1, 2):
        worker = site.start("work")
        web.wait_for(attempt)
        worker.kill()
    site.start("work")
    web.wait_for(3)
    assert site.ended(site.schedule("note", name="meanwhile")).state == "done"
